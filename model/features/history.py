"""A session's last second: packed poses in, an evenly sampled trajectory out.

B histories · N poses, of all histories end to end · P poses of one · H samples a trajectory
"""

import math
from typing import Any

import numpy as np

from model.arrays import Floats, Ints, Records
from model.compiled import compiled, inlined
from model.sphere import wrap

POSE = np.dtype([("t", "<f8"), ("yaw", "<i2"), ("pitch", "<i2")])
HISTORY_S = 1.0
# At five poses a second, the oldest sample lies between two poses only if we keep a little more.
KEPT_S = 1.25
# A clock that steps further than this, either way, starts a new history.
STEP_S = 2.0
MAX_RATE_HZ = 60

_DEGREES_PER_UNIT = 360 / 2**16
# Poses closer than the first figure count as dense, further than the second as absent.
_DENSE_S, _ABSENT_S = 0.05, 0.3
# A neck speeds up by less than this, in degrees a second each second, and has this top speed.
_NECK_ACCELERATION, _NECK_SPEED = 1500, 750
_TRACKER_NOISE_DEG = 10
# Trackers repeat a pose for up to this long and then catch up, so no step counts as quicker.
_CATCH_UP_S = 0.1
_REACH_FROM_REST_DEG = _NECK_ACCELERATION * _CATCH_UP_S**2 + _TRACKER_NOISE_DEG


def pack(t: Floats, yaw_deg: Floats, pitch_deg: Floats) -> Records:
    poses = np.empty(t.shape, POSE)
    poses["t"], poses["yaw"], poses["pitch"] = t, units(yaw_deg), units(pitch_deg)
    return poses


@inlined
def units(angle_deg: Any) -> Any:
    """Sixteen bits hold one turn, so storing the result in a pose wraps it."""
    return np.int64(np.rint(angle_deg / _DEGREES_PER_UNIT))


@inlined
def angles(poses: Any) -> tuple[Any, Any]:
    """The yaw and pitch of one pose, or of an array of them."""
    return poses["yaw"] * _DEGREES_PER_UNIT, poses["pitch"] * _DEGREES_PER_UNIT


@inlined
def angles_at(poses_P: Records, after: int, t: float) -> tuple[float, float]:
    """The yaw and pitch at a time between this pose and the one before it."""
    earlier, later = poses_P[after - 1], poses_P[after]
    (yaw, pitch), (next_yaw, next_pitch) = angles(earlier), angles(later)
    part = (t - earlier["t"]) / (later["t"] - earlier["t"])
    return yaw + part * wrap(next_yaw - yaw), pitch + part * (next_pitch - pitch)


def starts(owner_N: Ints, count: int) -> Ints:
    """[B + 1]: where each history's poses start, and where the last one's end."""
    return owner_N.searchsorted(np.arange(count + 1))


@inlined
def between(poses_P: Records, first_s: float, last_s: float) -> Records:
    """The poses of this span, in time order. Few come late, so an insertion sort is quickest."""
    found_P, count = np.empty(len(poses_P), POSE), 0
    for pose in poses_P:
        if first_s <= pose["t"] <= last_s:
            place = count
            while place and found_P[place - 1]["t"] > pose["t"]:
                found_P[place] = found_P[place - 1]
                place -= 1
            found_P[place] = pose
            count += 1
    return found_P[:count]


@inlined
def merge(poses_P: Records, first_s: float, last_s: float) -> Records:
    """One history's poses within a span, in time order. This is the one place that merges poses.

    They are given in the order that they came, and may be late or repeated. Those before the last
    leap of the clock are dropped. Of the rest, the newest of each sixtieth of a second is kept.
    """
    kept_P, count, last_tick = between(_since_last_leap(poses_P), first_s, last_s), 0, -math.inf
    for pose in kept_P:
        tick = np.floor(pose["t"] * MAX_RATE_HZ + 0.5)
        if tick != last_tick:
            count += 1
        kept_P[count - 1], last_tick = pose, tick
    return kept_P[:count]


