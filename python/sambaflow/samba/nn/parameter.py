"""What a model's parameters become."""

from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from openrdu.tracing import tensors_in
from sambaflow.samba import _values
from sambaflow.samba._gradients import host_gradient
from sambaflow.samba.sambatensor import SambaTensor, placements, plain

_HOST_GRADIENT: Any = Tensor.grad
_HOST_DATA: Any = Tensor.data
# What does not depend on a tensor's values.
_DESCRIPTIONS = frozenset(
    {
        *("shape", "size", "dim", "ndim", "numel", "nelement", "stride", "layout", "data_ptr"),
        *("dtype", "element_size", "is_floating_point", "is_complex", "is_sparse", "__len__"),
        *("device", "is_cpu", "is_meta", "is_inference", "_version", "__hash__", "retains_grad"),
        *("requires_grad", "requires_grad_", "is_leaf", "grad", "grad_fn", "_backward_hooks"),
        *("_post_accumulate_grad_hooks", "is_nested", "is_conj", "is_neg"),
    }
)


class SambaParameter(nn.Parameter, SambaTensor):
    """An `nn.Parameter` that is also a `SambaTensor`, and takes the same keywords.

    With a `shape` and a `materializer` it is lazy: it takes no memory until its values are read,
    and compiling does not read them. Operations on it give plain tensors, so a `state_dict` loads
    without this package.
    """

    def __new__(
        cls,
        data: Tensor | None = None,
        requires_grad: bool = True,
        materializer: _values.Materializer | None = None,
        **rest: Any,
    ) -> Self:
        # accelerate makes a parameter anew from its class and its attributes.
        attributes = {key: rest.pop(key) for key in list(rest) if key.startswith(("sn_", "_"))}
        tensor = SambaTensor(data, **rest)
        is_lazy = data is None and materializer is not None
        kind = _LazyParameter if is_lazy else SambaParameter if cls is _LazyParameter else cls
        parameter = Tensor._make_subclass(kind, plain(tensor).detach(), requires_grad)
        vars(parameter).update(vars(tensor) | attributes)
        if is_lazy:
            _values.mark_blank(parameter, materializer)
        return cast(Self, parameter)

    @property
    def data(self) -> Tensor:
        """The host's values. Writes to them count as writes to the parameter."""
        data: Tensor = _HOST_DATA.__get__(self)
        place = placements.get(self)
        return place.weights.watch_data(place.value, data) if place and place.value else data

    @data.setter
    def data(self, value: Tensor) -> None:
        _HOST_DATA.__set__(self, value)

    @property
    def grad(self) -> Tensor | None:
        """The CPU's gradient if there is one, and otherwise the device's.

        Changes made before `opt`, as by `clip_grad_norm_` or `zero_grad`, reach the optimizer.
        """
        own, place = host_gradient(self), placements.get(self)
        return place.gradients.total(place.gradient) if own is None and place else own

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        place = placements.get(self)
        is_waiting = place and place.gradients.is_waiting(place.gradient)
        if gradient is not None and is_waiting and host_gradient(self) is None:
            self.sn_grad = gradient
            return
        if gradient is None and place:
            place.gradients.drop(place.gradient)
            if place.value and host_gradient(self) is not None:
                place.weights.note_cpu_gradient(place.value)
        _HOST_GRADIENT.__set__(self, gradient)


class _LazyParameter(SambaParameter):
    """Makes its values when something needs them, and is an ordinary parameter from then on."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name in ("__get__", "__set__") else name
        with torch._C.DisableTorchFunctionSubclass():
            if name == "to" and "meta" in map(str, args[1:2]):
                name = "device"
            # A checkpoint's values leave nothing of the initial ones.
            read = () if name in _DESCRIPTIONS else args[1:] if name == "copy_" else (args, kwargs)
            for tensor in tensors_in(read):
                if type(tensor) is cls:
                    _values.materialize(tensor)
                    tensor.__class__ = SambaParameter  # type: ignore[assignment]
            return func(*args, **(kwargs or {}))


def make_lazy(parameter: nn.Parameter, materializer: _values.Materializer) -> None:
    """Makes the parameter lazy in place. Its present values are given up."""
    parameter.__class__ = _LazyParameter
    _values.mark_blank(parameter, materializer)
