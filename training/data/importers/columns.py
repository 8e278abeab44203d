"""Which column is which, by the names that people give them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from model.errors import ForeviewError

QUATERNION, ANGLES = ("x", "y", "z", "w"), ("yaw", "pitch")

_HEAD = "(?:head|hmd|headset|camera|cam|view|viewport|pose)?"
_ROTATION = "(?:q|quat|quaternion|unitquaternion|rot|rotation|orientation|rotationq)"
# Each field's spellings, without case or punctuation. The first pattern that finds a column wins.
_SPELLINGS = {
    "video": ["(?:video|clip|movie|content|asset)(?:id|name|title)?"],
    "viewer": [
        "(?:viewer|user|participant|subject)(?:id|name|no|number)?|uid",
        "session(?:id)?",
    ],
    "take": ["take", "session(?:id)?"],
    "t": [
        "(?:playback|media|video|presentation|current)(?:time|timestamp|position)|position|pts",
        "t|ts|time|timestamp|elapsed|elapsedtime|seconds",
        "frame(?:id|index|no|number)?",
    ],
    **{part: [f"{_HEAD}{_ROTATION}{part}", part] for part in QUATERNION},
    "yaw": [f"{_HEAD}yaw(?:angle)?", "longitude|lon|azimuth"],
    "pitch": [f"{_HEAD}pitch(?:angle)?", "latitude|lat|elevation"],
}
_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "us|µs|μs|micros|microseconds?",
    "ns": "ns|nanos|nanoseconds?",
    "degrees": "°|deg|degrees?",
    "radians": "rad|radians?",
}
_UNIT = "|".join(f"(?P<{unit}>{spelling})" for unit, spelling in _UNITS.items())
_PATTERNS = {
    field: [re.compile(f"(?:{spelling})(?:(?:in)?(?:{_UNIT}))?") for spelling in spellings]
    for field, spellings in _SPELLINGS.items()
}


class Column(NamedTuple):
    name: str
    unit: str | None


def count_known(names: Sequence[str], mapped: Mapping[str, str]) -> int:
    return sum(bool(_candidates(field, names, mapped)) for field in _PATTERNS if field != "take")


def has_all(names: Sequence[str], mapped: Mapping[str, str]) -> bool:
    return all(_candidates(field, names, mapped) for field in mapped)


def find(field: str, names: Sequence[str], mapped: Mapping[str, str], path: Path) -> Column | None:
    found = _candidates(field, names, mapped)
    if len(found) > 1:
        raise ForeviewError(
            f"{path}: the columns {' and '.join(repr(column.name) for column in found)} could "
            f"each be {field}. Choose with --column {field}=NAME, or rename one"
        )
    if field in mapped and not found:
        raise ForeviewError(f"{path} has no column {mapped[field]!r}, only {', '.join(names)}")
    return found[0] if found else None


def pose_fields(names: Sequence[str], mapped: Mapping[str, str], path: Path) -> tuple[str, ...]:
    """A quaternion, which keeps roll, unless there is none or the user mapped the angles."""
    for fields in (ANGLES,) if mapped.keys() & ANGLES else (QUATERNION, ANGLES):
        if all(_candidates(field, names, mapped) for field in fields):
            return fields
    raise ForeviewError(
        f"{path} has neither x, y, z and w nor yaw and pitch among its columns: "
        f"{', '.join(names)}. Map them with --column FIELD=NAME"
    )


def _candidates(field: str, names: Sequence[str], mapped: Mapping[str, str]) -> list[Column]:
    if field in mapped:
        wanted = mapped[field]
        found = [name for name in names if name == wanted]
        found = found or [name for name in names if _plain(name) == _plain(wanted)]
        return [Column(name, _stated_unit(name)) for name in found]
    free = [name for name in names if _plain(name) not in map(_plain, mapped.values())]
    for pattern in _PATTERNS[field]:
        if matches := [(name, m) for name in free if (m := pattern.fullmatch(_plain(name)))]:
            return [Column(name, match.lastgroup) for name, match in matches]
    return []


def _stated_unit(name: str) -> str | None:
    """In a name that we do not know, only a word of its own is a unit: `items` holds no ms."""
    match = re.search(rf"[\W_](?:{_UNIT})[)\]]?$", name.lower())
    return match.lastgroup if match else None


def _plain(name: str) -> str:
    return re.sub(r"[^\w°]|_", "", name.lower())
