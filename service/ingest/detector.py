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
# Compression and grain change a still pixel by about this much. Motion whose blurred peak is under
# the second figure is too slight to take the map over.
_FLICKER, _FAINT_MOTION = 0.01, 0.002
_DETAIL_PART = 0.25


class Detector(NamedTuple):
    """Turns a video's frames, one for each second, into saliency maps."""

    name: str
    rows: int
    columns: int
    # From an equirectangular RGB frame of that size, in 0..1, and the frame of a second before,
    # to a map of any size and scale.
    detect: Callable[[Floats, Floats], Floats]


def motion_and_detail(rgb_HW3: Floats, before_HW3: Floats) -> Floats:
    """What has changed in the last second and, more faintly, what stands out in the frame."""
    change_HW = np.maximum(np.abs(rgb_HW3 - before_HW3).mean(axis=2) - _FLICKER, 0)
    motion_HW = _spread(change_HW * _area(*change_HW.shape), _BLUR_DEG, _FAINT_MOTION)
    detail_HW = _spread(spherical_residual(rgb_HW3), _BLUR_DEG)
    return _temper(motion_HW + _DETAIL_PART * detail_HW, _POWER)


def spherical_residual(rgb_HW3: Floats) -> Floats:
    """The spectral residual of a frame whose pixels count by their area on the sphere."""
    area_H1 = _area(*rgb_HW3.shape[:2])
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
    return _temper(_spread(energy_HW, blur_deg), power)


def _spread(energy_HW: Floats, blur_deg: float, least_peak: float = 1e-9) -> Floats:
    # A blank frame leaves only rounding error, which must not be scaled up into peaks.
    spread_HW = blur(energy_HW[..., None], blur_deg)[..., 0]
    scaled_HW: Floats = spread_HW / max(spread_HW.max(), least_peak)
    return scaled_HW


def _temper(spread_HW: Floats, power: float) -> Floats:
    map_HW: Floats = (spread_HW / max(spread_HW.max(), _DETAIL_PART) + _FLOOR) ** power
    return map_HW


def _area(rows: int, columns: int) -> Floats:
    area_H1: Floats = np.cos(np.radians(tile_centres(columns, rows)[1]))[:, None]
    return area_H1


BUILT_IN = Detector("the built-in detector", 64, 128, motion_and_detail)
