"""How a figure is written, without the runtime, since this package installs alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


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


def scaled(value: object, units: Sequence[tuple[float, str]]) -> Cell:
    number = cell(value).number
    if not number:
        return cell(value if number is None else 0)
    scale, unit = next((entry for entry in units if abs(number) >= entry[0]), units[-1])
    return Cell(f"{number / scale:.4g} {unit}".strip(), number)


def duration(seconds: object) -> Cell:
    return scaled(seconds, [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")])


def size(byte_count: object) -> Cell:
    return scaled(
        byte_count, [(2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B")]
    )


def count(value: object) -> Cell:
    return scaled(value, [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")])


def change(seconds: object) -> Cell:
    shown = duration(seconds)
    if not shown.number:
        return shown
    is_loss = shown.number > 0
    return Cell("+" * is_loss + shown.text, shown.number, style="loss" if is_loss else "gain")


def share(percent: object) -> Cell:
    """A percentage, which the page draws with a bar."""
    number = cell(percent).number
    return cell(percent) if number is None else Cell(f"{number:.1f}%", number, style="share")


def badge(word: object) -> Cell:
    return Cell(str(word).replace("_", " "), style=f"badge is-{word}")


def code(text: object) -> Cell:
    return Cell(str(text), style="code")
