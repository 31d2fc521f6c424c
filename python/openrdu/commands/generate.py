"""Generate text with a language model, computing each token on the simulated chips.

The tokens are those of transformers' generate with the model's generation settings, but decoding is
greedy unless a flag asks for sampling. The text goes to standard output as it comes, and the
predicted times to standard error. Several prompts are answered one after another.

Examples:
  openrdu generate openai-community/gpt2 --prompt "The capital of France is"
  openrdu generate ./llama --chat --prompt "Why is the sky blue?" --arch sn40 --n-chips 4
  openrdu generate ./llama --prompt Once --prompt Twice --generation-set repetition_penalty=1.2
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from openrdu.errors import Error
from openrdu.files import write_json
from openrdu.flags import within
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
    options.add_shared_arguments(parser, but={"optimizer", "training_config"})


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


def run(args: argparse.Namespace) -> None:
    if len(args.prompt) > _MOST_PROMPTS:
        raise Error(f"there are {len(args.prompt)} prompts, and {_MOST_PROMPTS} are allowed")
    changes = _changes(args)
    options.require_transformers()
    # Only now, so that help and a wrong command line do not wait for PyTorch.
    from openrdu.llm import checking, deployment, exporting, generating, loading, overstating

    checkpoint = loading.Checkpoint(args.model, args.trust_remote_code)
    config = checkpoint.config()
    tokenizer = checkpoint.tokenizer(config)
    vocabulary = config.get_text_config().vocab_size
    prompts = [generating.encode(tokenizer, text, args.chat, vocabulary) for text in args.prompt]
    longest, *shorter = sorted(set(map(len, prompts)), reverse=True)
    request = exporting.Request(1, longest, args.max_new_tokens, args.cache_tokens, tuple(shorter))
    request.check(config)

    # BF16's rounding would hide a difference, so the check is always in FP32.
    model = checkpoint.with_weights(config, "float32")
    settings = generating.settings_of(model, changes)
    for prompt in {len(prompt): prompt for prompt in prompts}.values():
        checking.check_steps(model, prompt, args.max_new_tokens)
    if args.dtype != "float32":
        del model
        model = checkpoint.with_weights(config, args.dtype)

    overstated = overstating.overstatements(model, request)
    results: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory(prefix="openrdu-") as folder:
        scratch = Path(folder)
        files = exporting.export(model, request, scratch, repeat=False)
        flags = options.compiler_flags(args, scratch)
        deployed = deployment.Deployment(files, request, flags, timing_only=False)
        for text, prompt in zip(args.prompt, prompts, strict=True):
            tokens = generating.generate(
                model, deployed, prompt, settings, tokenizer, args.sampling_seed
            )
            results.append(
                {
                    **deployed.predict(len(tokens), len(prompt), overstated),
                    "start_seconds": sum(earlier["seconds"] for earlier in results),
                    "prompt": text,
                    "token_ids": tokens,
                    "text": tokenizer.decode(tokens, skip_special_tokens=True),
                }
            )
    total = sum(result["seconds"] for result in results)
    print(presenting.describe_answers(results, total), file=sys.stderr)
    if args.json:
        summary = {**results[0], "total_seconds": total, "results": results}
        write_json(args.json, {"format_version": options.FORMAT_VERSION, **summary})
