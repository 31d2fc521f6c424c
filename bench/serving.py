"""Measures `openrdu serve-sim` on a trace such as Azure's conversations, and fails past a limit.

The trace is github.com/Azure/AzurePublicDataset's data/AzureLLMInferenceTrace_conv.csv (CC-BY-4.0).
"""

import argparse
import json
import math
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import transformers
from llama_sizes import LLAMAS
from measuring import cost_of, processor_seconds, timed

from openrdu.commands import serve_sim
from openrdu.flags import Parser
from openrdu.serving.service import Job, Service
from openrdu.serving.traces import read_trace

Figure = tuple[str, float, float]
"""What it is, its value, and the most that it may be."""

PUBLISHED_SWITCH_MS = 13


class Bench:
    def __init__(self, trace: Path, folder: Path) -> None:
        self.trace, self.folder = trace, folder
        self.trace_flag = shlex.quote(f"--trace={trace}")
        for name, sizes in LLAMAS.items():
            config = transformers.LlamaConfig(max_position_embeddings=131072, **sizes)
            config.save_pretrained(folder / name)

    def command(self, model: str, flags: str) -> list[str]:
        words = ["serve-sim", str(self.folder / model), "--arch=sn40", *shlex.split(flags)]
        return [sys.executable, "-m", "openrdu", *words, f"--json={self.folder / 'served.json'}"]

    def serve(self, model: str, flags: str) -> Any:
        subprocess.run(self.command(model, flags), check=True)
        return json.loads((self.folder / "served.json").read_bytes())

    def whole(self) -> Iterator[Figure]:
        command = self.command("70b", f"--n-chips=8 {self.trace_flag}")
        cost, seconds = timed(lambda: cost_of(*command), processor_seconds)
        yield "the trace on Llama 70B, processor seconds", seconds, 60
        duration = json.loads((self.folder / "served.json").read_bytes())["duration"]
        yield "simulated seconds for each of those", duration / seconds, math.inf
        yield "the peak of memory, GB", cost.peak_bytes / 1e9, 2

    def tenfold(self) -> Iterator[Figure]:
        parser = Parser()
        serve_sim.add_arguments(parser)
        args = parser.parse_args([str(self.folder / "70b"), "--arch=sn40"])
        job = Job(args, read_trace(self.trace), self.folder)
        server, span = Service(job, 8).server, job.requests[-1].arrival
        server.replay(job.policy)
        seconds = []
        for times in (1, 10):
            many = [
                r._replace(arrival=r.arrival + n * span) for n in range(times) for r in job.requests
            ]
            runs = (
                timed(partial(server.replay, job.policy, many), processor_seconds) for _ in range(4)
            )
            seconds.append(min(each for _, each in runs))
        yield "the replay alone, seconds", seconds[0], math.inf
        yield "ten times the requests, over that", seconds[1] / seconds[0], 11

    def exact(self) -> Iterator[Figure]:
        flags = "--num-prompts=200 --request-rate=8 --input-tokens=200:260 --output-tokens=20:100"
        quick, exact = (self.serve("8b", flags + more) for more in ("", " --exact"))
        for key in ("duration", "mean_ttft_ms", "mean_tpot_ms", "mean_e2el_ms", "p99_e2el_ms"):
            yield f"{key}, interpolated against exact, %", 100 * abs(quick[key] / exact[key] - 1), 2

    def fewest(self) -> Iterator[Figure]:
        flags = f"{self.trace_flag} --ttft-ms=1000 --tpot-ms=25 --fewest-chips"
        yield "the search, seconds", timed(lambda: self.serve("70b", flags))[1], 300

    def switch(self) -> Iterator[Figure]:
        served = self.serve("7b", "--n-chips=8 --copies=150 --request-rate=1 --num-prompts=100")
        error = 100 * abs(served["mean_switch_ms"] / PUBLISHED_SWITCH_MS - 1)
        yield "switching a 7B model, against the published time, %", error, 35


def main() -> int:
    checks = ["whole", "tenfold", "exact", "fewest", "switch"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--only", choices=checks, action="append")
    options = parser.parse_args()
    has_failed = False
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.trace, Path(folder))
        for check in options.only or checks:
            for what, value, most in getattr(bench, check)():
                limit = f" (at most {most})" if math.isfinite(most) else ""
                print(f"{what}: {value:.3g}{limit}", flush=True)
                has_failed |= value > most
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
