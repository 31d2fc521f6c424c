"""The parts of the pages that show a whole run."""

import shlex

from flask import request

from sambatune_ui import charts
from sambatune_ui.blocks import Cell, Facts, Listing, Note, Outline, Table, duration, percent, size
from sambatune_ui.parts import (
    PHASES,
    Blocks,
    file_link,
    headline,
    microseconds,
    numbers,
    offchip_bytes,
    page_link,
    section_link,
    section_seconds,
    sheet_table,
    slowest_first,
)
from sambatune_ui.runs import Run, Sheet

MOST_LAUNCHES = 5000


def status(run: Run) -> Blocks:
    if run.record["status"] == "running":
        yield Note("Unfinished", "This run is still going, or was killed.", is_problem=True)
    for step in run.record["steps"]:
        if not step["ok"]:
            yield Note(f"Failed: {step['name']}", step["error"], is_problem=True)
            if step["command"]:
                yield Listing("The command that repeats it", step["command"])


def summary(run: Run) -> Blocks:
    yield Facts("Summary", headline(run))


def diagnoses(run: Run) -> Blocks:
    yield Outline("Host against RDU", run.insights["Overview"])
    rows = []
    for diagnosis in run.insights["Diagnoses"]:
        section = diagnosis["section_id"]
        place = Cell("host", link=page_link(run, "host")) if diagnosis["kind"] == "host" else None
        if section is not None:
            place = Cell(f"section {section}", link=section_link(run, section))
        rows.append([diagnosis["kind"].replace("_", " "), place, diagnosis["text"]])
    yield Table("Diagnoses", "diagnoses", ["kind", "where", "finding"], rows)


def advice(run: Run) -> Blocks:
    costs = {"changes_numerics": "changes the numerics", "needs_more_chips": "needs more chips"}
    entries = [*run.insights["Advice"], *run.insights.get("Replacements", [])]
    rows = [
        [
            " in place of ".join(
                shlex.join(entry[key]) for key in ("flags", "replaces") if entry.get(key)
            ),
            duration(entry["seconds_after"]),
            percent(entry["seconds_before"] - entry["seconds_after"], entry["seconds_before"]),
            entry["why"],
            ", ".join(text for key, text in costs.items() if entry[key]),
        ]
        for entry in sorted(entries, key=lambda entry: entry["seconds_after"])
    ]
    if rows:
        yield Table("Advice", "advice", ["flags", "predicted step", "saves", "why", "cost"], rows)
    else:
        yield Note("Advice", "This run lists no flags that make it faster.")


def slowest_sections(run: Run) -> Blocks:
    report = run.report
    order = slowest_first(report)
    sections = [report["sections"][index] for index in order]
    series = {
        phase: [microseconds(report, section[key]) for section in sections]
        for phase, key in PHASES.items()
    }
    names = [section["name"] for section in sections]
    links = [section_link(run, index) for index in order[: charts.MOST_BARS]]
    yield charts.bars("Slowest sections", "predicted µs per step", names, series, links)


def configuration(run: Run) -> Blocks:
    yield Listing("Configuration", run.text("test_lists/config.yaml"))


def host(run: Run) -> Blocks:
    sheet = run.sheet("snprof/summary.csv")
    rows = [row for row in sheet.rows if row["Breakdown"] != "TOTAL"]
    names = [row["Breakdown"] for row in rows]
    shares = {"share": numbers(rows, "Percentage")}
    yield charts.bars("Host and device", "% of a step", names, shares)
    yield sheet_table(run, "Breakdown", "breakdown", sheet)


def host_insights(run: Run) -> Blocks:
    yield Outline("Diagnoses", run.insights["Host"])


def section_table(run: Run) -> Blocks:
    first = ["section name", "measured latency (sec)", "bound by", "source", "O/E ratio"]
    yield sheet_table(run, "Section report", "sections", run.sheet("section_report.csv"), first)


def section_insights(run: Run) -> Blocks:
    yield Outline("The slowest sections in words", run.insights["RDU"][:3])


def roofline(run: Run) -> Blocks:
    report = run.report
    points = [
        charts.Point(
            section["name"],
            section["flops"] / offchip_bytes(section),
            section["flops"] / section_seconds(report, section),
            section_link(run, index),
        )
        for index, section in enumerate(report["sections"])
        if section["flops"] and offchip_bytes(section)
    ]
    peaks = report["peak_flops_per_second"], report["peak_offchip_bytes_per_second"]
    yield charts.roofline(points, *peaks)
    rows = [[Cell(point.name, link=point.link), point.x, point.y / 1e12] for point in points]
    title = "Sections that have contractions and off-chip traffic"
    yield Table(title, "points", ["section", "FLOP per byte", "predicted TFLOP/s"], rows)


def timeline(run: Run) -> Blocks:
    report = run.report
    launches = report["launches"]
    spans = []
    for launch in launches[:MOST_LAUNCHES]:
        name = report["sections"][launch["section"]]["name"]
        link = section_link(run, launch["section"])
        # Backwards from the end, so that the phases have the colours of the other charts.
        start = launch["start_cycle"] + sum(launch[key] for key in PHASES.values())
        for phase, key in PHASES.items():
            start -= launch[key]
            times = microseconds(report, start), microseconds(report, launch[key])
            spans.append(charts.Span(name, phase, *times, link))
    title = "The launches of one step"
    if len(launches) > MOST_LAUNCHES:
        title += f" (the first {MOST_LAUNCHES} of {len(launches)})"
    yield charts.timeline(title, spans)


def trace(run: Run) -> Blocks:
    name = "reports/rdu_chrome_tracing_report.json"
    run.find(name)
    yield Facts("Firings of stages", {"For Perfetto": Cell("trace", link=file_link(run, name))})


def stack(run: Run) -> Blocks:
    sheet = run.sheet("stack_report.csv")
    title = "From section to source line"
    if source := request.args.get("source"):
        title = f"What became of {source}"
        lines = source.split("; ")
        sheet = Sheet(sheet.columns, [row for row in sheet.rows if row["source"] in lines])
    yield sheet_table(run, title, "stack", sheet)


def sweep(run: Run) -> Blocks:
    sheet = run.sheet("sweep.csv")
    parameters = sheet.columns[: sheet.columns.index("seconds")]
    for best in sheet.where("best", "yes").rows:
        yield Facts("Best point", {key: best[key] for key in [*parameters, "samples_per_second"]})
    rows = sheet.where("error", "").rows
    names = [", ".join(row[key] for key in parameters) for row in rows]
    rates = {"rate": numbers(rows, "samples_per_second")}
    yield charts.bars(f"By {', '.join(parameters)}", "predicted samples/s", names, rates)
    yield sheet_table(run, "Points", "sweep", sheet)


def files(run: Run) -> Blocks:
    rows = [
        [Cell(name, link=file_link(run, name)), size(byte_count)]
        for name, byte_count in run.files().items()
    ]
    yield Table("Reports and logs", "files", ["file", "size"], rows)
