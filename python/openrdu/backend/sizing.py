"""Fixes the sizes of a graph that was traced for many, without tracing it again."""

from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils import _pytree as pytree

from openrdu.backend.layers import original_of
from openrdu.backend.origins import place_of
from openrdu.errors import Error
from openrdu.memory import elements_spanned

# Which backward function a node belongs to, or that it adds the gradients of two.
_AUTOGRAD_KEYS = {"seq_nr", "is_gradient_acc"}
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _layout_of(tensor: Tensor) -> tuple[Any, ...]:
    return *tensor.shape, *tensor.stride()


def size_key(graph: fx.Graph) -> Callable[[Sequence[Any]], object]:
    """A function of the arguments that differs where they need different programs.

    Most symbols of a graph are arguments themselves, even an offset that nothing reads.
    """
    inputs = graph.find_nodes(op="placeholder")
    values = dict(enumerate(node.meta.get("val") for node in inputs))
    layouts = {at: free_symbols(_layout_of(x)) for at, x in values.items() if isinstance(x, Tensor)}
    in_layouts = set().union(*layouts.values())
    numbers = [
        at
        for at, value in values.items()
        if isinstance(value, _SYMBOLIC) and (inputs[at].users or value.node.expr in in_layouts)
    ]
    given = {values[at].node.expr for at in numbers}
    tensors = [at for at, symbols in layouts.items() if not given.issuperset(symbols)]
    return lambda arguments: (
        *[arguments[at] for at in numbers],
        *[_layout_of(arguments[at]) for at in tensors],
    )


class _Sizer:
    def __init__(self, graph: fx.Graph, arguments: Sequence[Any]) -> None:
        self._symbols: dict[sympy.Basic, sympy.Basic] = {}
        self._evaluated: dict[sympy.Basic, sympy.Basic] = {}
        self._layouts: dict[object, Tensor] = {}
        for node, argument in zip(graph.find_nodes(op="placeholder"), arguments, strict=True):
            value = node.meta.get("val")
            pairs: Any = [(value, argument)]
            if isinstance(value, Tensor):
                pairs = zip(_layout_of(value), _layout_of(argument), strict=True)
            for symbolic, number in pairs:
                if isinstance(symbolic, _SYMBOLIC) and (
                    symbolic is value or symbolic.node.expr.is_Symbol
                ):
                    self._symbols.setdefault(symbolic.node.expr, sympy.sympify(number))

    def _number(self, value: Any) -> Any:
        """The value of a symbolic number. One that comes from `item()` stays symbolic."""
        if not isinstance(value, _SYMBOLIC):
            return value
        expression = value.node.expr
        if expression not in self._evaluated:
            self._evaluated[expression] = sympy.sympify(expression.xreplace(self._symbols))
        result = self._evaluated[expression]
        return value if result.free_symbols else value.node.pytype(result)

    def _value(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(map(self._value, value))
        if not isinstance(value, Tensor):
            return self._number(value)
        if value.layout != torch.strided:
            raise Error(
                "an RDU has no sparse tensors; use dense ones, as with Embedding(sparse=False)"
            )
        sizes = tuple(map(self._number, value.shape))
        strides = tuple(map(self._number, value.stride()))
        if any(isinstance(each, _SYMBOLIC) for each in (*sizes, *strides)):
            raise Error(
                "a shape depends on the values in a tensor, but an RDU needs static shapes; use a "
                "mask, as with torch.where(mask, a, b), or leave it to Python with fullgraph=False"
            )
        offset = self._number(value.storage_offset())
        offset = 0 if isinstance(offset, _SYMBOLIC) else offset
        key = sizes, strides, offset, value.dtype
        if key not in self._layouts:
            count = offset + elements_spanned(sizes, strides)
            storage = torch.empty(count, dtype=value.dtype, device="meta")
            self._layouts[key] = storage.as_strided(sizes, strides, offset)
        return self._layouts[key]

    def fix(self, module: fx.GraphModule) -> tuple[fx.Graph, dict[str, Any]]:
        graph = fx.Graph()
        attributes: dict[str, Any] = {}
        copies: dict[fx.Node, Any] = {}
        for node in module.graph.nodes:
            value = self._value(node.meta.get("val"))
            if isinstance(value, int | float):
                copies[node] = value
                continue
            args, kwargs = fx.map_arg((node.args, node.kwargs), copies.__getitem__)
            if node.op == "get_attr":
                attributes[node.target] = self._attribute(getattr(module, node.target))
            elif isinstance(node.target, torch._ops.HigherOrderOperator):
                args = tuple(_without_sizes(each) for each in args)
            target = original_of(node.target)
            copies[node] = graph.create_node(node.op, target, args, kwargs, node.name)
            copies[node].meta = {"val": value, **place_of(node)}
            copies[node].meta |= {key: node.meta[key] for key in _AUTOGRAD_KEYS & node.meta.keys()}
        return graph, attributes

    def _attribute(self, value: Any) -> Any:
        if not isinstance(value, fx.GraphModule):
            return value
        graph, attributes = self.fix(value)
        return fx.GraphModule(attributes, graph)


def _without_sizes(operands: Any) -> Any:
    """Drops the numbers among a higher-order operator's operands, as its body has lost them."""
    if not isinstance(operands, tuple | list):
        return operands
    return [each for each in pytree.tree_leaves(operands) if isinstance(each, fx.Node)]


def fix_sizes(module: fx.GraphModule, arguments: Sequence[Any]) -> tuple[fx.Graph, dict[str, Any]]:
    """The graph for these arguments, without those that are numbers, and the attributes it reads.

    Each node's `val` is a tensor on the meta device with eager mode's strides.
    """
    return _Sizer(module.graph, arguments).fix(module)
