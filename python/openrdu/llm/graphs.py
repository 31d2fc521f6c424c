"""The steps that are traced: prefill and decode on a static cache, and training."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from openrdu.llm.anatomy import Anatomy, StepCache, run_model
from openrdu.llm.attention import Attention, Reach
from openrdu.llm.cache import BLOCK_TABLE, Cache, Form, Place
from openrdu.llm.replacing import fixed_graph


def _prompt_masks(anatomy: Anatomy, positions: Tensor) -> dict[Reach, Tensor]:
    """Masks are made ahead of the layers, which then all stay alike."""
    reaches = sorted({site.example.reach for site in anatomy.sites})
    return {reach: reach.visible(positions[:, None], positions) for reach in reaches}


class _CachedStep(nn.Module):
    """The cache is written after the last layer, so that no scatter cuts the layers' sections."""

    def __init__(self, model: nn.Module, cache: Cache, table: Tensor | None = None) -> None:
        super().__init__()
        self.model: Any = model
        self.cache = cache
        self.register_buffer(BLOCK_TABLE, table)

    def _indices(self, place: Place) -> dict[Form, tuple[Tensor, ...]]:
        return {form: place.indices_in(form) for form in self.cache.forms}

    def _write(
        self,
        indices: Mapping[Form, tuple[Tensor, ...]],
        calls: list[Attention],
        sequences: Tensor | None,
        seen: StepCache,
    ) -> None:
        states = seen.states()
        for layer in self.cache:
            layer(indices, calls, sequences, states)


class Prefill(_CachedStep):
    def forward(
        self, input_ids: Tensor, sequences: Tensor | None = None, pool_slots: Tensor | None = None
    ) -> Any:
        positions = torch.arange(input_ids.shape[1], device=input_ids.device)
        masks = _prompt_masks(self.cache.anatomy, positions)
        indices = self._indices(Place(positions, sequences, pool_slots))
        seen, calls = StepCache(self.model.config, 0, {}), list[Attention]()

        def attend(call: Attention) -> Tensor:
            calls.append(call)
            return call.over_prompt(masks[call.reach])

        logits = run_model(
            self.model,
            input_ids,
            attend,
            cache=seen,
            position_ids=positions[None],
            logits_to_keep=1,
        )
        self._write(indices, calls, sequences, seen)
        return {"logits": logits[:, -1]}


class Decode(_CachedStep):
    """With several tokens for each sequence, it gives the logits after each."""

    def forward(self, input_ids: Tensor, position: Tensor, pool_slots: Tensor | None = None) -> Any:
        """`position` counts the tokens in the cache: once for all sequences, or for each."""
        tokens, past = input_ids.shape[1], position[:, None]
        positions = past + torch.arange(tokens, device=past.device) if tokens > 1 else past
        masks = {}
        for reach, form in self.cache.form_of.items():
            cached, is_filled = form.positions(past[..., None])
            masks[reach] = (
                reach.visible(positions[..., None], cached) & is_filled,
                reach.visible(positions[..., None], positions[:, None]),
            )
        if len(position) == 1:
            place, length = Place(positions[0], None, pool_slots), position[0]
        else:
            sequences = torch.arange(len(position), device=past.device)
            place, length = Place(positions, sequences, pool_slots), past
        indices = self._indices(place)
        seen, calls = StepCache(self.model.config, length, self.cache.states()), list[Attention]()

        def attend(call: Attention) -> Tensor:
            calls.append(call)
            cached = self.cache.read(len(calls) - 1, getattr(self, BLOCK_TABLE))
            return call.over_cache(cached, *masks[call.reach])

        logits = run_model(self.model, input_ids, attend, cache=seen, position_ids=positions)
        self._write(indices, calls, None, seen)
        return {"logits": logits[:, 0] if tokens == 1 else logits}


class WholeText(nn.Module):
    """Where a cache cannot be replaced: the model's own code on the padded text, for each token."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    @staticmethod
    def inputs(text: Sequence[int], tokens: int) -> tuple[Tensor, Tensor]:
        padding = [text[-1]] * (tokens - len(text))
        return torch.tensor([[*text, *padding]]), torch.tensor([len(text) - 1])

    def forward(self, input_ids: Tensor, position: Tensor) -> Any:
        with fixed_graph(self.model):
            logits = self.model(input_ids, use_cache=False).logits
        return {"logits": logits.index_select(1, position)[:, 0]}


class Training(nn.Module):
    def __init__(self, model: nn.Module, anatomy: Anatomy) -> None:
        super().__init__()
        self.model = model
        self.anatomy = anatomy

    def forward(self, input_ids: Tensor, labels: Tensor) -> Any:
        positions = torch.arange(input_ids.shape[1], device=input_ids.device)
        masks = _prompt_masks(self.anatomy, positions)
        logits = run_model(
            self.model,
            input_ids,
            lambda call: call.over_prompt(masks[call.reach]),
            cache=None,
            position_ids=positions[None],
        )
        return {"loss": nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())}
