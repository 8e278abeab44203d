"""Turning whole poses, roll included. Quaternions are (x, y, z, w) in WebXR axes."""

import numpy as np

from model.arrays import Floats
from model.sphere import angles_quaternion


def about_vertical(yaw_deg: float) -> Floats:
    return angles_quaternion(np.array(yaw_deg), np.array(0.0))


def compose(outer: Floats, inner: Floats) -> Floats:
    """The rotation `inner`, then `outer`."""
    (u, a), (v, b) = ((q[..., :3], q[..., 3:]) for q in (outer, inner))
    return np.concatenate(
        [a * v + b * u + np.cross(u, v), a * b - (u * v).sum(-1, keepdims=True)], axis=-1
    )
