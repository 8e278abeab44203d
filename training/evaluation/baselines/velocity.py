"""Damped velocity: the head keeps turning, ever more slowly.

N moments · I instants
"""

import numpy as np

from model.arrays import Floats
from training.evaluation.forecasts import follow
from training.evaluation.protocol import Case, Forecast

# Tuned on training videos: how far back velocity is measured, and how soon it fades.
_SPAN_S = 1 / 30
_YAW_FADE_S, _PITCH_FADE_S = 0.55, 0.25


def damped_velocity(case: Case) -> Forecast:
    return follow(case, lambda ahead_I: coast(case, ahead_I))


def coast(case: Case, ahead_I: Floats) -> tuple[Floats, Floats]:
    """[N, I] yaw and pitch."""
    yaw_N2, pitch_N2 = case.recent(np.array([_SPAN_S, 0]))
    pitch_NI = _fade(pitch_N2, ahead_I, _PITCH_FADE_S)
    return _fade(yaw_N2, ahead_I, _YAW_FADE_S), pitch_NI.clip(-90, 90)


def _fade(angle_N2: Floats, ahead_I: Floats, fade_s: float) -> Floats:
    velocity_N1 = np.diff(angle_N2) / _SPAN_S
    angle_NI: Floats = angle_N2[:, 1:] + velocity_N1 * fade_s * (1 - np.exp(-ahead_I / fade_s))
    return angle_NI
