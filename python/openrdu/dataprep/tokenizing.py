"""Turns the pairs of each line into typed tokens."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from openrdu.dataprep.chat import ChatTemplate
from openrdu.dataprep.layout import Tokens, TokenType
from openrdu.dataprep.records import Pair
from openrdu.dataprep.settings import PER_PAIR, Settings
from openrdu.errors import Error, explained
from openrdu.hub import find_config, lacks_tokenizer, set_up_transformers

# Enough to keep the tokenizer's threads busy. A line counts for more than its text.
_BATCH_CHARACTERS = 1 << 18
_LINE_OVERHEAD = 64


def _load(name: str) -> tuple[Any, Any]:
    """The tokenizer, and the model's configuration if there is one."""
    set_up_transformers()
    path = Path(name)
    if lacks_tokenizer(path):
        raise Error(f"{name} holds no tokenizer; give a folder that save_pretrained wrote")
    with explained(f"{name}: cannot load the tokenizer"):
        config = None
        if not path.is_dir() or (path / "config.json").exists():
            config = transformers.AutoConfig.from_pretrained(
                find_config(name), trust_remote_code=False
            )
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False), config


def _batches(lines: Iterable[list[Pair]]) -> Iterator[list[list[Pair]]]:
    batch, size = [], 0
    for pairs in lines:
        batch.append(pairs)
        size += _LINE_OVERHEAD + sum(len(pair.prompt) + len(pair.completion) for pair in pairs)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


class Encoder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        name = settings.pretrained_tokenizer
        self._tokenizer, self._config = _load(name)
        if settings.special_tokens_dict:
            with explained("cannot add --special_tokens_dict"):
                self._tokenizer.add_special_tokens(settings.special_tokens_dict)
        self._begin: int | None = self._tokenizer.bos_token_id
        self._end: int = self._tokenizer.eos_token_id
        if self._end is None:
            raise Error(
                f"{name} has no end-of-text token; name one, as in "
                """--special_tokens_dict '{"eos_token": "</s>"}'"""
            )
        padding = self._tokenizer.pad_token_id
        self.padding_id: int = self._end if padding is None else padding
        self._chat = ChatTemplate(self._tokenizer) if settings.apply_chat_template else None

    def metadata(self) -> dict[str, object]:
        return {
            "vocab_size": self._tokenizer.vocab_size,
            "tokenizer_model_type": None if self._config is None else str(type(self._config)),
        }

    def save(self, folder: Path) -> None:
        """Saves the tokenizer with its added tokens, and in `user_input_tokenizer` as given."""
        name = self._settings.pretrained_tokenizer
        with explained(f"cannot save the tokenizer in {self._settings.output_path}"):
            self._tokenizer.save_pretrained(folder)
        sources = [Path(name, file.name) for file in folder.iterdir()]
        given = folder / "user_input_tokenizer"
        given.mkdir()
        if Path(name).is_dir():
            for source in filter(Path.is_file, sources):
                shutil.copyfile(source, given / source.name)
        else:
            (given / "huggingface_model_id.txt").write_text(name, encoding="utf-8")
        if self._config is not None:
            self._config.to_json_file(folder / "config.json")

    def texts(self, lines: Iterable[list[Pair]], *, plain: bool) -> Iterator[Tokens]:
        """The units of packing. The lines of a `plain` text file are tokenized as they stand."""
        for batch in _batches(lines if plain else map(self._format, lines)):
            prompts = self._encode([pair.prompt for pairs in batch for pair in pairs])
            completions = self._encode([pair.completion for pairs in batch for pair in pairs])
            for pairs in batch:
                parts = [self._join(next(prompts), next(completions), p.category) for p in pairs]
                yield from self._bound(parts)

    def _format(self, pairs: list[Pair]) -> list[Pair]:
        settings = self._settings
        if self._chat:
            pairs = self._chat.apply(pairs)
        formatted = []
        for pair in pairs:
            prompt, completion = pair.prompt, pair.completion
            if not self._chat and not settings.disable_space_separator:
                # Most tokenizers join a space to the word after it.
                prompt, completion = prompt.rstrip(" "), completion and f" {completion.lstrip(' ')}"
            prompt = prompt and settings.prompt_prefix + prompt + settings.prompt_postfix
            if completion or (prompt and settings.keep_prompt_only_sequences):
                formatted.append(Pair(prompt, completion, pair.category))
        return formatted

    def _encode(self, texts: list[str]) -> Iterator[list[int]]:
        """An empty text gets no tokens at all, not even the tokenizer's special ones."""
        rows = []
        if filled := [text for text in texts if text]:
            with explained(f"{self._settings.pretrained_tokenizer}: cannot tokenize the input"):
                rows = self._tokenizer(
                    filled,
                    # A chat template writes its own.
                    add_special_tokens=self._chat is None,
                    return_attention_mask=False,
                    return_token_type_ids=False,
                )["input_ids"]
        encoded = iter(rows)
        return (next(encoded) if text else [] for text in texts)

    def _join(self, prompt: list[int], completion: list[int], category: int) -> Tokens:
        """A pair begins at most once and ends exactly once, whatever the tokenizer adds."""
        if prompt and completion[:1] == [self._begin]:
            del completion[0]
        for ids in (prompt, completion):
            if ids[-1:] == [self._end]:
                del ids[-1]
        tokens = np.empty((3, len(prompt) + len(completion) + 1), np.int32)
        tokens[0] = [*prompt, *completion, self._end]
        tokens[1] = TokenType.COMPLETION.value
        tokens[1, : len(prompt)] = TokenType.PROMPT.value
        tokens[2] = category
        return tokens

    def _bound(self, pairs: list[Tokens]) -> list[Tokens]:
        for tokens in pairs if self._settings.attention_boundary == PER_PAIR else pairs[-1:]:
            tokens[1, -1] = TokenType.SEPARATOR.value
        if self._settings.packing_boundary == PER_PAIR or len(pairs) < 2:
            return pairs
        return [np.concatenate(pairs, axis=1)]
