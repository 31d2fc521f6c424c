"""The parts of the pages that show one section: the one in the URL, or else the slowest."""

from collections.abc import Mapping
from typing import Any

from flask import abort, g, request

from sambatune_ui import cells, charts
from sambatune_ui.blocks import Chooser, Excerpt, Findings, Layer, Note, Picture
from sambatune_ui.cells import Cell
from sambatune_ui.parts import (
    Blocks,
    Part,
    diagnosis_finding,
    explanation,
    file_link,
    listed,
    numbers,
    page_link,
    report_table,
    section_title,
)
from sambatune_ui.runs import MissingFileError, Row, Run

MOST_EXCERPTS = 3
STALLS = {"STALL_RD0": "waits for input", "STALL_WR0": "waits for room"}


def chosen(run: Run) -> Row:
    """The section's row of the section report."""
    wanted = request.args.get("section")
    if not wanted and not run.sections:
        raise MissingFileError("this run has no section, since its model computes nothing")
    found = (row for row in run.sections if not wanted or row["section_id"] == wanted)
    return next(found, None) or abort(404, f"This run has no section {wanted}.")


def details(run: Run) -> Mapping[str, Any]:
    if "details" not in g:
        g.details = run.hypersection(int(chosen(run)["section_id"]))
    found: Mapping[str, Any] = g.details
    return found


def stage_rows(run: Run) -> list[Row]:
    """The section's stages without its buffers, busiest first."""
    rows = [row for row in details(run)["stage"] if row["stage id"] >= 0]
    return sorted(rows, key=lambda row: -row["latency (cycles)"])


def source_link(run: Run, stage: Row) -> str:
    return page_link(run, "stack", section=stage["section id"], stage=stage["stage id"])


def summary(run: Run) -> Blocks:
    section = chosen(run)
    values = {
        "Type": section["section type"],
        "Predicted time": cells.duration(section["measured latency (sec)"]),
        "Its expected error": Cell(run.expected_error, style="remark"),
        "Of the RDU's time": cells.share(section["percent of step"]),
        "Calls": section["calls"],
        "PCUs in use": cells.share(section["measured PCU utilization"]),
        "PMUs in use": cells.share(section["measured PMU utilization"]),
        "Off-chip traffic": cells.size(section["off-chip bytes"]),
    }
    options = {
        row["section_id"]: f"{float(row['percent of step']):.1f}% {section_title(row)}"
        for row in run.sections
    }
    link = page_link(run, (request.view_args or {})["page"])
    menu = {"section": section["section_id"]}
    yield Chooser(section_title(section), link, "Show", options, menu, values)


def diagnoses(run: Run) -> Blocks:
    if found := details(run)["diagnoses"]:
        yield Findings("Diagnoses", "diagnoses", [diagnosis_finding(run, each) for each in found])


def gap(run: Run) -> Blocks:
    yield from explanation(run, chosen(run)["section_id"], "section")


def stages(run: Run) -> Blocks:
    rows = stage_rows(run)
    stalls = {(row["stage id"], row["kind"]): row["value"] for row in details(run)["stalls"]}
    series = {"busy": numbers(rows, "latency (cycles)")}
    for kind, label in STALLS.items():
        series[label] = [stalls[row["stage id"], kind] for row in rows]
    links = [source_link(run, row) for row in rows]
    names = [row["stage name"] for row in rows]
    caption = "Click a bar for the stage's source line."
    yield charts.bars("Busiest stages", "predicted cycles", names, series, links, caption)

    main = {
        "stage name": "stage",
        "stage depth": "depth",
        "latency (cycles)": "busy cycles",
        "percent of section": "busy",
        "units": "units",
        "firings": "firings",
        "limit": "limit",
        "nodes (NodeName)": "operators",
        "source": "source",
    }
    yield report_table(run, "Stage report", "stage", rows, main)


