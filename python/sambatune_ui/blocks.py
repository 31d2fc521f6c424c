"""What pages are made of. `templates/blocks.html` draws each kind, and escapes all text."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

ROWS_PER_PAGE = 100


@dataclass(frozen=True)
class Cell:
    text: str
    number: float | None = None
    link: str | None = None

    def sort_key(self) -> tuple[bool, float, list[str]]:
        # Padding puts section_2 before section_10.
        words = [word.zfill(20) if word.isdecimal() else word for word in self.text.split("_")]
        return self.number is None, self.number or 0, words


def cell(value: object) -> Cell:
    """A number, or text that spells one, sorts as a number."""
    if isinstance(value, Cell):
        return value
    text = "" if value is None else str(value)
    try:
        number = float(text)
    except ValueError:
        return Cell(text)
    if not math.isfinite(number):
        return Cell(text)
    is_long_fraction = len(text) > 8 and not number.is_integer()
    return Cell(f"{number:.6g}" if is_long_fraction else text, number)


def scaled(value: float, units: Sequence[tuple[float, str]]) -> Cell:
    scale, unit = next((entry for entry in units if abs(value) >= entry[0]), units[-1])
    return Cell(f"{value / scale:.4g} {unit}", value)


def duration(seconds: float) -> Cell:
    return scaled(seconds, [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")])


def size(byte_count: float) -> Cell:
    return scaled(byte_count, [(2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B")])


def percent(part: float, whole: float = 1) -> Cell:
    return Cell(f"{part / whole:.1%}", part / whole) if whole else Cell("")


@dataclass
class Block:
    title: str

    @property
    def kind(self) -> str:
        return type(self).__name__


@dataclass
class Note(Block):
    text: str
    is_problem: bool = False


@dataclass
class Outline(Block):
    """Text in nested lists and maps."""

    content: Any


@dataclass
class Listing(Block):
    text: str


@dataclass
class Facts(Block):
    values: Mapping[str, object]


@dataclass
class Picture(Block):
    link: str


@dataclass
class Chooser(Block):
    """A menu of `options` for each query parameter in `chosen`, sent to `link`."""

    link: str
    button: str
    options: Sequence[str]
    chosen: Mapping[str, str]


@dataclass(init=False)
class Chart(Block):
    """A figure for plotly.js. A click on a point follows the link in its `customdata`."""

    height: int
    figure: str

    def __init__(self, title: str, data: list[dict[str, Any]], layout: dict[str, Any]) -> None:
        super().__init__(title)
        self.height = layout["height"]
        self.figure = json.dumps({"data": data, "layout": layout}, allow_nan=False)


@dataclass(frozen=True)
class TableView:
    rows: list[list[Cell]]
    matches: int
    page: int
    pages: int

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it has numbers and no other text."""
        return [
            all(entry.number is not None for entry in column if entry.text)
            for column in zip(*self.rows, strict=True)
        ]


@dataclass
class Table(Block):
    """Its order, filter and page are in the URL under `key`, so that every view has a link."""

    key: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def view(self, query: Mapping[str, str]) -> TableView:
        rows = [[cell(value) for value in row] for row in self.rows]
        if wanted := query.get(f"{self.key}.filter", "").casefold():
            rows = [row for row in rows if any(wanted in entry.text.casefold() for entry in row)]
        if (order := query.get(f"{self.key}.sort")) in self.columns:
            column = self.columns.index(order)
            descending = query.get(f"{self.key}.order") == "down"
            rows.sort(key=lambda row: row[column].sort_key(), reverse=descending)
            rows.sort(key=lambda row: not row[column].text)
        pages = max(1, math.ceil(len(rows) / ROWS_PER_PAGE))
        page = min(max(1, int(cell(query.get(f"{self.key}.page")).number or 1)), pages)
        first = (page - 1) * ROWS_PER_PAGE
        return TableView(rows[first : first + ROWS_PER_PAGE], len(rows), page, pages)
