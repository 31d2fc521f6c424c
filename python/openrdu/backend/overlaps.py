"""Traces a graph again when its arguments overlap otherwise than the examples did.

AOTAutograd builds the examples' overlaps, and their offsets, into a graph that writes to its
arguments. Dynamo does not check that later arguments overlap in the same way.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch._dynamo.convert_frame import compile_lock
from torch._guards import TracingContext, tracing
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from openrdu.memory import bytes_of, overlap


class Traced(NamedTuple):
    call: Callable[..., Any]
    written: Collection[int]
    """The positions of the arguments that it writes to."""


def _place_of(argument: Any) -> object:
    if not isinstance(argument, Tensor):
        return argument
    return argument.shape, argument.stride()


def _overlaps(arguments: Sequence[Any], written: Collection[int]) -> tuple[object, ...]:
    """All that a trace assumes of written memory that several arguments share."""
    sharers: dict[int, list[int]] = {
        arguments[at].untyped_storage().data_ptr(): [] for at in written
    }
    for position, argument in enumerate(arguments):
        if isinstance(argument, Tensor):
            group = sharers.get(argument.untyped_storage().data_ptr())
            if group is not None:
                group.append(position)
    found: list[object] = []
    for group in sharers.values():
        if len(group) == 1:
            continue
        tensors = [arguments[position] for position in group]
        spans = sorted(map(bytes_of, tensors), key=lambda span: span.start)
        if any(itertools.starmap(overlap, itertools.pairwise(filter(None, spans)))):
            places = ((each.storage_offset(), _place_of(each._base)) for each in tensors)
            found.append((*group, *places, tensors[0].untyped_storage().nbytes()))
    return tuple(found)


def guarded(
    trace: Callable[[Sequence[Any], bool], Traced], examples: Sequence[Any]
) -> Callable[..., Any]:
    """`trace` takes arguments, and whether it is for their sizes alone."""
    first = trace(examples, False)
    if not first.written:
        return first.call
    assumed = _overlaps(examples, first.written)
    others: dict[object, Callable[..., Any]] = {}

    def call(*arguments: Any) -> Any:
        found = _overlaps(arguments, first.written)
        if found == assumed:
            return first.call(*arguments)
        key = found, *map(_place_of, arguments)
        if key not in others:
            mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)
            with compile_lock, tracing(TracingContext(mode)):
                others[key] = trace(arguments, True).call
        return others[key](*arguments)

    return call
