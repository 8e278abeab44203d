import numpy as np
import pytest

from model.formats.trace import Trace, Video, write_traces
from model.sphere import angles_quaternion


@pytest.fixture(scope="session")
def turning():
    """Makes a trace that turns at a steady speed."""

    def make(viewer="a", yaw=0.0, speed=0.0, pitch=0.0, seconds=10):
        t = np.arange(30 * seconds + 1) / 30
        return Trace(viewer, t, yaw + speed * t, np.full(len(t), pitch))

    return make


@pytest.fixture(scope="session")
def crowd():
    """Makes a video whose viewers follow one thing across the seam, each a little astray."""

    def make(name="film", viewers=6, seconds=14, set_name="lab"):
        rng = np.random.default_rng(0)
        t = np.arange(30 * seconds + 1) / 30
        astray = rng.normal(0, 0.02, (viewers, 2, len(t))).cumsum(axis=-1).cumsum(axis=-1)
        yaw, pitch = 170 + 60 * np.sin(t / 2), 10 * np.cos(t)
        traces = [
            Trace(f"u{i}", t, yaw + 8 * np.tanh(across / 8), pitch + 8 * np.tanh(down / 8))
            for i, (across, down) in enumerate(astray)
        ]
        return Video(set_name, name, traces)

    return make


@pytest.fixture
def trace_file(tmp_path):
    def write(*videos):
        rows = [(video.name, trace) for video in videos for trace in video.traces]
        path = tmp_path / f"{videos[0].set}.parquet"
        write_traces(
            path,
            [name for name, trace in rows for _ in trace.t],
            [trace.viewer for _, trace in rows for _ in trace.t],
            np.concatenate([trace.t for _, trace in rows]),
            np.concatenate([angles_quaternion(t.yaw_deg, t.pitch_deg) for _, t in rows]),
        )
        return path

    return write
