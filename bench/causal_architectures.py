"""Runs `openrdu generate` on a small model of each causal architecture in transformers.

It fails if any tokens are wrong, or if under 90 % of those that run in eager mode match.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import sys
import tempfile
import textwrap
import warnings
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import tokenizers
import torch
import transformers
from small_language_models import VOCABULARY, small_model
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from openrdu import cli
from openrdu.hub import set_up_transformers
from openrdu.llm.loading import Checkpoint

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference" / "language-models.md"
PROMPT = [17, 100, 23, 91, 64, 5, 30]
NEW_TOKENS = 8
LEAST_SHARE = 0.9
MATCHES, WITHOUT_CACHE, REFUSED, WRONG, NOT_TRIED = VERDICTS = (
    "Same tokens",
    "Same tokens, without a cache or a predicted time",
    "Refused",
    "Wrong",
    "Not tried: the small model fails in eager mode",
)


class Outcome(NamedTuple):
    verdict: str
    cause: str = ""


def make_tokenizer() -> Any:
    """transformers would read the files of some models as their own kind of tokenizer."""
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def save_and_answer(kind: str, folder: Path) -> list[int]:
    """transformers' tokens, from the model as it loads it."""
    small_model(kind).save_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    tokens = model.generate(torch.tensor([PROMPT]), max_new_tokens=NEW_TOKENS, do_sample=False)
    return list(map(int, tokens[0, len(PROMPT) :]))


def judge(kind: str) -> Outcome:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        folder, messages = Path(scratch), io.StringIO()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(messages):
            try:
                expected = save_and_answer(kind, folder)
            except Exception as error:
                return Outcome(NOT_TRIED, type(error).__name__)
            text = " ".join(f"w{token}" for token in PROMPT)
            flags = [f"--max-new-tokens={NEW_TOKENS}", f"--json={folder / 'answer.json'}"]
            with mock.patch.object(Checkpoint, "tokenizer", return_value=make_tokenizer()):
                status = cli.main(["generate", scratch, "--prompt", text, "--effort=fast", *flags])
        if status != 0:
            return Outcome(REFUSED, messages.getvalue().rpartition("error: ")[2].strip())
        answer = json.loads((folder / "answer.json").read_bytes())
    if answer["token_ids"] != expected:
        return Outcome(WRONG, f"{answer['token_ids']}, and not {expected}")
    return Outcome(MATCHES if "seconds" in answer else WITHOUT_CACHE)


def judge_apart(kind: str) -> Outcome:
    """A trace that fails can leave PyTorch unfit for the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(judge, kind).result()


def render(outcomes: Mapping[str, Outcome]) -> str:
    intro = (
        "This table says which models [`openrdu generate`](../language-models.md) runs. "
        f"A small model of each causal architecture in transformers {transformers.__version__}, "
        f"with random weights, generated {NEW_TOKENS} tokens in FP32, and those were compared with "
        "eager mode's. `openrdu plan` and `serve-sim` cannot time a model that runs "
        "without a cache."
    )
    lines = ["<!-- Written by bench/causal_architectures.py --write. -->", ""]
    lines += ["# Language model architectures", "", textwrap.fill(intro, 110), ""]
    lines += ["| Result | Count | `model_type` |", "|---|---|---|"]
    for verdict in VERDICTS:
        kinds = [f"`{kind}`" for kind, outcome in outcomes.items() if outcome.verdict == verdict]
        lines.append(f"| {verdict} | {len(kinds)} | {', '.join(kinds)} |")
    return "\n".join([*lines, ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("kinds", nargs="*", default=[], metavar="MODEL_TYPE")
    choice.add_argument("--write", action="store_true", help="renew the manual's table")
    options = parser.parse_args()
    set_up_transformers()
    # So that each process finds the exporter loaded.
    judge("llama")
    outcomes = {}
    for kind in options.kinds or sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES):
        outcomes[kind] = judge_apart(kind)
        print(f"{kind:<28}{': '.join(filter(None, outcomes[kind]))}", flush=True)
    if options.write:
        PAGE.write_text(render(outcomes), encoding="utf-8")
    verdicts = [outcome.verdict for outcome in outcomes.values() if outcome.verdict != NOT_TRIED]
    matches = verdicts.count(MATCHES) + verdicts.count(WITHOUT_CACHE)
    print(f"{matches} match, of {len(verdicts)} that run in eager mode")
    return int(WRONG in verdicts or matches < LEAST_SHARE * len(verdicts))


if __name__ == "__main__":
    sys.exit(main())
