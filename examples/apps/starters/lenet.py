"""LeNet-5 on 28 x 28 images, with ReLU and max pooling.

python lenet.py compile --pef-name lenet
python lenet.py run --pef out/lenet/lenet.pef
"""

import argparse
from collections.abc import Callable

from torch import nn

import classifier

# From the channels and the side of a feature map.
NORMS: dict[str, Callable[[int, int], nn.Module]] = {
    "none": lambda _channels, _side: nn.Identity(),
    "batch": lambda channels, _side: nn.BatchNorm2d(channels),
    "layer": lambda channels, side: nn.LayerNorm([channels, side, side]),
}


def add_model_args(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--norm", choices=NORMS, default="none", help="after each convolution")


def build(args: argparse.Namespace) -> nn.Module:
    norm, has_bias = NORMS[args.norm], args.norm == "none"
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2, bias=has_bias), norm(6, 28), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5, bias=has_bias), norm(16, 10), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(16 * 5 * 5, 120), nn.ReLU()),
        *(nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, classifier.CLASSES)),
    )


if __name__ == "__main__":
    classifier.main(build, add_model_args)
