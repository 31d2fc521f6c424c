"""How a tensor's elements lie in the host's memory."""

import itertools
from collections.abc import Iterable

from torch import Tensor


def memory_order(tensor: Tensor) -> list[int]:
    """Its dimensions from the outermost to the innermost. Those of one element stay in place."""
    sizes, strides = tensor.shape, tensor.stride()
    moved = [dim for dim, size in enumerate(sizes) if size > 1 and strides[dim] and tensor.numel()]
    ordered = iter(sorted(moved, key=lambda dim: -strides[dim]))
    return [next(ordered) if dim in moved else dim for dim in range(len(sizes))]


def expanded_dims(tensor: Tensor) -> list[int]:
    """Those along which it repeats an element."""
    sizes, strides = tensor.shape, tensor.stride()
    return [
        dim for dim, size in enumerate(sizes) if size > 1 and not strides[dim] and tensor.numel()
    ]


def is_dense(tensor: Tensor) -> bool:
    """Whether some order of its dimensions is contiguous."""
    return tensor.permute(memory_order(tensor)).is_contiguous()


def may_overlap_itself(tensor: Tensor) -> bool:
    span = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += (size - 1) * stride
    return False


def elements_spanned(sizes: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """From its first element to its last."""
    if 0 in sizes:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))


def any_overlap(tensors: Iterable[Tensor]) -> bool:
    """Whether one of them starts between the first and the last element of another."""
    spans = sorted(
        (each.data_ptr(), elements_spanned(each.shape, each.stride()) * each.element_size())
        for each in tensors
        if each.numel()
    )
    return any(later < start + size for (start, size), (later, _) in itertools.pairwise(spans))
