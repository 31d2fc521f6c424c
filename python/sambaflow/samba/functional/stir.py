"""The parallel patterns."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from openrdu import Error
from sambaflow.samba._ignored import note_ignored
from sambaflow.samba.directives import as_one_operator

_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "MIN": torch.amin,
    "MAX": torch.amax,
    "SUM": torch.sum,
    "MEAN": torch.mean,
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

    def to_torch_reference_type(self) -> torch.dtype:
        """The type that holds its values in PyTorch."""
        return self.value


def _torch_type(dtype: torch.dtype | SNType) -> torch.dtype:
    return dtype.value if isinstance(dtype, SNType) else dtype


def _block_indices(
    table: Tensor, starts: Tensor, dims: Sequence[int], lengths: Sequence[int], batched_dims: int
) -> tuple[Tensor, ...]:
    """An index per dimension of the table, which together select a block for each row of starts.

    A start is moved so that its block fits.
    """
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


@as_one_operator("gather")
def sn_gather(
    input_tensor: Tensor,
    start_indices: Tensor,
    gather_dims: Sequence[int],
    gather_lengths: Sequence[int],
    batched_dims: int = 0,
) -> Tensor:
    """Takes a block of `input_tensor` for each row of `start_indices`.

    A block has `gather_lengths` along `gather_dims`, and spans the other dimensions. As in XLA, a
    start is moved so that its block fits. The table and the indices share their first
    `batched_dims` dimensions, and `gather_dims` counts from after those.
    """
    indices = _block_indices(input_tensor, start_indices, gather_dims, gather_lengths, batched_dims)
    return input_tensor[indices]


@as_one_operator("scatter")
def sn_scatter(
    operand: Tensor,
    update: Tensor,
    start_indices: Tensor,
    scatter_dims: Sequence[int],
    rmw_op: str = "kUpdate",
    unique_indices: bool = False,
    batched_dims: int = 0,
) -> Tensor:
    """A copy of `operand` with the blocks of `update` written (`kUpdate`) or added (`kAdd`).

    As in XLA, a block that does not fit is left out.
    """
    note_ignored(unique_indices=unique_indices)
    if rmw_op not in ("kUpdate", "kAdd"):
        raise Error(f"rmw_op is 'kUpdate' or 'kAdd', not {rmw_op!r}")
    block = update.shape[start_indices.dim() - 1 :]
    lengths = [block[dim] for dim in scatter_dims]
    indices = _block_indices(operand, start_indices, scatter_dims, lengths, batched_dims)
    fits = torch.ones((), dtype=torch.bool)
    for column, (dim, length) in enumerate(zip(scatter_dims, lengths, strict=True)):
        start = start_indices[..., column]
        fits = fits & (start >= 0) & (start <= operand.shape[batched_dims:][dim] - length)
    fits = fits.reshape(*fits.shape, *[1] * len(block))
    update = update.to(operand.dtype)
    if rmw_op == "kAdd":
        return operand.index_put(indices, torch.where(fits, update, 0), accumulate=True)
    if math.prod(start_indices.shape[batched_dims:-1]) == 1:
        # The only block of its sample may write back what is there, which keeps a cache in place.
        return operand.index_put(indices, torch.where(fits, update, operand[indices]))
    # Among several, that could undo another's write. So such a block goes to a margin instead.
    dim = batched_dims + scatter_dims[0] % len(block)
    size, margin = operand.shape[dim], torch.zeros_like(operand.narrow(dim, 0, 1))
    diverted = (*indices[:dim], torch.where(fits, indices[dim], size), *indices[dim + 1 :])
    return torch.cat([operand, margin], dim).index_put(diverted, update).narrow(dim, 0, size)


@as_one_operator("zipmapreduce")
def sn_zipmapreduce(
    func: Callable[..., Tensor],
    inputs: Sequence[Tensor],
    reduce_func: str | None = None,
    reduce_dim: int | Sequence[int] | None = None,
    stoc_accum: bool = False,
) -> Tensor:
    """Broadcasts the inputs and applies `func(attrs, *elements)`.

    `reduce_func` is one of `sn_reduce`'s. Reduced dimensions stay, with size 1.
    """
    note_ignored(stoc_accum=stoc_accum)
    elements = torch.broadcast_tensors(*inputs)
    attrs = {"shape": elements[0].shape, "device": elements[0].device}
    result = func(attrs, *elements).expand(elements[0].shape)
    return result if reduce_func is None else sn_reduce(result, reduce_dim, reduce_func, True)


def sn_reduce(
    input: Tensor, dim: int | Sequence[int] | None = None, fn: str = "SUM", keepdim: bool = False
) -> Tensor:
    """The `MIN`, `MAX`, `SUM` or `MEAN` along `dim`, or of all elements, in the input's type."""
    if fn not in _REDUCTIONS:
        raise Error(f"a reduction is one of {', '.join(_REDUCTIONS)}, not {fn!r}")
    dims = list(range(input.dim())) if dim is None else dim
    return _REDUCTIONS[fn](input, dim=dims, keepdim=keepdim).to(input.dtype)


