"""The WebSocket of a running service."""

import json
import socket

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect

from service import limits
from tests.heads import poses, second
from tests.servers import Service, eventually


def ask(stream, message):
    stream.send(message if isinstance(message, str | bytes) else json.dumps(message))
    return json.loads(stream.recv(20))


def test_a_stream_answers_as_http_does_and_shares_its_session(service, fresh):
    sent, session = second(3, 40, speed=25), fresh()
    service.predict(session, sent[:15])
    with connect(service.stream_url(session), proxy=None) as stream:
        assert ask(stream, {"poses": sent[15:], "seq": 1.5}) == service.predict(
            fresh(), sent, seq=1.5
        )


def test_an_error_leaves_the_socket_open(memory_service, fresh):
    with connect(memory_service.stream_url(fresh()), proxy=None) as stream:
        assert ask(stream, {"poses": [], "seq": 4})["seq"] == 4
        assert ask(stream, b"\xff")["error"]["cause"] == "malformed"
        assert ask(stream, " " * (limits.BODY_BYTES + 1))["error"]["cause"] == "too_large"
        assert ask(stream, {"poses": poses(0)})["used"] == ["motion"]
        stream.send(" " * (3 * limits.BODY_BYTES))
        with pytest.raises(ConnectionClosed, match="1009"):
            stream.recv(20)


def test_a_reader_that_keeps_up_gets_every_reply_in_order(service, fresh):
    with connect(service.stream_url(fresh()), proxy=None) as stream:
        for seq in range(12):
            stream.send(json.dumps({"poses": poses(seq / 30) * (seq % 3), "seq": seq}))
        assert [json.loads(stream.recv(20))["seq"] for _ in range(12)] == list(range(12))


def test_a_slow_reader_gets_the_newest_reply_and_all_its_poses_count(memory_service, fresh):
    service, video, posts = memory_service, fresh(), 1000
    looks = service.metric("foreview_audience_looks_total")
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
    narrow.connect(("127.0.0.1", service.port))
    with connect(service.stream_url(fresh()), sock=narrow, max_queue=1) as stream:
        for seq in range(posts):
            stream.send(
                json.dumps({"poses": poses(seq), "video": video, "position": seq, "seq": seq})
            )
        eventually(lambda: service.metric("foreview_audience_looks_total") >= looks + posts)
        received = [json.loads(stream.recv(20))["seq"]]
        while received[-1] < posts - 1:
            received.append(json.loads(stream.recv(20))["seq"])
    assert received == sorted(received) and len(received) < 100


def test_fragments_pings_and_frames_in_pieces_mix_with_plain_messages(memory_service, fresh):
    first, middle, last = (json.dumps({"poses": poses(0), "seq": n}).encode() for n in range(3))
    frames = [
        Frame(Opcode.TEXT, first),
        Frame(Opcode.TEXT, middle[:9], fin=False),
        Frame(Opcode.PING, b""),
        Frame(Opcode.CONT, middle[9:]),
        Frame(Opcode.TEXT, last),
    ]
    data = b"".join(frame.serialize(mask=True) for frame in frames)
    with connect(memory_service.stream_url(fresh()), proxy=None) as stream:
        for piece in (len(data), 7, 1):
            for start in range(0, len(data), piece):
                stream.socket.sendall(data[start : start + piece])
            assert [json.loads(stream.recv(20))["seq"] for _ in range(3)] == [0, 1, 2]
        stream.socket.sendall(frames[1].serialize(mask=True) + frames[0].serialize(mask=True))
        with pytest.raises(ConnectionClosed, match="1002"):
            stream.recv(20)


def test_a_flood_of_refused_messages_takes_its_turn_with_others(start):
    service, seen = start(Service).ready(), set()
    with connect(service.stream_url("flood"), proxy=None, max_queue=None, close_timeout=0) as flood:
        flood.socket.sendall(Frame(Opcode.TEXT, b"x").serialize(mask=True) * 100_000)
        # Were it served in ever larger bites, there would be under twenty counts to see.
        while len(seen) < 40 and max(seen, default=0) < 100_000:
            seen.add(service.metric("foreview_errors_total", cause="malformed"))
    assert len(seen) == 40


def test_there_is_no_other_stream(memory_service):
    url = f"ws://127.0.0.1:{memory_service.port}/metrics"
    with pytest.raises(InvalidStatus, match="403"), connect(url, proxy=None):
        pass
