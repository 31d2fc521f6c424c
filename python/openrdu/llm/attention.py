"""The one part of a model that is replaced, through transformers' attention interface.

Queries are `[batch, heads, tokens, features]`. Keys and values have fewer heads, or as many.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from openrdu.errors import Error


@dataclass(frozen=True)
class Attention:
    """One layer's call."""

    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    softcap: float | None
    window: int | None

    def _scaled(self, products: Tensor) -> Tensor:
        scores = products.float() * self.scale
        return torch.tanh(scores / self.softcap) * self.softcap if self.softcap else scores

    def _grouped_query(self) -> Tensor:
        return torch.unflatten(self.query, 1, (self.key.shape[1], -1))

    def over_prompt(self, visible: Tensor | None) -> Tensor:
        """`visible` is `[tokens, tokens]`. Without it, each token sees all up to itself."""
        if not self.softcap:
            return nn.functional.scaled_dot_product_attention(
                self.query,
                self.key,
                self.value,
                attn_mask=visible,
                is_causal=visible is None,
                scale=self.scale,
                enable_gqa=True,
            )
        assert visible is not None
        scores = self._scaled(torch.einsum("bgrqf,bgkf->bgrqk", self._grouped_query(), self.key))
        weights = torch.where(visible, scores, -torch.inf).softmax(-1).to(self.value.dtype)
        return torch.einsum("bgrqk,bgkf->bgrqf", weights, self.value).flatten(1, 2)

    def over_cache(self, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
        """One token attends to the cache and to itself, with one softmax over both.

        The cache does not hold the token yet: a section cannot read what it has scattered, so
        writing first would cut every layer in two.
        """
        query = self._grouped_query().squeeze(3)
        old = torch.where(visible, self._scaled(query @ keys.mT), -torch.inf)
        own = self._scaled((query.float() * self.key.float()).sum(-1, keepdim=True))
        peak = torch.maximum(old.amax(-1, keepdim=True), own)
        old, own = (old - peak).exp(), (own - peak).exp()
        mixed = (old.to(values.dtype) @ values).float() + own * self.value.float()
        result = mixed / (old.sum(-1, keepdim=True) + own)
        return result.to(self.query.dtype).flatten(1, 2).unsqueeze(2)


class _Interface:
    """Hands each layer's call to the function that `using` names."""

    name = "openrdu"

    def __init__(self) -> None:
        self._attend: ContextVar[Callable[[Attention], Tensor]] = ContextVar("attend")

    @contextlib.contextmanager
    def using(self, attend: Callable[[Attention], Tensor]) -> Iterator[None]:
        token = self._attend.set(attend)
        try:
            yield
        finally:
            self._attend.reset(token)

    def __call__(
        self,
        module: nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Tensor | None,
        **options: Any,
    ) -> tuple[Tensor, None]:
        options |= {"attention_mask": attention_mask, "position_ids": None}
        unknown = [name for name, option in options.items() if isinstance(option, Tensor)]
        if not getattr(module, "is_causal", True):
            unknown.append("later tokens")
        # Some models leave these to a mask, which transformers builds only for its own attention.
        config = getattr(module, "config", None)
        unknown += [
            name
            for name in ("sliding_window", "attention_chunk_size")
            if getattr(config, name, None) and name not in options
        ]
        if unknown:
            raise Error(
                f"{type(module).__name__} also uses {unknown[0]}; only causal attention, with a "
                "sliding window or a soft cap, is supported"
            )
        scale = options.get("scaling") or query.shape[-1] ** -0.5
        call = Attention(
            query, key, value, scale, options.get("softcap"), options.get("sliding_window")
        )
        return self._attend.get()(call).transpose(1, 2), None


ATTENTION = _Interface()


def use_implementation(model: nn.Module, name: str) -> None:
    """Switches the attention of all parts of a model, to `ATTENTION.name` or to transformers'."""
    for module in model.modules():
        if hasattr(config := getattr(module, "config", None), "_attn_implementation"):
            setattr(config, "_attn_implementation", name)  # noqa: B010 (its type is unknown)
