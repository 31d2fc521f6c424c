"""What the pages share: links, tables of reports, and the containment of damage."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from flask import request, url_for

from sambatune_ui import cells, charts
from sambatune_ui.blocks import Block, Column, Finding, Note, Table
from sambatune_ui.cells import Cell
from sambatune_ui.runs import DAMAGE, MissingFileError, Row, Run, describe

Blocks = Iterator[Block]
Part = Callable[[Run], Blocks]

# By a column's name; the first that fits.
FORMATS: Sequence[tuple[str, Callable[[object], Cell]]] = (
    (r"\(sec\)$|^seconds$|in sec$", cells.duration),
    (r"bytes$", cells.size),
    (r"[Pp]ercent|utilization$", cells.share),
    (r"^flops$|^samples_per_second$|samples/s$", cells.count),
    (r"^bound by$|^limit$|^resource$", cells.badge),
    (r"^flags$|^code$", cells.code),
)
MICROSECONDS = 1e6
# The two wholes that a share may be of.
OF_RDU = "of the RDU's time"
OF_STEP = "of the whole step, with the host"
SECTION_COLUMNS = ("section_id", "section id", "section name")


def contained(blocks: Iterable[Block]) -> Blocks:
    """A missing or damaged file costs only the part of the page that reads it."""
    try:
        yield from blocks
    except MissingFileError as error:
        yield Note("Not recorded", describe(error))
    except DAMAGE as error:
        yield Note("Damaged", describe(error), is_problem=True)


def page_link(run: Run, page: str, **query: Any) -> str:
    return url_for("run_page", name=run.name, page=page, **query)


def section_links(run: Run) -> Callable[[object], str]:
    """A function from a section's id to its link. `url_for` is too slow for thousands."""
    start = page_link(run, "stages", section="")
    return lambda section_id: f"{start}{int(str(section_id))}"


def file_link(run: Run, path: str) -> str:
    return url_for("run_file", name=run.name, path=path)


def listed(text: str) -> list[str]:
    """The items in a cell of a report."""
    return text.split("; ") if text else []


def section_of(row: Row) -> object:
    """The id of a row's section, or None. Reports spell the column in two ways."""
    return row.get("section_id", row.get("section id"))


def report_column(run: Run, key: str, label: str, is_extra: bool = False) -> Column:
    """Sections link to their stages, and source lines to their text."""

    def to_stages(row: Row) -> str:
        return page_link(run, "stages", section=section_of(row))

    def to_source(row: Row) -> str | None:
        if section_of(row) is None or row["source"].startswith("("):
            return None
        return page_link(run, "stack", section=section_of(row), source=row["source"])

    link = to_stages if key in SECTION_COLUMNS else to_source if key == "source" else None
    shown = next((each for pattern, each in FORMATS if re.search(pattern, key)), cells.cell)
    return Column(key, label, shown, link, is_extra, is_searched=key == "all operators")


def report_table(
    run: Run, title: str, key: str, rows: Sequence[Row], main: Mapping[str, str] | None = None
) -> Table:
    """`main` has the headings of the columns to show first. The others come on request."""
    names = list(rows[0]) if rows else []
    main = main or dict(zip(names, names, strict=True))
    columns = [report_column(run, name, label) for name, label in main.items()]
    columns += [report_column(run, name, name, True) for name in names if name not in main]
    return Table(title, key, columns, rows, request.args)


def whole_report(title: str, name: str) -> Part:
    """The part that shows `NAME_report.csv` as it is."""

    def part(run: Run) -> Blocks:
        yield report_table(run, title, name, run.sheet(f"{name}_report.csv"))

    return part


def operators_in(section: Row) -> str:
    """The operators in the label of a row of the section report."""
    return str(section["label"]).partition(": ")[2]


def section_title(section: Row) -> str:
    return f"{section['section name']}: {operators_in(section)}"


def numbers(rows: Iterable[Row], column: str, scale: float = 1) -> list[float]:
    return [float(row[column]) * scale for row in rows]


def gap_chart(rows: Sequence[Row], link: str = "") -> Block:
    """A chart of the gap report's rows for the step, or for one section."""
    names = [row["cause"].replace("_", " ").replace("pmu", "PMU") for row in rows]
    series = {"time": numbers(rows, "seconds", MICROSECONDS)}
    caption = "The bars add up to the predicted RDU time. No mapping can beat the bound."
    title = "The roofline bound, and what causes the gap to it"
    return charts.bars(
        title, "predicted µs per step", names, series, [link] * len(rows) if link else (), caption
    )


def explanation(run: Run, section_id: str, key: str) -> Blocks:
    """Why a section takes as long as it does, or with an empty id the step."""
    gap, what_if = (run.rows_of(section_id, f"{name}_report.csv") for name in ("gap", "what_if"))
    yield gap_chart(gap)
    main = {"cause": "cause", "seconds": "time", "percent": "share of it", "meaning": "meaning"}
    yield report_table(run, "Causes", f"{key}-gap", gap, main)
    main = {"resource": "resource", "with": "with", "seconds": "time", "percent gain": "gain"}
    title = "What if the same program had twice as much of one resource"
    yield report_table(run, title, f"{key}-what-if", what_if, main)


def diagnosis_finding(run: Run, diagnosis: Row) -> Finding:
    section, stage = diagnosis["section_id"], diagnosis["stage_id"]
    if section is None:
        page = {"host": "host", "gap": "gap"}.get(diagnosis["kind"], "timeline")
        links = [Cell(page, link=page_link(run, page))]
    else:
        links = [Cell("stages", link=page_link(run, "stages", section=section))]
        if str(section) in run.sections_with_source:
            links.append(Cell("source", link=page_link(run, "stack", section=section, stage=stage)))
    return Finding(cells.badge(diagnosis["kind"]), diagnosis["text"], remarks=links)


def headline(run: Run) -> dict[str, object]:
    figures = run.performance
    return {
        "Predicted RDU time": cells.duration(figures["seconds"]),
        "Its expected error": Cell(run.expected_error, style="remark"),
        "Host time": cells.duration(figures["python_seconds"] + figures["transfer_seconds"]),
        "RDU samples/s": cells.count(figures["samples_per_second"]),
        "Of BF16 peak": cells.share(figures["compute_percent"]),
        "Of peak bandwidth": cells.share(figures["bandwidth_percent"]),
        "Off-chip traffic": cells.size(figures["offchip_bytes"]),
        "Sections": figures["sections"],
        "Chips": f"{figures['chips']} {figures['arch']}",
    }
