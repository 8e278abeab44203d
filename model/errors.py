"""The one error family."""

from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


class ForeviewError(Exception):
    """A fault in what a user gave us. Its message names the cause and is shown as it is."""

    @classmethod
    def invalid(cls, what: str, error: "ValidationError") -> Self:
        field, cause = first_fault(error)
        return cls(f"{what}: {field}: {cause}" if field else f"{what}: {cause}")


def first_fault(error: "ValidationError") -> tuple[str, str]:
    """The field, as in `poses[2].x`, and the cause. The value is left out: it may be anything."""
    faults = error.errors(include_url=False, include_input=False, include_context=False)
    # A misspelled field is also a missing one, and the spelling is the more useful news.
    fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    cause = "Unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
    return path.removeprefix(".")[:100], cause.removeprefix("Value error, ")
