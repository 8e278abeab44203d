"""Targets, small replies, stereo, and what real devices send, through a running service."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.heads import poses, second, watch
from tests.servers import as_documented, eventually

NEXT = {"position": 41.2, "windows": [[42, 43]]}
PLAN = NEXT | {"grid": [6, 4], "ladder": [0, 4e5], "target": 0.95}


def test_a_target_takes_the_fewest_tiles_that_fill_that_part_of_the_screen(memory_service, fresh):
    def ask(**fields):
        reply = memory_service.predict(fresh(), second(0, 40, 10, 20), **PLAN | fields)
        assert as_documented(reply) == reply
        return reply["windows"][0]

    window = ask(kind="share")
    share, fetched = np.array(window["tiles"]), np.array(window["quality"], bool)
    assert window["expected"] == pytest.approx(share[fetched].sum(), abs=2e-4)
    assert np.sort(share)[::-1][: fetched.sum() - 1].sum() < 0.95 <= window["expected"]
    assert window["bitrate"] == 4e5 * fetched.sum() < 4e5 * 12
    assert ask(budget=1e9, tiles=False)["quality"] == window["quality"]
    capped = ask(budget=9e5)
    assert capped["bitrate"] == 8e5 and capped["expected"] < 0.9
    assert (ask(target=0)["bitrate"], ask(target=1)["bitrate"]) == (0, 24 * 4e5)


def test_each_segment_is_paid_for_by_its_own_size(memory_service, fresh):
    fields = {"grid": [2, 1], "ladder": [[1e3, 4e3], [1e3, 2e3, 4e3]], "budget": 9e3}
    cheap, dear = [[250, 500], [250, 500, 750]], [[5000, 6000], [250, 500, 750]]
    reply = memory_service.predict(
        fresh(),
        second(0),
        position=0,
        windows=[[0, 2], [2, 4], [4, 6]],
        sizes=[cheap, None, dear],
        **fields,
    )
    plans = [(window["quality"], window["bitrate"]) for window in reply["windows"]]
    assert plans == [([1, 2], 5000), ([1, 2], 8000), ([0, 0], 21000)]
    assert reply["over_budget"] is True


def test_a_plan_for_24_tiles_is_under_400_bytes(memory_service, fresh):
    fields = {"tiles": False, "video": "v", "seq": 12345.678, "ladder": [0, 123456, 1234567]}
    reply = memory_service.post(fresh(), PLAN | fields | {"poses": second(0, -123.45, -12.34)})
    assert len(reply.content) < 400 and reply.json()["kind"] == "visible"
    assert "tiles" not in reply.json()["windows"][0]


def test_no_windows_adds_the_poses_and_teaches_the_audience(service, fresh):
    session, video, sent = fresh(), fresh(), second(5, speed=60)
    reply = service.predict(session, sent[:-1], windows=[], seq=1)
    assert as_documented(reply) == reply
    assert (reply["windows"], reply["used"], reply["seq"]) == ([], [], 1)
    assert service.predict(session, sent[-1:]) == service.predict(fresh(), sent)

    for _ in range(3):
        watch(service, fresh(), video, 0, 3, 90, windows=[])
    eventually(lambda: service.http.get(f"/v1/audience?video={video}&position=1").json()["tiles"])


def test_posts_of_every_sort_keep_their_own_answers_in_one_batch(memory_service, fresh):
    sorts = [
        {},
        {"tiles": False},
        {"windows": []},
        {"kind": "share"},
        {"kind": "share", "target": None, "budget": 2e6},
        {"tiles": False, "sizes": [[[0, 100 + tile] for tile in range(24)]]},
        {"tiles": False, "ladder": None, "target": None},
    ]

    def ask(i):
        reply = memory_service.predict(fresh(), second(0, 7 * i), **PLAN | sorts[i % len(sorts)])
        return reply["kind"], [(sorted(w), w.get("quality")) for w in reply["windows"]]

    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(ask, range(140))) == list(map(ask, range(140)))


@pytest.mark.parametrize(("stereo", "axis"), [("top-bottom", 0), ("side-by-side", 1)])
@pytest.mark.parametrize("limit", [{"budget": 5.1e6}, {"budget": 8.3e6}, {"target": 0.8}])
def test_both_eyes_get_the_same_qualities(memory_service, fresh, stereo, axis, limit):
    ladder = [[1e5 + tile, 4e5 - 999 * tile, 1e6] for tile in range(32)]
    fields = {"grid": [8, 4], "stereo": stereo, "ladder": ladder} | limit
    (window,) = memory_service.predict(fresh(), second(0, 20, 5), **NEXT, **fields)["windows"]
    one, other = np.split(np.reshape(window["quality"], (4, 8)), 2, axis)
    assert one.any() and (one == other).all()
    cost = sum(rates[quality] for rates, quality in zip(ladder, window["quality"], strict=True))
    assert window["bitrate"] == cost <= limit.get("budget", np.inf)


def test_a_recentred_headset_is_planned_for_where_it_now_faces(service, fresh):
    session = fresh()
    service.predict(session, second(1, 90))
    reply = service.predict(session, poses([1.033, 1.067], 0), **NEXT)
    assert abs(reply["windows"][0]["yaw"]) < 20 and reply["history_s"] < 0.05


@pytest.mark.parametrize("axes", ["webxr", "unity", "unreal"])
@pytest.mark.parametrize("roll", [0, 40, 50, 90, -90, 180, 260])
def test_the_field_of_view_follows_roll(memory_service, fresh, axes, roll):
    (upright,) = poses(0, 70, 30)
    x, y, z, w = (upright[part] for part in "xyzw")
    sine, cosine = np.sin(np.radians(roll / 2)), np.cos(np.radians(roll / 2))
    x, y = x * cosine + y * sine, y * cosine - x * sine
    z, w = z * cosine + w * sine, w * cosine - z * sine
    xyz = {"webxr": (x, y, z), "unity": (-x, -y, z), "unreal": (z, -x, -y)}[axes]
    rolled = dict(zip("txyzw", (0, *xyz, w), strict=True))

    def tiles(pose, fov, **fields):
        return memory_service.predict(fresh(), [pose], fov=fov, **fields)["windows"][0]["tiles"]

    expected = tiles(upright, [40, 100] if roll in (50, 90, -90, 260) else [100, 40])
    np.testing.assert_allclose(tiles(rolled, [100, 40], axes=axes), expected, atol=0.005)


@pytest.mark.parametrize("fov", [[16, 9], [4, 2.25]])
def test_a_deep_zoom_is_answered(memory_service, fresh, fov):
    now = {"position": 0, "windows": [[0, 0]], "grid": [6, 4], "kind": "share", "fov": fov}
    share = memory_service.predict(fresh(), second(0, 30, 22), **now)["windows"][0]["tiles"]
    assert sum(share) == pytest.approx(1, abs=1e-3) and share[9] > 0.9
