"""Checks that the tools' cost on this computer grows no faster than the job.

time    ten times the operators, the batch or the steps take at most 12 times the processor time,
        for sn-compile, for sn-run --timing-only and for sn-run with values, each on its own
memory  10,000 steps take at most 1 MiB more than 1,000, in sn-run and from Python
"""

import argparse
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

from measuring import MIB, cost_of

import openrdu
from harness import TOOLS, Workspace, run_tool
from sambaflow import samba

FACTOR = 10
MOST_GROWTH = 12.0
STEPS = 10_000
MOST_EXTRA_BYTES = MIB
WIDTH = 128
TRAINING = ("--optimizer", "adamw")


class MeanSquare(nn.Module):
    """Ends a model in a loss, so that it can be trained too."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)
        return y.square().mean()


class Branches(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return sum((branch(x) for branch in self), x)


def repeated(layers: int, batch: int = 2) -> tuple[nn.Module, Tensor]:
    blocks = [
        nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True)
        for _ in range(layers)
    ]
    return MeanSquare(*blocks), torch.randn(batch, 64, WIDTH)


def distinct_blocks(count: int) -> list[nn.Module]:
    """No two have the same shapes, so the compiler can reuse nothing."""
    sizes = [(first, second) for first in range(96, 160) for second in range(96, 160)]
    return [
        nn.Sequential(
            nn.Linear(WIDTH, first),
            nn.GELU(),
            nn.Linear(first, second),
            nn.LayerNorm(second),
            nn.Linear(second, WIDTH),
        )
        for first, second in random.Random(0).sample(sizes, count)
    ]


def chain(blocks: int) -> tuple[nn.Module, Tensor]:
    return MeanSquare(*distinct_blocks(blocks)), torch.randn(128, WIDTH)


def fan(blocks: int) -> tuple[nn.Module, Tensor]:
    return MeanSquare(Branches(distinct_blocks(blocks))), torch.randn(128, WIDTH)


def small() -> tuple[nn.Module, Tensor]:
    return MeanSquare(*distinct_blocks(1)), torch.randn(4, WIDTH)


@dataclass(frozen=True)
class Case:
    """A model that is measured at `size` and at ten times that."""

    build: Callable[[int], tuple[nn.Module, Tensor]]
    size: int


CASES = {
    "repeated": Case(repeated, 8),
    "distinct": Case(chain, 20),
    "branches": Case(fan, 20),
    "batch": Case(partial(repeated, 2), 32),
}


def cpu_seconds(runs: int, tool: str, *arguments: object) -> float:
    """The least of several runs. Other work on the computer disturbs it less than wall time."""

    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run_tool(tool, *arguments)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(runs))


def with_values(pef: Path, steps: int = 1) -> tuple[object, ...]:
    return pef, "--random-inputs", "--threads", 1, "-n", steps


def tool_seconds(model: Path, flags: tuple[str, ...], runs: int) -> dict[str, float]:
    pef = model.parent / "timed" / "timed.pef"
    naming = ("--output-folder", model.parent, "--pef-name", pef.stem)
    return {
        "compile": cpu_seconds(runs, "sn-compile", model, *flags, *naming),
        "timing": cpu_seconds(runs, "sn-run", pef, "--timing-only"),
        "values": cpu_seconds(runs, "sn-run", *with_values(pef)),
    }


def time_holds(title: str, before: float, after: float) -> bool:
    print(f"{title:<32}{before:8.3f} s {after:8.3f} s {after / before:6.1f} times", flush=True)
    return after <= MOST_GROWTH * before


def memory_holds(title: str, before: int, after: int) -> bool:
    print(f"{title:<32}{before / MIB:8.1f} MiB {(after - before) / MIB:+6.2f} MiB", flush=True)
    return after - before <= MOST_EXTRA_BYTES


def check_sizes(name: str, workspace: Workspace, runs: int) -> Iterator[bool]:
    case = CASES[name]
    samples = (case.build(size) for size in (case.size, FACTOR * case.size))
    models = [workspace.export(module, [x]) for module, x in samples]
    for mode, flags in (("inference", ()), ("training", TRAINING)):
        before, after = (tool_seconds(model, flags, runs) for model in models)
        for part in before:
            yield time_holds(f"{name}, {mode}, {part}", before[part], after[part])


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def check_python_steps(title: str, step: Callable[[], object]) -> Iterator[bool]:
    """The first tenth of the steps against all of them."""
    step()
    start = time.thread_time()
    marks = []
    for count in (STEPS // FACTOR, STEPS - STEPS // FACTOR):
        for _ in range(count):
            step()
        marks.append((time.thread_time() - start, resident_bytes()))
    yield time_holds(title, *(seconds for seconds, _ in marks))
    yield memory_holds(title, *(size for _, size in marks))


def check_steps(workspace: Workspace, runs: int) -> Iterator[bool]:
    module, x = small()
    model = workspace.export(module, [x])
    for mode, flags in (("inference", ()), ("training", TRAINING)):
        pef = workspace.compile(model, *flags).path
        commands = [with_values(pef, steps) for steps in (STEPS // FACTOR, STEPS)]
        title = f"steps, {mode}, sn-run"
        yield time_holds(title, *(cpu_seconds(runs, "sn-run", *words) for words in commands))
        peaks = (cost_of(TOOLS / "sn-run", *words).peak_bytes for words in commands)
        yield memory_holds(title, *peaks)

    yield from check_python_steps(
        "steps, inference, Python", partial(openrdu.compile(module, x), x)
    )
    optimizer = torch.optim.AdamW(module.parameters())
    config = {"output_folder": str(workspace.folder)}
    compiled = samba.session.compile(module, (x,), optimizer, config_dict=config)
    outputs = samba.utils.trace_graph(module, (x,), optimizer, pef=compiled)
    yield from check_python_steps(
        "steps, training, Python", partial(samba.session.run, (x,), outputs, {"lr": 1e-4})
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--case", action="append", choices=[*CASES, "steps"], help="default: all")
    parser.add_argument("--runs", type=int, default=3, help="of each command; the fastest counts")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    failures = 0
    for name in args.case or [*CASES, "steps"]:
        check = check_steps if name == "steps" else partial(check_sizes, name)
        with tempfile.TemporaryDirectory() as folder:
            failures += list(check(Workspace(Path(folder)), args.runs)).count(False)
    print(f"{failures} past their limits")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
