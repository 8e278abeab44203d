"""Which column is which, by the names that people give them."""

import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from training.data.importers.table import Table

QUATERNION, ANGLES = ("x", "y", "z", "w"), ("yaw", "pitch")
VECTOR = ("forward_x", "forward_y", "forward_z")

_HEAD = "(?:head|hmd|headset|camera|cam|view|viewport|pose)?"
_ROTATION = f"{_HEAD}(?:q|quat|quaternion|unitquaternion|rot|rotation|orientation|rotationq)"
_FORWARD = f"{_HEAD}(?:forward|fwd|dir|direction|look|lookdir|lookdirection|view)(?:vec|vector)?"
# Each field's spellings, without case or punctuation. The first pattern that finds a column wins.
_SPELLINGS = {
    "video": ["(?:video|clip|movie|content|asset)(?:id|name|title)?"],
    "viewer": ["(?:viewer|user|participant|subject)(?:id|name|no|number)?|uid", "session(?:id)?"],
    "take": ["take", "session(?:id)?"],
    "t": [
        "(?:playback|media|video|presentation|current)(?:time|timestamp|position)|position|pts",
        "ts|t|time|timestamp|elapsed|elapsedtime|seconds",
        "frame(?:id|index|no|number)?|noframes",
    ],
    **{part: [_ROTATION + part, part] for part in QUATERNION},
    **{part: [_FORWARD + part[-1], part[-1]] for part in VECTOR},
    "yaw": [f"{_HEAD}yaw(?:angle)?", "longitude|lon|azimuth", "u"],
    "pitch": [f"{_HEAD}pitch(?:angle)?", "latitude|lat|elevation", "v"],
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
_ANY = "|".join(spelling for spellings in _SPELLINGS.values() for spelling in spellings)
_KNOWN = re.compile(f"(?:{_ANY}|{_ROTATION}|{_FORWARD})(?:(?:in)?(?:{_UNIT}))?")


class Column(NamedTuple):
    """A column, and what its name says about it."""

    name: str
    unit: str | None
    exact: bool  # whether the name leaves no doubt, as `media_time` does and `time` does not
    depth: int = 0  # how many parts of a dotted name were passed over to know it


def count_known(names: Sequence[str], mapped: Mapping[str, str]) -> int:
    wanted = {_plain(name) for name in mapped.values()}
    spellings = [{_plain(name), _plain(name, name.count("."))} for name in {*names}]
    return sum(bool(both & wanted) or any(map(_KNOWN.fullmatch, both)) for both in spellings)


def find(table: Table, field: str) -> Column | None:
    mapped, names = table.settings.column, table.cells.column_names
    if len(found := candidates(field, names, mapped)) > 1:
        cause = f"the columns {' and '.join(repr(c.name) for c in found)} could each be {field}"
        raise table.error(f"{cause}. Choose one, as in {option(field, found[0].name)}")
    if field in mapped and not found:
        raise table.error(f"it has no column {mapped[field]!r}, only {', '.join(names)}")
    return found[0] if found else None


def require(table: Table, fields: Sequence[str]) -> list[Column]:
    if len(found := [column for field in fields if (column := find(table, field))]) == len(fields):
        return found
    names, words = table.cells.column_names, {f: "time" if f == "t" else f for f in fields}
    lost = [field for field in fields if not find(table, field)]
    alike = {field: name for field in lost for name in names if words[field] in name.lower()}
    remedy = " ".join(map(option, alike, alike.values())) or "--column FIELD=NAME, or a --header"
    lacks = "time (t)" if "t" in fields else "quaternion, direction, or yaw and pitch"
    raise table.error(f"no {lacks} in its {len(names)} columns: {', '.join(names)}. Pass {remedy}")


def pose_fields(table: Table, names: Sequence[str]) -> Sequence[str] | None:
    """What the user mapped, or else the plainest columns; a quaternion first, as it keeps roll."""
    mapped, ranks = table.settings.column, {}
    chosen = [fields for fields in (ANGLES, VECTOR) if mapped.keys() & fields]
    for fields in chosen or (QUATERNION, ANGLES, VECTOR):
        if all(found := [candidates(field, names, mapped) for field in fields]):
            name, _, exact, depth = found[-1][0]
            ranks[fields] = (fields == VECTOR and not exact, name in table.tuples, depth)
    return min(ranks, key=ranks.__getitem__, default=None)


def option(field: str, name: str) -> str:
    return f"--column {shlex.quote(f'{field}={name}')}"


def candidates(field: str, names: Sequence[str], mapped: Mapping[str, str]) -> list[Column]:
    if wanted := mapped.get(field):
        found = [name for name in names if name == wanted]
        found = found or [name for name in names if _plain(name) == _plain(wanted)]
        # In a name that we do not know, only a word of its own is a unit: `items` holds no ms.
        unit = re.search(rf"[\W_](?:{_UNIT})[)\]]?$", found[0].lower()) if found else None
        exact = field != "t" or bool(re.match(_SPELLINGS["t"][0], _plain(wanted)))
        return [Column(name, unit.lastgroup if unit else None, exact) for name in found]
    free = [name for name in names if _plain(name) not in map(_plain, mapped.values())]
    depths = range(max((name.count(".") for name in free), default=0) + 1)
    for depth, spelling in product(depths, _SPELLINGS[field]):
        pattern = re.compile(f"(?:{spelling})(?:(?:in)?(?:{_UNIT}))?")
        matches = [(name, pattern.fullmatch(_plain(name, depth))) for name in free]
        exact = spelling == _SPELLINGS[field][0]
        if columns := [Column(name, m.lastgroup, exact, depth) for name, m in matches if m]:
            return columns
    return []


def _plain(name: str, depth: int = 0) -> str:
    """Without case or punctuation, or the first `depth` parts of a name such as `data.head.yaw`."""
    return re.sub(rf"^(\w+\.(?! )){{0,{depth}}}|[^\w°]|_", "", name.lower())
