"""Runs a model's file on its own framework, and measures how far a PEF's outputs are from that."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from openrdu.errors import Error
from openrdu.memory import as_real
from openrdu.program import DeviceTensor, Program
from openrdu.pt2 import Archive


def relative_error(actual: Tensor, expected: Tensor) -> float:
    """The L2 norm of the difference over that of `expected`.

    It is infinite if shapes, infinities or NaNs differ.
    """
    if actual.shape != expected.shape:
        return math.inf
    actual, expected = actual.detach().double(), expected.detach().double()
    finite = expected.isfinite()
    if not torch.allclose(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    difference = (actual - expected)[finite].norm()
    if difference == 0:
        return 0.0
    return float((difference / expected[finite].norm()).nan_to_num(math.inf, math.inf))


def seeded_inputs(declared: Sequence[DeviceTensor]) -> list[Tensor]:
    """Floats between -1 and 1. Integers are 0 or 1, so that they are valid indices."""
    generator = torch.Generator().manual_seed(0)
    return [
        tensor.empty().uniform_(-1, 1, generator=generator)
        if tensor.dtype.is_floating_point
        else tensor.empty().random_(2, generator=generator)
        for tensor in declared
    ]


def _error(actual: Tensor, expected: Tensor) -> float:
    """The relative error of floats. Of integers, the share that differ, by however little."""
    if expected.is_floating_point() or actual.shape != expected.shape:
        return relative_error(actual, expected)
    return int((actual != expected).sum()) / max(1, expected.numel())


@dataclass(frozen=True)
class _Run:
    inputs: list[Tensor]
    outputs: list[Tensor]
    buffers: dict[str, Tensor]
    """Only the buffers that the step changed."""


def _run_pytorch(
    model: Path, program: Program, dims: Mapping[str, int], constants: Mapping[str, float]
) -> _Run:
    archive, declared = Archive(model), program.inputs()
    inputs = archive.example_inputs()
    if inputs is None:
        warnings.warn(
            f"{model}: reading its example inputs would run pickled code, so seeded ones are used",
            stacklevel=2,
        )
    if (
        inputs is None
        or any(tensor.is_meta for tensor in inputs)
        or [tuple(tensor.shape) for tensor in inputs] != [each.shape for each in declared]
    ):
        inputs = seeded_inputs(declared)
    before = {name: archive.weights[name].clone() for name in archive.buffer_names()}
    outputs = archive.run(inputs, dims, constants)
    after = {name: archive.weights[name] for name in before if name in program.residents}
    changed = {name: value for name, value in after.items() if not value.equal(before[name])}
    return _Run(inputs, outputs, changed)


def _run_onnx_runtime(
    model: Path, program: Program, _dims: Mapping[str, int], constants: Mapping[str, float]
) -> _Run:
    try:
        import onnxruntime
    except ImportError:
        raise Error(
            "an .onnx file is compared with ONNX Runtime; pip install onnxruntime"
        ) from None
    inputs = seeded_inputs(program.inputs())
    feed = {each.name: x.numpy() for each, x in zip(program.inputs(), inputs, strict=True)}
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    for each in session.get_inputs():
        if each.name in constants:
            kind = each.type.removeprefix("tensor(").removesuffix(")")
            dtype = "float32" if kind == "float" else kind
            feed[each.name] = np.full([1] * len(each.shape), constants[each.name], dtype)
    return _Run(inputs, [torch.from_numpy(output) for output in session.run(None, feed)], {})


@dataclass(frozen=True)
class Comparison:
    oracle: str
    errors: dict[str, float]
    """By the name of the output or buffer."""
    has_16_bit_floats: bool
    predicted_seconds: float
    expected_error: str


def compare(
    model: Path, pef: Path, dims: Mapping[str, int], constants: Mapping[str, float]
) -> Comparison:
    """`dims` and `constants` are what `--dim` and `--constant` gave the PEF."""
    oracles = {".pt2": ("PyTorch", _run_pytorch), ".onnx": ("ONNX Runtime", _run_onnx_runtime)}
    if model.suffix.lower() not in oracles:
        raise Error(f"{model}: only a .pt2 or .onnx file has a framework to compare with")
    oracle, run_oracle = oracles[model.suffix.lower()]
    program = Program(pef)
    try:
        expected = run_oracle(model, program, dims, constants)
    except Exception as error:  # Each framework has exception types of its own.
        raise Error(f"{model}: {oracle} cannot run it: {error}") from error
    program.run(expected.inputs)
    errors = {
        output.name: _error(program.output(position), expected.outputs[position])
        for position, output in enumerate(program.outputs())
    }
    for name, value in expected.buffers.items():
        errors[f"buffer {name}"] = _error(program.read(name), as_real(value))
    types = {each.dtype for each in (*program.outputs(), *program.residents.values())}
    is_narrow = not types.isdisjoint({torch.bfloat16, torch.float16})
    report = program.report()
    return Comparison(
        oracle, errors, is_narrow, report["seconds"], report["expected_error"]["text"]
    )
