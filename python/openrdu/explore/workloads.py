"""The work that a design is judged on. Each is read once, and then compiled for every design."""

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from openrdu import _native
from openrdu.compiler import compile_file
from openrdu.errors import Error
from openrdu.flags import Parser, add_compiler_flags, flags_among
from openrdu.llm import plan_options

# Reading the model settles these.
_READ_WITH_MODEL = {"dim", "constant", "graph", "region"}
_STUDYS_OWN = {"arch", "arch_set", "output_folder", "pef_name"}
SETTLED_FLAGS = {*_READ_WITH_MODEL, *_STUDYS_OWN, "optimizer", "training_config"}

Flags = Mapping[str, object]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    energy: dict[str, float]
    bound_by: str

    @property
    def joules(self) -> float:
        return sum(self.energy.values())


Measurer = Callable[[Flags], Measurement]
"""Takes a design's flags, which replace the workload's own. It can be sent to another process."""


class _WordParser(Parser):
    def error(self, message: str) -> NoReturn:
        raise Error(message)


def _parse(declare: Callable[[Parser], None], words: Sequence[str]) -> argparse.Namespace:
    parser = _WordParser(add_help=False, allow_abbrev=False)
    declare(parser)
    args = parser.parse_args(words)
    if own := flags_among(vars(args)).keys() & _STUDYS_OWN:
        raise Error(f"the study sets --{min(own).replace('_', '-')} itself; leave it out")
    return args


def _ignore(_warning: str) -> None:
    """Drops a warning of the compiler, which a study would repeat for every point."""


def _measure_model(imported: Path, own: Flags, design: Flags) -> Measurement:
    pef = compile_file(imported, {**own, **design}, ["--timing-only"], _ignore)
    text = _native.Session(str(pef), 1, True, []).report_json([], "")
    report = json.loads(text)
    return Measurement(report["seconds"], report["energy"], _native.main_bound(text))


class ModelWorkload:
    def __init__(self, source: str, words: Sequence[str]) -> None:
        self.source, self.words = source, words
        self._flags = flags_among(vars(_parse(add_compiler_flags, words)))

    def prepare(self, arch: str, folder: Path) -> Measurer:
        placed = {"arch": arch, "output_folder": folder, "pef_name": "model"}
        pef = compile_file(self.source, self._flags | placed, ["--compile-to=import"])
        own = {key: value for key, value in self._flags.items() if key not in _READ_WITH_MODEL}
        return partial(_measure_model, pef.with_suffix(".import.mlir"), own)


def _measure_plan(planner: Callable[[Flags], dict[str, Any]], design: Flags) -> Measurement:
    planned = planner(design)
    if "seconds_per_step" in planned:
        return Measurement(
            planned["seconds_per_step"], planned["energy"], planned["bound_by"]["step"]
        )
    is_prompt = 2 * planned["time_to_first_token_seconds"] > planned["seconds"]
    bound = planned["bound_by"]["prefill" if is_prompt else "decode"]
    return Measurement(planned["seconds"], planned["energy"], bound)


class PlanWorkload:
    def __init__(self, source: str, words: Sequence[str]) -> None:
        self.source, self.words = source, words
        self._args = _parse(plan_options.add_arguments, [*words, "--", source])
        if len(plan_options.check_sizes(self._args)) * len(self._args.n_chips) > 1:
            raise Error("a workload is one plan; give one value for each size")

    def prepare(self, arch: str, folder: Path) -> Measurer:
        args = argparse.Namespace(**vars(self._args) | {"arch": arch})
        (planner,) = plan_options.planners(args, folder)
        return partial(_measure_plan, partial(planner, self._args.n_chips[0]))


Workload = ModelWorkload | PlanWorkload
