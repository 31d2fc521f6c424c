"""Notices changes to a model after it was traced, such as `eval()`."""

import contextlib
import operator
from collections.abc import Hashable, Iterator, Sized
from typing import Any, NamedTuple
from unittest import mock

from torch import nn
from torch.utils.hooks import RemovableHandle

from sambaflow.samba._trace import Trace

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


class Snapshot(NamedTuple):
    """What a trace depends on, besides the model's code and sizes."""

    modes: tuple[bool, ...]
    hooks: frozenset[int]
    settings: Hashable


class Watch:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._call = type(trace.model).__call__
        self._forward = trace.model.forward
        self._attributes = trace.attributes_read - {"training"}
        self._last: Snapshot | None = None
        # Where the last snapshot came from, so that a step need not walk the model.
        self._holders: list[dict[Any, Any]] = []
        self._keys: list[Any] = []
        self._values: list[object] = []
        self._counted: list[Sized] = []
        self._counts: list[int] = []

    def snapshot(self) -> Snapshot:
        """The same object for as long as nothing changes."""
        if self._last is None or not self._is_unchanged():
            self._last = self._take()
        return self._last

    def _count(self) -> list[int]:
        """Every new hook, on any model, takes an id."""
        return [RemovableHandle.next_id, *map(len, self._counted)]

    def _is_unchanged(self) -> bool:
        values = map(dict.get, self._holders, self._keys)
        return all(map(operator.is_, values, self._values)) and self._count() == self._counts

    def _take(self) -> Snapshot:
        model = self._trace.model
        modules = list(model.modules())
        tables = [vars(module)[kind] for module in modules for kind in _HOOKS]
        for parameter in model.parameters():
            tables += parameter._backward_hooks, parameter._post_accumulate_grad_hooks
        tables = list(filter(None, tables))
        settings = [
            (vars(module), name)
            for module in modules
            for name, value in vars(module).items()
            if name in self._attributes and isinstance(value, int | float | str | None)
        ]
        places = [*settings, *((vars(module), "training") for module in modules)]
        places += ((module._modules, name) for module in modules for name in module._modules)
        self._holders, self._keys = map(list, zip(*places, strict=True))
        self._values = [holder[key] for holder, key in places]
        self._counted = [*tables, *(module._modules for module in modules)]
        self._counts = self._count()
        return Snapshot(
            tuple(module.training for module in modules),
            frozenset(key for table in tables for key in table),
            (tuple(map(id, modules)), tuple((id(x), name, repr(x[name])) for x, name in settings)),
        )

    def trace_again(self) -> Trace:
        with self._called_as_traced():
            trace = self._trace.again()
        self._attributes |= trace.attributes_read - {"training"}
        return trace

    @contextlib.contextmanager
    def _called_as_traced(self) -> Iterator[None]:
        """Apps point a traced model's call at `session.run`, so that `generate` uses the device."""
        model: nn.Module = self._trace.model
        with contextlib.ExitStack() as undo:
            if type(model).__call__ is not self._call:
                undo.enter_context(mock.patch.object(type(model), "__call__", self._call))
            if model.forward != self._forward:
                undo.enter_context(mock.patch.object(model, "forward", self._forward))
            yield