def stalls(run: Run) -> Blocks:
    rows = [{**row, "cause": STALLS[row["kind"]]} for row in details(run)["stalls"] if row["value"]]
    rows.sort(key=lambda row: -row["value"])
    main = {
        "unit_name": "stage",
        "cause": "cause",
        "value": "cycles",
        "stall percent": "of the execution",
    }
    yield report_table(run, "Stalls", "stalls", rows, main)


def section_report(title: str, name: str, *main: str) -> Part:
    """The part that shows the section's rows of `NAME_report.csv`."""

    def part(run: Run) -> Blocks:
        yield report_table(run, title, name, details(run)[name], {key: key for key in main})

    return part


def firings(run: Run) -> Blocks:
    rows = sorted(stage_rows(run), key=lambda row: row["stage id"])
    names = [row["stage name"] for row in rows]
    links = [source_link(run, row) for row in rows]
    # Two shades tell a firing from the next.
    kinds = "odd firings", "even firings"
    counts = [0] * len(rows)
    spans = []
    for stage, start, length in details(run)["firings"]:
        spans.append(
            charts.Span(names[stage], kinds[counts[stage] % 2], start, length, links[stage])
        )
        counts[stage] += 1
    per_call = sum(row["firings"] for row in rows) // max(1, int(chosen(run)["calls"]))
    caption = "The gaps are stalls."
    if len(spans) < per_call:
        caption += f" These are the first {len(spans)} of {per_call} firings."
    title = f"The stages of {details(run)['name']}, in its first call"
    yield charts.timeline(title, names, kinds, spans, caption, charts.SHADES)


def floor_plan(run: Run) -> Blocks:
    name = f"reports/plots/floorplan.{chosen(run)['section name']}.svg"
    run.find(name)
    yield Picture("Which stage has which units and routes", file_link(run, name))


def heat_map(run: Run) -> Blocks:
    """Older runs record only the links."""
    stages = {row["stage id"]: row for row in stage_rows(run)}

    def describe(ids: list[int]) -> str:
        parts = (stages[each] for each in ids)
        return "; ".join(f"{x['stage name']} {x['nodes (NodeName)']}".strip() for x in parts)

    links = {each: source_link(run, row) for each, row in stages.items()}
    units = [
        charts.Unit(row, column, kind, percent, describe(ids), links[ids[0]])
        for row, column, kind, percent, ids in details(run).get("units", ())
    ]
    yield charts.heat_map(details(run)["mesh"], units, details(run)["links"])


def source_text(run: Run) -> Blocks:
    """The lines that the URL names, or those of its stage, or else the section's busiest."""
    sources = request.args.get("source", chosen(run)["source"])
    for row in stage_rows(run):
        if str(row["stage id"]) == request.args.get("stage"):
            sources = row["source"] or sources
    if not sources:
        kinds = ", ".join(dict.fromkeys(row["op_type"] for row in details(run)["stack"]))
        why = "The compiler made these operators, or the model's file records no lines"
        yield Note("No line of Python", f"{why}: {kinds}.")
    for source in listed(sources)[:MOST_EXCERPTS]:
        rows = [row for row in details(run)["stack"] if row["source"] == source]
        operators = ", ".join(dict.fromkeys(row["op_type"] for row in rows))
        title = f"{source}: {operators}"
        excerpt = run.excerpts.get(source)
        if excerpt and "/torch/" in excerpt["file"]:
            modules = ", ".join(dict.fromkeys(filter(None, (row["module"] for row in rows))))
            why = "The model runs only PyTorch's own code here, so look for where you made"
            yield Note(title, f"{why} the module {modules or 'itself'}.")
        elif excerpt:
            place = excerpt["first_line"], excerpt["line"]
            yield Excerpt(title, excerpt["file"], excerpt["lines"], *map(int, place))
        else:
            yield Note(title, "sambatune did not find this file, so its text is not recorded.")


def layers(run: Run) -> Blocks:
    for number, layer in enumerate(details(run)["layers"], 1):
        yield Layer(f"{number}. {layer['name']}", dict(layer["figures"]), layer["ir"])
