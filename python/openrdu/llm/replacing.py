"""Puts parts that suit a fixed graph in the place of a model's own, for as long as a step runs."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor, nn

from openrdu.llm import recurrences
from openrdu.llm.attention import ATTENTION, Latent

# By the names that transformers' models give these functions.
_RECURRENCES = {
    "torch_chunk_gated_delta_rule": recurrences.gated_delta_rule,
    "chunk_kimi_delta_attention": recurrences.gated_delta_rule,
    "mamba_selective_scan": recurrences.selective_scan,
}


@contextlib.contextmanager
def _configured(model: nn.Module, key: str, value: str) -> Iterator[None]:
    """For a while, sets `key` in the configs of all parts of the model."""
    found = (getattr(module, "config", None) for module in model.modules())
    before = {id(each): (each, getattr(each, key)) for each in found if hasattr(each, key)}
    try:
        for config, _ in before.values():
            setattr(config, key, value)
        yield
    finally:
        for config, own in before.values():
            setattr(config, key, own)


def _note_latent(layer: Any, compressed: Tensor, rotary: Tensor) -> Any:
    ATTENTION.latent.set(Latent(compressed, rotary, layer.kv_b_proj.weight))
    return type(layer).expand_kv(layer, compressed, rotary)


def _scales_inputs_of_all_experts(block: Any) -> bool:
    """Such a block gives each token to every expert, scaled by a score that is mostly zero."""
    experts = getattr(block, "experts", None)
    return (
        all(hasattr(block, name) for name in ("router", "shared_expert", "top_k"))
        and all(hasattr(experts, name) for name in ("gate_up_proj", "down_proj", "act_fn"))
        and not hasattr(experts, "is_transposed")
    )


def _run_chosen_experts(block: Any, hidden_states: Tensor) -> tuple[Tensor, Tensor]:
    tokens, experts = hidden_states.flatten(0, -2), block.experts
    scores, logits = block.router(tokens)
    chosen = logits.topk(block.top_k, dim=1).indices
    rows = tokens.repeat_interleave(block.top_k, dim=0) * scores.gather(1, chosen).view(-1, 1)
    gate, up = torch.bmm(rows[:, None], experts.gate_up_proj[chosen.flatten()]).chunk(2, dim=-1)
    rows = torch.bmm(up * experts.act_fn(gate), experts.down_proj[chosen.flatten()])
    return block.shared_expert(tokens) + rows.view(*chosen.shape, -1).sum(1), logits


@contextlib.contextmanager
def fixed_graph(model: nn.Module) -> Iterator[None]:
    """Replaces what would trace as loops, or as work that the model does not need."""
    with contextlib.ExitStack() as undo:
        if torch.compiler.is_exporting() or next(model.parameters()).is_meta:
            # Each row looks up its expert's matrices. Only the compiler shares them.
            undo.enter_context(_configured(model, "_experts_implementation", "batched_mm"))
        for module in model.modules():
            if _scales_inputs_of_all_experts(module):
                forward = functools.partial(_run_chosen_experts, module)
                undo.enter_context(mock.patch.dict(vars(module), forward=forward))
        for source in {sys.modules.get(type(module).__module__) for module in model.modules()}:
            for name, replacement in _RECURRENCES.items():
                if hasattr(source, name):
                    undo.enter_context(mock.patch.object(source, name, replacement))
        yield


@contextlib.contextmanager
def static_attention(model: nn.Module) -> Iterator[None]:
    """Does what `fixed_graph` does, and also sends attention to `ATTENTION`."""
    transformers.AttentionInterface.register(ATTENTION.name, ATTENTION)
    transformers.AttentionMaskInterface.register(ATTENTION.name, ATTENTION.mask)
    with fixed_graph(model), contextlib.ExitStack() as undo:
        undo.enter_context(_configured(model, "_attn_implementation", ATTENTION.name))
        # A hint for CUDA graphs, which takes only tensors.
        undo.enter_context(mock.patch("torch._dynamo.mark_static_address", lambda _: None))
        for module in model.modules():
            if hasattr(module, "expand_kv") and hasattr(module, "kv_b_proj"):
                noting = functools.partial(_note_latent, module)
                undo.enter_context(mock.patch.dict(vars(module), expand_kv=noting))
        yield


def fused_attention(model: Any) -> contextlib.AbstractContextManager[None]:
    """transformers' default, which needs no memory for all scores at once."""
    return _configured(model, "_attn_implementation", model.get_correct_attn_implementation(None))
