"""ARIMA forecasts from one second of one angle, by estimators that need no search.

N moments · P samples · F frames
"""

import numpy as np
from statsmodels.tsa.arima.estimators.hannan_rissanen import hannan_rissanen
from statsmodels.tsa.stattools import levinson_durbin

from model.arrays import Floats

# Keeps the equations of a head at rest solvable.
_DITHER_DEG = 1e-3


def arima(angle_NP: Floats, order: tuple[int, int], frames: int) -> Floats:
    """[N, F]: how far the angle goes from its last value, by an ARMA model of its differences."""
    step_NP = np.diff(angle_NP)
    step_NP += np.random.default_rng(0).normal(0, _DITHER_DEG, step_NP.shape[1])
    fits = [_fit(step_P, *order) for step_P in step_NP]
    ar_NL, shock_N = (np.array(part) for part in zip(*fits, strict=True))
    steps = list(step_NP.T[-order[0] :])
    for frame in range(frames):
        step_N = sum(ar_N * steps[-lag] for lag, ar_N in enumerate(ar_NL.T, 1))
        steps.append(step_N + shock_N * (frame == 0))
    return np.cumsum(steps[-frames:], axis=0).T


def _fit(step_P: Floats, ar_order: int, ma_order: int) -> tuple[Floats, float]:
    """The AR coefficients, and what an MA term of order 1 adds to the next step."""
    if ma_order:
        fit, rest = hannan_rissanen(
            step_P, ar_order, ma_order, demean=False, initial_ar_order=4, unbiased=False
        )
        if fit.is_stationary and fit.is_invertible:
            return fit.ar_params, fit.ma_params[0] * rest.resid[-1]
    # The Yule-Walker equations never give a forecast that runs away.
    covariance = np.correlate(step_P, step_P, "full")[len(step_P) - 1 :]
    return levinson_durbin(covariance, ar_order, isacov=True)[1], 0.0
