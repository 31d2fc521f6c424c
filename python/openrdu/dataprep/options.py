"""The flags of `openrdu data-prep`, which are spelled as generative_data_prep spells them."""

import argparse
import ast
import contextlib
import json
import os
from pathlib import Path
from typing import Any

from openrdu.dataprep.settings import PACKINGS, PER_LINE, PER_PAIR, Splitting
from openrdu.flags import within

_MOST_TOKENS = 1 << 22
_MOST_SPLITS = 10_000
_MOST_WORKERS = 1024


def _dictionary(text: str) -> dict[str, Any]:
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            if isinstance(value := parse(text), dict):
                return value
    raise argparse.ArgumentTypeError(f'expects the like of {{"pad_token": "<pad>"}}, not {text!r}')


def _add_switch(group: argparse._ArgumentGroup, flag: str, meaning: str) -> None:
    group.add_argument(flag, action="store_true", help=meaning)


def add_shared_arguments(parser: argparse.ArgumentParser, output: str) -> None:
    files = parser.add_argument_group("files")
    add = files.add_argument
    add(
        "--input_path",
        "--input_file_path",
        metavar="PATH",
        type=Path,
        required=True,
        help="a .jsonl or .txt file, or a folder of them",
    )
    add("--output_path", metavar="PATH", type=Path, required=True, help=output)
    _add_switch(files, "--overwrite_output_path", "replace an earlier result")
    add("--log_file_path", metavar="FILE", type=Path, help="record the flags and the summary here")
    _add_switch(files, "--silent", "show no progress and no summary")

    lines = parser.add_argument_group("lines")
    add = lines.add_argument
    for key in ("prompt", "completion"):
        add(f"--{key}_keyword", metavar="KEY", default=key, help=f"the JSON key of the {key}")
    add(
        "--categories_path",
        metavar="FILE",
        type=Path,
        help="a JSON list of the values of the key 'category'; adds the array category_ids",
    )
    _add_switch(lines, "--ignore_input_format_error", "skip bad lines instead of stopping")

    tokens = parser.add_argument_group("tokens")
    add = tokens.add_argument
    add(
        "--pretrained_tokenizer",
        metavar="MODEL",
        required=True,
        help="a name on Hugging Face, or a folder",
    )
    add("--special_tokens_dict", metavar="JSON", type=_dictionary, help="tokens to add to it")
    _add_switch(tokens, "--apply_chat_template", "format each line as a chat")
    add("--prompt_prefix", metavar="TEXT", default="", help="goes before each prompt")
    add("--prompt_postfix", metavar="TEXT", default="", help="goes after each prompt")
    _add_switch(tokens, "--disable_space_separator", "put no space before a completion")
    add(
        "--num_workers",
        metavar="N",
        type=within(int, 1, _MOST_WORKERS),
        default=min(len(os.sched_getaffinity(0)), 16),
        help="the tokenizer's threads, which never change the result; by default up to 16",
    )

    sequences = parser.add_argument_group("sequences")
    add = sequences.add_argument
    length = within(int, 1, _MOST_TOKENS)
    add("--max_seq_length", metavar="N", type=length, default=2048, help="2048 by default")
    add(
        "--input_packing_config",
        metavar="MODE",
        choices=PACKINGS,
        default="full",
        help=f"one of {', '.join(PACKINGS)}; full by default",
    )
    for flag, meaning in (("packing", "packed as one text"), ("attention", "ended by a separator")):
        add(
            f"--{flag}_boundary",
            choices=(PER_LINE, PER_PAIR),
            default=PER_LINE,
            help=f"what is {meaning}: a line, the default, or a pair",
        )
    _add_switch(sequences, "--keep_prompt_only_sequences", "keep what has no completion")


def add_splitting_arguments(parser: argparse.ArgumentParser) -> None:
    splits = parser.add_argument_group("splits")
    add = splits.add_argument
    add(
        "--num_training_splits",
        metavar="N",
        type=within(int, 1, _MOST_SPLITS),
        help="how many train files; by default 32, from 10 GiB 128, and from 100 GiB 256",
    )
    for split in ("dev", "test"):
        count, share = within(int, 0, _MOST_SPLITS), within(float, 0, 0.99)
        add(f"--num_{split}_splits", metavar="N", type=count, help=f"how many {split} files")
        add(f"--{split}_ratio", metavar="R", type=share, help="or their share of all files")
    add(
        "--shuffle",
        nargs="?",
        choices=("False", "on_RAM", "large_file"),
        default="False",
        const="on_RAM",
        help="on_RAM and large_file are the same exact shuffle, in bounded memory",
    )
    add("--seed", metavar="N", type=within(int, 0, 1 << 62), default=0, help="of the shuffle")
    _add_switch(splits, "--do_not_balance_hdf5", "let the files differ in their number of rows")
    _add_switch(splits, "--keep_split_jsonls", "keep each file's lines in splits/")


def conflict_in(splitting: Splitting) -> str | None:
    """Why these flags cannot go together, if they cannot."""
    counts = (splitting.num_dev_splits, splitting.num_test_splits)
    ratios = (splitting.dev_ratio, splitting.test_ratio)
    if counts != (None, None):
        if ratios != (None, None):
            return "give the dev and test splits either as numbers or as ratios, not both"
        if None in (*counts, splitting.num_training_splits):
            return "--num_training_splits, --num_dev_splits and --num_test_splits go together"
    if sum(ratio or 0 for ratio in ratios) > 0.99:
        return "--dev_ratio and --test_ratio leave nothing to train on; lower them"
    return None
