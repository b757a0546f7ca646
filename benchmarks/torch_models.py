"""The papers' models as they are usually written in PyTorch: one image for each question, and
questions padded to the preset's length. Sizes and rates come from the preset."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm


def last_step(states, tokens):
    return states[torch.arange(len(tokens)), (tokens > 0).sum(1) - 1]


def normed(inputs, outputs, bias=True):
    return weight_norm(nn.Linear(inputs, outputs, bias), dim=None)


class BottomUpRelu(nn.Module):
    def __init__(self, settings, words, answers, width):
        super().__init__()
        sizes, units = settings.model, settings.encoder.units
        self.words = nn.Embedding(words, settings.words.width)
        self.gru = nn.GRU(settings.words.width, units, batch_first=True)
        self.keys, self.query = (
            normed(width, sizes.attention_units),
            normed(units, sizes.attention_units),
        )
        self.scorer = normed(sizes.attention_units, 1, bias=False)
        self.seen, self.asked = normed(width, sizes.fusion_units), normed(units, sizes.fusion_units)
        self.hidden = normed(sizes.fusion_units, sizes.classifier_units)
        self.answers = normed(sizes.classifier_units, answers)

    def forward(self, tokens, regions):
        question = last_step(self.gru(self.words(tokens))[0], tokens)
        joint = self.keys(regions).relu() * self.query(question).relu()[:, None]
        weights = self.scorer(F.dropout(joint, 0.2, self.training)).softmax(1)
        vision = (weights.transpose(1, 2) @ regions)[:, 0]
        hidden = self.hidden(self.seen(vision).relu() * self.asked(question).relu()).relu()
        return self.answers(F.dropout(hidden, 0.5, self.training))


class GatedTanh(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.value, self.gate = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)

    def forward(self, x):
        return self.value(x).tanh() * self.gate(x).sigmoid()


class BottomUpEnhanced(nn.Module):
    """Returns the logits, and keeps the fusion feature for the siamese loss."""

    def __init__(self, settings, words, answers, width):
        super().__init__()
        sizes, encoder, text = settings.model, settings.encoder, settings.words.width
        joined, self.drop = encoder.units * encoder.paths, nn.Dropout(0.5)
        self.words = nn.Embedding(words, text)
        self.paths = nn.ModuleList(
            nn.ModuleList(nn.GRU(text, text, batch_first=True) for _ in range(encoder.depth))
            for _ in range(encoder.paths)
        )
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.joint = GatedTanh(width + joined, sizes.attention_units)
        self.scorer = nn.Linear(sizes.attention_units, 1, bias=False)
        self.seen, self.asked = (
            GatedTanh(width, sizes.fusion_units),
            GatedTanh(joined, sizes.fusion_units),
        )
        self.branches = nn.ModuleList(
            nn.Sequential(GatedTanh(sizes.fusion_units, size), self.drop, nn.Linear(size, answers))
            for size in (text, width)
        )

    def forward(self, tokens, regions):
        words, ends = self.drop(self.words(tokens)), []
        for path in self.paths:
            x = words
            for depth, gru in enumerate(path):
                x = self.drop(x) if depth else x
                x = gru(x)[0] + x if depth else gru(x)[0]
            ends.append(last_step(x, tokens))
        question, regions = self.drop(torch.cat(ends, 1)), (regions - self.mean) * self.scale
        pairs = torch.cat(
            [self.drop(regions), question[:, None].expand(-1, regions.shape[1], -1)], 2
        )
        weights = self.scorer(self.drop(self.joint(pairs))).softmax(1)
        self.fusion = self.seen(self.drop((weights.transpose(1, 2) @ regions)[:, 0])) * self.asked(
            question
        )
        fused = self.drop(self.fusion)
        return sum(branch(fused) for branch in self.branches)


class Sketches(nn.Module):
    def __init__(self, widths, size):
        super().__init__()
        self.size = size
        for side, width in enumerate(widths):
            self.register_buffer(f"buckets{side}", torch.randint(size, (width,)))
            self.register_buffer(f"signs{side}", 2.0 * torch.randint(2, (width,)) - 1)

    def spectrum(self, x, buckets, signs):
        blank = x.new_zeros(*x.shape[:-1], self.size, dtype=torch.float32)
        return torch.fft.rfft(blank.scatter_add(-1, buckets.expand_as(x), x * signs))

    def forward(self, vision, question):
        product = self.spectrum(vision, self.buckets0, self.signs0) * self.spectrum(
            question, self.buckets1, self.signs1
        )
        z = torch.fft.irfft(product, self.size)
        return F.dropout(F.normalize(z * (z.abs() + 1e-6).rsqrt(), dim=-1), 0.1, self.training)


class Mcb(nn.Module):
    def __init__(self, settings, words, answers, width):
        super().__init__()
        sizes, units, text = settings.model, settings.encoder.units, settings.words.width
        self.learned, self.words = nn.Embedding(words, text), nn.Embedding(words, text)
        self.first, self.second = (
            nn.LSTM(2 * text, units, batch_first=True),
            nn.LSTM(units, units, batch_first=True),
        )
        self.looking = Sketches((width, 2 * units), sizes.attention_units)
        self.hidden = nn.Linear(sizes.attention_units, sizes.scorer_units)
        self.scorer = nn.Linear(sizes.scorer_units, sizes.glimpses, bias=False)
        self.fusing = Sketches((sizes.glimpses * width, 2 * units), sizes.fusion_units)
        self.answers, self.drop = nn.Linear(sizes.fusion_units, answers), nn.Dropout(0.3)

    def forward(self, tokens, regions):
        lower = self.first(torch.cat([self.learned(tokens).tanh(), self.words(tokens)], 2))[0]
        upper = self.second(self.drop(lower))[0]
        question = self.drop(torch.cat([last_step(lower, tokens), last_step(upper, tokens)], 1))
        regions = F.normalize(regions, dim=2)
        weights = self.scorer(self.hidden(self.looking(regions, question[:, None])).relu()).softmax(
            1
        )
        return self.answers(self.fusing((weights.transpose(1, 2) @ regions).flatten(1), question))


class Tucker(nn.Module):
    def __init__(self, widths, units, rank):
        super().__init__()
        self.vision, self.question = (nn.Linear(width, rank * units) for width in widths)
        self.rank = rank

    def forward(self, vision, question):
        return (
            (self.vision(vision) * self.question(question)).unflatten(-1, (self.rank, -1)).sum(-2)
        )


class Mutan(nn.Module):
    def __init__(self, settings, words, answers, width):
        super().__init__()
        sizes, units = settings.model, settings.encoder.units
        narrow, self.drop = sizes.attention_units, nn.Dropout(0.5)
        self.words = nn.Embedding(words, settings.words.width)
        self.gru = nn.GRU(settings.words.width, units, batch_first=True)
        self.keys, self.query, self.asked = (nn.Linear(n, narrow) for n in (width, units, units))
        self.seen = nn.ModuleList(nn.Linear(width, narrow) for _ in range(sizes.glimpses))
        self.looking = Tucker((narrow, narrow), sizes.fusion_units, sizes.rank)
        self.scorer = nn.Linear(sizes.fusion_units, sizes.glimpses, bias=False)
        self.fusing = Tucker((sizes.glimpses * narrow, narrow), sizes.fusion_units, sizes.rank)
        self.answers = nn.Linear(sizes.fusion_units, answers)

    def forward(self, tokens, regions):
        def narrow(layer, x):
            return layer(self.drop(x)).tanh()

        question = last_step(
            self.gru(F.dropout(self.words(tokens), 0.25, self.training))[0], tokens
        )
        joint = self.looking(narrow(self.keys, regions), narrow(self.query, question)[:, None])
        glimpses = self.scorer(self.drop(joint)).softmax(1).transpose(1, 2) @ regions
        seen = torch.cat([narrow(layer, glimpses[:, n]) for n, layer in enumerate(self.seen)], 1)
        return self.answers(self.drop(self.fusing(seen, narrow(self.asked, question))))


MODELS = {
    "bottom-up-relu": BottomUpRelu,
    "bottom-up-enhanced": BottomUpEnhanced,
    "mcb": Mcb,
    "mutan": Mutan,
}


def training_step(model, settings):
    """A function that trains on one batch of tokens, regions and targets."""
    given, steps = settings.optimizer, 0
    kind = (
        torch.optim.Adamax
        if given.name == "adamax"
        else lambda *a: torch.optim.Adam(*a, fused=True)
    )
    optimizer = kind(model.parameters(), given.learning_rate)

    def task_loss(logits, targets):
        if settings.loss == "softmax":
            return F.cross_entropy(logits, targets)
        return F.binary_cross_entropy_with_logits(logits, targets) * targets.shape[1]

    def step(tokens, regions, targets):
        nonlocal steps
        with torch.autocast(regions.device.type, torch.bfloat16, enabled=regions.is_cuda):
            logits = model(tokens, regions)
            loss = task_loss(logits, targets)
            if settings.siamese.output:
                fusion, twin = model.fusion, model(tokens, regions)
                loss = (loss + task_loss(twin, targets)) / 2
                center = (logits + twin).mean(1, keepdim=True).detach() / 2
                bounded = (logits - center).tanh(), (twin - center).tanh()
                loss += settings.siamese.output * F.mse_loss(*bounded)
                loss += settings.siamese.fusion * F.mse_loss(fusion.tanh(), model.fusion.tanh())
        loss.backward()
        steps += 1
        if steps % given.accumulate == 0:
            if given.clip_norm:
                nn.utils.clip_grad_norm_(model.parameters(), given.clip_norm)
            optimizer.step()
            optimizer.zero_grad()

    return step
