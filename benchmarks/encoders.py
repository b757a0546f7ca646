"""Each backbone beside its reference implementation, on real photos.

python benchmarks/encoders.py PHOTO_FOLDER [NAME...]

Needs torch, timm and transformers; --python names an interpreter that has them.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from keras_vqa.backbones.images import ImageBackbone
from keras_vqa.cli.printing import print_table
from keras_vqa.features import EncoderId
from keras_vqa.photos import PhotoFolders, photo_pixels

BATCH, REPEATS = 8, 4
REFERENCE = f"""
import sys, time, numpy as np, torch
name, folder = sys.argv[1:]
pixels = torch.from_numpy(np.load(folder + "/pixels.npy")).permute(0, 3, 1, 2) / 255
if name.startswith("timm/"):
    import timm
    model = timm.create_model("hf_hub:" + name, pretrained=True).eval()
    mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    def encode(x):
        cells = model.forward_features(x).flatten(2).transpose(1, 2)
        return cells, cells.mean(1)
else:
    import transformers
    model = transformers.AutoModel.from_pretrained(name)
    given = transformers.AutoImageProcessor.from_pretrained(name)
    mean, std = given.image_mean, given.image_std
    def encode(x):
        if "siglip" in name:  # Its regions are ours alone, so the pooled vector is compared.
            pooled = torch.nn.functional.normalize(model.vision_model(x).pooler_output)
            return pooled[:, :0], pooled
        tokens = model(x).last_hidden_state
        return tokens[:, 1:], tokens[:, 0]
x = (pixels - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]
with torch.inference_mode():
    regions, pooled = encode(x)
    began = time.perf_counter()
    for _ in range({REPEATS}):
        encode(x)
seconds = time.perf_counter() - began
np.savez(folder + "/reference.npz", regions=regions, pooled=pooled, seconds=seconds)
"""


def compare(name, photos, python):
    side = 384 if name == "siglip2-base" else 224
    identity = EncoderId.of_backbone(name, side, 7 if "siglip" in name else 0)
    pixels = np.stack([photo_pixels(photos.path(n), side) for n in range(BATCH)])
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "pixels.npy"), pixels)
        subprocess.run(
            [python, "-c", REFERENCE, identity.name.removeprefix("hf://"), scratch], check=True
        )
        reference = dict(np.load(Path(scratch, "reference.npz")))
    backbone = ImageBackbone(identity)
    images, began = backbone(pixels), time.perf_counter()
    for _ in range(REPEATS):
        backbone(pixels)
    row = {"backbone": name, "photos/s": BATCH * REPEATS / (time.perf_counter() - began)}
    row["PyTorch"] = BATCH * REPEATS / float(reference["seconds"])
    for part in ("regions", "pooled")[not reference["regions"].size :]:
        ours, theirs = np.stack([getattr(image, part) for image in images]), reference[part]
        row[f"{part} error %"] = float(100 * np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=["resnet18", "resnet50", "dinov2-small"])
    parser.add_argument("--python", default=sys.executable)
    given = parser.parse_args()
    photos = PhotoFolders(given.folder)
    print_table([compare(name, photos, given.python) for name in given.names])
