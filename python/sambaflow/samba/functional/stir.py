"""The parallel patterns."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from openrdu import Error
from sambaflow.samba._ignored import note_ignored

_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "MIN": torch.amin,
    "MAX": torch.amax,
    "SUM": torch.sum,
}


class SNType(enum.Enum):
    """The vendor's element types. An unsigned one is held in the next wider signed type."""

    BOOL = torch.bool
    INT16 = torch.int16
    INT32 = torch.int32
    INT64 = torch.int64
    UINT16 = torch.int32
    UINT32 = torch.int64
    BF16 = torch.bfloat16
    FP32 = torch.float32


def _torch_type(dtype: torch.dtype | SNType) -> torch.dtype:
    return dtype.value if isinstance(dtype, SNType) else dtype


def _block_indices(
    table: Tensor, starts: Tensor, dims: Sequence[int], lengths: Sequence[int], batched_dims: int
) -> tuple[Tensor, ...]:
    """An index per dimension of the table, which together select a block for each row of starts."""
    if not len(dims) == len(lengths) == starts.shape[-1]:
        raise Error(
            f"each index row has {starts.shape[-1]} entries, but there are {len(dims)} dimensions "
            f"and {len(lengths)} lengths"
        )
    leading, sizes = starts.shape[:-1], table.shape[batched_dims:]
    columns = {dim % len(sizes): column for column, dim in enumerate(dims)}

    def count_along(axis: int, length: int) -> Tensor:
        shape = [length if each == axis else 1 for each in range(len(leading) + len(sizes))]
        return torch.arange(length, device=table.device).view(shape)

    indices = [count_along(axis, table.shape[axis]) for axis in range(batched_dims)]
    for dim, size in enumerate(sizes):
        length = lengths[columns[dim]] if dim in columns else size
        if not 1 <= length <= size:
            raise Error(f"a block of length {length} does not fit dimension {dim} of size {size}")
        index = count_along(len(leading) + dim, length)
        if dim in columns:
            start = starts[..., columns[dim]].long().clamp(0, size - length)
            index = index + start.reshape(*leading, *[1] * len(sizes))
        indices.append(index)
    return tuple(indices)


def sn_gather(
    input_tensor: Tensor,
    start_indices: Tensor,
    gather_dims: Sequence[int],
    gather_lengths: Sequence[int],
    batched_dims: int = 0,
) -> Tensor:
    """Takes a block for each row of `start_indices`. Dimensions that are not named are whole.

    As in XLA, a start is moved so that its block fits. The first `batched_dims` dimensions are
    shared by the table and the indices, and `gather_dims` counts from after them.
    """
    indices = _block_indices(input_tensor, start_indices, gather_dims, gather_lengths, batched_dims)
    return input_tensor[indices]


def sn_scatter(
    operand: Tensor,
    update: Tensor,
    start_indices: Tensor,
    scatter_dims: Sequence[int],
    rmw_op: str = "kUpdate",
    unique_indices: bool = False,
    batched_dims: int = 0,
) -> Tensor:
    """A copy of `operand` with the blocks of `update` written (`kUpdate`) or added (`kAdd`)."""
    note_ignored(unique_indices=unique_indices)
    if rmw_op not in ("kUpdate", "kAdd"):
        raise Error(f"rmw_op is 'kUpdate' or 'kAdd', not {rmw_op!r}")
    block = update.shape[start_indices.dim() - 1 :]
    lengths = [block[dim] for dim in scatter_dims]
    indices = _block_indices(operand, start_indices, scatter_dims, lengths, batched_dims)
    return operand.index_put(indices, update, accumulate=rmw_op == "kAdd")


def sn_zipmapreduce(
    func: Callable[..., Tensor],
    inputs: Sequence[Tensor],
    reduce_func: str | None = None,
    reduce_dim: int | Sequence[int] | None = None,
    stoc_accum: bool = False,
) -> Tensor:
    """Broadcasts the inputs and applies `func(attrs, *elements)`.

    `reduce_func` is `MIN`, `MAX` or `SUM`. Reduced dimensions stay, with size 1.
    """
    note_ignored(stoc_accum=stoc_accum)
    elements = torch.broadcast_tensors(*inputs)
    attrs = {"shape": elements[0].shape, "device": elements[0].device}
    result = func(attrs, *elements).expand(elements[0].shape)
    if reduce_func is None:
        return result
    if reduce_func not in _REDUCTIONS:
        raise Error(f"reduce_func is one of {', '.join(_REDUCTIONS)}, not {reduce_func!r}")
    dims = list(range(result.dim())) if reduce_dim is None else reduce_dim
    return _REDUCTIONS[reduce_func](result, dim=dims, keepdim=True).to(result.dtype)


def sn_imm(input: float, dtype: torch.dtype | SNType) -> Tensor:
    """A constant."""
    return torch.full((), input, dtype=_torch_type(dtype))


def sn_iteridx(attrs: dict[str, Any], dim: int, dtype: torch.dtype | SNType) -> Tensor:
    """Within the `func` of `sn_zipmapreduce`, each element's index along `dim`."""
    shape = [1] * len(attrs["shape"])
    shape[dim] = attrs["shape"][dim]
    return torch.arange(shape[dim], device=attrs["device"]).to(_torch_type(dtype)).view(shape)


def sn_select(cond: Tensor, true_val: Tensor | float, false_val: Tensor | float) -> Tensor:
    """Chooses element by element."""
    return torch.where(cond.bool(), true_val, false_val)


def sn_fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """`a * b + c`."""
    return a * b + c


def sn_multinomial(probs: Tensor, pre_generated_randoms: Tensor) -> Tensor:
    """For each number in [0, 1), the index that it draws from the last dimension of `probs`."""
    bounds = probs.float().cumsum(-1).unsqueeze(-2)
    thresholds = pre_generated_randoms.float().unsqueeze(-1) * bounds[..., -1:]
    return (bounds <= thresholds).sum(-1).clamp(max=probs.shape[-1] - 1)


def triu_fill(input: Tensor, value: float) -> Tensor:
    """Sets the elements above the diagonal of the last two dimensions."""
    rows, columns = (torch.arange(size, device=input.device) for size in input.shape[-2:])
    return input.masked_fill(columns > rows.unsqueeze(-1), value)


def addmm(bias: Tensor, x: Tensor, weight: Tensor, is_transposed: bool = False) -> Tensor:
    """`x @ weight + bias` for `x` of any rank. A transposed weight has the shape (out, in)."""
    return torch.nn.functional.linear(x, weight if is_transposed else weight.t(), bias)
