"""Learning from the audience, through running services."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from model.formats.cube import Cube
from service.storage.catalogue import survey
from service.storage.cubes import Cubes
from tests.heads import poses, second, watch, write_heads
from tests.servers import RedisServer, Service, eventually, storage_flag
from tests.storage.looks import stored

# A perfectly steady turn would be taken for a view that turns by itself.
_AGO = np.linspace(1, 0, 31)
WANDERING = poses(-_AGO, np.sin(5 * _AGO) - 10 * _AGO, np.sin(3 * _AGO))


def toward(reply, column):
    """The last window's chance that a tile on the horizon is in view."""
    return reply["windows"][-1]["tiles"][4 * 16 + column]


@pytest.fixture
def counted(fresh, opened):
    """A video's viewers by second, once everything posted so far has been saved."""

    def counted(service, video):
        database, last = opened(service.data), fresh()
        watch(service, fresh(), last, 0, 0, 0)
        eventually(lambda: stored(database, last))
        return stored(database, video)

    return counted


def test_earlier_viewers_guide_a_new_one(service, fresh):
    video = fresh()
    for _ in range(8):
        watch(service, fresh(), video, 0, 12, yaw=100)
    eventually(lambda: service.viewers(video, 12) == 8)
    guided = service.predict(fresh(), WANDERING, video=video, position=4, learn=False)
    alone = service.predict(fresh(), WANDERING, video=fresh(), position=4, learn=False)
    assert (guided["used"], alone["used"]) == (["motion", "audience"], ["motion"])
    assert toward(guided, 12) > 1.5 * toward(alone, 12)
    shown = service.http.get("/v1/audience", params={"video": video, "position": 3.9}).json()
    assert np.reshape(shown["tiles"], (9, 16))[3:6, 10:15].sum() > 0.9


def test_a_session_counts_once_however_it_posts_or_rewinds(service, fresh, counted):
    video = fresh()
    for session in [fresh() for _ in range(3)]:
        for lap in range(2):
            watch(service, session, video, 0, 40, 0, clock=100 * lap)
            time.sleep(0.2)  # so that the next lap is not counted in the same round
        for step in range(10):
            service.predict(session, poses(300 + step / 10), video=video, position=5 + step / 10)
    assert counted(service, video) == dict.fromkeys(range(41), 3)


def test_a_long_post_counts_in_each_of_its_seconds(memory_service, fresh, counted):
    video, t = fresh(), np.arange(91) / 30
    for _ in range(3):
        memory_service.predict(fresh(), poses(t), video=video, position=16, rate=2)
    assert counted(memory_service, video) == dict.fromkeys(range(10, 17), 3)


def test_a_post_teaches_only_its_last_few_seconds(memory_service, fresh, counted):
    video, sent = fresh(), poses(np.arange(512) / 5)
    memory_service.predict(fresh(), sent, video=video, position=2000, rate=16)
    assert counted(memory_service, video) == {1993: 1, 1996: 1, 2000: 1}


def test_a_flood_of_looks_crowds_out_nobody_and_one_session_may_name_many_videos(
    memory_service, fresh, counted
):
    service, video, flooder, videos = memory_service, fresh(), fresh(), [fresh() for _ in range(40)]
    flood = json.dumps({"poses": poses(np.arange(512) / 5), "rate": 16, "position": 2000})
    with ThreadPoolExecutor(43) as pool:
        for name in videos:
            body = flood[:-1] + f', "video": "{name}"}}'
            pool.submit(service.http.post, f"/v1/sessions/{flooder}/predict", content=body)
        for _ in range(3):
            pool.submit(watch, service, fresh(), video, 0, 3, 0)
    assert counted(service, video) == dict.fromkeys(range(4), 3)


@pytest.mark.parametrize("fields", [{"learn": False}, {"rate": 0}, None])
def test_two_viewers_stay_hidden_and_the_paused_or_private_do_not_count(
    memory_service, fresh, counted, fields
):
    service, video, third = memory_service, fresh(), fresh()
    for _ in range(2):
        watch(service, fresh(), video, 0, 9, 100)
    watch(service, third, video, 0, 4, 0, **fields or {})
    assert counted(service, video)[4] == (2 if fields else 3)
    eventually(lambda: service.viewers(video, 4) == (0 if fields else 3))
    reply = service.predict(fresh(), poses(0), video=video, position=4.2, learn=False)
    assert reply["used"] == (["motion"] if fields else ["motion", "audience"])


