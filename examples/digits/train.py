"""Trains the demo's classifier, and saves it with a batch of inputs and PyTorch's outputs.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository: 1797 images of 8 by 8 pixels.
"""

import argparse
import re
from pathlib import Path

import torch
from safetensors.torch import save_file
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional

HELD_OUT_IMAGES = 360
EXPORTED_BATCH = 64


class DigitClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, kernel_size=3, padding=1)
        self.conv2 = nn.Conv2d(16, 32, kernel_size=3, padding=1)
        self.hidden = nn.Linear(32 * 4 * 4, 32)
        self.classes = nn.Linear(32, 10)

    def forward(self, images: Tensor) -> Tensor:
        x = functional.relu(self.conv1(images))
        x = functional.relu(self.conv2(x))
        x = functional.max_pool2d(x, 2)
        x = functional.relu(self.hidden(x.flatten(1)))
        return functional.log_softmax(self.classes(x), dim=1)


def load_shuffled_digits() -> tuple[Tensor, Tensor]:
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    order = torch.randperm(len(images))
    return images[order], torch.tensor(digits.target)[order]


def train(model: nn.Module, images: Tensor, labels: Tensor, epochs: int = 20) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(64):
            optimizer.zero_grad()
            functional.nll_loss(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    optimizer.zero_grad()
    model.eval()


def shorten_paths(program: torch.export.ExportedProgram) -> None:
    """Stack traces name folders of the exporting machine, which a published file should not."""

    def shorten(match: re.Match[str]) -> str:
        _, package, inside = match[1].rpartition("/torch/")
        path = f"torch/{inside}" if package else Path(inside).name
        return f'File "{path}"'

    for node in program.graph.nodes:
        if trace := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = re.sub(r'File "([^"]*)"', shorten, trace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output-folder", type=Path, default=Path(__file__).parent)
    folder = parser.parse_args().output_folder
    folder.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    images, labels = load_shuffled_digits()
    model = DigitClassifier()
    train(model, images[HELD_OUT_IMAGES:], labels[HELD_OUT_IMAGES:])

    batch = images[:EXPORTED_BATCH].clone()
    with torch.no_grad():
        guesses = model(images[:HELD_OUT_IMAGES]).argmax(dim=1)
        expected = model(batch)
    correct = int((guesses == labels[:HELD_OUT_IMAGES]).sum())
    print(f"{correct} of {HELD_OUT_IMAGES} held-out images are classified correctly")

    program = torch.export.export(model, (batch,))
    shorten_paths(program)
    torch.export.save(program, folder / "digits.pt2")
    save_file({"images": batch}, folder / "inputs.safetensors")
    save_file({"output": expected}, folder / "expected.safetensors")


if __name__ == "__main__":
    main()
