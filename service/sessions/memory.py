"""The store of a service that runs alone."""

from collections.abc import Mapping, Sequence

from cachetools import TTLCache

from service.sessions import COUNTED_TTL_S, HISTORY_BYTES, HISTORY_TTL_S, MEMORY_TTL_S, RECORD_BYTES

_SESSIONS = 100_000


class MemoryStore:
    """A `Store` in this process."""

    def __init__(self) -> None:
        self._histories: TTLCache[str, bytes] = TTLCache(_SESSIONS, HISTORY_TTL_S)
        self._memories: TTLCache[str, bytes] = TTLCache(_SESSIONS, MEMORY_TTL_S)
        self._counted: TTLCache[str, bytes] = TTLCache(_SESSIONS, COUNTED_TTL_S)

    async def append(
        self,
        sessions: Sequence[str],
        chunks: Sequence[bytes],
        read: Sequence[str] = (),
        write: Mapping[str, bytes] | None = None,
    ) -> list[bytes]:
        results = []
        for session, chunk in zip(sessions, chunks, strict=True):
            self._histories[session] = result = _appended(self._histories.get(session, b""), chunk)
            results.append(result)
        self._memories.update(write or {})
        return results + [self._memories.get(key, b"") for key in read]

    async def read_counted(self, sessions: Sequence[str]) -> list[bytes]:
        return [self._counted.get(session, b"") for session in sessions]

    async def swap_counted(
        self, sessions: Sequence[str], old: Sequence[bytes], new: Sequence[bytes]
    ) -> list[bool]:
        swapped = []
        for session, expected, record in zip(sessions, old, new, strict=True):
            swapped.append(self._counted.get(session, b"") == expected)
            if swapped[-1]:
                self._counted[session] = record
        return swapped

    async def close(self) -> None:
        self._histories.clear()


def _appended(held: bytes, chunk: bytes) -> bytes:
    for start in range(0, len(chunk), RECORD_BYTES):
        at = held.find(chunk[start : start + RECORD_BYTES])
        if at < 0 or at % RECORD_BYTES:
            break
        held = held[:at] + held[at + RECORD_BYTES :]
    return (held + chunk)[-HISTORY_BYTES:]
