"""The table, the plot, and the files from which the tools take their fitted chips and errors."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from openrdu.files import atomic_file
from validation.chips import CHIPS, Chip
from validation.predicting import Settings
from validation.results import Ratio, Result, errors_of, graded

_ORIGIN = "Written by `python -m validation`; do not edit."
_COLUMNS = {
    "other_models": "Its model left out",
    "other_sources": "Its source left out",
    "fitted": "The fitted chip",
}
_KINDS = {
    "operators": "single operators",
    "training": "training",
    "inference": "language models' inference",
}


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (titles, *rows)]
    lines.insert(1, "|---" * len(titles) + "|")
    return "\n".join(lines)


def summary(results: Sequence[Result]) -> str:
    def line(chip: str, kind: str, rows: Sequence[Result]) -> list[str]:
        errors = [errors_of(rows, column) for column in _COLUMNS]
        figures = (f"{error.median:.0f} % / {error.worst:.0f} %" for error in errors)
        return [chip or "All", _KINDS.get(kind, "all"), str(len(rows)), *figures]

    groups = [*itertools.product([*CHIPS, ""], _KINDS), ("", "")]
    lines = (line(*group, rows) for group in groups if (rows := graded(results, *group)))
    return _table(["Chip", "Workloads", "Rows", *_COLUMNS.values()], lines)


def _rows(results: Iterable[Result], columns: Sequence[str]) -> str:
    def line(result: Result) -> list[str]:
        cells = [f"{1e3 * getattr(result, c):.5g} ({result.error(c):+.0f} %)" for c in columns]
        return [f"`{result.id}`", f"{1e3 * result.row.seconds:.5g}", *cells]

    return _table(["Row", "Measured", *map(_COLUMNS.__getitem__, columns)], map(line, results))


def page(results: Sequence[Result], ratios: Sequence[Ratio]) -> str:
    parts = [
        "# Predicted against measured times",
        f"{_ORIGIN} The method is in [the manual](../docs/validation.md).",
        "![Predicted against measured times](results.svg)",
        "Each cell has the median and the worst error, in percent of the measured time. "
        "The worst leaves out the outliers.",
        summary(results),
        "## Ratios",
        _table(
            ["Of the times of", "Published", "The fitted chip"],
            ([each.name, f"{each.published:.2f}", f"{each.predicted:.2f}"] for each in ratios),
        ),
        "## Outliers",
        "No fit sees these rows.",
        "\n".join(f"- `{each.id}`: {each.row.outlier}." for each in results if each.row.outlier),
    ]
    for chip in CHIPS:
        parts += [f"## {chip}", "Times are in ms.", _rows(graded(results, chip), list(_COLUMNS))]
    parts += [
        "## Rows of grade C",
        "Too little is known of their set-up for a fit or a threshold; see `measurements.csv`.",
        _rows((each for each in results if each.row.grade == "C"), ["fitted"]),
    ]
    return "\n\n".join(parts) + "\n"


def plot(path: Path, results: Sequence[Result]) -> None:
    figure = Figure(figsize=(4 * len(CHIPS), 4.4), layout="constrained")
    for axes, chip in zip(figure.subplots(1, len(CHIPS)), CHIPS.values(), strict=True):
        rows = graded(results, chip.name)
        times = [each.row.seconds for each in rows]
        styles = (("o", "#0072b2"), ("^", "#e69f00"), ("+", "#777777"))
        for (column, label), (marker, color) in zip(_COLUMNS.items(), styles, strict=True):
            predicted = [getattr(each, column) for each in rows]
            axes.loglog(times, predicted, marker, color=color, markersize=5, label=label)
        ends = [min(times) / 2, max(times) * 2]
        axes.plot(ends, ends, color="black", linewidth=0.6, zorder=0, label="Exact")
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
        f'summary: "{chip.name} under the vendor\'s software, fitted to published times"',
        f"extends: {chip.name}",
        "",
        *(
            f"{key}: {str(value).lower()} # chosen: {meaning}"
            for key, value, meaning in chip.chosen
        ),
        *(f"{p.key}: {settings[p.key]:g} # fitted: {p.meaning}" for p in chip.parameters),
    ]
    return "\n".join(lines) + "\n"


def expected_errors(results: Sequence[Result]) -> str:
    """What `runtime/Arch/Accuracy.cpp` reads."""
    lines = [f"# {_ORIGIN}"]
    for chip in CHIPS.values():
        lines.append(f"{chip.fitted_name}:")
        for kind, words in _KINDS.items():
            if rows := graded(results, chip.name, kind):
                errors = errors_of(rows, "other_models")
                count = f"{len(rows)} published time{'s' if len(rows) > 1 else ''}"
                lines += [
                    f"  {kind}:",
                    f"    workloads: {count} of {words}",
                    f"    median_percent: {errors.median:.1f}",
                    f"    worst_percent: {errors.worst:.1f}",
                ]
    return "\n".join(lines) + "\n"
