"""Generate text with a language model, computing each token on the simulated chips.

The text goes to standard output as it comes, and the predicted times to standard error. Decoding is
greedy unless --temperature, --top-k or --top-p is given.

Examples:
  openrdu generate openai-community/gpt2 --prompt "The capital of France is"
  openrdu generate ./llama --chat --prompt "Why is the sky blue?" --arch sn40 --n-chips 4
"""

import argparse
import sys
import tempfile
from pathlib import Path

from openrdu.files import write_json
from openrdu.flags import within
from openrdu.llm import options, presenting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prompt", metavar="TEXT", required=True, help="the text to go on from")
    add("--chat", action="store_true", help="put the prompt in the model's chat template")
    add("--n-chips", "--num-chips", metavar="N", type=options.chips, help="1 by default")
    add("--max-new-tokens", metavar="N", type=options.count, default=32, help="32 by default")
    add("--dtype", choices=("float32", "bfloat16"), default="float32", help="float32 by default")
    add("--temperature", metavar="T", type=within(float, 0, 100), help="sample; 0 is greedy")
    add("--top-k", metavar="K", type=options.count, help="sample among the K likeliest tokens")
    add("--top-p", metavar="P", type=within(float, 0, 1), help="or among this much probability")
    add(
        "--sampling-seed", metavar="N", type=within(int, 0, 1 << 62), default=0, help="of the draws"
    )
    options.add_shared_arguments(parser, but={"optimizer", "training_config"})


def run(args: argparse.Namespace) -> None:
    options.require_transformers()
    # Only now, so that help and a wrong command line do not wait for PyTorch.
    from openrdu.llm import deployment, exporting, generating, loading

    checkpoint = loading.Checkpoint(args.model, args.trust_remote_code)
    config = checkpoint.config()
    tokenizer = checkpoint.tokenizer(config)
    prompt = generating.encode(
        tokenizer, args.prompt, args.chat, config.get_text_config().vocab_size
    )
    request = exporting.Request(1, len(prompt), args.max_new_tokens, args.cache_tokens)
    request.check(config)
    model = checkpoint.with_weights(config, args.dtype)
    sampling = generating.Sampling(args.temperature, args.top_k, args.top_p, args.sampling_seed)
    with tempfile.TemporaryDirectory(prefix="openrdu-") as folder:
        scratch = Path(folder)
        files = exporting.export(model, request, scratch, repeat=False)
        flags = options.compiler_flags(args, scratch)
        deployed = deployment.Deployment(files, request, flags, timing_only=False)
        stream = generating.generate(deployed, prompt, generating.stop_tokens(model), sampling)
        tokens = generating.print_as_they_come(stream, tokenizer)
        plan = deployed.predict(len(tokens))
    print(presenting.describe(plan), file=sys.stderr)
    if args.json:
        text = tokenizer.decode(tokens, skip_special_tokens=True)
        write_json(
            args.json,
            {"format_version": options.FORMAT_VERSION, **plan, "token_ids": tokens, "text": text},
        )
