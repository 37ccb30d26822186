"""Terminal output. Results go to stdout; progress, notices and errors go to stderr. Control characters are escaped."""

import atexit
import gc
import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

USAGE_ERROR_EXIT_CODE = 2
GC_THRESHOLD = 200_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

type Row = Sequence[object]


def escape_control_characters(text: object) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def print_lines(*lines: object) -> None:
    for line in lines:
        print(escape_control_characters(line))


def print_to_stderr(*lines: object) -> None:
    for line in lines:
        print(escape_control_characters(line), file=sys.stderr)


def print_json(content: object) -> None:
    print(json.dumps(content, indent=2 if sys.stdout.isatty() else None, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Row]) -> None:
    """Print aligned columns, with numbers right-aligned. Nothing is truncated to fit the terminal."""
    from rich.cells import cell_len

    rows = list(rows)
    is_numeric = [
        all(row[index] is None or type(row[index]) in (int, float) for row in rows) for index in range(len(header))
    ]
    lines = [[_escape_cell(_format_cell(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        padded_cells = []
        for cell, width, is_right_aligned in zip(line, widths, is_numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            padded_cells.append(padding + cell if is_right_aligned else cell + padding)
        print("  ".join(padded_cells).rstrip())


def print_csv(header: Sequence[str], rows: Sequence[Row]) -> None:
    from cbrkit.io import write_csv

    buffer = io.StringIO()
    write_csv({name: [row[index] for row in rows] for index, name in enumerate(header)}, buffer)
    print_lines(buffer.getvalue().removesuffix("\n"))


def _format_cell(cell: object) -> str:
    match cell:
        case None:
            return ""
        case float():
            return f"{cell:.6g}" if abs(cell) < 1e5 else f"{cell:.2f}".removesuffix(".00")
        case list() | dict():
            return json.dumps(cell, ensure_ascii=False)
        case _:
            return str(cell)


def _escape_cell(text: str) -> str:
    return escape_control_characters(text).replace("\n", "\\n").replace("\t", " ")


@contextmanager
def _show_progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(label, total=total)
        yield lambda count: progress.advance(task, count)


def run_app(app: Callable[[], object]) -> None:
    """Run a command. A cbrkit error or an OSError exits with status 2 and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # files and pipes get UTF-8, which the readers expect
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    # The imports allocate hundreds of thousands of live objects, which each collection would traverse.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    logger = logging.getLogger("cbrkit")
    if not logger.handlers:
        handler = logging.StreamHandler()
        if not os.environ.get("CBRKIT_VERBOSE"):  # the child loggers carry the operational log
            handler.addFilter(lambda record: record.name == "cbrkit" or record.levelno >= logging.WARNING)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    if sys.stderr.isatty() and "--help" not in sys.argv:
        from cbrkit.core.progress import progress_display

        progress_display.set(_show_progress_bar)
    try:
        app()
    except Exception as error:
        from cbrkit.core import Error

        if not isinstance(error, Error | OSError):
            raise
        print_to_stderr(f"error: {error}")
        sys.exit(USAGE_ERROR_EXIT_CODE)
