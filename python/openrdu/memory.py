"""How a tensor's elements lie in the host's memory."""

import itertools
from collections.abc import Iterable

import torch
from torch import Tensor


def as_real(tensor: Tensor) -> Tensor:
    """The tensor as an RDU stores it: a complex number is two floats, in a last dimension."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def as_bytes(tensor: Tensor) -> Tensor:
    """The bytes of the elements in row-major order. They are a view if the tensor is contiguous."""
    # A contiguous tensor of one element may have any stride, which `view(torch.uint8)` refuses.
    return tensor.contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8)


def have_equal_bits(first: Tensor, second: Tensor) -> bool:
    return torch.equal(as_bytes(first), as_bytes(second))


def memory_order(tensor: Tensor) -> list[int]:
    """The dimensions from outermost to innermost. One of size 1 or stride 0 keeps its place."""
    sizes, strides = tensor.shape, tensor.stride()
    moved = [dim for dim, size in enumerate(sizes) if size > 1 and strides[dim] and tensor.numel()]
    ordered = iter(sorted(moved, key=lambda dim: -strides[dim]))
    return [next(ordered) if dim in moved else dim for dim in range(len(sizes))]


def expanded_dims(tensor: Tensor) -> list[int]:
    """The dimensions along which the tensor repeats one element, as after `expand`."""
    sizes, strides = tensor.shape, tensor.stride()
    return [
        dim for dim, size in enumerate(sizes) if size > 1 and not strides[dim] and tensor.numel()
    ]


def is_dense(tensor: Tensor) -> bool:
    """Whether some order of the tensor's dimensions is contiguous."""
    return tensor.permute(memory_order(tensor)).is_contiguous()


def may_overlap_itself(tensor: Tensor) -> bool:
    span = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += (size - 1) * stride
    return False


def elements_spanned(sizes: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """How many elements of memory lie from a tensor's first to its last, both included."""
    if 0 in sizes:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))


def any_overlap(tensors: Iterable[Tensor]) -> bool:
    """Whether one of the tensors starts between the first and the last element of another."""
    spans = sorted(
        (each.data_ptr(), elements_spanned(each.shape, each.stride()) * each.element_size())
        for each in tensors
        if each.numel()
    )
    return any(later < start + size for (start, size), (later, _) in itertools.pairwise(spans))
