"""What a model's parameters become."""

from typing import Any, Self

from torch import Tensor, nn

from sambaflow.samba.sambatensor import SambaTensor, plain


class SambaParameter(nn.Parameter, SambaTensor):
    """An `nn.Parameter` that is also a `SambaTensor`, and takes its keywords.

    Operations on it give plain tensors, so a `state_dict` loads without this package.
    """

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True, **rest: Any) -> Self:
        tensor = SambaTensor(data, **rest)
        parameter = Tensor._make_subclass(cls, plain(tensor).detach(), requires_grad)
        parameter.sn_name, parameter.region_name = tensor.sn_name, tensor.region_name
        return parameter
