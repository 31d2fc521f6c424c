"""Finds the values that a model's trace may have read, and where each is kept."""

import dis
import functools
import inspect
from collections.abc import Collection, Iterable, Iterator, Sized
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from torch import Tensor, nn

# Each step looks at every place, so a table such as a vocabulary has only its length watched.
_MOST_ITEMS = 256
_MOST_LEVELS = 4
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


class Place(NamedTuple):
    path: str
    holder: Any
    key: Any


@functools.cache
def _globals_read_by(code: CodeType) -> tuple[str, ...]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return (*names, *(name for each in inner for name in _globals_read_by(each)))


def _methods(model: nn.Module, names: Collection[str]) -> Iterator[FunctionType]:
    for kind in dict.fromkeys(base for each in model.modules() for base in type(each).__mro__):
        if not kind.__module__.startswith("torch."):
            for name, value in vars(kind).items():
                is_used = name in names and isinstance(value, FunctionType)
                if is_used and isinstance(method := inspect.unwrap(value), FunctionType):
                    yield method


class Settings:
    """`attributes` are the names that the trace read from any module."""

    def __init__(self, model: nn.Module, attributes: Collection[str]) -> None:
        self.places: list[Place] = []
        self.containers: list[Sized] = []
        """Whatever gets a new place changes the length of one of these."""
        methods = list(_methods(model, {"forward", *attributes}))
        self._fields = {name for method in methods for name in method.__code__.co_names}
        self._visited: set[int] = set()
        for path, module in model.named_modules(remove_duplicate=False):
            prefix, own = path and f"{path}.", vars(module)
            for table in (module._modules, module._parameters, module._buffers):
                self._add(table, ((prefix + name, name) for name in table))
            read = (name for name in own if name in attributes and name not in _OF_EVERY_MODULE)
            self._add(own, ((prefix + name, name) for name in read))
        for method in methods:
            scope = method.__globals__
            for name in filter(scope.__contains__, _globals_read_by(method.__code__)):
                self._visit(Place(f"{scope.get('__name__')}.{name}", scope, name), 0)

    def _add(self, holder: Any, keys: Iterable[tuple[str, Any]], level: int = 0) -> None:
        self.containers.append(holder)
        for path, key in keys:
            self._visit(Place(path, holder, key), level)

    def _visit(self, place: Place, level: int) -> None:
        self.places.append(place)
        path, value = place.path, place.holder[place.key]
        if level == _MOST_LEVELS or isinstance(value, Tensor | nn.Module | ModuleType | type):
            return
        if isinstance(value, dict | list | tuple):
            keys = value if isinstance(value, dict) else range(len(value))
            items = ((f"{path}[{key!r}]", key) for key in keys)
            self._add(value, items if len(value) <= _MOST_ITEMS else (), level + 1)
        elif hasattr(value, "__dict__") and id(value) not in self._visited:
            # Many modules share one configuration, and once is enough.
            self._visited.add(id(value))
            fields = ((f"{path}.{name}", name) for name in vars(value) if name in self._fields)
            self._add(vars(value), fields, level + 1)
