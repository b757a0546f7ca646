"""How far apart each enhanced preset's two passes are, with its siamese terms and without.

python benchmarks/siamese_distance.py QUESTIONS FEATURES [PRESET...] [--set KEY=VALUE]...

The distance is Fig. 7's: the mean squared difference of the logits, on validation questions.
"""

import argparse
import tempfile

import keras_vqa
from keras_vqa.allocator import tune_process
from keras_vqa.cli.printing import print_table
from keras_vqa.settings import PRESETS, parse_assignments


def last_epoch(questions, features, preset, changes):
    with tempfile.TemporaryDirectory() as out:
        run = keras_vqa.train(
            questions,
            features=features,
            out=out,
            preset=preset,
            settings=changes | {"siamese.log_distance": True},
            verbose=0,
        )
        return run.folder.read_history()[-1]


def compare(questions, features, preset, changes):
    off = {f"siamese.{tap}": 0 for tap in keras_vqa.preset(preset).siamese.weights}
    without = last_epoch(questions, features, preset, changes | off)
    with_terms = last_epoch(questions, features, preset, changes)
    return {
        "preset": preset,
        "distance without": f"{without['val_output_distance']:.3g}",
        "with": f"{with_terms['val_output_distance']:.3g}",
        "ratio": with_terms["val_output_distance"] / without["val_output_distance"],
        "accuracy without": without["val_accuracy"],
        "accuracy with": with_terms["val_accuracy"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("features")
    parser.add_argument("presets", nargs="*", metavar="PRESET")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    tune_process()
    for name in given.presets or [name for name in PRESETS if name.endswith("-enhanced")]:
        print_table([compare(given.questions, given.features, name, parse_assignments(given.set))])
