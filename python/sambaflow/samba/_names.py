"""How the vendor names the tensors of a model."""

from torch import nn


def sn_name_of(model: nn.Module, path: str, prefix: str | None = None) -> str:
    """The vendor's name for the parameter or buffer whose `state_dict` name is `path`."""
    return "__".join(filter(None, [prefix, type(model).__name__.lower(), *path.split(".")]))
