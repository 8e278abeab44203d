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

from model.arrays import Floats, Ints, Records
from model.features import history, memory
from service.inference.batcher import Job
from service.inference.poses import NewPoses
from service.sessions import Store, Unavailable

# A post from further back than this is no retry: the player's clock has started again.
_LATEST_RETRY_S = 30
# How long a write waits for a batch to carry it.
_CARRY_S = 0.001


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
        new: NewPoses,
    ) -> Floats:
        """Each post's means, once any seconds that it completes have been added."""
        data = bytearray().join([each or memory.BLANK for each in stored])
        memory_B = np.frombuffer(data, memory.MEMORY)
        ahead_B = memory_B["second"] - new.now_B
        # A post from before its memory must neither see that future nor undo it.
        memory_B[ahead_B > history.STEP_S] = memory.blank(1)
        due_B = (ahead_B <= -1) | (ahead_B > _LATEST_RETRY_S)
        if due_B.any():
            (due,) = due_B.nonzero()
            from_B = np.where(due_B, memory_B["second"] - history.KEPT_S, np.inf)
            poses_N, owner_N = _poses_since(from_B, held, new)
            moved = memory.update(memory_B[due], poses_N, due.searchsorted(owner_N), new.now_B[due])
            memory_B[due] = moved
            keys = [_key(jobs[row]) for row in due.tolist()]
            self._unsaved.update(zip(keys, moved.view(f"V{moved.itemsize}").tolist(), strict=True))
            self._any_unsaved.set()
        return np.ascontiguousarray(memory_B["means"])

    async def save_when_idle(self) -> None:
        """Writes what no batch has come to carry."""
        while await self._any_unsaved.wait():
            self._any_unsaved.clear()
            await asyncio.sleep(_CARRY_S)
            if self._unsaved:
                with suppress(Unavailable):
                    await self._store.append([], [], [], self._take_unsaved())

    def _take_unsaved(self) -> dict[str, bytes]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved


def _key(job: Job) -> str:
    """Where a viewer dwelt in one video says nothing of the next. No session id holds a slash."""
    return f"{job.session}/{job.post.video or ''}"


def _poses_since(from_B: Floats, held: tuple[Records, Ints], new: NewPoses) -> tuple[Records, Ints]:
    """From the history, and from the post, which may be longer; sorted by post, then time."""
    parts = []
    for poses_N, owner_N in (held, (new.poses_N, new.owner_N)):
        wanted_N = (poses_N["t"] >= from_B[owner_N]) & (poses_N["t"] <= new.now_B[owner_N])
        parts.append((poses_N.compress(wanted_N), owner_N[wanted_N]))
    poses_N, owner_N = (np.concatenate(both) for both in zip(*parts, strict=True))
    order = (owner_N + 1j * poses_N["t"]).argsort(kind="stable")
    return poses_N.take(order), owner_N[order]
