"""Compile a model, run it, and compare its outputs with PyTorch's or ONNX Runtime's.

The inputs are the examples in a .pt2 file, or else seeded ones. The error of floats is the L2 norm
of the difference over that of the reference, and that of integers is the share that differ. Buffers
that the model writes are compared too. No code in the file is run.

Examples:
  openrdu verify model.pt2
  openrdu verify model.onnx --arch tiny --graphamp-preset mp1
"""

import argparse
import math
import tempfile
from pathlib import Path

from openrdu.compiler import compile_file
from openrdu.errors import Error
from openrdu.flags import (
    TRAINING_FLAGS,
    add_compiler_flags,
    all_values,
    flags_among,
    in_scratch,
    within,
)

# Reordered FP32 sums stay far below the first, and a deep model in BF16 below the second.
_FP32_TOLERANCE = 1e-4
_ROUNDED_TOLERANCE = 5e-2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a .pt2 or .onnx file")
    parser.add_argument(
        "--tolerance",
        metavar="E",
        type=within(float, 0, math.inf),
        help=f"the largest error that passes; {_FP32_TOLERANCE}, or with 16-bit floats "
        f"{_ROUNDED_TOLERANCE}",
    )
    # The reference is one forward pass, on all of the model's inputs and outputs.
    add_compiler_flags(parser, but={*TRAINING_FLAGS, "graph", "region"})


def _assigned(given: str | list[str] | None) -> dict[str, str]:
    """The values of a NAME=VALUE flag, which the compiler has accepted."""
    pairs = (each.rpartition("=") for each in all_values(given))
    return {name: value for name, _, value in pairs}


def _number(text: str) -> float:
    if text.isalpha():
        return text.lower() in ("true", "yes", "on")
    return int(text) if text.lstrip("-").isdigit() else float(text)


def run(args: argparse.Namespace) -> None:
    flags = flags_among(vars(args))
    with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch:
        pef = compile_file(args.model, in_scratch(flags, scratch))
        # Only now, so that help and a refused model do not wait for PyTorch.
        from openrdu import reference

        dims = {name: int(size) for name, size in _assigned(args.dim).items()}
        constants = {name: _number(text) for name, text in _assigned(args.constant).items()}
        comparison = reference.compare(args.model, pef, dims, constants)

    rounded = comparison.has_16_bit_floats or flags.get("graphamp_preset", "mp0") != "mp0"
    tolerance = args.tolerance
    if tolerance is None:
        tolerance = _ROUNDED_TOLERANCE if rounded else _FP32_TOLERANCE
    for name, error in comparison.errors.items():
        print(f"{name}: error {error:.2e} against {comparison.oracle}")
    print(f"Predicted time of a step: {comparison.predicted_seconds:.3e} s")
    print(f"Its expected error: {comparison.expected_error}")
    if failed := [name for name, error in comparison.errors.items() if not error <= tolerance]:
        raise Error(f"{args.model}: the error of {', '.join(failed)} is above {tolerance}")
    print(f"Every error is within {tolerance}")
