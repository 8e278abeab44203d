"""What replicas share while they run. All of it may be lost."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

HISTORY_TTL_S = 10
# A history is a list of records, one a pose. It holds 3.2 s at 60 a second, for late posts.
RECORD_BYTES = 8
HISTORY_BYTES = 190 * RECORD_BYTES
NOTE_TTL_S = 3600


class Unavailable(Exception):
    """The store did not answer in time. Whether it acted is unknown."""


class Store(Protocol):
    """Bytes for each session, in the process or in Redis. It knows nothing of what they mean."""

    async def append(self, sessions: Sequence[str], chunks: Sequence[bytes]) -> list[bytes]:
        """Appends each chunk to its session's history, in order, and returns the last
        `HISTORY_BYTES` of each.

        Where a chunk begins with records that are already held, the earlier copies go, so that
        retried and overlapping posts do not push the rest of the history out.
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
