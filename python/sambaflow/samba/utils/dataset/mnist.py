"""MNIST and its look-alikes."""

import argparse
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

# Of MNIST's training pixels, scaled to [0, 1].
_MEAN = 0.1307
_DEVIATION = 0.3081


def _normalize(image: Any) -> Tensor:
    pixels = np.asarray(image, dtype=np.float32).reshape(-1)
    return torch.from_numpy((pixels / 255 - _MEAN) / _DEVIATION)


def dataset_transform(args: argparse.Namespace | Mapping[str, Any]) -> Callable[[Any], Tensor]:
    """A transform for torchvision's data sets, from an image to a flat, normalised tensor."""
    return _normalize
