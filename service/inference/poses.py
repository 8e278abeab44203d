"""The poses of a batch of posts: checked, and turned into yaw and pitch, all at once.

B posts · N poses, of all posts end to end
"""

import struct
from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from model.arrays import Bools, Floats, Ints, Records
from model.features import history
from model.sphere import quaternion_angles, to_webxr
from service.api.schema import Post
from service.errors import ApiError, Cause

# Rounding and interpolation leave a quaternion a little off; more than this is another quantity.
_LENGTH_TOLERANCE = 0.1
_NUMBERS = struct.Struct("5d")  # t, x, y, z, w


class NewPoses(NamedTuple):
    """Sorted by post, then time, and thinned."""

    poses_N: Records
    owner_N: Ints
    now_B: Floats

    def chunks(self) -> list[bytes]:
        """Each post's last second, as the store keeps it."""
        recent_N = self.now_B[self.owner_N] - self.poses_N["t"] <= history.KEPT_S
        data = self.poses_N.compress(recent_N).tobytes()
        ends_B = np.bincount(self.owner_N[recent_N]).cumsum() * history.POSE.itemsize
        return [data[start:end] for start, end in pairwise([0, *ends_B.tolist()])]

    def media_times(self, position_B: Floats, rate_B: Floats) -> Floats:
        ago_N = self.now_B[self.owner_N] - self.poses_N["t"]
        media_N: Floats = position_B[self.owner_N] - rate_B[self.owner_N] * ago_N
        return media_N


class BadPoses(Exception):
    def __init__(self, refusals: dict[int, ApiError]) -> None:
        self.refusals = refusals  # by place in the batch


def lift_poses(post: Post) -> bytes:
    """Moves a post's poses out, as plain numbers, while they are still in the processor's cache."""
    numbers = b"".join(starmap(_NUMBERS.pack, map(astuple, post.poses)))
    post.poses.clear()
    return numbers


def take_poses(posts: Sequence[Post], lifted: Sequence[bytes]) -> NewPoses:
    """Raises `BadPoses` with every post that must be refused."""
    numbers_N5 = np.frombuffer(bytearray().join(lifted)).reshape(-1, 5)
    t_N, xyzw_N4 = numbers_N5[:, 0], numbers_N5[:, 1:]
    owner_N = np.arange(len(posts)).repeat([len(poses) // _NUMBERS.size for poses in lifted])

    # The step from each pose to the next of its post; zero after a post's last.
    step_N = np.zeros(len(t_N))
    step_N[:-1] = (t_N[1:] - t_N[:-1]) * (owner_N[1:] == owner_N[:-1])
    leap_N = np.abs(step_N) > history.STEP_S
    refusals = _not_rotations(xyzw_N4, owner_N)
    if any_leap := leap_N.any():
        refusals |= _in_milliseconds(step_N, owner_N, leap_N)
    if refusals:
        raise BadPoses(refusals)

    for axes in {post.axes for post in posts} - {"webxr"}:
        rows_N = np.array([post.axes == axes for post in posts])[owner_N]
        xyzw_N4[rows_N] = to_webxr(xyzw_N4[rows_N], axes)
    yaw_N, pitch_N = quaternion_angles(xyzw_N4)
    yaw_N += np.array([post.yaw_offset for post in posts])[owner_N]
    poses_N = history.pack(t_N, yaw_N, pitch_N)

    if any_leap or step_N.min() < 0:
        # A leap of the clock starts a new history, inside a post as between two.
        run_N = leap_N.cumsum() - leap_N
        last_N = np.searchsorted(owner_N, owner_N, side="right") - 1
        order = np.lexsort((t_N, owner_N))
        order = order[(run_N == run_N[last_N])[order]]
        poses_N, owner_N = poses_N.take(order), owner_N[order]
    keep_N = history.thin(poses_N["t"], owner_N)
    poses_N, owner_N = poses_N.compress(keep_N), owner_N[keep_N]
    return NewPoses(poses_N, owner_N, poses_N["t"][np.bincount(owner_N).cumsum() - 1])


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


def _in_milliseconds(step_N: Floats, owner_N: Ints, leap_N: Bools) -> dict[int, ApiError]:
    message = f"all poses are over {history.STEP_S:g} s apart: t must be seconds, not milliseconds"
    owners = np.setdiff1d(owner_N[leap_N], owner_N[(step_N != 0) & ~leap_N])
    return {owner: ApiError(Cause.milliseconds, message, "poses[].t") for owner in owners.tolist()}
