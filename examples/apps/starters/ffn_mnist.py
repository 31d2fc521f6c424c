"""A feed-forward network on 28 x 28 images.

python ffn_mnist.py compile --pef-name ffn
python ffn_mnist.py run --pef out/ffn/ffn.pef
"""

import argparse
import itertools
import math

from torch import nn

import classifier


def add_model_args(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--widths", type=int, nargs="+", default=[256, 128], help="of the layers")
    parser.add_argument("--dropout", type=float, default=0.0, help="after each hidden layer")


def build(args: argparse.Namespace) -> nn.Module:
    network = nn.Sequential(nn.Flatten())
    for inputs, outputs in itertools.pairwise([math.prod(classifier.IMAGE_SHAPE), *args.widths]):
        network.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(args.dropout)])
    return network.append(nn.Linear(args.widths[-1], classifier.CLASSES))


if __name__ == "__main__":
    classifier.main(build, add_model_args)
