"""A deadline on every call to Redis, and no calls at all while it is known to be away."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from redis.exceptions import RedisClusterException, RedisError

from service import metrics
from service.store import Unavailable

log = logging.getLogger("foreview.store")
T = TypeVar("T")

FAILURES = (RedisError, RedisClusterException, OSError)
_PROBE_EVERY_S = 0.25
# Turns of the event loop from a socket having an answer to the call returning it.
_GRACE_TURNS = 5


class Breaker:
    def __init__(self, probe: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._probe = probe
        self._recovery: asyncio.Task[None] | None = None
        self.outages = 0

    async def start(self) -> None:
        metrics.REDIS_UP.set(1)
        with suppress(Unavailable):
            await self.call(self._probe, deadline_s=2)

    async def stop(self) -> None:
        if self._recovery:
            self._recovery.cancel()

    async def call(self, request: Callable[[], Coroutine[Any, Any, T]], deadline_s: float) -> T:
        if self._recovery:
            raise Unavailable
        task = asyncio.create_task(request())
        try:
            await asyncio.wait([task], timeout=deadline_s)
            # If it was this process that stalled, the answer is already waiting.
            for _ in range(_GRACE_TURNS):
                if task.done():
                    return task.result()
                await asyncio.sleep(0)
            raise TimeoutError(f"no answer in {deadline_s * 1000:.0f} ms")
        except FAILURES as error:
            if not self._recovery:
                log.error("Redis is unavailable, so answers are degraded: %r", error)
                metrics.REDIS_UP.set(0)
                self._recovery = asyncio.create_task(self._recover())
            raise Unavailable from None
        finally:
            task.cancel()

    async def _recover(self) -> None:
        while True:
            try:
                await self._probe()
                break
            except FAILURES:
                await asyncio.sleep(_PROBE_EVERY_S)
        log.info("Redis is back")
        metrics.REDIS_UP.set(1)
        self._recovery = None
        self.outages += 1
