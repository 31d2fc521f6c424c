"""The tensors that an app gives to a step, in the order and the types of the trace."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from openrdu import Error
from openrdu.errors import hint
from openrdu.program import format_type
from sambaflow.samba._dynamic import dynamic_dims
from sambaflow.samba._trace import Trace


class Inputs:
    """`owner` names the graph in messages. With `may_resize`, dynamic dimensions may change."""

    def __init__(self, trace: Trace, owner: str = "the graph", may_resize: bool = False) -> None:
        self._owner = owner
        self._names = trace.input_names
        self._slots = {name: slot for slot, name in enumerate(self._names) if name}
        values = [node.meta["val"] for node in trace.input_nodes]
        self._dtypes = [value.dtype for value in values]
        self._shapes = [value.shape for value in values]
        self._dynamic = [getattr(x, "sized_dims", ()) if may_resize else () for x in trace.inputs]

    def place(self, given: Any) -> dict[int, Tensor]:
        """The tensors by their positions in the trace. A named tensor is placed by its name."""
        is_flat = type(given) in (tuple, list) and all(isinstance(x, Tensor) for x in given)
        tensors = given if is_flat else [x for x in pytree.tree_leaves(given) if x is not None]
        slots: dict[int, Tensor] = {}
        for position, tensor in enumerate(tensors):
            if not isinstance(tensor, Tensor):
                raise Error(f"input {position} is a {type(tensor).__name__}, and not a tensor")
            slot = self._slot_of(getattr(tensor, "sn_name", None), position)
            if slot in slots:
                raise Error(f"{self._title(slot)} is given twice")
            fits = tensor.shape == self._shapes[slot] and tensor.dtype == self._dtypes[slot]
            slots[slot] = tensor if fits else self.convert(tensor, slot)
        return slots

    def take(self, slots: Mapping[int, Tensor], wanted: Sequence[int]) -> list[Tensor]:
        for slot in wanted:
            if slot not in slots:
                raise Error(f"{self._title(slot)} is missing; expected {self._type(slot)}")
        return [slots[slot] for slot in wanted]

    def are_resized(self, tensors: Sequence[Tensor]) -> bool:
        """Whether a dynamic dimension has another size than in the trace."""
        if not any(self._dynamic):
            return False
        sizes: dict[str, int] = {}
        for slot, tensor in enumerate(tensors):
            for name, size in zip(self._dynamic[slot], tensor.shape, strict=False):
                if name and sizes.setdefault(name, size) != size:
                    raise Error(
                        f"the dynamic dimension {name!r} is {size} in {self._title(slot)}, but "
                        f"{sizes[name]} in an earlier one"
                    )
        return [tensor.shape for tensor in tensors] != self._shapes

    def convert(self, tensor: Tensor, slot: int) -> Tensor:
        """Gives a tensor the traced type: between floats, or from others if no value changes."""
        shape, dtype = self._shapes[slot], self._dtypes[slot]
        if self._allows(slot, tensor.shape):
            converted = tensor.to(dtype)
            if tensor.is_floating_point():
                if dtype.is_floating_point:
                    return converted
            elif torch.equal(converted.to(tensor.dtype), tensor):
                return converted
        cures = [str(dynamic_dims[name]) for name in self._dynamic[slot] if name]
        if not cures and tensor.shape[1:] == shape[1:] and tensor.shape != shape:
            cures = ["the batch size is fixed, so drop or pad a short batch"]
        problem = f"{self._title(slot)} is {format_type(tensor.dtype, tensor.shape)}"
        raise Error("; ".join([f"{problem}, but the PEF expects {self._type(slot)}", *cures]))

    def _allows(self, slot: int, shape: Sequence[int]) -> bool:
        traced = self._shapes[slot]
        names = self._dynamic[slot] or [None] * len(traced)
        return len(shape) == len(traced) and all(
            size in dynamic_dims[name] if name else size == fixed
            for size, fixed, name in zip(shape, traced, names, strict=True)
        )

    def _slot_of(self, name: str | None, position: int) -> int:
        if name in self._slots:
            return self._slots[name]
        if position < len(self._names) and not (name and self._names[position]):
            return position
        if name:
            raise Error(f"{self._owner} has no input {name!r}{hint(name, self._slots)}")
        raise Error(f"{self._owner} takes only {len(self._names)} input tensors")

    def _title(self, slot: int) -> str:
        of = "" if self._owner == "the graph" else f" of {self._owner}"
        return f"input {self._names[slot] or slot!r}{of}"

    def _type(self, slot: int) -> str:
        return format_type(self._dtypes[slot], self._shapes[slot])
