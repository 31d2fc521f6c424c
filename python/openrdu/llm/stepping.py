"""Drives a model's steps: which graph runs on what, and where the cache's blocks lie."""

import abc
import itertools
from collections.abc import Collection, Sequence
from typing import Protocol

import torch
from torch import Tensor

from openrdu.llm.cache import Form
from openrdu.llm.exporting import Request

Text = Sequence[int]


class Predictor(Protocol):
    def __call__(self, texts: Sequence[Text], /) -> Sequence[Tensor]:
        """The logits of the token after each text. A finished text is given again as it was."""


class Steps(abc.ABC):
    """The graphs of `exporting.build_steps`, wherever they run."""

    def __init__(self, request: Request, forms: Sequence[Form]) -> None:
        self.request = request
        self.forms = forms
        self._paged = next((form for form in forms if form.block), None)
        self._blocks: list[list[int]] = [[] for _ in range(request.batch_size)]
        self._free_blocks = itertools.count()

    @abc.abstractmethod
    def _run(self, graph: str, inputs: dict[str, Tensor], cached: Sequence[int] | None) -> Tensor:
        """`cached` counts the tokens that each sequence reads from the cache, if any does."""

    @abc.abstractmethod
    def _write_block_table(self, table: Tensor) -> None: ...

    def prefill(self, prompts: Tensor, sequence: int = 0) -> Tensor:
        """The logits of the next token. With `own_lengths`, of that one `sequence`."""
        inputs = {"input_ids": prompts}
        if self.request.own_lengths:
            inputs["sequences"] = torch.tensor([sequence])
        starts = dict.fromkeys(range(sequence, sequence + len(prompts)), 0)
        inputs |= self._allocate(starts, prompts.shape[1])
        return self._run(self.request.prefill_graph(prompts.shape[1]), inputs, None)

    def decode(self, tokens: Tensor, cached: int | Sequence[int]) -> Tensor:
        """The logits after `tokens`, which follow so many in the cache."""
        lengths = [cached] * len(tokens) if isinstance(cached, int) else cached
        position = torch.tensor(lengths if self.request.own_lengths else lengths[:1])
        inputs = {"input_ids": tokens, "position": position}
        inputs |= self._allocate(dict(enumerate(lengths)), tokens.shape[1])
        return self._run("decode" if tokens.shape[1] == 1 else "verify", inputs, lengths)

    def _allocate(self, starts: dict[int, int], tokens: int) -> dict[str, Tensor]:
        """Gives the sequences free blocks, as they grow by `tokens` from their `starts`."""
        if not self._paged:
            return {}
        size = self._paged.block
        table = torch.zeros(len(self._blocks), self._paged.slots // size, dtype=torch.long)
        for sequence, blocks in enumerate(self._blocks):
            while sequence in starts and len(blocks) * size < starts[sequence] + tokens:
                blocks.append(next(self._free_blocks))
            table[sequence, : len(blocks)] = torch.tensor(blocks)
        self._write_block_table(table)
        positions = torch.tensor(list(starts.values()))[:, None] + torch.arange(tokens)
        return {
            "pool_slots": table[list(starts)].gather(1, positions // size) * size + positions % size
        }


class Cached:
    """A `Predictor` that reads a new text whole, and after that one token a step.

    It also reads a text whole when that reaches one of the lengths `switches`.
    """

    def __init__(self, steps: Steps, switches: Collection[int] = ()) -> None:
        self.steps = steps
        self._switches = switches
        self._seen: list[list[int]] = []

    def __call__(self, texts: Sequence[Text]) -> Sequence[Tensor]:
        before, self._seen = self._seen, [list(text) for text in texts]
        goes_on = len(before) == len(texts) and all(
            old in (new, new[:-1]) and len(new) not in self._switches
            for old, new in zip(before, self._seen, strict=True)
        )
        if not goes_on or before == self._seen:
            return [self.steps.prefill(torch.tensor([t]), at)[0] for at, t in enumerate(texts)]
        tokens = torch.tensor([text[-1:] for text in texts])
        return self.steps.decode(tokens, [len(text) - 1 for text in texts]).unbind()
