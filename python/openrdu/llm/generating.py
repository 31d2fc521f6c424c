"""Runs transformers' own `generate`, on logits that the simulated chips compute."""

import contextlib
import copy
import functools
import queue
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutputWithPast

from openrdu.errors import Error, explained, hint
from openrdu.llm.stepping import Predictor, Text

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
            **_WITHOUT_CACHE | options,
        )
    finally:
        model.generation_config = own


def own_logits(model: Any, tokens: Tensor, is_prompt: bool) -> Tensor:
    """The logits of the next token, as transformers' own `generate` computes them.

    Unless `tokens` is a prompt, the last token goes through a decode step on the model's cache.
    """
    settings = transformers.GenerationConfig(max_new_tokens=2 - is_prompt, output_logits=True)
    options: dict[str, object] = {}
    if not is_prompt:
        last = [int(tokens[0, -1])]
        options = {"use_cache": True, "prefix_allowed_tokens_fn": lambda *_: last}
        tokens = tokens[:, :-1]
    logits: Tensor = _generate(model, tokens, settings, **options).logits[-1]
    return logits


class _Answer:
    """transformers' `generate` for one prompt, which stops whenever it needs logits.

    `generate` runs in a thread that serves as a coroutine: it and the caller take turns. So a batch
    shares its steps, and yet each answer is what its prompt would get alone.
    """

    def __init__(
        self, model: Any, prompt: Text, settings: Any, seed: int, **options: object
    ) -> None:
        self.text = list(prompt)
        self.has_ended = False
        self._logits: queue.SimpleQueue[Tensor | None] = queue.SimpleQueue()
        self._events: queue.SimpleQueue[tuple[list[int], bool] | BaseException] = (
            queue.SimpleQueue()
        )

        # transformers reads from the signature which inputs to prepare.
        @functools.wraps(model.forward)
        def forward(input_ids: Tensor, **_: object) -> Any:
            random_state = torch.get_rng_state()
            self._events.put((input_ids.flatten().tolist(), False))
            if (logits := self._logits.get()) is None:
                raise Error("the answer was abandoned")
            torch.set_rng_state(random_state)
            return CausalLMOutputWithPast(logits=logits[None, None])

        def run() -> None:
            try:
                with explained("cannot generate with these settings"):
                    torch.manual_seed(seed)
                    output = _generate(stand_in, torch.tensor([prompt]), settings, **options)
                self._events.put((output.sequences[0].tolist(), True))
            except BaseException as error:
                self._events.put(error)

        stand_in = copy.copy(model)
        stand_in.forward = forward
        threading.Thread(target=run, daemon=True).start()
        self._wait(len(prompt))

    def go_on(self, logits: Tensor) -> None:
        if logits.isnan().any():
            raise Error("the model's logits are NaN; check its weights, or use more precision")
        self._logits.put(logits)
        self._wait(len(self.text) + 1)

    def abandon(self) -> None:
        self._logits.put(None)

    def _wait(self, length: int) -> None:
        event = self._events.get()
        if isinstance(event, BaseException):
            raise event
        self.text, self.has_ended = event
        if len(self.text) != length:
            self.abandon()
            raise Error("the model does not generate one token after another")


def generate(
    model: Any,
    predict: Predictor,
    prompts: Sequence[Text],
    settings: Any,
    tokenizer: Any,
    new_tokens: int,
    seed: int = 0,
) -> list[list[int]]:
    """Prints the first answer as it comes, and then the others.

    Sampling draws for each as it does after `torch.manual_seed(seed)`.
    """
    streamer = transformers.TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    options = {"max_new_tokens": new_tokens, "tokenizer": tokenizer}
    answers: list[_Answer] = []
    with torch.random.fork_rng(devices=[]), contextlib.ExitStack() as cleanup:
        for prompt in prompts:
            own = None if answers else streamer
            answers.append(_Answer(model, prompt, settings, seed, streamer=own, **options))
            cleanup.callback(answers[-1].abandon)
        while not all(answer.has_ended for answer in answers):
            texts = [answer.text[:-1] if answer.has_ended else answer.text for answer in answers]
            for answer, logits in zip(answers, predict(texts), strict=True):
                if not answer.has_ended:
                    answer.go_on(logits)
    tokens = [answer.text[len(prompt) :] for answer, prompt in zip(answers, prompts, strict=True)]
    for each in tokens[1:]:
        print(tokenizer.decode(each, skip_special_tokens=True))
    return tokens
