"""An app's own metadata in a PEF."""

import argparse
from typing import Any

from torch import nn


def get_pefmeta(args: argparse.Namespace, model: nn.Module) -> dict[str, Any]:
    """For `session.compile(pef_metadata=...)`: the model's class and size, and the batch size.

    The other arguments are left out, since they may hold paths or access tokens.
    """
    return {
        "model": type(model).__name__,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "batch_size": getattr(args, "batch_size", None),
    }