@inlined
def _since_last_leap(poses_P: Records) -> Records:
    """A leap back does not count if the clock has since skipped past it: that was a late post."""
    start, skipped_to_s = len(poses_P) - 1, -math.inf
    for place in range(start - 1, -1, -1):
        t, next_t = poses_P[place]["t"], poses_P[place + 1]["t"]
        if next_t - t > _ABSENT_S:
            skipped_to_s = max(skipped_to_s, next_t)
        elif t - next_t > STEP_S and t > skipped_to_s:
            break
        if poses_P[start]["t"] - t <= STEP_S:
            start = place
    return poses_P[start:]


@compiled
def resample(poses_N: Records, start_B: Ints, now_B: Floats, samples: int) -> tuple[Floats, Floats]:
    """Each history as [B, H, (yaw, pitch, gap)] over the second up to `now_B`, and its length.

    Poses are as `merge` takes them, and each history must hold one at `now_B`. Yaw is unwrapped
    and ends in [-180, 180). Gap runs from 0 among dense poses to 1 where there are none.
    """
    trajectory_BH3, length_B = np.empty((len(now_B), samples, 3), np.float32), np.empty(len(now_B))
    for row, now in enumerate(now_B):
        poses_P = merge(poses_N[start_B[row] : start_B[row + 1]], now - KEPT_S, now)
        first = len(poses_P) - 1
        while first > 0 and not is_jump(poses_P, first):
            first -= 1
        _sample(poses_P[first:], now, trajectory_BH3[row])
        length_B[row] = min(now - poses_P[first]["t"], HISTORY_S)
    return trajectory_BH3, length_B


@inlined
def _sample(poses_P: Records, now: float, trajectory_H3: Floats) -> None:
    """Works back from now. Before its first pose, the head is taken to have been still."""
    last, after = len(trajectory_H3) - 1, len(poses_P) - 1
    unwrapped = 0.0
    for sample in range(last, -1, -1):
        t = now - HISTORY_S * (last - sample) / last
        while after and poses_P[after - 1]["t"] >= t:
            after -= 1
        yaw, pitch = angles_at(poses_P, after, t) if after else angles(poses_P[0])
        unwrapped += wrap(yaw - unwrapped)

        # The gap is that of the interval which ends at the sample, whatever rounding did to times.
        end = after - (after > 0 and poses_P[after - 1]["t"] >= t - 1e-3)
        gap_s = poses_P[end]["t"] - poses_P[end - 1]["t"] if end else _ABSENT_S
        trajectory_H3[sample, 0], trajectory_H3[sample, 1] = unwrapped, pitch
        trajectory_H3[sample, 2] = min(max((gap_s - _DENSE_S) / (_ABSENT_S - _DENSE_S), 0.0), 1.0)


@inlined
def is_jump(poses_P: Records, after: int) -> bool:
    """Whether no neck can turn to this pose from the one before, as when a headset is recentred."""
    before = after - 1
    (yaw, pitch), (next_yaw, next_pitch) = angles(poses_P[before]), angles(poses_P[after])
    if abs(next_yaw - yaw) + abs(next_pitch - pitch) <= _REACH_FROM_REST_DEG:
        return False

    # The speed into this step, from the poses of the moment before, if there are any.
    earlier, t = before, poses_P[before]["t"]
    while (
        earlier
        and t - poses_P[earlier]["t"] <= _CATCH_UP_S - 1e-4
        and poses_P[earlier]["t"] - poses_P[earlier - 1]["t"] <= KEPT_S
    ):
        earlier -= 1
    took_s = t - poses_P[earlier]["t"]
    speed = _turn_deg(poses_P[earlier], poses_P[before]) / took_s if took_s else _NECK_SPEED

    step_s = max(poses_P[after]["t"] - t, _CATCH_UP_S)
    reach_deg = min(speed + _NECK_ACCELERATION * step_s, _NECK_SPEED) * step_s + _TRACKER_NOISE_DEG
    return bool(_turn_deg(poses_P[before], poses_P[after]) > reach_deg)


@inlined
def _turn_deg(start: Any, end: Any) -> float:
    """The great-circle distance between two poses."""
    (yaw, pitch), (end_yaw, end_pitch) = angles(start), angles(end)
    across, low, high = math.radians(end_yaw - yaw), math.radians(pitch), math.radians(end_pitch)
    cosine = math.sin(low) * math.sin(high) + math.cos(low) * math.cos(high) * math.cos(across)
    return math.degrees(math.acos(min(max(cosine, -1.0), 1.0)))
