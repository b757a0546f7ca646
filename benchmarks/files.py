"""Time and peak private memory of the steps that read large files.

python benchmarks/files.py [--scale N] [--daquar FOLDER]

At scale 1, the TSV file has 4 GB and the question files have the size of VQA v2's train split.
"""

import argparse
import base64
import json
import tempfile
from pathlib import Path

import numpy as np
from workload import command, timed, write_features, write_questions

from keras_vqa.cli.printing import print_table

BARE_DECODING = """
import base64, sys
for line in open(sys.argv[1], "rb", buffering=2**22):
    base64.b64decode(line.split(b"\\t")[5])
"""
READ = "import keras_vqa as k, sys; questions = k.read_questions(*sys.argv[1:3])\n"
PREPARE = """
settings = k.preset("bottom-up-relu")
vocabulary = k.Vocabulary.fit(questions, settings)
k.Batches(questions, k.FeatureStore(sys.argv[3]), vocabulary, settings, training=True).batch(0)
"""


def steps(scratch, scale, daquar):
    yield "--help", command("--help")
    tsv, random = scratch / "features.tsv", np.random.default_rng(0)
    arrays = (base64.b64encode(random.random((36, n), "float32")) for n in (4, 2048))
    rest = b"\t".join([b"640", b"480", b"36", *arrays])
    with tsv.open("wb") as file:
        file.writelines(b"%d\t%s\n" % (n, rest) for n in range(int(scale * 4e9 / len(rest))))
    yield "bare base64 decoding", timed("-c", BARE_DECODING, tsv)
    yield "import-features", command("import-features", tsv, "--out", scratch / "imported.h5")
    tsv.unlink()

    for total in (1000, int(scale * 443_757)):
        questions, notes, images = write_questions(scratch, total)
        results = scratch / "results.json"
        results.write_text(json.dumps([{"question_id": n, "answer": "x1"} for n in range(total)]))
        yield f"score {total:,}", command("score", results, questions, "--annotations", notes)
    write_features(scratch / "small.h5", images, regions=1, width=8)
    yield f"read {total:,}", timed("-c", READ, questions, notes)
    yield (
        f"read and prepare {total:,}",
        timed("-c", READ + PREPARE, questions, notes, scratch / "small.h5"),
    )
    if daquar:
        yield (
            "WUPS on DAQUAR",
            command("score", daquar / "results_test.json", daquar / "qa.894.raw.test.txt"),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument(
        "--daquar", type=Path, help="holds the test questions and results_test.json"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            [
                {"step": name, "seconds": result[0], "GB": result[1]}
                for name, result in steps(Path(scratch), given.scale, given.daquar)
            ]
        )
