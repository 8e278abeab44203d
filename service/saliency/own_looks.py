"""Each session's latest looks, so that it can be shown the audience without itself."""

import time
from collections.abc import Mapping

# Enough to cover the seconds that the model reads, after a short rewind too.
_LOOKS = 24
_IDLE_S = 15.0
_SESSIONS = 25_000
_NONE: Mapping[int, int] = {}


class OwnLooks:
    """Two generations: a session that is not heard from for a whole one is forgotten."""

    def __init__(self) -> None:
        self._young: dict[tuple[str, str], dict[int, int]] = {}
        self._old: dict[tuple[str, str], dict[int, int]] = {}
        self._born = time.monotonic()

    def of(self, session: str, video: str) -> Mapping[int, int]:
        """Spots by second."""
        return self._find((session, video)) or _NONE

    def add(self, session: str, video: str, second: int, spot: int) -> None:
        key = session, video
        looks = self._find(key) or self._young.setdefault(key, {})
        looks[second] = spot
        if len(looks) > _LOOKS:
            del looks[next(iter(looks))]

    def age(self) -> None:
        if len(self._young) > _SESSIONS or time.monotonic() - self._born > _IDLE_S:
            self._young, self._old, self._born = {}, self._young, time.monotonic()

    def _find(self, key: tuple[str, str]) -> dict[int, int] | None:
        looks = self._young.get(key)
        if looks is None and (looks := self._old.pop(key, None)):
            self._young[key] = looks
        return looks
