"""The contracts of readers and importers."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cbrkit.core import Error, Plugin
from cbrkit.engine import load
from cbrkit.io import Importer, Reader, Reading, Sheet, write_table, write_yaml
from cbrkit.io.writing import WRITERS
from cbrkit.testing.assertions import assert_close, assert_true, check_contract

type Sample = str | bytes | Callable[[Path], object] | None

DEFAULT_SAMPLE = {"code": ["007", "NO", "1e3"], "note": ["a, b", "grün", "x"]}


def check_reader(reader: Reader, sample: Sample = None) -> None:
    """Check that a reader meets its contracts.

    Args:
        reader: The plugin.
        sample: The content of a small file, or a function that writes one to a path. It is optional for the formats
            that cbrkit writes.

    Raises:
        ConformanceError: The reader violates a contract.

    Example:
        >>> check_reader(Reader.model_validate("csv"))
    """
    with _create_sample_file(reader, sample, reader.read) as path:
        with check_contract(reader, "read its sample as columns of one length"):
            sheet = reader.read(path, Reading())
            columns = _list_columns(sheet)
            assert_true(sheet.rows and columns, "it found no rows")
            assert_close({len(column) for column in columns.values()}, {sheet.rows}, "the set of lengths")
            assert_true(path.name in sheet.where(0), "its `origin` does not name the file")
        with check_contract(reader, "read the same each time, and guess no types"):
            assert_close(
                _list_columns(reader.read(path, Reading())), columns if sample else DEFAULT_SAMPLE, "what it read"
            )


def _list_columns(sheet: Sheet) -> dict[str, list[object]]:
    return {name: sheet.values(name) for name in sheet.columns}


def check_importer(importer: Importer, sample: Sample = None) -> None:
    """Check that an importer meets its contracts.

    Args:
        importer: The plugin.
        sample: The content of a small file, or a function that writes one to a path.

    Raises:
        ConformanceError: The importer violates a contract.

    Example:
        >>> sample = "@relation r\\n@attribute x numeric\\n@attribute y {a, b}\\n@data\\n1,a\\n2,b\\n"
        >>> check_importer(Importer.model_validate("arff"), sample)
    """
    with (
        _create_sample_file(importer, sample, importer.convert) as path,
        check_contract(importer, "give a config that loads, also as YAML"),
    ):
        config = importer.convert(path, Reading()).config
        cases = dict(load(config).cases)
        assert_true(cases, "it has no cases")
        config_path = path.with_name("imported.yaml")
        write_yaml(config, config_path)
        assert_true(dict(load(config_path).cases) == cases, "the cases differ")


@contextmanager
def _create_sample_file(plugin: Plugin, sample: Sample, read: Callable[[Path, Reading], object]) -> Iterator[Path]:
    """Yield the path of the sample. Afterwards, check that `read` rejects damaged copies of it."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"sample [1].{plugin.name}")
        with check_contract(plugin, "have a small file under `sample` in `examples`"):
            if callable(sample):
                sample(path)
            elif sample is not None:
                path.write_bytes(sample.encode() if isinstance(sample, str) else sample)
            else:
                assert_true(plugin.name in WRITERS, "it has none")
                write_table(DEFAULT_SAMPLE, path)
            content = path.read_bytes()
        yield path
        with check_contract(plugin, "not modify the file"):
            assert_true(path.read_bytes() == content, "the file changed")
        with check_contract(plugin, "refuse a damaged file with a cbrkit.Error, a ValueError or an OSError"):
            for damaged in (b"", content[: len(content) // 2], content[len(content) // 2 :], bytes(range(256))):
                path.write_bytes(damaged)
                with suppress(Error, ValueError, OSError):
                    read(path, Reading())
