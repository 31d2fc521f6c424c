"""What a line of input means, and what can be wrong with it."""

import difflib
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from openrdu.dataprep import text
from openrdu.dataprep.layout import NO_CATEGORY
from openrdu.dataprep.settings import Settings
from openrdu.errors import Error, hint

_MOST_WARNINGS = 20
_MOST_CATEGORY_BYTES = 1 << 24
_USUAL_PROMPT_KEYS = ("question", "instruction", "input", "query", "context", "problem")


class Pair(NamedTuple):
    prompt: str
    completion: str
    category: int = NO_CATEGORY


class _BadLineError(Exception):
    pass


def _read_categories(path: Path) -> dict[str, int]:
    if not path.is_file() or path.stat().st_size > _MOST_CATEGORY_BYTES:
        raise Error(f"{path} is not a file of at most 16 MiB; check --categories_path")
    try:
        names = json.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON in UTF-8: {error}") from error
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise Error(f'{path} must hold a list of names, such as ["news", "code"]')
    categories = {name: number for number, name in enumerate(names)}
    for number, name in enumerate(names):
        if categories[name] != number:
            raise Error(f"{path} lists {name!r} twice; remove one")
    return categories


def _is_unicode(value: str) -> bool:
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


class Corpus:
    """The input files. `skipped` counts the bad lines that `lines` has passed over."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.files = text.find_inputs(settings.input_path, settings.output_path)
        self.suffix = self.files[0].suffix.lower()
        path = settings.categories_path
        self.categories = _read_categories(path) if path else None
        self.skipped = 0
        self._warnings = 0
        self._decoder = json.JSONDecoder(object_pairs_hook=self._object)
        self._has_prompts = False
        self._unread_keys: list[str] = []
        if settings.apply_chat_template and self.suffix == text.TXT:
            raise Error(f"{self.files[0]} has no prompts; --apply_chat_template needs .jsonl")

    def lines(self, skip_log: Path | None = None) -> Iterator[str]:
        """The checked lines. A skipped line comes as "", so that the others keep their places."""
        for path in self.files:
            for number, line in text.numbered_lines(path):
                try:
                    if "\0" in line or not _is_unicode(line):
                        raise _BadLineError("it is not UTF-8 text; save the file as UTF-8")
                    self.pairs(line)
                except _BadLineError as error:
                    self._skip(f"{path}:{number}: {error}", line, skip_log)
                    yield ""
                    continue
                yield line
        if not self._has_prompts and self._settings.prompt_keyword:
            self._require_no_prompts()

    def _require_no_prompts(self) -> None:
        """Texts may be completions alone, but not because their prompts' key was missed."""
        key = self._settings.prompt_keyword
        likely = [
            other
            for other in self._unread_keys
            if difflib.get_close_matches(other.lower(), [key, *_USUAL_PROMPT_KEYS], cutoff=0.8)
        ]
        if likely or (key != "prompt" and self.suffix == text.JSONL):
            raise Error(
                f"{self._settings.input_path}: no line has the key {key!r}"
                f"{f', but some have {likely[0]!r}' if likely else ''}; name the prompts' key with "
                "--prompt_keyword, or pass --prompt_keyword '' to learn from completions alone"
            )
        if self._unread_keys:
            warnings.warn(
                f"no line has the key {key!r}; if {self._unread_keys[0]!r} or another holds the "
                "prompts, name it with --prompt_keyword",
                stacklevel=2,
            )

    def pairs(self, line: str) -> list[Pair]:
        if self.suffix == text.TXT:
            return [Pair("", line)]
        try:
            value = self._decoder.decode(line.rstrip())
        except json.JSONDecodeError as error:
            raise _BadLineError(
                f"not JSON at column {error.pos + 1} ({error.msg.removesuffix(' at')}); "
                "each line must be a whole JSON object or list"
            ) from error
        except (ValueError, RecursionError) as error:
            raise _BadLineError("it nests too deeply, or has too long a number") from error
        return [self._pair(item) for item in (value if isinstance(value, list) else [value])]

    def _object(self, members: list[tuple[str, Any]]) -> dict[str, Any]:
        item = dict(members)
        read = (self._settings.prompt_keyword, self._settings.completion_keyword, "category")
        for key, value in members if len(item) < len(members) else ():
            if key in read and value != item[key]:
                raise _BadLineError(f"the key {key!r} has two values; make each pair an object")
        return item

    def _pair(self, item: object) -> Pair:
        prompt, completion = self._settings.prompt_keyword, self._settings.completion_keyword
        if not isinstance(item, dict):
            raise _BadLineError(
                f"expected an object with the key {completion!r}, or a list of them"
            )
        if completion not in item:
            raise _BadLineError(
                f"no key {completion!r}, which --completion_keyword names{hint(completion, item)}"
            )
        self._has_prompts |= prompt in item
        if not self._has_prompts and not self._unread_keys:
            texts = (key for key, value in item.items() if isinstance(value, str))
            self._unread_keys = [key for key in texts if key not in (completion, "category")]
        return Pair(self._text(item, prompt), self._text(item, completion), self._category(item))

    @staticmethod
    def _text(item: dict[str, Any], key: str) -> str:
        value = item.get(key)
        if value is None:
            # Read as an absent key, "Prompt" would silently lose all prompts.
            for other in item:
                if other != key and other.strip().lower() == key.lower():
                    raise _BadLineError(f"the key {other!r} should be spelled {key!r}")
            return ""
        if not isinstance(value, str):
            raise _BadLineError(f"the value of {key!r} must be a string, in quotes")
        if not _is_unicode(value):
            raise _BadLineError(f"the value of {key!r} has half of a \\u surrogate pair")
        return value

    def _category(self, item: dict[str, Any]) -> int:
        if self.categories is None or not (name := self._text(item, "category")):
            return NO_CATEGORY
        if name not in self.categories:
            raise _BadLineError(
                f"the category {name!r} is not in {self._settings.categories_path}"
                f"{hint(name, self.categories)}"
            )
        return self.categories[name]

    def _warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            warnings.warn(message, stacklevel=2)

    def _skip(self, complaint: str, line: str, log: Path | None) -> None:
        if not self._settings.ignore_input_format_error:
            raise Error(f"{complaint} (--ignore_input_format_error skips such lines)")
        self.skipped += 1
        self._warn(f"{complaint} (skipped)")
        if log:
            with log.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"{complaint}\t{line}")
