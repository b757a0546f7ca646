"""Peak private memory of one epoch that reads every image of a small and of a large store.

python benchmarks/memory.py [--full]

Without --full, the model is `bottom-up-relu` made narrow, so that 10 GB take a minute or two.
"""

import sys
import tempfile
from pathlib import Path

from workload import WIDTH, command, write_features

from keras_vqa.cli.printing import print_table

SIZES = ("encoder.units", "model.attention_units", "model.fusion_units", "model.classifier_units")
narrow = [] if "--full" in sys.argv else [f"--set={key}=32" for key in SIZES]
rows = []
for gigabytes in (1, 10):
    with tempfile.TemporaryDirectory() as scratch:
        table, store = Path(scratch, "q.csv"), Path(scratch, "f.h5")
        images = int(gigabytes * 1e9 / (36 * WIDTH * 2))
        write_features(store, images)
        table.write_text(
            "image,question,answer\n"
            + "".join(f"{n},what is w{n % 99}?,x{n % 50}\n" for n in range(images))
        )
        options = (
            "--preset",
            "bottom-up-relu",
            "--epochs",
            1,
            "--set",
            "validation_share=0",
            *narrow,
        )
        seconds, peak, _ = command(
            "train", table, "--features", store, "--out", Path(scratch, "run"), *options
        )
        rows.append(
            {"store": f"{gigabytes} GB", "images": images, "seconds": seconds, "peak GB": peak}
        )
print_table(rows)
