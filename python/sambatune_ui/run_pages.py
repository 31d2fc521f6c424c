"""The parts of the pages that show a whole run."""

import collections
import shlex

from flask import request

from sambatune_ui import cells, charts
from sambatune_ui.blocks import Column, Facts, Finding, Findings, Listing, Note, Table
from sambatune_ui.cells import Cell
from sambatune_ui.parts import (
    MICROSECONDS,
    OF_RDU,
    OF_STEP,
    Blocks,
    diagnosis_finding,
    explanation,
    file_link,
    gap_chart,
    headline,
    numbers,
    operators_in,
    page_link,
    report_table,
    section_links,
    section_title,
)
from sambatune_ui.runs import Row, Run

MOST_DIAGNOSES = 3
MOST_LAUNCHES = 5000
# Of a launch, in order.
PHASES = ("dispatch", "program load", "argument load", "execution")
STEP_PARTS = {
    "TOTAL": "The whole step: the sum of the others",
    "SAMBA": "The app's Python, with that of sambaflow, on the computer that ran sambatune",
    "PYTHON TO C": "Handing the inputs from Python to the runtime",
    "CONV FUNC": "Converting inputs to the types that were compiled",
    "XFER": "Inputs and outputs crossing PCIe; predicted",
    "RUN SETUP": "Dispatching each launch, and loading its section's program; predicted",
    "ARGINS": "Loading each launch's arguments, which are its tensors' addresses; predicted",
    "RUN HW": "The sections' execution on the RDU; predicted",
    "REDUCE": "Averaging gradients, as far as the backward pass does not hide it; predicted",
    "WAIT": "Waiting for other pipeline stages, and for weights from DDR; predicted",
}
COSTS = {"changes_numerics": "changes the numerics", "needs_more_chips": "needs more chips"}


def failures(run: Run) -> Blocks:
    for step in run.record["steps"]:
        if not step["ok"]:
            yield Note(f"Failed: {step['name']}", step["error"], is_problem=True)
            if step["command"]:
                yield Listing("The command that repeats it", step["command"])


def condition(run: Run) -> Blocks:
    """At the top of every page."""
    if run.record["status"] == "running":
        yield Note("Unfinished", "This run is still going, or was killed.", is_problem=True)
    run.check_whole()


def summary(run: Run) -> Blocks:
    yield Facts("", headline(run))


def first_diagnoses(run: Run) -> Blocks:
    host_share, _, verdict = run.insights["Overview"]
    link = Cell("host", link=page_link(run, "host"))
    total = len(run.insights["Diagnoses"])
    found = run.insights["Diagnoses"][:MOST_DIAGNOSES]
    entries = [diagnosis_finding(run, each) for each in found]
    if not any(each["kind"] == "host" for each in found):
        entries.append(Finding(Cell(verdict, style="badge"), host_share, remarks=[link]))
    if total == len(found):
        yield Findings("Diagnoses", "diagnoses", entries)
        return
    more = Cell(f"All {total} diagnoses", link=page_link(run, "diagnoses"))
    yield Findings(f"Diagnoses: the first {len(found)} of {total}", "diagnoses", entries, more)


def all_diagnoses(run: Run) -> Blocks:
    rows = run.insights["Diagnoses"]

    def target(row: Row) -> str | None:
        return diagnosis_finding(run, row).remarks[0].link

    columns = [Column("kind", "kind", cells.badge), Column("text", "finding", link=target)]
    yield Table("The largest first", "diagnoses", columns, rows, request.args)


def gap_overview(run: Run) -> Blocks:
    if "gap" in run.performance:
        yield gap_chart(run.rows_of("", "gap_report.csv"), page_link(run, "gap"))


def gap(run: Run) -> Blocks:
    yield from explanation(run, "", "step")


def advice_finding(advice: Row) -> Finding:
    before, after = advice["seconds_before"], advice["seconds_after"]
    times = Cell(f"{cells.duration(before).text} → {cells.duration(after).text}")
    costs = [Cell(text, style="badge is-cost") for key, text in COSTS.items() if advice[key]]
    gain = Cell(f"{before / after:.2f}x", style="gain speedup")
    why = f"{advice['why']}. It {cost}." if (cost := advice.get("accuracy")) else advice["why"]
    return Finding(gain, why, shlex.join(advice["flags"]), [times, *costs])


def advice(run: Run) -> Blocks:
    if entries := [advice_finding(each) for each in run.insights["Advice"]]:
        yield Findings("Advice: add these flags to the compile command", "advice", entries)
    elif run.has_step("Try advice"):
        yield Note("Advice", "No flag that was tried makes this run faster.")
    else:
        yield Note("Advice", "This run tried none.")


