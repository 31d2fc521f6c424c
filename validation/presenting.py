"""The table, the plot, and the files from which the tools take their fitted chips and errors."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from openrdu.files import atomic_file
from validation.chips import CHIPS, Chip
from validation.predicting import Settings
from validation.results import Result, errors_of, folded, unfolded

_ORIGIN = "Written by `python -m validation`; do not edit."
_COLUMNS = {
    "held_out": "Held out",
    "roofline": "Roofline, held out",
    "fitted": "Fitted chip",
}


def _chips_of(results: Iterable[Result]) -> list[Chip]:
    return [CHIPS[name] for name in sorted({result.chip for result in results})]


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (titles, *rows)]
    lines.insert(1, "|---" * len(titles) + "|")
    return "\n".join(lines)


def summary(results: Sequence[Result]) -> str:
    def line(chip: Chip) -> list[str]:
        rows = folded(results, chip.name)
        errors = [errors_of(rows, column) for column in _COLUMNS]
        return [
            f"`{chip.name}`",
            f"{len(rows)} of {chip.workloads}, left out by {chip.left_out_by}",
            *(f"{error.median:.1f} % / {error.worst:.0f} %" for error in errors),
            f"`{errors[0].worst_id}`",
        ]

    titles = ["Chip", "Rows", *_COLUMNS.values(), "Worst held-out row"]
    return _table(titles, map(line, _chips_of(results)))


def _rows(results: Iterable[Result], columns: Sequence[str]) -> str:
    def line(result: Result) -> list[str]:
        cells = [f"{1e3 * getattr(result, c):.5g} ({result.error(c):+.0f} %)" for c in columns]
        return [f"`{result.id}`", f"{1e3 * result.measured:.5g}", *cells]

    return _table(["Row", "Measured", *map(_COLUMNS.__getitem__, columns)], map(line, results))


def page(results: Sequence[Result]) -> str:
    parts = [
        "# Predicted against measured times",
        f"{_ORIGIN} The method is in `docs/validation.md`.",
        "![Predicted against measured times](results.svg)",
        "The median and the worst error, of the measured time:",
        summary(results),
    ]
    for chip in _chips_of(results):
        parts += [
            f"## {chip.name}",
            "Times are in ms. All but the measured ones are predicted.",
            _rows(folded(results, chip.name), list(_COLUMNS)),
        ]
        if others := unfolded(results, chip.name):
            parts += [
                "No fit sees these rows:",
                _rows(others, ["fitted", "roofline"]),
            ]
    return "\n\n".join(parts) + "\n"


def plot(path: Path, results: Sequence[Result]) -> None:
    chips = _chips_of(results)
    figure = Figure(figsize=(4 * len(chips), 4.4), layout="constrained")
    for axes, chip in zip(figure.subplots(1, len(chips), squeeze=False)[0], chips, strict=True):
        rows = folded(results, chip.name)
        others = unfolded(results, chip.name)
        for shown, column, label, style in (
            (rows, "roofline", "roofline, held out", {"marker": "+", "color": "#777777"}),
            (others, "fitted", "never fitted", {"marker": "^", "color": "#e69f00"}),
            (rows, "held_out", "held out", {"marker": "o", "color": "#0072b2"}),
        ):
            points = [each.measured for each in shown], [getattr(each, column) for each in shown]
            axes.loglog(*points, linestyle="", markersize=5, label=label, **style)
        times = [each.measured for each in rows + others]
        ends = [min(times) / 2, max(times) * 2]
        axes.plot(ends, ends, color="black", linewidth=0.6, zorder=0, label="exact")
        axes.set(title=chip.fitted_name, xlabel="Measured (s)", ylabel="Predicted (s)")
        axes.legend(frameon=False)
    # The same results give the same bytes.
    fixed = matplotlib.rc_context({"svg.hashsalt": "openrdu", "svg.fonttype": "none"})
    with fixed, atomic_file(path) as file:
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})


def description(chip: Chip, settings: Settings) -> str:
    lines = [
        f"# {_ORIGIN}",
        "format_version: 1",
        f'summary: "{chip.name}, fitted to published times of {chip.workloads}"',
        f"extends: {chip.name}",
        "",
        *(f"{key}: {value} # fitted: {meaning}" for key, value, meaning in chip.chosen),
        *(f"{p.key}: {settings[p.key]:g} # fitted: {p.meaning}" for p in chip.parameters),
    ]
    return "\n".join(lines) + "\n"


def expected_errors(results: Sequence[Result]) -> str:
    """What `runtime/Arch/Accuracy.cpp` reads."""
    lines = [f"# {_ORIGIN}"]
    for chip in _chips_of(results):
        errors = errors_of(folded(results, chip.name), "held_out")
        others = errors_of(unfolded(results, chip.name), "fitted")
        lines += [
            f"{chip.fitted_name}:",
            f"  workloads: {chip.workloads}",
            f"  median_percent: {errors.median:.1f}",
            f"  worst_percent: {errors.worst:.1f}",
            f"  worst_other_percent: {others.worst:.1f}",
        ]
    return "\n".join(lines) + "\n"
