"""A session's last second: packed poses in, an evenly sampled trajectory out.

B histories · N poses, of all histories end to end · H samples a trajectory
"""

from functools import cache

import numpy as np

from model.arrays import Bools, Floats, Ints, Records
from model.sphere import degrees_between, unit_vectors, unwrap, wrap

POSE = np.dtype([("t", "<f8"), ("yaw", "<i2"), ("pitch", "<i2")])
HISTORY_S = 1.0
# At five poses a second, the oldest sample lies between two poses only if we keep a little more.
KEPT_S = 1.25
# A clock that steps further than this, either way, starts a new history.
STEP_S = 2.0
MAX_RATE_HZ = 60

_DEGREES_PER_UNIT = 360 / 2**16
# Each history gets its own stretch of one time line, so that one call interpolates them all.
_STRETCH_S = 4.0
# Poses closer than the first figure count as dense, further than the second as absent.
_GAP_S = (0.05, 0.3)
# A neck speeds up by less than this, in degrees a second each second, and has this top speed.
_NECK_ACCELERATION, _NECK_SPEED = 1500, 750
_TRACKER_NOISE_DEG = 10
# Trackers repeat a pose for up to this long and then catch up, so no step counts as quicker.
_CATCH_UP_S = 0.1
_REACH_FROM_REST_DEG = _NECK_ACCELERATION * _CATCH_UP_S**2 + _TRACKER_NOISE_DEG


def pack(t: Floats, yaw_deg: Floats, pitch_deg: Floats) -> Records:
    poses = np.empty(t.shape, POSE)
    poses["t"] = t
    # Sixteen bits hold one turn, so the cast wraps the yaw.
    poses["yaw"] = np.rint(yaw_deg / _DEGREES_PER_UNIT).astype(np.int64)
    poses["pitch"] = np.rint(pitch_deg / _DEGREES_PER_UNIT)
    return poses


def angles(poses: Records) -> tuple[Floats, Floats]:
    return poses["yaw"] * _DEGREES_PER_UNIT, poses["pitch"] * _DEGREES_PER_UNIT


def merge(t_N: Floats, owner_N: Ints, wanted_N: Bools | bool = True) -> Ints:
    """Which poses make up each history, in time order. This is the one place that merges poses.

    Each history's poses lie together, in the order that they came, and may be late or repeated.
    Those before the last leap of its clock are dropped. Of the `wanted_N` among the rest, the
    newest of each sixtieth of a second is kept.
    """
    leap_N = np.abs(t_N[1:] - t_N[:-1]) > STEP_S
    (leaps,) = (leap_N & (owner_N[1:] == owner_N[:-1])).nonzero()
    current_N = np.ones(len(t_N), bool)
    if len(leaps):
        last_leap_B = np.full(owner_N[-1] + 1, -1)
        np.maximum.at(last_leap_B, owner_N[leaps], leaps)
        current_N = np.arange(len(t_N)) > last_leap_B[owner_N]

    (kept,) = (current_N & wanted_N).nonzero()
    t_N, owner_N = t_N[kept], owner_N[kept]
    same_history_N = owner_N[1:] == owner_N[:-1]
    if (same_history_N & (t_N[1:] < t_N[:-1])).any():
        # Complex numbers sort by owner, then time. On ordered runs this is quicker than `lexsort`.
        order = (owner_N + 1j * t_N).argsort(kind="stable")
        kept, t_N = kept[order], t_N[order]

    tick_N = np.floor(t_N * MAX_RATE_HZ + 0.5)
    newest_N = np.ones(len(kept), bool)
    newest_N[:-1] = ~same_history_N | (tick_N[1:] != tick_N[:-1])
    return kept[newest_N]


