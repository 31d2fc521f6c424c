"""Notices changes to a model after it was traced, such as `eval()`."""

import contextlib
import operator
from collections.abc import Collection, Hashable, Iterator, Sequence, Sized
from typing import Any, NamedTuple
from unittest import mock

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from sambaflow.samba._copies import DeviceHook
from sambaflow.samba._settings import Settings
from sambaflow.samba._trace import Trace
from sambaflow.samba._values import version_of

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_MOST_CHANGES_NAMED = 3


class _Identity:
    """Holds the object, so that no other can take its `id`."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._value is self._value


class Snapshot(NamedTuple):
    """What a trace depends on, besides the model's code and the values of its weights."""

    modes: tuple[bool, ...]
    hooks: frozenset[int]
    settings: frozenset[tuple[str, Hashable]]

    def changes_since(self, earlier: "Snapshot") -> list[str]:
        before, now = dict(earlier.settings), dict(self.settings)
        paths = sorted(path for path in before if now.get(path) != before[path])
        return [
            f"{path} was {before[path]} when it was traced, and is {now[path]} now"
            if isinstance(before[path], str) and isinstance(now.get(path), str)
            else f"{path} has changed since it was traced"
            for path in paths[:_MOST_CHANGES_NAMED]
        ]


class Watch:
    def __init__(self, trace: Trace, residents: Collection[str]) -> None:
        self._trace = trace
        self._call = type(trace.model).__call__
        self._forward = trace.model.forward
        self._attributes = set(trace.attributes_read)
        names = {id(x): name for name, x in trace.weights().items() if name in residents}
        self.residents = {
            path: path if path in residents else names[id(holder[key])]
            for path, holder, key in Settings(trace.model, self._attributes).places
            if id(holder[key]) in names
        }
        """By path, the resident of each tensor that can take new values without a new trace."""
        self._last: Snapshot | None = None
        # Where the last snapshot came from, so that a step need not walk the model.
        self._holders: list[Any] = []
        self._keys: list[Any] = []
        self._values: list[object] = []
        self._counted: list[Sized] = []
        self._versioned: list[Tensor] = []
        self._counts: list[int] = []
        self._tensors: dict[str, Tensor] = {}

    def snapshot(self) -> Snapshot:
        """The same object for as long as nothing changes."""
        if self._last is None or not self._is_unchanged():
            self._last = self._take()
        return self._last

    def tensors(self) -> dict[str, Tensor]:
        """The tensors that the model holds now, by path."""
        self.snapshot()
        return self._tensors

    def _count(self) -> list[int]:
        """Every new hook, on any model, takes an id."""
        versions = map(version_of, self._versioned)
        return [RemovableHandle.next_id, *map(len, self._counted), *versions]

    def _is_unchanged(self) -> bool:
        values = map(operator.getitem, self._holders, self._keys)
        try:
            return self._count() == self._counts and all(map(operator.is_, values, self._values))
        except KeyError:
            return False

    def _describe(self, path: str, value: object) -> Hashable:
        if isinstance(value, int | float | str | None):
            return repr(value)
        if isinstance(value, Tensor):
            return value.shape if path in self.residents else (_Identity(value), version_of(value))
        return len(value) if isinstance(value, dict | list | tuple) else _Identity(value)

    def _take(self) -> Snapshot:
        model = self._trace.model
        modules = list(model.modules())
        tables = [vars(module)[kind] for module in modules for kind in _HOOKS]
        for parameter in model.parameters():
            tables += parameter._backward_hooks, parameter._post_accumulate_grad_hooks
        tables = list(filter(None, tables))
        settings = Settings(model, self._attributes)
        values = [(path, holder[key]) for path, holder, key in settings.places]
        places = [(holder, key) for _, holder, key in settings.places]
        places += ((vars(module), "training") for module in modules)
        self._holders, self._keys = map(list, zip(*places, strict=True))
        self._values = [holder[key] for holder, key in places]
        self._tensors = {path: x for path, x in values if isinstance(x, Tensor)}
        self._versioned = [x for path, x in self._tensors.items() if path not in self.residents]
        self._counted = [*tables, *settings.containers]
        self._counts = self._count()
        hooks = (item for table in tables for item in table.items())
        return Snapshot(
            tuple(module.training for module in modules),
            frozenset(key for key, hook in hooks if not isinstance(hook, DeviceHook)),
            frozenset((path, self._describe(path, value)) for path, value in values),
        )

    def trace_again(self, inputs: Sequence[Tensor] | None = None) -> Trace:
        with self._called_as_traced():
            trace = self._trace.again(inputs)
        self._attributes |= trace.attributes_read
        self._last = None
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
