"""What pages are made of. `templates/blocks.html` draws each kind, and escapes all text."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sambatune_ui.cells import Cell, cell
from sambatune_ui.runs import Row

ROWS_PER_PAGE = 50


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
    link: Cell | None = None


@dataclass
class Listing(Block):
    text: str


@dataclass
class Facts(Block):
    values: Mapping[str, object]


@dataclass(frozen=True)
class Finding:
    label: Cell
    text: str
    command: str = ""
    remarks: Sequence[Cell] = ()


@dataclass
class Findings(Block):
    key: str
    entries: Sequence[Finding]
    more: Cell | None = None
    """Leads to those that are left out."""


@dataclass
class Excerpt(Block):
    """Lines of source, numbered from `first_line`, of which `line` stands out."""

    caption: str
    lines: Sequence[str]
    first_line: int
    line: int


@dataclass
class Layer(Block):
    values: Mapping[str, object]
    ir: str


@dataclass
class Picture(Block):
    link: str


@dataclass
class Chooser(Block):
    """A menu of `options`, by value, for each query parameter in `chosen`.

    If `link` is the page's own, a choice takes effect at once, and the menu stays in place.
    """

    link: str
    button: str
    options: Mapping[str, str]
    chosen: Mapping[str, str]
    values: Mapping[str, object] = field(default_factory=dict)


@dataclass(init=False)
class Chart(Block):
    """A figure for plotly.js. A click on a point follows the link in its `customdata`."""

    height: int
    figure: str
    caption: str

    def __init__(
        self, title: str, data: list[dict[str, Any]], layout: dict[str, Any], caption: str = ""
    ) -> None:
        super().__init__(title)
        self.height, self.caption = layout["height"], caption
        self.figure = json.dumps({"data": data, "layout": layout}, allow_nan=False)


@dataclass(frozen=True)
class Column:
    key: str
    label: str
    format: Callable[[object], Cell] = cell
    link: Callable[[Row], str | None] | None = None
    is_extra: bool = False
    """Whether the column is shown only on request."""
    is_searched: bool = False
    """Whether the filter searches the column even while it is hidden."""

    def has(self, row: Row, wanted: str) -> bool:
        return wanted in self.format(row[self.key]).text.casefold()

    def show(self, row: Row) -> Cell:
        shown = self.format(row[self.key])
        return replace(shown, link=self.link(row)) if self.link and shown.text else shown


@dataclass(init=False)
class Table(Block):
    """One page of `rows`. Its order, filter, columns and page are in `query` under `key`, so that
    every view has a link. Only the rows on the page are formatted."""

    key: str
    columns: list[Column]
    cells: list[list[Cell]]
    has_extras: bool
    total: int
    matches: int
    page: int
    pages: int

    def __init__(
        self,
        title: str,
        key: str,
        columns: Sequence[Column],
        rows: Sequence[Row],
        query: Mapping[str, str],
    ) -> None:
        super().__init__(title)
        self.key, self.total = key, len(rows)
        self.has_extras = any(column.is_extra for column in columns)
        shows_all = query.get(f"{key}.columns") == "all"
        self.columns = [column for column in columns if shows_all or not column.is_extra]
        if wanted := query.get(f"{key}.filter", "").casefold():
            searched = [each for each in columns if each.is_searched or each in self.columns]
            rows = [row for row in rows if any(each.has(row, wanted) for each in searched)]
        if (order := query.get(f"{key}.sort")) in [column.key for column in columns]:
            descending = query.get(f"{key}.order") == "down"
            rows = sorted(rows, key=lambda row: cell(row[order]).sort_key(), reverse=descending)
            rows.sort(key=lambda row: row[order] in ("", None))
        self.matches, self.pages = len(rows), max(1, math.ceil(len(rows) / ROWS_PER_PAGE))
        self.page = min(max(1, int(cell(query.get(f"{key}.page")).number or 1)), self.pages)
        shown = rows[(self.page - 1) * ROWS_PER_PAGE :][:ROWS_PER_PAGE]
        self.cells = [[column.show(row) for column in self.columns] for row in shown]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it has numbers and no other text."""
        return [
            all(entry.number is not None for entry in column if entry.text)
            for column in zip(*self.cells, strict=True)
        ]
