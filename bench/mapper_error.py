"""Prints how far the mapper's evaluator is from the simulator, and fails past the limits.

Each distinct section of each model counts once per chip. The models are compiled with
`--effort fast`, so that the simulator has had no say in what is measured.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import torch
from llama_sizes import LLAMAS

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

import zoo
from harness import Workspace

CHIPS = ("sn30", "sn40")
MEDIAN_LIMIT, TAIL_LIMIT = 0.05, 0.2
BERT_LARGE = {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
LLAMA_8B = LLAMAS["8b"]
MODELS = {
    "bert_base_4x128": lambda: zoo.bert(4, 128),
    "bert_large_16x512": lambda: zoo.bert(16, 512, num_hidden_layers=4, **BERT_LARGE),
    "gpt2_8x1024": lambda: zoo.decoder("gpt2", 8, 1024, n_layer=4),
    "llama_8b_1x2048": lambda: zoo.decoder("llama", 1, 2048, num_hidden_layers=4, **LLAMA_8B),
    "llama_8b_16x1": lambda: zoo.decoder("llama", 16, 1, num_hidden_layers=4, **LLAMA_8B),
    "resnet50_64": lambda: zoo.image_classifier("resnet", 64, 224),
    "vit_base_32": lambda: zoo.image_classifier("vit", 32, 224),
}


def errors_of(workspace: Workspace, model: Path, chip: str) -> list[float]:
    pef = workspace.compile(model, "--arch", chip, "--effort", "fast")
    expected = {section["name"]: section["expected_cycles"] for section in pef.summary["sections"]}
    return [
        abs(expected[section["name"]] * section["calls"] / section["execution_cycles"] - 1)
        for section in pef.run_timing().report["sections"]
    ]


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    errors = []
    for name, build in MODELS.items():
        with torch.device("meta"):
            module, inputs = build()
        inputs = tuple(x.bfloat16() if x.is_floating_point() else x for x in inputs)
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(Path(folder))
            model = workspace.export(module.to(torch.bfloat16), inputs)
            own = [error for chip in CHIPS for error in errors_of(workspace, model, chip)]
        print(f"{name:<20} median {statistics.median(own):6.1%}  worst {max(own):6.1%}", flush=True)
        errors += own
    median, tail = statistics.median(errors), statistics.quantiles(errors, n=20)[-1]
    print(f"{len(errors)} sections: median {median:.1%}, 95th percentile {tail:.1%}")
    return 0 if median <= MEDIAN_LIMIT and tail <= TAIL_LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
