"""Reads the public traces of requests: Azure's, BurstGPT's, Vidur's and Mooncake's."""

import contextlib
import csv
import itertools
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import dateutil.parser

from openrdu.errors import Error
from openrdu.serving.traffic import MOST_REQUESTS, MOST_TOKENS, Request, Traffic

_MOST_LINE_CHARACTERS = csv.field_size_limit()
_MOST_TICKS = 1e20
_MOST_TITLE_LINES = 20
_MOONCAKE_BLOCK_TOKENS = 512


class _Format(NamedTuple):
    time: str
    input_tokens: str
    output_tokens: str
    ticks_per_second: float = 1


_FORMATS = (
    _Format("TIMESTAMP", "ContextTokens", "GeneratedTokens"),
    _Format("Timestamp", "Request tokens", "Response tokens"),
    _Format("arrived_at", "num_prefill_tokens", "num_decode_tokens"),
    _Format("timestamp", "input_length", "output_length", 1000),
)
_EXPECTED = "; or ".join(", ".join(each[:3]) for each in _FORMATS)

Row = tuple[int, Mapping[str, object]]
"""A line's number, and its cells by `_key`."""


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _format_of(keys: Iterable[str]) -> _Format | None:
    present = set(keys)
    return next((each for each in _FORMATS if present.issuperset(map(_key, each[:3]))), None)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MOST_LINE_CHARACTERS), ""), 1):
            if len(line) == _MOST_LINE_CHARACTERS or "\0" in line:
                raise Error(f"{path}:{number}: this is no line of text; save it as CSV, in UTF-8")
            if line.strip(' \t\n,;|"') and not line.startswith("#"):
                yield number, line


def _json_rows(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
    for number, line in lines:
        try:
            yield number, {_key(name): value for name, value in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError) as error:
            raise Error(f"{path}:{number}: expected one JSON object on each line") from error


def _table_rows(
    path: Path, lines: Iterable[tuple[int, str]], keys: Sequence[str], separator: str
) -> Iterator[Row]:
    for number, line in lines:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if any(map(str.strip, cells[len(keys) :])):
            raise Error(
                f"{path}:{number}: the row has {len(cells)} cells, and the header {len(keys)}"
            )
        yield number, dict(zip(keys, map(str.strip, cells), strict=False))


def _rows(path: Path) -> tuple[_Format, Iterator[Row]]:
    lines = _lines(path)
    for number, line in itertools.islice(lines, _MOST_TITLE_LINES):
        if line.lstrip().startswith("{"):
            return _FORMATS[-1], _json_rows(path, itertools.chain([(number, line)], lines))
        for separator in ",;\t|":
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if found := _format_of(keys := list(map(_key, names))):
                if twice := [name for name in found[:3] if keys.count(_key(name)) > 1]:
                    raise Error(f"{path}:{number}: the column {twice[0]} is there twice")
                return found, _table_rows(path, lines, keys, separator)
    raise Error(f"{path}: no header names the columns of a trace, which are {_EXPECTED}")


def _cell(cells: Mapping[str, object], name: str) -> str:
    if (value := cells.get(_key(name))) in (None, ""):
        raise ValueError(f"{name} is missing")
    return str(value)


def _count(cells: Mapping[str, object], name: str) -> int:
    text = _cell(cells, name)
    if re.fullmatch(r"\d{1,3}([,.' \xa0\u202f]\d{3})+", text):
        digits = re.sub(r"\D", "", text)
    elif re.fullmatch(r"\d(\.\d+)?[eE]\+?0?\d", text):
        digits = str(float(text)).removesuffix(".0")
    else:
        digits = re.sub(r"[.,]0+$", "", text)
    if not digits.isdecimal() or len(digits) > 9 or int(digits) > MOST_TOKENS:
        raise ValueError(f"{name} must be a whole number up to {MOST_TOKENS}, not {text!r}")
    return int(digits)


def _seconds_of(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _time(text: str, ticks_per_second: float) -> tuple[float, float]:
    """In seconds: if a date has its month first, and if it has its day first."""
    with contextlib.suppress(ValueError):
        if abs(ticks := float(text.replace(",", "."))) < _MOST_TICKS:
            return ticks / ticks_per_second, ticks / ticks_per_second
    with contextlib.suppress(ValueError):
        return (_seconds_of(datetime.fromisoformat(text)),) * 2
    with contextlib.suppress(ValueError, ArithmeticError):
        if re.search(r"\d:\d\d:\d\d", text):
            may_swap = not re.match(r"\d{4}", text)
            return (
                _seconds_of(dateutil.parser.parse(text)),
                _seconds_of(dateutil.parser.parse(text, dayfirst=may_swap)),
            )
    raise ValueError(f"{text!r} is no number, and no time such as 2023-11-16 18:17:03.98")


def _arrivals(path: Path, times: Sequence[tuple[float, float]]) -> list[float]:
    """Seconds since the first request. Their order decides whether days or months come first."""
    readings = []
    for reading in zip(*times, strict=True):
        first = min(reading)
        readings.append([round(each - first, 6) for each in reading])
    ordered = [each for each in readings if each == sorted(each)]
    if readings[0] != readings[1] and len(ordered) != 1:
        raise Error(f"{path}: its dates may have the day or the month first; write 2023-11-16")
    return (ordered or readings)[0]


def _prefix(cells: Mapping[str, object]) -> list[int]:
    names = cells.get("hashids") or []
    with contextlib.suppress(ValueError, RecursionError):
        names = json.loads(names) if isinstance(names, str) else names
    if not isinstance(names, list) or not all(type(n) is int and abs(n) < 1 << 63 for n in names):
        raise ValueError("hash_ids must be a list of whole numbers")
    return names


def read_trace(path: Path, most: int | None = None) -> Traffic:
    """The first `most` requests of a trace, or all of them."""
    form, rows = _rows(path)
    times, failed = [], 0
    requests: list[Request] = []
    models: dict[str, int] = {}
    for number, cells in rows:
        try:
            time = _time(_cell(cells, form.time), form.ticks_per_second)
            sizes = _count(cells, form.input_tokens), _count(cells, form.output_tokens)
            prefix = _prefix(cells)
        except ValueError as error:
            raise Error(f"{path}:{number}: {error}; mend the row, or remove it") from error
        if 0 in sizes:
            failed += 1
            continue
        if len(requests) == MOST_REQUESTS:
            raise Error(f"{path} has over {MOST_REQUESTS} requests; take fewer with --num-prompts")
        model = models.setdefault(str(cells["model"]), len(models)) if "model" in cells else 0
        times.append(time)
        requests.append(Request(0, *sizes, model, prefix))
        if len(requests) == most:
            break
    if not requests:
        raise Error(f"{path} has no request with both a prompt and an answer")
    if failed:
        warnings.warn(f"{path}: rows without tokens are left out, {failed} in all", stacklevel=2)
    timed = zip(_arrivals(path, times), requests, strict=True)
    requests = sorted((each._replace(arrival=at) for at, each in timed), key=lambda r: r.arrival)
    has_prefixes = any(each.prefix for each in requests)
    return Traffic(requests, _MOONCAKE_BLOCK_TOKENS if has_prefixes else 0, list(models))
