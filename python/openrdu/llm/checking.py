"""Compares the steps that will be traced with the model's own code, before they are trusted.

The steps replace a model's attention, masks and cache. A model that leans on those in another way
would give other tokens.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from openrdu.errors import Error
from openrdu.llm import exporting, graphs
from openrdu.llm.cache import BLOCK_TABLE
from openrdu.llm.generating import own_logits
from openrdu.llm.quantized_modules import exact_inputs
from openrdu.llm.replacing import fused_attention
from openrdu.llm.stepping import Cached, Steps, Text
from openrdu.reference import relative_error

# Well above what reordered FP32 sums do to a deep model's logits.
_TOLERANCE = 2e-4
# For a longer text, the model's eager attention would take much memory for all its scores.
_MOST_EAGER_TOKENS = 1024
# One pass over the text stands in for the decode steps before these.
_LAST_STEPS = 2


class _InPyTorch(Steps):
    def __init__(self, model: Any, request: exporting.Request) -> None:
        self._steps, forms = exporting.build_steps(model, request)
        super().__init__(request, forms)

    def _run(self, graph: str, inputs: dict[str, Tensor], cached: Sequence[int] | None) -> Tensor:
        logits: Tensor = self._steps[graph if cached else "prefill"].module(**inputs)["logits"]
        return logits

    def _write_block_table(self, table: Tensor) -> None:
        self._steps["decode"].module.get_buffer(BLOCK_TABLE).copy_(table)


def _with_random_answers(model: Any, prompts: Sequence[Text], tokens: int) -> list[list[int]]:
    generator = torch.Generator().manual_seed(0)
    vocabulary = model.config.get_text_config().vocab_size
    answers = torch.randint(vocabulary, (len(prompts), tokens), generator=generator).tolist()
    return [[*prompt, *answer] for prompt, answer in zip(prompts, answers, strict=True)]


def _require_equal(
    model: Any, text: Text, actual: Tensor, step: str, is_prompt: bool = False
) -> None:
    # Only eager attention has a soft cap.
    is_capped = getattr(model.config.get_text_config(), "attn_logit_softcapping", None)
    is_fused = len(text) > _MOST_EAGER_TOKENS and not is_capped
    with fused_attention(model) if is_fused else contextlib.nullcontext():
        expected = own_logits(model, torch.tensor([text]), is_prompt)[0]
    # An offset of all logits chooses no token, and would hide a difference.
    if not relative_error(actual - actual.median(), expected - expected.median()) <= _TOLERANCE:
        raise Error(f"its {step} gives other logits than transformers does")


@torch.no_grad()
def check_steps(model: Any, request: exporting.Request, prompts: Sequence[Text]) -> None:
    """Refuses an FP32 model whose steps differ from its own, at the first or the last new token."""
    last = request.output_tokens - 1
    texts = _with_random_answers(model, prompts, last)
    with exporting.unsupported(model), exact_inputs(model):
        steps = _InPyTorch(model, request)
        predict = Cached(steps, exporting.rotary_switches(model.config))
        for index in sorted({0, *range(max(last - _LAST_STEPS, 0), last + 1)}):
            seen = [text[: len(text) - last + index] for text in texts]
            for text, logits in zip(seen, predict(seen), strict=True):
                if index in (0, last):
                    step = "decode step on a static cache" if index else "pass over the prompt"
                    _require_equal(model, text, logits, step, is_prompt=index == 0)
        if 0 < request.draft_tokens < last:
            count = request.draft_tokens + 1
            steps.prefill(torch.tensor([texts[0][:-count]]))
            verified = steps.decode(torch.tensor([texts[0][-count:]]), len(texts[0]) - count)
            _require_equal(model, texts[0], verified[0, -1], "step over several tokens")


@torch.no_grad()
def check_whole_text(model: Any, request: exporting.Request, prompt: Text) -> None:
    """Like `check_steps`, for `graphs.WholeText`, in which no token may see the padding."""
    (text,) = _with_random_answers(model, [prompt], request.output_tokens - 1)
    with exporting.unsupported(model), exact_inputs(model):
        for seen in (prompt, text):
            logits = graphs.WholeText(model)(*graphs.WholeText.inputs(seen, request.tokens))
            _require_equal(
                model,
                seen,
                logits["logits"][0],
                "pass over a padded text",
                len(seen) == len(prompt),
            )
