"""The vendor's contractions take BF16 beside FP32, which PyTorch's refuse."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

_CONTRACTIONS = frozenset(
    {
        *("linear", "bilinear", "matmul", "__matmul__", "mm", "bmm", "mv", "einsum", "tensordot"),
        *("addmm", "addbmm", "baddbmm", "addmv", "scaled_dot_product_attention"),
        *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)),
    }
)


def with_one_type(function: Any, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """The arguments of a call, with a contraction's floats in the widest of their types."""
    call = args, kwargs or {}
    if getattr(function, "__name__", "") not in _CONTRACTIONS or torch.is_autocast_enabled("cpu"):
        return call
    floats = [
        x for x in pytree.tree_leaves(call) if isinstance(x, Tensor) and x.is_floating_point()
    ]
    # A mask is no operand of the products.
    floats = floats[:3] if function.__name__.endswith("attention") else floats
    widest = max(floats, key=Tensor.element_size, default=None)
    narrow = {x for x in floats if widest is not None and x.element_size() < widest.element_size()}
    if not narrow:
        return call
    # Unlike `float()`, this does not tell the `legacy` preset that the model wants FP32.
    args, kwargs = pytree.tree_map_only(
        Tensor, lambda x: x.type_as(widest) if x in narrow else x, call
    )
    return args, kwargs


class MixedTypes(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = with_one_type(func, args, kwargs)
        return func(*args, **kwargs)