def slowest_sections(run: Run) -> Blocks:
    rows = run.sections
    series = {
        part: numbers(rows, f"{part} (sec)", MICROSECONDS) for part in ("execution", "launches")
    }
    names = list(map(section_title, rows))
    links = list(map(section_links(run), (row["section_id"] for row in rows)))
    caption = "Click a bar for the section's stages."
    yield charts.bars("Slowest sections", "predicted µs per step", names, series, links, caption)


def configuration(run: Run) -> Blocks:
    yield Listing("Configuration", run.text("test_lists/config.yaml"))


def host(run: Run) -> Blocks:
    (top,) = run.insights["Host"][0].values()
    entries = []
    for row, _, text in (line.partition(": ") for line in top):
        links = [Cell("Python", link=page_link(run, "python"))] if row == "SAMBA" else []
        entries.append(Finding(Cell(row, style="badge"), text, remarks=links))
    host_share, _, verdict = run.insights["Overview"]
    yield Findings(f"{verdict}: {host_share}", "processes", entries)

    sheet = run.sheet("snprof/summary.csv")
    rows = [row for row in sheet if row["Breakdown"] != "TOTAL"]
    names = [row["Breakdown"] for row in rows]
    shares = {"share": numbers(rows, "Percentage")}
    yield charts.bars("Host and device", f"% {OF_STEP}", names, shares)
    sheet = [{**row, "meaning": STEP_PARTS.get(row["Breakdown"], "")} for row in sheet]
    main = {"Breakdown": "part", "Time in sec": "time", "Percentage": OF_STEP, "meaning": "meaning"}
    yield report_table(run, "Breakdown", "breakdown", sheet, main)


def python(run: Run) -> Blocks:
    rows = run.sheet("python_report.csv")
    if not rows:
        yield Note("No Python", "Only an app that runs a step has Python to profile.")
        return
    yield charts.call_tree(rows)
    main = {key: key for key in ("function", "source")}
    main |= {"own percent": "itself", "percent": "with callees", "seconds": "per step"}
    rows = sorted(rows, key=lambda row: -float(row["own percent"]))
    yield report_table(run, "Functions", "python", rows, main)
    for page in sorted(run.folder.glob("reports/pyinstrument/*.html")):
        link = Cell(page.name, link=file_link(run, f"reports/pyinstrument/{page.name}"))
        yield Note("pyinstrument's own page", "Download and open", link=link)


def section_table(run: Run) -> Blocks:
    main = {
        "section name": "section",
        "operators": "operators",
        "section type": "type",
        "measured latency (sec)": "time",
        "percent of step": OF_RDU,
        "bound by": "bound by",
        "source": "source",
        "calls": "calls",
        "measured PCU utilization": "PCUs",
        "measured PMU utilization": "PMUs",
        "O/E ratio": "O/E",
    }
    names: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for row in run.sheet("stack_report.csv"):
        names[row["section id"]][" in ".join(filter(None, [row["op_type"], row["module"]]))] = None
    rows = [
        {
            **row,
            "operators": operators_in(row),
            "all operators": "; ".join(names[row["section_id"]]),
        }
        for row in run.sections
    ]
    yield report_table(run, "Section report", "sections", rows, main)


def memory(run: Run) -> Blocks:
    """Older runs record only the weights' bytes."""
    held = run.json("reports/compile.json").get("memory")
    if held is None:
        return
    rows = [
        {"content": kind.replace("_", " "), "bytes": held[kind]}
        | {f"{place} bytes": held[place][kind] for place in ("hbm", "ddr")}
        for kind in held["ddr"]
    ]
    main = {"content": "content", "bytes": "in all", "hbm bytes": "in HBM", "ddr bytes": "in DDR"}
    yield report_table(run, "What the fullest chip holds", "footprint", rows, main)


def traffic(run: Run) -> Blocks:
    titles = {row["section_id"]: section_title(row) for row in run.sections}
    rows = [
        {**row, "section name": titles[row["section id"]]} for row in run.sheet("ddr_report.csv")
    ]
    rows.sort(key=lambda row: -float(row["read bytes"]) - float(row["written bytes"]))
    names = [f"{row['memory']}, {row['section name']}" for row in rows]
    series = {side: numbers(rows, f"{side} bytes", 2**-20) for side in ("read", "written")}
    links = list(map(section_links(run), (row["section id"] for row in rows)))
    yield charts.bars("Off-chip traffic", "MiB per step, on all chips", names, series, links)
    main = {"section name": "section", "memory": "memory", "read bytes": "read"}
    main |= {"written bytes": "written", "GB/s": "GB/s", "percent of peak": "of its peak"}
    yield report_table(run, "DDR and HBM", "ddr", rows, main)


