"""A session's memory: running means of where its viewer has looked, and of how restlessly.

The head is sampled on a fixed grid of the player's clock, and each whole second is added once. So
the memory depends on the poses alone: not on how they were split into posts, nor on repeats.

B sessions · N poses, of all sessions end to end · P poses of one · D time scales · X features
"""

import math
from typing import Any

import numpy as np

from model.arrays import Floats, Ints, Records
from model.compiled import compiled, inlined
from model.features import history
from model.sphere import wrap

# Each mean fades over this many seconds of poses. Time without poses, as in a pause, fades nothing.
TIME_SCALES_S = (2.0, 6.0, 20.0, 120.0)
HARMONICS = 6
# A constant 1, whose mean tells how full the memory is; cos and sin of each multiple of the yaw;
# and the seven figures of pitch and speed in `_features`.
FEATURES = 1 + 2 * HARMONICS + 7
SHAPE = (len(TIME_SCALES_S), FEATURES)
# `means` covers the player's clock up to `second`.
MEMORY = np.dtype([("second", "<f8"), ("means", "<f4", SHAPE)])
BLANK = np.array((-np.inf, np.zeros(SHAPE)), MEMORY).tobytes()

_RATE_HZ = 4
_KEPT_D = np.exp(-1 / (_RATE_HZ * np.array(TIME_SCALES_S)))


def blank(count: int) -> Records:
    return np.frombuffer(bytearray(BLANK * count), MEMORY)


@compiled
def update(memory_B: Records, poses_N: Records, start_B: Ints, now_B: Floats) -> Records:
    """Copies of the memories, each with `add_seconds` applied."""
    memory_B = memory_B.copy()
    for row, now in enumerate(now_B):
        add_seconds(memory_B[row], poses_N[start_B[row] : start_B[row + 1]], now)
    return memory_B


@inlined
def add_seconds(memory: Any, poses_P: Records, now: float) -> None:
    """Adds each further whole second up to `now`, as far as the poses, in time order, cover it."""
    first_tick = memory["second"] * _RATE_HZ
    memory["second"] = max(memory["second"], np.floor(now))
    previous_tick, previous_yaw, previous_pitch = -math.inf, 0.0, 0.0
    for after in range(1, len(poses_P)):
        start_s, end_s = poses_P[after - 1]["t"], poses_P[after]["t"]
        if end_s - start_s > history.KEPT_S or history.is_jump(poses_P, after):
            previous_tick = -math.inf
            continue
        tick = max(np.floor(start_s * _RATE_HZ) + 1, first_tick)
        while tick <= min(end_s, memory["second"]) * _RATE_HZ:
            yaw, pitch = history.angles_at(poses_P, after, tick / _RATE_HZ)
            # A sample's speed is its step from the one before, so a run's first only serves that.
            if tick == previous_tick + 1:
                features_X = _features(yaw, pitch, wrap(yaw - previous_yaw), pitch - previous_pitch)
                _add_sample(memory["means"], features_X)
            previous_tick, previous_yaw, previous_pitch = tick, yaw, pitch
            tick += 1


def since(means_BDX: Floats, earlier_BDX: Floats, seconds_B: Floats) -> Floats:
    """What the means would be had the session begun this many seconds ago, at the earlier ones."""
    kept_BD = _KEPT_D ** (_RATE_HZ * seconds_B[:, None])
    later_BDX: Floats = means_BDX - earlier_BDX * kept_BD[..., None].astype(np.float32)
    return later_BDX


def mirror(means_BDX: Floats) -> Floats:
    """The memory of the same viewer with left and right swapped."""
    sign_X = np.ones(FEATURES, np.float32)
    sign_X[1 + HARMONICS : 1 + 2 * HARMONICS] = sign_X[-1] = -1
    return means_BDX * sign_X


@inlined
def _add_sample(means_DX: Floats, features_X: Floats) -> None:
    for scale, kept in enumerate(_KEPT_D):
        for feature, value in enumerate(features_X):
            means_DX[scale, feature] = kept * means_DX[scale, feature] + (1 - kept) * value


@inlined
def _features(yaw: float, pitch: float, yaw_step: float, pitch_step: float) -> Floats:
    """[X], each about 1 in size."""
    features_X = np.empty(FEATURES)
    features_X[0] = 1
    for order in range(1, HARMONICS + 1):
        features_X[order] = math.cos(order * math.radians(yaw))
        features_X[order + HARMONICS] = math.sin(order * math.radians(yaw))
    height, yaw_velocity = pitch / 20, yaw_step * (_RATE_HZ / 30)
    yaw_speed, pitch_speed = abs(yaw_velocity), abs(pitch_step) * (_RATE_HZ / 10)
    others = (
        height,
        abs(height),
        yaw_speed,
        math.sqrt(yaw_speed),
        math.sqrt(pitch_speed),
        0.0 if yaw_speed + pitch_speed else 1.0,  # No head is ever this still, but a mouse is.
        yaw_velocity,
    )
    for place, value in enumerate(others):
        features_X[1 + 2 * HARMONICS + place] = value
    return features_X
