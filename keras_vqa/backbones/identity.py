"""Which backbone made some features, told without loading it."""

import hashlib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from keras_vqa.errors import InputError
from keras_vqa.limits import MAX_REGIONS
from keras_vqa.photos import DECODING

BACKBONES = {
    **{f"resnet{depth}": f"hf://timm/resnet{depth}.a1_in1k" for depth in (18, 50, 101, 152)},
    **{f"dinov2-{size}": f"hf://facebook/dinov2-{size}" for size in ("small", "base", "large")},
    "siglip-base": "hf://google/siglip-base-patch16-224",
    "siglip2-base": "hf://google/siglip2-base-patch16-384",
    "blip-vqa-base": "hf://Salesforce/blip-vqa-base",
}
# These are fetched at the commit that they were checked at, unless the user names another.
_COMMITS = {
    BACKBONES["blip-vqa-base"]: "787b3d35d57e49572baabd22884b3d5a05acf072",
    BACKBONES["siglip2-base"]: "f775b65a79762255128c981547af89addcfe0f88",
}


@dataclass(frozen=True)
class EncoderId:
    """What made some features. They are interchangeable when their `EncoderId`s match.

    Attributes:
        name: The preset, a digest of a local folder, or the label of imported features.
        resolution: Side of the square that photos are resized to; 0 for imported features.
        grid: The feature map is averaged down to at most this many cells a side; 0 keeps it.
        folder: Where a local backbone was found. Moving it does not change its identity.
        revision: A hub backbone's commit, once it is known.
        decoding: The rule that photos were decoded by, from `keras_vqa.photos.decoding`. Stores
            and runs that record none have the first.
        companion: Beside a pretrained VQA model, a second tower that gives the regions.
    """

    name: str
    resolution: int = 0
    grid: int = 0
    folder: str = field(default="", compare=False)
    revision: str = ""
    decoding: int = 1
    companion: "EncoderId | None" = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "EncoderId":
        companion = fields.get("companion")
        return replace(cls(**fields), companion=cls.from_json(companion) if companion else None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})

    @classmethod
    def of_backbone(cls, backbone: str, resolution: int, grid: int) -> "EncoderId":
        """Identify a short name from `BACKBONES`, a keras-hub preset or a local folder."""
        if not 32 <= resolution <= 2048:
            raise InputError(f"The resolution must lie in [32, 2048]. Received: {resolution}")
        if grid < 0 or grid**2 > MAX_REGIONS:
            raise InputError(f"The grid must lie in [0, {MAX_REGIONS**0.5:.0f}]. Received: {grid}")
        if backbone in BACKBONES or not Path(backbone).is_dir():
            name, _, revision = backbone.partition("@")
            name = BACKBONES.get(name, name)
            revision = revision or _COMMITS.get(name, "")
            return cls(name, resolution, grid, revision=revision, decoding=DECODING)
        folder = Path(backbone).resolve()
        digest = hashlib.sha256()
        for path in sorted(folder.iterdir()):
            if path.suffix in (".json", ".h5", ".safetensors", ".model"):
                digest.update(file_digest(path).encode())
        name = f"local-{digest.hexdigest()[:16]}"
        return cls(name, resolution, grid, str(folder), decoding=DECODING)

    def matches(self, other: "EncoderId") -> bool:
        """Whether all that is known of both is the same, but for the decoding of rare photos."""
        ours, theirs = self.companion, other.companion
        if not (ours.matches(theirs) if ours and theirs else ours is theirs):
            return False
        alike = replace(other, revision=self.revision, decoding=self.decoding, companion=ours)
        return self == alike and len({self.revision, other.revision} - {""}) < 2

    @property
    def reading_tower(self) -> "EncoderId":
        """Of a pretrained VQA model, its own image tower with every patch."""
        return replace(self, grid=0, companion=None)

    @property
    def towers(self) -> list["EncoderId"]:
        """Of a pretrained VQA model, all that a photo goes through."""
        return [self.reading_tower, *filter(None, [self.companion])]

    @property
    def short_name(self) -> str:
        return next((short for short, full in BACKBONES.items() if full == self.name), self.name)

    @property
    def is_imported(self) -> bool:
        """Whether no backbone here can make these features from photos."""
        return self.resolution == 0

    def __str__(self) -> str:
        if self.is_imported:
            return f"imported {self.name} features"
        where = f" ({self.folder})" if self.folder else ""
        where += f"@{self.revision}" if self.revision else ""
        beside = f", beside {self.companion}" if self.companion else ""
        return f"{self.short_name}{where} at resolution {self.resolution}, grid {self.grid}{beside}"


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
