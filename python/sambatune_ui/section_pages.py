"""The parts of the pages that show one section: the one in the URL, or else the slowest."""

from typing import Any

from flask import abort, request

from sambatune_ui import charts
from sambatune_ui.blocks import Cell, Facts, Outline, Picture, Table, duration, percent, size
from sambatune_ui.parts import (
    Blocks,
    Part,
    file_link,
    offchip_bytes,
    page_link,
    section_seconds,
    sheet_table,
    slowest_first,
    source_lines,
)
from sambatune_ui.runs import Run


def chosen(run: Run) -> tuple[int, dict[str, Any]]:
    sections = run.report["sections"]
    index = request.args.get("section", type=int)
    if index is None:
        index = slowest_first(run.report)[0]
    if not 0 <= index < len(sections):
        abort(404, f"This run has no section {index}.")
    return index, sections[index]


def summary(run: Run) -> Blocks:
    index, section = chosen(run)
    seconds = section_seconds(run.report, section)
    values = {
        "Predicted time": duration(seconds),
        "Share of the step": percent(seconds, run.report["seconds"]),
        "Calls": section["calls"],
        "PCUs": section["pcus"],
        "PMUs": section["pmus"],
        "Off-chip traffic": size(offchip_bytes(section)),
    }
    for label, other in ("Previous", index - 1), ("Next", index + 1):
        if 0 <= other < len(run.report["sections"]):
            link = page_link(run, (request.view_args or {})["page"], {"section": other})
            values[label] = Cell(run.report["sections"][other]["name"], link=link)
    yield Facts(f"{section['name']} ({section['type']})", values)


def diagnoses(run: Run) -> Blocks:
    index, _ = chosen(run)
    if found := [each["text"] for each in run.insights["Diagnoses"] if each["section_id"] == index]:
        yield Outline("Diagnoses", found)


def stages(run: Run) -> Blocks:
    _, section = chosen(run)
    busiest = sorted(section["stages"], key=lambda stage: -stage["busy_cycles"])
    states = {
        "busy": "busy_cycles",
        "waits for input": "input_stall_cycles",
        "waits for room": "output_stall_cycles",
    }
    series = {state: [stage[key] for stage in busiest] for state, key in states.items()}
    links = []
    for stage in busiest:
        sources = source_lines(section["operators"][index] for index in stage["operators"])
        links.append(page_link(run, "stack", {"source": sources}))
    names = [stage["name"] for stage in busiest]
    yield charts.bars("Busiest stages", "predicted cycles", names, series, links)


def report_table(title: str, name: str, *first: str) -> Part:
    """The part that shows the section's rows of `NAME_report.csv`, with some columns first."""

    def part(run: Run) -> Blocks:
        sheet = run.sheet(f"{name}_report.csv").where("section id", chosen(run)[0])
        yield sheet_table(run, title, name, sheet, first)

    return part


def floor_plan(run: Run) -> Blocks:
    name = f"reports/plots/floorplan.{chosen(run)[1]['name']}.svg"
    run.find(name)
    yield Picture("Units and routes", file_link(run, name))


def congestion(run: Run) -> Blocks:
    links = chosen(run)[1]["links"]
    yield charts.congestion(links)
    keys = ["row", "column", "direction", "streams"]
    rows = [
        [*(link[key] for key in keys), size(link["bytes"]), percent(link["utilization"])]
        for link in links
    ]
    yield Table("Busiest links", "links", [*keys, "traffic", "busy"], rows)
