"""The disk cache of compiled kernels. Any failure of the cache is a cache miss."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_SHARED_SOURCES = (
    "core/jit.py",
    "core/tolerance.py",
    "core/sorting.py",
    "similarity/formulas.py",
    "similarity/kernels/distances.py",
    "similarity/kernels/set_similarity.py",
    "reuse/voting/kernels.py",
)


def list_watched_sources(kernel_path: Path) -> list[Path]:
    """Return the files whose edits invalidate a kernel's cache. It may inline functions from these files only."""
    index_directory = _PACKAGE_DIRECTORY / "index"
    is_in_index = kernel_path.is_relative_to(index_directory)
    local_paths = index_directory.rglob("*.py") if is_in_index else kernel_path.parent.glob("*.py")
    return [*sorted(local_paths), *(_PACKAGE_DIRECTORY / name for name in _SHARED_SOURCES)]


@cache
def _hash_watched_sources(kernel_path: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in list_watched_sources(kernel_path))).hexdigest()


class KernelCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """numba watches only a kernel's own file, but the kernel also contains what it inlines from others."""
        return super()._index_key(signature, codegen), _hash_watched_sources(Path(self._py_func.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Skip numba's import of its whole run-time library and SciPy, which takes a third of a second."""
        try:
            overload = self._load_overload(signature, context)
        except Exception:  # numba does not fsync, so a crash can leave a truncated file; a zip has no source files
            with suppress(Exception):
                self.flush()  # a damaged index would also fail every save
            return None
        # Processes that compile concurrently can leave one signature's entry pointing at another's code.
        return overload if overload is not None and tuple(overload.signature.args) == tuple(signature) else None

    def save_overload(self, signature: Any, overload: Any) -> None:
        with suppress(Exception):  # such as a full disk
            super().save_overload(signature, overload)
