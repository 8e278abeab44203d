"""The stretches of video that this worker's viewers are watching, in a cache bounded in bytes."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from model.features.saliency import Saliency
from service import background
from service.storage.audiences import Second
from service.storage.database import Database
from service.storage.stretches import STRETCH_S, Stretch, Version, read_changed
from service.telemetry import metrics

NO_SALIENCY = Saliency()
_TICK_S = 0.25
# A stretch is in use for this long after a post needs it, and is then reread this often.
_IN_USE_S, _REREAD_S = 5.0, 1.25
# A post waits for a stretch that is missing or older than this, unless the database is slow.
_STALE_S = 2.5
_SLOW_S = 0.2
# The stretch ahead of a viewer is read this long before it is needed.
_AHEAD_S = 4.0
# Of stretches: the most for one post, and for one read.
_MAX_A_POST, _MAX_A_READ = 256, 2000
# What Python spends on a stretch, and on each of its maps.
_ENTRY_BYTES, _CONTENT_BYTES, _AUDIENCE_BYTES = 1500, 250, 700


@dataclass(slots=True)
class _Entry:
    """What is known of a stretch. Its maps are in its video's `Saliency`."""

    version: Version = field(default_factory=Version)
    read_at: float = 0.0
    used_at: float = -_IN_USE_S  # set from its second use, so invented ids are read only once
    nbytes: int = 0


class SaliencyCache:
    """Gives each post its video's saliency. `run` does all the reading, in batches."""

    def __init__(self, database: Database, max_bytes: int) -> None:
        self._database, self._max_bytes = database, max_bytes
        self.nbytes = 0
        self._videos: dict[str, Saliency] = {}
        self._entries: OrderedDict[Second, _Entry] = OrderedDict()  # from the least recently used
        self._wanted: dict[Second, None] = {}  # a set, in order
        self._changed_at: dict[str, float] = {}
        self._awaited, self._next_read = asyncio.Event(), asyncio.Event()
        # When a read that is under way began; minus infinity after one that was slow or failed.
        self._reading_since = float("inf")
        self._next_scan = 0.0

    async def find(self, video: str, spans: Iterable[tuple[float, float]]) -> Saliency:
        """The video's saliency, with these spans of media time if they can be had quickly."""
        now, fresh, room = monotonic(), True, _MAX_A_POST
        oldest = max(now - _STALE_S, self._changed_at.get(video, 0.0))
        for first, last in spans:
            start = max(int(first) // STRETCH_S * STRETCH_S, 0)
            for second in range(start, int(last + _AHEAD_S) + 1, STRETCH_S)[:room]:
                room -= 1
                if entry := self._entries.get(key := (video, second)):
                    entry.used_at = now
                    self._entries.move_to_end(key)
                if entry is None or entry.read_at < oldest:
                    fresh &= second > last
                    # Every post gets its first stretches in before any post gets its hundredth.
                    if len(self._wanted) < _MAX_A_READ * room / _MAX_A_POST:
                        self._wanted[key] = None
        if not fresh and now - self._reading_since < _SLOW_S:
            self._awaited.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SLOW_S):
                    await self._next_read.wait()
        return self._videos.get(video, NO_SALIENCY)

    def forget(self, video: str) -> None:
        """Its next post reads it again."""
        now = monotonic()
        self._changed_at = {v: at for v, at in self._changed_at.items() if now - at < _STALE_S}
        self._changed_at[video] = now

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_S):
                    await self._awaited.wait()
            self._awaited.clear()
            keys, self._wanted = [*self._wanted, *self._due()[:_MAX_A_READ]], {}
            done, self._next_read = self._next_read, asyncio.Event()
            if keys:
                await self._read(keys)
            done.set()

    def _due(self) -> list[Second]:
        """The stretches in use that should be reread. They are looked for once a tick."""
        now, due = monotonic(), []
        if now < self._next_scan:
            return []
        self._next_scan = now + _TICK_S * 0.9
        for key, entry in reversed(self._entries.items()):
            if now - max(entry.used_at, entry.read_at) > _IN_USE_S:
                break
            if now - entry.used_at < _IN_USE_S and now - entry.read_at > _REREAD_S:
                due.append(key)
        return due

    async def _read(self, keys: list[Second]) -> None:
        entries = {key: self._entries.get(key) or _Entry() for key in keys}
        versions, began = {key: entry.version for key, entry in entries.items()}, monotonic()
        self._reading_since = min(self._reading_since, began)
        try:
            changed = await background.in_thread(read_changed, self._database, versions)
        except Exception as error:
            background.report("load", error)
            self._reading_since = -float("inf")
            return await asyncio.sleep(1)
        self._reading_since = float("inf") if monotonic() - began < _SLOW_S else -float("inf")
        for key, entry in entries.items():
            entry.read_at = began
            if key not in self._entries:
                metrics.CACHE_LOADS["saliency"].inc()
                self._entries[key] = entry
                self.nbytes += _ENTRY_BYTES
            if key in changed:
                self._replace(key, entry, changed[key])
        while self.nbytes > self._max_bytes:
            self._replace(*self._entries.popitem(last=False), Stretch(Version(), {}, {}))
            self.nbytes -= _ENTRY_BYTES
        return None

    def _replace(self, key: Second, entry: _Entry, stretch: Stretch) -> None:
        video, first = key
        saliency = self._videos.setdefault(video, Saliency())
        for held, new in (
            (saliency.content, stretch.content),
            (saliency.audience, stretch.audience),
        ):
            held.update(new)
            for second in range(first, first + STRETCH_S):
                if second not in new:
                    held.pop(second, None)
        if not (saliency.content or saliency.audience):
            del self._videos[video]
        nbytes = len(stretch.content) * _CONTENT_BYTES + len(stretch.audience) * _AUDIENCE_BYTES
        self.nbytes += nbytes - entry.nbytes
        entry.version, entry.nbytes = stretch.version, nbytes
