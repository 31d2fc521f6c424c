"""One point of a study: its chip, its measurements, and the file that remembers them."""

import hashlib
import json
import re
import statistics
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import openrdu
from openrdu import _native
from openrdu.errors import Error
from openrdu.explore.study import Study
from openrdu.explore.workloads import Measurement, Measurer
from openrdu.files import write_json
from openrdu.flags import compiler_flags, flag_words, keyword_of

Settings = dict[str, str]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Point:
    settings: Settings
    """The values of the varied keys and flags. The chip that the study starts from has none."""
    flags: dict[str, object] = field(default_factory=dict)
    chip: str = ""
    """The chip's description, in YAML."""
    cost: dict[str, Any] = field(default_factory=dict)
    measurements: dict[str, Measurement] = field(default_factory=dict)
    error: str = ""
    number: int = 0

    @staticmethod
    def of(study: Study, settings: Settings) -> "Point":
        """The point with its flags, chip and cost, which need no compile."""
        flags: dict[str, object] = {}
        overrides = []
        for variable in study.variables if settings else ():
            value = settings[variable.name]
            if not variable.is_flag:
                overrides.append(f"{variable.name}={value}")
                continue
            flag = compiler_flags()[keyword_of(variable.name)]
            flags[flag.keyword] = (value or None) if flag.value_name else value.lower() == "true"
        try:
            chip, cost = _native.describe_chip(study.arch, overrides)
        except Error as error:
            return Point(settings, flags, error=str(error))
        return Point(settings, flags, chip, json.loads(cost))

    @property
    def name(self) -> str:
        return f"design-{_digest([self.chip, self.settings])[:8]}"

    @property
    def figures(self) -> dict[str, float]:
        """The area and the peak power, and once the point is measured, its time and energy."""
        found = {key: self.cost[key] for key in ("area_mm2", "peak_watts") if self.cost}
        for key in ("seconds", "joules") if self.measurements else ():
            values = [getattr(each, key) for each in self.measurements.values()]
            found[key] = statistics.geometric_mean(values) if all(values) else 0.0
        return found

    def excess(self, limits: Mapping[str, float]) -> float:
        """The largest share by which a figure is over its limit, or 0."""
        figures = self.figures
        return max([0.0, *(figures.get(key, 0) / most - 1 for key, most in limits.items())])

    def chip_file(self) -> str:
        words = " ".join(flag_words(self.flags))
        note = f"# It was compiled with {json.dumps(words)}.\n" if words else ""
        return note + re.sub(r"(?m)^name: .*", f"name: {self.name}", self.chip, count=1)


def measure(point: Point, measurers: Mapping[str, Measurer], scratch: Path) -> Point:
    """The point with its measurements, or with an error. A worker process runs this."""
    measurements = {}
    with tempfile.TemporaryDirectory(dir=scratch) as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        chip = Path(folder, "chip.yaml")
        chip.write_text(point.chip_file(), encoding="utf-8")
        for name, measurer in measurers.items():
            try:
                measurements[name] = measurer(point.flags | {"arch": chip, "output_folder": folder})
            except Error as error:
                reason = re.sub(rf"{re.escape(str(scratch))}\S*: ", "", str(error))
                return replace(point, error=f"{name}: {reason}")
    return replace(point, measurements=measurements)


def _content_of(word: str) -> str:
    """A digest of the file that the word names, or of a language model's config."""
    for path in (Path(word.rpartition("=")[2]), Path(word), Path(word, "config.json")):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


class Store:
    """Points that were measured for the same chip and workloads, in this run or an earlier one."""

    def __init__(self, study: Study, folder: Path) -> None:
        workloads = {
            name: [(word, _content_of(word)) for word in (each.source, *each.words)]
            for name, each in study.workloads.items()
        }
        values = [value for each in study.variables if each.is_flag for value in each.values]
        files = sorted(set(map(_content_of, values)) - {""})
        basis = [openrdu.__version__, Point.of(study, {}).chip, workloads, files]
        self._folder = folder / "points" / _digest(basis)[:16]

    def load(self) -> list[Point]:
        points = []
        for path in self._folder.glob("design-*.json"):
            try:
                saved = json.loads(path.read_bytes())
                measurements = {k: Measurement(**v) for k, v in saved["measurements"].items()}
                points.append(Point(**saved | {"measurements": measurements}))
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise Error(f"{path} is damaged; remove it to measure its point again") from error
        return sorted(points, key=lambda point: point.number)

    def save(self, point: Point) -> None:
        write_json(self._folder / f"{point.name}.json", asdict(point))
