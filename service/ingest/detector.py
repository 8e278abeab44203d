"""What a saliency detector is, and the built-in one. docs/content.md says how it was chosen.

H rows · W columns
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from model.arrays import Floats
from model.sphere import tile_centres
from service.ingest.blur import blur

_BLUR_DEG, _POWER = 12.0, 0.5
# Viewers look at dull places too, so none gets less than this part of the peak's energy.
_FLOOR = 0.05
# A frequency this faint is below what eight bits can show, and is not to be amplified.
_NOISE = 1e-2


class Detector(NamedTuple):
    name: str
    rows: int
    columns: int
    # From an equirectangular RGB frame of that size, in 0..1, to a map of any size and scale.
    detect: Callable[[Floats], Floats]


def spherical_residual(rgb_HW3: Floats) -> Floats:
    """The spectral residual of a frame whose pixels count by their area on the sphere."""
    rows, columns, _ = rgb_HW3.shape
    area_H1 = np.cos(np.radians(tile_centres(columns, rows)[1]))[:, None]
    grey_HW = rgb_HW3.mean(axis=2, dtype=np.float64)
    grey_HW -= (grey_HW * area_H1).mean() / area_H1.mean()
    # The transform joins left to right, as the sphere does, but also the sky to the ground.
    # Both poles have no area, so they meet at zero and make no edge.
    return spectral_residual(grey_HW * area_H1)


def spectral_residual(grey_HW: Floats) -> Floats:
    """The energy that is left when the smooth trend of the spectrum is divided out."""
    spectrum_HW = np.fft.fft2(grey_HW)
    trend_HW = np.log(np.abs(spectrum_HW) + _NOISE)
    for axis in (0, 1):
        trend_HW = (np.roll(trend_HW, -1, axis) + trend_HW + np.roll(trend_HW, 1, axis)) / 3
    energy_HW: Floats = np.abs(np.fft.ifft2(spectrum_HW / np.exp(trend_HW))) ** 2
    return energy_HW


def soften(energy_HW: Floats, blur_deg: float = _BLUR_DEG, power: float = _POWER) -> Floats:
    """Heads point near what is salient, seldom right at it."""
    spread_HW = blur(energy_HW[..., None], blur_deg)[..., 0]
    # A blank frame leaves only rounding error, which must not be scaled up into peaks.
    map_HW: Floats = (spread_HW / max(spread_HW.max(), 1e-9) + _FLOOR) ** power
    return map_HW


BUILT_IN = Detector("the built-in detector", 64, 128, lambda rgb: soften(spherical_residual(rgb)))
