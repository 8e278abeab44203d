"""Learning from the audience, through running services."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from model.formats.cube import Cube, CubeFolder
from service.storage.archive import Archive
from tests.heads import poses, second, watch, write_heads
from tests.servers import RedisServer, Service, eventually

WANDERING = second(0, speed=10)


def toward(reply, column):
    """The last window's chance that a tile on the horizon is in view."""
    return reply["windows"][-1]["tiles"][4 * 16 + column]


def settle(service, fresh):
    """Waits until everything posted so far has been learned."""
    video = fresh()
    for _ in range(3):
        watch(service, fresh(), video, 0, 0, 0)
    eventually(lambda: service.viewers(video, 0) == 3)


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
    assert np.argmax(shown["tiles"]) == 4 * 16 + 12


def test_a_session_counts_once_however_it_posts_or_rewinds(service, fresh):
    video = fresh()
    for session in [fresh() for _ in range(3)]:
        for lap in range(2):
            watch(service, session, video, 0, 40, 0, clock=100 * lap)
            settle(service, fresh)
        for step in range(10):
            service.predict(session, poses(300 + step / 10), video=video, position=5 + step / 10)
    settle(service, fresh)
    assert [service.viewers(video, s) for s in (0, 5, 40, 41)] == [3, 3, 3, 0]


def test_a_long_post_counts_in_each_of_its_seconds(memory_service, fresh):
    video, t = fresh(), np.arange(91) / 30
    for _ in range(3):
        memory_service.predict(fresh(), poses(t), video=video, position=16, rate=2)
    settle(memory_service, fresh)
    assert [memory_service.viewers(video, s) for s in range(9, 18)] == [0] + [3] * 7 + [0]


def test_a_flood_of_looks_crowds_out_nobody_and_one_session_may_name_many_videos(
    memory_service, fresh
):
    service, video, flooder, videos = memory_service, fresh(), fresh(), [fresh() for _ in range(40)]
    flood = json.dumps({"poses": poses(np.arange(512) / 5), "rate": 16, "position": 2000})
    with ThreadPoolExecutor(43) as pool:
        for name in videos:
            body = flood[:-1] + f', "video": "{name}"}}'
            pool.submit(service.http.post, f"/v1/sessions/{flooder}/predict", content=body)
        for _ in range(3):
            pool.submit(watch, service, fresh(), video, 0, 3, 0)
    settle(service, fresh)
    assert [service.viewers(video, s) for s in range(4)] == [3] * 4


@pytest.mark.parametrize("fields", [{"learn": False}, {"rate": 0}, None])
def test_two_viewers_stay_hidden_and_the_paused_or_private_do_not_count(
    memory_service, fresh, fields
):
    service, video, third = memory_service, fresh(), fresh()
    for _ in range(2):
        watch(service, fresh(), video, 0, 9, 100)
    watch(service, third, video, 0, 4, 0, **fields or {})
    settle(service, fresh)
    # With no fields the third viewer counts, for everyone but itself.
    assert service.viewers(video, 4) == (0 if fields else 3)
    assert service.predict(third, poses(4.2), video=video, position=4.2)["used"] == ["motion"]


def test_a_live_audience_helps_with_a_future_that_nobody_has_seen(service, fresh):
    video, now = fresh(), 1_798_761_600
    for _ in range(8):
        watch(service, fresh(), video, now - 5, now - 2, yaw=100)
    eventually(lambda: service.viewers(video, now - 2) == 8)
    guided = service.predict(fresh(), WANDERING, video=video, position=now + 0.2)
    assert guided["used"] == ["motion", "audience"]
    assert toward(guided, 12) > 1.3 * toward(service.predict(fresh(), WANDERING), 12)


def test_replicas_merge_and_nothing_is_lost_or_doubled(start, fresh):
    redis = start(RedisServer)
    one, two = (
        service.ready() for service in [start(Service, "--redis", redis.url) for _ in range(2)]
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

    redis.client.flushall()
    watch(two, sessions[0], "v", 0, 2, 100, clock=50)
    watch(two, fresh(), "v", 0, 2, 100)
    eventually(lambda: one.viewers("v", 2) == two.viewers("v", 2) == 5)
    assert [service.stop(signal.SIGTERM) for service in (one, two)] == [0, 0]
    redis.client.flushall()
    again = start(Service, "--redis", redis.url).ready()
    assert [again.viewers("v", s) for s in range(4)] == [5, 5, 5, 0]


def test_a_crash_keeps_what_was_saved(start, fresh):
    service = start(Service).ready()
    for _ in range(3):
        watch(service, fresh(), "v", 0, 2, 100)
    eventually(lambda: Archive(service.data).survey() == {"v": (3, 3)}, 60)
    service.stop(signal.SIGKILL)
    assert start(Service).ready().viewers("v", 2) == 3


def test_a_damaged_archive_stops_neither_the_service_nor_its_cubes(start, tmp_path, fresh):
    (archive := tmp_path / "data/audience.sqlite").parent.mkdir()
    archive.write_bytes(b"rubbish" * 100)
    service, asked = start(Service).ready(), {"video": "v", "position": 0, "learn": False}
    assert service.predict("a", poses(0), **asked)["used"] == ["motion"]
    CubeFolder(service.data).write(Cube.of("v", np.ones((9, 9, 16)), "flat"))
    eventually(lambda: "content" in service.predict("a", poses(0), **asked)["used"])
    watch(service, fresh(), "v", 0, 0, 0)
    assert "move it aside" in service.log() and archive.read_bytes() == b"rubbish" * 100


def test_an_operator_seeds_shows_and_resets(memory_service, command, fresh, tmp_path):
    service, video = memory_service, fresh()
    traces, data = write_heads(tmp_path / "heads.parquet", 2, 5, 6), ("--data", service.data)
    watch(service, fresh(), video, 0, 3, 0)
    settle(service, fresh)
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


def test_cubes_are_served_as_they_are_added_replaced_and_removed(memory_service, fresh):
    video, cubes = fresh(), CubeFolder(memory_service.data)

    def far():
        fields = {"video": video, "position": 0, "windows": [[90, 91]], "kind": "center"}
        reply = memory_service.predict(fresh(), poses(0), learn=False, **fields)
        return reply["used"], np.sign(round(reply["windows"][0]["yaw"]))

    assert far() == (["motion"], 0)
    for column, side in ((12, 1), (3, -1)):
        cubes.write(Cube.of(video, np.tile(np.eye(16)[column], (100, 9, 1)), "a stripe"))
        eventually(lambda side=side: far() == (["motion", "content"], side))
    cubes.path(video).write_bytes(b"rubbish")
    (cubes.folder / "nudge").touch()
    eventually(lambda: far() == (["motion"], 0))
    assert "not a Foreview cube" in memory_service.log()
    assert cubes.remove(video)
