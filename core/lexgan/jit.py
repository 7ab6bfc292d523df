"""Numba compilation for loops that NumPy cannot vectorise.

Numba invalidates its disk cache only when a function's own source file changes, so a compiled function
must not use a constant or a function from another file. Avoid assignment expressions too: Numba cannot
always infer their types.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import njit


def jit_compile[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call. Calls release the GIL.

    The machine code is cached in `NUMBA_CACHE_DIR`, `__pycache__` or the user's cache directory. If none is
    writable, each process compiles it again: Numba unpickles its cache, so a shared directory is unsafe.
    """
    try:
        return cast(F, njit(cache=True, nogil=True)(function))
    except RuntimeError:  # Numba found no writable cache directory
        return cast(F, njit(nogil=True)(function))
