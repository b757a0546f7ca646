"""Writing a folder that answers with ONNX Runtime or LiteRT."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

import keras_vqa
from keras_vqa.answering import Run
from keras_vqa.backbones.identity import file_digest
from keras_vqa.backbones.readers import reader_kind, resampling_of
from keras_vqa.console import note
from keras_vqa.exporting.bundling import bundle
from keras_vqa.exporting.checking import MismatchError, Probe, compare, make_probe
from keras_vqa.exporting.formats import Runtime
from keras_vqa.exporting.graphs import graphs_of
from keras_vqa.exporting.matrices import Converted
from keras_vqa.exporting.quantising import quantise
from keras_vqa.exporting.validation import Validation
from keras_vqa.inputs import INPUTS
from keras_vqa.layers.converting import converting
from keras_vqa.portable.description import TOKENIZER_FILE, TOWERS, Description

_USUAL_IMPORTED_REGIONS = 100  # As many as the common detectors give.
_DISTRIBUTIONS = {"PIL": "pillow"}
_EDITABLE = ("ask.py", "requirements.txt")

# Asks as a user would, where this package, Keras and TensorFlow cannot be imported.
_CLIENT = """
import json, sys
sys.modules |= dict.fromkeys(["keras_vqa", "keras", "tensorflow"])
folder, photo, asked = json.load(sys.stdin)
sys.path.insert(0, folder)
import ask
model = ask.load()
photo = model.encode(photo)
print(json.dumps([model.ask(photo, *each)["answers"] for each in asked]))
"""


def write_portable(
    run: Run,
    folder: Path,
    runtime: Runtime,
    top: int,
    validation: Validation | None = None,
    imported_regions: int | None = None,
) -> None:
    """Write an export and check it. With `validation`, then quantise it."""
    folder.mkdir()
    probe = make_probe(run, imported_regions or _USUAL_IMPORTED_REGIONS)
    regions = len(probe.seen.regions)
    graphs = graphs_of(run, regions)
    converted: dict[str, Converted] = {}
    files = {name: name + runtime.suffix for name in graphs}
    for name, graph in graphs.items():
        note(f"Converting {files[name]}")
        with converting():
            each = runtime.convert(graph)
        each.write(folder / files[name], {})
        converted |= {name: each} if validation else {}  # Each holds all its weights.
    description = _describe(run, files, runtime, top)
    description.write(folder)
    if run.blend:
        (folder / TOKENIZER_FILE).write_text(run.reader.pieces.tokenizer.to_str(), "utf-8")
    _write_requirements(folder, run, runtime, bundle(folder))
    _check(folder, run, probe)
    if runtime.pads and not probe.photo and "regions" in run.signature:
        _check_padding(folder, run, regions)
    if validation:
        size = _megabytes(folder)
        quantise(folder, converted, validation)
        note(f"Size: {size:,.1f} MB in float32, {_megabytes(folder):,.1f} MB in int8.")
    replace(description, files=_listing(folder)).write(folder)


def _describe(run: Run, files: dict[str, str], runtime: Runtime, top: int) -> Description:
    encoder, vocabulary, signature = run.preprocessor.encoder, run.vocabulary, run.signature
    towers = [] if encoder.is_imported else [tower.identity for tower in run.towers]
    marks = ("question_start", "answer_start", "end")
    return Description(
        exported_by=f"keras-vqa {keras_vqa.__version__}",
        graphs=files,
        decoding=encoder.decoding,
        towers={
            name: {"resolution": tower.resolution, "resampling": resampling_of(tower)}
            for name, tower in zip(TOWERS, towers, strict=False)
        },
        grid=encoder.grid if reader_kind(encoder) else None,
        signature={
            "names": [name for name in INPUTS if name in signature],
            "packed": False,
            "sizes": dict(signature.sizes),
        },
        word_limit=run.settings.words.limit,
        feature_width=run.preprocessor.feature_width,
        questions_per_call=runtime.questions_per_call,
        top=top,
        pieces={mark: getattr(run.reader.pieces, mark) for mark in marks} if run.blend else None,
        blend=list(run.blend) if run.blend else None,
        vocabulary={n: getattr(vocabulary, n) for n in ("words", "answers", "scorer", "symbols")},
    )


def _write_requirements(folder: Path, run: Run, runtime: Runtime, imported: set[str]) -> None:
    """Each library from the version that the export was checked with, to its next major one."""
    names = {_DISTRIBUTIONS.get(name, name) for name in imported} | {runtime.library}
    if not run.preprocessor.encoder.is_imported:
        names |= {"pillow-heif", "filetype"}  # For HEIC photos, and to say what another file is.
    names |= {"textblob"} if "tags" in run.signature else set()
    names |= {"tokenizers"} if run.blend else set()
    lines = (f"{name}~={'.'.join(version(name).split('.')[:2])}\n" for name in sorted(names))
    (folder / "requirements.txt").write_text("".join(lines), "utf-8")


def _check(folder: Path, run: Run, probe: Probe) -> None:
    always = probe.choices if "choices" in run.signature else []
    asked = [(text, always) for text in probe.questions] + [(probe.questions[0], probe.choices)]
    with tempfile.TemporaryDirectory() as scratch:
        photo = Path(scratch, "photo.png" if probe.photo else "features.npz")
        if probe.photo:
            photo.write_bytes(probe.photo)
        else:
            seen = probe.seen
            np.savez(photo, regions=seen.regions, boxes=seen.boxes, pooled=seen.pooled)
        client = subprocess.run(
            [sys.executable, "-B", "-P", "-c", _CLIENT],
            input=json.dumps([str(folder.absolute()), str(photo), asked]),
            capture_output=True,
            text=True,
            errors="replace",
        )
    if client.returncode:
        raise RuntimeError(f"The export's ask.py fails:\n{client.stderr}")
    for (text, choices), reply in zip(asked, json.loads(client.stdout), strict=True):
        found = [(each["answer"], each["score"]) for each in reply]
        compare(run, probe, text, choices, found, "The export's ask.py")


def _check_padding(folder: Path, run: Run, regions: int) -> None:
    """A model that ignores `region_mask` is still right about images with all the regions."""
    try:
        _check(folder, run, make_probe(run, 1 + regions // 4))
    except MismatchError:
        note(
            f"This export pads an image to {regions} regions, and padding changes this model's "
            "answers. Export with `regions` set to the number that your images have, or as ONNX."
        )


def _megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def _listing(folder: Path) -> dict[str, str]:
    names = sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())
    digests = {name: file_digest(folder / name) for name in _EDITABLE}
    return dict.fromkeys(names, "") | digests
