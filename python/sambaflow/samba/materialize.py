"""The way back from lazy parameters."""

import contextlib
from collections.abc import Iterator

from torch import nn

from sambaflow.samba import _values


@contextlib.contextmanager
def materialize(model: nn.Module) -> Iterator[nn.Module]:
    """Makes the values of all the model's lazy parameters, which keep them after the context."""
    for parameter in model.parameters():
        _values.materialize(parameter)
    yield model
