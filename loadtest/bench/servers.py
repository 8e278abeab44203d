"""Foreview beside its peers. They take turns, so that a change in the machine touches them all."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from statistics import median
from typing import Any

from loadtest.bench.rig import CONNECTIONS, SESSIONS, Rig, Server, redis_url
from loadtest.connections import Target
from loadtest.generator import flat_out, on_schedule, run_load
from loadtest.scripts import POSTS_A_SECOND
from loadtest.summary import summarise
from model.errors import ForeviewError
from training.tables import markdown

_PEERS = "loadtest.bench.peers"
_UVICORN = (sys.executable, "-m", "uvicorn", "--no-access-log", "--no-proxy-headers")
_YARDSTICK = "Empty FastAPI route"
# A name; posts a second at the peak; the idle median; and the p99 at half of that peak, if taken.
_Row = tuple[str, float, float, float | None]


def measure(rig: Rig) -> str:
    if not find_spec("mosec"):
        raise ForeviewError(
            'this needs mosec: run `pip install ".[bench]"` in Foreview\'s checkout'
        )
    rounds: dict[str, list[_Row]] = defaultdict(list)
    for _ in range(rig.rounds):
        with rig.redis() as redis:
            for row in (*_foreview(rig, redis), *_peers(rig, redis)):
                rounds[row[0]].append(row)

    yardstick = median(row[1] for row in rounds[_YARDSTICK])
    rows = []
    for name, taken in rounds.items():
        _, peaks, idles, tails = zip(*taken, strict=True)
        rows.append(
            [
                name,
                f"{median(peaks):,.0f} ({min(peaks):,.0f} to {max(peaks):,.0f})",
                f"{median(peaks) / yardstick:.2f}",
                f"{median(idles):.2f}",
                "–"
                if None in tails
                else f"{median(tails):.1f} ({min(tails):.1f} to {max(tails):.1f})",
            ]
        )
    headings = ["Server", "Posts a second", "Against the empty route", "Idle median, ms"]
    return markdown([*headings, "p99 at half of peak, ms"], rows)


def _foreview(rig: Rig, redis: Server) -> Iterator[_Row]:
    with rig.foreview(redis) as server:
        http = Target(server.url)
        stream = replace(http, transport="websocket")
        rig.wrk(http)  # builds an audience
        peak, _ = rig.wrk(http)
        yield "Foreview, HTTP", peak, rig.wrk(http, 1)[1], _p99_at_half(rig, http, peak)

        run = run_load(flat_out(stream, rig.scripts, SESSIONS, rig.seconds, CONNECTIONS))
        peak = summarise(run, SESSIONS).posts_a_second
        idle = summarise(run_load(flat_out(stream, rig.scripts, SESSIONS, rig.seconds, 1)), 1)
        yield "Foreview, WebSocket", peak, idle.p50_ms, _p99_at_half(rig, stream, peak)


def _p99_at_half(rig: Rig, target: Target, peak: float) -> float:
    players = max(int(peak / 2 / POSTS_A_SECOND), 1)
    summary = summarise(run_load(on_schedule(target, rig.scripts, players, rig.seconds)), players)
    # A refused post was not answered in any time.
    refused = sum(summary.errors.values()) / (players * POSTS_A_SECOND * rig.seconds)
    return summary.p99_ms if refused < 0.001 else float("inf")


def _peers(rig: Rig, redis: Server) -> Iterator[_Row]:
    env = {
        "PEER_REDIS": redis_url(redis),
        "PEER_DATA": str(rig.data),
        "PEER_TRACES": str(rig.traces),
    }
    mosec = (sys.executable, "-m", f"{_PEERS}.with_mosec", "--address", "127.0.0.1")
    mosec_route: dict[str, Any] = {"path": "/inference", "session_in_body": True}
    for name, command, route, batch in (
        ("mosec, batches of 32", (*mosec, "--log-level", "warning"), mosec_route, 32),
        ("mosec, batches of 64", (*mosec, "--log-level", "warning"), mosec_route, 64),
        ("Textbook FastAPI", (*_UVICORN, f"{_PEERS}.textbook:app"), {}, 1),
        (_YARDSTICK, (*_UVICORN, f"{_PEERS}.empty:app"), {"path": "/empty"}, 1),
    ):
        with rig.serving((*command, "--port"), None, None, **env, PEER_BATCH=str(batch)) as server:
            target = Target(server.url, **route)
            _wait_for_answers(rig, target)
            yield name, rig.wrk(target)[0], rig.wrk(target, 1)[1], None


def _wait_for_answers(rig: Rig, target: Target) -> None:
    """mosec listens before its worker has loaded. This also warms every peer up."""
    deadline = time.monotonic() + 60
    while not run_load(flat_out(target, rig.scripts[:4], 4, 0.1, 4)).latency_s:
        if time.monotonic() > deadline:
            raise ForeviewError(f"{target.url} answers no post")
