"""Loops that numba turns into machine code.

A batch often holds one post, and then numpy's cost for each call is far more than the arithmetic.
So the work on each session, window and tile is written as plain loops, and compiled.

A function is compiled at its first call, once for each combination of dtypes and memory layouts,
and the result is kept on disk.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from model import sphere

F = TypeVar("F", bound=Callable[..., Any])
_config: Any = numba.config


def compiled(function: F) -> F:
    """Indexes are checked, as Python checks them."""
    return _compile(function, boundscheck=True)


def vectorised(function: F) -> F:
    """For loops over whole maps. SIMD needs unchecked indexes, and sums in any order."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inlined(function: F) -> F:
    """For a function that compiled code calls. Python still calls it as it is."""
    return register_jitable(boundscheck=True, error_model="numpy")(function)


def _compile(function: F, **options: Any) -> F:
    try:
        return cast(F, numba.njit(function, cache=True, error_model="numpy", **options))
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return cast(F, numba.njit(function, error_model="numpy", **options))


def _cache_folder() -> str:
    """One for each state of this package: numba would miss an edit to a callee in another file."""
    package = Path(__file__).parent
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py"))))
    return str(Path(_config.CACHE_DIR or package / "__pycache__", digest.hexdigest()[:16]))


# Where that folder cannot be written, numba uses the user's cache folder.
_config.CACHE_DIR = _cache_folder()
for _function in (sphere.wrap, sphere.quaternion_angles, sphere.vector_angles):
    inlined(_function)
