"""The pages that show several runs."""

import shlex
from collections.abc import Mapping
from itertools import zip_longest

from flask import url_for

from sambatune_ui import charts
from sambatune_ui.blocks import Cell, Chooser, Note, Table, duration, percent
from sambatune_ui.parts import (
    Blocks,
    headline,
    page_link,
    section_link,
    section_seconds,
    slowest_first,
    source_lines,
)
from sambatune_ui.runs import DAMAGE, MissingFileError, Run, describe

STATES = {"success": "success", "failure": "failure", "running": "unfinished"}


def run_row(run: Run) -> list[object]:
    name = Cell(run.name, link=page_link(run, "overview"))
    try:
        record = run.record
        try:
            step = duration(run.step_seconds)
        except MissingFileError:
            step = None
        return [name, STATES[record["status"]], step, str(record["started"]), record["app"]]
    except DAMAGE as error:
        return [name, f"damaged: {describe(error)}", None, "", None]


def chooser(runs: Mapping[str, Run], first: str, second: str) -> Chooser:
    chosen = {"first": first, "second": second}
    return Chooser("Two runs side by side", url_for("compare"), "Compare", list(runs), chosen)


def run_list(runs: Mapping[str, Run]) -> Blocks:
    if not runs:
        yield Note("No runs", "The directory is empty. Run sambatune CONFIG.yaml, then reload.")
        return
    rows = sorted(map(run_row, runs.values()), key=lambda row: str(row[3]), reverse=True)
    yield Table("Newest first", "runs", ["run", "status", "predicted step", "started", "app"], rows)
    names = list(runs)
    yield chooser(runs, names[0], names[-1])


def description(run: Run) -> dict[str, object]:
    arguments = {key: shlex.join(run.record[key]) for key in ("model_args", "compile_args")}
    return {**headline(run), "app": run.record["app"], **arguments}


def ranking(run: Run) -> list[tuple[Cell, Cell, str]]:
    """The name, time and source lines of each section, slowest first."""
    report, rows = run.report, []
    for index in slowest_first(report):
        section = report["sections"][index]
        name = Cell(section["name"], link=section_link(run, index))
        time = duration(section_seconds(report, section))
        rows.append((name, time, source_lines(section["operators"])))
    return rows


def comparison(first: Run, second: Run) -> Blocks:
    labels = [f"A: {first.name}", f"B: {second.name}"]
    left, right = description(first), description(second)
    rows = [[key, left[key], right[key]] for key in left]
    rows.insert(1, ["Time of B against A", None, percent(second.step_seconds, first.step_seconds)])
    yield Table("Summary", "summary", ["figure", *labels], rows)

    # By rank, since sections of the same name in two compiles may have nothing in common.
    absent = Cell(""), Cell(""), ""
    pairs = list(zip_longest(ranking(first), ranking(second), fillvalue=absent))
    names = [" | ".join(name.text or "-" for name, _, _ in pair) for pair in pairs]
    series = {
        label: [(pair[side][1].number or 0) * 1e6 for pair in pairs]
        for side, label in enumerate(labels)
    }
    yield charts.bars("Slowest sections", "predicted µs per step", names, series, mode="group")
    columns = [f"{side} {column}" for side in "AB" for column in ("section", "time", "source")]
    yield Table("Sections, slowest first", "sections", columns, [a + b for a, b in pairs])
