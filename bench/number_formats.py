"""Error against predicted time for each number format, on a pretrained language model.

Prints the table of docs/number-formats.md. It fails if a step in a narrow format costs this
computer over 1.3 times an FP32 one.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

from precision import HOST_RATIO_LIMIT, language_model, largest_error

from harness import Pef, Result, Workspace, run_eager

BF16 = "--graphamp-preset mp1"
FORMATS = {
    "FP32": "",
    "BF16": BF16,
    "`int8`": f"{BF16} --weight-type int8",
    "`fp8`": f"{BF16} --weight-type fp8",
    "`int4`": f"{BF16} --weight-type int4",
    "`int4`, in groups of 32": f"{BF16} --weight-type int4 --group-size 32",
    "`mxfp4`": f"{BF16} --weight-type mxfp4",
    "`int8`, with activations": f"{BF16} --weight-type int8 --activation-type int8",
    "`fp8`, with activations": f"{BF16} --weight-type fp8 --activation-type fp8",
}
TIMED_STEPS = 9
TURNS = 3


def run_beside(pef: Pef, baseline: Pef, tokens: torch.Tensor) -> tuple[Result, float]:
    """A run, and its host time over the baseline's. They take turns, as memory speed drifts."""
    ratios = []
    for _ in range(TURNS):
        runs = [each.run([tokens], "-n", TIMED_STEPS, "--threads", 1) for each in (pef, baseline)]
        own, wide = (statistics.median(run.report["host_seconds"]) for run in runs)
        ratios.append(own / wide)
    return runs[0], statistics.median(ratios)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--arch", default="sn40")
    options = parser.parse_args()
    load = transformers.AutoModelForCausalLM.from_pretrained
    module, (ids,), _ = language_model(
        options.model, lambda name: load(name, use_cache=False, dtype="float32")
    )
    (exact,) = run_eager(module, [ids])
    print("| Format | Error | Same next token | One token | The passage | Host, over FP32 |")
    print("|---" * 6 + "|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        inputs = [ids[:, :1], ids]
        models = [workspace.export(module, [each]) for each in inputs]
        baselines = [workspace.compile(model, "--arch", options.arch) for model in models]
        for name, flags in FORMATS.items():
            runs, ratios = [], []
            for model, tokens, baseline in zip(models, inputs, baselines, strict=True):
                pef = workspace.compile(model, "--arch", options.arch, *flags.split())
                run, ratio = run_beside(pef, baseline, tokens)
                runs.append(run)
                ratios.append(ratio)
                pef.path.unlink()
            worst = max(worst, *ratios)
            (logits,) = runs[-1].outputs
            cells = [
                name,
                f"{largest_error([logits], [exact]):.1e}",
                f"{(logits.argmax(-1) == exact.argmax(-1)).float().mean():.0%}",
                *(f"{run.report['seconds'] * 1e6:.0f} µs" for run in runs),
                ", ".join(f"{ratio:.2f}" for ratio in ratios),
            ]
            print("|", " | ".join(cells), "|", flush=True)
    return int(worst > HOST_RATIO_LIMIT)


if __name__ == "__main__":
    sys.exit(main())
