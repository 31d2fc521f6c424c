"""Host tensors with a name, and their places on the device."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

from torch import Tensor, dtype
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils.weak import WeakIdKeyDictionary

from openrdu import Error
from sambaflow.samba import _values
from sambaflow.samba._copies import Copies
from sambaflow.samba._dynamic import DimInfo as DimInfo
from sambaflow.samba._dynamic import check_sized_dims
from sambaflow.samba._gradients import Gradients
from sambaflow.samba._ignored import IgnoredAttribute, note_ignored
from sambaflow.samba._mixed_types import with_one_type

_CONVERSIONS = frozenset(
    getattr(Tensor, name)
    for name in (
        *("bfloat16", "bool", "double", "float", "half", "int", "long", "short"),
        *("clone", "contiguous", "detach", "to", "type"),
    )
)


@dataclass(frozen=True)
class Placement:
    """The residents that hold a tensor's value and gradient, if any do."""

    weights: Copies
    gradients: Gradients
    value: str
    gradient: str


# Apart from the tensors, so that those can be copied and pickled.
placements = WeakIdKeyDictionary()


def plain(tensor: Tensor) -> Tensor:
    """The same memory and history, as a `torch.Tensor`."""
    return tensor if type(tensor) is Tensor else tensor.as_subclass(Tensor)


class SambaTensor(Tensor):
    """A `torch.Tensor` on the host, whose name ties it to an input of the compiled graph.

    It shares the memory of `torch_tensor`. Given only a `shape`, it gets its values at once from
    `materializer`, or else holds zeros that take no memory. `sized_dims` has an entry for each
    dimension: the name of a dynamic dimension, or None. The tensor's name survives conversions such
    as `.bfloat16()`.
    """

    sn_name: str | None = None
    batch_dim: int | None = None
    region_name: str | None = None
    sized_dims: tuple[str | None, ...] = ()
    mem_type = IgnoredAttribute()
    host_memory = IgnoredAttribute()

    def __new__(
        cls,
        torch_tensor: Tensor | None = None,
        shape: Iterable[int] | None = None,
        dtype: dtype | None = None,
        name: str | None = None,
        batch_dim: int | None = None,
        named_dims: Sequence[str | None] | None = None,
        sized_dims: Iterable[str | None] | None = None,
        materializer: _values.Materializer | None = None,
        is_complex: bool | None = None,
        region_name: str | None = None,
    ) -> Self:
        note_ignored(named_dims=named_dims, is_complex=is_complex)
        is_blank = torch_tensor is None
        if torch_tensor is None:
            if shape is None:
                raise Error("a SambaTensor needs a torch tensor or a shape")
            torch_tensor = _values.untouched_zeros(shape, dtype)
        if not isinstance(torch_tensor, Tensor):
            raise Error(f"expected a torch.Tensor, but got a {type(torch_tensor).__name__}")
        tensor = torch_tensor.as_subclass(cls)
        tensor.sn_name = name
        tensor.batch_dim = batch_dim
        tensor.region_name = region_name
        if sized_dims is not None:
            tensor.sized_dims = check_sized_dims(sized_dims, tensor.shape, name)
        if is_blank:
            _values.mark_blank(tensor, materializer)
            _values.materialize(tensor)
        return tensor

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        pass

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = with_one_type(func, args, kwargs)
        result = super().__torch_function__(func, types, args, kwargs)
        if func in _CONVERSIONS and isinstance(result, cls) and isinstance(args[0], cls):
            result._name_like(args[0])
        return result

    def __format__(self, format_spec: str) -> str:
        return format(plain(self), format_spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # `torch.load` refuses classes that it does not know.
        return plain(self).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> "SambaTensor":
        copy = SambaTensor(plain(self).detach().clone())
        copy._name_like(self)
        return copy

    def _name_like(self, other: "SambaTensor") -> None:
        self.sn_name, self.batch_dim = other.sn_name, other.batch_dim
        self.region_name, self.sized_dims = other.region_name, other.sized_dims

    def torch(self) -> Tensor:
        """The host's copy, as a plain tensor on the same memory."""
        return plain(self)

    torch_tensor = torch

    @property
    def has_data(self) -> bool:
        """False on the meta device, and for a tensor made from a shape until it gets values."""
        return _values.has_data(self)

    def materialize(self) -> Self:
        """Makes a lazy parameter's values now."""
        _values.materialize(self)
        return self

    @property
    def sn_region_name(self) -> str | None:
        """In a multigraph PEF, tensors of one region share memory. The default is `sn_name`."""
        return self.region_name or self.sn_name

    @sn_region_name.setter
    def sn_region_name(self, name: str | None) -> None:
        if not name:
            raise Error("a region needs a name; give one to the tensor that it is taken from")
        self.region_name = name

    @property
    def sn_data(self) -> Tensor:
        """A copy of the value on the device, or the host's value if the device has none."""
        place = placements.get(self)
        return place.weights.read(place.value, self) if place and place.value else plain(self)

    @property
    def sn_grad(self) -> Tensor | None:
        """The gradient on the device, or None.

        Assigning to a traced output's `sn_grad` sets where the later backward passes start from. A
        parameter's `sn_grad` is the sum of the backward passes since the last update, without those
        that an earlier read has returned. Assign to it before `gradnorm` and `opt` to give them
        another gradient.
        """
        place: Placement | None = placements.get(self)
        if not place or not place.gradient or (place.value and not self.requires_grad):
            return None
        return place.gradients.read(place.gradient)

    @sn_grad.setter
    def sn_grad(self, gradient: Tensor) -> None:
        place = placements.get(self)
        if not place or not place.gradient:
            raise Error(
                "this tensor has no gradient on the device; assign sn_grad on an output of "
                "trace_graph that the PEF differentiates (see loss_indices)"
            )
        if gradient.shape != self.shape and not gradient.numel() == self.numel() == 1:
            raise Error(f"sn_grad has the shape {list(gradient.shape)}, not {list(self.shape)}")
        place.gradients.write(place.gradient, plain(gradient).reshape(self.shape))

    def rdu(self) -> Self:
        """Copies a parameter from the host to the device."""
        if (place := placements.get(self)) and place.value:
            place.weights.write(place.value, self)
        return self

    def cpu(self, *_args: Any, **_kwargs: Any) -> Self:
        """Copies a parameter from the device to the host."""
        if (place := placements.get(self)) and place.value:
            place.weights.fetch(place.value, self)
        return self


# Apps unwrap whatever a converted model returns, which for plain inputs is plain already.
Tensor.torch = plain  # type: ignore[attr-defined]


def from_torch_tensor(
    tensor: Tensor,
    name: str | None = None,
    batch_dim: int | None = None,
    named_dims: Sequence[str | None] | None = None,
    region_name: str | None = None,
    sized_dims: Iterable[str | None] | None = None,
    is_complex: bool | None = None,
) -> SambaTensor:
    """A named `SambaTensor` on the memory of `tensor`. Within a trace, `tensor` itself."""
    if isinstance(tensor, FakeTensor):
        return cast(SambaTensor, tensor)
    return SambaTensor(
        tensor,
        name=name,
        batch_dim=batch_dim,
        named_dims=named_dims,
        sized_dims=sized_dims,
        is_complex=is_complex,
        region_name=region_name,
    )