def resample(poses_N: Records, owner_N: Ints, now_B: Floats, samples: int) -> tuple[Floats, Floats]:
    """Each history as [B, H, (yaw, pitch, gap)] over the second up to `now_B`, and its length.

    Poses are as `merge` takes them, and each history must hold one at `now_B`. Yaw is unwrapped
    and ends in [-180, 180). Gap runs from 0 among dense poses to 1 where there are none.
    """
    age_N = now_B[owner_N] - poses_N["t"]
    kept = merge(poses_N["t"], owner_N, (age_N >= 0) & (age_N <= KEPT_S))
    line_N = owner_N[kept] * _STRETCH_S - age_N[kept]
    yaw_N, pitch_N = angles(poses_N.take(kept))
    line_N, yaw_N, pitch_N = _since_last_jump(line_N, unwrap(yaw_N), pitch_N)

    end_B = np.arange(0, len(now_B) * _STRETCH_S, _STRETCH_S)
    start_B = line_N[line_N.searchsorted(end_B - _STRETCH_S / 2)]
    wanted_BH = end_B[:, None] + _sample_times(samples)
    # Yaw and pitch go as one complex number, for one interpolation to give both.
    angles_BH = np.interp(np.maximum(wanted_BH, start_B[:, None]), line_N, yaw_N + 1j * pitch_N)
    now_B1 = angles_BH.real[:, -1:]

    trajectory_BH3 = np.empty((len(now_B), samples, 3), np.float32)
    trajectory_BH3[..., 0] = angles_BH.real + (wrap(now_B1) - now_B1)
    trajectory_BH3[..., 1] = angles_BH.imag
    # The gap is that of the interval which ends at the sample, whatever rounding did to its time.
    gap_N = np.empty(len(line_N))
    gap_N[0], gap_N[1:] = _STRETCH_S, line_N[1:] - line_N[:-1]
    gap_N = np.interp(gap_N, _GAP_S, (0, 1))
    trajectory_BH3[..., 2] = gap_N[line_N.searchsorted(wanted_BH - 1e-3)]
    return trajectory_BH3, np.minimum(end_B - start_B, HISTORY_S)


def jumps(step_s: Floats, yaw_N: Floats, pitch_N: Floats) -> Ints:
    """The poses that are followed by a turn that no neck can make, as of a recentred headset.

    `step_s` is the time from each pose to the next: over `KEPT_S` where that is another history's.
    """
    at_most_deg = np.abs(yaw_N[1:] - yaw_N[:-1]) + np.abs(pitch_N[1:] - pitch_N[:-1])
    (steps,) = ((at_most_deg > _REACH_FROM_REST_DEG) & (step_s <= KEPT_S)).nonzero()
    if not len(steps):
        return steps

    def turn_deg(starts: Ints, ends: Ints) -> Floats:
        return degrees_between(*(unit_vectors(yaw_N[i], pitch_N[i]) for i in (starts, ends)))

    # The speed into each suspect step, from the poses of the moment before, if there are any.
    line_N = np.append(0, np.minimum(step_s, _STRETCH_S).cumsum())
    earlier = np.maximum(line_N.searchsorted(line_N[steps] - _CATCH_UP_S + 1e-4) - 1, 0)
    earlier += step_s[earlier] > KEPT_S
    took_s = line_N[steps] - line_N[earlier]
    speed = np.where(took_s > 0, turn_deg(earlier, steps) / np.maximum(took_s, 1e-9), _NECK_SPEED)
    reach_deg = _reach_deg(speed, np.maximum(step_s[steps], _CATCH_UP_S))
    return steps[turn_deg(steps, steps + 1) > reach_deg]


def _since_last_jump(line_N: Floats, yaw_N: Floats, pitch_N: Floats) -> tuple[Floats, ...]:
    before_jump = jumps(line_N[1:] - line_N[:-1], yaw_N, pitch_N)
    if not len(before_jump):
        return line_N, yaw_N, pitch_N
    first = line_N.searchsorted(line_N[before_jump] - _STRETCH_S / 2)  # of the same history
    kept_N = np.ones(len(line_N), bool)
    for start, last in zip(first, before_jump, strict=True):
        kept_N[start : last + 1] = False
    return line_N[kept_N], yaw_N[kept_N], pitch_N[kept_N]


def _reach_deg(speed: Floats | float, time_s: Floats | float) -> Floats:
    """How far a head that is turning at this speed can get."""
    reach: Floats = np.minimum(speed + _NECK_ACCELERATION * time_s, _NECK_SPEED) * time_s
    return reach + _TRACKER_NOISE_DEG


@cache
def _sample_times(samples: int) -> Floats:
    return np.linspace(-HISTORY_S, 0, samples)
