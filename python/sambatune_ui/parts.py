"""What the pages share: links, tables of reports, and the containment of damage."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from flask import url_for

from sambatune_ui.blocks import Block, Cell, Note, Table, cell, duration, size
from sambatune_ui.runs import DAMAGE, MissingFileError, Run, RunError, Sheet, describe

Blocks = Iterator[Block]
Part = Callable[[Run], Blocks]

# Of a launch, from the last to the first.
PHASES = {
    "execution": "execution_cycles",
    "argument load": "argument_load_cycles",
    "program load": "program_load_cycles",
    "dispatch": "dispatch_cycles",
}
SECTION_COLUMNS = ("section_id", "section id", "section name")


def contained(blocks: Iterable[Block]) -> Blocks:
    """A missing or damaged file costs only the part of the page that reads it."""
    try:
        yield from blocks
    except MissingFileError as error:
        yield Note("Not recorded", describe(error))
    except DAMAGE as error:
        yield Note("Damaged", describe(error), is_problem=True)


def page_link(run: Run, page: str, query: Mapping[str, Any] | None = None) -> str:
    return url_for("run_page", name=run.name, page=page, **(query or {}))


def section_link(run: Run, section: object) -> str:
    return page_link(run, "stages", {"section": section})


def file_link(run: Run, path: str) -> str:
    return url_for("run_file", name=run.name, path=path)


def sheet_table(run: Run, title: str, key: str, sheet: Sheet, first: Sequence[str] = ()) -> Table:
    """Sections link to their stages, and source lines to their operators."""
    if missing := [column for column in first if column not in sheet.columns]:
        raise RunError(f"{title} has no column '{missing[0]}'")
    columns = [*first, *(column for column in sheet.columns if column not in first)]

    def linked(row: dict[str, str], column: str) -> object:
        section, text = row.get("section_id", row.get("section id")), row[column]
        if column in SECTION_COLUMNS:
            return Cell(text, cell(text).number, section_link(run, section))
        if column == "source" and text:
            return Cell(text, link=page_link(run, "stack", {"source": text}))
        return text

    rows = [[linked(row, column) for column in columns] for row in sheet.rows]
    return Table(title, key, columns, rows)


def report_table(title: str, name: str) -> Part:
    """The part that shows `NAME_report.csv` as it is."""

    def part(run: Run) -> Blocks:
        yield sheet_table(run, title, name, run.sheet(f"{name}_report.csv"))

    return part


def numbers(rows: Iterable[Mapping[str, str]], column: str) -> list[float | None]:
    return [cell(row[column]).number for row in rows]


def microseconds(report: Mapping[str, Any], cycles: int) -> float:
    return float(cycles / report["arch"]["clock_ghz"] / 1e3)


def section_seconds(report: Mapping[str, Any], section: Mapping[str, Any]) -> float:
    return microseconds(report, sum(section[key] for key in PHASES.values())) / 1e6


def offchip_bytes(section: Mapping[str, Any]) -> int:
    return sum(sum(section[memory].values()) for memory in ("ddr", "hbm"))


def source_lines(operators: Iterable[Mapping[str, str]]) -> str:
    """As the reports list them in a cell."""
    return "; ".join(dict.fromkeys(each["source"] for each in operators if each["source"]))


def slowest_first(report: Mapping[str, Any]) -> list[int]:
    seconds = [section_seconds(report, section) for section in report["sections"]]
    return sorted(range(len(seconds)), key=lambda index: -seconds[index])


def headline(run: Run) -> dict[str, object]:
    report = run.report
    return {
        "Predicted step": duration(report["seconds"]),
        "Predicted transfers": duration(report["transfer_seconds"]),
        "Off-chip traffic": size(report["offchip_bytes"]),
        "Sections": len(report["sections"]),
        "Chip": report["arch"]["name"],
        "Chips": report["chips"],
        "Tiles per chip": report["tiles_per_chip"],
    }
