"""The poses of a batch of posts: checked, and turned into yaw and pitch, all at once.

B posts · N poses, of all posts end to end
"""

import struct
from collections.abc import Sequence
from itertools import chain, pairwise, starmap
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from model.arrays import Floats, Ints, Records
from model.features import history
from model.sphere import quaternion_angles, to_webxr
from service.api.schema import Post
from service.errors import ApiError, Cause

# Rounding and interpolation leave a quaternion a little off; more than this is another quantity.
_LENGTH_TOLERANCE = 0.1
_NUMBERS = struct.Struct("5d")  # t, x, y, z, w
# A pose in the session store. Its time is in ticks, and wraps round after five days.
_STORED = np.dtype([("tick", "<u4"), ("yaw", "<i2"), ("pitch", "<i2")])
_TICKS_A_SECOND = 10_000


class NewPoses(NamedTuple):
    """The poses that a batch brings, merged: sorted by post, then time, and thinned."""

    poses_N: Records
    owner_N: Ints
    now_B: Floats

    def chunks(self) -> list[bytes]:
        """Each post's poses, as the store keeps them."""
        stored_N = np.empty(len(self.poses_N), _STORED)
        stored_N["tick"] = _ticks(self.poses_N["t"])
        stored_N["yaw"], stored_N["pitch"] = self.poses_N["yaw"], self.poses_N["pitch"]
        data = stored_N.tobytes()
        ends_B = np.bincount(self.owner_N).cumsum() * _STORED.itemsize
        return [data[start:end] for start, end in pairwise([0, *ends_B.tolist()])]

    def unpack(self, held: Sequence[bytes]) -> tuple[Records, Ints]:
        """What the store holds for each post, as poses in the order that they came, and owners."""
        stored_N = np.frombuffer(b"".join(held), _STORED)
        count_B = np.array([len(data) for data in held]) // _STORED.itemsize
        now_N = _ticks(self.now_B).repeat(count_B)
        poses_N = np.empty(len(stored_N), history.POSE)
        # The difference in 32 bits is right on either side of a wrap.
        poses_N["t"] = (now_N + (stored_N["tick"] - now_N).astype(np.int32)) / _TICKS_A_SECOND
        poses_N["yaw"], poses_N["pitch"] = stored_N["yaw"], stored_N["pitch"]
        return poses_N, np.arange(len(held)).repeat(count_B)

    def media_times(self, position_B: Floats, rate_B: Floats) -> Floats:
        ago_N = self.now_B[self.owner_N] - self.poses_N["t"]
        media_N: Floats = position_B[self.owner_N] - rate_B[self.owner_N] * ago_N
        return media_N


class BadPoses(Exception):
    """The errors of every post that must be refused, by its place in the batch."""

    def __init__(self, errors: dict[int, ApiError]) -> None:
        self.errors = errors


def take_poses(posts: Sequence[Post]) -> NewPoses:
    """Raises `BadPoses` if any post's poses are not rotations, or not timed in seconds."""
    poses = chain.from_iterable(post.poses for post in posts)
    numbers = bytearray().join(starmap(_NUMBERS.pack, map(astuple, poses)))
    numbers_N5 = np.frombuffer(numbers).reshape(-1, 5)
    t_N, xyzw_N4 = _ticks(numbers_N5[:, 0]) / _TICKS_A_SECOND, numbers_N5[:, 1:]
    owner_N = np.arange(len(posts)).repeat([len(post.poses) for post in posts])
    if errors := _not_rotations(xyzw_N4, owner_N) | _in_milliseconds(t_N, owner_N):
        raise BadPoses(errors)

    for axes in {post.axes for post in posts} - {"webxr"}:
        rows_N = np.array([post.axes == axes for post in posts])[owner_N]
        xyzw_N4[rows_N] = to_webxr(xyzw_N4[rows_N], axes)
    yaw_N, pitch_N = quaternion_angles(xyzw_N4)
    yaw_N += np.array([post.yaw_offset for post in posts])[owner_N]

    kept = history.merge(t_N, owner_N)
    poses_N, owner_N = history.pack(t_N, yaw_N, pitch_N).take(kept), owner_N[kept]
    return NewPoses(poses_N, owner_N, poses_N["t"][np.bincount(owner_N).cumsum() - 1])


def _ticks(t: Floats) -> Ints:
    ticks: Ints = np.rint(t * _TICKS_A_SECOND).astype(np.int64)
    return ticks


def _not_rotations(xyzw_N4: Floats, owner_N: Ints) -> dict[int, ApiError]:
    length_N = np.sqrt(np.einsum("ij,ij->i", xyzw_N4, xyzw_N4))
    (bad,) = np.nonzero(np.abs(length_N - 1) > _LENGTH_TOLERANCE)
    if not len(bad):
        return {}
    owners, first = np.unique(owner_N[bad], return_index=True)
    return {
        owner: ApiError(
            Cause.quaternion,
            f"x, y, z, w must be a unit quaternion, but its length is {length_N[row]:.3g}",
            f"poses[{row - np.searchsorted(owner_N, owner)}]",
        )
        for owner, row in zip(owners.tolist(), bad[first], strict=True)
    }


def _in_milliseconds(t_N: Floats, owner_N: Ints) -> dict[int, ApiError]:
    # The step from each pose to the next of its post; zero from one post to another.
    step_N = np.abs(t_N[1:] - t_N[:-1]) * (owner_N[1:] == owner_N[:-1])
    if not (leap_N := step_N > history.STEP_S).any():
        return {}
    message = f"all poses are over {history.STEP_S:g} s apart: t must be seconds, not milliseconds"
    owners = np.setdiff1d(owner_N[1:][leap_N], owner_N[1:][(step_N != 0) & ~leap_N])
    return {owner: ApiError(Cause.milliseconds, message, "poses[].t") for owner in owners.tolist()}
