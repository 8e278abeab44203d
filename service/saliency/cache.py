"""Each video's saliency, in a cache bounded in bytes and kept current."""

import asyncio
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from model.errors import ForeviewError
from model.features import audience
from model.features.saliency import Saliency
from model.formats.cube import CubeFolder
from service import background
from service.saliency.journal import LOOK, Journal, Lesson
from service.storage.archive import LIVE_FROM_S, LIVE_WINDOW_S, Archive, Saved
from service.storage.changes import Changes
from service.telemetry import metrics

# Reading a video again picks up lessons that were missed, and drops what the archive dropped.
_REFRESH_S = 60.0
# A post waits this long for its video, and is then answered on motion alone.
_LOAD_WAIT_S = 1.0
_MAX_LOADING = 1024
# More audience seconds than any real video has.
_MAX_SECONDS = LIVE_FROM_S + 3 * LIVE_WINDOW_S
# What Python spends on an entry, and on each of its maps.
_ENTRY_BYTES, _CONTENT_BYTES, _AUDIENCE_BYTES = 1500, audience.CELLS + 110, 4 * audience.CELLS + 110


@dataclass(slots=True)
class _Entry:
    saliency: Saliency
    saved: Saved
    cube_file: str
    stale_at: float
    useful: bool  # whether it has a cube, or any second with an audience

    @property
    def nbytes(self) -> int:
        content, heard = len(self.saliency.content), len(self.saliency.audience)
        return _ENTRY_BYTES + content * _CONTENT_BYTES + heard * _AUDIENCE_BYTES

    def add(self, lesson: Lesson, video: str) -> None:
        if not self.saved.lacks(lesson):
            return
        maps, looks = self.saliency.audience, [*LOOK.iter_unpack(lesson.looks[video])]
        for second, spot in looks:
            maps[second] = audience.with_look(maps.get(second), spot)
        self.useful = self.useful or _any_audience([maps[s] for s, _ in looks])
        if len(maps) > _MAX_SECONDS:
            seconds, viewers = list(maps), audience.viewers(audience.as_array(maps.values()))
            excess = len(maps) - _MAX_SECONDS + LIVE_WINDOW_S
            for index in np.argsort(viewers, kind="stable")[:excess].tolist():
                del maps[seconds[index]]


class Videos:
    """Videos with nothing to offer, as invented ones are, can evict only each other."""

    def __init__(self, cubes: CubeFolder, archive: Archive, max_bytes: int) -> None:
        self._cubes, self._archive, self._max_bytes = cubes, archive, max_bytes
        self._changes = Changes(cubes, archive)
        self._journal = Journal()
        # Both by `useful`; entries run from the least recently used.
        self._entries: tuple[OrderedDict[str, _Entry], ...] = (OrderedDict(), OrderedDict())
        self._bytes = [0, 0]
        self._loading: dict[str, asyncio.Task[Saliency]] = {}
        self._threads = ThreadPoolExecutor(2, "videos")

    def get(self, video: str) -> Saliency | None:
        """None if it must be loaded."""
        if (entry := self._find(video)) is None:
            return None
        self._entries[entry.useful].move_to_end(video)
        if time.monotonic() > entry.stale_at:
            self._start_loading(video)
        return entry.saliency

    async def find(self, video: str) -> Saliency:
        """From the cache, or else from the data folder."""
        if cached := self.get(video):
            return cached
        if task := self._start_loading(video):
            await asyncio.wait([task], timeout=_LOAD_WAIT_S)
        return task.result() if task and task.done() else Saliency()

    def take_in(self, lesson: Lesson) -> None:
        self._journal.add(lesson)
        for video in lesson.looks:
            if entry := self._remove(video):
                entry.add(lesson, video)
                self._insert(video, entry)
        self._evict()

    def forget(self, video: str) -> None:
        """Its next post reads it again."""
        self._remove(video)
        self._loading.pop(video, None)

    async def watch(self) -> None:
        """Forgets the videos that an operator or another replica has changed."""
        cube_files, videos = await asyncio.to_thread(self._changes.poll)
        if cube_files:
            videos |= {v for v in self._loading if self._cubes.path(v).name in cube_files}
            for entries in self._entries:
                videos |= {v for v, entry in entries.items() if entry.cube_file in cube_files}
        for video in videos:
            self.forget(video)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _start_loading(self, video: str) -> asyncio.Task[Saliency] | None:
        if video not in self._loading and len(self._loading) < _MAX_LOADING:
            self._loading[video] = asyncio.create_task(self._load(video))
        return self._loading.get(video)

    async def _load(self, video: str) -> Saliency:
        metrics.CACHE_LOADS["saliency"].inc()
        try:
            entry = await asyncio.get_running_loop().run_in_executor(
                self._threads, self._read, video
            )
        finally:
            # If the video changed meanwhile, what was read is good for these posts only.
            if current := self._loading.get(video) is asyncio.current_task():
                del self._loading[video]
        for lesson in self._journal:
            if video in lesson.looks:
                entry.add(lesson, video)
        if current:
            self._remove(video)
            self._insert(video, entry)
            self._evict()
        return entry.saliency

    def _read(self, video: str) -> _Entry:
        """A channel that cannot be read is reported, and the other still serves."""
        content, saved = {}, Saved()
        try:
            content = cube.content() if (cube := self._cubes.read(video)) else {}
        except (ForeviewError, OSError) as error:
            background.report("load", ForeviewError(f"{self._cubes.path(video)}: {error}"))
        try:
            saved = self._archive.read(video)
        except ForeviewError as error:
            background.report("load", error)
        useful = bool(content) or _any_audience(list(saved.maps.values()))
        file, stale_at = self._cubes.path(video).name, time.monotonic() + _REFRESH_S
        return _Entry(Saliency(content, saved.maps), saved, file, stale_at, useful)

    def _find(self, video: str) -> _Entry | None:
        return self._entries[True].get(video) or self._entries[False].get(video)

    def _insert(self, video: str, entry: _Entry) -> None:
        self._entries[entry.useful][video] = entry
        self._bytes[entry.useful] += entry.nbytes

    def _remove(self, video: str) -> _Entry | None:
        if entry := self._find(video):
            del self._entries[entry.useful][video]
            self._bytes[entry.useful] -= entry.nbytes
        return entry

    def _evict(self) -> None:
        for useful, part in ((False, 1 / 8), (True, 7 / 8)):
            entries = self._entries[useful]
            # The newest stays whatever its size, or it would be read for every post.
            while self._bytes[useful] > part * self._max_bytes and len(entries) > 1:
                self._remove(next(iter(entries)))
        metrics.CACHE_BYTES["saliency"].set(sum(self._bytes))


def _any_audience(maps: list[bytes]) -> bool:
    return bool((audience.viewers(audience.as_array(maps)) >= audience.MIN_VIEWERS).any())
