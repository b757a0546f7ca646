"""Where dropout goes, as one setting."""

from itertools import count

from keras_vqa.layers import CoherentDropout, GatedTanh
from keras_vqa.layers.common import Tensor
from keras_vqa.layers.dropout import site_seed
from keras_vqa.settings import Settings


class Masks:
    """Builds a model's dropout layers.

    A model asks for a mask wherever it uses a tensor. In coherent mode, a tensor that is used
    again gets the mask that it already has, which is Fig. 2(c).
    """

    def __init__(self, settings: Settings, first_site: int = 0) -> None:
        self._settings, self._seed, self._sites = settings.dropout, settings.seed, count(first_site)
        self.rate = settings.dropout.rate_at
        self.is_coherent = settings.dropout.mode == "coherent"
        self._dropped: dict[int, tuple[Tensor, Tensor]] = {}  # Holding a tensor keeps its id.

    def seed(self) -> int | None:
        return site_seed(self._seed, next(self._sites))

    def __call__(
        self, tensor: Tensor, site: str = "rate", shared_axis: int | None = None
    ) -> Tensor:
        if id(tensor) in self._dropped:
            return self._dropped[id(tensor)][1]
        if not self.rate(site):
            return tensor
        dropped = CoherentDropout(self.rate(site), self.seed(), shared_axis)(tensor)
        if self.is_coherent:
            self._dropped[id(tensor)] = tensor, dropped
        return dropped

    def mark_dropped(self, tensor: Tensor) -> Tensor:
        """Say that `tensor` has had its dropout already."""
        self._dropped[id(tensor)] = tensor, tensor
        return tensor

    def for_gate(self, tensor: Tensor, site: str = "rate") -> tuple[Tensor, float]:
        """The input of a gated tanh, and the rate of the separate masks on its two halves."""
        if self._settings.mode == "independent" and id(tensor) not in self._dropped:
            return tensor, self.rate(site)
        return self(tensor, site), 0.0

    def gated_tanh(self, units: int, tensor: Tensor, site: str = "rate") -> Tensor:
        tensor, branch_dropout = self.for_gate(tensor, site)
        return GatedTanh(units, branch_dropout, self.seed())(tensor)
