"""Which seconds a session has been counted in, as a few spans that travel with it in the store.

The record begins with the random number that sets the session's error: see `audience.noisy_looks`.
"""

import secrets
import struct
import zlib
from collections.abc import Iterable
from itertools import pairwise

_SPAN = struct.Struct("<Iqq")  # a hash of the video's id, first second, last second
_MAX_SPANS = 12
_SECRET_BYTES = 8


def secret_of(record: bytes) -> int:
    return int.from_bytes(record[:_SECRET_BYTES])


def count_once(
    record: bytes, seen: Iterable[tuple[str, int]]
) -> tuple[bytes, list[tuple[str, int]]]:
    """The session's new record, and those of the seconds that it had not been counted in."""
    spans = [list(span) for span in _SPAN.iter_unpack(record[_SECRET_BYTES:])]
    fresh = []
    for video, second in seen:
        tag = zlib.crc32(video.encode())
        own = [span for span in spans if span[0] == tag]
        if any(first <= second <= last for _, first, last in own):
            continue
        fresh.append((video, second))
        for span in own:
            if span[2] == second - 1:
                span[2] = second
                break
        else:
            spans.append([tag, second, second])
            if len(spans) > _MAX_SPANS:
                _make_room(spans)
    secret = record[:_SECRET_BYTES] or secrets.token_bytes(_SECRET_BYTES)
    return secret + b"".join([_SPAN.pack(*span) for span in spans]), fresh


def _make_room(spans: list[list[int]]) -> None:
    """Joins the closest two spans of a video: better a few seconds uncounted than any twice."""
    pairs = [(a, b) for a, b in pairwise(sorted(spans)) if a[0] == b[0]]
    if not pairs:
        del spans[0]
        return
    earlier, later = min(pairs, key=lambda pair: pair[1][1] - pair[0][2])
    earlier[2] = max(earlier[2], later[2])
    spans.remove(later)
