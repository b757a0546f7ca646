"""How fast a feature store is read, from the page cache, beside h5py's own slicing.

python benchmarks/store_reads.py [--images N] [--threads N...]
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from keras_vqa.features import EncoderId, ImageFeatures, write_store

SHAPES = ((36, 2048), (16, 384))
READS = 20_000


def measure(label, read, images, threads, image_bytes):
    order = np.random.default_rng(0).integers(images, size=(threads, READS // threads)).tolist()
    began, cpu = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda numbers: sum(read(n) is None for n in numbers), order))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    speed = f"{READS * image_bytes / seconds / 1e9:5.2f} GB/s"
    print(f"  {label:18} {threads} thread(s): {speed}, {1e6 * cpu / READS:4.0f} µs of CPU an image")


def compare(path, count, width, images, thread_counts):
    regions = np.random.default_rng(0).random((count, width)).astype("float16")
    image = ImageFeatures(regions, np.zeros((count, 4)), regions[0])
    store = write_store(path, ((n, image) for n in range(images)), EncoderId("benchmark"))
    with store, h5py.File(path, rdcc_nbytes=0) as file:
        cells, boxes, pooled = file["regions"], file["boxes"], file["pooled"]

        def sliced(number):
            rows = slice(number * count, (number + 1) * count)
            return cells[rows], boxes[rows], pooled[number]

        print(f"{count} regions, {width} wide")
        readers = {
            "h5py": sliced,
            "store[id]": store.__getitem__,
            "store.regions(id)": store.regions,
        }
        for label, read in readers.items():
            for threads in thread_counts:
                measure(label, read, images, threads, regions.nbytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=4000)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 4])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            compare(Path(folder, "features.h5"), *shape, given.images, given.threads)