def test_a_live_audience_helps_with_a_future_that_nobody_has_seen(service, fresh):
    video, now = fresh(), 1_798_761_600
    for _ in range(8):
        watch(service, fresh(), video, now - 5, now - 2, yaw=100)
    eventually(lambda: service.viewers(video, now - 2) == 8)
    guided = service.predict(fresh(), WANDERING, video=video, position=now + 0.2)
    assert guided["used"] == ["motion", "audience"]
    assert toward(guided, 12) > 1.3 * toward(service.predict(fresh(), WANDERING), 12)


def test_replicas_merge_and_nothing_is_lost_or_doubled(start, fresh, storage, counted):
    redis = start(RedisServer)
    one, two = (
        service.ready()
        for service in [start(Service, "--redis", redis.url, data=storage) for _ in range(2)]
    )
    sessions = [fresh() for _ in range(4)]
    for session in sessions:  # each hops between the replicas, within every second
        for step in range(12):
            (one, two)[step % 2].predict(
                session, poses(step / 4, 100), video="v", position=step / 4
            )
    eventually(lambda: one.viewers("v", 2) == two.viewers("v", 2) == 4)
    asked = {"video": "v", "position": 0, "learn": False}
    assert one.predict(fresh(), second(0), **asked) == two.predict(fresh(), second(0), **asked)
    hopper, sent = fresh(), second(0, speed=30)
    one.predict(hopper, sent[:20], **asked)
    assert two.predict(hopper, sent[20:], **asked) == one.predict(fresh(), sent, **asked)

    watch(two, sessions[0], "v", 0, 2, 100, clock=50)
    assert counted(two, "v") == {0: 4, 1: 4, 2: 4}
    redis.client.flushall()
    watch(two, fresh(), "v", 0, 2, 100)
    eventually(lambda: one.viewers("v", 2) == two.viewers("v", 2) == 5)
    assert [service.stop(signal.SIGTERM) for service in (one, two)] == [0, 0]
    redis.client.flushall()
    again = start(Service, "--redis", redis.url, data=storage).ready()
    eventually(lambda: [again.viewers("v", s) for s in range(4)] == [5, 5, 5, 0])


def test_the_live_pages_viewers_are_neither_stored_nor_scored(start, fresh, opened):
    service = start(Service).ready()
    for video in ("foreview-demo", "foreview-demo-simulated"):
        for _ in range(3):
            watch(service, fresh(), video, 0, 30, 0)
        eventually(lambda video=video: service.viewers(video, 30) == 3)
    assert service.metric("foreview_live_error_degrees_count") == 0
    assert service.stop(signal.SIGTERM) == 0 and survey(opened(service.data)) == []
    assert all(b"demo" not in file.read_bytes() for file in service.data.iterdir())


def test_an_operator_seeds_shows_and_resets(service, command, fresh, tmp_path):
    video = fresh()
    traces, data = write_heads(tmp_path / "heads.parquet", 2, 5, 6), storage_flag(service.data)
    watch(service, fresh(), video, 0, 3, 0)
    assert "heads/v0, heads/v1" in command("videos", "seed", video, traces, *data, fails=True)
    seed = ("videos", "seed", video, traces, "--video", "v1", *data)
    assert "5 viewers over 7 s" in command(*seed)
    eventually(lambda: (service.viewers(video, 3), service.viewers(video, 6)) == (6, 5))
    assert "already" in command(*seed, fails=True)
    assert video in command("videos", "list", *data)
    assert "audience 7 s" in command(
        "videos", "show", video, "--picture", tmp_path / "a.png", *data
    )

    assert "no audience" in command("videos", "reset", video, "--data", "nowhere", fails=True)
    command("videos", "reset", video, *data)
    eventually(lambda: service.viewers(video, 3) == 0)
    command(*seed)
    eventually(lambda: service.viewers(video, 3) == 5)


def test_cubes_are_served_as_they_are_added_replaced_and_removed(service, fresh, opened):
    video, cubes = fresh(), Cubes(opened(service.data))

    def far():
        fields = {"video": video, "position": 0, "windows": [[90, 91]], "kind": "center"}
        reply = service.predict(fresh(), poses(0), learn=False, **fields)
        return reply["used"], np.sign(round(reply["windows"][0]["yaw"]))

    assert far() == (["motion"], 0)
    for column, side in ((12, 1), (3, -1)):
        cubes.write(Cube.of(video, np.tile(np.eye(16)[column], (100, 9, 1)), "a stripe"))
        eventually(lambda side=side: far() == (["motion", "content"], side))
    assert cubes.remove(video)
    eventually(lambda: far() == (["motion"], 0))
