"""A session's memory through the running service: the same however and wherever it posts."""

from pathlib import Path

import numpy as np
import pytest

from model.features import memory
from model.formats.trace import Trace, Video
from model.predictor import Predictor
from model.runner import Runner
from service.sessions import HISTORY_BYTES, RECORD_BYTES
from tests.heads import poses
from tests.servers import Service, eventually
from training.evaluation.forecasts import ModelForecaster
from training.evaluation.protocol import NEAR_S, Case

# Twenty seconds around 100° to the right, and then a look to the front.
T = np.arange(24 * 30 + 1) / 30
YAW = np.interp(T, [20, 22], [100, 0]) + 8 * np.sin(T * 1.3)
PITCH = 5 * np.cos(T)
SENT = poses(T, YAW, PITCH)


def tiles(reply):
    assert not reply["degraded"]
    return np.array([window["tiles"] for window in reply["windows"]])


def play(services, session, poses_a_post=30, sent=SENT, between=lambda start: None, **fields):
    for turn, start in enumerate(range(0, len(SENT), poses_a_post)):
        between(start)
        post = sent[start : start + poses_a_post]
        reply = services[turn % len(services)].predict(session, post, **fields)
    return tiles(reply)


def lean(service, session, now, **fields):
    """For a head that nods to the front: the fifth second's odds of 100° right against left."""
    sent = poses(now - np.arange(40)[::-1] / 30, 0, np.arange(40) / 10)
    fifth = tiles(service.predict(session, sent, **fields))[4].reshape(9, 16)
    return fifth[4, 12] / fifth[4, 3]


@pytest.fixture(scope="module")
def offline():
    """What evaluation predicts at the end of the trace."""
    trace = Trace("a", T, YAW, PITCH)
    case = Case(Video("lab", "film", [trace]), trace, np.array([24]))
    forecaster = ModelForecaster(Predictor(Runner(device="cpu")))
    ((visible, _),) = forecaster.ask(case, ("visible", NEAR_S[:, None] + (0, 1)))
    return pytest.approx(visible[0], abs=0.004)


def test_a_viewer_is_expected_back_where_they_dwelt(service, fresh):
    right, left = fresh(), fresh()
    play([service], right)
    play([service], left, sent=poses(T, -YAW, PITCH))
    assert lean(service, right, 25) > 1.08 * lean(service, left, 25)


@pytest.mark.parametrize("poses_a_post", [6, 31, 120, 256])
def test_the_service_remembers_what_evaluation_does_however_often_it_is_told(
    service, fresh, offline, poses_a_post
):
    assert play([service], fresh(), poses_a_post) == offline


def test_retries_change_nothing_however_late(service, fresh, offline):
    session = fresh()

    def retry(start):
        for back in (30, 60, 300):
            if start >= back:
                service.predict(session, SENT[start - back : start - back + 30])

    play([service], session, between=retry)
    assert tiles(service.predict(session, SENT[-40:])) == offline


def test_replicas_share_it_whichever_model_they_serve(
    start, redis_server, redis_service, fresh, offline
):
    released = Path(__file__).parents[1] / "training/released/model-2.onnx"
    other = start(Service, "--redis", redis_server.url, "--model", released).ready()
    assert play([redis_service, other], fresh(), 18) == offline


def test_it_outlives_the_history_holds_no_pose_and_expires(redis_server, redis_service, fresh):
    session, redis = fresh(), redis_server.client
    play([redis_service], session)
    (key,) = redis.keys(f"*memory*{session}*")
    eventually(lambda: np.frombuffer(redis.get(key), memory.MEMORY)["second"] == 24)
    assert redis.strlen(key) == 328 and 60 < redis.ttl(key) <= 180

    # A pause of a minute, by which time the history has expired.
    redis.delete(*redis.keys(f"*history*{session}*"))
    assert lean(redis_service, session, 85.5) > 1.05 * lean(redis_service, fresh(), 85.5)


def test_another_video_has_a_memory_of_its_own(service, fresh):
    session, (first, other) = fresh(), ({"video": fresh(), "position": 0} for _ in range(2))
    play([service], session, **first)
    switched = tiles(service.predict(session, SENT[-1:], **other))
    # All that it knows is the few seconds that the history holds.
    new = tiles(service.predict(fresh(), SENT[-HISTORY_BYTES // RECORD_BYTES :]))
    np.testing.assert_allclose(switched, new, atol=0.002)
    assert np.abs(tiles(service.predict(session, SENT[-1:], **first)) - new).max() > 0.01


def test_a_clock_that_starts_again_starts_a_new_memory(service, fresh, offline):
    session = fresh()
    service.predict(session, poses(T[:250] + 500, -90))
    assert play([service], session) == offline
