"""The pages that show several runs."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from flask import request, url_for

from sambatune_ui import cells, charts
from sambatune_ui.blocks import Chooser, Column, Note, Table
from sambatune_ui.cells import Cell
from sambatune_ui.parts import MICROSECONDS, Blocks, headline, page_link, section_of
from sambatune_ui.runs import DAMAGE, MissingFileError, Row, Run, describe
from sambatune_ui.sweep_pages import describe_sweep

STATES = {"success": "success", "failure": "failure", "running": "unfinished"}
SIDES = "A", "B"


def run_row(run: Run) -> Row:
    row = dict.fromkeys(("status", "seconds", "arch", "started", "app", "sweep", "problem"), "")
    row["run"] = run.name
    try:
        record = run.record
        failures = (step["error"] for step in record["steps"] if not step["ok"])
        row |= {"status": STATES[record["status"]], "problem": str(next(failures, ""))}
        row |= {"started": record["started"].replace("T", " "), "app": PurePath(record["app"]).name}
        run.check_whole()
        row["sweep"] = describe_sweep(run)
        row |= {key: str(run.performance[key]) for key in ("seconds", "arch")}
    except DAMAGE as error:
        # A run that has not simulated has no figures.
        if not (row["status"] and isinstance(error, MissingFileError)):
            row |= {"status": "damaged", "problem": describe(error)}
    return row


def chooser(runs: Mapping[str, Run], first: str, second: str) -> Chooser:
    options, chosen = {name: name for name in runs}, {"first": first, "second": second}
    return Chooser("Two runs side by side", url_for("compare"), "Compare", options, chosen)


def run_list(runs: Mapping[str, Run]) -> Blocks:
    if not runs:
        yield Note("No runs", "Run sambatune CONFIG.yaml and reload, or give another --directory.")
        return
    rows = sorted(map(run_row, runs.values()), key=lambda row: (row["started"], row["run"]))[::-1]
    columns = [
        Column("run", "run", link=lambda row: page_link(runs[row["run"]], "overview")),
        Column("status", "status", cells.badge),
        Column("seconds", "predicted RDU time", cells.duration),
        Column("arch", "chip"),
        *(Column(key, key) for key in ("app", "started")),
        Column("sweep", "sweep", link=lambda row: page_link(runs[row["run"]], "sweep")),
        Column("problem", "problem"),
    ]
    yield Table("Newest first", "runs", columns, rows, request.args)
    yield chooser(runs, rows[:2][-1]["run"], rows[0]["run"])


def description(run: Run) -> dict[str, object]:
    arguments = {
        f"{kind}-args": cells.code(shlex.join(run.record[f"{kind}_args"]))
        for kind in ("model", "compile", "run")
    }
    return {**headline(run), "app": run.record["app"], **arguments}


def join(sheets: Iterable[Iterable[Row]], key: str, time: str) -> list[Row]:
    """Matches the rows of two reports by `key`. The largest change comes first."""
    joined: dict[str, dict[str, object]] = {}
    changes: dict[str, float] = {}
    for side, sign, sheet in zip(SIDES, (-1, 1), sheets, strict=True):
        for row in sheet:
            entry = joined.setdefault(row[key], {"name": row[key], "A": "", "B": ""})
            entry |= {side: row[time], f"{side} id": section_of(row)}
            changes[row[key]] = changes.get(row[key], 0) + sign * float(row[time])
    order = sorted(joined, key=lambda name: -abs(changes[name]))
    return [joined[name] | {"change": changes[name]} for name in order]


def change_table(title: str, key: str, runs: Iterable[Run], rows: list[Row]) -> Table:
    def time_column(side: str, run: Run) -> Column:
        def link(row: Row) -> str:
            return page_link(run, "stages", section=row[f"{side} id"])

        return Column(side, side, cells.duration, link)

    columns = [Column("name", key), *map(time_column, SIDES, runs)]
    columns.append(Column("change", "change", cells.change))
    return Table(title, key, columns, rows, request.args)


def obstacle(side: str, run: Run) -> Note | None:
    """Why this run cannot be compared."""
    row = run_row(run)
    if row["seconds"]:
        return None
    state = {"damaged": "is damaged", "failure": "has failed"}.get(row["status"], "has no figures")
    text = row["problem"] or "It has only compiled, or it has not finished"
    link = Cell("Its overview", link=page_link(run, "overview"))
    return Note(f"{side}: {run.name} {state}", f"{text}.", is_problem=True, link=link)


def comparison(*runs: Run) -> Blocks:
    if obstacles := list(filter(None, map(obstacle, SIDES, runs))):
        yield from obstacles
        return
    first, second = (run.performance["seconds"] for run in runs)
    left, right = map(description, runs)
    rows: list[Row] = [{"figure": key, "A": left[key], "B": right[key]} for key in left]
    rows.insert(1, {"figure": "Change", "A": "", "B": cells.change(second - first)})
    columns = [Column("figure", "figure")]
    columns += [Column(side, f"{side}: {run.name}") for side, run in zip(SIDES, runs, strict=True)]
    yield Table("Summary", "summary", columns, rows, request.args)

    lines = join((run.sheet("source_report.csv") for run in runs), "source", "seconds")
    series = {side: [float(row[side] or 0) * MICROSECONDS for row in lines] for side in SIDES}
    names = [row["name"] for row in lines]
    yield charts.bars("Largest changes", "predicted µs per step", names, series, mode="group")
    yield change_table("By source line", "source", runs, lines)
    sections = join((run.sections for run in runs), "label", "measured latency (sec)")
    yield change_table("By section, matched by its operators", "section", runs, sections)
