"""Foreview beside its peers. They take turns, so that a change in the machine touches them all."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from loadtest.bench.rig import CONNECTIONS, SESSIONS, Rig, Server, redis_url
from loadtest.connections import Target
from loadtest.generator import flat_out, on_schedule, run_load
from loadtest.scripts import POSTS_A_SECOND
from loadtest.summary import Summary, summarise
from model.errors import ForeviewError
from training.evaluation.tables import markdown

_PEERS = "loadtest.bench.peers"
_UVICORN = (sys.executable, "-m", "uvicorn", "--no-access-log", "--no-proxy-headers")
_YARDSTICK = "Empty FastAPI route"
# Posts in flight: the usual number, and enough to fill every batch.
_IN_FLIGHT = (CONNECTIONS, 256)


class _Row(NamedTuple):
    """One server's figures in one round."""

    name: str
    peaks: list[float]  # posts a second, for each of `_IN_FLIGHT`
    idle_ms: float
    p99_ms: float  # at half of the first peak


def measure(rig: Rig) -> str:
    if not find_spec("mosec"):
        raise ForeviewError(
            'this needs mosec: run `pip install ".[bench]"` in Foreview\'s checkout'
        )
    rounds: dict[str, list[_Row]] = defaultdict(list)
    for _ in range(rig.rounds):
        with rig.redis() as redis:
            peers = _peers(rig, redis)
            # Foreview's turn comes between those of the two that it is judged against.
            for row in (*islice(peers, 2), *_foreview(rig, redis), *peers):
                rounds[row.name].append(row)

    rows = []
    for name, taken in rounds.items():
        peak_RI = np.array([row.peaks for row in taken])
        ratio_RI = peak_RI / [row.peaks for row in rounds[_YARDSTICK]]
        rows.append(
            [
                name,
                *(f"{median(peaks):,.0f}" for peaks in peak_RI.T),
                *(_spread(ratios, 2) for ratios in ratio_RI.T),
                f"{median(row.idle_ms for row in taken):.2f}",
                _spread([row.p99_ms for row in taken], 1),
            ]
        )
    usual, full = _IN_FLIGHT
    headings = ["Server", f"Posts a second, {usual} in flight", f"{full} in flight"]
    headings += [f"Against the empty route, {usual} in flight", f"{full} in flight"]
    return markdown([*headings, "Idle median, ms", "p99 at half of peak, ms"], rows)


def _spread(values: Sequence[float], decimals: int) -> str:
    middle, low, high = (f"{pick(values):.{decimals}f}" for pick in (median, min, max))
    return f"{middle} ({low} to {high})"


def _foreview(rig: Rig, redis: Server) -> Iterator[_Row]:
    with rig.foreview(redis) as server:
        http = Target(server.url)
        stream = replace(http, transport="websocket")

        def streamed(in_flight: int) -> Summary:
            load = flat_out(stream, rig.scripts, SESSIONS, rig.seconds, in_flight)
            return summarise(run_load(load), SESSIONS)

        rig.wrk(http)  # builds an audience
        peaks = [rig.wrk(http, in_flight)[0] for in_flight in _IN_FLIGHT]
        streams = [streamed(in_flight).posts_a_second for in_flight in _IN_FLIGHT]
        yield _Row("Foreview, HTTP", peaks, rig.wrk(http, 1)[1], _p99_at_half(rig, http, peaks[0]))
        idle_ms, p99_ms = streamed(1).p50_ms, _p99_at_half(rig, stream, streams[0])
        yield _Row("Foreview, WebSocket", streams, idle_ms, p99_ms)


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
        ("Textbook FastAPI", (*_UVICORN, f"{_PEERS}.textbook:app"), {}, 1),
        (_YARDSTICK, (*_UVICORN, f"{_PEERS}.empty:app"), {"path": "/empty"}, 1),
        ("mosec, batches of 64", (*mosec, "--log-level", "warning"), mosec_route, 64),
        ("mosec, batches of 128", (*mosec, "--log-level", "warning"), mosec_route, 128),
    ):
        with rig.serving((*command, "--port"), None, None, **env, PEER_BATCH=str(batch)) as server:
            target = Target(server.url, **route)
            _wait_for_answers(rig, target)
            idle_ms = rig.wrk(target, 1)[1]  # first: a slow peer works off a peak long after it
            peaks = [rig.wrk(target, in_flight)[0] for in_flight in _IN_FLIGHT]
            row = _Row(name, peaks, idle_ms, _p99_at_half(rig, target, peaks[0]))
        yield row


def _wait_for_answers(rig: Rig, target: Target) -> None:
    """mosec listens before its worker has loaded. This also warms every peer up."""
    deadline = time.monotonic() + 60
    while not run_load(flat_out(target, rig.scripts[:4], 4, 0.1, 4)).latency_s:
        if time.monotonic() > deadline:
            raise ForeviewError(f"{target.url} answers no post")
