"""Resource limits for input files. Each is far above real use, and input that exceeds it is rejected early."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cbrkit.core import DataError

MEGABYTE = 2**20
MAX_YAML_BYTES = 32 * MEGABYTE
MAX_NESTING_DEPTH = 64
MAX_ALIASED_VALUES = 1_000_000
MAX_CELL_LENGTH = 1_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_ARCHIVE_BYTES = 1024 * MEGABYTE
MAX_ARCHIVE_RATIO = 200
ALWAYS_ALLOWED_ARCHIVE_BYTES = 16 * MEGABYTE
MAX_PARQUET_RATIO = 1000
ALWAYS_ALLOWED_PARQUET_BYTES = 2048 * MEGABYTE
QUERY_TIMEOUT_SECONDS = 120
ALWAYS_ALLOWED_QUERY_ROWS = 1_000_000  # a larger database may return one row for each of its bytes

NESTING_ERROR = f"it is nested more than {MAX_NESTING_DEPTH} levels deep, which is the limit"
CELL_LENGTH_ERROR = f"a cell is longer than the limit of {MAX_CELL_LENGTH:,} characters"


@contextmanager
def open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a ZIP file, after checking that its members are safe to read.

    Args:
        path: The archive.

    Returns:
        A context manager that yields the open archive.

    Raises:
        DataError: The archive is damaged or encrypted, or would expand beyond the limit.

    Example:
        >>> with zipfile.ZipFile("project.zip", "w") as archive:
        ...     archive.writestr("model.xml", "<model/>")
        >>> with open_archive(Path("project.zip")) as archive:
        ...     archive.namelist()
        ['model.xml']
    """
    try:
        with zipfile.ZipFile(path) as archive:
            expanded_size = sum(member.file_size for member in archive.infolist())
            max_size = max(ALWAYS_ALLOWED_ARCHIVE_BYTES, MAX_ARCHIVE_RATIO * path.stat().st_size)
            if expanded_size > min(max_size, MAX_ARCHIVE_BYTES):
                raise DataError(
                    f"{path} would expand to {expanded_size // MEGABYTE:,} MB; the limit is {MAX_ARCHIVE_RATIO} times "
                    f"an archive's own size, and at most {MAX_ARCHIVE_BYTES // MEGABYTE:,} MB"
                )
            for member in archive.infolist():
                # Only these methods decompress incrementally, and so cannot exceed the declared size in memory.
                is_incremental = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                is_encrypted = member.flag_bits & 1
                if is_encrypted or not is_incremental:
                    raise DataError(f"cannot read {path}: it is encrypted, or compressed in an unusual way")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise DataError(f"cannot read {path}: it is damaged, protected or of another format ({error})") from error


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Read one member of an archive.

    Args:
        archive: An archive from `open_archive`.
        member: An item of `archive.infolist()`.

    Returns:
        The content, no larger than the size that the archive declares.

    Example:
        >>> with zipfile.ZipFile("project.zip", "w") as archive:
        ...     archive.writestr("model.xml", "<model/>")
        >>> with open_archive(Path("project.zip")) as archive:
        ...     read_member(archive, archive.getinfo("model.xml"))
        b'<model/>'
    """
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)
