"""Traces a model once for each request, to be planned on any chips."""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from openrdu import _native
from openrdu.errors import Error
from openrdu.flags import chip_of, describe_chip
from openrdu.llm import exporting, loading, options, quantized, speculating
from openrdu.llm.deployment import Deployment
from openrdu.llm.exporting import Export, Request


def as_compiled(request: Request, config: Any, flags: Mapping[str, object]) -> Request:
    """The request with the padding and the type of cache that the chip's software uses."""
    software = describe_chip(flags)["software"]
    if software["shortest_length"] and request.output_tokens:
        request = request.padded(software["shortest_length"], config)
    return replace(request, has_fp32_cache=software["fp32_cache"])


def inference_error(flags: Mapping[str, object]) -> dict[str, Any]:
    return dict(json.loads(_native.inference_error_json(*chip_of(flags))))


@dataclass(frozen=True)
class Planner:
    """Plans one traced request on any chips. It holds no model, so other processes can take it."""

    args: argparse.Namespace
    request: Request
    compiled: Request
    """The request as the chip's software runs it."""
    export: Export
    draft: Export | None
    flags: Mapping[str, object]
    about_model: Mapping[str, object]

    def __call__(self, chips: int, flags: Mapping[str, object] | None = None) -> dict[str, Any]:
        """`flags` replace those of the command line."""
        own = {**self.flags, "n_chips": chips, **(flags or {})}
        is_padded = self.compiled.input_tokens != self.request.input_tokens
        lengths = () if is_padded else self.args.prompt_lengths or ()
        deployed = self._deploy(self.export, self.compiled, own)
        plan = deployed.predict(self.request.output_tokens, lengths)
        if self.draft:
            small = self._deploy(self.draft, self.compiled.for_draft(), options.draft_flags(own))
            plan = speculating.expected(plan, deployed, small, lengths, self.args.acceptance)
        if is_padded:
            plan |= {
                "input_tokens": self.request.input_tokens,
                "padded_tokens": plan["input_tokens"],
            }
        if self.request.output_tokens:
            plan["expected_error"] = inference_error(own)
        return {**plan, **self.about_model}

    def _deploy(self, export: Export, request: Request, flags: Mapping[str, object]) -> Deployment:
        deployed = Deployment(export, request, flags, timing_only=True)
        deployed.program.session.set_expert_load(self.args.expert_load)
        return deployed


def without_weights(
    args: argparse.Namespace, name: str, requests: Sequence[Request]
) -> tuple[Any, Any]:
    """The whole config, and the text model."""
    checkpoint = loading.Checkpoint(name, args.trust_remote_code)
    config = checkpoint.config()
    for request in requests:
        request.check(config)
    if args.dequantize:
        config = quantized.dequantized(config)
    if quantized.method_of(config) and args.train:
        raise Error(f"codes cannot be trained; plan the wide form of {name} with --dequantize")
    return config, checkpoint.without_weights(config, args.dtype)


def planners(
    args: argparse.Namespace, sizes: Sequence[tuple[int, int, int]], folder: Path
) -> Iterator[Planner]:
    """A planner for each of `sizes`. Each overwrites the files of the one before."""
    cache = options.cache_options(args)
    requests = [
        Request.of_prompts(args.prompt_lengths, answer, **cache)
        if args.prompt_lengths
        else Request(batch, prompt, answer, **cache)
        for batch, prompt, answer in sizes
    ]
    config, model = without_weights(args, args.model, requests)
    about = {
        "quantization": quantized.method_of(config),
        "left_out": loading.parts_left_out(config),
    }
    flags, repeat = options.flags_for_compiler(args, folder), not args.trace_every_layer
    if args.draft:
        draft_config, draft = without_weights(args, args.draft, requests)
        loading.require_same_vocabulary(config, draft_config)
    for request in requests:
        compiled = as_compiled(request, config, flags)
        export, drafted = exporting.export(model, compiled, folder, repeat), None
        if args.draft:
            drafted = exporting.export(draft, compiled.for_draft(), folder / "draft", repeat)
        yield Planner(args, request, compiled, export, drafted, flags, about)