def roofline(run: Run) -> Blocks:
    rows = [row for row in run.sections if float(row["FLOP per byte"]) > 0]
    link = section_links(run)
    points = [
        charts.Point(
            row["section name"],
            operators_in(row),
            float(row["FLOP per byte"]),
            float(row["TFLOP/s"]) * 1e12,
            float(row["percent of step"]),
            link(row["section_id"]),
        )
        for row in rows
    ]
    compute, bandwidth = (
        run.performance[f"peak_{x}_per_second"] for x in ("flops", "offchip_bytes")
    )
    others = [row for row in run.sections if not float(row["FLOP per byte"]) > 0]
    note = ""
    if others:
        share = sum(numbers(others, "percent of step"))
        note = (
            f" {len(others)} of {len(run.sections)} sections, with {share:.0f}% {OF_RDU}, have no "
            "place here; the last table lists them."
        )
    yield charts.roofline(points, compute, bandwidth, note)
    main = {key: key for key in ("section name", "FLOP per byte", "TFLOP/s", "bound by", "source")}
    yield report_table(run, "Sections with contractions and off-chip traffic", "points", rows, main)
    if others:
        main = {"section name": "section", "operators": "operators", "percent of step": OF_RDU}
        main |= {key: key for key in ("off-chip bytes", "bound by", "source")}
        listed = [{**row, "operators": operators_in(row)} for row in others]
        title = "Sections without contractions, or without off-chip traffic"
        yield report_table(run, title, "others", listed, main)


def launches(run: Run) -> Blocks:
    rows = run.sheet("launch_report.csv")
    link = page_link(run, "timeline", section="")
    spans = []
    for row in rows[:MOST_LAUNCHES]:
        start, target = float(row["start (sec)"]), f"{link}{int(row['section id'])}"
        for phase in PHASES:
            length = float(row[f"{phase} (sec)"])
            spans.append(charts.Span(row["section name"], phase, start, length, target))
            start += length
    caption = "Drag to zoom, and click a launch for the firings of its stages."
    if len(rows) > MOST_LAUNCHES:
        caption += f" These are the first {MOST_LAUNCHES} of {len(rows)}."
    tracks = list(dict.fromkeys(span.track for span in spans))
    yield charts.timeline("The launches of one step", tracks, PHASES[::-1], spans, caption)


def chips(run: Run) -> Blocks:
    """Only for a step in which bytes move between launches. Older runs have no such reports."""
    name = "transfer_report.csv"
    transfers = run.sheet(name) if f"reports/{name}" in run.files() else []
    if not transfers:
        return
    work = [
        (row["chips"], "launch", row["start (sec)"], sum(float(row[f"{p} (sec)"]) for p in PHASES))
        for row in run.sheet("launch_report.csv")[:MOST_LAUNCHES]
    ]
    moves = [
        (f"{row['chips']}: {row['name']}", "transfer", row["start (sec)"], float(row["seconds"]))
        for row in transfers[:MOST_LAUNCHES]
    ]
    spans = [
        charts.Span(track, kind, float(start), seconds, "")
        for track, kind, start, seconds in work + moves
    ]
    tracks = list(dict.fromkeys(span.track for span in spans))
    caption = "Chips wait in the gaps between their launches."
    yield charts.timeline("Chips and transfers", tracks, ("launch", "transfer"), spans, caption)
    rows = run.sheet("chip_report.csv")
    main = {key: key.removesuffix(" (sec)") for key in rows[0]}
    yield report_table(run, "Waits, and the load on links and memories", "chips", rows, main)


def traces(run: Run) -> Blocks:
    links = {}
    for label, stem in ("Launches and firings", "rdu"), ("Stack tracing", "stack"):
        name = f"reports/{stem}_chrome_tracing_report.json"
        run.find(name)
        links[label] = Cell("download", link=file_link(run, name))
    yield Facts("Traces for Perfetto", links)


def source_lines(run: Run) -> Blocks:
    def text_of(source: str) -> str:
        excerpt = run.excerpts.get(source)
        return excerpt["lines"][excerpt["line"] - excerpt["first_line"]].strip() if excerpt else ""

    rows = [{**row, "code": text_of(row["source"])} for row in run.sheet("source_report.csv")]
    main = {"source": "line", "seconds": "time", "percent of step": OF_RDU, "code": "code"}
    yield report_table(run, "Where the RDU's time comes from", "source", rows, main)


def files(run: Run) -> Blocks:
    rows = [{"file": name, "size": byte_count} for name, byte_count in run.files().items()]
    columns = [
        Column("file", "file", link=lambda row: file_link(run, row["file"])),
        Column("size", "size", cells.size),
    ]
    yield Table("Reports and logs", "files", columns, rows, request.args)