def sn_embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient."""
    return torch.nn.functional.embedding(input.long(), weight, padding_idx)


def sn_imm(input: float, dtype: torch.dtype | SNType) -> Tensor:
    """A scalar tensor with the value `input`."""
    return torch.full((), input, dtype=_torch_type(dtype))


def sn_iteridx(
    attrs: dict[str, Any], dim: int, dtype: torch.dtype | SNType | None = None
) -> Tensor:
    """Within the `func` of `sn_zipmapreduce`, each element's index along `dim`."""
    shape = [1] * len(attrs["shape"])
    shape[dim] = attrs["shape"][dim]
    return (
        torch.arange(shape[dim], device=attrs["device"])
        .to(_torch_type(dtype or SNType.INT32))
        .view(shape)
    )


def sn_select(cond: Tensor, true_val: Tensor | float, false_val: Tensor | float) -> Tensor:
    """`true_val` where `cond` is not zero, and `false_val` elsewhere."""
    return torch.where(cond.bool(), true_val, false_val)


def sn_fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """`a * b + c`."""
    return a * b + c


@as_one_operator("multinomial")
def sn_multinomial(probs: Tensor, pre_generated_randoms: Tensor) -> Tensor:
    """Samples indices from the last dimension of `probs`, one for each random number in [0, 1)."""
    bounds = probs.float().cumsum(-1).unsqueeze(-2)
    thresholds = pre_generated_randoms.float().unsqueeze(-1) * bounds[..., -1:]
    return (bounds <= thresholds).sum(-1).clamp(max=probs.shape[-1] - 1)


@as_one_operator("triufill")
def triu_fill(input: Tensor, value: float) -> Tensor:
    """A copy with `value` above the diagonal of the last two dimensions."""
    rows, columns = (torch.arange(size, device=input.device) for size in input.shape[-2:])
    return input.masked_fill(columns > rows.unsqueeze(-1), value)


def addmm(
    bias: Tensor,
    x: Tensor,
    weight: Tensor,
    is_transposed: bool = False,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * bias + alpha * x @ weight`, at any rank. A transposed weight is (out, in)."""
    weight = weight if is_transposed else weight.t()
    if beta == alpha == 1:
        result = torch.nn.functional.linear(x, weight, bias)
    else:
        result = beta * bias + alpha * torch.nn.functional.linear(x, weight)
    return result if out is None else out.copy_(result)


@as_one_operator("groupby")
def groupby(
    tensor: Tensor,
    num_bins: int = 32,
    capacity: int = 1,
    samples_to_reset: int = 1,
    with_hist_buffer: bool = False,
    no_overflow_bin: bool = False,
) -> tuple[Tensor, Tensor]:
    """Deals keys into bins, as tokens are dealt to experts. Returns their slots and a histogram.

    `tensor` has a row of keys for each sample. In order, each key takes the next of its bin's
    `capacity` slots, `key * capacity + n`. If the bin is full, the key gets the overflow slot
    `num_bins * capacity`, or with `no_overflow_bin` it gets -1, which `sn_scatter` leaves out. The
    bins start empty every `samples_to_reset` samples. For each such run, a row of the histogram
    counts the keys in each bin. The vendor publishes only the signature, so this meaning is
    inferred.
    """
    note_ignored(with_hist_buffer=with_hist_buffer)
    if tensor.is_floating_point() or tensor.dim() < 2:
        raise Error("groupby takes a row of integer keys for each sample")
    if min(num_bins, capacity, samples_to_reset) < 1 or tensor.shape[0] % samples_to_reset:
        raise Error(
            "num_bins, capacity and samples_to_reset must be at least 1, and the last must divide "
            f"the {tensor.shape[0]} samples"
        )
    keys = tensor.reshape(tensor.shape[0] // samples_to_reset, -1)
    members = (keys.unsqueeze(-1) == torch.arange(num_bins, device=tensor.device)).int()
    counts = members.cumsum(1)
    turns = (counts * members).sum(-1) - 1
    unseated = -1 if no_overflow_bin else num_bins * capacity
    slots = torch.where((turns >= 0) & (turns < capacity), keys * capacity + turns, unseated)
    return slots.int().view(tensor.shape), counts[:, -1].clamp(max=capacity).int()
