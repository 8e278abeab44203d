"""The store of a service that runs alone."""

import asyncio
import math
import struct
from collections.abc import AsyncIterator, Sequence

from cachetools import TTLCache

from model.features import history
from service.sessions import HISTORY_BYTES, HISTORY_TTL_S, NOTE_TTL_S

_SESSIONS = 100_000
_POSE_BYTES = history.POSE.itemsize
_time_at = struct.Struct("<d").unpack_from


class MemoryStore:
    def __init__(self) -> None:
        self._histories: TTLCache[str, bytes] = TTLCache(_SESSIONS, HISTORY_TTL_S)
        self._notes: TTLCache[str, bytes] = TTLCache(_SESSIONS, NOTE_TTL_S)
        self._listeners: list[asyncio.Queue[bytes]] = []

    async def append(self, sessions: Sequence[str], chunks: Sequence[bytes]) -> list[bytes]:
        results = []
        for session, chunk in zip(sessions, chunks, strict=True):
            self._histories[session] = result = _appended(self._histories.get(session, b""), chunk)
            results.append(result)
        return results

    async def read_notes(self, sessions: Sequence[str]) -> list[bytes]:
        return [self._notes.get(session, b"") for session in sessions]

    async def swap_notes(
        self, sessions: Sequence[str], old: Sequence[bytes], new: Sequence[bytes]
    ) -> list[bool]:
        swapped = []
        for session, expected, note in zip(sessions, old, new, strict=True):
            swapped.append(self._notes.get(session, b"") == expected)
            if swapped[-1]:
                self._notes[session] = note
        return swapped

    async def publish(self, message: bytes) -> None:
        for listener in self._listeners:
            listener.put_nowait(message)

    async def messages(self) -> AsyncIterator[bytes]:
        listener: asyncio.Queue[bytes] = asyncio.Queue()
        self._listeners.append(listener)
        try:
            while True:
                yield await listener.get()
        finally:
            self._listeners.remove(listener)

    async def close(self) -> None:
        self._histories.clear()


def _appended(held: bytes, chunk: bytes) -> bytes:
    (newest,) = _time_at(chunk, -_POSE_BYTES)
    if not held or (last := _time_at(held, -_POSE_BYTES)[0]) - newest > history.STEP_S:
        return chunk
    late, at = b"", 0
    while (t := _time_at(chunk, at)[0]) <= last and t < newest:
        if (pose := chunk[at : at + _POSE_BYTES]) not in held:
            late += pose
        at += _POSE_BYTES
    if t >= last and _tick(t) == _tick(last):
        held = held[:-_POSE_BYTES]
    start = 0
    while start < len(held) and newest - _time_at(held, start)[0] > history.KEPT_S:
        start += _POSE_BYTES
    return (held[start:] + late + chunk[at:])[-HISTORY_BYTES:]


def _tick(t: float) -> int:
    return math.floor(t * history.MAX_RATE_HZ + 0.5)
