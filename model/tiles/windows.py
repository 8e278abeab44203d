"""Windows of time as a few instants each, and how to read the network's answer at those.

Q queries · W windows · S instants in a window · F instants that the network gives
T saliency instants
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from model.arrays import Bools, Floats
from model.formats.model_file import Contract
from model.tiles.mixture import blend

# Five windows of a second, from the query's position.
DEFAULT_WINDOWS_W2 = np.arange(5.0)[:, None] + (0, 1)
DEFAULT_INSTANTS = 3
# Past the network's horizon, its last answer widens, and gives way to the prior at this pace.
_FADE_S = 12.0
_WIDENING = 0.25
_FAR_S = 3600.0


class Sampling(NamedTuple):
    """The instants that stand for each window, and their weights."""

    ahead_QWS: Floats
    # The part of its window that each instant stands for.
    part_S: Floats
    blend_QNF: Floats  # N = W·S
    mean_QWF: Floats
    # Which saliency instant's prior each instant takes; none if it is past the horizon.
    nearest_QWST: Floats
    # Past the horizon: which instants are, how much of the mixture they keep, and how much wider.
    far_QWS: Bools | None
    kept_QWS: Floats
    widened_QWS: Floats


def instants_for(windows: Sequence[tuple[float, float]]) -> int:
    longest_s = max([end - start for start, end in windows])
    return min(max(math.ceil(longest_s - 1e-3) + 1, DEFAULT_INSTANTS), 12) if longest_s else 1


def sample(windows_QW2: Floats, instants: int, contract: Contract) -> Sampling:
    """Windows count seconds from now. Any part already past counts as now."""
    ends_2S, part_S = _quadrature(instants)
    ahead_QWS = np.minimum(np.maximum(windows_QW2 @ ends_2S, 0), _FAR_S)
    horizon_s = contract.future_instants_s[-1]
    past_horizon_QWS = np.maximum(ahead_QWS - horizon_s, 0)
    far_QWS = past_horizon_QWS > 1e-6
    blend_QWSF = blend(ahead_QWS, np.array(contract.future_instants_s))
    nearest_QWST = np.rint(blend(ahead_QWS + 1e-6, np.array(contract.saliency_instants_s)))
    nearest_QWST[far_QWS] = 0
    return Sampling(
        ahead_QWS,
        part_S,
        blend_QWSF.reshape(len(ahead_QWS), -1, blend_QWSF.shape[-1]),
        part_S @ blend_QWSF,
        nearest_QWST,
        far_QWS if far_QWS.any() else None,
        np.exp(np.maximum(past_horizon_QWS / -_FADE_S, -30)),
        (1 + past_horizon_QWS / horizon_s) ** _WIDENING,
    )


@cache
def _quadrature(instants: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre instants, as blends of a window's two ends, and the part each stands for."""
    nodes, weights = np.polynomial.legendre.leggauss(instants)
    return np.stack([1 - nodes, 1 + nodes]) / 2, (weights / 2).astype(np.float32)
