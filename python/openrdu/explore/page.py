"""Writes `report.html`, which holds all that it needs."""

import html
import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from openrdu import pages
from openrdu.explore.points import Point
from openrdu.explore.results import Findings, chip_path, format_figure
from openrdu.explore.study import FIGURES
from openrdu.pages import Chart, axis

_TITLES = {
    "seconds": "Time (s)",
    "joules": "Energy (J)",
    "area_mm2": "Area (mm²)",
    "peak_watts": "Peak power (W)",
}
_DESIGNS_DRAWN = 40


def _label(text: str) -> str:
    """Plotly reads some HTML tags in labels."""
    return html.escape(text, quote=False)


def _scatter(name: str, points: Sequence[Point], x: str, y: str, marker: Chart) -> Chart:
    return {
        "name": _label(name),
        "mode": "markers",
        "marker": marker,
        "x": [point.figures[x] for point in points],
        "y": [point.figures[y] for point in points],
        "hoverinfo": "text",
        "text": [
            "<br>".join(
                [
                    point.name if point.settings else _label(name),
                    *(format_figure(key, point.figures[key]) for key in FIGURES),
                    *(_label(f"{key} = {value}") for key, value in point.settings.items()),
                ]
            )
            for point in points
        ],
    }


def _fronts(findings: Findings) -> list[Chart]:
    """A chart for each pair of objectives. A single objective is drawn against area, or time."""
    study = findings.study
    objectives = list(dict.fromkeys([*study.minimize, "area_mm2", "seconds"]))
    on_front = {point.name for point in findings.front}
    rest = [each for each in findings.points if each.measurements and each.name not in on_front]
    groups: list[tuple[str, list[Point], Chart]] = [
        ("Over a limit", [p for p in rest if p.excess(study.limits)], {"color": "#e0b0a8"}),
        ("Beaten", [p for p in rest if not p.excess(study.limits)], {"color": "#b8c0c8"}),
        ("The front", findings.front, {"color": "#0b62c4", "size": 10}),
        (
            f"{study.arch} as it is",
            [findings.start] if findings.start.measurements else [],
            {"color": "#d9730d", "size": 15, "symbol": "star"},
        ),
    ]
    return [
        {
            "data": [_scatter(name, some, x, y, marker) for name, some, marker in groups if some],
            "layout": {
                "xaxis": axis(_TITLES[x], type="log", exponentformat="SI"),
                "yaxis": axis(_TITLES[y], type="log", exponentformat="SI"),
            },
        }
        for x, y in itertools.combinations(objectives[: max(2, len(study.minimize))], 2)
    ]


def _bars(title: str, groups: dict[str, dict[str, float]], mode: str) -> Chart:
    """A bar for each key of the groups, and a colour for each group."""
    return {
        "data": [
            {
                "type": "bar",
                "orientation": "h",
                "name": name,
                "y": list(map(_label, values)),
                "x": list(values.values()),
            }
            for name, values in groups.items()
        ],
        "layout": {
            "barmode": mode,
            "height": 170 + 24 * max(map(len, groups.values()), default=0),
            "xaxis": axis(title, exponentformat="SI"),
            "yaxis": axis("", autorange="reversed", type="category"),
        },
    }


def _energy_of(point: Point) -> dict[str, float]:
    """The point's `joules` by part of the chip, from each part's mean share in the workloads."""
    parts: dict[str, float] = defaultdict(float)
    for each in point.measurements.values():
        for part, joules in each.energy.items():
            share = joules / each.joules if joules else 0
            parts[part] += share * point.figures["joules"] / len(point.measurements)
    return parts


def _by_part(designs: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    parts = dict.fromkeys(part for each in designs.values() for part in each)
    return {part: {name: each.get(part, 0) for name, each in designs.items()} for part in parts}


def write(findings: Findings, path: Path) -> None:
    start, front = findings.start, findings.front
    designs = {findings.study.arch: start} if start.measurements else {}
    designs |= {each.name: each for each in front[:: len(front) // _DESIGNS_DRAWN + 1]}
    areas = _by_part({name: point.cost["area"] for name, point in designs.items()})
    energies = _by_part({name: _energy_of(point) for name, point in designs.items()})
    pages.write(
        path,
        "explore/report.html.jinja",
        title=f"{findings.study.name}: chips around {findings.study.arch}",
        chip_path=chip_path,
        format_figure=format_figure,
        titles=_TITLES,
        findings=findings,
        study=findings.study,
        failed=[point for point in findings.points if point.error],
        fronts=_fronts(findings),
        importance=_bars("Share of the effect", findings.importances, "group"),
        parts=[
            _bars(_TITLES["area_mm2"], areas, "stack"),
            _bars(_TITLES["joules"], energies, "stack"),
        ],
    )
