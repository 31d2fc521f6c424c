"""The command line of `plan`, which a study's workloads take too."""

import argparse
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from openrdu.errors import Error
from openrdu.flags import TRAINING_FLAGS, flags_among
from openrdu.llm import options

if TYPE_CHECKING:
    from openrdu.llm.planning import Planner

_DEFAULT_TOKENS = 128
_MOST_PLANS = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_list(to: Any, *names: str, default: int, text: str, kind: Any = options.count) -> None:
        text, values = f"{text}; {default} by default", options.list_of(kind)
        to.add_argument(*names, metavar="N,...", type=values, default=[default], help=text)

    add_list(parser, "--n-chips", "--num-chips", default=1, text="chips to use", kind=options.chips)
    add_list(parser, "--batch-size", default=1, text="sequences at a time")
    add_list(parser, "--input-tokens", default=_DEFAULT_TOKENS, text="the length of a prompt")
    job = parser.add_mutually_exclusive_group()
    add_list(job, "--output-tokens", default=_DEFAULT_TOKENS, text="the length of an answer")
    job.add_argument("--train", action="store_true", help="plan a step of AdamW, or of --optimizer")
    parser.add_argument(
        "--prompt-lengths",
        metavar="N,...",
        type=lambda text: list(map(options.count, text.split(","))),
        help="one batch of prompts with these lengths, in place of --batch-size and --input-tokens",
    )
    options.add_planning_arguments(parser)
    parser.add_argument(
        "--chart",
        metavar="FILE.svg",
        type=Path,
        help="where the chart goes; for lists, out/plan.svg by default",
    )
    parser.add_argument(
        "--trace-every-layer", action="store_true", help="copy no layer, which takes longer"
    )
    parser.set_defaults(n_chips=None)
    options.add_shared_arguments(parser, but=options.NEEDING_VALUES)


def check_sizes(args: argparse.Namespace) -> list[tuple[int, int, int]]:
    """Each batch size, prompt and answer. It also settles `args.n_chips`."""
    if not args.train and (args.optimizer or args.training_config):
        raise Error("an optimizer needs --train")
    if not args.train and (idle := flags_among(vars(args)).keys() & TRAINING_FLAGS):
        raise Error(f"--{min(idle).replace('_', '-')} needs --train")
    for flag in ("cache_tokens", "block_tokens", "prompt_lengths", "draft"):
        if args.train and getattr(args, flag):
            raise Error(f"a training step has no cache; leave out --{flag.replace('_', '-')}")
    options.check_planning_arguments(args)
    if args.prompt_lengths and (args.batch_size, args.input_tokens) != ([1], [_DEFAULT_TOKENS]):
        raise Error("--prompt-lengths takes the place of --batch-size and --input-tokens")
    args.n_chips = args.n_chips or [args.pipeline_parallel or 1]
    answers = [0] if args.train else args.output_tokens
    lists = args.batch_size, args.input_tokens, answers
    if math.prod(map(len, (args.n_chips, *lists))) > _MOST_PLANS:
        raise Error(f"the lists make more than {_MOST_PLANS} plans; shorten them")
    return list(itertools.product(*lists))


def planners(args: argparse.Namespace, folder: Path) -> Iterator["Planner"]:
    sizes = check_sizes(args)
    options.require_transformers()
    # Only now, so that help and a wrong command line do not wait for PyTorch.
    from openrdu.llm import planning

    return planning.planners(args, sizes, folder)
