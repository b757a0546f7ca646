"""Models that score a vocabulary of answers. Each function returns logits."""

from keras import ops

from keras_vqa import layers
from keras_vqa.layers.common import Tensor
from keras_vqa.models.parts import Parts, tap


def gated_tanh(parts: Parts) -> Tensor:
    """Teney et al. (2017), the dropout paper's baseline."""
    sizes, masks = parts.sizes, parts.masks

    def fusion_of(kind: type, units: int, vision: Tensor) -> tuple[layers.Fusion, Tensor, Tensor]:
        vision, vision_rate = masks.for_gate(vision, "regions")
        question, question_rate = masks.for_gate(parts.question, "question")
        return kind(units, vision_rate, question_rate, masks.seed()), vision, question

    if sizes.vision == "attention":
        vision = parts.attend(*fusion_of(layers.ConcatFusion, sizes.attention_units, parts.regions))
    else:
        vision = parts.whole_image()
    fusion, vision, question = fusion_of(layers.GatedProductFusion, sizes.fusion_units, vision)
    fused = tap("fusion", fusion(vision, question))
    if not sizes.two_branch:
        units = sizes.classifier_units
        return _classify(parts, masks.gated_tanh(units, fused) if units else fused)
    text = _classify(parts, masks.gated_tanh(parts.settings.words.width, fused), "text_answers")
    return text + _classify(parts, masks.gated_tanh(parts.regions.shape[-1], fused))


def relu(parts: Parts) -> Tensor:
    """The weight-normalised variant of bottom-up attention."""
    sizes, masks = parts.sizes, parts.masks
    if sizes.vision == "attention":
        vision = parts.attend(
            layers.ReluProductFusion(sizes.attention_units),
            masks(parts.regions, "regions"),
            masks(parts.question, "question"),
            weight_norm=True,
        )
    else:
        vision = parts.whole_image()
    fusion = layers.ReluProductFusion(sizes.fusion_units)
    fused = tap("fusion", fusion(masks(vision, "regions"), masks(parts.question, "question")))
    units = sizes.classifier_units
    hidden = layers.WeightNormDense(units, "relu")(fused) if units else fused
    return _classify(parts, hidden, kind=layers.WeightNormDense)


def mcb(parts: Parts) -> Tensor:
    """Fukui et al. (2016). One dropped question feeds both poolings."""
    sizes, masks = parts.sizes, parts.masks
    question = masks(parts.question, "question")
    if sizes.vision == "attention":
        fusion = layers.CompactBilinearFusion(sizes.attention_units)
        keys = masks(parts.regions, "regions")
        vision = parts.attend(fusion, keys, question, hidden_units=sizes.classifier_units)
    else:
        vision = parts.whole_image()
    fused = layers.CompactBilinearFusion(sizes.fusion_units)(masks(vision, "regions"), question)
    return _classify(parts, tap("fusion", fused))


def mutan(parts: Parts) -> Tensor:
    """Ben-younes et al. (2017)."""
    sizes, masks = parts.sizes, parts.masks

    def narrow(tensor: Tensor) -> Tensor:
        return layers.Projection(sizes.attention_units, "tanh")(tensor)

    if sizes.vision == "attention":
        keys, query = (
            narrow(masks(parts.regions, "regions")),
            narrow(masks(parts.question, "question")),
        )
        vision = parts.attend(layers.MutanFusion(sizes.fusion_units, sizes.rank), keys, query)
    else:
        vision = parts.whole_image()
    vision = masks(vision, "regions")
    glimpses = vision.shape[-1] // parts.regions.shape[-1]
    pieces = ops.split(vision, glimpses, axis=-1) if glimpses > 1 else [vision]
    seen = ops.concatenate([narrow(piece) for piece in pieces], axis=-1)
    asked = narrow(masks(parts.question, "question"))
    return _classify(
        parts, tap("fusion", layers.MutanFusion(sizes.fusion_units, sizes.rank)(seen, asked))
    )


def _classify(
    parts: Parts, hidden: Tensor, name: str = "answers", kind: type = layers.Projection
) -> Tensor:
    count = len(parts.vocabulary.answers)
    prior = parts.initial_logit if name == "answers" else 0.0
    masks = parts.masks
    hidden = masks(hidden)
    if parts.sizes.shortcuts and name == "answers":
        alone = masks(parts.vision, "regions"), masks(parts.question, "question")
        hidden = ops.concatenate([hidden, *alone], axis=-1)
    return kind(count, initial_bias=prior, name=name)(hidden)
