"""Logistic regression on 28 x 28 images.

python logreg.py compile --pef-name logreg
python logreg.py run --pef out/logreg/logreg.pef
"""

import argparse
import math

from torch import nn

import classifier


def build(_args: argparse.Namespace) -> nn.Module:
    pixels = math.prod(classifier.IMAGE_SHAPE)
    return nn.Sequential(nn.Flatten(), nn.Linear(pixels, classifier.CLASSES))


if __name__ == "__main__":
    classifier.main(build)
