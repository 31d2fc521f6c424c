"""Times `session.run` beside PyTorch's eager training step, and fails if a ratio is past its limit.

Both sides use SGD with momentum in FP32, on as many threads. The steps alternate, so that other
work on the computer slows both alike.
"""

import argparse
import copy
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples" / "apps" / "starters"))

import lenet
import logreg
from classifier import CLASSES, IMAGE_SHAPE, WithLoss
from sambaflow import samba

RATES = {"lr": 1e-3, "momentum": 0.9, "weight_decay": 1e-4}
# The limit of the ratio, and the steps to time.
CASES = {"logreg": (1.0, 1000), "lenet": (1.5, 100), "bert_base": (1.5, 3)}


class Bert(nn.Module):
    def __init__(self) -> None:
        import transformers

        super().__init__()
        self.bert = transformers.BertForSequenceClassification(transformers.BertConfig())

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.bert(tokens).logits
        return logits


def build(name: str) -> tuple[nn.Module, tuple[Tensor, Tensor]]:
    if name == "bert_base":
        return WithLoss(Bert()), (torch.randint(30000, (2, 128)), torch.randint(2, (2,)))
    app, size = (logreg, 1) if name == "logreg" else (lenet, 32)
    inputs = torch.randn(size, *IMAGE_SHAPE), torch.randint(CLASSES, (size,))
    return WithLoss(app.build(argparse.Namespace(norm="none"))), inputs


def measure(name: str, steps: int, folder: str) -> list[float]:
    """The median seconds of a simulated step and of an eager one."""
    model, inputs = build(name)
    twin = copy.deepcopy(model)
    optimizer, reference = (
        torch.optim.SGD(each.parameters(), RATES["lr"], RATES["momentum"], 0, RATES["weight_decay"])
        for each in (model, twin)
    )
    flags = {"output_folder": folder, "graphamp_preset": "mp0"}
    pef = samba.session.compile(model, inputs, optimizer, config_dict=flags)
    outputs = samba.utils.trace_graph(model, inputs, optimizer, pef=pef)

    def simulated() -> None:
        samba.session.run(inputs, outputs, RATES)

    def eager() -> None:
        reference.zero_grad()
        twin(*inputs)[0].backward()
        reference.step()

    times = [
        [timeit.timeit(step, number=1) for step in (simulated, eager)] for _ in range(steps + 1)
    ]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=CASES, help="default: all")
    within = True
    for name in parser.parse_args().model or CASES:
        limit, steps = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = measure(name, steps, folder)
        times = f"{1e3 * ours:.3f} ms against {1e3 * theirs:.3f} ms"
        print(f"{name}: {times}, ratio {ours / theirs:.2f} (limit {limit})", flush=True)
        within &= ours <= limit * theirs
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
