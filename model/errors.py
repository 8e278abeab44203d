"""The one error family."""

import re
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError

# pydantic puts the name of a union's member, such as `tuple[int, ...]`, into a field's path.
_UNION_MEMBER = re.compile(r"constrained-|tuple\[|(str|int|float)$")


class ForeviewError(Exception):
    """A fault in what a user gave us. Its message names the cause and is shown as it is."""

    @classmethod
    def invalid(cls, what: str, error: "ValidationError") -> Self:
        field, cause = first_fault(error)
        return cls(f"{what}: {field}: {cause}" if field else f"{what}: {cause}")


def first_fault(error: "ValidationError") -> tuple[str, str]:
    """The field, as in `poses[2].x`, and the cause. The value is left out: it may be anything."""
    faults = error.errors(include_url=False, include_input=False, include_context=False)
    # A misspelled field is also a missing one, and the spelling is the more useful news. Of the
    # members of a union, so is the one that got furthest.
    field = faults[0]["loc"][:1]
    fault = max(
        faults, key=lambda f: (f["type"] == "extra_forbidden", f["loc"][:1] == field, len(f["loc"]))
    )
    steps = [s for s in fault["loc"] if isinstance(s, int) or not _UNION_MEMBER.match(s)]
    if fault["type"] == "extra_forbidden":
        steps = [*fault["loc"]]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    cause = "Unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
    return path.removeprefix(".")[:100], cause.removeprefix("Value error, ")
