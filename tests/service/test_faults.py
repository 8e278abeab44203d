"""A bad day for the real process, under load. The benchmark times what is asserted here."""

import json
import os
import select
import signal
import socket
import struct
import threading
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from loadtest.connections import Target
from loadtest.generator import flat_out, run_load
from loadtest.scripts import generated_videos, write_scripts
from service.storage.audiences import Audiences
from tests.heads import poses, second, watch
from tests.servers import RedisServer, Service, eventually
from tests.service.test_stream import ask
from tests.topologies import cluster, sentinel_group

BODY = json.dumps({"poses": poses(0)}).encode()


def request(session="a", body=BODY, extra=""):
    head = f"POST /v1/sessions/{session}/predict HTTP/1.1\r\nHost: localhost\r\n{extra}"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


@contextmanager
def load(service):
    """Four players post all the while. Yields a count of their statuses."""
    statuses, stop = Counter(), threading.Event()

    def play(player):
        post = 0
        while not stop.wait(0.01):
            post += 1
            body = {"poses": poses(post / 10), "video": "load", "position": post / 10}
            try:
                statuses[service.post(f"load-{player}", body).status_code] += 1
            except httpx.TransportError:
                statuses["no answer"] += 1

    threads = [threading.Thread(target=play, args=[player]) for player in range(4)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: statuses[200] > 8)
        yield statuses
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def remembers(service, fresh):
    session = fresh()
    service.predict(session, second(0)[:-1])
    reply = service.predict(session, poses(0))
    return reply["history_s"] == 1 and not reply["degraded"]


def gather_audience(service, fresh, video, viewers=3):
    for _ in range(viewers):
        watch(service, fresh(), video, 0, 2, 100)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_without_redis_every_post_is_answered_and_it_is_found_again(start, fresh, fault):
    redis = start(RedisServer)
    service, other = (
        each.ready() for each in [start(Service, "--redis", redis.url) for _ in range(2)]
    )
    gather_audience(service, fresh, "v")
    eventually(lambda: service.viewers("v", 2) == 3)
    with load(service) as statuses:
        redis.send(fault)
        for _ in range(5):
            reply = service.predict(fresh(), second(0), video="v", position=0)
            assert (reply["degraded"], reply["history_s"], reply["used"][-1]) == (
                True,
                1,
                "audience",
            )
        assert service.http.get("/readyz").status_code == 200
        assert service.metric("foreview_redis_up") == 0
        if fault == signal.SIGKILL:
            redis.stop()
            start(RedisServer, port=redis.port)
        redis.send(signal.SIGCONT)
        eventually(lambda: remembers(service, fresh) and remembers(other, fresh))
    assert statuses.keys() == {200} and service.metric("foreview_redis_up") == 1
    assert service.viewers("v", 2) == 3
    eventually(lambda: gather_audience(service, fresh, video := fresh()) or settled(other, video))


def settled(service, video):
    """Whether the video's viewers were all counted, which takes a working Redis."""
    with suppress(AssertionError):
        return eventually(lambda: service.viewers(video, 2) == 3, 5)
    return False


def test_a_service_starts_without_its_redis_and_logs_no_password(start, fresh):
    redis = start(RedisServer)
    redis.stop()
    service = start(Service, "--redis", f"redis://:hunter2@127.0.0.1:{redis.port}").ready()
    assert service.predict("a", poses(0))["degraded"]
    start(RedisServer, port=redis.port, config="requirepass hunter2")
    eventually(lambda: remembers(service, fresh))
    assert "Redis is unavailable" in service.log() and "hunter2" not in service.log()


def test_a_sentinel_failover_needs_no_restart(start, fresh, tmp_path):
    with sentinel_group(tmp_path) as (url, (master, replica, _)):
        service = start(Service, "--redis", url).ready()
        with load(service) as statuses:
            master.stop()
            assert service.predict(fresh(), poses(0))["degraded"]
            eventually(lambda: remembers(service, fresh), 60)
        assert statuses.keys() == {200} and replica.client.info()["role"] == "master"


def test_replicas_share_sessions_and_audiences_on_a_cluster(start, fresh, tmp_path):
    with cluster(tmp_path) as (url, nodes):
        one, two = (each.ready() for each in [start(Service, "--redis", url) for _ in range(2)])
        assert two.viewers("v", 2) == 0
        gather_audience(one, fresh, "v", viewers=30)
        eventually(lambda: two.viewers("v", 2) == 30)
        one.predict("hopper", second(0)[:-1])
        assert two.predict("hopper", poses(0))["history_s"] == 1
        assert all(node.client.dbsize() for node in nodes)


def test_overload_is_refused_and_the_rest_is_served(start):
    service = start(Service).ready()
    scripts, probes = write_scripts(generated_videos(1), 10, {"grid": [60, 30]}), []
    prober = threading.Timer(1.5, lambda: probes.append(service.metric("foreview_workers")))
    service.predict("a", poses(0), grid=[60, 30])
    prober.start()
    run = run_load(flat_out(Target(service.url), scripts, 600, 1.5, 600))
    prober.join()
    assert run.errors.keys() == {"overloaded"} and run.latency_s and probes == [1]
    assert service.predict("a", poses(0))["windows"]


