"""What a choice of tiles costs and how it looks, and the cheapest way to reach a quality.

N segments that a viewer watched · F frames scored in each · T tiles · B base layers
V viewings
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from examples.encoder import Layer
from examples.saving.encodes import Footage
from examples.saving.methods import Choice
from examples.saving.viewports import Viewing, Viewports
from model.arrays import Bools, Floats

# Caps the PSNR of a frame without error, such as a black one, at 60 dB.
_LEAST_ERROR = 255**2 / 1e6


class Cost(NamedTuple):
    """Kilobits a second that a viewer sends and receives, on average."""

    base: float = 0
    tiles: float = 0
    overhead: float = 0  # HTTP headers, the MPD and initialisation segments
    foreview: float = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost._make(map(sum, zip(self, other, strict=True)))


COST_TITLES = ("Base", "Tiles", "Headers and start-up", "Foreview's messages")


class Score(NamedTuple):
    """One setting of one method, over all viewers."""

    cost: Cost
    psnr_db: float
    sharp: float  # the part of the screen
    base: Layer
    tiles: Layer | None = None
    setting: str = ""

    @property
    def kbps(self) -> float:
        return sum(self.cost)


class Meter:
    """Counts what these viewers would send and receive."""

    def __init__(self, footage: Footage, watched: Sequence[Viewing], header_bytes: int) -> None:
        self._header_bytes = header_bytes
        self._second_N = np.concatenate([viewing.seconds for viewing in watched])
        self._first_V = np.cumsum([0, *(len(viewing.seconds) for viewing in watched[:-1])])
        self._sizes = cache(footage.sizes)
        self._manifest_bytes = cache(lambda layer: footage.manifest(layer).stat().st_size)

    def kbps(self, total_bytes: float) -> float:
        return float(total_bytes) * 8 / 1000 / len(self._second_N)

    def whole(self, layer: Layer) -> Cost:
        video, overhead = self._fetch(layer, np.ones((len(self._second_N), 1), bool))
        return Cost(base=video, overhead=overhead)

    def tiles(self, layer: Layer, fetched_NT: Bools, message_bytes: float) -> Cost:
        """`message_bytes` go to Foreview and back for each segment."""
        video, overhead = self._fetch(layer, fetched_NT)
        return Cost(tiles=video, overhead=overhead, foreview=message_bytes * 8 / 1000)

    def _fetch(self, layer: Layer, fetched_NT: Bools) -> tuple[float, float]:
        sizes = self._sizes(layer)
        video = (fetched_NT * sizes[self._second_N + 1]).sum()
        # Each viewer fetches the MPD, and the initialisation segment of each tile that they use.
        used_VT = np.logical_or.reduceat(fetched_NT, self._first_V)
        once = (used_VT * sizes[0]).sum() + len(used_VT) * self._manifest_bytes(layer)
        headers = (fetched_NT.sum() + used_VT.sum()) * self._header_bytes
        return self.kbps(video), self.kbps(once + headers)


class Scorer:
    """Scores any choice of tiles from the encodes' sizes and the rendered viewports' errors."""

    def __init__(self, meter: Meter, seen: Viewports) -> None:
        self._meter, self._seen = meter, seen
        self._wholes = {
            layer: meter.whole(layer) for layer, _ in seen.error_NFT if layer.tiles == 1
        }

    def whole_sphere(self) -> list[Score]:
        errors = {layer: error for (layer, _), error in self._seen.error_NFT.items()}
        return [
            Score(cost, float(psnr(errors[layer].sum(axis=2))), 1, layer)
            for layer, cost in self._wholes.items()
        ]

    def tiled(
        self, choices: Iterable[Choice], layers: Sequence[Layer], message_bytes: float = 0
    ) -> Iterator[Score]:
        """Each choice, from each of these layers of one grid, over each base."""
        grid, errors = layers[0].grid, self._seen.error_NFT
        base_NFBT = np.stack([errors[base, grid] for base in self._wholes], axis=2)
        for setting, fetched_NT in choices:
            weight_NT = fetched_NT.astype(np.float32)
            sharp = float(np.einsum("nft,nt->nf", self._seen.share_NFT[grid], weight_NT).mean())
            uncovered_BNF = np.einsum("nfbt,nt->bnf", base_NFBT, 1 - weight_NT)
            for layer in layers:
                covered_NF = np.einsum("nft,nt->nf", errors[layer, grid], weight_NT)
                psnr_B = psnr(uncovered_BNF + covered_NF).tolist()
                tiles = self._meter.tiles(layer, fetched_NT, message_bytes)
                for (base, cost), psnr_db in zip(self._wholes.items(), psnr_B, strict=True):
                    yield Score(cost.plus(tiles), psnr_db, sharp, base, layer, setting)


def psnr(error_NF: Floats) -> Floats:
    """The mean of the frames' PSNR, over the last two axes."""
    decibels: Floats = 10 * np.log10(255**2 / np.maximum(error_NF, _LEAST_ERROR))
    mean: Floats = decibels.mean(axis=(-2, -1), dtype=np.float64)
    return mean


class Frontier:
    """A method's best settings: the lower convex hull of its bytes against a measure of quality.

    Between two of them lies what a player gets by using each for a part of the time.
    """

    def __init__(self, scores: Iterable[Score], quality: Callable[[Score], float]) -> None:
        self._quality = quality
        self.best: list[Score] = []
        for score in sorted(scores, key=lambda score: (score.kbps, -quality(score))):
            if self.best and quality(score) <= quality(self.best[-1]):
                continue
            while len(self.best) > 1 and self._no_bargain(*self.best[-2:], score):
                self.best.pop()
            self.best.append(score)

    @property
    def curve(self) -> tuple[list[float], list[float]]:
        """Quality, and kilobits a second."""
        return [self._quality(score) for score in self.best], [score.kbps for score in self.best]

    def kbps_for(self, quality: float) -> float:
        """NaN if no setting is that good."""
        return float(np.interp(quality, *self.curve, right=np.nan))

    def nearest(self, quality: float) -> Score:
        return min(self.best, key=lambda score: abs(self._quality(score) - quality))

    def _no_bargain(self, *three: Score) -> bool:
        """Whether the middle one costs at least as much as a mix of the others that is as good."""
        first, second = (
            (b.kbps - a.kbps) / (self._quality(b) - self._quality(a)) for a, b in pairwise(three)
        )
        return first >= second
