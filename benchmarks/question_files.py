"""Time and peak private memory of reading large question files.

python benchmarks/question_files.py [--scale N]

At scale 1, the Parquet file has 2 GB of embedded photos in one row group, the worst case for
memory, and the conversations have 500,000 questions, each with its reply. It needs 4 GB of disk.
"""

import argparse
import io
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from PIL import Image
from workload import timed

from keras_vqa.cli.printing import print_table

READ = """
import keras_vqa, sys, time
print(len(keras_vqa.read_questions(sys.argv[1])), time.process_time())
"""


def write_parquet(path, size):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(400, 500, 3), dtype="uint8")).save(
        file, "JPEG"
    )
    photo = file.getvalue()

    def batch(numbers):
        # What follows a JPEG's end is ignored, and makes each a photo of its own.
        images = [{"bytes": photo + b"%d" % n, "path": f"{n}.jpg"} for n in numbers]
        rows = [
            {"image": image, "question": "What is this?", "answer": "noise"} for image in images
        ]
        return pyarrow.RecordBatch.from_pylist(rows)

    count = int(size / len(photo))
    batches = [batch(range(at, min(at + 1000, count))) for at in range(0, count, 1000)]
    pyarrow.parquet.write_table(pyarrow.Table.from_batches(batches), path, compression="none")


def write_conversations(path, questions):
    def record(number):
        turns = []
        for n in range(5):
            question = f"What is thing {n} of photo {number} made of?"
            turns += [
                {"from": "human", "value": "<image>\n" * (n == 0) + question},
                {"from": "gpt", "value": f"material {(number + n) % 3000}"},
            ]
        return {"id": str(number), "image": f"photos/{number}.jpg", "conversations": turns}

    path.write_text(json.dumps([record(number) for number in range(questions // 5)]))


def measure(name, path):
    seconds, peak, printed = timed("-c", READ, path)
    questions, cpu_seconds = printed.split()
    return {
        "file": name,
        "MB": round(path.stat().st_size / 1e6),
        "questions": questions,
        "seconds": seconds,
        "CPU seconds": float(cpu_seconds),
        "peak GB": peak,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        shard, chats = Path(scratch, "photos.parquet"), Path(scratch, "chats.json")
        write_parquet(shard, scale * 2e9)
        write_conversations(chats, int(scale * 500_000))
        print_table(
            [
                measure("Parquet", shard),
                measure("Parquet, photos cached", shard),
                measure("conversations", chats),
            ]
        )
