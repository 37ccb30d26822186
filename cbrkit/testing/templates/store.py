"""A store for cbrkit."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import ClassVar

from pydantic import Field, ValidationInfo, field_validator

from cbrkit import Store
from cbrkit.store import Journal, Step

LOCK_TIMEOUT_SECONDS = 60


class Starter(Store):
    """A directory with one JSON file per step."""

    name: ClassVar[str] = "starter"

    path: Path = Field(Path("learned"), validate_default=True, description="The directory, relative to the config.")

    @field_validator("path")
    @classmethod
    def _make_absolute(cls, path: Path, info: ValidationInfo) -> Path:
        return Path((info.context or {}).get("folder", ""), path).absolute()

    def open(self) -> Journal:
        return DirectoryJournal(self.path)


class DirectoryJournal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, after: int) -> Sequence[Step]:
        steps: list[Step] = []
        while (step_path := self.path / f"{after + len(steps) + 1}.json").exists():
            steps.append(Step.from_json(step_path.read_text(encoding="utf-8")))
        return steps

    def write(self, after: int, decide: Callable[[Sequence[Step]], Step | None]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # An empty SQLite database is a portable lock, which the system releases if the process dies.
        with closing(sqlite3.connect(self.path / "lock", timeout=LOCK_TIMEOUT_SECONDS)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            if step := decide(self.read(after)):
                self._write_step(step)

    def _write_step(self, step: Step) -> None:
        temporary_path = self.path / "step.tmp"
        with temporary_path.open("w", encoding="utf-8") as file:
            file.write(step.to_json())
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(self.path / f"{step.revision}.json")  # atomic, so readers never see a partial step
        if os.name == "posix":  # there, a rename is durable only once its directory is flushed
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
