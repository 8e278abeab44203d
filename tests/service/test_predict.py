"""The predict route of a running service, on each store."""

import gzip
import json
import math
import re
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from websockets.sync.client import connect

from service import limits
from tests.heads import poses, second
from tests.servers import Service, as_documented, eventually
from tests.service.test_stream import ask

POSE = {"t": 1, "x": 0, "y": 0, "z": 0, "w": 1}
NOW = {"position": 0, "windows": [[0, 0]]}


def tiles(reply):
    return np.array([window["tiles"] for window in reply["windows"]])


def same_next_second(reply, other):
    """As near as the same history gives, where the sessions' memories differ."""
    return reply["windows"][0]["yaw"] == pytest.approx(other["windows"][0]["yaw"], abs=5)


def test_the_documented_example(service, fresh):
    document = service.http.get("/openapi.json").json()
    (example,) = document["components"]["schemas"]["Post"]["examples"]
    reply = service.post(fresh(), example | {"seq": 7}).json()
    assert as_documented(reply) == reply
    assert (reply["kind"], reply["grid"], reply["used"]) == ("visible", [16, 9], ["motion"])
    assert (reply["history_s"], reply["degraded"], reply["seq"]) == (0.033, False, 7)
    spans = [(window["start"], window["end"]) for window in reply["windows"]]
    assert spans == [(41.2 + i, 41.2 + (i + 1)) for i in range(5)]
    assert 30 < reply["windows"][0]["yaw"] < 50
    first = tiles(reply)[0].reshape(9, 16)
    assert first[4, 9] > 0.95 and first[4, 1] < 0.05


@pytest.mark.parametrize("kind", ["share", "center"])
@pytest.mark.parametrize("grid", [[16, 9], [1, 1], [7, 5], [60, 30]])
def test_any_grid_sums_to_one(memory_service, fresh, kind, grid):
    reply = memory_service.predict(
        fresh(), second(0, 50, 20, 30), kind=kind, grid=grid, fov=[83, 61]
    )
    assert reply["grid"] == grid and tiles(reply).shape == (5, grid[0] * grid[1])
    np.testing.assert_allclose(tiles(reply).sum(axis=1), 1, atol=0.005)


@pytest.mark.parametrize(
    ("fields", "xyzw", "expected"),
    [
        ({}, (0, -0.5, 0, 0.866), (60, 0)),
        ({}, (0, 0.5, 0, -0.866), (60, 0)),
        ({"axes": "unity"}, (0, 0.5, 0, 0.866), (60, 0)),
        ({"axes": "unity"}, (0.259, 0, 0, 0.966), (0, -30)),
        ({"axes": "unreal"}, (0, 0, 0.5, 0.866), (60, 0)),
        ({"axes": "unreal"}, (0, -0.259, 0, 0.966), (0, 30)),
        ({"yaw_offset": 150}, (0, -0.5, 0, 0.866), (-150, 0)),
    ],
)
def test_conventions(memory_service, fresh, fields, xyzw, expected):
    pose = {"t": 0, **dict(zip("xyzw", xyzw, strict=True))}
    (window,) = memory_service.predict(fresh(), [pose], **NOW, **fields)["windows"]
    assert (window["yaw"], window["pitch"]) == pytest.approx(expected, abs=1)


def test_a_history_is_the_same_however_it_arrives(service, fresh):
    sent = second(100, 170, 10, speed=80, rate=120)
    whole = service.predict(fresh(), sent)
    assert whole["history_s"] == pytest.approx(1, abs=0.02)
    parts = [sent[i : i + 25] for i in range(0, len(sent), 25)]
    for order in ([0, 1, 2, 3, 4], [0, 2, 1, 1, 3, 0, 4, 4]):
        session = fresh()
        reply = [service.predict(session, parts[index]) for index in order][-1]
        np.testing.assert_allclose(tiles(reply), tiles(whole), atol=0.002)
    backward = service.predict(fresh(), sent[::-1])
    np.testing.assert_allclose(tiles(backward), tiles(whole), atol=0.002)


