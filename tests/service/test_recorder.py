import signal

import numpy as np

from model.formats.trace import read_videos
from model.sphere import wrap
from tests.heads import poses
from tests.servers import Service


def play(service, session, clock, position, seconds, **fields):
    """Five posts a second, with the yaw at ten times the clock."""
    for post in range(seconds * 5):
        t = clock + (post * 6 + np.arange(1, 7)) / 30
        at = position + (t[-1] - clock) * fields.get("rate", 1)
        service.predict(session, poses(t, 10 * t, 5), **{"video": "v", "position": at} | fields)


def test_sessions_are_recorded_nameless_and_split_at_seeks_and_pauses(start, tmp_path):
    service = start(Service, "--record", tmp_path / "out", "--record-part", 1).ready()
    play(service, "alice", 0, 10, 3)
    play(service, "alice", 3, 11, 2)  # a seek back
    play(service, "alice", 5, 13, 1, rate=0)
    play(service, "alice", 6, 13, 2)
    play(service, "private", 0, 0, 3, learn=False)
    play(service, "no-video", 500, 0, 2, video=None)
    assert service.stop(signal.SIGTERM) == 0

    unnamed, video = read_videos([tmp_path / "out"])
    assert unnamed.key.startswith("recorded/unnamed-") and unnamed.traces[0].t[0] == 0
    assert video.key == "recorded/v" and len(video.viewers) == 1
    spans = [(trace.t[0], trace.t[-1]) for trace in video.traces]
    np.testing.assert_allclose(spans, [(10.033, 13), (11.2, 13), (13.033, 15)], atol=1e-3)
    for trace, offset in zip(video.traces, (10, 8, 7), strict=True):
        np.testing.assert_allclose(wrap(trace.yaw_deg - 10 * (trace.t - offset)), 0, atol=0.01)
        np.testing.assert_allclose(trace.pitch_deg, 5, atol=0.01)
    assert all("alice" not in name for name in video.viewers + unnamed.viewers)


def test_only_a_sample_is_recorded_and_only_within_the_limit(start, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "earlier.parquet").write_bytes(bytes(2**20 - 40_000))
    service = start(Service, "--record", out, "--record-mb", 1, "--record-part", 1).ready()
    sampled = start(Service, "--record", tmp_path / "some", "--record-part", 0.5).ready()
    for session in range(60):
        for each in (service, sampled):
            each.predict(session, poses(np.arange(61) / 30), video="v", position=2)
    assert service.stop(signal.SIGTERM) == sampled.stop(signal.SIGTERM) == 0
    assert 2**20 - 40_000 < sum(file.stat().st_size for file in out.iterdir()) <= 2**20
    assert "size limit" in service.log()
    assert 10 < len(read_videos([tmp_path / "some"])[0].viewers) < 50
