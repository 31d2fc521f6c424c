"""What a model's parameters become."""

from typing import Any, Self

from torch import Tensor, nn

from sambaflow.samba._gradients import host_gradient
from sambaflow.samba.sambatensor import SambaTensor, placements, plain

_HOST_GRADIENT: Any = Tensor.grad
_HOST_DATA: Any = Tensor.data


class SambaParameter(nn.Parameter, SambaTensor):
    """An `nn.Parameter` that is also a `SambaTensor`, and takes its keywords.

    Operations on it give plain tensors, so a `state_dict` loads without this package.
    """

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True, **rest: Any) -> Self:
        tensor = SambaTensor(data, **rest)
        parameter = Tensor._make_subclass(cls, plain(tensor).detach(), requires_grad)
        parameter.sn_name, parameter.region_name = tensor.sn_name, tensor.region_name
        return parameter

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

        Until `opt` runs, changes such as those of `clip_grad_norm_` and `zero_grad` reach it.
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