@pytest.mark.parametrize("step", [-2.5, 2.5])
def test_a_leap_of_the_clock_starts_a_new_history(service, fresh, step):
    session, before, after = fresh(), second(50, speed=90), poses(50 + step, -100)
    service.predict(session, before)
    expected = service.predict(fresh(), after)
    # The memory outlives a pause, so only the present instant is the same as a new session's.
    reply = service.predict(session, after, **NOW)
    assert reply["history_s"] == 0 and reply["windows"][0]["yaw"] == pytest.approx(-100, abs=1)
    assert service.predict(fresh(), before + after) == expected


def test_a_seek_is_not_head_motion(service, fresh):
    sent, session = second(5, speed=40), fresh()
    service.predict(session, sent[:20], position=10)
    sought = service.predict(session, sent[20:], position=500)
    np.testing.assert_array_equal(tiles(sought), tiles(service.predict(fresh(), sent)))


PLAN = {"grid": [1, 1], "ladder": [1, 2], "target": 1}
BAD = [
    ({"poses": [POSE | {"x": math.nan}]}, "invalid", "poses[0].x", "finite"),
    ({"poses": [POSE | {"t": math.inf}]}, "invalid", "poses[0].t", "finite"),
    ({"poses": [POSE | {"t": "1"}]}, "invalid", "poses[0].t", "number"),
    ({"poses": [POSE, POSE | {"w": 0}]}, "quaternion", "poses[1]", "length is 0"),
    ({"poses": [POSE | {"w": 1e200}]}, "quaternion", "poses[0]", "unit quaternion"),
    ({"poses": [POSE | {"y": 30}]}, "quaternion", "poses[0]", "length is 30"),
    ({"poses": poses([0, 33, 33, 67])}, "milliseconds", "poses[].t", "milliseconds"),
    ({"poses": [POSE | {"t": 1.8e12}]}, "milliseconds", "poses[0].t", "milliseconds"),
    ({"position": 1.8e12}, "milliseconds", "position", "milliseconds"),
    ({"poses": [POSE | {"yaw": 0}]}, "invalid", "poses[0].yaw", "Unknown field"),
    ({"poses": []}, "invalid", "poses", "at least 1"),
    ({"poses": [POSE] * (limits.POSES + 1)}, "invalid", "poses", str(limits.POSES)),
    ({"colour": 1}, "invalid", "colour", "Unknown field"),
    ({"video": "a"}, "invalid", "position", "required"),
    ({"video": "a" * 257, "position": 0}, "invalid", "video", "256"),
    ({"windows": [[0, 1]]}, "invalid", "position", "required"),
    ({"position": 0, "windows": [[2, 1]]}, "invalid", "windows[0]", "before it starts"),
    ({"position": 0, "windows": [[0, 1]] * 65}, "invalid", "windows", "64"),
    ({"grid": [64, 32]}, "invalid", "grid", "10,000"),
    ({"grid": [0, 9]}, "invalid", "grid[0]", "greater than or equal to 1"),
    ({"fov": [1.7, 1.5]}, "invalid", "fov[0]", "radians"),
    ({"rate": -1}, "invalid", "rate", "0"),
    ({"kind": "all"}, "invalid", "kind", "visible"),
    ({"grid": [4, 4], "cube": True}, "invalid", "grid", "only one"),
    ({"srd": [[0, 0, 1, 1, 2]]}, "invalid", "srd[0]", "at least 6"),
    ({"srd": [[0, 0, 3, 1, 2, 2]]}, "invalid", "srd[0]", "outside"),
    ({"srd": ["0,0,0,1,1"]}, "invalid", "srd[0]", "lacks W and H"),
    ({"srd": ["a"]}, "invalid", "srd[0]", "SRD value"),
    ({"ladder": [1, 2]}, "invalid", "budget", "both"),
    ({"ladder": [2, 1], "budget": 9}, "invalid", "ladder", "rise"),
    ({"ladder": [[1, -1]], "budget": 9}, "invalid", "ladder[0][1]", "greater"),
    ({"ladder": [0, 0.5], "budget": 9}, "invalid", "ladder", "at least 1"),
    ({"target": 0.9}, "invalid", "ladder", "both"),
    ({"ladder": [1, 2], "target": 95}, "invalid", "target", "less than or equal to 1"),
    (PLAN | {"sizes": [[[1, 2]]]}, "invalid", "sizes", "one entry for each"),
    (PLAN | NOW | {"sizes": [[[1, 2]]]}, "invalid", "sizes[0]", "instant"),
    (PLAN | NOW | {"windows": [[0, 1]], "sizes": [[[1]]]}, "invalid", "sizes[0]", "each place"),
    ({"projection": "fisheye"}, "invalid", "projection", "cubemap"),
    ({"stereo": "top-bottom", "cube": True}, "invalid", "cube", "no frame"),
    ({"projection": "cubemap", "grid": [24, 16]}, "invalid", "grid", "256"),
    ({"ladder": [1, [2]], "budget": 9}, "invalid", "ladder", "mixes"),
    ({"ladder": [*range(1, 18)], "budget": 9}, "invalid", "ladder", "16"),
    ({"ladder": [[1], [2]], "budget": 9}, "invalid", "ladder", "2 ladders for 144 tiles"),
]


