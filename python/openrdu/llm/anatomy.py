"""Learns what a model keeps from token to token, by running its own code on one."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache, cache_utils

from openrdu.errors import Error
from openrdu.llm.attention import ATTENTION, Attention, Reach
from openrdu.llm.replacing import static_attention

StateKey = tuple[int, str, int]
"""The layer of transformers' cache, its attribute, and the number in that."""

_STATE_KINDS = ("conv_states", "recurrent_states")
_OWN_LAYERS = "its layers do not use transformers' attention interface or recurrent cache"


def find_layers(model: Any) -> tuple[str, nn.ModuleList]:
    """The path of the decoder layers, and their list."""
    count = getattr(model.config.get_text_config(decoder=True), "num_hidden_layers", None)
    decoder = set(model.get_decoder().modules())
    lists = [
        (path, module)
        for path, module in model.named_modules()
        if isinstance(module, nn.ModuleList) and module in decoder
    ]
    if not lists:
        raise Error("it has no list of decoder layers")
    return next((each for each in lists if len(each[1]) == count), lists[0])


class _CopiedOnUse(dict[int, Any]):
    """States that are cloned when a layer first reads them, since it changes them in place."""

    def __init__(self, originals: Mapping[int, Tensor]) -> None:
        super().__init__(originals)
        self._originals = originals

    def __getitem__(self, number: int) -> Any:
        state = super().__getitem__(number)
        if number in self._originals and state is self._originals[number]:
            self[number] = state = state.clone()
        return state


class _NoCount:
    """In place of a layer's count of tokens, which a trace would take for a constant."""

    def add_(self, _: int) -> None:
        pass

    def to(self, _: object) -> "_NoCount":
        return self


class StepCache(DynamicCache):  # type: ignore[misc]
    """What the model sees as its cache in one step, after `past` tokens.

    It holds recurrent states as transformers does. Keys and values only pass through, to attention.
    """

    def __init__(self, config: Any, past: Tensor | int, states: Mapping[StateKey, Tensor]) -> None:
        super().__init__(config=config)
        self._past = past
        self.updates = 0
        for index, layer in enumerate(self.layers):
            if isinstance(layer, cache_utils.DynamicCompressedLayer):
                raise Error("its attention chooses or compresses keys")
            if isinstance(layer, cache_utils.LinearAttentionCacheLayerMixin):
                own = {key[1:]: state for key, state in states.items() if key[0] == index}
                self._resume(layer, own)

    @staticmethod
    def _resume(layer: Any, states: Mapping[tuple[str, int], Tensor]) -> None:
        layer.cumulative_length_linear = _NoCount()
        for kind in _STATE_KINDS:
            given = {number: state for (its, number), state in states.items() if its == kind}
            if given:
                setattr(layer, kind, _CopiedOnUse(getattr(layer, kind) | given))
                getattr(layer, f"is_{kind}_initialized").update(dict.fromkeys(given, True))
                layer.has_previous_state.update(dict.fromkeys(given, True))
        for number, state in layer.conv_states.items():
            layer.conv_kernel_size[number] = None if state is None else state.shape[-1]

    def states(self) -> dict[StateKey, Tensor]:
        return {
            (index, kind, number): state
            for index, layer in enumerate(self.layers)
            for kind in _STATE_KINDS
            for number, state in getattr(layer, kind, {}).items()
            if state is not None
        }

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> Any:
        self.updates += 1
        return key_states, value_states

    def get_seq_length(self, layer_idx: int = 0) -> Any:
        return self._past

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return query_length, 0


def run_model(
    model: Any, input_ids: Tensor, attend: Callable[[Attention], Tensor], **wanted: Any
) -> Tensor:
    """The logits. Of `wanted`, the model gets what it has parameters for."""
    parameters = inspect.signature(model.forward).parameters
    if "cache" not in parameters:
        wanted["past_key_values"] = wanted["cache"]
    options = {name: value for name, value in wanted.items() if name in parameters}
    with static_attention(model), ATTENTION.using(attend):
        logits: Tensor = model(input_ids, use_cache=wanted["cache"] is not None, **options).logits
    return logits


@dataclass(frozen=True)
class Site:
    """A call of attention."""

    layer: int
    example: Attention
    owner: int
    """The number of the first call with the same keys and values."""


@dataclass(frozen=True)
class Anatomy:
    layers: int
    sites: list[Site]
    states: dict[StateKey, Tensor]


@torch.no_grad()
def probe(model: Any) -> Anatomy:
    """Refuses a model that keeps anything but keys, values and transformers' recurrent states."""
    _, layers = find_layers(model)
    sites: list[Site] = []
    current = 0

    def enter(index: int, *_: object) -> None:
        nonlocal current
        current = index

    def record(call: Attention) -> Tensor:
        shares = (
            number
            for number, site in enumerate(sites)
            if site.example.reach == call.reach
            and all(a is b for a, b in zip(site.example.cached, call.cached, strict=True))
        )
        sites.append(Site(current, call, next(shares, len(sites))))
        return call.query.new_zeros(*call.query.shape[:-1], call.value.shape[-1])

    cache = StepCache(model.config, 0, {})
    token = torch.zeros(1, 1, dtype=torch.long, device=model.device)
    with contextlib.ExitStack() as hooks:
        for index, layer in enumerate(layers):
            hooks.enter_context(layer.register_forward_pre_hook(functools.partial(enter, index)))
        try:
            run_model(model, token, record, cache=cache, position_ids=token)
        except (TypeError, AttributeError) as error:
            # A layer took what stands for its mask for a tensor.
            if Reach.__name__ not in str(error):
                raise
            raise Error(_OWN_LAYERS) from error
    states = cache.states()
    if cache.updates > len(sites) or not (sites or states):
        raise Error(_OWN_LAYERS)
    if not states and any(isinstance(module, nn.Conv1d) for module in layers.modules()):
        raise Error("it keeps state outside transformers' cache")
    return Anatomy(len(layers), sites, states)
