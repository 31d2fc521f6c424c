"""Error against predicted time for each preset, on pretrained models from the Hugging Face hub.

Prints the table of docs/precision.md. It fails if mp1 is less accurate than torch.autocast, if a
BF16 step costs this computer over 1.3 times an FP32 one, or if `auto` breaks a promise.
"""

import argparse
import os
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import sklearn.datasets
import torch
import transformers
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

from harness import Pef, Workspace, read_json, run_eager
from zoo import Plain

PRESETS = ("mp0", "mp1", "mp2", "mp3", "mp4", "legacy")
TOKENS = 128
TIMED_STEPS = 20
HOST_RATIO_LIMIT = 1.3
SEARCH_SECONDS_LIMIT = 120

# A model, its calibration inputs and inputs that the search does not see.
Case = tuple[nn.Module, list[Tensor], list[Tensor]]


class CentredLogits(nn.Module):
    """Softmax ignores a shift of all logits, but one token's shift would be most of their error."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.model(tokens).logits.float()
        return logits - logits.mean(-1, keepdim=True)


def language_model(name: str, load: Callable[[str], nn.Module]) -> Case:
    """The text is two passages of this project's licence."""
    text = (Path(__file__).resolve().parent.parent / "LICENSE").read_text(encoding="utf-8")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    seen, unseen = (
        tokenizer(" ".join(words), truncation=True, max_length=TOKENS, return_tensors="pt")
        for words in (text.split()[100:400], text.split()[700:1000])
    )
    return load(name).eval(), [seen["input_ids"]], [unseen["input_ids"]]


def resnet() -> Case:
    """The pictures are the two photographs that come with scikit-learn."""
    name = "microsoft/resnet-50"
    prepare = transformers.AutoImageProcessor.from_pretrained(name)
    seen, unseen = (
        prepare(torch.tensor(image).permute(2, 0, 1), return_tensors="pt")["pixel_values"]
        for image in sklearn.datasets.load_sample_images().images
    )
    return Plain(transformers.ResNetForImageClassification.from_pretrained(name)), [seen], [unseen]


CASES: dict[str, Callable[[], Case]] = {
    "BERT-base": lambda: language_model(
        "google-bert/bert-base-uncased",
        lambda name: Plain(transformers.BertModel.from_pretrained(name)),
    ),
    "GPT-2": lambda: language_model("openai-community/gpt2", CentredLogits),
    "ResNet-50": resnet,
}


def largest_error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    return max(
        float((got.double() - want).norm() / want.double().norm())
        for got, want in zip(actual, expected, strict=True)
    )


@dataclass(frozen=True)
class Point:
    error: float
    seconds: float
    host_seconds: float

    def __str__(self) -> str:
        return f"{self.error:.1e}, {self.seconds * 1e3:.2f} ms"


def measure(pef: Pef, inputs: Sequence[Tensor], expected: Sequence[Tensor]) -> Point:
    """A step's cost is the processor time of one thread, which other programs disturb least."""
    clock = [os.times().children_user]
    for steps in (1, 1 + TIMED_STEPS):
        result = pef.run(inputs, "-n", steps, "--threads", 1)
        clock.append(os.times().children_user)
    pef.path.unlink()
    host_seconds = ((clock[2] - clock[1]) - (clock[1] - clock[0])) / TIMED_STEPS
    return Point(largest_error(result.outputs, expected), result.report["seconds"], host_seconds)


def study(case: Case, workspace: Workspace) -> tuple[dict[str, str], list[str]]:
    """One column of the table, and the promises that were broken."""
    module, inputs, unseen = case
    model, expected = workspace.export(module, inputs), run_eager(module, inputs)
    points = {}
    for preset in PRESETS:
        pef = workspace.compile(model, "--graphamp-preset", preset)
        points[preset] = measure(pef, inputs, expected)
    with torch.autocast("cpu", torch.bfloat16):
        autocast_error = largest_error(run_eager(module, inputs), expected)

    budget = points["mp1"].error / 2
    start = timeit.default_timer()
    pef = workspace.compile(
        model,
        *("--graphamp-preset", "auto", "--error-budget", budget),
        *("--calibration-inputs", pef.write_inputs(inputs)),
        *("--validation-inputs", pef.write_inputs(unseen)),
    )
    search_seconds = timeit.default_timer() - start
    unseen_error = read_json(pef.path.with_suffix(".precision.json"))["unseen_error"]
    auto = measure(pef, inputs, expected)
    host_ratio = max(points[p].host_seconds for p in ("mp1", "mp4")) / points["mp0"].host_seconds

    column = {f"`{preset}`": str(point) for preset, point in points.items()} | {
        "`auto`, with half of `mp1`'s error as its budget": str(auto),
        "`auto`: error on unseen inputs": f"{unseen_error:.1e}",
        "`torch.autocast` in BF16: error": f"{autocast_error:.1e}",
        "Host: time of the search": f"{search_seconds:.0f} s",
        "Host: the slower of an `mp1` and an `mp4` step, over `mp0`": f"{host_ratio:.2f}",
    }
    promises = {
        "mp1 is as accurate as autocast": points["mp1"].error <= autocast_error,
        "BF16 is cheap to simulate": host_ratio <= HOST_RATIO_LIMIT,
        # The search measures against the simulator's FP32, which is not quite PyTorch's.
        "auto holds its budget": auto.error <= budget + points["mp0"].error,
        "auto is the fastest": all(
            auto.seconds <= point.seconds for point in points.values() if point.error <= budget
        ),
        "auto is quick": search_seconds <= SEARCH_SECONDS_LIMIT,
    }
    return column, [promise for promise, kept in promises.items() if not kept]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=CASES, help="default: all")
    columns, broken = {}, []
    for name in parser.parse_args().model or CASES:
        with tempfile.TemporaryDirectory() as folder:
            columns[name], promises = study(CASES[name](), Workspace(Path(folder)))
        broken += [f"{name}: it is not true that {promise}" for promise in promises]

    print("| Error, predicted time |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(column[row] for column in columns.values()), "|")
    for line in broken:
        print(line, file=sys.stderr)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
