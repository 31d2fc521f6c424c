"""Predict a language model's speed and memory, from its config.json alone.

The model comes from transformers' own code, without weights. Each kind of layer is traced once and
copied; the whole model is then compiled and simulated. Lists such as 1,2,4 give a table, and a
chart of latency against throughput.

Examples:
  openrdu plan HuggingFaceTB/SmolLM2-135M-Instruct --arch sn40 --n-chips 8
  openrdu plan ./llama --arch sn40 --n-chips 4,8 --batch-size 1,8,32
  openrdu plan ./llama --train --batch-size 8 --input-tokens 2048
  openrdu plan ./mixtral --arch sn40 --n-chips 8 --expert-parallel 8 --expert-load zipf:1
  openrdu plan ./llama --draft ./small-llama --draft-tokens 4 --acceptance 0.8
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openrdu.errors import Error
from openrdu.files import write_json, write_text
from openrdu.llm import options, plan_options, presenting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    plan_options.add_arguments(parser)


def _plans(args: argparse.Namespace, scratch: Path) -> Iterator[dict[str, Any]]:
    """A plan that fails has its settings and an `error`."""
    for planner in plan_options.planners(args, scratch):
        for chips in args.n_chips:
            try:
                yield planner(chips)
            except Error as error:
                keys = ("batch_size", "input_tokens", "output_tokens", "cache_tokens")
                settings = {key: value for key in keys if (value := getattr(planner.request, key))}
                yield {"n_chips": chips, **settings, "error": str(error)}


def run(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch:
        plans = list(_plans(args, Path(scratch)))
    if all("error" in plan for plan in plans):
        raise Error(plans[0]["error"])

    is_sweep = len(plans) > 1
    print(presenting.tabulate(plans) if is_sweep else presenting.describe(plans[0]))
    if is_sweep or args.chart:
        chart = args.chart or Path(str(args.output_folder or "out"), "plan.svg")
        write_text(chart, presenting.chart(args.model, plans))
        print(f"Drew latency against throughput in {chart}")
    if args.json:
        results = {"plans": plans} if is_sweep else plans[0]
        write_json(args.json, {"format_version": options.FORMAT_VERSION, **results})
