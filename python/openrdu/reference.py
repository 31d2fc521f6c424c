"""Runs a model's file on its own framework, and measures how far a PEF's outputs are from that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from openrdu.errors import Error
from openrdu.program import DeviceTensor, Program
from openrdu.tracing import tensors_in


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


def _run_pytorch(model: Path, program: Program) -> tuple[list[Tensor], list[Tensor]]:
    exported = torch.export.load(model)
    inputs = tensors_in(exported.example_inputs)
    if [tuple(tensor.shape) for tensor in inputs] != [each.shape for each in program.inputs()]:
        inputs = seeded_inputs(program.inputs())
    # The graph takes flat arguments, and may write to them.
    module = exported.module()
    given = (tensor.clone() for tensor in inputs)
    leaves = [
        next(given) if isinstance(node.meta["val"], Tensor) else node.meta["val"]
        for node in module.graph.find_nodes(op="placeholder")
    ]
    args, kwargs = pytree.tree_unflatten(leaves, exported.call_spec.in_spec)
    with torch.no_grad():
        return inputs, tensors_in(module(*args, **kwargs))


def _run_onnx_runtime(model: Path, program: Program) -> tuple[list[Tensor], list[Tensor]]:
    try:
        import onnxruntime
    except ImportError:
        raise Error(
            "an .onnx file is compared with ONNX Runtime; pip install onnxruntime"
        ) from None
    inputs = seeded_inputs(program.inputs())
    feed = {each.name: x.numpy() for each, x in zip(program.inputs(), inputs, strict=True)}
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    return inputs, [torch.from_numpy(output) for output in session.run(None, feed)]


@dataclass(frozen=True)
class Comparison:
    oracle: str
    errors: dict[str, float]
    """By the output's name."""
    has_16_bit_floats: bool
    predicted_seconds: float


def compare(model: Path, pef: Path) -> Comparison:
    oracles = {".pt2": ("PyTorch", _run_pytorch), ".onnx": ("ONNX Runtime", _run_onnx_runtime)}
    if model.suffix.lower() not in oracles:
        raise Error(f"{model}: only a .pt2 or .onnx file has a framework to compare with")
    oracle, run_oracle = oracles[model.suffix.lower()]
    program = Program(pef)
    try:
        inputs, expected = run_oracle(model, program)
    except Exception as error:  # Each framework has exception types of its own.
        raise Error(f"{model}: {oracle} cannot run it: {error}") from error
    program.run(inputs)
    errors = {
        output.name: relative_error(program.output(position), expected[position])
        for position, output in enumerate(program.outputs())
    }
    types = {each.dtype for each in (*program.outputs(), *program.residents.values())}
    is_narrow = not types.isdisjoint({torch.bfloat16, torch.float16})
    return Comparison(oracle, errors, is_narrow, program.report()["seconds"])
