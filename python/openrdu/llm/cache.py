"""The buffers that a model's steps share: keys and values, and recurrent states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from openrdu.llm.anatomy import Anatomy, StateKey
from openrdu.llm.attention import Attention, Reach

CACHE = "cache"
BLOCK_TABLE = "block_table"


@dataclass(frozen=True)
class Form:
    """Where a sequence's tokens lie among its `slots`: in order, in a ring, or in blocks."""

    slots: int
    ring: Reach | None = None
    block: int = 0

    @staticmethod
    def of(reach: Reach, tokens: int, spare: int, block: int) -> "Form":
        """A ring has `spare` slots for tokens that may be taken back."""
        if 0 < reach.window < tokens - spare:
            return Form(reach.window + spare, reach)
        return Form(tokens + -tokens % (block or 1), block=block)

    @property
    def name(self) -> str:
        """Names the modules that hold the form's buffers, and the form's extent."""
        if not self.ring:
            return "cached_blocks" if self.block else "cached_tokens"
        return f"{'chunk' if self.ring.is_chunked else 'window'}_of_{self.ring.window}"

    @property
    def buffers(self) -> str:
        """A pattern for the buffers whose dimension 1 ends at the form's extent."""
        return BLOCK_TABLE if self.block else f"{CACHE}.*.{self.name}.*"

    def extent(self, tokens: int) -> int:
        """How many slots, or blocks, a step reads when `tokens` are cached."""
        if self.ring and self.ring.is_chunked and self.slots == self.ring.window:
            tokens %= self.slots
        return -(-min(max(tokens, 1), self.slots) // (self.block or 1))

    def positions(self, past: Tensor) -> tuple[Tensor, Tensor]:
        """The position of each slot's token when `past` are cached, and whether it has a token."""
        slots = torch.arange(self.slots, device=past.device)
        return past - 1 - (past - 1 - slots) % self.slots if self.ring else slots, slots < past


@dataclass(frozen=True)
class Place:
    """Where a step's tokens belong."""

    positions: Tensor
    """`[tokens]`, or `[batch, tokens]` if the sequences differ."""
    sequences: Tensor | None = None
    """`[batch]`, unless the step has all sequences at equal positions."""
    pool_slots: Tensor | None = None
    """`[batch, tokens]`: their slots among those of all blocks."""

    def indices_in(self, form: Form) -> tuple[Tensor, ...]:
        """Only the last tokens of a long prompt enter a ring."""
        if form.block:
            assert self.pool_slots is not None
            return self.pool_slots // form.block, self.pool_slots % form.block
        slots = self.positions[..., -form.slots :] % form.slots if form.ring else self.positions
        return (slots,) if self.sequences is None else (self.sequences[:, None], slots)


class _Store(nn.Module):
    """`[batch, slots, heads, features]`: each sequence, and so each microbatch, is one run.

    With blocks it is `[blocks, slots of a block, heads, features]`. For latent attention, the keys
    are the compressed part, and the values the rotary one.
    """

    keys: Tensor
    values: Tensor

    def __init__(self, example: Attention, batch: int, form: Form, is_wide: bool) -> None:
        super().__init__()
        self.form, self.dtype = form, example.cached[0].dtype
        lead = (batch * form.slots // form.block, form.block) if form.block else (batch, form.slots)
        for name, like in zip(("keys", "values"), example.cached, strict=True):
            zeros = like.new_zeros(*lead, like.shape[1], like.shape[3])
            self.register_buffer(name, zeros.float() if is_wide else zeros)

    def read(self, table: Tensor | None) -> tuple[Tensor, Tensor]:
        keys, values = (
            (each[table].flatten(1, 2) if self.form.block else each).transpose(1, 2)
            for each in (self.keys, self.values)
        )
        return (
            (keys, values)
            if keys.dtype == self.dtype
            else (keys.to(self.dtype), values.to(self.dtype))
        )

    def write(self, indices: tuple[Tensor, ...], call: Attention) -> None:
        for buffer, new in zip((self.keys, self.values), call.cached, strict=True):
            rows = new.transpose(1, 2)[:, -indices[-1].shape[-1] :]
            rows = rows if rows.dtype == buffer.dtype else rows.to(buffer.dtype)
            if len(indices) == 1:
                buffer.index_copy_(1, indices[0], rows)
            else:
                buffer.index_put_(indices, rows)


class _LayerCache(nn.Module):
    """One layer's buffers. Writing is a module call, so the compiler repeats it with the layer."""

    def __init__(self) -> None:
        super().__init__()
        self.stores: dict[int, _Store] = {}
        self.state_names: dict[StateKey, str] = {}

    def add_store(self, site: int, store: _Store) -> None:
        if not hasattr(self, store.form.name):
            self.add_module(store.form.name, nn.ModuleList())
        getattr(self, store.form.name).append(store)
        self.stores[site] = store

    def add_state(self, key: StateKey, state: Tensor) -> None:
        self.state_names[key] = f"state{len(self.state_names)}"
        self.register_buffer(self.state_names[key], state)

    def forward(
        self,
        indices: Mapping[Form, tuple[Tensor, ...]],
        calls: Sequence[Attention],
        sequences: Tensor | None,
        states: Mapping[StateKey, Tensor],
    ) -> None:
        for site, store in self.stores.items():
            store.write(indices[store.form], calls[site])
        for key, name in self.state_names.items():
            buffer = self.get_buffer(name)
            if sequences is None or len(sequences) == len(buffer):
                buffer.copy_(states[key])
            else:
                buffer.index_copy_(0, sequences, states[key].to(buffer.dtype))


class Cache(nn.ModuleList):
    """An entry for each layer. `Form.of` explains `spare` and `block`. `is_wide` means FP32."""

    def __init__(
        self,
        anatomy: Anatomy,
        batch: int,
        tokens: int,
        spare: int = 0,
        block: int = 0,
        is_wide: bool = False,
    ) -> None:
        layers = [_LayerCache() for _ in range(anatomy.layers)]
        super().__init__(layers)
        self.anatomy = anatomy
        self.form_of = {
            reach: Form.of(reach, tokens, spare, block)
            for reach in sorted({site.example.reach for site in anatomy.sites})
        }
        for number, site in enumerate(anatomy.sites):
            if site.owner == number:
                form = self.form_of[site.example.reach]
                layers[site.layer].add_store(number, _Store(site.example, batch, form, is_wide))
        for key, state in anatomy.states.items():
            layer = layers[min(key[0], len(layers) - 1)]
            layer.add_state(key, state.new_zeros(batch, *state.shape[1:]))

    @property
    def forms(self) -> list[Form]:
        return list(dict.fromkeys(self.form_of.values()))

    def read(self, site: int, table: Tensor | None) -> tuple[Tensor, Tensor]:
        owner = self.anatomy.sites[site].owner
        layer: Any = self[self.anatomy.sites[owner].layer]
        cached: tuple[Tensor, Tensor] = layer.stores[owner].read(table)
        return cached

    def states(self) -> dict[StateKey, Tensor]:
        layers: list[Any] = list(self)
        return {
            key: layer.get_buffer(name)
            for layer in layers
            for key, name in layer.state_names.items()
        }
