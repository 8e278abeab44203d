"""The poses of a batch of posts: checked, turned into yaw and pitch, and packed for the store.

B posts · N poses, of all posts end to end · P poses of one
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from msgspec import msgpack

from model.arrays import Floats, Ints, Records
from model.compiled import compiled, inlined
from model.features import history
from model.sphere import quaternion_angles, to_webxr
from service.api.schema import Pose
from service.errors import ApiError, Cause
from service.inference.batcher import Job

# Rounding and interpolation leave a quaternion a little off; more than this is another quantity.
_LENGTH_TOLERANCE = 0.1
# A `Pose` in MessagePack: a byte for the map, then each one-letter key with its 64-bit float.
_PACKED = np.dtype([("map", "u1"), ("fields", [("key_and_type", "V3"), ("value", ">f8")], 5)])
# A pose in the session store. Its time is in ticks, and wraps round after five days.
_STORED = np.dtype([("tick", "<u4"), ("yaw", "<i2"), ("pitch", "<i2")])
_TICKS_A_SECOND = 10_000
# A post's fault is one of these, or else the place of its first pose that is not a rotation.
_NO_FAULT, _MILLISECONDS = -1, -2


class NewPoses(NamedTuple):
    """The poses that a batch brings. Each post's are merged: in time order, and thinned."""

    poses_N: Records
    start_B: Ints  # as `history.starts` gives them
    now_B: Floats

    def chunks(self) -> list[bytes]:
        """Each post's poses, as the store keeps them."""
        data, size = _to_stored(self.poses_N).tobytes(), _STORED.itemsize
        return [data[start * size : end * size] for start, end in pairwise(self.start_B.tolist())]

    def unpack(self, held: Sequence[bytes]) -> tuple[Records, Ints]:
        """What the store holds for each post, as poses in the order that they came, and starts."""
        start_B = np.array([0, *accumulate(len(data) // _STORED.itemsize for data in held)])
        return _from_stored(np.frombuffer(b"".join(held), _STORED), start_B, self.now_B), start_B


class BadPoses(Exception):
    """The errors of every post that must be refused, by its place in the batch."""

    def __init__(self, errors: dict[int, ApiError]) -> None:
        self.errors = errors


def pack(poses: list[Pose]) -> bytes:
    """Poses as bytes that numpy can read. One library call is far quicker than a loop over them."""
    return msgpack.encode(poses)[-len(poses) * _PACKED.itemsize :]


def take_poses(jobs: Sequence[Job]) -> NewPoses:
    """Raises `BadPoses` if any post's poses are not rotations, or not timed in seconds."""
    packed_N = np.frombuffer(b"".join([job.poses for job in jobs]), _PACKED)
    numbers_N5 = packed_N["fields"]["value"].astype(np.float64, order="C")
    starts = [0, *accumulate(len(job.poses) // _PACKED.itemsize for job in jobs)]
    for job, (start, end) in zip(jobs, pairwise(starts), strict=True):
        if job.post.axes != "webxr":
            numbers_N5[start:end, 1:] = to_webxr(numbers_N5[start:end, 1:], job.post.axes)

    yaw_offset_B = np.array([job.post.yaw_offset for job in jobs], np.float64)
    new, fault_B = _convert(numbers_N5, np.array(starts), yaw_offset_B)
    faults = [(row, fault) for row, fault in enumerate(fault_B.tolist()) if fault != _NO_FAULT]
    if faults:
        raise BadPoses({row: _error(numbers_N5[starts[row] :], fault) for row, fault in faults})
    return new


def _error(numbers_P5: Floats, fault: int) -> ApiError:
    if fault == _MILLISECONDS:
        message = f"all poses are over {history.STEP_S:g} s apart: t must be seconds"
        return ApiError(Cause.milliseconds, f"{message}, not milliseconds", "poses[].t")
    length = math.hypot(*numbers_P5[fault, 1:])
    message = f"x, y, z, w must be a unit quaternion, but its length is {length:.3g}"
    return ApiError(Cause.quaternion, message, f"poses[{fault}]")


@compiled
def _convert(numbers_N5: Floats, start_B: Ints, yaw_offset_B: Floats) -> tuple[NewPoses, Ints]:
    """The poses, and each post's fault."""
    count = len(yaw_offset_B)
    poses_N, kept_start_B = np.empty(len(numbers_N5), history.POSE), np.zeros(count + 1, np.int64)
    now_B, fault_B = np.empty(count), np.empty(count, np.int64)
    for row in range(count):
        numbers_P5, end = numbers_N5[start_B[row] : start_B[row + 1]], kept_start_B[row]
        sent_P, fault = np.empty(len(numbers_P5), history.POSE), _NO_FAULT
        for place, pose in enumerate(sent_P):
            own = numbers_P5[place]
            t, x, y, z, w = own[0], own[1], own[2], own[3], own[4]
            if fault < 0 and abs(math.sqrt(x * x + y * y + z * z + w * w) - 1) > _LENGTH_TOLERANCE:
                fault = place
            yaw, pitch = quaternion_angles(x, y, z, w)
            pose["t"] = _ticks(t) / _TICKS_A_SECOND
            pose["yaw"], pose["pitch"] = (
                history.units(yaw + yaw_offset_B[row]),
                history.units(pitch),
            )
        fault_B[row] = _MILLISECONDS if _only_leaps(sent_P) else fault

        for pose in history.merge(sent_P, -math.inf, math.inf):
            poses_N[end] = pose
            end += 1
        kept_start_B[row + 1], now_B[row] = end, poses_N[end - 1]["t"]
    return NewPoses(poses_N[: kept_start_B[count]], kept_start_B, now_B), fault_B


@inlined
def _only_leaps(poses_P: Records) -> bool:
    """Whether the clock moves, but never by as little as a clock in seconds would."""
    leaps = False
    for after in range(1, len(poses_P)):
        step_s = abs(poses_P[after]["t"] - poses_P[after - 1]["t"])
        if 0 < step_s <= history.STEP_S:
            return False
        leaps |= step_s > 0
    return leaps


@inlined
def _ticks(t: float) -> np.int64:
    return np.int64(np.rint(t * _TICKS_A_SECOND))


@compiled
def _to_stored(poses_N: Records) -> Records:
    stored_N = np.empty(len(poses_N), _STORED)
    for place, stored in enumerate(stored_N):
        pose = poses_N[place]
        stored["tick"], stored["yaw"], stored["pitch"] = (
            _ticks(pose["t"]),
            pose["yaw"],
            pose["pitch"],
        )
    return stored_N


@compiled
def _from_stored(stored_N: Records, start_B: Ints, now_B: Floats) -> Records:
    poses_N = np.empty(len(stored_N), history.POSE)
    for row, now in enumerate(now_B):
        for place in range(start_B[row], start_B[row + 1]):
            pose, stored = poses_N[place], stored_N[place]
            # The difference in 32 bits is right on either side of a wrap.
            later = np.int32(stored["tick"] - _ticks(now))
            pose["t"] = (_ticks(now) + later) / _TICKS_A_SECOND if later else now
            pose["yaw"], pose["pitch"] = stored["yaw"], stored["pitch"]
    return poses_N
