"""95% intervals, from resampling viewers: one person's predictions are far from independent.

V viewers · R resamples
"""

from collections.abc import Sequence

import numpy as np

from model.arrays import Floats
from training.evaluation.totals import Totals, add, figures

RESAMPLES = 2000


def resample(by_viewer: Sequence[Totals]) -> dict[str, Floats]:
    """Each figure, [R, ...]. The same viewers get the same draws, so differences are paired."""
    viewers = len(by_viewer)
    if viewers < 2:
        return {}
    drawn_RV = np.random.default_rng(0).multinomial(viewers, [1 / viewers] * viewers, RESAMPLES)
    totals = {
        name: np.tensordot(drawn_RV, [own.get(name, 0 * whole) for own in by_viewer], axes=1)
        for name, whole in add(by_viewer).items()
    }
    # A draw may hold nobody who watched long enough for the far windows.
    with np.errstate(invalid="ignore"):
        return figures(totals)


def interval(resampled: Floats) -> Floats:
    """[..., (low, high)]"""
    return np.moveaxis(np.nanpercentile(resampled, [2.5, 97.5], axis=0), 0, -1)
