"""The readers for Parquet and Arrow files."""

from pathlib import Path
from typing import Any, ClassVar

from cbrkit.core import DataError
from cbrkit.io import limits
from cbrkit.io.arrays import get_chunks
from cbrkit.io.reader import Reader, Reading
from cbrkit.io.sheet import Sheet


class ParquetReader(Reader):
    """A Parquet file."""

    name: ClassVar[str] = "parquet"

    def read(self, path: Path, reading: Reading) -> Sheet:
        import pyarrow as pa
        from pyarrow import parquet

        max_size = max(limits.ALWAYS_ALLOWED_PARQUET_BYTES, limits.MAX_PARQUET_RATIO * path.stat().st_size)
        try:
            with parquet.ParquetFile(path) as file:
                expanded_size = _estimate_expanded_size(path, file.metadata, max_size)
                if expanded_size <= max_size:
                    return Sheet.of_arrow(str(path), file.read())
        except pa.ArrowException as error:
            raise ValueError(error) from error
        raise DataError(
            f"{path} would expand to {expanded_size // limits.MEGABYTE:,} MB; "
            f"the limit is {limits.MAX_PARQUET_RATIO:,} times its own size, "
            f"and {limits.ALWAYS_ALLOWED_PARQUET_BYTES // limits.MEGABYTE:,} MB is always allowed"
        )


def _estimate_expanded_size(path: Path, metadata: Any, max_size: int) -> int:
    """Return the decoded size in bytes, counting a dictionary-encoded string once for each reference to it."""
    import pyarrow.compute as pc
    from pyarrow import parquet

    size = 0
    text_columns = set()
    for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
        for index in range(row_group.num_columns):
            chunk = row_group.column(index)
            size += chunk.total_uncompressed_size + chunk.num_values * max(8, metadata.schema.column(index).length or 0)
            if chunk.physical_type == "BYTE_ARRAY":
                text_columns.add(chunk.path_in_schema)
    if size > max_size or not text_columns:
        return size
    with parquet.ParquetFile(path, metadata=metadata, read_dictionary=list(text_columns)) as file:
        pending_arrays = [chunk for column in file.read(list(text_columns)).columns for chunk in get_chunks(column)]
    while pending_arrays:
        array = pending_arrays.pop()
        if hasattr(array, "dictionary"):
            size += pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
        elif array.type.num_fields:
            pending_arrays += [array.values] if hasattr(array, "values") else array.flatten()
    return size


class ArrowReader(Reader):
    """An Arrow file, also known as Feather."""

    name: ClassVar[str] = "arrow"

    def read(self, path: Path, reading: Reading) -> Sheet:
        import pyarrow as pa

        try:
            with pa.OSFile(str(path)) as file:
                table = pa.ipc.open_file(file).read_all()
            table.validate(full=True)  # reading does not check the buffers
        except pa.ArrowException as error:
            raise ValueError(error) from error
        return Sheet.of_arrow(str(path), table)
