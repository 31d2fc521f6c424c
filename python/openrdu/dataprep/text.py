"""Finds the input files and reads their lines."""

from collections.abc import Iterator
from pathlib import Path

from openrdu.dataprep.layout import natural_order
from openrdu.dataprep.output import SPLITS, TEST_FILES, TOKENIZER
from openrdu.errors import Error

JSONL = ".jsonl"
TXT = ".txt"
# A tokenizer needs some hundred bytes for each token of the text that it works on.
_MOST_LINE_CHARACTERS = 1 << 24


def _conceals(entry: Path, kind: str, results: list[Path]) -> bool:
    """Whether `entry` hides texts of that kind: in a subfolder, or in a wrapping such as .gz."""
    if entry.is_dir():
        texts = (file for file in entry.rglob("[!.]*") if file.suffix.lower() == kind)
        return any(not any(map(file.resolve().is_relative_to, results)) for file in texts)
    is_wrapped = entry.suffix.lower() != kind and entry.stem.lower().endswith(kind)
    return is_wrapped and not entry.with_suffix("").exists()


def find_inputs(path: Path, output: Path) -> list[Path]:
    """The files of one kind, in the order of their names. Refuses to pass over other texts."""
    if not path.exists():
        raise Error(f"{path} does not exist; give a .jsonl or .txt file, or a folder of them")
    if not path.is_dir():
        if path.suffix.lower() not in (JSONL, TXT):
            raise Error(f"{path} is neither a .jsonl nor a .txt file; unpack or rename it")
        return [path]
    entries = sorted(path.glob("[!.]*"), key=natural_order)
    files = [entry for entry in entries if not entry.is_dir()]
    jsonl, txt = ([file for file in files if file.suffix.lower() == kind] for kind in (JSONL, TXT))
    if not jsonl and not txt:
        raise Error(f"{path} holds no .jsonl or .txt file; its subfolders are not searched")
    if jsonl and txt:
        raise Error(
            f"{path} has both {jsonl[0].name} and {txt[0].name}; keep only the .jsonl or only the "
            ".txt files there"
        )
    kind = JSONL if jsonl else TXT
    # An earlier result has texts too.
    results = [output.resolve() / name for name in (SPLITS, TEST_FILES, TOKENIZER)]
    for entry in entries:
        if _conceals(entry, kind, results):
            raise Error(
                f"{entry} would be left out, as subfolders and compressed files are not read; "
                f"put its texts straight into {path}, or move it away"
            )
    return jsonl or txt


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, each ending in one line feed."""
    if not path.is_file():
        raise Error(f"{path} is not a regular file; save the text in one")
    number = 0
    # Bytes that are not UTF-8 arrive as lone surrogates, so that their line can be named.
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        while line := file.readline(_MOST_LINE_CHARACTERS + 1):
            number += 1
            line = line.removesuffix("\n")
            if len(line) > _MOST_LINE_CHARACTERS:
                raise Error(
                    f"{path}:{number}: the line has more than {_MOST_LINE_CHARACTERS} "
                    "characters; put each text on a line of its own"
                )
            # Files that were joined with `cat` also have byte order marks in their middle.
            line = line.removeprefix("\ufeff")
            if line.strip():
                yield number, line + "\n"
