"""A worker's looks, on their way to the database."""

import asyncio
import logging
import secrets

import numpy as np

from service import background
from service.storage.audiences import Audiences, Counts, Second
from service.storage.database import Database
from service.telemetry import metrics

log = logging.getLogger("foreview.storage")

SAVE_EVERY_S = 1.0
# While the database is away, this many looks wait, and later ones are dropped. They take some
# 40 MB, or 370 MB if each has its own copy of the longest video id.
_MAX_WAITING = 300_000
_MAX_A_TRANSACTION = 10_000


class CountWriter:
    """Gathers looks, and saves each exactly once. Construction proves that it can write."""

    def __init__(self, database: Database, most_seconds: int) -> None:
        self._audiences, self._most_seconds = Audiences(database), most_seconds
        self._seconds: list[Second] = []
        self._looks: list[int] = []
        self._last = Counts(secrets.token_hex(8), 0, [], np.zeros(0, int))
        self._audiences.save(self._last)
        # Whether `_last` is known to be saved. If not, it may or may not be, so it is sent again.
        self._confirmed = True
        self._saving = asyncio.Lock()

    @property
    def unsaved(self) -> int:
        return len(self._looks) + (0 if self._confirmed else len(self._last.seconds))

    def count(self, second: Second, look: int) -> None:
        if len(self._looks) < _MAX_WAITING:
            self._seconds.append(second)
            self._looks.append(look)
        else:
            metrics.DROPPED_LOOKS.inc()

    async def save(self) -> None:
        """Saves what waits now. Looks that come meanwhile wait for the next call."""
        async with self._saving:
            left = self.unsaved
            while left > 0:
                if self._confirmed:
                    part = slice(_MAX_A_TRANSACTION)
                    seconds, look_N = self._seconds[part], np.array(self._looks[part])
                    del self._seconds[part], self._looks[part]
                    self._last = Counts(self._last.writer, self._last.number + 1, seconds, look_N)
                    self._confirmed = False
                await background.in_thread(self._audiences.save, self._last)
                self._confirmed, left = True, left - len(self._last.seconds)

    async def save_all(self) -> None:
        """Keeps trying until nothing waits, since the database may only be restarting."""
        await background.attempt("save", self.save)
        while self.unsaved:
            await asyncio.sleep(SAVE_EVERY_S)
            await background.attempt("save", self.save)

    async def evict(self) -> None:
        if dropped := await background.in_thread(self._audiences.evict, self._most_seconds):
            log.warning("past --audience-hours, so %d least watched seconds were dropped", dropped)
