"""How alike a video's viewers are, which bounds what an audience can tell of one of them.

V viewers · S seconds
"""

from collections.abc import Sequence

import numpy as np

from model.sphere import unit_vectors
from training.evaluation.protocol import Case

# Rounding alone gives a head at rest a variance, but never this much.
_LEAST_VARIANCE = 1e-9


def viewer_correlation(cases: Sequence[Case]) -> float | None:
    """Pearson's correlation of two viewers' view vectors over time, averaged over all pairs.

    A pair counts in the seconds at which both are scored, and not at all if either never moves.
    """
    row = {viewer: i for i, viewer in enumerate(sorted({case.trace.viewer for case in cases}))}
    second_S = np.unique(np.concatenate([case.second_N for case in cases]))
    view_3VS, there_VS = np.zeros((3, len(row), len(second_S))), np.zeros((len(row), len(second_S)))
    for case in cases:
        viewer, column_N = row[case.trace.viewer], np.searchsorted(second_S, case.second_N)
        view_3VS[:, viewer, column_N] = unit_vectors(*case.last_pose()).T
        there_VS[viewer, column_N] = 1

    shared_VV = np.maximum(there_VS @ there_VS.T, 1)
    mean_3VV = view_3VS @ there_VS.T / shared_VV
    variance_VV = 1 - (mean_3VV**2).sum(axis=0)
    covariance_VV = (view_3VS @ view_3VS.mT / shared_VV - mean_3VV * mean_3VV.mT).sum(axis=0)
    moves_VV = (shared_VV > 1) & (variance_VV > _LEAST_VARIANCE)
    pairs = np.nonzero(np.triu(moves_VV & moves_VV.T, 1))
    correlation = covariance_VV[pairs] / np.sqrt((variance_VV * variance_VV.T)[pairs])
    return round(float(correlation.mean()), 4) if len(correlation) else None
