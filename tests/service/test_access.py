"""Tokens, origins and the admin API, on a running service."""

import io
import json
import time
from urllib.parse import quote

import jwt
import numpy as np
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from model.formats.cube import Cube
from service.api.auth import mint
from tests.heads import poses, watch
from tests.servers import Service, eventually
from tests.service.test_stream import ask

SECRET, KEY, PAGE = "s" * 64, "k" * 16, "https://player.example"
ADMIN = {"authorization": f"Bearer {KEY}"}
POST = {"poses": poses(0), "video": "v", "position": 0, "seq": 1}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    pages = f"{PAGE} HTTPS://A.example:443/ http://b.example:80 http://c.example:443"
    env = {"FOREVIEW_SECRET": SECRET, "FOREVIEW_ADMIN_KEY": KEY, "FOREVIEW_ALLOW_ORIGIN": pages}
    service = Service(tmp_path_factory.mktemp("guarded"), env=env)
    yield service.ready()
    service.stop()
    lines = [json.loads(line) for line in service.log().splitlines()]
    assert all(line["level"] == "info" for line in lines)
    assert SECRET not in service.log() and KEY not in service.log()


def bearing(token):
    return {"authorization": f"Bearer {token}"}


def signed(key=SECRET, algorithm="HS256", **claims):
    claims = {"sub": "a", "video": "v", "exp": time.time() + 600} | claims
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm)


@pytest.mark.parametrize(
    ("claims", "status", "words"),
    [
        ({}, 200, "windows"),
        ({"aud": "foreview"}, 200, "windows"),
        ({"aud": ["a", "b"], "iss": "backend", "jti": 5}, 200, "windows"),
        ({"nbf": 2e12}, 401, "not yet valid"),
        ({"key": "x" * 32}, 401, "another secret"),
        ({"key": None, "algorithm": "none"}, 401, "alg"),
        ({"algorithm": "HS512"}, 401, "alg"),
        ({"exp": 1}, 401, "expired"),
        ({"exp": None}, 401, "exp"),
        ({"exp": 2e12}, 401, "longer than the limit"),
        ({"sub": "b"}, 403, "another session"),
        ({"video": "w"}, 403, "another video"),
        ({"video": None}, 403, "names no video"),
    ],
)
def test_a_token_is_for_one_session_and_video(guarded, claims, status, words):
    reply = guarded.post("a", POST, headers=bearing(signed(**claims)))
    assert (reply.status_code, reply.json()["seq"]) == (status, 1) and words in reply.text


def test_a_backend_whose_clock_is_ahead_is_allowed_for_but_expiry_is_exact(guarded):
    now = time.time()
    assert guarded.post("a", POST, headers=bearing(signed(nbf=now + 30, iat=now + 30))).is_success
    assert "expired" in guarded.post("a", POST, headers=bearing(signed(exp=now - 1))).text


@pytest.mark.parametrize("missing", [*range(1, 9), 50, 100])
def test_a_token_that_is_cut_off_is_said_to_be(guarded, missing):
    reply = guarded.post("a", POST, headers=bearing(signed()[:-missing]))
    assert reply.status_code == 401 and "is cut off" in reply.text


def test_no_token_and_a_token_in_the_url_are_refused(guarded):
    for options in ({}, {"params": {"token": signed()}}, {"headers": ADMIN}):
        assert guarded.post("a", POST, **options).status_code == 401
    audience = "/v1/audience?position=0&video="
    assert guarded.http.get(audience + "v").status_code == 401
    assert guarded.http.get(audience + "w", headers=bearing(signed())).status_code == 403
    assert guarded.http.get(audience + "v", headers=bearing(signed())).status_code == 200


def test_the_command_mints_a_token_that_works(guarded, command):
    token = command("token", "a b", "--video", "v", "--secret", SECRET).strip()
    assert guarded.post("a b", POST, headers=bearing(token)).status_code == 200


def test_a_remembered_token_expires_and_is_renewed_on_the_open_socket(guarded):
    with connect(guarded.stream_url("a"), proxy=None) as stream:
        assert ask(stream, POST)["error"]["cause"] == "unauthorized"
        assert ask(stream, {"token": signed(sub="b")})["error"]["cause"] == "forbidden"
        assert ask(stream, {"token": mint(SECRET, "a", "v", 3)})["token"] == "accepted"
        assert "windows" in ask(stream, POST)
        assert "expired" in eventually(lambda: ask(stream, POST).get("error"))["message"]
        assert ask(stream, {"token": signed()})["token"] == "accepted"
        assert "windows" in ask(stream, POST)


def test_a_socket_with_no_token_is_closed_and_one_with_a_header_is_not(guarded):
    url = guarded.stream_url("a")
    with (
        connect(url, proxy=None, additional_headers=bearing(signed())) as known,
        connect(url, proxy=None) as unknown,
    ):
        with pytest.raises(ConnectionClosed, match="1008"):
            unknown.recv(30)
        assert "windows" in ask(known, POST)


