"""The models on a number of chips, and the traffic that is replayed on them."""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from openrdu import _native
from openrdu.errors import Error
from openrdu.flags import chip_of, describe_chip
from openrdu.llm import options
from openrdu.llm.planning import inference_error
from openrdu.serving.programs import Model, Traced
from openrdu.serving.traffic import MOST_TOKENS, Traffic

_PAGE_TOKENS = 16
_SHORTEST_COMPILED = 4096
_MOST_CURVE_REQUESTS = 1024
# Longer than any request takes.
_LONE_GAP_SECONDS = 1e4


@dataclass(frozen=True)
class Policy:
    """`runtime/Serving/Setup.h` explains the fields."""

    replicas: int
    max_batch_size: int
    chunk_tokens: int
    page_tokens: int
    prefix_tokens: int
    compiled_lengths: list[int]
    draft_tokens: int
    acceptance: float
    seed: int
    records_steps: bool = False


class Job:
    """All that does not depend on the chips."""

    def __init__(self, args: argparse.Namespace, traffic: Traffic, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        names = [args.model, *args.more_models]
        self.traced = [Traced(args, name, scratch / str(n)) for n, name in enumerate(names)]
        self.draft = Traced(args, args.draft, scratch / "draft") if args.draft else None
        self.requests = traffic.spread_over(len(names) * args.copies, args.seed or 0)
        positions = max(each.positions for each in self.traced)
        lengths = [each.input_tokens + each.output_tokens for each in self.requests]
        if min(lengths) > positions:
            raise Error(f"each request is longer than the model's {positions} positions")
        self.longest = max(each for each in lengths if each <= positions)
        shortest = describe_chip(vars(args))["software"]["shortest_length"] or _SHORTEST_COMPILED
        doubled = [shortest << power for power in range(MOST_TOKENS.bit_length())]
        compiled = args.compiled_lengths or sorted({min(each, positions) for each in doubled})
        self.policy = Policy(
            args.replicas or 1,
            args.max_batch_size,
            args.chunk_tokens,
            args.block_tokens or _PAGE_TOKENS,
            traffic.prefix_tokens if args.prefix_cache else 0,
            sorted(compiled) if args.batching == "static" else [],
            options.cache_options(args)["draft_tokens"],
            args.acceptance or 0,
            args.seed or 0,
        )


class Service:
    """`chips` are those of one replica."""

    def __init__(self, job: Job, chips: int) -> None:
        self.job, self.chips, args = job, chips, job.args
        # The programs are compiled apart, and must yet hold the weights alike.
        flags = {"tensor_parallel": "weight"} if chips > 1 else {}
        own = options.flags_for_compiler(args, job.scratch) | {"n_chips": chips}
        self.models = [
            Model(args, each, job.draft, flags | own, job.longest) for each in job.traced
        ]
        for model in self.models if args.prefix_cache else ():
            if len(model.cache_bytes) > 2 or model.cache_bytes[0][1] > 0:
                raise Error(
                    "a window or a recurrent state keeps no prefix; leave out --prefix-cache"
                )
        room = args.cache_gib and args.cache_gib * 2**30
        self.arch, overrides = chip_of(own)
        self.server = _native.Server(
            self.arch, overrides, self.models, job.requests, chips, room, args.exact
        )

    def summarize(self, replay: _native.Replay) -> dict[str, Any]:
        args = self.job.args
        return dict(json.loads(replay.summary_json(args.ttft_ms, args.tpot_ms, args.percentile)))

    def report(self, replay: _native.Replay, policy: Policy) -> dict[str, Any]:
        """The summary with the set-up, and the errors of one interpolated step of each kind."""
        summary = self.summarize(replay)
        checks = [self.server.check(number) for number in range(len(self.models))]
        errors = {
            phase: max((100 * abs(each) for each in found if each is not None), default=None)
            for phase, found in zip(("prefill", "decode"), zip(*checks, strict=True), strict=True)
        }
        return {
            "times": "predicted",
            "arch": _native.arch_name(self.arch),
            "n_chips": self.chips * policy.replicas,
            "replicas": policy.replicas,
            "max_batch_size": policy.max_batch_size,
            "batching": self.job.args.batching,
            **summary,
            "programs": sum(each.programs for each in self.models),
            "interpolation_error_percent": errors,
            # The published times are those of static batches.
            "expected_error": inference_error(vars(self.job.args))
            if policy.compiled_lengths
            else self.models[0].expected_error,
        }

    def summarize_at_once(self, batch: int) -> dict[str, Any]:
        """The summary of one replica that has the first requests all waiting at the start."""
        requests = [each._replace(arrival=0) for each in self.job.requests[:_MOST_CURVE_REQUESTS]]
        policy = replace(self.job.policy, replicas=1, max_batch_size=batch)
        return self.summarize(self.server.replay(policy, requests))

    def summarize_alone(self) -> dict[str, Any]:
        """The summary if no request ever met another."""
        numbered = enumerate(self.job.requests)
        requests = [each._replace(arrival=_LONE_GAP_SECONDS * n) for n, each in numbered]
        policy = replace(self.job.policy, replicas=1, max_batch_size=1)
        return self.summarize(self.server.replay(policy, requests))
