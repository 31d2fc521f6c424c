"""Generate text with a language model, computing each token on the simulated chips.

The tokens are those of transformers' generate with the model's generation settings, but decoding is
greedy unless a flag asks for sampling. The text goes to standard output as it comes, and the
predicted times to standard error. Several prompts are decoded as one batch.

Examples:
  openrdu generate openai-community/gpt2 --prompt "The capital of France is"
  openrdu generate ./llama --chat --prompt "Why is the sky blue?" --arch sn40 --n-chips 4
  openrdu generate ./llama --prompt Once --prompt Twice --generation-set repetition_penalty=1.2
  openrdu generate ./llama --draft ./small-llama --prompt "Once upon a time"
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from openrdu.errors import Error
from openrdu.files import write_json, write_text
from openrdu.flags import TRAINING_FLAGS, within
from openrdu.llm import options, presenting

_MOST_PROMPTS = 64


def _setting(text: str) -> tuple[str, object]:
    key, _, value = text.partition("=")
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        raise argparse.ArgumentTypeError(
            f"expects KEY=VALUE with a value in JSON, as in do_sample=true, but got {text!r}"
        ) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--prompt",
        metavar="TEXT",
        action="append",
        required=True,
        help="the text to go on from; repeatable",
    )
    add("--chat", action="store_true", help="put each prompt in the model's chat template")
    add("--n-chips", "--num-chips", metavar="N", type=options.chips, help="1 by default")
    add("--max-new-tokens", metavar="N", type=options.count, default=32, help="32 by default")
    add("--dtype", choices=options.DTYPES, default="float32", help="float32 by default")
    add("--temperature", metavar="T", type=within(float, 0, 100), help="sample; 0 is greedy")
    add("--top-k", metavar="K", type=options.count, help="sample among the K likeliest tokens")
    add("--top-p", metavar="P", type=within(float, 0, 1), help="or among this much probability")
    add(
        "--sampling-seed", metavar="N", type=within(int, 0, 1 << 62), default=0, help="of the draws"
    )
    add(
        "--generation-set",
        metavar="KEY=VALUE",
        type=_setting,
        action="append",
        default=[],
        help="change one of the model's generation settings, to a value in JSON; repeatable",
    )
    add(
        "--save-expert-load",
        metavar="FILE.json",
        type=Path,
        help="the rows of each expert in the longest prompt, for `plan --expert-load`",
    )
    options.add_shared_arguments(parser, but=TRAINING_FLAGS)


def _changes(args: argparse.Namespace) -> dict[str, object]:
    """What the flags change in the model's generation settings."""
    sampling = {"temperature": args.temperature, "top_k": args.top_k, "top_p": args.top_p}
    changes = {key: value for key, value in sampling.items() if value is not None}
    if changes:
        changes = {**changes, "do_sample": True} if args.temperature != 0 else {"do_sample": False}
    for key, value in args.generation_set:
        if key in ("max_new_tokens", "max_length"):
            raise Error(f"--generation-set cannot change {key}; use --max-new-tokens")
        if changes.setdefault(key, value) != value:
            raise Error(f"the flags set {key} to both {changes[key]} and {value}; keep one")
    return changes


def _answer(args: argparse.Namespace, scratch: Path) -> list[dict[str, Any]]:
    changes, cache = _changes(args), options.cache_options(args)
    options.require_transformers()
    # Only now, so that help and a wrong command line do not wait for PyTorch.
    from openrdu.llm import answering, exporting, generating, loading

    checkpoint = loading.Checkpoint(args.model, args.trust_remote_code)
    config = checkpoint.config()
    tokenizer = checkpoint.tokenizer(config)
    vocabulary = config.get_text_config().vocab_size
    prompts = [generating.encode(tokenizer, text, args.chat, vocabulary) for text in args.prompt]
    request = exporting.Request.of_prompts(list(map(len, prompts)), args.max_new_tokens, **cache)
    request.check(config)

    # BF16's rounding would hide a difference, so the check is always in FP32.
    model = checkpoint.with_weights(config, "float32")
    settings = generating.settings_of(model, changes)
    request, has_cache = answering.choose_method(model, request, prompts)
    if args.dtype != "float32":
        del model
        model = checkpoint.with_weights(config, args.dtype)

    def generate(predict: Any, texts: Any) -> list[list[int]]:
        return generating.generate(
            model, predict, texts, settings, tokenizer, args.max_new_tokens, args.sampling_seed
        )

    flags, draft = options.flags_for_compiler(args, scratch), None
    if args.draft:
        small = loading.Checkpoint(args.draft, args.trust_remote_code)
        small_config = small.config()
        loading.require_same_vocabulary(config, small_config)
        request.check(small_config)
        proposer = small.with_weights(small_config, args.dtype)
        draft = answering.deploy(
            proposer, request.for_draft(), options.draft_flags(flags), scratch / "draft"
        )
    if not has_cache:
        if args.save_expert_load:
            raise Error("--save-expert-load needs a model that runs on a cache")
        results = list(
            answering.answer_without_cache(model, request, flags, scratch, generate, prompts)
        )
    else:
        deployed = answering.deploy(model, request, flags, scratch)
        switches = exporting.rotary_switches(config)
        results = list(
            answering.answer_as_batch(deployed, generate, prompts)
            if request.own_lengths
            else answering.answer_in_turn(deployed, draft, generate, prompts, switches)
        )
        if args.save_expert_load:
            write_text(args.save_expert_load, deployed.program.session.expert_load("prefill"))
    return [
        {
            **result,
            "prompt": text,
            "text": tokenizer.decode(result["token_ids"], skip_special_tokens=True),
        }
        for result, text in zip(results, args.prompt, strict=True)
    ]


def run(args: argparse.Namespace) -> None:
    if len(args.prompt) > _MOST_PROMPTS:
        raise Error(f"there are {len(args.prompt)} prompts, and {_MOST_PROMPTS} are allowed")
    with tempfile.TemporaryDirectory(prefix="openrdu-") as folder:
        results = _answer(args, Path(folder))
    summary = {**results[0], "results": results}
    if "seconds" in summary:
        summary["total_seconds"] = max(each["start_seconds"] + each["seconds"] for each in results)
        print(presenting.describe_answers(results, summary["total_seconds"]), file=sys.stderr)
    if args.json:
        write_json(args.json, {"format_version": options.FORMAT_VERSION, **summary})
