"""A msgspec type's twin in pydantic.

msgspec reads a post in a quarter of the time. pydantic is what FastAPI documents, and it words a
fault better. A schema is written for the first, and the second's is derived from it.
"""

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import NODEFAULT, Meta, Struct, structs
from pydantic import ConfigDict, Field, create_model

_STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
_META = ("ge", "le", "min_length", "max_length", "description")


def twin(hint: Any, **config: Any) -> Any:
    if isinstance(hint, Meta):
        return Field(**{key: value for key in _META if (value := getattr(hint, key)) is not None})
    if (origin := get_origin(hint)) and origin is not Literal:
        generic: Any = Union if origin is UnionType else origin
        return generic[tuple(map(twin, get_args(hint)))]
    if not origin and isinstance(hint, type) and issubclass(hint, Struct):
        fields: dict[str, Any] = {
            field.name: (twin(field.type), ... if field.default is NODEFAULT else field.default)
            for field in structs.fields(hint)
        }
        settings: Any = _STRICT | config
        return create_model(hint.__name__, __doc__=hint.__doc__, __config__=settings, **fields)
    return hint
