"""Between PyTorch's tensors and models, and Samba's."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from sambaflow.samba._names import sn_name_of
from sambaflow.samba.nn.parameter import SambaParameter
from sambaflow.samba.sambatensor import SambaTensor, from_torch_tensor, plain

_NAMING = ("name", "batch_dim", "named_dims", "sized_dims", "region_name")

last_converted: weakref.WeakValueDictionary[type, nn.Module] = weakref.WeakValueDictionary()
"""By its class, the model that now has the `sn_name`s of that class."""


def _restore_ties(model: nn.Module) -> None:
    """`init_empty_weights` gives each use of a tied weight its own parameter, on one storage."""
    first: dict[object, nn.Parameter] = {}
    for module in model.modules():
        for name, each in module._parameters.items():
            if each is not None and each.is_meta:
                view = each.untyped_storage(), each.storage_offset(), each.shape, each.stride()
                module._parameters[name] = first.setdefault(view, each)


def from_torch_model_(model: nn.Module, parent_module_prefix: str | None = None) -> None:
    """Turns the parameters into `SambaParameter`s in place. The model still runs on the CPU.

    `model.name` becomes the class's name in lower case, and `dense.weight` gets the `sn_name`
    `NAME__dense__weight`.
    """
    vars(model).setdefault("name", type(model).__name__.lower())
    last_converted[type(model)] = model
    _restore_ties(model)
    for path, parameter in model.named_parameters():
        # The object stays the same, so optimizers and tied modules go on holding it.
        if not isinstance(parameter, SambaParameter):
            parameter.__class__ = SambaParameter
        vars(parameter)["sn_name"] = sn_name_of(model, path, parent_module_prefix)


def from_named_dict(tensors: Mapping[str, Tensor]) -> tuple[SambaTensor, ...]:
    """Makes each tensor a `SambaTensor` that is named by its key, as `session.run` takes them."""
    return tuple(from_torch_tensor(tensor, name) for name, tensor in tensors.items())


def to_torch(tensor: Any) -> Any:
    """A plain tensor on the same memory. Tuples and lists are converted item by item."""
    if isinstance(tensor, Tensor):
        return plain(tensor)
    if type(tensor) in (tuple, list):
        return type(tensor)(map(to_torch, tensor))
    return tensor


def _named(make: Callable[..., Tensor], arguments: Any, options: dict[str, Any]) -> SambaTensor:
    naming = {key: options.pop(key) for key in _NAMING if key in options}
    return from_torch_tensor(make(*arguments, **options), **naming)


def randn(*shape: Any, **options: Any) -> SambaTensor:
    """`torch.randn`, which also takes the keywords of `from_torch_tensor`, such as `name`."""
    return _named(torch.randn, shape, options)


def rand(*shape: Any, **options: Any) -> SambaTensor:
    """`torch.rand`, with the same keywords as `randn`."""
    return _named(torch.rand, shape, options)


def randint(*bounds_and_size: Any, **options: Any) -> SambaTensor:
    """`torch.randint`, with the same keywords as `randn`."""
    return _named(torch.randint, bounds_and_size, options)


def zeros(*shape: Any, **options: Any) -> SambaTensor:
    """`torch.zeros`, with the same keywords as `randn`."""
    return _named(torch.zeros, shape, options)


def ones(*shape: Any, **options: Any) -> SambaTensor:
    """`torch.ones`, with the same keywords as `randn`."""
    return _named(torch.ones, shape, options)
