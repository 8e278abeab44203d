"""Windows of time as a few instants each, and how to read the network's answer at those.

Q queries · W windows · S instants in a window · F instants that the network gives
T saliency instants · K components
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from model.arrays import Floats
from model.compiled import compiled, inlined
from model.sphere import wrap

# Five windows of a second, from the query's position.
DEFAULT_WINDOWS_W2 = np.arange(5.0)[:, None] + (0, 1)
DEFAULT_INSTANTS = 3
# Past the network's horizon, its last answer widens, and gives way to the prior at this pace.
_FADE_S = 12.0
_WIDENING = 0.25
_FAR_S = 3600.0


class Sampled(NamedTuple):
    """The network's answer for each window. A window's weights, in all three parts, sum to 1."""

    mixture_5QWSK: Floats
    near_prior_QWT: Floats  # the weight of each saliency instant's prior
    far_prior_QWS: Floats  # the weight of each instant's own prior, if it is past the horizon
    direction_QW2: Floats
    media_QWS: Floats  # the instants
    kept_QW: Floats  # how much of the network's answer is left: 1 within the horizon


def instants_for(windows: Sequence[tuple[float, float]]) -> int:
    longest_s = max([end - start for start, end in windows])
    return min(max(math.ceil(longest_s - 1e-3) + 1, DEFAULT_INSTANTS), 12) if longest_s else 1


@cache
def quadrature(instants: int) -> Floats:
    """[2, S]: Gauss-Legendre instants as parts of a window, and the part that each stands for."""
    nodes, weights = np.polynomial.legendre.leggauss(instants)
    return np.stack([1 + nodes, weights]) / 2


@compiled
def sample(
    mixture_QF5K: Floats,
    direction_QF2: Floats,
    windows_QW2: Floats,
    position_Q: Floats,
    rate_Q: Floats,
    quadrature_2S: Floats,
    future_F: Floats,
    saliency_T: Floats,
) -> Sampled:
    """Windows are in media time. Any part that is already past counts as now."""
    (count, windows, _), instants = windows_QW2.shape, quadrature_2S.shape[1]
    components, horizon_s = mixture_QF5K.shape[-1], future_F[-1]
    found = Sampled(
        np.empty((5, count, windows, instants, components), np.float32),
        np.zeros((count, windows, len(saliency_T)), np.float32),
        np.zeros((count, windows, instants), np.float32),
        np.empty((count, windows, 2), np.float32),
        np.empty((count, windows, instants)),
        np.empty((count, windows)),
    )
    for row, window in np.ndindex(count, windows):
        start, end = windows_QW2[row, window, 0], windows_QW2[row, window, 1]
        yaw = pitch = faded = 0.0
        for instant in range(instants):
            place, part = quadrature_2S[0, instant], quadrature_2S[1, instant]
            ahead_s = (start - position_Q[row] + place * (end - start)) / rate_Q[row]
            ahead_s = min(max(ahead_s, 0.0), _FAR_S)
            found.media_QWS[row, window, instant] = position_Q[row] + rate_Q[row] * ahead_s
            past_s = ahead_s - horizon_s if ahead_s > horizon_s + 1e-6 else 0.0
            kept = math.exp(max(-past_s / _FADE_S, -30.0)) if past_s else 1.0
            widened = (1 + past_s / horizon_s) ** _WIDENING if past_s else 1.0
            faded += part * (1 - kept)

            before, onward = _locate(ahead_s, future_F)
            yaw += part * _blend(direction_QF2[row, :, 0], before, onward)
            pitch += part * _blend(direction_QF2[row, :, 1], before, onward)
            for parameter, factor in enumerate((part * kept, 1.0, 1.0, widened, widened)):
                for k in range(components):
                    value = _blend(mixture_QF5K[row, :, parameter, k], before, onward)
                    found.mixture_5QWSK[parameter, row, window, instant, k] = factor * value

            # What the components leave goes to the prior.
            left = part
            for k in range(components):
                left -= found.mixture_5QWSK[0, row, window, instant, k]
            if past_s:
                found.far_prior_QWS[row, window, instant] = left
            else:
                before, onward = _locate(ahead_s + 1e-6, saliency_T)
                found.near_prior_QWT[row, window, before + (onward > 0.5)] += left
        found.direction_QW2[row, window, 0] = wrap(yaw)
        found.direction_QW2[row, window, 1] = min(max(pitch, -90.0), 90.0)
        found.kept_QW[row, window] = 1 - faded
    return found


@inlined
def _locate(wanted: float, given_F: Floats) -> tuple[int, float]:
    """The last of the given instants up to the wanted one, and the part of the way to the next."""
    for after in range(1, len(given_F)):
        if given_F[after] > wanted:
            before = given_F[after - 1]
            return after - 1, max(wanted - before, 0.0) / (given_F[after] - before)
    return len(given_F) - 1, 0.0


@inlined
def _blend(values_F: Floats, before: int, onward: float) -> float:
    value: float = values_F[before]
    return value + onward * (values_F[before + 1] - value) if onward else value
