"""What replicas share while they run. All of it may be lost."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from model.features import history

HISTORY_TTL_S = 10
# However a session posts, it holds no more poses than this.
HISTORY_BYTES = 125 * history.POSE.itemsize
NOTE_TTL_S = 3600


class Unavailable(Exception):
    """The store did not answer in time. Whether it acted is unknown."""


class Store(Protocol):
    async def append(self, sessions: Sequence[str], chunks: Sequence[bytes]) -> list[bytes]:
        """Adds each chunk of `history.POSE` records to its session, in order; returns the results.

        A chunk is sorted by time. Before it is added, the session loses the leading records that
        are over `KEPT_S` older than its newest, or all of them if the clock has stepped back by
        over `STEP_S`. Records that are already there are not added again, but for the newest:
        that always ends the history, in place of the last if both are of one sixtieth of a second.
        """

    async def read_notes(self, sessions: Sequence[str]) -> list[bytes]:
        """Each session's note; empty where it has none."""

    async def swap_notes(
        self, sessions: Sequence[str], old: Sequence[bytes], new: Sequence[bytes]
    ) -> list[bool]:
        """Replaces each note that is still `old`, and says which were."""

    async def publish(self, message: bytes) -> None:
        """Tells the replicas that are listening now, this one among them."""

    def messages(self) -> AsyncIterator[bytes]:
        """What is published from now on. Messages may be missed while the store is away."""

    async def close(self) -> None: ...
