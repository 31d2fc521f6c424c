"""Reads run folders (docs/reference/tuning-reports.md). `Run.find` opens every file."""

import csv
import functools
import io
import json
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LARGEST_REPORT_BYTES = 256 * 2**20

Row = Mapping[str, Any]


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


def unguard(text: str) -> str:
    """Drops the quote that keeps a spreadsheet from running text as a formula."""
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


@dataclass(frozen=True)
class Run:
    """A run's folder. The object, and so all that it caches, lasts for one request."""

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
        for parent, folders, names in os.walk(self.folder):
            folders.sort()
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(self.folder).parts)
            for name in sorted(names):
                status = os.lstat(f"{parent}/{name}")
                if stat.S_ISREG(status.st_mode):
                    sizes[prefix + name] = status.st_size
        return sizes

    def check_whole(self) -> None:
        """Raises if a report is no longer as the run left it, as after half a copy."""
        for name in self.record["file_sizes"]:
            self._check_size(name)

    def _check_size(self, name: str) -> None:
        if (written := self.record["file_sizes"].get(name)) is None:
            return
        try:
            found = self.find(name).stat().st_size
        except MissingFileError:
            raise RunError(f"{name} is missing") from None
        if found != written:
            raise RunError(f"{name} has {found} bytes, but the run wrote {written}")

    def text(self, name: str) -> str:
        if name.startswith("reports/"):
            self._check_size(name)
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
            cure = "; upgrade OpenRDU" if stamp[0] == expected_format and stamp[1] else ""
            raise RunError(f"{name} is not version 1 of {expected_format}{cure}")
        return content

    def sheet(self, name: str) -> list[Row]:
        name = f"reports/{name}"
        try:
            lines = [line for line in csv.reader(io.StringIO(self.text(name))) if line]
        except csv.Error as error:
            raise RunError(f"{name} is not valid CSV: {error}") from error
        if not lines or any(len(line) != len(lines[0]) for line in lines):
            raise RunError(f"{name} is empty, or has a row of the wrong length")
        columns = [unguard(text) for text in lines[0]]
        return [dict(zip(columns, map(unguard, line), strict=True)) for line in lines[1:]]

    def rows_of(self, section_id: str, name: str) -> list[Row]:
        """One section's rows of a sheet, without that column."""
        rows = (dict(row) for row in self.sheet(name))
        return [row for row in rows if row.pop("section id") == section_id]

    def hypersection(self, section_id: object) -> dict[str, Any]:
        return self.json(f"reports/hypersections/{section_id}.json", "openrdu-hypersection")

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        return self.json("run.json", "openrdu-tuning-run")

    @functools.cached_property
    def performance(self) -> dict[str, Any]:
        return self.json("reports/runtime_perf_info.json", "openrdu-performance")

    @property
    def expected_error(self) -> str:
        """The error of the predicted times. Older runs have it in `report.json`, or nowhere."""
        has_it = "expected_error" in self.performance
        holder = self.performance if has_it else self.json("reports/report.json")
        return str(holder.get("expected_error", {}).get("text", "not recorded"))

    def has_step(self, name: str) -> bool:
        return any(step["name"] == name for step in self.record["steps"])

    @functools.cached_property
    def insights(self) -> dict[str, Any]:
        return self.json("reports/analysis/summary.json")

    @functools.cached_property
    def sections(self) -> list[Row]:
        """The rows of the section report, slowest first."""
        rows = self.sheet("section_report.csv")
        if len(rows) != self.performance["sections"]:
            raise RunError("reports/section_report.csv lacks some of the sections")
        return sorted(rows, key=lambda row: -float(row["measured latency (sec)"]))

    @functools.cached_property
    def sections_with_source(self) -> set[str]:
        return {row["section_id"] for row in self.sections if row["source"]}

    @functools.cached_property
    def excerpts(self) -> dict[str, Row]:
        """By `file.py:line`."""
        listed = self.json("reports/sources.json", "openrdu-excerpts")["excerpts"]
        return {excerpt["source"]: excerpt for excerpt in listed}


def is_run(folder: Path) -> bool:
    return (folder / "run.json").is_file()


def list_runs(directory: Path) -> dict[str, Run]:
    """The runs by name, without links, which may lead elsewhere, and names no URL can spell."""
    directory = directory.resolve()
    folders = [directory] if is_run(directory) else sorted(directory.glob("[!.]*/"))
    return {
        folder.name: Run(folder)
        for folder in folders
        if folder.is_dir() and not folder.is_symlink() and folder.name.isprintable()
    }
