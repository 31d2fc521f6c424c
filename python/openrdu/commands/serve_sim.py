"""Simulate a stream of requests to a language model, from its config.json alone.

It opens no port. A scheduler batches the requests, and each step takes the time of a compiled and
simulated program. A length is N, LEAST:MOST, or lognormal:MEDIAN:SIGMA.

Examples:
  openrdu serve-sim ./llama --arch sn40 --n-chips 8 --request-rate 5 --input-tokens 100:2000
  openrdu serve-sim ./llama --arch sn40 --n-chips 16 --replicas 2 --trace azure.csv --html s.html
  openrdu serve-sim ./llama --arch sn40 --trace azure.csv --ttft-ms 500 --tpot-ms 25 --fewest-chips
  openrdu serve-sim ./llama --arch sn40 --n-chips 8 --copies 150 --request-rate 5
"""

import argparse
import dataclasses
import importlib.util
import math
import shlex
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from openrdu import _native
from openrdu.errors import Error
from openrdu.files import write_json, write_text
from openrdu.flags import RESULT_FLAGS, TRAINING_FLAGS, describe_chip, within
from openrdu.llm import options
from openrdu.serving.traffic import MOST_REQUESTS, Lengths, Traffic, draw_traffic

if TYPE_CHECKING:
    from openrdu.serving.sizing import Setup

_MOST_REPLICAS = 4096
_MOST_BATCH = 4096
_MOST_COPIES = 4096
_DEFAULT_PROMPTS = 1000
_DEFAULT_LENGTH = Lengths(128, 128)
# It compiles many programs, and keeps the files of none.
_NOT_FOR_SERVING = {
    *TRAINING_FLAGS,
    *RESULT_FLAGS,
    *options.NEEDING_VALUES,
    *("emit_rules", "emit_decisions", "num_tiles", "cache_tokens"),
}


def _add_traffic_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("traffic").add_argument
    add(
        "--trace",
        metavar="FILE",
        type=Path,
        help="in Azure's, BurstGPT's, Mooncake's or Vidur's format",
    )
    add(
        "--num-prompts",
        metavar="N",
        type=within(int, 1, MOST_REQUESTS),
        help=f"how many requests; {_DEFAULT_PROMPTS} by default, or all of a trace",
    )
    add(
        "--request-rate",
        metavar="R",
        type=within(float, 1e-6, math.inf),
        help="requests a second; by default all come at once, or as in the trace",
    )
    add(
        "--burstiness",
        metavar="B",
        type=within(float, 0.01, 100),
        help="1 is Poisson; less is burstier",
    )
    add("--input-tokens", metavar="LENGTH", type=Lengths.parse, help="of a prompt; 128 by default")
    add(
        "--output-tokens", metavar="LENGTH", type=Lengths.parse, help="of an answer; 128 by default"
    )
    add(
        "--shared-tokens", metavar="N", type=options.count, help="all prompts begin with the same N"
    )


def _add_scheduler_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the scheduler").add_argument
    add(
        "--n-chips", "--num-chips", metavar="N", type=options.count, help="of all replicas together"
    )
    add("--replicas", metavar="N", type=within(int, 1, _MOST_REPLICAS), help="1 by default")
    add("--batching", choices=("continuous", "static"), default="continuous")
    add(
        "--max-batch-size",
        metavar="N",
        type=within(int, 1, _MOST_BATCH),
        default=256,
        help="sequences at a time on a replica; 256 by default",
    )
    add(
        "--chunk-tokens",
        metavar="N",
        type=options.count,
        default=2048,
        help="of prompts, between two decode steps; 2048 by default",
    )
    add(
        "--compiled-lengths",
        metavar="N,...",
        type=options.list_of(options.count),
        help="that static batches are padded to; 4096 and its doubles by default",
    )
    add("--prefix-cache", action="store_true", help="read a prefix that prompts share only once")
    add("--cache-gib", metavar="G", type=within(float, 1e-6, 1 << 20), help="the most on a chip")
    add(
        "--copies",
        metavar="N",
        type=within(int, 1, _MOST_COPIES),
        default=1,
        help="serve N models of each form, each with its own weights",
    )
    add("--exact", action="store_true", help="compile and simulate every step, which is slow")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_traffic_arguments(parser)
    _add_scheduler_arguments(parser)
    add = parser.add_argument_group("targets and results").add_argument
    add("--ttft-ms", metavar="T", type=within(float, 1e-3, 1e9), help="for the first token")
    add("--tpot-ms", metavar="U", type=within(float, 1e-3, 1e9), help="for each further one")
    add("--percentile", metavar="P", type=within(float, 1, 100), default=99, help="99 by default")
    add("--fewest-chips", action="store_true", help="search for the least that meets the targets")
    add("--csv", metavar="FILE", type=Path, help="write a row for each request")
    add("--perfetto", metavar="FILE", type=Path, help="write a trace of the steps")
    add("--html", metavar="FILE", type=Path, help="write a page with charts")
    options.add_planning_arguments(parser)
    options.add_shared_arguments(parser, but=_NOT_FOR_SERVING)
    parser.add_argument("more_models", metavar="MODEL", nargs="*", help="others on the same chips")
    parser.set_defaults(train=False, cache_tokens=None)


