"""A deadline on every call to Redis, and no calls at all while it is known to be away."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from redis.exceptions import RedisClusterException, RedisError

from service.sessions import Unavailable
from service.telemetry import metrics

log = logging.getLogger("foreview.store")
T = TypeVar("T")

FAILURES = (RedisError, RedisClusterException, OSError)
_PROBE_EVERY_S, _PROBE_DEADLINE_S = 0.25, 3.0
# Turns of the event loop from a socket having an answer to the call returning it.
_GRACE_TURNS = 5


class _Deadline:
    """Expires a timeout a few turns of the loop late.

    If it was this process that stalled, Redis's answer is already waiting, and gets read first.
    """

    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self._timeout, self._loop = timeout, asyncio.get_running_loop()
        self._next: asyncio.Handle = self._loop.call_later(seconds, self._pass, _GRACE_TURNS)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._next.cancel()

    def _pass(self, turns: int) -> None:
        if turns:
            self._next = self._loop.call_soon(self._pass, turns - 1)
        else:
            self._timeout.reschedule(0)


class Breaker:
    """A circuit breaker. After one failure it refuses every call, until `probe` succeeds."""

    def __init__(self, probe: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._probe = probe
        self._recovery: asyncio.Task[None] | None = None

    async def start(self) -> None:
        metrics.REDIS_UP.set(1)
        with suppress(Unavailable):
            await self.call(self._probe, _PROBE_DEADLINE_S)

    async def stop(self) -> None:
        if self._recovery:
            self._recovery.cancel()

    async def call(self, request: Callable[[], Coroutine[Any, Any, T]], deadline_s: float) -> T:
        if self._recovery:
            raise Unavailable
        try:
            async with asyncio.timeout(None) as timeout:
                with _Deadline(timeout, deadline_s):
                    return await request()
        except FAILURES as error:
            if not self._recovery:
                cause = str(error) or f"no answer in {deadline_s * 1000:.0f} ms"
                log.error("Redis is unavailable, so answers are degraded: %s", cause)
                metrics.REDIS_UP.set(0)
                self._recovery = asyncio.create_task(self._recover())
            raise Unavailable from None

    async def _recover(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_PROBE_DEADLINE_S):
                    await self._probe()
                break
            except FAILURES:
                await asyncio.sleep(_PROBE_EVERY_S)
        log.info("Redis is back")
        metrics.REDIS_UP.set(1)
        self._recovery = None
