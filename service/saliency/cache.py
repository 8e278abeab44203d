"""The stretches of video that this worker's viewers are watching, in a cache bounded in bytes."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from model.features.saliency import Saliency
from service import background
from service.storage.audiences import Second
from service.storage.database import Database
from service.storage.stretches import STRETCH_S, Stretch, Stretches, Version
from service.telemetry import metrics

NO_SALIENCY = Saliency()
_TICK_S = 0.25
# A stretch is in use for this long after a post needs it, and is then reread this often.
_IN_USE_S, _REREAD_S = 5.0, 1.25
# New viewers hardly change a stretch that is well watched throughout, so it is trusted longer.
_WELL_WATCHED_S = 30.0
# A post waits for a stretch that is missing or overdue by this much, unless the database is slow.
_OVERDUE_S = 1.25
_SLOW_S = 0.2
# The stretch ahead of a viewer is read this long before it is needed.
_AHEAD_S = 4.0
# Of stretches: the most for one post, and for one read.
_MAX_A_POST, _MAX_A_READ = 256, 2000
# What Python spends on a stretch besides its video's id, and on each of its maps.
_ENTRY_BYTES, _CONTENT_BYTES, _AUDIENCE_BYTES = 1500, 250, 700


@dataclass(slots=True)
class _Entry:
    """What is known of a stretch. Its maps are in its video's `Saliency`."""

    version: Version = field(default_factory=Version)
    read_at: float = 0.0
    used_at: float = -inf  # set from its second use, so that invented ids are read only once
    nbytes: int = 0


class SaliencyCache:
    """Gives each post its video's saliency. `run` does all the reading, in batches."""

    def __init__(self, database: Database, max_bytes: int) -> None:
        self._stretches, self._max_bytes = Stretches(database), max_bytes
        self.nbytes = 0
        self._videos: dict[str, Saliency] = {}
        self._entries: OrderedDict[Second, _Entry] = OrderedDict()  # from the least recently used
        self._wanted: dict[Second, None] = {}  # a set, in order
        self._awaited, self._next_read = asyncio.Event(), asyncio.Event()
        # When the read under way began; infinity if none is; minus that after a slow or failed one.
        self._reading_since, self._read_at = inf, 0.0
        # Operators' edits: how many there have been, when one was last seen, and this worker's own.
        self._edits, self._edited_at = 0, 0.0
        self._forgotten_at: dict[str, float] = {}

    async def find(self, video: str, spans: Iterable[tuple[float, float]]) -> Saliency:
        """The video's saliency, with these spans of media time if they can be had quickly."""
        now, ready, room = monotonic(), True, _MAX_A_POST
        forgotten_at = self._forgotten_at.get(video, 0.0)
        for first, last in spans:
            start = max(int(first) // STRETCH_S * STRETCH_S, 0)
            for second in range(start, int(last + _AHEAD_S) + 1, STRETCH_S)[:room]:
                room -= 1
                if entry := self._entries.get(key := (video, second)):
                    entry.used_at = now
                    self._entries.move_to_end(key)
                    if entry.read_at > forgotten_at and now < self._due_at(entry) + _OVERDUE_S:
                        continue
                ready &= second > last
                # When many are wanted, each post's nearest stretches get in before its far ones.
                if len(self._wanted) < _MAX_A_READ * room / _MAX_A_POST:
                    self._wanted[key] = None
        if not ready and now - self._reading_since < _SLOW_S:
            self._awaited.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SLOW_S):
                    await self._next_read.wait()
        return self._videos.get(video, NO_SALIENCY)

    def holds(self, video: str, position: float) -> bool:
        return (video, int(position) // STRETCH_S * STRETCH_S) in self._entries

    def forget(self, video: str) -> None:
        """Its next post reads it again."""
        now, times = monotonic(), self._forgotten_at
        self._forgotten_at = {v: at for v, at in times.items() if now - at < _WELL_WATCHED_S}
        self._forgotten_at[video] = now

    async def run(self) -> None:
        """Reads at once for posts that wait, and rereads each tick, which also notices edits."""
        tick_at = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(tick_at - monotonic()):
                    await self._awaited.wait()
            self._awaited.clear()
            keys, self._wanted = list(self._wanted), {}
            if (now := monotonic()) >= tick_at:
                keys += self._due(now)[:_MAX_A_READ]
                tick_at = now + _TICK_S
            done, self._next_read = self._next_read, asyncio.Event()
            try:
                if keys or (self._entries and now - self._read_at > _REREAD_S):
                    await self._read(keys)
            except Exception as error:
                background.report("load", error)
                self._reading_since, tick_at = -inf, monotonic() + 1
            done.set()

    def _due_at(self, entry: _Entry) -> float:
        if entry.version.well_watched_s < STRETCH_S:
            return entry.read_at + _REREAD_S
        if entry.read_at < self._edited_at:
            return min(entry.read_at + _WELL_WATCHED_S, self._edited_at)
        return entry.read_at + _WELL_WATCHED_S

    def _due(self, now: float) -> list[Second]:
        """The stretches in use that should be reread."""
        due = []
        for key, entry in reversed(self._entries.items()):
            if now - max(entry.used_at, entry.read_at) > _IN_USE_S:
                break
            if now - entry.used_at < _IN_USE_S and now > self._due_at(entry):
                due.append(key)
        return due

    async def _read(self, keys: list[Second]) -> None:
        entries = {key: self._entries.get(key) or _Entry() for key in keys}
        versions, began = {key: entry.version for key, entry in entries.items()}, monotonic()
        self._reading_since, self._read_at = min(self._reading_since, began), began
        changed, edits = await background.in_thread(self._stretches.read_changed, versions)
        self._reading_since = inf if monotonic() - began < _SLOW_S else -inf
        if edits != self._edits:
            self._edits, self._edited_at = edits, began
        for key, entry in entries.items():
            entry.read_at = began
            if key not in self._entries:
                metrics.CACHE_LOADS["saliency"].inc()
                self._entries[key] = entry
                self.nbytes += _ENTRY_BYTES + len(key[0].encode())
            if key in changed:
                self._replace(key, entry, changed[key])
        while self.nbytes > self._max_bytes:
            key, entry = self._entries.popitem(last=False)
            self._replace(key, entry, Stretch(Version(), {}, {}))
            self.nbytes -= _ENTRY_BYTES + len(key[0].encode())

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
