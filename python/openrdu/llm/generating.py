"""Runs transformers' own `generate`, on logits that the simulated chips compute."""

import copy
import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutputWithPast

from openrdu.errors import Error, explained, hint
from openrdu.llm.deployment import Deployment

# Settings that take more than one next token of one sequence a step, or that depend on the host's
# speed. Each is given with its value that asks for nothing.
_UNSUPPORTED: dict[str, object] = {
    "num_beams": 1,
    "num_return_sequences": 1,
    "guidance_scale": 1,
    "penalty_alpha": 0,
    "token_healing": False,
    "use_mtp": False,
    "dola_layers": None,
    "constraints": None,
    "force_words_ids": None,
    "prompt_lookup_num_tokens": None,
    "assistant_early_exit": None,
    "max_time": None,
}
# The host keeps no cache, so each call of the model shows all tokens so far.
_WITHOUT_CACHE = {
    "use_cache": False,
    "cache_implementation": None,
    "prefill_chunk_size": None,
    "output_attentions": False,
    "output_hidden_states": False,
}


def encode(tokenizer: Any, prompt: str, as_chat: bool, vocabulary: int) -> list[int]:
    with explained("cannot encode the prompt"):
        if as_chat:
            message = {"role": "user", "content": prompt}
            encoded = tokenizer.apply_chat_template([message], add_generation_prompt=True)
        else:
            encoded = tokenizer(prompt)
    tokens: list[int] = encoded["input_ids"]
    if not tokens:
        raise Error("the prompt has no tokens; give some text, and a model with its tokenizer")
    if max(tokens) >= vocabulary:
        raise Error(f"the tokenizer gives the token {max(tokens)}, but the model has {vocabulary}")
    return tokens


def settings_of(model: Any, changes: Mapping[str, object]) -> Any:
    """The model's generation settings with these changes. It samples only if a change says so."""
    settings = copy.deepcopy(model.generation_config)
    known = [key for key in transformers.GenerationConfig().to_dict() if not key.startswith("_")]
    for key in changes:
        if key not in known:
            raise Error(f"transformers has no generation setting {key!r}{hint(key, known)}")
    wanted = {**vars(settings), **changes}
    refused = [key for key, off in _UNSUPPORTED.items() if wanted.get(key) not in (None, off)]
    if wanted["cache_implementation"] == "quantized":
        refused.append("cache_implementation")
    if refused:
        asked = ", ".join(f"{key}={wanted[key]}" for key in refused)
        cure = " ".join(f"--generation-set {key}=null" for key in refused)
        raise Error(f"the generation settings ask for {asked}, which is not supported; pass {cure}")
    if settings.do_sample and "do_sample" not in changes:
        warnings.warn(
            "decoding is greedy; to sample as the model's settings ask, pass "
            "--generation-set do_sample=true",
            stacklevel=2,
        )
    with explained("the generation settings are not valid"):
        settings.update(**{"do_sample": False, **changes})
    return settings


def _generate(model: Any, tokens: Tensor, settings: Any, **options: object) -> Any:
    """With exactly these settings: transformers would fill their gaps from the model's."""
    own, model.generation_config = model.generation_config, settings
    try:
        return model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            return_dict_in_generate=True,
            **_WITHOUT_CACHE,
            **options,
        )
    finally:
        model.generation_config = own


def own_logits(model: Any, tokens: Tensor) -> Tensor:
    """The next token's, from the inputs that the model itself prepares when it generates."""
    settings = transformers.GenerationConfig(max_new_tokens=1, output_logits=True)
    logits: Tensor = _generate(model, tokens, settings).logits[0]
    return logits


def generate(
    model: Any,
    deployment: Deployment,
    prompt: Sequence[int],
    settings: Any,
    tokenizer: Any,
    seed: int,
) -> list[int]:
    """Prints the answer as it comes. Sampling draws as it does after `torch.manual_seed(seed)`."""
    cached: list[int] = []

    # transformers reads from the signature which inputs to prepare.
    @functools.wraps(model.forward)
    def forward(input_ids: Tensor, **_: object) -> Any:
        tokens = input_ids.flatten().tolist()
        if not cached and tokens == list(prompt):
            logits = deployment.prefill(input_ids)
        elif tokens[:-1] == cached:
            logits = deployment.decode(input_ids[:, -1:], len(cached))
        else:
            raise Error(f"{type(model).__name__} does not generate one token after another")
        cached[:] = tokens
        if logits.isnan().any():
            raise Error("the model's logits are NaN; check its weights, or use more precision")
        return CausalLMOutputWithPast(logits=logits[:, None])

    model.forward = forward
    try:
        with torch.random.fork_rng(devices=[]), explained("cannot generate with these settings"):
            torch.manual_seed(seed)
            output = _generate(
                model,
                torch.tensor([prompt]),
                settings,
                max_new_tokens=deployment.request.output_tokens,
                tokenizer=tokenizer,
                streamer=transformers.TextStreamer(
                    tokenizer, skip_prompt=True, skip_special_tokens=True
                ),
            )
    finally:
        del model.forward
    answer: list[int] = output.sequences[0, len(prompt) :].tolist()
    return answer
