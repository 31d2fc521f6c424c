"""Parameters that make their values only when those are needed, and random numbers for them."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from openrdu.program import draw_seed
from openrdu.tracing import tensors_in
from sambaflow.samba.nn.parameter import make_lazy

# Of tensors and of `nn.init`: each overwrites all values, and reads none.
_FILLS = frozenset({"uniform_", "normal_", "kaiming_uniform_", "constant_", "fill_", "zero_"})


class _DeferringFills(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        target, *rest = args or [options.pop("tensor", None)]
        is_fill = getattr(func, "__name__", "") in _FILLS and isinstance(target, nn.Parameter)
        if not is_fill or target.is_meta or tensors_in((rest, options)) or options.get("generator"):
            return func(*args, **(kwargs or {}))
        seed = int(draw_seed())

        def make(parameter: Tensor) -> Tensor:
            value = torch.empty(parameter.shape, dtype=parameter.dtype, device="cpu")
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                func(value, *rest, **options)
            return value

        make_lazy(target, make)
        return target


def lazy_param() -> contextlib.AbstractContextManager[object]:
    """Parameters that are initialized within this context take no memory until they are read.

    Their values follow the same distributions as outside the context, but are other draws.
    """
    return _DeferringFills()


class RNG:
    """A stream of random tensors on the CPU."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def normal(
        self, mean: float, std: float, shape: Sequence[int], dtype: torch.dtype | None = None
    ) -> Tensor:
        """Draws from a normal distribution."""
        values = torch.empty(shape, dtype=dtype, device="cpu")
        return values.normal_(mean, std, generator=self._generator)

    def uniform(
        self, low: float, high: float, shape: Sequence[int], dtype: torch.dtype | None = None
    ) -> Tensor:
        """Draws evenly from `low` up to `high`."""
        values = torch.empty(shape, dtype=dtype, device="cpu")
        return values.uniform_(low, high, generator=self._generator)


class RNGProvider:
    """Each call returns an `RNG` with the same stream.

    So a lazy parameter gets the same values whenever it makes them.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def __call__(self) -> RNG:
        return RNG(self._seed)


class RNGProviderFactory:
    """Makes `RNGProvider`s. Its seed comes from PyTorch's generator, which `set_seed` sets."""

    def __init__(self) -> None:
        self._generator = torch.Generator().manual_seed(int(draw_seed()))

    def build_provider(self) -> RNGProvider:
        """A provider with a stream of its own. Build one for each parameter."""
        return RNGProvider(int(draw_seed(self._generator)))
