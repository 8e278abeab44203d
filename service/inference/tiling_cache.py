"""Tilings, built off the event loop into a bounded cache."""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from cachetools import LRUCache

from model.tiles.tiling import KINDS, Tiling, TilingKey, build_tiling
from service.errors import ApiError, Cause
from service.telemetry import metrics

_BYTES = 64 * 2**20
_MAX_BUILDING = 64


class Tilings:
    def __init__(self) -> None:
        # What most players ask for is never evicted.
        self._usual = {k: build_tiling(k) for k in map(TilingKey, KINDS)}
        self._others: LRUCache[TilingKey, Tiling] = LRUCache(_BYTES, lambda t: t.nbytes)
        self._building: dict[TilingKey, asyncio.Task[Tiling]] = {}
        self._thread = ThreadPoolExecutor(1, "tilings", _yield_to_others)

    def get(self, key: TilingKey) -> Tiling | None:
        return self._usual.get(key) or self._others.get(key)

    async def build(self, key: TilingKey) -> Tiling:
        if key not in self._building:
            if len(self._building) >= _MAX_BUILDING:
                raise ApiError(Cause.overloaded, "too many new tilings and fields of view at once")
            self._building[key] = asyncio.create_task(self._build(key))
        return await asyncio.shield(self._building[key])

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _build(self, key: TilingKey) -> Tiling:
        try:
            tiling = await asyncio.get_running_loop().run_in_executor(
                self._thread, build_tiling, key
            )
        finally:
            del self._building[key]
        self._others[key] = tiling
        metrics.CACHE_LOADS["tilings"].inc()
        metrics.CACHE_BYTES["tilings"].set(self._others.currsize)
        return tiling


def _yield_to_others() -> None:
    """A client that asks for a new tiling with every post then slows only itself."""
    if sys.platform == "linux":  # elsewhere a priority is the whole process's
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
