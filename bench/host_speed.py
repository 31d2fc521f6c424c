"""Measures the tools on this computer beside PyTorch, and fails if a ratio is past its limit.

step     a simulated step with values, over an eager step on as many threads
compile  sn-compile and a timing-only run, over torch.export.export and save
memory   the peak of sn-compile or sn-run, over 1.5 x (weights + live activations) + 300 MiB

Without a limit, it also gives:

onnx     the same simulated step, over ONNX Runtime's on as many threads
gain     a simulated step on one thread, over one on two

language_model.py compares compiling and timing with tracing for a model of 70B weights.
"""

import argparse
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

from measuring import MIB, cost_of, timed

import zoo
from harness import TOOLS, Pef, Workspace, assert_matches, run_eager

LIMITS = {"step": 1.5, "compile": 3.0, "memory": 1.0}
COLUMNS = (*LIMITS, "onnx", "gain")
TIMED_STEPS = 5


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


def step_seconds(step: Callable[[], object]) -> float:
    """Here and in `simulate`, the first step warms the caches and is left out."""
    return statistics.median(timeit.repeat(step, repeat=1 + TIMED_STEPS, number=1)[1:])


def simulate(pef: Pef, inputs: Sequence[Tensor], expected: Sequence[Tensor], threads: int) -> float:
    result = pef.run(inputs, "-n", 1 + TIMED_STEPS, "--threads", threads)
    assert_matches(result.outputs, expected)
    return float(statistics.median(result.report["host_seconds"][1:]))


def onnx_runtime_seconds(
    program: torch.export.ExportedProgram, inputs: Sequence[Tensor], threads: int, path: Path
) -> float:
    """With all of ONNX Runtime's own rewrites."""
    torch.onnx.export(program, f=path, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    feed = {x.name: value.numpy() for x, value in zip(session.get_inputs(), inputs, strict=True)}
    return step_seconds(lambda: session.run(None, feed))


def measure(name: str, workspace: Workspace) -> dict[str, float]:
    torch.manual_seed(0)
    module, inputs = zoo.FULL[name]()
    model, export_seconds = timed(lambda: workspace.export(module, inputs))
    pef, compile_seconds = timed(lambda: workspace.compile(model))
    _, timing_seconds = timed(pef.run_timing)

    threads = torch.get_num_threads()
    expected = run_eager(module, inputs)
    simulated = {count: simulate(pef, inputs, expected, count) for count in {1, 2, threads}}
    eager_seconds = step_seconds(lambda: run_eager(module, inputs))
    program = torch.export.export(module, inputs)
    onnx_seconds = onnx_runtime_seconds(program, inputs, threads, workspace.folder / "model.onnx")

    costs = (
        cost_of(TOOLS / "sn-compile", model, "--output-folder", workspace.folder / "again"),
        cost_of(TOOLS / "sn-run", pef.path, "--inputs", pef.write_inputs(inputs)),
    )
    peak = max(cost.peak_bytes for cost in costs)
    return {
        "step": simulated[threads] / eager_seconds,
        "compile": (compile_seconds + timing_seconds) / export_seconds,
        "memory": peak / (1.5 * needed_bytes(program) + 300 * MIB),
        "onnx": simulated[threads] / onnx_seconds,
        "gain": simulated[1] / simulated[2],
    }


def print_row(title: str, ratios: dict[str, float]) -> None:
    print(f"{title:<34}", *(f"{ratio:>8.2f}" for ratio in ratios.values()), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", action="append", choices=zoo.FULL, help="default: all")
    names = parser.parse_args().model or list(zoo.FULL)

    # The first export imports much of PyTorch, which would flatter the first model's ratio.
    with tempfile.TemporaryDirectory() as folder:
        Workspace(Path(folder)).export(torch.neg, [torch.zeros(1)])

    print(f"{'':<34}", *(f"{kind:>8}" for kind in COLUMNS))
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(name, Workspace(Path(folder))))
        print_row(name, rows[-1])

    overall = {kind: statistics.geometric_mean(row[kind] for row in rows) for kind in COLUMNS}
    overall["memory"] = max(row["memory"] for row in rows)
    print_row("geometric mean (memory: largest)", overall)
    print_row("limit", LIMITS)
    return 0 if all(overall[kind] <= limit for kind, limit in LIMITS.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
