"""Sessions' memories on their way from the store to the model, and back.

A memory is read with its session's history, and moves on once a second. It is written with the
next batch's call, so no post waits for a second round trip. Should a write come late, the next
post adds the same seconds again from the history, to the same result.

B posts · N poses, of all posts end to end
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from model.arrays import Bools, Floats, Ints, Records
from model.compiled import compiled
from model.features import history, memory
from service.inference.batcher import Job
from service.sessions import Store, Unavailable

# A post from further back than this is no retry: the player's clock has started again.
_LATEST_RETRY_S = 30
# How long a write waits for a batch to carry it.
_CARRY_S = 0.003
_BLANK_1 = memory.blank(1)


class Memories:
    """A worker's way to the store, and the memories that it has yet to write there."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: dict[str, bytes] = {}
        self._any_unsaved = asyncio.Event()

    async def exchange(self, jobs: Sequence[Job], chunks: Sequence[bytes]) -> list[bytes]:
        """The batch's one call to the store. It returns each history, and then each memory."""
        sessions, keys = [job.session for job in jobs], list(map(_key, jobs))
        return await self._store.append(sessions, chunks, keys, self._take_unsaved())

    def advance(
        self,
        jobs: Sequence[Job],
        stored: Sequence[bytes],
        held: tuple[Records, Ints],
        now_B: Floats,
    ) -> Floats:
        """Each post's means, once any seconds that it completes have been added."""
        data, size = bytearray().join([each or memory.BLANK for each in stored]), len(memory.BLANK)
        memory_B = np.frombuffer(data, memory.MEMORY)
        for row, moved in enumerate(_advance(memory_B, *held, now_B).tolist()):
            if moved:
                self._unsaved[_key(jobs[row])] = bytes(data[row * size : (row + 1) * size])
        if self._unsaved:
            self._any_unsaved.set()
        return np.ascontiguousarray(memory_B["means"])

    async def save_when_idle(self) -> None:
        """Writes what no batch has come to carry."""
        while await self._any_unsaved.wait():
            self._any_unsaved.clear()
            waiting = self._unsaved
            await asyncio.sleep(_CARRY_S)
            if waiting and waiting is self._unsaved:
                with suppress(Unavailable):
                    await self._store.append([], [], [], self._take_unsaved())

    def _take_unsaved(self) -> dict[str, bytes]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved


def _key(job: Job) -> str:
    """Where a viewer dwelt in one video says nothing of the next. No session id holds a slash."""
    return f"{job.session}/{job.post.video or ''}"


@compiled
def _advance(memory_B: Records, poses_N: Records, start_B: Ints, now_B: Floats) -> Bools:
    """Changes the memories in place, and says which must be saved."""
    moved_B = np.zeros(len(now_B), np.bool_)
    for row, now in enumerate(now_B):
        ahead_s = memory_B[row]["second"] - now
        has_new_second, clock_restarted = ahead_s <= -1, ahead_s > _LATEST_RETRY_S
        # A post from before its memory must neither see that future nor undo it.
        if ahead_s > history.STEP_S:
            memory_B[row] = _BLANK_1[0]
        if has_new_second or clock_restarted:
            from_s = memory_B[row]["second"] - history.KEPT_S
            poses_P = history.between(poses_N[start_B[row] : start_B[row + 1]], from_s, now)
            memory.add_seconds(memory_B[row], poses_P, now)
            moved_B[row] = True
    return moved_B
