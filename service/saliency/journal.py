"""Recent lessons, which the archive may not hold yet."""

import struct
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

LOOK = struct.Struct("2q")  # second and spot
# Long enough for every replica to have saved, several times over.
_KEPT_S = 40.0
_MAX_WEIGHT = 300_000


@dataclass(frozen=True)
class Lesson:
    """The looks that one replica counted in one go."""

    replica: str
    number: int
    at: float  # on the wall clock
    # By video, as `LOOK` records. Tuples that live this long would make the collector pause us.
    looks: dict[str, bytes]

    @cached_property
    def weight(self) -> int:
        """Its memory, in looks."""
        return sum(4 + len(looks) // LOOK.size for looks in self.looks.values())


class Journal:
    """Lessons in the order that they came. Past its bound, the oldest are forgotten."""

    def __init__(self, kept_s: float = _KEPT_S) -> None:
        self._kept_s = kept_s
        self._lessons: deque[tuple[float, Lesson]] = deque()
        self.weight = 0

    def __iter__(self) -> Iterator[Lesson]:
        return (lesson for _, lesson in self._lessons)

    def add(self, lesson: Lesson) -> None:
        now = time.monotonic()
        self._lessons.append((now, lesson))
        self.weight += lesson.weight
        while self._lessons and (
            self.weight > _MAX_WEIGHT or now - self._lessons[0][0] > self._kept_s
        ):
            self._forget_oldest()

    def forget_through(self, number: int) -> None:
        while self._lessons and self._lessons[0][1].number <= number:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        self.weight -= self._lessons.popleft()[1].weight
