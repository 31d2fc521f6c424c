"""An app's own metadata in a PEF."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from openrdu import Error
from openrdu.compiler import read_metadata
from openrdu.errors import hint
from openrdu.files import PathLike


class _MissingKey(Error, ValueError):
    """Apps catch `ValueError`."""


@dataclass(frozen=True)
class PefInfoStruct:
    """A key's value under the vendor's mock runtime. OpenRDU ignores it, and reads the PEF."""

    mock_value: Any = None


def get_pefmeta(args: argparse.Namespace, model: nn.Module) -> dict[str, Any]:
    """For `session.compile(pef_metadata=...)`: the model's class and size, and the batch size.

    The other arguments are left out, since they may hold paths or access tokens.
    """
    return get_pefmeta_dict({"batch_size": getattr(args, "batch_size", None)}, model)


def get_pefmeta_dict(values: Mapping[str, Any], model: nn.Module) -> dict[str, Any]:
    """The model's class and size, and all of `values`, which anyone with the PEF can read."""
    size = sum(parameter.numel() for parameter in model.parameters())
    return {"model": type(model).__name__, "parameters": size, **values}


def get_pef_info(pef: PathLike, keys: Mapping[str, PefInfoStruct]) -> dict[str, Any]:
    """The entries of the PEF's `pef_metadata` that `keys` names. `ValueError` if one is absent."""
    if not pef:
        raise Error("no PEF is named; run the app's `compile`, then give its result as `pef`")
    stored = read_metadata(pef)
    for part in ("app", "pef"):
        stored = stored.get(part) if isinstance(stored, dict) else None
    stored = stored if isinstance(stored, dict) else {}
    for key in keys.keys() - stored.keys():
        raise _MissingKey(f"the metadata of {pef} has no {key!r}{hint(key, stored)}")
    return {key: stored[key] for key in keys}
