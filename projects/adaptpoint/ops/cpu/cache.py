"""A disk cache for compiled kernels that can be missing, full or damaged and only costs time."""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps


class _ChecksummedEntries(CompileResultCacheImpl):
    """Damaged machine code would load without complaint, and then crash or compute nonsense."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        content = dumps(super().reduce(compiled))
        return zlib.crc32(content), content

    def rebuild(self, context: Any, entry: tuple[int, bytes]) -> Any:
        checksum, content = entry
        if zlib.crc32(content) != checksum:
            raise ValueError("the cached kernel is damaged")
        return super().rebuild(context, pickle.loads(content))


class _ForgivingCache(FunctionCache):
    _impl_class = _ChecksummedEntries

    def load_overload(self, argument_types: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(argument_types, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that save at once can leave the index pointing at each other's entry.
        if compiled is not None and compiled.signature.args != tuple(argument_types):
            return None
        return compiled

    def save_overload(self, argument_types: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that cannot be replaced
            super().save_overload(argument_types, compiled)


def cached_on_disk(dispatcher: Any) -> Any:
    """Give a `numba.njit` function a cache, if any of Numba's cache folders is writable."""
    with suppress(RuntimeError, OSError):
        dispatcher._cache = _ForgivingCache(dispatcher.py_func)
    return dispatcher
