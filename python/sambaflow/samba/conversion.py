"""Between PyTorch's tensors and models, and Samba's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sambaflow.samba._ignored import note_ignored
from sambaflow.samba._names import sn_name_of
from sambaflow.samba.nn.parameter import SambaParameter
from sambaflow.samba.sambatensor import SambaTensor, plain


def from_torch_model_(model: nn.Module, parent_module_prefix: str | None = None) -> None:
    """Turns the parameters into `SambaParameter`s in place. The model still runs on the CPU.

    `model.name` becomes the class's name in lower case, and `dense.weight` gets the `sn_name`
    `NAME__dense__weight`.
    """
    vars(model).setdefault("name", type(model).__name__.lower())
    for path, parameter in model.named_parameters():
        # The object stays the same, so optimizers and tied modules go on holding it.
        parameter.__class__ = SambaParameter
        vars(parameter)["sn_name"] = sn_name_of(model, path, parent_module_prefix)


def from_torch_tensor(
    tensor: Tensor,
    name: str | None = None,
    batch_dim: int | None = None,
    named_dims: Sequence[str | None] | None = None,
    region_name: str | None = None,
    sized_dims: object = None,
    is_complex: bool | None = None,
) -> SambaTensor:
    """Names a tensor, and shares its memory."""
    note_ignored(named_dims=named_dims, sized_dims=sized_dims, is_complex=is_complex)
    return SambaTensor(tensor, name=name, batch_dim=batch_dim, region_name=region_name)


def to_torch(tensor: Any) -> Any:
    """A plain tensor on the same memory. Tuples and lists are converted item by item."""
    if isinstance(tensor, Tensor):
        return plain(tensor)
    if type(tensor) in (tuple, list):
        return type(tensor)(map(to_torch, tensor))
    return tensor


def randn(
    *shape: Any,
    name: str | None = None,
    batch_dim: int | None = None,
    named_dims: Sequence[str | None] | None = None,
    sized_dims: object = None,
    **options: Any,
) -> SambaTensor:
    """`torch.randn`, with a name."""
    return from_torch_tensor(
        torch.randn(*shape, **options), name, batch_dim, named_dims, sized_dims=sized_dims
    )


def randint(
    *bounds_and_size: Any,
    name: str | None = None,
    batch_dim: int | None = None,
    named_dims: Sequence[str | None] | None = None,
    sized_dims: object = None,
    **options: Any,
) -> SambaTensor:
    """`torch.randint`, with a name."""
    return from_torch_tensor(
        torch.randint(*bounds_and_size, **options),
        name,
        batch_dim,
        named_dims,
        sized_dims=sized_dims,
    )
