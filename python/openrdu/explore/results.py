"""The front of a study, its table and its chips."""

import csv
import functools
import io
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from openrdu._native import format_joules, format_seconds
from openrdu.explore.points import Point
from openrdu.explore.study import FIGURES, Study
from openrdu.files import write_text

_FRONT_LISTED = 12


def format_figure(name: str, value: float) -> str:
    if name in ("seconds", "joules"):
        return format_seconds(value) if name == "seconds" else format_joules(value)
    return f"{value:.0f} {'mm²' if name == 'area_mm2' else 'W'}"


def describe(point: Point) -> str:
    settings = " ".join(f"{name}={value}" for name, value in point.settings.items())
    figures = point.figures
    outcome = (
        f"failed: {point.error.splitlines()[0]}"
        if point.error
        else ", ".join(format_figure(name, figures[name]) for name in FIGURES)
    )
    return f"{outcome}  {settings}".rstrip()


def _is_no_worse(one: list[float], other: list[float]) -> bool:
    return all(map(float.__le__, one, other))


@dataclass(frozen=True)
class Findings:
    study: Study
    start: Point
    """The study's chip as it is."""
    points: list[Point]
    importances: dict[str, dict[str, float]]
    earlier: list[Point]
    """All that earlier runs measured, whether they still apply or not."""

    def _is_allowed(self, point: Point) -> bool:
        return bool(point.measurements) and not point.excess(self.study.limits)

    def _objectives(self, point: Point) -> list[float]:
        return [point.figures[name] for name in self.study.minimize]

    @functools.cached_property
    def front(self) -> list[Point]:
        """The points within the limits that no other point dominates in the objectives."""
        best: list[tuple[list[float], Point]] = []
        for point in sorted(filter(self._is_allowed, self.points), key=self._objectives):
            own = self._objectives(point)
            if not any(other != own and _is_no_worse(other, own) for other, _ in best):
                best.append((own, point))
        return [point for _, point in best]

    @property
    def remarks(self) -> list[str]:
        """What a reader of the front alone would miss."""
        study, found = self.study, []
        if self.front and self._is_allowed(self.start):
            start = self._objectives(self.start)
            if all(_is_no_worse(start, self._objectives(point)) for point in self.front):
                found.append(f"No point is better than {study.arch} as it is.")
        measured = [point for point in self.points if point.measurements]
        for name in (each.name for each in study.variables):
            alike = defaultdict(list)
            for point in measured:
                others = (item for item in point.settings.items() if item[0] != name)
                alike[frozenset(others)].append(point.figures["seconds"])
            groups = [times for times in alike.values() if len(times) > 1]
            if groups and all(len(set(times)) == 1 for times in groups):
                found.append(f"Where only {name} differs, the time is the same.")
        return found

    def explain_empty_front(self) -> str:
        if self.points and all(point.error for point in self.points):
            return f"every point failed, the first with: {self.points[0].error}"
        limits = ", ".join(f"{name}: {most:g}" for name, most in self.study.limits.items())
        return f"no point keeps the limits ({limits}); raise them, or vary other values"


def chip_path(point: Point) -> str:
    return f"chips/{point.name}.yaml"


def write_chips(findings: Findings, folder: Path) -> None:
    for point in findings.front:
        write_text(folder / chip_path(point), point.chip_file())
    # The file of a chip that has left the front is removed, unless the user has edited it.
    for point in findings.earlier:
        path = folder / chip_path(point)
        is_stale = point not in findings.front and path.is_file()
        if is_stale and path.read_bytes() == point.chip_file().encode():
            path.unlink()


def _as_text(value: object) -> object:
    """A spreadsheet would run some texts as formulas."""
    runs = isinstance(value, str) and re.match(r"\s*[-+=@]|[\t\r]", value)
    is_plain = isinstance(value, str) and re.fullmatch(r"-?[\d.]+|--?[a-z][a-z0-9-]*", value)
    return f"'{value}" if runs and not is_plain else value


def write_table(findings: Findings, path: Path) -> None:
    study = findings.study
    details = [(name, key) for name in study.workloads for key in ("seconds", "joules", "bound_by")]
    on_front = {point.name for point in findings.front}
    main = FIGURES[:3]
    rows: list[list[object]] = [
        [
            *(each.name for each in study.variables),
            *(*main, "on_front", "chip_file", "error", "peak_watts"),
            *(f"{name}.{key}" for name, key in details),
        ]
    ]
    for point in findings.points:
        figures = point.figures
        rows.append(
            [
                *(point.settings[each.name] for each in study.variables),
                *map(figures.get, main),
                *(("true", chip_path(point)) if point.name in on_front else ("false", "")),
                point.error,
                figures.get("peak_watts"),
                *(getattr(point.measurements.get(name), key, "") for name, key in details),
            ]
        )
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    write_text(path, text.getvalue())


def summarize(findings: Findings) -> str:
    front, failed = findings.front, sum(bool(point.error) for point in findings.points)
    lines = [
        f"Of {len(findings.points)} points, {len(front)} are on the front, and {failed} failed. "
        "All figures are estimates.",
        f"{findings.study.arch + ' as it is':<27} {describe(findings.start)}",
    ]
    shown = min(len(front), _FRONT_LISTED)
    for index in range(shown):
        point = front[index * (len(front) - 1) // max(shown - 1, 1)]
        lines.append(f"{chip_path(point):<27} {describe(point)}")
    return "\n".join([*lines, *findings.remarks])
