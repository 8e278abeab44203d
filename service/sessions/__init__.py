"""What replicas share while they run. All of it may be lost."""

from collections.abc import Mapping, Sequence
from typing import Protocol

HISTORY_TTL_S = 10
MEMORY_TTL_S = 180
# A history is a list of records, one a pose. It holds 3.2 s at 60 a second, for late posts.
RECORD_BYTES = 8
HISTORY_BYTES = 190 * RECORD_BYTES
COUNTED_TTL_S = 3600


class Unavailable(Exception):
    """The store did not answer in time. Whether it acted is unknown."""


class Store(Protocol):
    """Bytes for each session, in the process or in Redis. It knows nothing of what they mean."""

    async def append(
        self,
        sessions: Sequence[str],
        chunks: Sequence[bytes],
        read: Sequence[str] = (),
        write: Mapping[str, bytes] | None = None,
    ) -> list[bytes]:
        """Appends each chunk to its session's history, in order, and returns the last
        `HISTORY_BYTES` of each.

        Where a chunk begins with records that are already held, the earlier copies go, so that
        retried and overlapping posts do not push the rest of the history out.

        In the same round trip, the memories in `write` are stored under their keys. Those that
        `read` names then follow the histories in the result, empty where there is none.
        """

    async def read_counted(self, sessions: Sequence[str]) -> list[bytes]:
        """Each session's record of the seconds it has been counted in; empty if it has none."""

    async def swap_counted(
        self, sessions: Sequence[str], old: Sequence[bytes], new: Sequence[bytes]
    ) -> list[bool]:
        """Replaces each such record that is still `old`, and says which were."""

    async def close(self) -> None: ...
