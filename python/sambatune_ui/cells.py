"""How a figure is written."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from openrdu._native import format_bytes, format_seconds


@dataclass(frozen=True)
class Cell:
    text: str
    number: float | None = None
    link: str | None = None
    style: str = ""
    """A class of the style sheet."""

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
    if len(text) > 6 and not number.is_integer():
        text = f"{number:.4g}" if abs(number) < 1e4 else f"{number:.0f}"
    return Cell(text, number)


def _written(value: object, write: Callable[[float], str]) -> Cell:
    number = cell(value).number
    if not number:
        return cell(value if number is None else 0)
    return Cell(write(number), number)


def duration(seconds: object) -> Cell:
    return _written(seconds, format_seconds)


def size(byte_count: object) -> Cell:
    return _written(byte_count, format_bytes)


def _in_thousands(number: float) -> str:
    power = min(max(int(math.log10(abs(number))) // 3, 0), 4)
    return f"{number / 1000**power:.4g} {' kMGT'[power]}".strip()


def count(value: object) -> Cell:
    return _written(value, _in_thousands)


def change(seconds: object) -> Cell:
    shown = duration(seconds)
    if not shown.number:
        return shown
    is_loss = shown.number > 0
    return Cell("+" * is_loss + shown.text, shown.number, style="loss" if is_loss else "gain")


def share(percent: object) -> Cell:
    """With a bar."""
    number = cell(percent).number
    return cell(percent) if number is None else Cell(f"{number:.1f}%", number, style="share")


def badge(word: object) -> Cell:
    return Cell(str(word).replace("_", " "), style=f"badge is-{word}")


def code(text: object) -> Cell:
    return Cell(str(text), style="code")
