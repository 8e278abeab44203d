"""What the commands show while they work, and how they show other people's text."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def printable(text: str) -> str:
    """The text with control characters spelled out, so that a terminal obeys none of them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def progress(items: Iterable[Item], total: int | None, unit: str) -> Iterable[Item]:
    """A bar on a terminal, and nothing in a log."""
    from tqdm import tqdm  # late, since `--help` imports this module

    return tqdm(items, total=total, unit=unit, disable=None, leave=False)
