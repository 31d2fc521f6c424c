"""Lets a graph write to arguments that overlap.

Dynamo does not check that later arguments overlap as its examples did, and AOTAutograd goes wrong
on results that view such arguments. So each call looks for overlaps, and arguments that have one
are replaced by their common base, of which the graph then takes its own views.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from torch import Tensor, fx
from torch._dynamo.convert_frame import compile_lock
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, PlainAOTOutput
from torch._guards import TracingContext, tracing
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from openrdu.backend.splitting import base_of
from openrdu.errors import Error
from openrdu.memory import any_overlap, elements_spanned


class Traced(NamedTuple):
    call: Callable[..., Any]
    written: Collection[int]
    """The positions of the arguments that the call writes to."""


Trace = Callable[[fx.GraphModule, Sequence[Any], bool], Traced]
"""Traces a graph on examples. The last argument says whether the trace is for these sizes alone."""


class _View(NamedTuple):
    base: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_detached: bool


def _storage_of(tensor: Tensor) -> int:
    """Identifies the storage. A wrapper, such as torchao's weight, has none and gives its `id`."""
    if type(tensor) is not Tensor and is_traceable_wrapper_subclass(tensor):
        return id(tensor)
    return tensor.untyped_storage().data_ptr()


def _overlapping(arguments: Sequence[Any], written: Collection[int]) -> list[list[int]]:
    """The positions of the arguments in each written storage in which some overlap."""
    groups: dict[int, list[int]] = {_storage_of(arguments[at]): [] for at in written}
    for position, argument in enumerate(arguments):
        if isinstance(argument, Tensor):
            group = groups.get(_storage_of(argument))
            if group is not None:
                group.append(position)
    return [
        group
        for group in groups.values()
        if len(group) > 1 and any_overlap(arguments[position] for position in group)
    ]


def _common_base(tensors: Sequence[Tensor]) -> Tensor:
    """Autograd's own base, if gradients flow through it, and otherwise their storage."""
    roots = {each if each._base is None else each._base for each in tensors if each.requires_grad}
    kinds = {(each.dtype, each.is_conj(), each.is_neg()) for each in (*tensors, *roots)}
    if len(roots) > 1 or len(kinds) > 1 or any(root.storage_offset() for root in roots):
        raise Error(
            "a compiled function writes to arguments that overlap, and that differ in their types "
            "or are not views of one tensor; clone one of them"
        )
    if roots:
        return roots.pop()
    end = max(
        each.storage_offset() + elements_spanned(each.shape, each.stride()) for each in tensors
    )
    return tensors[0].as_strided([end], [1], 0)


def _with_bases(module: fx.GraphModule, views: dict[int, _View], bases: int) -> fx.GraphModule:
    """A copy of `module` that takes the bases, and then the arguments that are not their views."""
    graph = fx.Graph()
    inputs = module.graph.find_nodes(op="placeholder")
    given = [graph.placeholder(f"shared{number}") for number in range(bases)]
    copies = {node: graph.node_copy(node) for at, node in enumerate(inputs) if at not in views}
    for position, view in views.items():
        base = (
            graph.call_method("detach", (given[view.base],))
            if view.is_detached
            else given[view.base]
        )
        copies[inputs[position]] = graph.call_method(
            "as_strided", (base, view.sizes, view.strides, view.offset)
        )
    graph.output(graph.graph_copy(module.graph, copies))
    return fx.GraphModule(module, graph)


def _trace_alone(trace: Trace, module: fx.GraphModule, arguments: Sequence[Any]) -> Traced:
    mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)
    with compile_lock, tracing(TracingContext(mode)):
        return trace(module, arguments, True)


def _describe(argument: Any) -> object:
    if not isinstance(argument, Tensor):
        return argument
    return argument.shape, argument.stride(), argument.requires_grad


class _Guard:
    def __init__(self, trace: Trace, module: fx.GraphModule, written: Collection[int]) -> None:
        self._trace, self._module, self._written = trace, module, written
        self.apart: Callable[..., Any] | None = None
        """For arguments of any size that do not overlap."""
        self._calls: dict[object, Callable[..., Any]] = {}

    def call(self, *arguments: Any) -> Any:
        groups = _overlapping(arguments, self._written)
        if self.apart and not groups:
            return self.apart(*arguments)
        bases = [_common_base([arguments[position] for position in group]) for group in groups]
        views = {
            position: _View(
                number,
                tuple((view := arguments[position]).shape),
                view.stride(),
                view.storage_offset(),
                base.requires_grad and not view.requires_grad,
            )
            for number, (group, base) in enumerate(zip(groups, bases, strict=True))
            for position in group
        }
        merged = [*bases, *(each for at, each in enumerate(arguments) if at not in views)]
        key = *views.items(), *map(_describe, merged)
        if key not in self._calls:
            module = _with_bases(self._module, views, len(bases))
            self._calls[key] = _trace_alone(self._trace, module, merged).call
        return self._calls[key](*merged)


def guarded(trace: Trace, module: fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
    # Dynamo's own run of the graph has counted the writes to each storage.
    fakes = [node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder")]
    suspects = [at for at, fake in enumerate(fakes) if isinstance(fake, Tensor) and fake._version]
    if shared := set(itertools.chain(*_overlapping(examples, suspects))):
        apart = [each.clone() if at in shared else each for at, each in enumerate(examples)]
        return _Guard(trace, module, _trace_alone(trace, module, apart).written).call
    first = trace(module, examples, False)
    guard = _Guard(trace, module, first.written)
    if not _overlapping(examples, first.written):
        guard.apart = first.call
    return guard.call if first.written else first.call


def with_shared_pieces(
    forward: fx.Graph, call: Callable[[list[Any]], Any]
) -> Callable[[list[Any]], Any]:
    """Makes the pieces that `split` and its kin take of a written argument share its memory.

    If they have gradients, AOTAutograd leaves them as views of the new value, which it then copies.
    """
    inputs = [node.meta.get("desc") for node in forward.find_nodes(op="placeholder")]
    end = forward.output_node()
    nodes: Any = end.args[0]
    results = list(enumerate(zip(nodes, end.meta.get("desc", ()), strict=False)))
    written = {
        base_of(node): (at, inputs.index(role.mutated_input))
        for at, (node, role) in results
        if isinstance(role, InputMutationAOTOutput)
    }
    pieces = [
        (at, *written[base_of(node)])
        for at, (node, role) in results
        if isinstance(role, PlainAOTOutput)
        and isinstance(node, fx.Node)
        and base_of(node) in written
    ]
    if not pieces:
        return call

    def shared(arguments: list[Any]) -> Any:
        given, found = list(arguments), list(call(arguments))
        for at, new_at, argument_at in pieces:
            piece, new, argument = found[at], found[new_at], given[argument_at]
            if new.stride() == argument.stride():
                offset = piece.storage_offset() - new.storage_offset() + argument.storage_offset()
                found[at] = argument.as_strided(piece.shape, piece.stride(), offset).detach()
        return found

    return shared