def _check(args: argparse.Namespace) -> None:
    def refuse(condition: object, flags: str, why: str) -> None:
        for flag in flags.split() if condition else ():
            if getattr(args, flag.replace("-", "_")):
                raise Error(f"{why}; leave out --{flag}")

    refuse(args.trace, "input-tokens output-tokens burstiness shared-tokens", "the trace decides")
    refuse(not args.request_rate, "burstiness", "without --request-rate, all requests come at once")
    refuse(args.fewest_chips, "n-chips replicas", "--fewest-chips chooses the chips")
    refuse(args.batching == "static", "prefix-cache", "static batches read each prompt whole")
    refuse(args.batching != "static", "compiled-lengths", "only --batching static pads")
    refuse(args.more_models, "draft", "a draft model is for one form of model")
    options.check_planning_arguments(args)
    if args.fewest_chips and not (args.ttft_ms or args.tpot_ms):
        raise Error("--fewest-chips needs a target: --ttft-ms, --tpot-ms or both")
    chips, rest = divmod(args.n_chips or 0, args.replicas or 1)
    if rest or chips > _native.MOST_CHIPS:
        raise Error(
            f"--replicas must divide --n-chips, into groups of up to {_native.MOST_CHIPS} chips"
        )
    written = [path.resolve() for path in (args.json, args.csv, args.perfetto, args.html) if path]
    if len({*written, args.trace and args.trace.resolve()}) <= len(written):
        raise Error("a file is named twice; give the trace and each result its own")
    if not all(map(importlib.util.find_spec, ("dateutil", "plotly"))):
        raise Error("serve-sim needs more libraries; run: pip install 'openrdu[llm]'")


def _traffic(args: argparse.Namespace) -> Traffic:
    if args.trace:
        from openrdu.serving.traces import read_trace

        traffic = read_trace(args.trace, args.num_prompts)
        return traffic.at_rate(args.request_rate) if args.request_rate else traffic
    return draw_traffic(
        args.num_prompts or _DEFAULT_PROMPTS,
        args.request_rate or math.inf,
        args.burstiness or 1,
        (args.input_tokens or _DEFAULT_LENGTH, args.output_tokens or _DEFAULT_LENGTH),
        args.shared_tokens or 0,
        args.seed or 0,
    )


def _confirming_command(args: argparse.Namespace, setup: "Setup") -> str:
    """A later flag overrides an earlier one, so the user's own limit on a batch goes."""
    replaced = argparse.ArgumentParser(add_help=False)
    replaced.add_argument("--fewest-chips", action="store_true")
    replaced.add_argument("--max-batch-size")
    _, kept = replaced.parse_known_args(args.words)
    policy = setup.policy
    chosen = f"--n-chips {setup.chips} --replicas {policy.replicas}"
    return f"openrdu {shlex.join(kept)} {chosen} --max-batch-size {policy.max_batch_size}"


def _serve(args: argparse.Namespace, traffic: Traffic, scratch: Path) -> None:
    # Only now, so that help and a wrong command line do not wait for PyTorch.
    from openrdu.serving import page, presenting, service, sizing

    job = service.Job(args, traffic, scratch)
    if args.fewest_chips:
        setup = sizing.find_fewest_chips(job, describe_chip(vars(args))["node"]["chips"])
    else:
        chips = (args.n_chips or 0) // job.policy.replicas or args.pipeline_parallel or 1
        setup = sizing.Setup(service.Service(job, chips), job.policy)
    policy = dataclasses.replace(setup.policy, records_steps=bool(args.perfetto))
    replay = setup.service.server.replay(policy)
    report = setup.service.report(replay, policy)
    if not report["completed"]:
        raise Error(f"no request can be served, since {' or '.join(report['refusals'])}")
    print(presenting.describe(report, args.percentile))
    if args.ttft_ms or args.tpot_ms:
        missed = sizing.misses(job, report)
        report["meets_targets"] = not missed
        names = " and ".join(f"--{name}-ms" for name in missed)
        verdict = f"misses {names}" if missed else "meets the targets"
        if report["failed"]:
            served, total = report["completed"], report["completed"] + report["failed"]
            verdict += f", but only {served} of the {total} requests are served"
        print(f"At p{args.percentile:g} it {verdict}")
    if args.fewest_chips:
        report["command"] = _confirming_command(args, setup)
        print(f"The fewest chips are {setup.chips}. To confirm it:\n  {report['command']}")
    if args.json:
        write_json(args.json, {"format_version": options.FORMAT_VERSION, **report})
    if args.csv:
        write_text(args.csv, replay.requests_csv())
    if args.perfetto:
        write_text(args.perfetto, replay.trace_json())
    if args.html:
        page.write(args.html, setup.service, replay, report)


def run(args: argparse.Namespace) -> None:
    _check(args)
    options.require_transformers()
    traffic = _traffic(args)
    if args.prefix_cache and not traffic.prefix_tokens:
        raise Error("--prefix-cache needs --shared-tokens, or a trace with hash_ids")
    with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch:
        _serve(args, traffic, Path(scratch))
