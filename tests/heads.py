"""Made-up head motion, as posts and as trace files."""

import numpy as np

from model.formats.trace import write_traces
from model.sphere import angles_quaternion


def poses(t, yaw=0.0, pitch=0.0):
    """Poses as players send them. Each argument is a number or a sequence."""
    t, yaw, pitch = np.broadcast_arrays(np.atleast_1d(t).astype(float), yaw, pitch)
    rows = np.column_stack([t, angles_quaternion(yaw.astype(float), pitch.astype(float))])
    return [dict(zip("txyzw", row, strict=True)) for row in rows.tolist()]


def second(end, yaw=0.0, pitch=0.0, speed=0.0, rate=30):
    """The second up to `end`, turning at `speed` degrees a second and arriving at `yaw`."""
    ago = np.arange(rate, -1, -1) / rate
    return poses(end - ago, yaw - speed * ago, pitch)


def watch(service, session, video, start, end, yaw, clock=0.0, **fields):
    """Plays a video from `start` to `end` with the head at rest; returns the last reply."""
    for position in range(start, end + 1):
        sent = poses(clock + position - start, yaw)
        reply = service.predict(session, sent, video=video, position=position, **fields)
    return reply


def write_heads(path, videos=3, viewers=6, seconds=20, seed=0, speed=None):
    """Viewers who wander about a place that moves; or, with `speed`, who just keep turning."""
    rng = np.random.default_rng(seed)
    t = np.arange(seconds * 30 + 1) / 30
    rows = []
    for video in range(videos):
        focus = 90 * np.sin(t / 3 + rng.uniform(0, 6))
        for viewer in range(viewers):
            wander = np.sin(t[:, None] * rng.uniform(0.3, 2, 2) + rng.uniform(0, 6, 2))
            yaw = focus + 25 * wander[:, 0] if speed is None else rng.uniform(0, 360) + speed * t
            rows.append((f"v{video}", f"u{viewer}", angles_quaternion(yaw, 10 * wander[:, 1])))
    names, people, xyzw = zip(*rows, strict=True)
    write_traces(
        path,
        np.repeat(names, len(t)),
        np.repeat(people, len(t)),
        np.tile(t, len(rows)),
        np.concatenate(xyzw),
    )
    return path
