"""Masked pairs of sentences, after Devlin and others (2019), drawn afresh in every epoch."""

import array
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from common.data import Example
from openrdu import Error

_SPECIAL_TOKENS = 3
_MASKED_FRACTION = 0.15
_LINES_AT_ONCE = 1000


def most_predictions(length: int) -> int:
    """20 for 128 tokens."""
    return int(length * _MASKED_FRACTION) + 1


def _tokenized(lines: Iterable[str], tokenizer: Any) -> Iterator[list[int]]:
    rest = iter(lines)
    while batch := list(itertools.islice(rest, _LINES_AT_ONCE)):
        yield from tokenizer(batch, add_special_tokens=False, verbose=False).input_ids


class SentencePairs:
    """An example is a passage: as many lines of one document as fit in a sequence.

    An empty line ends a document. The corpus stays in memory, as four-byte tokens and offsets.
    """

    def __init__(self, lines: Iterable[str], tokenizer: Any, length: int) -> None:
        self._length, self._vocabulary_size = length, len(tokenizer)
        special = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id
        if None in special:
            raise Error("the tokenizer lacks [CLS], [SEP] or [MASK]; give one that is for BERT")
        self._first, self._separator, self._mask = special
        self._padding = tokenizer.pad_token_id or 0
        self._tokens = array.array("i")
        # For each passage: where its lines begin, and where the last one ends.
        self._passages: list[list[int]] = []
        room, bounds = length - _SPECIAL_TOKENS, [0]
        for line in itertools.chain(_tokenized(lines, tokenizer), [[]]):
            for piece in [line[at : at + room] for at in range(0, len(line), room)] or [[]]:
                if not piece or bounds[-1] - bounds[0] + len(piece) > room:
                    if bounds[-1] - bounds[0] >= 2:
                        self._passages.append(bounds)
                    bounds = bounds[-1:]
                if piece:
                    self._tokens.extend(piece)
                    bounds.append(len(self._tokens))
        if len(self._passages) < 2:
            raise Error("the text is too short: it must fill two sequences, or have two documents")

    def __len__(self) -> int:
        return len(self._passages)

    def _halves(self, index: int, random: np.random.Generator) -> tuple[list[int], list[int]]:
        start, *between, end = self._passages[index]
        middle = random.choice(between) if between else random.integers(start + 1, end)
        return self._tokens[start:middle].tolist(), self._tokens[middle:end].tolist()

    def example(self, index: int, random: np.random.Generator) -> Example:
        first, second = self._halves(index, random)
        if is_random := random.random() < 0.5:
            other = (index + int(random.integers(1, len(self)))) % len(self)
            second = self._halves(other, random)[1][: self._length - _SPECIAL_TOKENS - len(first)]
        used = [self._first, *first, self._separator, *second, self._separator]
        tokens = np.array(used + [self._padding] * (self._length - len(used)))
        place, boundary = np.arange(self._length), len(first) + 1

        words = np.delete(place[: len(used)], [0, boundary, -1])
        count = max(1, round(len(words) * _MASKED_FRACTION))
        chosen = random.choice(words, count, replace=False)
        positions = np.pad(chosen, (0, most_predictions(self._length) - count))
        labels = tokens[positions]
        # Of those tokens 80 % are hidden, 10 % are replaced and 10 % stay.
        fate = random.random(count)
        others = random.integers(self._vocabulary_size, size=count)
        tokens[chosen] = np.select([fate < 0.8, fate < 0.9], [self._mask, others], tokens[chosen])

        inputs = {
            "input_ids": tokens,
            "attention_mask": place < len(used),
            "token_type_ids": (boundary < place) & (place < len(used)),
            "masked_positions": positions,
            "masked_labels": labels,
            "next_sentence_label": is_random,
        }
        weights = [torch.from_numpy(positions > 0).float(), torch.ones(())]
        return Example({name: torch.as_tensor(x).long() for name, x in inputs.items()}, weights)
