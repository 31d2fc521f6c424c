"""Modules that keep a weight as codes and scales.

They spell out `(code - zero) * scale`. The compiler folds that into the product that reads it, so
the chip never holds the wide weight.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from openrdu import packing
from openrdu.errors import Error


@dataclass(frozen=True)
class Rounding:
    """How a layer quantises its input. A scale serves `group` features of a token."""

    dtype: torch.dtype
    group: int | None
    """0 for all features of a token, and None for the whole tensor."""
    is_dynamic: bool
    is_symmetric: bool


@dataclass
class Codes:
    """A matrix `[outputs, inputs]`, or one for each expert.

    `scales` and `zeros` have an entry for each block, and the blocks tile the matrix.
    """

    kind: str
    """A type in `packing.BITS`, whose codes are packed, or else the name of `codes.dtype`."""
    codes: Tensor
    scales: Tensor
    zeros: Tensor | None = None
    order: Tensor | None = None
    """The input feature of each column, if that is not its position."""
    rounding: Rounding | None = None
    input_scale: Tensor | None = None
    input_zero: Tensor | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        *rest, stored = self.codes.shape
        return (*rest, stored * 8 // packing.BITS.get(self.kind, 8))

    @staticmethod
    def of_experts(experts: Sequence[Sequence["Codes"]]) -> "Codes":
        """Each expert's matrices go one below the other."""
        every = [each for parts in experts for each in parts]
        if len({(each.kind, each.shape, each.scales.shape) for each in every}) > 1:
            raise Error("its experts are not all quantised alike")

        def stacked(name: str) -> Tensor:
            return torch.stack([torch.cat([getattr(x, name) for x in parts]) for parts in experts])

        first = every[0]
        zeros = None if first.zeros is None else stacked("zeros")
        return Codes(
            first.kind, stacked("codes"), stacked("scales"), zeros, first.order, first.rounding
        )


def _dequantize(codes: Tensor, scales: Tensor, zeros: Tensor | None) -> Tensor:
    values = codes.float()
    return (values if zeros is None else values - zeros.float()) * scales.float()


class QuantizedWeight(nn.Module):
    codes: Tensor
    scales: Tensor
    zeros: Tensor | None
    order: Tensor | None
    input_scale: Tensor | None
    input_zero: Tensor | None

    def __init__(self, codes: Codes, dtype: torch.dtype) -> None:
        super().__init__()
        self.kind, self.rounding, self.dtype = codes.kind, codes.rounding, dtype
        for field in fields(codes):
            if field.name not in ("kind", "rounding"):
                self.register_buffer(field.name, getattr(codes, field.name))

    def values(self, dtype: torch.dtype) -> Tensor:
        codes = packing.unpack(self.codes, self.kind) if self.kind in packing.BITS else self.codes
        *experts, rows, columns = self.scales.shape
        grid = (*experts, rows, 1, columns, 1)
        blocks = codes.reshape(*experts, rows, codes.shape[-2] // rows, columns, -1)
        zeros = None if self.zeros is None else self.zeros.reshape(grid)
        return _dequantize(blocks, self.scales.reshape(grid), zeros).to(dtype).reshape(codes.shape)


class QuantizedLinear(QuantizedWeight):
    def __init__(self, codes: Codes, dtype: torch.dtype, bias: Tensor | None) -> None:
        super().__init__(codes, dtype)
        self.bias = bias
        self.out_features, self.in_features = codes.shape

    @property
    def weight(self) -> Tensor:
        """For models that read a layer's matrix themselves."""
        values = self.values(self.dtype)
        return values if self.order is None else values[:, self.order.argsort()]

    def forward(self, x: Tensor) -> Tensor:
        if self.order is not None:
            x = x.index_select(-1, self.order)
        if self.rounding is None:
            return F.linear(x, self.values(x.dtype), self.bias)
        # Only factors that are not rounded again can be multiplied as codes.
        bias = None if self.bias is None else self.bias.float()
        inputs = self._rounded(x.float(), self.rounding)
        return F.linear(inputs, self.values(torch.float32), bias).to(x.dtype)

    def _rounded(self, x: Tensor, rounding: Rounding) -> Tensor:
        is_float = rounding.dtype.is_floating_point
        limits = torch.finfo(rounding.dtype) if is_float else torch.iinfo(rounding.dtype)
        groups = x.unflatten(-1, (-1, rounding.group)) if rounding.group else x
        scale, zero = self.input_scale, self.input_zero
        if scale is None:
            scale, zero = _dynamic_range(groups, rounding, limits.min, limits.max)
        steps = groups / scale if zero is None else groups / scale + zero
        steps = steps.clamp(limits.min, limits.max)
        codes = (steps if is_float else steps.round()).to(rounding.dtype)
        return _dequantize(codes, scale, zero).reshape(x.shape)


def _dynamic_range(
    x: Tensor, rounding: Rounding, least: float, most: float
) -> tuple[Tensor, Tensor | None]:
    """The scale and zero point that compressed-tensors chooses."""
    dims = list(range(x.dim())) if rounding.group is None else [-1]
    if rounding.is_symmetric:
        scale = x.abs().amax(dims, keepdim=True) / ((most - least) / 2)
        return torch.where(scale == 0, 1, scale), None
    low = x.amin(dims, keepdim=True).clamp(max=0)
    scale = (x.amax(dims, keepdim=True).clamp(min=0) - low) / (most - least)
    scale = torch.where(scale == 0, 1, scale)
    return scale, (least - low / scale).clamp(least, most).round().to(rounding.dtype)


def is_transposed(module: nn.Module) -> bool:
    """Whether the module's matrices are `[inputs, outputs]`."""
    return isinstance(module, Conv1D) or bool(getattr(module, "is_transposed", False))


@functools.cache
def _reading_codes(kind: type, name: str) -> type:
    """A class like `kind`, whose weight `name` is computed from codes when it is read."""

    def read(module: nn.Module) -> Tensor:
        stored: QuantizedWeight = getattr(module, f"quantized_{name}")
        values = stored.values(stored.dtype)
        return values.mT if is_transposed(module) else values

    return type(kind.__name__, (kind,), {name: property(read)})


def install(model: nn.Module, weight: str, codes: Codes, dtype: torch.dtype) -> None:
    """Puts `codes` in the place of the weight of this name."""
    path, _, name = weight.rpartition(".")
    module = model.get_submodule(path)
    if type(module) in (nn.Linear, Conv1D):
        bias: Tensor | None = module.bias  # type: ignore[assignment]
        model.set_submodule(path, QuantizedLinear(codes, dtype, bias))
        return
    if codes.order is not None or codes.rounding:
        what = "quantised inputs" if codes.rounding else "reordered groups (desc_act, actorder)"
        raise Error(f"{what} are supported in plain linear layers, but not in {weight}")
    delattr(module, name)
    module.add_module(f"quantized_{name}", QuantizedWeight(codes, dtype))
    module.__class__ = _reading_codes(type(module), name)  # type: ignore[arg-type]


@contextlib.contextmanager
def exact_inputs(model: nn.Module) -> Iterator[None]:
    """No layer quantises its input, which would magnify the last bit of a reordered sum."""
    layers = {each: each.rounding for each in model.modules() if isinstance(each, QuantizedWeight)}
    for layer in layers:
        layer.rounding = None
    try:
        yield
    finally:
        for layer, rounding in layers.items():
            layer.rounding = rounding
