"""How the sampler's inner code is compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Sums may be reordered, so that they vectorise; infinity keeps its meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
    # Without numba's runtime there is no reference counting, and allocation cannot compile.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast(Function, numba.njit(**_INNER_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a small function into its callers."""
    return cast(Function, numba.njit(forceinline=True, **_INNER_OPTIONS)(function))


def entry_point(function: Function) -> Function:
    """Compile a function for Python to call from any thread, and keep its code on disk."""
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:
        logger.warning(
            "No folder can hold the compiled sampler, so every run compiles it again. "
            "Set NUMBA_CACHE_DIR to a writable folder."
        )
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def source_fingerprint() -> int:
    """Return a number that changes whenever any source of the compiled code does."""
    folder = Path(__file__).parent
    sources = [*sorted(folder.glob("*.py")), folder.parents[1] / "posterior" / "brownian.py"]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    return int.from_bytes(digest.digest()[:7])
