"""Reads run folders, whose layout is in docs/tuning.md. Every file is opened through `Run.find`."""

import csv
import functools
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LARGEST_REPORT_BYTES = 256 * 2**20
REPORT = "reports/report.json"


class RunError(Exception):
    """A file of a run cannot be used."""


class MissingFileError(RunError):
    pass


# What reading a file of the wrong shape raises.
DAMAGE = (RunError, ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError)


def describe(error: Exception) -> str:
    if isinstance(error, RunError):
        return str(error)
    return f"a report does not have the expected content ({type(error).__name__}: {error})"


@dataclass(frozen=True)
class Sheet:
    columns: list[str]
    rows: list[dict[str, str]]

    def where(self, column: str, value: object) -> "Sheet":
        return Sheet(self.columns, [row for row in self.rows if row[column] == str(value)])


def unguard(text: str) -> str:
    """Drops the quote that keeps a spreadsheet from running text as a formula."""
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def find(self, name: str) -> Path:
        """A regular file that lies in the run's folder once links are followed."""
        try:
            path = Path(os.path.realpath(self.folder / name, strict=True))
            if path.is_relative_to(self.folder) and path.is_file():
                return path
        except (OSError, ValueError):
            pass
        raise MissingFileError(f"this run has no {name}")

    def files(self) -> dict[str, int]:
        """Sizes in bytes, by name."""
        sizes = {}
        for path in sorted(self.folder.rglob("*")):
            if path.is_file() and not path.is_symlink():
                sizes[path.relative_to(self.folder).as_posix()] = path.stat().st_size
        return sizes

    def text(self, name: str) -> str:
        path = self.find(name)
        if path.stat().st_size > LARGEST_REPORT_BYTES:
            raise RunError(f"{name} is larger than {LARGEST_REPORT_BYTES // 2**20} MiB")
        return path.read_text(encoding="utf-8-sig", errors="replace")

    def json(self, name: str, expected_format: str | None = None) -> dict[str, Any]:
        try:
            content = json.loads(self.text(name))
        except (ValueError, RecursionError) as error:
            raise RunError(f"{name} is not valid JSON: {error}") from error
        if not isinstance(content, dict):
            raise RunError(f"{name} is not a JSON object")
        stamp = content.get("format"), content.get("version")
        if expected_format and stamp != (expected_format, 1):
            raise RunError(f"{name} is not version 1 of {expected_format}")
        return content

    def sheet(self, name: str) -> Sheet:
        name = f"reports/{name}"
        try:
            lines = [line for line in csv.reader(io.StringIO(self.text(name))) if line]
        except csv.Error as error:
            raise RunError(f"{name} is not valid CSV: {error}") from error
        if not lines or any(len(line) != len(lines[0]) for line in lines):
            raise RunError(f"{name} is empty, or has a row of the wrong length")
        columns, *rows = ([unguard(text) for text in line] for line in lines)
        return Sheet(columns, [dict(zip(columns, row, strict=True)) for row in rows])

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        return self.json("run.json", "openrdu-tuning-run")

    @functools.cached_property
    def insights(self) -> dict[str, Any]:
        return self.json("reports/analysis/summary.json")

    @property
    def report(self) -> dict[str, Any]:
        return read_report(self, self.report_stamp())

    @property
    def step_seconds(self) -> float:
        return read_step_seconds(self, self.report_stamp())

    def report_stamp(self) -> tuple[int, int]:
        status = self.find(REPORT).stat()
        return status.st_mtime_ns, status.st_size


# A report takes megabytes, so few are kept. The stamp only serves to make a changed file a miss.
@functools.lru_cache(maxsize=4)
def read_report(run: Run, _stamp: tuple[int, int]) -> dict[str, Any]:
    return run.json(REPORT, "openrdu-report")


@functools.lru_cache(maxsize=4096)
def read_step_seconds(run: Run, _stamp: tuple[int, int]) -> float:
    return float(run.report["seconds"])


def list_runs(directory: Path) -> dict[str, Run]:
    """Links are left out, as they may lead out of the directory; so are names no URL can spell."""
    folders = sorted(directory.resolve().glob("[!.]*/"))
    return {
        folder.name: Run(folder)
        for folder in folders
        if folder.is_dir() and not folder.is_symlink() and folder.name.isprintable()
    }
