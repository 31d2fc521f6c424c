"""Speculative decoding (Leviathan et al., ICML 2023): one model proposes, a larger one checks."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from openrdu.llm.deployment import Deployment
from openrdu.llm.spending import Spent, answer_figures
from openrdu.llm.stepping import Text


class Speculator:
    """A `Predictor` of one text, with the target's own logits, so the answer does not change."""

    def __init__(self, target: Deployment, draft: Deployment) -> None:
        self._target, self._draft = target, draft
        # The text that the target has read, and its logits after each of the last tokens.
        self._proposal: list[int] = []
        self._logits: Sequence[Tensor] = ()
        self._drafted = 0
        self.rounds = self.plain_steps = self.draft_steps = 0
        self.accepted = self.rejected = 0

    def __call__(self, texts: Sequence[Text]) -> Sequence[Tensor]:
        (text,) = map(list, texts)
        if not self._proposal:
            self._draft.prefill(torch.tensor([text]))
            self._logits = [self._target.prefill(torch.tensor([text]))[0]]
            self._proposal, self._drafted = text, len(text)
        elif self._proposal[: len(text)] == text:
            self.accepted += 1
        else:
            self.rejected += len(text) <= len(self._proposal)
            self._speculate(text)
        return [self._logits[len(text) - len(self._proposal) - 1]]

    def measured(self, plan: Mapping[str, Any]) -> dict[str, Any]:
        """The target's plan for the answer, with the steps that were taken."""
        later = plan["output_tokens"] - 1
        steps = (self.rounds, self.draft_steps, self.plain_steps)
        work = _Work(*(count / later for count in steps)) if later else _Work(0, 0, 1)
        acceptance = self.accepted / max(self.accepted + self.rejected, 1)
        return _with_draft(
            plan, self._target, self._draft, [plan["input_tokens"]], work, acceptance
        )

    def _speculate(self, text: list[int]) -> None:
        request, cached = self._target.request, len(text) - 1
        fits = len(text) + request.draft_tokens <= request.tokens
        self._proposal = text.copy()
        self._drafted = min(self._drafted, cached)
        while fits and len(self._proposal) < len(text) + request.draft_tokens:
            self.draft_steps += 1
            token = torch.tensor([[self._proposal[self._drafted]]])
            logits = self._draft.decode(token, self._drafted)
            self._drafted += 1
            if self._drafted == len(self._proposal):
                self._proposal.append(int(logits.argmax()))
        self.rounds += fits
        self.plain_steps += not fits
        logits = self._target.decode(torch.tensor([self._proposal[cached:]]), cached)
        self._logits = logits.view(-1, logits.shape[-1]).unbind()


class _Work(NamedTuple):
    """Steps for each token of the answer."""

    verify: float
    draft: float
    plain: float = 0


def _with_draft(
    plan: Mapping[str, Any],
    target: Deployment,
    draft: Deployment,
    lengths: Sequence[int],
    work: _Work,
    acceptance: float,
) -> dict[str, Any]:
    """The target's plan with both models on its chips. Each step counts as its graph's mean."""
    tokens = plan["output_tokens"]
    verify, plain, proposal = (
        model.during_answer(graph, lengths, tokens)[0]
        for model, graph in ((target, "verify"), (target, "decode"), (draft, "decode"))
    )
    step = work.verify * verify + work.draft * proposal + work.plain * plain
    prompts = sum(map(Spent.of, target.prefills(lengths) + draft.prefills(lengths)), Spent())
    small = draft.predict(tokens, lengths)
    return {
        **plan,
        **{
            key: plan[key] + small[key] for key in ("weight_bytes_per_chip", "cache_bytes_per_chip")
        },
        **answer_figures(prompts, step, plan["batch_size"], tokens),
        "speculation": {
            "draft_tokens": target.request.draft_tokens,
            "acceptance": acceptance,
            "verify_seconds": verify.seconds,
            "draft_seconds": proposal.seconds,
            "speedup": plain.seconds / step.seconds,
        },
    }


def draft_steps(count: int, acceptance: float) -> float:
    """The draft model's mean steps in a round. A round that accepts all leaves it one more."""
    return count + acceptance**count


def expected(
    plan: Mapping[str, Any],
    target: Deployment,
    draft: Deployment,
    lengths: Sequence[int],
    acceptance: float,
) -> dict[str, Any]:
    """The plan if each proposed token is accepted with this chance, until one is not."""
    count = target.request.draft_tokens
    tokens = sum(acceptance**accepted for accepted in range(count + 1))
    work = _Work(1 / tokens, draft_steps(count, acceptance) / tokens)
    return _with_draft(plan, target, draft, lengths or [plan["input_tokens"]], work, acceptance)