@pytest.mark.parametrize(("fields", "cause", "field", "words"), BAD)
def test_bad_input_names_its_cause_and_leaves_the_session(
    memory_service, fresh, fields, cause, field, words
):
    session, sent = fresh(), second(0.9, 20, speed=30)
    before = memory_service.predict(session, sent)
    reply = memory_service.post(session, {"poses": [POSE], "seq": 3} | fields)
    assert reply.status_code == 422
    error = reply.json()["error"]
    assert (error["cause"], error["field"], reply.json()["seq"]) == (cause, field, 3)
    assert words in error["message"]
    assert memory_service.predict(session, sent[-1:]) == before


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe", b"[" * 5000, b'{"video": "\\ud800"}'])
def test_what_is_not_json_is_a_400(memory_service, body):
    reply = memory_service.http.post("/v1/sessions/a/predict", content=body)
    assert (reply.status_code, reply.json()["error"]["cause"]) == (400, "malformed")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_huge_body_is_refused_with_the_limit(memory_service, chunked):
    body = b" " * (limits.BODY_BYTES + 1)
    reply = memory_service.http.post(
        "/v1/sessions/a/predict", content=iter([body]) if chunked else body
    )
    assert reply.status_code == 413 and "131,072" in reply.text


def test_other_mistakes_get_the_same_kind_of_error(memory_service):
    for reply, cause in (
        (memory_service.http.get("/nowhere"), "not_found"),
        (memory_service.http.get("/v1/sessions/a/predict"), "wrong_method"),
        (memory_service.post("a" * 129, {"poses": [POSE]}), "invalid"),
        (memory_service.http.get("/v1/audience?video=a&position=nan"), "invalid"),
    ):
        assert reply.json()["error"]["cause"] == cause


def test_posts_in_one_batch_keep_their_own_answers(service, fresh):
    def body(i):
        if i % 3 == 0:
            return {"poses": [POSE], "seq": i} | BAD[i % 7][0]
        kind, axes = ("share", "center")[i % 2], ("webxr", "unity")[i % 5 == 0]
        return {"poses": second(i, 3 * i, speed=i), "seq": i, "kind": kind, "axes": axes}

    alone = [service.post(fresh(), body(i)).json() for i in range(120)]
    with ThreadPoolExecutor(30) as pool:
        together = list(pool.map(lambda i: service.post(fresh(), body(i)).json(), range(120)))
    for one, other in zip(alone, together, strict=True):
        assert (one["seq"], one.get("error")) == (other["seq"], other.get("error"))
        if "windows" in one:
            np.testing.assert_allclose(tiles(one), tiles(other), atol=1e-3)


def test_srd_rectangles_answer_as_the_grid_that_they_spell(memory_service, fresh):
    sent = second(0, 70, 25, 20)
    cells = [(x, y) for y in range(3) for x in range(4)][::-1]
    spellings = [
        [[x * 960, y * 640, 960, 640, 3840, 1920] for x, y in cells],
        [f"0,{x},{y},1,1" + (",4,3" if x else "") for x, y in cells],
    ]
    for kind in ("visible", "share", "center"):
        grid = tiles(memory_service.predict(fresh(), sent, kind=kind, grid=[4, 3]))
        for srd in spellings:
            reply = memory_service.predict(fresh(), sent, kind=kind, srd=srd)
            assert reply["grid"] is None
            np.testing.assert_allclose(tiles(reply), grid[:, ::-1], atol=0.002)


def test_cube_faces_are_in_the_documented_order(memory_service, fresh):
    for face, direction in enumerate([(90, 0), (-90, 0), (0, 85), (0, -85), (0, 0), (180, 0)]):
        reply = memory_service.predict(
            fresh(), second(0, *direction), cube=True, kind="share", **NOW
        )
        assert tiles(reply)[0, face] > 0.75


@pytest.mark.parametrize("kind", ["visible", "center"])
def test_a_plan_spends_the_budget_where_the_viewer_looks(memory_service, fresh, kind):
    ladder = np.array([1e5, 4e5, 16e5])

    def plan(budget, ladder=ladder):
        fields = {"grid": [6, 3], "ladder": ladder.tolist(), "budget": budget, "kind": kind}
        return memory_service.predict(fresh(), second(0, 90), **fields)

    reply = plan(5e6)
    assert reply["over_budget"] is False and reply == plan(5e6, np.tile(ladder, (18, 1)))
    for window in reply["windows"]:
        assert 5e6 - 3e5 < window["bitrate"] == ladder[window["quality"]].sum() <= 5e6
    first = np.reshape(reply["windows"][0]["quality"], (3, 6))
    assert (first[1, 4], first[1, 1]) == (2, 0)

    poor = plan(1e6)
    assert poor["over_budget"] is True
    assert (poor["windows"][0]["quality"], poor["windows"][0]["bitrate"]) == ([0] * 18, 18e5)


def test_metrics_tell_of_stages_batches_errors_and_the_device(memory_service, fresh):
    service = memory_service
    before = service.metric("foreview_errors_total", cause="quaternion")
    service.post(fresh(), {"poses": [POSE | {"w": 0}]})
    service.predict(session := fresh(), [POSE])
    assert service.metric("foreview_errors_total", cause="quaternion") == before + 1
    for stage in ("queue", "poses", "store", "features", "model", "tiles", "encode"):
        assert service.metric("foreview_stage_seconds_sum", stage=stage) > 0
    assert service.metric("foreview_batch_size_count") > 0
    device = service.http.get("/healthz").json()["device"]
    assert service.metric("foreview_model_info", device=device) == 1
    assert f"on device {device}" in service.log()
    text = service.http.get("/metrics").text
    assert 'le="0.0001"' in text and "foreview_queue_depth" in text and session not in text


def test_live_accuracy_sees_the_model_beat_still_on_a_steady_turn(memory_service, fresh):
    def totals():
        names = [f"foreview_live_error_degrees_{part}" for part in ("sum", "count")]
        labels = [{"predictor": predictor, "horizon_s": "1"} for predictor in ("model", "still")]
        return np.array([[memory_service.metric(n, **each) for n in names] for each in labels])

    def scored():
        session = fresh()
        for now in (0, 0.6, 1.2):
            memory_service.predict(session, second(now, 50 * now, speed=50))
        return (totals() - before)[0, 1] > 0

    before = totals()
    eventually(scored)
    model, still = (total / count for total, count in totals() - before)
    assert still == pytest.approx(50, abs=0.1) and 0 < model < 35


def test_the_docs_page_loads_nothing_from_elsewhere(memory_service):
    links = re.findall(r'(?:src|href)="([^"]+)"', memory_service.http.get("/docs").text)
    assert links and all(
        memory_service.http.get(link).is_success for link in links if link[0] == "/"
    )
    assert all(link.startswith("/") for link in links)


def test_a_session_is_small_in_redis_and_expires(redis_service, redis_server, fresh):
    session = fresh()
    for index in range(300):
        redis_service.predict(session, poses(index / 120), video="v", position=index / 120)
    keys = eventually(lambda: (found := redis_server.client.keys(f"*{session}*"))[2:] and found)
    assert sum(map(redis_server.client.memory_usage, keys)) < 2500
    assert all(redis_server.client.ttl(key) > 0 for key in keys)


@pytest.mark.parametrize(("rate", "step", "length"), [(60, 6, 30), (60, 2, 15), (144, 1, 1)])
def test_overlapping_and_frequent_posts_keep_a_whole_second(service, fresh, rate, step, length):
    session, t = fresh(), np.arange(int(1.5 * rate)) / rate
    sent = poses(t, 20 * t)
    for end in range(step, len(sent) + 1, step):
        reply = service.predict(session, sent[max(end - length, 0) : end])
    assert reply["history_s"] == 1
    np.testing.assert_allclose(tiles(reply), tiles(service.predict(fresh(), sent)), atol=0.002)


@pytest.mark.parametrize("late_s", [0.3, 1.0, 1.7])
@pytest.mark.parametrize("origin", [0, 2**32 / 10_000 - 2, -1.8e9])
def test_a_late_post_is_answered_from_its_whole_history(service, fresh, late_s, origin):
    t = np.arange(240) / 60
    sent, session = poses(origin + t, 60 * np.sin(3 * t)), fresh()
    posts = [sent[start : start + 6] for start in range(0, len(sent), 6)]
    late = len(posts) - 1 - round(late_s * 10)
    for post in posts[:late] + posts[late + 1 :]:
        service.predict(session, post)
    reply = service.predict(session, posts[late])
    on_time = service.predict(fresh(), sent[: 6 * late + 6])
    assert reply["history_s"] == 1 and same_next_second(reply, on_time)


def test_an_offer_of_http_2_is_declined_and_the_post_answered(memory_service):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAEA"}
    path, post = "/v1/sessions/a/predict", {"poses": poses(0)}
    with httpx.Client(base_url=memory_service.url, trust_env=False) as http:
        assert all(http.post(path, json=post, headers=offer).json()["windows"] for _ in range(3))
    assert "upgrade" not in memory_service.log()
    with httpx.Client(base_url=memory_service.url, trust_env=False) as http:
        http.post(path, json=post)
        reply = http.post(path, json=post, headers=offer)
    assert reply.status_code == 400 and "HTTP_1_1" in reply.json()["error"]["message"]


def test_a_byte_order_mark_and_gzip_change_nothing(memory_service, fresh):
    def post(body, **headers):
        path = f"/v1/sessions/{fresh()}/predict"
        return memory_service.http.post(path, content=body, headers=headers)

    body, packed = json.dumps({"poses": second(0, 30)}).encode(), {"content-encoding": "gzip"}
    assert post(body).is_success
    assert post(BOM_UTF8 + body).text == post(gzip.compress(body), **packed).text == post(body).text
    assert "Content-Encoding: gzip" in post(gzip.compress(body)).text
    assert "not gzip" in post(body, **packed).text
    assert "must be gzip" in post(body, **{"content-encoding": "br"}).text
    assert post(gzip.compress(bytes(10**8)), **packed).status_code == 413


MIDDLEWARE = """
import service.server

def watching(app):
    async def watch(scope, receive, send):
        async def tell(message):
            print(f"seen in {scope['type']}:", str(message)[:99], flush=True)
            await send(message)
        await app(scope, receive, tell)
    return watch

def create_app(engine, create=service.server.create_app):
    app = create(engine)
    app.add_middleware(watching)
    return app

service.server.create_app = create_app
"""


def test_middleware_sees_posts_over_both_transports(start):
    service = start(Service, patch=MIDDLEWARE).ready()
    service.predict("a", poses(0), seq=71)
    with connect(service.stream_url("a"), proxy=None) as stream:
        ask(stream, {"poses": poses(0), "seq": 72})
    seen = re.findall(r'seen in (\w+): .*"seq":(\d+)', service.log())
    assert seen == [("http", "71"), ("websocket", "72")]
