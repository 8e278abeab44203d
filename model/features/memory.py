"""A session's memory: running means of where its viewer has looked, and of how restlessly.

The head is sampled on a fixed grid of the player's clock, and each whole second is added once. So
the memory depends on the poses alone: not on how they were split into posts, nor on repeats.

B sessions · N poses, of all sessions end to end · S samples · D time scales · X features
"""

import numpy as np

from model.arrays import Floats, Ints, Records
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
_ORDERS = np.arange(1, HARMONICS + 1, dtype=np.float32)


def blank(count: int) -> Records:
    return np.frombuffer(bytearray(BLANK * count), MEMORY)


def update(memory_B: Records, poses_N: Records, owner_N: Ints, now_B: Floats) -> Records:
    """The memories with each further whole second up to `now_B` added, as far as poses cover it.

    Poses are sorted by owner, then time.
    """
    updated_B = memory_B.copy()
    updated_B["second"] = np.maximum(memory_B["second"], np.floor(now_B))
    owner_S, features_SX = _observe(poses_N, owner_N, memory_B["second"], updated_B["second"])
    if not len(owner_S):
        return updated_B

    # One sample at a time, a mean would become kept · mean + (1 - kept) · sample.
    count_B = np.bincount(owner_S, minlength=len(memory_B))
    end_B, (seen,) = count_B.cumsum(), count_B.nonzero()
    later_S = end_B[owner_S] - 1 - np.arange(len(owner_S))
    weight_SD = ((1 - _KEPT_D) * _KEPT_D ** later_S[:, None]).astype(np.float32)
    added = np.add.reduceat(weight_SD[..., None] * features_SX[:, None], (end_B - count_B)[seen])
    kept = _KEPT_D ** count_B[seen, None]
    updated_B["means"][seen] = memory_B["means"][seen] * kept[..., None] + added
    return updated_B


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


def _observe(
    poses_N: Records, owner_N: Ints, from_B: Floats, until_B: Floats
) -> tuple[Ints, Floats]:
    """The owner and the features of each sample between these seconds."""
    # Each pair of neighbouring poses gives the samples that fall after the first, up to the second.
    clock_N = poses_N["t"] * _RATE_HZ
    tick_N = np.floor(clock_N).clip(from_B[owner_N] * _RATE_HZ - 1, until_B[owner_N] * _RATE_HZ)
    step_s = np.where(owner_N[1:] == owner_N[:-1], np.diff(poses_N["t"]), np.inf)
    joined = step_s <= history.KEPT_S
    joined[history.jumps(step_s, *history.angles(poses_N))] = False
    count = (np.diff(tick_N) * joined).astype(np.intp)
    before_S = np.arange(len(count)).repeat(count)
    tick_S = tick_N[before_S + 1] - (count.cumsum()[before_S] - 1 - np.arange(len(before_S)))

    part_S = (tick_S - clock_N[before_S]) / (clock_N[before_S + 1] - clock_N[before_S])
    yaw_S, pitch_S = history.angles(poses_N.take(before_S))
    next_yaw_S, next_pitch_S = history.angles(poses_N.take(before_S + 1))
    yaw_S += part_S * wrap(next_yaw_S - yaw_S)
    pitch_S += part_S * (next_pitch_S - pitch_S)

    # A sample's speed is its step from the one before, so the first of a run only serves the next.
    owner_S, run_S = owner_N[before_S], (~joined).cumsum()[before_S]
    (first,) = ((run_S[1:] == run_S[:-1]) & (np.diff(tick_S) == 1)).nonzero()
    steps = wrap(np.diff(yaw_S)[first]), np.diff(pitch_S)[first]
    return owner_S[first + 1], _features(yaw_S[first + 1], pitch_S[first + 1], *steps)


def _features(yaw_S: Floats, pitch_S: Floats, yaw_step_S: Floats, pitch_step_S: Floats) -> Floats:
    """[S, X], each about 1 in size."""
    phase = _ORDERS[:, None] * np.radians(yaw_S, dtype=np.float32)
    height_S = pitch_S / 20
    yaw_velocity_S = yaw_step_S * (_RATE_HZ / 30)
    yaw_speed_S, pitch_speed_S = np.abs(yaw_velocity_S), np.abs(pitch_step_S) * (_RATE_HZ / 10)
    rows = [
        height_S,
        np.abs(height_S),
        yaw_speed_S,
        np.sqrt(yaw_speed_S),
        np.sqrt(pitch_speed_S),
        yaw_speed_S + pitch_speed_S == 0,  # No head is ever this still, but a mouse is.
        yaw_velocity_S,
    ]
    parts = [np.ones((1, len(yaw_S))), np.cos(phase), np.sin(phase), np.array(rows)]
    return np.concatenate(parts, dtype=np.float32).T
