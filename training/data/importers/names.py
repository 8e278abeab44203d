"""Whose poses they are, and in which video."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa

from model.errors import ForeviewError
from training.data.importers.table import Table


def full_path(path: Path) -> str:
    """With links left as they are: the names are in the path that the user sees."""
    return Path(os.path.normpath(path.absolute())).as_posix()


def from_path(path: Path, pattern: str) -> dict[str, str]:
    """What a pattern such as `{video}/user_{viewer}.csv` finds at the end of a path."""
    regex = re.escape(pattern.replace("\\", "/")).replace(r"\*", "[^/]*")
    for field in ("video", "viewer"):
        regex = regex.replace(rf"\{{{field}\}}", f"(?P<{field}>[^/]+@)", 1)
    # Matching as little and as much as possible must agree, or the split is a guess.
    shortest, longest = (
        re.search(f"/{regex.replace('+@)', repeat)}$", full_path(path), re.IGNORECASE)
        for repeat in ("+?)", "+)")
    )
    if not (shortest and longest):
        raise ForeviewError(f"{path} does not end as --names {pattern!r} says")
    if shortest.groups() != longest.groups():
        raise ForeviewError(
            f"{path} fits --names {pattern!r} as {shortest.groups()} and as {longest.groups()}. "
            "Spell out more of the pattern"
        )
    return shortest.groupdict()


def from_column(table: Table, name: str) -> pa.Array:
    column = table.text(name).dictionary_encode()
    names = [tidy(text) for text in column.dictionary.to_pylist()]
    unusable = np.array([not text or bool(re.search(r"[\0-\x1f]", text)) for text in names], bool)
    table.reject(unusable[column.indices.to_numpy()], name, "which is not a name")
    return pa.array(names, pa.string()).take(column.indices)


def tidy(name: str) -> str:
    """One spelling for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def lookalikes(names: list[str]) -> tuple[int, int] | None:
    """Two names that are probably one, typed twice."""
    seen: dict[str, int] = {}
    for index, name in enumerate(names):
        twin = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), index)
        if twin != index:
            return twin, index
    return None
