"""Tilings, built off the event loop into bounded caches."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from cachetools import LRUCache

from model.tiles.tiling import KINDS, Tiling, TilingKey, build_tiling, tiling_bytes
from service.errors import ApiError, Cause
from service.telemetry import metrics

_MB = 2**20
# Up to about 360 tiles, which take some 15 ms to build. The largest tiling takes 300 ms, and 29 MB.
_SMALL_BYTES = 1 * _MB
# Each size of tiling may have this much cached, and as much again on its way.
_BYTES = 64 * _MB
_MAX_BUILDING = 64
_REFUSE_AFTER_S = 0.5


class TilingCache:
    """Small and large tilings are kept apart, so large ones delay and evict only each other."""

    def __init__(self) -> None:
        # What most players ask for is never evicted.
        self._usual = {key: build_tiling(key) for key in map(TilingKey, KINDS)}
        self._small, self._large = _Builder(), _Builder()

    def get(self, key: TilingKey) -> Tiling | None:
        return self._usual.get(key) or self._small.built.get(key) or self._large.built.get(key)

    async def find(self, keys: list[TilingKey]) -> list[Tiling]:
        """From the cache, or else built. A post's tilings are accepted or refused together."""
        builder = self._small if tiling_bytes(keys[0]) <= _SMALL_BYTES else self._large
        found = {key: self.get(key) for key in keys}
        building = await builder.start([key for key, tiling in found.items() if tiling is None])
        tilings = [found[key] or await asyncio.shield(building[key]) for key in keys]
        metrics.CACHE_BYTES["tilings"].set(self._small.built.currsize + self._large.built.currsize)
        return tilings

    def close(self) -> None:
        for builder in (self._small, self._large):
            builder.thread.shutdown(wait=False, cancel_futures=True)


class _Builder:
    """A thread that builds tilings, and the cache that it fills."""

    def __init__(self) -> None:
        self.built: LRUCache[TilingKey, Tiling] = LRUCache(_BYTES, lambda tiling: tiling.nbytes)
        # At the usual priority: a thread that is starved while it holds the GIL stops all others.
        self.thread = ThreadPoolExecutor(1, "tilings")
        self._building: dict[TilingKey, asyncio.Task[Tiling]] = {}

    async def start(self, keys: list[TilingKey]) -> dict[TilingKey, asyncio.Task[Tiling]]:
        wanted = {*self._building, *keys}
        if len(wanted) > _MAX_BUILDING or sum(map(tiling_bytes, wanted)) > _BYTES:
            # Refused at once, a client that retries at once would keep the event loop busy.
            await asyncio.sleep(_REFUSE_AFTER_S)
            raise ApiError(Cause.overloaded, "too many new tilings and fields of view at once")
        for key in wanted - self._building.keys():
            self._building[key] = asyncio.create_task(self._build(key))
        return {key: self._building[key] for key in keys}

    async def _build(self, key: TilingKey) -> Tiling:
        loop = asyncio.get_running_loop()
        try:
            self.built[key] = tiling = await loop.run_in_executor(self.thread, build_tiling, key)
        finally:
            del self._building[key]
        metrics.CACHE_LOADS["tilings"].inc()
        return tiling
