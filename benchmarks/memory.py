"""Peak private memory of one epoch that reads every image of a 1 GB and of a 10 GB store.

python benchmarks/memory.py [--full]

Both have the same questions. Without --full, the model is `bottom-up-relu` made narrow, so that
an epoch takes a minute or two.
"""

import sys
import tempfile
from pathlib import Path

from workload import WIDTH, command, write_features

from keras_vqa.cli.printing import print_table

IMAGES_PER_GB = int(1e9 / (36 * WIDTH * 2))
SIZES = ("encoder.units", "model.attention_units", "model.fusion_units", "model.classifier_units")

options = ["--preset=bottom-up-relu", "--epochs=1", "--set=validation_share=0"]
options.append("--set=questions_per_image=1")  # So that both fill their batches alike.
options += [] if "--full" in sys.argv else [f"--set={key}=32" for key in SIZES]
rows = []
for gigabytes in (1, 10):
    with tempfile.TemporaryDirectory() as scratch:
        table, store, run = (Path(scratch, name) for name in ("q.csv", "f.h5", "run"))
        images = gigabytes * IMAGES_PER_GB
        write_features(store, images)
        lines = (f"{n % images},what is w{n % 99}?,x{n % 50}\n" for n in range(10 * IMAGES_PER_GB))
        table.write_text("image,question,answer\n" + "".join(lines))
        seconds, peak, _ = command("train", table, "--features", store, "--out", run, *options)
        rows.append({"store": f"{gigabytes} GB", "seconds": seconds, "peak GB": peak})
print_table(rows)
