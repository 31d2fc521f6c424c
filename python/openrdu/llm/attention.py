"""Attention on a static cache, which takes the place of a model's through transformers' interfaces.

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


@dataclass(frozen=True, order=True)
class Reach:
    """How far back a token sees: to the start, over a sliding `window`, or within such a chunk."""

    window: int = 0
    is_chunked: bool = False

    def visible(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Whether each query sees each key. The arguments are positions, and they broadcast."""
        earlier = keys <= queries
        if self.is_chunked:
            return earlier & (keys >= queries // self.window * self.window)
        return earlier & (queries - keys < self.window) if self.window else earlier


@dataclass(frozen=True)
class Latent:
    """What latent attention expands into keys and values: one head of each part for all."""

    compressed: Tensor
    rotary: Tensor
    expansion: Tensor
    """`[heads * (key features + value features), compressed features]`."""


@dataclass(frozen=True)
class Attention:
    """The arguments of one call of attention."""

    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    softcap: float | None
    reach: Reach
    sinks: Tensor | None
    """By head, the score of a further key whose value is zero."""
    latent: Latent | None

    @property
    def cached(self) -> tuple[Tensor, Tensor]:
        """The two tensors that the cache keeps for later tokens."""
        if self.latent:
            return self.latent.compressed, self.latent.rotary
        return self.key, self.value

    def _scaled(self, products: Tensor) -> Tensor:
        scores = products.float() * self.scale
        return torch.tanh(scores / self.softcap) * self.softcap if self.softcap else scores

    def over_prompt(self, visible: Tensor) -> Tensor:
        """`visible` is `[tokens, tokens]`."""
        if not self.softcap and self.sinks is None:
            is_causal = not 0 < self.reach.window < len(visible)
            return nn.functional.scaled_dot_product_attention(
                self.query,
                self.key,
                self.value,
                attn_mask=None if is_causal else visible,
                is_causal=is_causal,
                scale=self.scale,
                enable_gqa=True,
            )
        query = torch.unflatten(self.query, 1, (self.key.shape[1], -1))
        scores = self._scaled(torch.einsum("bgrqf,bgkf->bgrqk", query, self.key))
        scores = torch.where(visible, scores, -torch.inf)

        def mix(weights: Tensor) -> Tensor:
            return torch.einsum("bgrqk,bgkf->bgrqf", weights.to(self.value.dtype), self.value)

        if self.sinks is None:
            return mix(scores.softmax(-1)).flatten(1, 2)
        sinks = self.sinks.float().view(*query.shape[1:3], 1, 1)
        peak = torch.maximum(scores.amax(-1, keepdim=True), sinks).detach()
        weights = (scores - peak).exp()
        total = weights.sum(-1, keepdim=True) + (sinks - peak).exp()
        return (mix(weights).float() / total).to(self.query.dtype).flatten(1, 2)

    def over_cache(self, cached: tuple[Tensor, Tensor], visible: Tensor, own: Tensor) -> Tensor:
        """New tokens attend to the cache and to each other, with one softmax over both.

        The cache does not hold them yet: a section cannot read what it has scattered, so writing
        first would cut every layer in two. The masks are `[batch or 1, tokens, keys]`.
        """
        (old, old_second), (new, new_second) = cached, self.cached
        if not self.latent:
            return self._mix([(self.query, old, new)], old_second, new_second, visible, own)
        # The expansion moves to the few queries and results, away from the many cached tokens.
        plain, rotary = self.query.tensor_split([-new_second.shape[-1]], -1)
        by_head = torch.unflatten(self.latent.expansion, 0, (self.query.shape[1], -1))
        to_keys, to_values = by_head.tensor_split([plain.shape[-1]], 1)
        compressed = torch.einsum("bhqf,hfc->bhqc", plain, to_keys)
        terms = [(compressed, old, new), (rotary, old_second, new_second)]
        return torch.einsum("bhqc,hfc->bhqf", self._mix(terms, old, new, visible, own), to_values)

    def _mix(
        self,
        terms: list[tuple[Tensor, Tensor, Tensor]],
        old_values: Tensor,
        new_values: Tensor,
        visible: Tensor,
        own: Tensor,
    ) -> Tensor:
        """A score adds up the products of each term's query with its old or new keys."""
        batch, heads, tokens, _ = self.query.shape
        groups = new_values.shape[1]
        shape = (batch, groups, heads // groups * tokens, -1)

        def masked(mask: Tensor, scores: Tensor) -> Tensor:
            mask = mask if tokens == 1 else mask.repeat(1, heads // groups, 1)
            return torch.where(mask[:, None], scores, -torch.inf)

        def score(keys: int, multiply: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
            first, *others = (multiply(term[0].reshape(shape), term[keys]) for term in terms)
            return self._scaled(sum(others, first))

        old = masked(visible, score(1, lambda query, keys: query @ keys.mT))
        # A product with a single token would leave the systolic array almost empty.
        if tokens == 1:
            new = score(2, lambda query, key: (query.float() * key.float()).sum(-1, keepdim=True))
        else:
            new = masked(own, score(2, lambda query, keys: query @ keys.mT))
        peak = torch.maximum(old.amax(-1, True), new if tokens == 1 else new.amax(-1, True))
        if self.sinks is not None:
            sinks = self.sinks.float().repeat_interleave(tokens).view(groups, -1, 1)
            peak = torch.maximum(peak, sinks)
        old, new = (old - peak).exp(), (new - peak).exp()
        mixed = (old.to(old_values.dtype) @ old_values).float()
        if tokens == 1:
            mixed, total = mixed + new * new_values.float(), old.sum(-1, True) + new
        else:
            mixed = mixed + (new.to(new_values.dtype) @ new_values).float()
            total = old.sum(-1, True) + new.sum(-1, True)
        if self.sinks is not None:
            total = total + (sinks - peak).exp()
        return (mixed / total).to(self.query.dtype).view(batch, heads, tokens, -1)


class _Interface:
    """Hands each call to the function that `using` names."""

    name = "openrdu"

    def __init__(self) -> None:
        self._attend: ContextVar[Callable[[Attention], Tensor]] = ContextVar("attend")
        self.latent: ContextVar[Latent | None] = ContextVar("latent", default=None)

    @contextlib.contextmanager
    def using(self, attend: Callable[[Attention], Tensor]) -> Iterator[None]:
        token = self._attend.set(attend)
        try:
            yield
        finally:
            self._attend.reset(token)
            self.latent.set(None)

    @staticmethod
    def mask(config: Any, local_size: int = 0, use_vmap: bool = False, **_: object) -> Reach:
        """Stands for the mask that transformers would build, and reaches the same layers."""
        if use_vmap:
            raise Error("its mask has rules of its own")
        is_chunked = local_size == getattr(config, "attention_chunk_size", None)
        return Reach(local_size, bool(local_size) and is_chunked)

    def __call__(
        self,
        module: nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: object,
        **options: Any,
    ) -> tuple[Tensor, None]:
        sinks = options.pop("s_aux", None)
        options |= {"a mask of its own": attention_mask, "position_ids": None}
        unknown = [name for name, option in options.items() if isinstance(option, Tensor)]
        if not isinstance(attention_mask, Reach):
            attention_mask = Reach(options.get("sliding_window") or 0)
        if not getattr(module, "is_causal", True):
            unknown.append("later tokens")
        if unknown:
            raise Error(f"{type(module).__name__} also uses {unknown[0]}")
        scale = options.get("scaling") or query.shape[-1] ** -0.5
        latent = self.latent.get()
        self.latent.set(None)
        call = Attention(
            query, key, value, scale, options.get("softcap"), attention_mask, sinks, latent
        )
        return self._attend.get()(call).transpose(1, 2).contiguous(), None


ATTENTION = _Interface()
