"""What an import took for granted, and what it left out."""

from collections import Counter


class Report:
    def __init__(self) -> None:
        self._notes: list[str] = []
        self._left_out: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def note(self, text: str) -> None:
        self._notes.append(text)

    def leave_out(self, what: str, count: int, first: str) -> None:
        self._left_out[what] += count
        self._first.setdefault(what, first)

    def lines(self) -> list[str]:
        return [*dict.fromkeys(self._notes)] + [
            f"Left out {what}: {count:,} (first: {self._first[what]})"
            for what, count in self._left_out.items()
        ]
