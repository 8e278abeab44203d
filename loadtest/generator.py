"""Running players against a server: on a fixed schedule, or as fast as it answers."""

import asyncio
import gc
import secrets
import sys
from array import array
from collections import Counter, deque
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import perf_counter, sleep
from typing import Any, TypeVar

from loadtest.connections import Connection, Target, connect
from loadtest.scripts import Script, first_post
from service.process import allow_many_sockets

T = TypeVar("T")

# Posts before this are sent but not timed: sessions are new and caches cold.
WARM_UP_S = 1.0
_PATIENCE_S = 5.0
_SAMPLED_REPLIES = 1000
# Timers are coarser than the latencies measured, so the last stretch is waited out in naps.
# Spinning would starve whatever shares the core.
_TIMER_S, _NAP_S = 0.002, 2e-5


@dataclass
class Run:
    """Everything that was measured in one run."""

    seconds: float
    start: float = float("inf")  # of the part that is timed
    due_s: "array[float]" = field(default_factory=lambda: array("d"))
    latency_s: "array[float]" = field(default_factory=lambda: array("d"))
    # How late the generator itself was with each post.
    lag_s: "array[float]" = field(default_factory=lambda: array("d"))
    errors: Counter[str] = field(default_factory=Counter)
    slowest_error_s: float = 0.0
    degraded: int = 0
    samples: list[tuple[Script, bytes]] = field(default_factory=list)


class _Players:
    """The players of one run, and where each is in its script."""

    def __init__(self, scripts: Sequence[Script], count: int, seconds: float) -> None:
        self.run, self.scripts, self.count = Run(seconds), scripts, count
        self.connections: list[Connection] = []
        # Flat out, each reply sets off a post by whoever has rested longest.
        self.resting: deque[int] | None = None
        self._next_sample = 0.0
        self._next_post = [first_post(player, scripts) for player in range(count)]

    def post(self, player: int, due: float) -> None:
        bodies, seq = self.scripts[player % len(self.scripts)].bodies_P, self._next_post[player]
        self._next_post[player] = (seq + 1) % len(bodies)
        self.connections[player].send(bodies[seq], seq, due)

    def on_reply(
        self, link: Connection, due: float, seq: int, error: str | None, reply: bytes
    ) -> None:
        now, run = perf_counter(), self.run
        if due >= run.start and error:
            run.errors[error] += 1
            run.slowest_error_s = max(run.slowest_error_s, now - due)
        elif due >= run.start:
            run.due_s.append(due - run.start)
            run.latency_s.append(now - due)
            run.degraded += reply.find(b'"degraded":true', 0, 300) > 0
            if due >= self._next_sample:
                self._next_sample = due + run.seconds / _SAMPLED_REPLIES
                run.samples.append((self.scripts[link.player % len(self.scripts)], reply))
        if self.resting is not None and not link.lost and now < run.start + run.seconds:
            self.resting.append(link.player)
            self.post(self.resting.popleft(), now)

    @asynccontextmanager
    async def connected(self, target: Target) -> AsyncIterator[None]:
        tag = secrets.token_hex(4)

        async def add(player: int) -> None:
            video = self.scripts[player % len(self.scripts)].video
            session = f"loadtest-{tag}-{player}"
            self.connections.append(await connect(target, player, session, video, self.on_reply))

        try:
            for first in range(0, self.count, 100):
                await asyncio.gather(*map(add, range(first, min(first + 100, self.count))))
            self.connections.sort(key=lambda connection: connection.player)
            for script in self.scripts:
                for body in script.bodies_P:
                    self.connections[0].encode(body)  # frames are remembered
            gc.disable()
            self.run.start = perf_counter() + WARM_UP_S
            yield
            deadline = perf_counter() + _PATIENCE_S
            while any(c.waiting for c in self.connections) and perf_counter() < deadline:
                await asyncio.sleep(0.01)
        finally:
            gc.enable()
            self.resting = None
            for connection in self.connections:
                connection.fail("timeout")
                connection.close()
            await asyncio.sleep(0)


async def on_schedule(target: Target, scripts: Sequence[Script], count: int, seconds: float) -> Run:
    """Each post is timed from when it was due, so a stall counts against all that it delays."""
    players, step_s = _Players(scripts, count, seconds), 1 / (count * scripts[0].posts_a_second)
    run, sent = players.run, 0
    async with players.connected(target):
        began, total = run.start - WARM_UP_S + step_s / 2, round((WARM_UP_S + seconds) / step_s)
        while sent < total:
            now = perf_counter()
            while sent < total and (due := began + sent * step_s) <= now:
                players.post(sent % count, due)
                sent += 1
                if due >= run.start:
                    run.lag_s.append(now - due)
            wait_s = due - perf_counter()
            await asyncio.sleep(max(wait_s - _TIMER_S, 0))
            if 0 < wait_s < _TIMER_S:
                sleep(_NAP_S)
    return run


async def flat_out(
    target: Target, scripts: Sequence[Script], count: int, seconds: float, in_flight: int
) -> Run:
    """Keeps so many posts in flight, going round the players."""
    players = _Players(scripts, count, seconds)
    async with players.connected(target):
        players.resting = deque(range(in_flight, count))
        for player in range(in_flight):
            players.post(player, perf_counter())
        await asyncio.sleep(WARM_UP_S + seconds)
    return players.run


def run_load(load: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(load)
    import uvloop

    allow_many_sockets()
    return uvloop.run(load)
