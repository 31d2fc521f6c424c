"""Notices changes to a model after it was traced, such as `eval()`."""

import contextlib
from collections.abc import Hashable, Iterator
from typing import NamedTuple
from unittest import mock

from torch import nn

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

    def snapshot(self) -> Snapshot:
        modules = list(self._trace.model.modules())
        hooks = [key for module in modules for kind in _HOOKS for key in vars(module)[kind]]
        for parameter in self._trace.model.parameters():
            hooks += parameter._backward_hooks or ()
            hooks += parameter._post_accumulate_grad_hooks or ()
        settings = tuple(
            (id(module), name, repr(value))
            for module in modules
            for name, value in vars(module).items()
            if name in self._attributes and isinstance(value, int | float | str | None)
        )
        modes = tuple(module.training for module in modules)
        return Snapshot(modes, frozenset(hooks), (tuple(map(id, modules)), settings))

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
