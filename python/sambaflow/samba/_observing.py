"""Follows a model's tensors while it is traced, when they have no values.

The vendor's tracer computes at once whatever depends on no input and no parameter, and models rely
on that: they read such a value, or keep it in a cache that outlives the trace. So the way to each
such tensor is noted here, and taken on the host when the model asks for the value.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from openrdu import Error
from openrdu.tracing import tensors_in
from sambaflow.samba._values import has_data, version_of

_READS = frozenset({"item", "tolist", "__bool__", "__int__", "__float__", "__index__"})


@contextlib.contextmanager
def _on_host() -> Iterator[None]:
    with (
        torch._C.DisableTorchFunction(),
        disable_proxy_modes_tracing(),
        unset_fake_temporarily(),
        torch.no_grad(),
    ):
        yield


class _Recipe:
    """A call that gives a tensor, as its result number `position`. Other recipes are its inputs."""

    def __init__(self, function: Any, call: Any, position: int = 0, reads_state: bool = False):
        self._function, self._call, self._position = function, call, position
        self._parts = [each for each in pytree.tree_leaves(call) if isinstance(each, _Recipe)]
        self.reads_state: bool = reads_state or any(each.reads_state for each in self._parts)
        """Whether a buffer or another tensor of the app's goes into it, which may yet change."""

    @functools.cached_property
    def value(self) -> Tensor | None:
        """None if it is random."""
        with _on_host(), torch.random.fork_rng(devices=[]):
            if any(each.value is None for each in self._parts):
                return None
            before = torch.get_rng_state()
            # Copies, since the function may write to them.
            args, kwargs = pytree.tree_map_only(_Recipe, lambda x: x.value.clone(), self._call)
            result = self._function(*args, **kwargs)
            is_random = not torch.equal(before, torch.get_rng_state())
            return None if is_random else (tensors_in(result) or args)[self._position]


def _recipe_of_state(tensor: Tensor) -> _Recipe:
    return _Recipe(lambda: tensor.detach().clone(), ((), {}), reads_state=True)


# For each traced tensor, its recipe, and the version of the tensor that this gives.
_recipes = WeakIdKeyDictionary()


def _recipe_of(tensor: Tensor) -> _Recipe | None:
    if not isinstance(tensor, FakeTensor):
        return None if tensor.requires_grad else _recipe_of_state(tensor)
    recipe, version = _recipes.get(tensor, (None, None))
    return recipe if version == version_of(tensor) else None


class _Leftover(Tensor):
    """A traced tensor that the model has kept. From now on it stands for its value."""

    recipe: _Recipe

    def value(self) -> Tensor:
        if self.recipe.value is None:
            raise Error("the model has kept random numbers from a trace; draw them outside forward")
        return self.recipe.value

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = pytree.tree_map_only(cls, cls.value, (args, kwargs or {}))
        return func(*args, **kwargs)


class Observer(TorchFunctionMode):
    """Watches the calls of one trace."""

    current: "Observer | None" = None

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._buffers = {name: x for name, x in model.named_buffers() if has_data(x)}
        self._results: list[Tensor] = []
        self._known: list[weakref.ref[Tensor]] = []
        self._replaced = WeakIdKeyDictionary()
        self.auxiliary: dict[str, Tensor] = {}
        """The values that `add_auxiliary` has named."""

    @contextlib.contextmanager
    def watching(self, model: nn.Module) -> Iterator[None]:
        Observer.current = self
        try:
            with model.register_forward_pre_hook(self._note_buffers, prepend=True), self:
                yield
        finally:
            Observer.current = None
            self._results.clear()

    def named_results(self) -> dict[str, Tensor]:
        """The tensors that the model has given an `sn_name`."""
        named: dict[str, Tensor] = {}
        for tensor in self._results:
            name = vars(tensor).get("sn_name")
            if name and named.setdefault(name, tensor) is not tensor:
                raise Error(
                    f"two tensors in the model have the sn_name {name!r}; give each its own"
                )
        return named

    def add_auxiliary(self, tensor: Tensor, name: str) -> None:
        """A tensor that the host can compute becomes a resident. Any other is only named."""
        tensor = self._substitute(tensor)
        recipe = _recipe_of(tensor)
        if recipe is None or (value := recipe.value) is None:
            vars(tensor)["sn_name"] = name
            return
        earlier = self.auxiliary.setdefault(name, value)
        with _on_host():
            if not torch.equal(earlier, value):
                raise Error(f"two auxiliary tensors have the name {name!r}; give each its own")
        self._replaced[tensor] = earlier

    def settle_leftovers(self, graph_values: set[int]) -> None:
        """After the trace. `graph_values` has the `id` of each tensor that describes a node."""
        for tensor in (reference() for reference in self._known):
            if tensor is None or id(tensor) in graph_values:
                continue
            if recipe := _recipe_of(tensor):
                vars(tensor)["recipe"] = recipe
                tensor.__class__ = _Leftover

    def _note_buffers(self, model: nn.Module, _inputs: object) -> None:
        for name, traced in model.named_buffers():
            if name in self._buffers:
                self._note(traced, _recipe_of_state(self._buffers[name]))

    def _note(self, tensor: Tensor, recipe: _Recipe) -> None:
        if isinstance(tensor, FakeTensor) and _recipe_of(tensor) is None:
            _recipes[tensor] = recipe, version_of(tensor)
            self._known.append(weakref.ref(tensor))

    def _substitute(self, tensor: Tensor) -> Tensor:
        tensor = tensor.value() if isinstance(tensor, _Leftover) else tensor
        substitute: Tensor = self._replaced.get(tensor, tensor)
        return substitute

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        call = args, kwargs or {}
        operands = tensors_in(call)
        if any(self._substitute(each) is not each for each in operands):
            call = pytree.tree_map_only(Tensor, self._substitute, call)
            operands = tensors_in(call)
        recipes = {each: _recipe_of(each) for each in operands}
        name = getattr(func, "__name__", "")
        if name in _READS and (recipe := self._constant(recipes)) and recipe.value is not None:
            with _on_host():
                return func(recipe.value)
        result = func(*call[0], **call[1])
        results = operands[:1] if name == "__setitem__" else tensors_in(result)
        self._results += results
        if results and all(recipes.values()):
            inputs = pytree.tree_map_only(Tensor, recipes.__getitem__, call)
            for position, each in enumerate(results):
                self._note(each, _Recipe(func, inputs, position))
        return result

    @staticmethod
    def _constant(recipes: dict[Tensor, _Recipe | None]) -> _Recipe | None:
        """A buffer may change between steps, so Python must not go by its value."""
        (recipe,) = recipes.values()
        return recipe if recipe and not recipe.reads_state else None
