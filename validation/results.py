"""Predicted beside measured times, and their errors."""

import csv
import io
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from openrdu.files import write_text


@dataclass(frozen=True)
class Result:
    """A row's times in seconds. `held_out` and `roofline` come from fits that did not see it."""

    id: str
    chip: str
    fold: str
    measured: float
    fitted: float
    held_out: float
    roofline: float

    def error(self, column: str) -> float:
        """In percent of the measured time; positive if the prediction is longer."""
        return float(100 * (getattr(self, column) / self.measured - 1))


@dataclass(frozen=True)
class Errors:
    median: float
    worst: float
    worst_id: str


def folded(results: Iterable[Result], chip: str) -> list[Result]:
    """The chip's rows that take part in its fit, and count for its errors."""
    return [result for result in results if result.chip == chip and result.fold]


def unfolded(results: Iterable[Result], chip: str) -> list[Result]:
    """The chip's rows that no fit sees: other sources, and other kinds of workload."""
    return [result for result in results if result.chip == chip and not result.fold]


def errors_of(results: Sequence[Result], column: str) -> Errors:
    sizes = {result.id: abs(result.error(column)) for result in results}
    worst = max(sizes, key=sizes.__getitem__)
    return Errors(statistics.median(sizes.values()), sizes[worst], worst)


def write_results(path: Path, results: Sequence[Result]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Result.__annotations__)
    for result in results:
        cells = asdict(result).values()
        writer.writerow(f"{cell:.5g}" if isinstance(cell, float) else cell for cell in cells)
    write_text(path, text.getvalue())


def read_results(path: Path) -> list[Result]:
    kinds = Result.__annotations__
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file)
        return [Result(**{name: kind(row[name]) for name, kind in kinds.items()}) for row in rows]
