"""The pages that show several runs."""

from collections.abc import Mapping

from flask import url_for

from sambatune_ui import charts
from sambatune_ui.blocks import Cell, Chooser, Note, Table, duration, percent
from sambatune_ui.parts import Blocks, headline, page_link, section_link, section_seconds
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


def section_times(run: Run) -> dict[str, Cell]:
    report, times = run.report, {}
    for index, section in enumerate(report["sections"]):
        time = duration(section_seconds(report, section))
        times[section["name"]] = Cell(time.text, time.number, section_link(run, index))
    return times


def comparison(first: Run, second: Run) -> Blocks:
    labels = [f"A: {first.name}", f"B: {second.name}"]
    left, right = (
        headline(run) | {key: run.record[key] for key in ("app", "model_args", "compile_args")}
        for run in (first, second)
    )
    rows = [[key, left[key], right[key]] for key in left]
    rows.insert(1, ["Time of B against A", None, percent(second.step_seconds, first.step_seconds)])
    yield Table("Summary", "summary", ["figure", *labels], rows)

    times = [section_times(first), section_times(second)]

    def seconds(side: Mapping[str, Cell], name: str) -> float:
        return side.get(name, Cell("")).number or 0

    names = sorted(times[0] | times[1], key=lambda name: -max(seconds(t, name) for t in times))
    series = {
        label: [seconds(side, name) * 1e6 for name in names]
        for label, side in zip(labels, times, strict=True)
    }
    yield charts.bars("Slowest sections", "predicted µs per step", names, series, mode="group")
    rows = [[name, *(side.get(name) for side in times)] for name in names]
    yield Table("Sections, matched by name", "sections", ["section", *labels], rows)
