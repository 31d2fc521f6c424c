"""Host tensors that have no values yet: those on the meta device, and blank or lazy ones."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from openrdu import Error
from openrdu.memory import expanded_dims
from openrdu.program import format_type

Materializer = Callable[[Any], Tensor]


@dataclass(frozen=True)
class _Blank:
    version: int
    materializer: Materializer | None


_blanks = WeakIdKeyDictionary()


def version_of(tensor: Tensor) -> int:
    """Grows with each write in place."""
    return 0 if tensor.is_inference() else tensor._version


def untouched_zeros(shape: Iterable[int], dtype: torch.dtype | None) -> Tensor:
    """Unlike those of `torch.zeros`, they take no memory until they are written."""
    shape, dtype = tuple(shape), dtype or torch.get_default_dtype()
    if not math.prod(shape):
        return torch.zeros(shape, dtype=dtype)
    memory = torch.from_numpy(np.zeros(math.prod(shape) * dtype.itemsize, np.uint8))
    strides = torch.empty(shape, device="meta").stride()
    return torch.empty(0, dtype=dtype, device="cpu").set_(
        memory.untyped_storage(), 0, shape, strides
    )


def mark_blank(tensor: Tensor, materializer: Materializer | None) -> None:
    """Marks the tensor as without values, until a write or `materialize` gives it some."""
    _blanks[tensor] = _Blank(version_of(tensor), materializer)


def has_data(tensor: Tensor) -> bool:
    blank = _blanks.get(tensor)
    return not tensor.is_meta and (blank is None or blank.version != version_of(tensor))


def materializer_of(tensor: Tensor) -> Materializer | None:
    """The function that has yet to make the tensor's values, if any."""
    return _blanks[tensor].materializer if tensor in _blanks and not has_data(tensor) else None


def materialize(tensor: Tensor) -> None:
    """Gives a lazy tensor its values, and leaves any other alone."""
    if (materializer := materializer_of(tensor)) is None:
        return
    # The materializer may read the tensor.
    blank = _blanks.pop(tensor)
    try:
        with torch.no_grad():
            value = materializer(tensor)
        if not isinstance(value, Tensor) or value.shape != tensor.shape:
            got = format_type(value.dtype, value.shape) if isinstance(value, Tensor) else value
            raise Error(
                f"the materializer of {getattr(tensor, 'sn_name', None) or 'a tensor'} must return "
                f"a tensor of the shape {list(tensor.shape)}, but gave {got}"
            )
    except BaseException:
        _blanks[tensor] = blank
        raise
    fill(tensor, value)


def fill(tensor: Tensor, value: Tensor) -> None:
    """Copies `value` into the same object, even if that had no memory for it."""
    _blanks.pop(tensor, None)
    if tensor.is_meta or expanded_dims(tensor):
        own = value.detach().to(tensor.dtype, copy=True).requires_grad_(tensor.requires_grad)
        # `.data` cannot cross devices, and `swap_tensors` refuses what has a weak reference.
        torch._C._swap_tensor_impl(tensor, own)
    else:
        tensor.detach().copy_(value)


def meta_if_blank(tensor: Tensor) -> Tensor:
    """What a trace takes in the tensor's place, so that it makes, copies and saves no values."""
    if tensor.is_meta or has_data(tensor):
        return tensor
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta").requires_grad_(
        tensor.requires_grad
    )
