"""Measures the tools on this computer beside PyTorch, and fails if a ratio is past its limit.

step     a simulated step with values, over an eager step on as many threads
compile  sn-compile and a timing-only run, over torch.export.export and save
memory   the peak of sn-compile or sn-run, over 1.5 x (weights + live activations) + 300 MiB
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from torch.utils import _pytree as pytree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

import zoo
from harness import TOOLS, Workspace, assert_matches, run_eager

LIMITS = {"step": 1.5, "compile": 3.0, "memory": 1.0}
TIMED_STEPS = 5
MIB = 1 << 20

T = TypeVar("T")

# Linux starts a child's peak at its parent's size, so the tool gets a small parent.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = timeit.default_timer()
    return work(), timeit.default_timer() - start


def peak_bytes(tool: str, *arguments: object) -> int:
    command = [sys.executable, "-S", "-c", PRINT_PEAK_KIB, *map(str, (TOOLS / tool, *arguments))]
    return 1024 * int(subprocess.check_output(command))


def needed_bytes(program: torch.export.ExportedProgram) -> int:
    """The most that is alive at once, weights included. Views share their base's storage."""
    nodes = list(program.graph.nodes)
    lifetimes: dict[torch.UntypedStorage, range] = {}
    for position, node in enumerate(nodes):
        end = len(nodes) if node.op == "placeholder" else position + 1
        for value in pytree.tree_leaves([n.meta.get("val") for n in (node, *node.all_input_nodes)]):
            if isinstance(value, torch.Tensor):
                so_far = lifetimes.get(value.untyped_storage(), range(position, end))
                lifetimes[value.untyped_storage()] = range(so_far.start, max(so_far.stop, end))
    return max(
        sum(storage.nbytes() for storage, lifetime in lifetimes.items() if position in lifetime)
        for position in range(len(nodes))
    )


def measure(name: str, workspace: Workspace) -> dict[str, float]:
    torch.manual_seed(0)
    module, inputs = zoo.FULL[name]()
    model, export_seconds = timed(lambda: workspace.export(module, inputs))
    pef, compile_seconds = timed(lambda: workspace.compile(model))
    _, timing_seconds = timed(pef.run_timing)

    # On both sides the first step warms the caches, and is left out.
    result = pef.run(inputs, "-n", 1 + TIMED_STEPS, "--threads", torch.get_num_threads())
    assert_matches(result.outputs, run_eager(module, inputs))
    eager_seconds = timeit.repeat(lambda: run_eager(module, inputs), repeat=TIMED_STEPS, number=1)
    step_seconds = result.report["host_seconds"][1:]

    peak = max(
        peak_bytes("sn-compile", model, "--output-folder", workspace.folder / "again"),
        peak_bytes("sn-run", pef.path, "--inputs", pef.write_inputs(inputs)),
    )
    return {
        "step": statistics.median(step_seconds) / statistics.median(eager_seconds),
        "compile": (compile_seconds + timing_seconds) / export_seconds,
        "memory": peak / (1.5 * needed_bytes(torch.export.export(module, inputs)) + 300 * MIB),
    }


def print_row(title: str, ratios: dict[str, float]) -> None:
    print(f"{title:<34}", *(f"{ratios[kind]:>8.2f}" for kind in LIMITS), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", action="append", choices=zoo.FULL, help="default: all")
    names = parser.parse_args().model or list(zoo.FULL)

    # The first export imports much of PyTorch, which would flatter the first model's ratio.
    with tempfile.TemporaryDirectory() as folder:
        Workspace(Path(folder)).export(torch.neg, [torch.zeros(1)])

    print(f"{'':<34}", *(f"{kind:>8}" for kind in LIMITS))
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(name, Workspace(Path(folder))))
        print_row(name, rows[-1])

    overall = {kind: statistics.geometric_mean(row[kind] for row in rows) for kind in LIMITS}
    overall["memory"] = max(row["memory"] for row in rows)
    print_row("geometric mean (memory: largest)", overall)
    print_row("limit", LIMITS)
    return 0 if all(overall[kind] <= limit for kind, limit in LIMITS.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
