"""What the command lines of `plan`, `generate` and `serve-sim` share."""

import argparse
import importlib.util
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from openrdu import _native
from openrdu.errors import Error
from openrdu.flags import add_compiler_flags, flags_among, in_scratch, within

FORMAT_VERSION = 1
DTYPES = ("float32", "bfloat16")
_LARGEST_COUNT = 1 << 24
_DEFAULT_DRAFT_TOKENS = 4
_MOST_DRAFT_TOKENS = 64
# The commands set these themselves, or they have no meaning for a traced language model.
_OWN_FLAGS = {"graph", "region", "extent", "dim", "constant", "loss_output", "inference", "n_chips"}
# These run the model on inputs, which takes its weights.
NEEDING_VALUES = {"calibration_inputs", "validation_inputs", "error_budget", "numerics_report"}
_OF_ONE_MODEL = {"shard", "expert_parallel", "mac_human_decision", "emit_decisions"}

count = within(int, 1, _LARGEST_COUNT)
chips = within(int, 1, _native.MOST_CHIPS)
_seed = within(int, 0, (1 << 64) - 1)


def list_of(kind: Callable[[str], int]) -> Callable[[str], list[int]]:
    return lambda text: list(dict.fromkeys(map(kind, text.split(","))))


def add_shared_arguments(parser: argparse.ArgumentParser, but: Collection[str] = ()) -> None:
    parser.add_argument("model", metavar="MODEL", help="a name on Hugging Face, or a folder")
    if "cache_tokens" not in but:
        parser.add_argument(
            "--cache-tokens",
            metavar="N",
            type=count,
            help="the length of the KV cache; by default just what the request needs",
        )
    parser.add_argument(
        "--block-tokens",
        metavar="N",
        type=count,
        default=0,
        help="keep the cache in blocks of N tokens, and read it through a table",
    )
    parser.add_argument(
        "--draft", metavar="MODEL", help="a smaller model, for speculative decoding"
    )
    parser.add_argument(
        "--draft-tokens",
        metavar="K",
        type=within(int, 1, _MOST_DRAFT_TOKENS),
        help=f"how many it proposes in a round; {_DEFAULT_DRAFT_TOKENS} by default",
    )
    parser.add_argument(
        "--trust-remote-code", action="store_true", help="run the code in the model's own files"
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the results here")
    add_compiler_flags(parser, but={*_OWN_FLAGS, *but})


def add_planning_arguments(parser: argparse.ArgumentParser) -> None:
    """For a model that runs without values."""
    parser.add_argument(
        "--expert-load",
        metavar="uniform|zipf:S|FILE",
        default="uniform",
        help="how tokens fall on experts; uniform by default",
    )
    parser.add_argument(
        "--acceptance",
        metavar="A",
        type=within(float, 0, 1),
        help="the chance that a token which --draft proposes is accepted",
    )
    parser.add_argument(
        "--dtype",
        choices=DTYPES,
        default="bfloat16",
        help="of activations, and of weights that are not quantised; bfloat16 by default",
    )
    parser.add_argument(
        "--dequantize", action="store_true", help="plan a quantised model with weights in --dtype"
    )


def check_planning_arguments(args: argparse.Namespace) -> None:
    """Also makes numbers of those flags of the compiler that the commands read themselves."""
    cache_options(args)
    for key, kind in (("pipeline_parallel", chips), ("expert_parallel", chips), ("seed", _seed)):
        try:
            if (value := getattr(args, key)) is not None:
                setattr(args, key, kind(str(value)))
        except argparse.ArgumentTypeError as error:
            raise Error(f"--{key.replace('_', '-')} {error}") from None
    if bool(args.draft) != (args.acceptance is not None):
        raise Error(
            "--draft and --acceptance need each other; `generate --draft` measures the rate"
        )


def cache_options(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of a request that the shared flags give."""
    if args.draft_tokens and not args.draft:
        raise Error("--draft-tokens needs a --draft model")
    return {
        "cache_tokens": args.cache_tokens,
        "block_tokens": args.block_tokens,
        "draft_tokens": (args.draft_tokens or _DEFAULT_DRAFT_TOKENS) if args.draft else 0,
    }


def draft_flags(flags: dict[str, object]) -> dict[str, object]:
    """The same chips and types, but nothing that names the larger model's parts or files."""
    own = {key: value for key, value in flags.items() if key not in _OF_ONE_MODEL}
    return own | {"pef_name": f"{flags['pef_name']}-draft"}


def require_transformers() -> None:
    if importlib.util.find_spec("transformers") is None:
        raise Error("language models need transformers; run: pip install 'openrdu[llm]'")
    # transformers would load it for nothing, which takes time and prints warnings.
    sys.modules.setdefault("torchao", None)  # type: ignore[arg-type]


def flags_for_compiler(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    name = Path(args.model).resolve().name or "model"
    return {"pef_name": name, **in_scratch(flags_among(vars(args)), scratch)}