def test_sigterm_drops_readiness_finishes_posts_saves_and_closes_sockets(
    start, fresh, storage, opened
):
    service = start(Service, "--drain-s", 3, data=storage).ready()
    with (
        connect(service.stream_url("a"), proxy=None) as stream,
        socket.create_connection(("127.0.0.1", service.port)) as slow,
    ):
        slow.sendall(request()[:-5])
        with load(service) as statuses:
            service.send(signal.SIGTERM)
            eventually(lambda: service.http.get("/readyz").status_code == 503)
            gather_audience(service, fresh, "v")
        assert statuses.keys() == {200} and "windows" in ask(stream, {"poses": poses(0)})
        with pytest.raises(ConnectionClosed, match="1012"):
            stream.recv(30)
        slow.sendall(BODY[-5:])
        assert slow.recv(12) == b"HTTP/1.1 200"
    assert service.process.wait(30) == 0
    assert Audiences(opened(storage)).survey()["v"] == (3, 3)


def test_clients_that_vanish_stall_or_flood_harm_nobody(redis_service, fresh):
    address, reset = ("127.0.0.1", redis_service.port), struct.pack("ii", 1, 0)
    with load(redis_service) as statuses, socket.create_connection(address) as stalled:
        stalled.sendall(request()[:-5])
        for cut in [10, -5, None] * 30:
            with socket.create_connection(address) as vanishing:
                vanishing.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset)
                vanishing.sendall(request(fresh())[:cut])
        with (
            socket.create_connection(address) as deaf,
            connect(redis_service.stream_url("b"), proxy=None) as noisy,
        ):
            deaf.sendall(request() * 300)
            for _ in range(3000):
                noisy.send("x")
            before = statuses[200]
            eventually(lambda: statuses[200] > before + 40)
    assert statuses.keys() == {200} and remembers(redis_service, fresh)


def test_idle_and_stalled_connections_are_closed_and_busy_ones_are_not(start, fresh):
    service = start(Service, patch="import service.limits as l; l.IDLE_S = 1").ready()
    with ExitStack() as stack:
        stream = stack.enter_context(connect(service.stream_url(fresh()), proxy=None))
        busy = stack.enter_context(closing(HTTPConnection("127.0.0.1", service.port)))
        quiet = []
        for sent in (
            b"",
            request()[:20],
            request()[:-5],
            request(body=b" " * 70_000)[:200],
            request(),
        ):
            quiet.append(stack.enter_context(socket.create_connection(("127.0.0.1", service.port))))
            quiet[-1].sendall(sent)

        def all_closed():
            busy.request("POST", "/v1/sessions/busy/predict", BODY)
            assert b"windows" in busy.getresponse().read()
            for link in select.select(quiet, [], [], 0)[0]:
                if not link.recv(1 << 16):
                    quiet.remove(link)
            return not quiet

        eventually(all_closed)
        assert ask(stream, BODY)["used"] == ["motion"]


def test_pipelined_and_piecemeal_posts_are_answered_in_order(memory_service):
    posts = [request(body=json.dumps({"poses": poses(0), "seq": n}).encode()) for n in range(4)]
    last = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    with socket.create_connection(("127.0.0.1", memory_service.port)) as link:
        for part in (posts[0][:30], posts[0][30:-9], posts[0][-9:] + b"".join(posts[1:]) + last):
            link.sendall(part)
            threading.Event().wait(0.02)
        replies = link.makefile("rb").read().split(b"HTTP/1.1 200 OK")[1:]
    bodies = [json.loads(reply.partition(b"\r\n\r\n")[2]) for reply in replies]
    assert [body.get("seq") for body in bodies] == [0, 1, 2, 3, None]


def test_a_post_that_waits_to_be_asked_for_its_body_is_asked(memory_service):
    head, _, body = request(body=json.dumps({"poses": poses(0)}).encode()).partition(b"\r\n\r\n")
    with socket.create_connection(("127.0.0.1", memory_service.port), timeout=10) as link:
        link.sendall(head + b"\r\nExpect: 100-Continue\r\n\r\n")
        assert link.recv(100).startswith(b"HTTP/1.1 100 ")
        link.sendall(body)
        assert link.recv(100).startswith(b"HTTP/1.1 200 ")


def test_workers_share_the_port_add_up_their_metrics_and_are_replaced(start, redis_server, fresh):
    service = start(Service, "--workers", 2, "--redis", redis_server.url + "/2").ready()

    def workers():
        lines = map(json.loads, service.log().splitlines())
        return [line["process"] for line in lines if line["message"].startswith("listening")]

    eventually(lambda: len(workers()) == 2, 60)
    session, close = fresh(), {"connection": "close"}
    replies = [service.post(session, {"poses": [pose]}, headers=close) for pose in second(0)]
    assert replies[-1].json()["history_s"] == 1
    eventually(lambda: service.metric("foreview_request_seconds_count") == 31)
    assert service.metric("foreview_workers") == 2

    service.http.get("/healthz", headers=close)
    os.kill(workers()[0], signal.SIGKILL)
    eventually(lambda: len(workers()) == 3, 60)
    assert (
        service.metric("foreview_workers"),
        service.metric("foreview_request_seconds_count"),
    ) == (2, 31)
    assert service.stop(signal.SIGTERM) == 0