def test_an_allowed_page_may_predict_and_stream_but_not_administer(guarded):
    page = {"origin": PAGE}
    preflight = guarded.http.options("/v1/sessions/a/predict", headers=page)
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    for reply in (
        preflight,
        guarded.post("a", POST, headers=page | bearing(signed())),
        guarded.post("a", POST, headers=page),
    ):
        assert reply.headers["access-control-allow-origin"] == PAGE
    with connect(guarded.stream_url("a"), proxy=None, origin=PAGE) as stream:
        assert ask(stream, {"token": signed()})["token"] == "accepted"
    assert guarded.http.get("/admin/videos", headers=page | ADMIN).status_code == 403


def test_an_allowed_origin_may_state_its_default_port(guarded):
    pages = ("https://a.example", "http://b.example", "http://c.example:443", "http://c.example")
    replies = [guarded.http.get("/foreview.js", headers={"origin": page}) for page in pages]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 403]


@pytest.mark.parametrize("origin", ["https://other.example", PAGE + ".other.example", "null"])
def test_any_other_page_can_use_nothing(guarded, memory_service, origin):
    for service in (guarded, memory_service):
        headers = {"origin": origin} | bearing(signed())
        assert service.post("a", POST, headers=headers).status_code == 403
        assert service.http.get("/metrics", headers=headers).status_code == 403
        with (
            pytest.raises(InvalidStatus, match="403"),
            connect(service.stream_url("a"), proxy=None, origin=origin),
        ):
            pass


def test_our_own_page_is_known_by_a_loopback_name_only(memory_service):
    for host, status in (
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("rebound.example:8000", 403),
    ):
        headers = {"host": host, "origin": f"http://{host}"}
        assert memory_service.post("a", POST, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "0.0.0.0"], "FOREVIEW_SECRET"),
        (["--host", ""], "FOREVIEW_SECRET"),
        (["--secret", "short"], "32 characters"),
        (["--secret", SECRET, "--admin-key", SECRET], "differ"),
        (["--allow-origin", "player.example"], "SCHEME://HOST"),
        (["--workers", 2], "needs --redis"),
    ],
)
def test_unsafe_settings_are_refused_before_anything_listens(
    command, monkeypatch, arguments, words
):
    monkeypatch.setattr("service.workers.serve", lambda _: pytest.fail("it went on to serve"))
    assert words in command("serve", *arguments, fails=True)


def test_the_admin_api_needs_its_own_key(guarded, memory_service):
    off = memory_service.http.get("/admin/videos", headers=ADMIN)
    assert off.status_code == 404 and "FOREVIEW_ADMIN_KEY" in off.text
    paths = guarded.http.get("/openapi.json").json()["paths"]
    routes = [
        (method, path) for path in paths if path.startswith("/admin") for method in paths[path]
    ]
    assert len(routes) == 10
    for method, path in routes:
        for headers in ({}, bearing(signed()), bearing(SECRET)):
            assert guarded.http.request(method, path, headers=headers).status_code == 401


def test_cubes_over_the_admin_api(guarded):
    video, http = "shows/é\n1\n", guarded.http
    path, token = f"/admin/videos/{quote(video)}", bearing(signed(video=video))

    def used():
        return guarded.post("a", POST | {"video": video}, headers=token).json()["used"]

    def put(maps, **params):
        np.save(file := io.BytesIO(), maps)
        return http.put(path, content=file.getvalue(), params=params, headers=ADMIN)

    maps = np.random.default_rng(0).random((20, 10, 20))
    assert used() == ["motion"]
    assert put(maps, fps=2).json()["content_s"] == 10
    assert used() == ["motion", "content"]
    assert put(maps).json()["error"]["field"] == "fps"
    assert "NaN" in put(maps * np.nan, fps=1).text
    assert [
        (v["video"], v["content_s"]) for v in http.get("/admin/videos", headers=ADMIN).json()
    ] == [(video, 10)]
    assert (
        Image.open(
            io.BytesIO(http.get(f"/admin/pictures/{quote(video)}", headers=ADMIN).content)
        ).width
        > 500
    )

    copied = http.put(path, content=Cube.of("other", maps, "a copy").encode(), headers=ADMIN).json()
    assert (copied["video"], copied["content_s"], copied["source"]) == (video, 20, "a copy")
    assert [http.delete(path, headers=ADMIN).status_code for _ in range(2)] == [204, 404]
    assert used() == ["motion"] and http.get(path, headers=ADMIN).status_code == 404


def test_an_audience_is_reset_over_the_admin_api(start, fresh):
    service = start(Service, "--admin-key", KEY).ready()
    for _ in range(3):
        watch(service, fresh(), "v", 0, 1, 0)
    eventually(lambda: service.viewers("v", 1) == 3)
    assert service.http.delete("/admin/audiences/v", headers=ADMIN).status_code == 204
    assert service.viewers("v", 1) == 0
