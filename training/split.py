"""Which videos train and which validate."""

import hashlib
import math
from collections.abc import Sequence
from itertools import groupby

from model.errors import ForeviewError
from model.traces import Video


def split(videos: Sequence[Video], part: float) -> tuple[list[Video], list[Video]]:
    """Holds out `part` of each set's videos. Names decide, so every seed validates on the same."""
    training, validation = [], []
    for _, members in groupby(videos, key=lambda video: video.set):
        shuffled = sorted(members, key=lambda video: _rank(video.key))
        held = min(math.ceil(part * len(shuffled)), len(shuffled) - 1)
        validation += shuffled[:held]
        training += shuffled[held:]
    if not validation:
        raise ForeviewError("training needs a set with two videos or more, to validate on one")
    return training, validation


def _rank(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()
