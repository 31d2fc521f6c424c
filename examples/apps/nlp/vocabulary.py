"""Makes tokenizers from text, for models that are trained from scratch.

As a script, it writes a folder with a config and such a tokenizer. That folder serves as an app's
--config_name, and as the --pretrained_tokenizer of `openrdu data-prep`:

python vocabulary.py --config_name gpt-small --text corpus.txt --output_dir new_model
"""

import argparse
import collections
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from common.flags import add_flag
from language_app import read_config
from openrdu import Error
from openrdu.errors import explained
from openrdu.flags import Parser


def read_lines(paths: Sequence[Path]) -> Iterator[str]:
    """The stripped lines of files, and of folders' .txt files. An empty one ends each file."""
    for path in paths:
        files = sorted(path.rglob("[!.]*.[tT][xX][tT]")) if path.is_dir() else [path]
        if not files:
            raise Error(f"{path} has no .txt files")
        for file in files:
            with explained(f"cannot read {file} as UTF-8"), file.open(encoding="utf-8-sig") as text:
                for line in text:
                    if "\0" in line:
                        raise ValueError("it has null bytes, as UTF-16 does")
                    yield line.strip()
            yield ""


def word_pieces(texts: Iterable[str], size: int) -> Any:
    """BERT's tokenizer over the commonest characters and words.

    The library's trainer breaks ties at random, but every rank must get the same vocabulary.
    """
    empty = transformers.BertTokenizer()
    normalizer, splitter = empty.backend_tokenizer.normalizer, empty.backend_tokenizer.pre_tokenizer
    words = collections.Counter(
        word
        for text in texts
        for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))
    )
    characters = collections.Counter(character for word in words for character in word)
    tokens = [
        *sorted(empty.get_vocab(), key=empty.get_vocab().get),
        *(start + each for each, _ in characters.most_common(size // 4) for start in ("", "##")),
        *(word for word, _ in words.most_common(size)),
    ]
    return transformers.BertTokenizer(dict(zip(dict.fromkeys(tokens), range(size), strict=False)))


def byte_pairs(texts: Iterable[str], size: int) -> Any:
    """GPT-2's tokenizer. It has at least 257 tokens: the bytes, and the end of a text."""
    return transformers.GPT2Tokenizer().train_new_from_iterator(texts, size, show_progress=False)


def main() -> None:
    parser = Parser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_flag(parser, "--config_name", "its vocab_size is the most tokens", required=True)
    add_flag(parser, "--text", "files, or folders of .txt", type=Path, nargs="+", required=True)
    add_flag(parser, "--output_dir", "the new model's folder", type=Path, required=True)
    args = parser.parse_args()
    if (args.output_dir / "config.json").exists():
        raise Error(f"{args.output_dir} holds a model already; give another --output_dir")
    config = read_config(args.config_name)
    make = word_pieces if config.model_type == "bert" else byte_pairs
    tokenizer = make(read_lines(args.text), config.vocab_size)
    config.vocab_size = len(tokenizer)
    for name in ("bos_token_id", "eos_token_id", "pad_token_id"):
        setattr(config, name, getattr(tokenizer, name))
    with explained(f"cannot write {args.output_dir}"):
        args.output_dir.mkdir(parents=True, exist_ok=True)
        tokenizer.save_pretrained(args.output_dir)
        config.save_pretrained(args.output_dir)
    print(f"Wrote {args.output_dir}, with {len(tokenizer)} tokens")


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(f"error: {error}")
