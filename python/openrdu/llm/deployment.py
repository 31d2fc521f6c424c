"""A compiled language model on the simulator: its tokens, and its predicted time."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from openrdu import _native
from openrdu.compiler import compile_file
from openrdu.llm.cache import BLOCK_TABLE
from openrdu.llm.exporting import Export, Request
from openrdu.llm.spending import Spent, answer_figures
from openrdu.llm.stepping import Steps
from openrdu.program import Program

_CACHE_STEP = 64


def main_bound(report: dict[str, Any]) -> str:
    return _native.main_bound(json.dumps(report))


def _percent_of_peak(report: dict[str, Any], amount: str) -> float:
    return float(100 * report[amount] / report["seconds"] / report[f"peak_{amount}_per_second"])


def _ddr_bytes(report: dict[str, Any]) -> int:
    chips = report["chips"] // len(report["pipeline_stages"])
    fetched = sum(each["bytes"] for each in report["transfers"] if each["name"] == "prefetch")
    return int(chips * fetched + sum(sum(each["ddr"].values()) for each in report["sections"]))


def _percent_waiting(report: dict[str, Any]) -> float:
    """The share of a step that a chip waits between launches, on average over the chips."""
    stages = report["pipeline_stages"]
    busy = sum(stage["busy_cycles"] for stage in stages) / len(stages)
    return float(100 - 100 * busy / report["cycles"])


def _describe_phases(reports: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    return {
        "expected_error": next(iter(reports.values()))["expected_error"],
        "bound_by": {name: main_bound(report) for name, report in reports.items()},
        "phases": {
            name: {
                "seconds": report["seconds"],
                "joules": report["joules"],
                "launches": len(report["launches"]),
                "flops": report["flops"],
                "offchip_bytes": report["offchip_bytes"],
                "flops_percent": _percent_of_peak(report, "flops"),
                "bandwidth_percent": _percent_of_peak(report, "offchip_bytes"),
                "waiting_percent": _percent_waiting(report),
                "ddr_bytes": _ddr_bytes(report),
            }
            for name, report in reports.items()
        },
    }


class Deployment(Steps):
    """Compiles what `exporting.export` wrote into one PEF, and loads it."""

    def __init__(
        self, export: Export, request: Request, flags: Mapping[str, object], timing_only: bool
    ) -> None:
        super().__init__(request, export.forms)
        own: dict[str, object] = {"optimizer": "adamw"}
        if request.output_tokens:
            dims = "1@0" if request.own_lengths else "1"
            own = {"extent": list({f"{f.name}={f.buffers}:{dims}": None for f in self.forms})}
        pef = compile_file(None, {**own, **flags, "graph": export.files})
        self.summary = json.loads(pef.with_suffix(".compile.json").read_bytes())
        self.program = Program(pef, timing_only=timing_only)
        self._prefills: dict[int, dict[str, Any]] = {}

    def prefill(self, prompts: Tensor, sequence: int = 0) -> Tensor:
        logits = super().prefill(prompts, sequence)
        # Now, since the next prompt of this length would replace the record of its routing.
        if sequence not in self._prefills:
            self._prefills[sequence] = self.report(self.request.prefill_graph(prompts.shape[1]))
        return logits

    def _run(self, graph: str, inputs: dict[str, Tensor], cached: Sequence[int] | None) -> Tensor:
        # The host plans a step anew for each extent, and the model masks what lies past its own.
        self._use_cache(cached, _CACHE_STEP)
        self.program.run([inputs[each.name] for each in self.program.inputs(graph)], graph=graph)
        return self.program.output(0, graph)

    def _write_block_table(self, table: Tensor) -> None:
        self.program.write(BLOCK_TABLE, table)

    def _use_cache(self, cached: Sequence[int] | None, step: int = 1) -> None:
        for form in self.forms:
            if most := self.summary["extents"].get(form.name):
                extents = [form.extent(tokens) for tokens in cached] if cached else [most]
                unit = -(-step // (form.block or 1))
                self.program.session.set_extent(
                    form.name, [min(each + -each % unit, most) for each in extents]
                )

    def report(self, graph: str, cached: Sequence[int] | None = None) -> dict[str, Any]:
        """The run report of one step. `cached` counts each sequence's tokens in the cache."""
        self._use_cache(cached)
        return self.program.report(graph=graph)

    def during_answer(
        self, graph: str, lengths: Sequence[int], output_tokens: int
    ) -> tuple[Spent, dict[str, Any]]:
        """The mean step, and the report of the middle one.

        Time grows smoothly with the cache, so Simpson's rule gives the mean.
        """
        most = max(0, output_tokens - 2)
        first, middle, last = (
            self.report(graph, [length + added for length in lengths])
            for added in (0, most // 2, most)
        )
        return 1 / 6 * (Spent.of(first) + 4 * Spent.of(middle) + Spent.of(last)), middle

    def predict(self, output_tokens: int, lengths: Sequence[int] = ()) -> dict[str, Any]:
        """The figures that `plan` prints, for a training step or for answers of this length.

        `lengths` are those of the prompts, if not the request's.
        """
        lengths = lengths or [self.request.input_tokens]
        is_read_whole = any(
            form.name not in self.summary["extents"]
            and form.extent(min(lengths)) < form.extent(form.slots - 1)
            for form in self.forms
        )
        cache_bytes = self.summary["state_bytes_per_chip"] if output_tokens else 0
        return {
            "times": "predicted",
            "arch": self.program.arch,
            "n_chips": self.summary["chips"] + self.summary["idle_chips"],
            "idle_chips": self.summary["idle_chips"],
            "pipeline_stages": self.summary["pipeline_stages"],
            "batch_size": self.request.batch_size,
            "input_tokens": max(lengths),
            "overstated": ["the times, since each step reads the cache's unused part"]
            if is_read_whole
            else [],
            "weight_bytes_per_chip": self.summary["weight_bytes_per_chip"] - cache_bytes,
            **(
                {"cache_bytes_per_chip": cache_bytes, **self._time_answer(lengths, output_tokens)}
                if output_tokens
                else self._time_training()
            ),
        }

    def forget_prompts(self) -> None:
        self._prefills.clear()

    def prefills(self, lengths: Sequence[int]) -> list[dict[str, Any]]:
        return [
            self._prefills.get(sequence) or self.report(self.request.prefill_graph(length))
            for sequence, length in enumerate(lengths)
        ]

    def _time_answer(self, lengths: Sequence[int], output_tokens: int) -> dict[str, Any]:
        prefills = self.prefills(lengths)
        prompts = sum(map(Spent.of, prefills), Spent())
        step, middle = self.during_answer("decode", lengths, output_tokens)
        return {
            "output_tokens": output_tokens,
            **({"prompt_seconds": [each["seconds"] for each in prefills]} if lengths[1:] else {}),
            **answer_figures(prompts, step, self.request.batch_size, output_tokens),
            **_describe_phases(
                {"prefill": prefills[lengths.index(max(lengths))], "decode": middle}
            ),
        }

    def _time_training(self) -> dict[str, Any]:
        step = self.program.report()
        return {
            "seconds_per_step": step["seconds"],
            "joules": step["joules"],
            "energy": step["energy"],
            "tokens_per_second": self.request.batch_size * self.request.tokens / step["seconds"],
            "memory": self.summary["memory"],
            **_describe_phases({"step": step}),
        }
