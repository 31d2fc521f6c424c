"""From a module to a PEF, by way of `torch.export`."""

import json
import tempfile
import traceback
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from openrdu.compiler import compile_file
from openrdu.errors import Error

_LIBRARIES = (
    Path(torch.__file__).parent,
    Path(__file__).parent,
    Path(__file__).parents[1] / "sambaflow",
)


def _users_line(error: BaseException) -> str:
    """The innermost frame outside PyTorch and these packages."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if not any(path.is_relative_to(library) for library in _LIBRARIES):
            code = f" `{frame.line}`:" if frame.line else ""
            return f"{frame.filename}:{frame.lineno}:{code} "
    return ""


def tensors_in(tree: object) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def export(
    module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> ExportedProgram:
    """Traces the module at the sizes of these inputs."""
    on_meta = any(parameter.is_meta for parameter in module.parameters())

    def stand_in(tensor: Tensor) -> Tensor:
        # A tensor that is given twice would be traced as one input.
        plain = tensor.as_subclass(Tensor).detach()
        return plain.to("meta") if on_meta else plain.clone(memory_format=torch.contiguous_format)

    args, kwargs = pytree.tree_map_only(Tensor, stand_in, (tuple(args), dict(kwargs or {})))
    try:
        return torch.export.export(module, tuple(args), kwargs, strict=False)
    except GuardOnDataDependentSymNode as error:
        raise Error(
            f"{_users_line(error)}control flow or a size depends on the values in a tensor, but an "
            "RDU runs a fixed graph; compute both cases and choose with torch.where"
        ) from None


def compile_exported(
    exported: ExportedProgram | Mapping[str, ExportedProgram],
    flags: Mapping[str, object],
    documents: Mapping[str, object] | None = None,
    words: Sequence[str] = (),
    **listeners: Any,
) -> Path:
    """Like `compile_file`. `documents` maps flags that take a JSON file to its contents.

    Several programs, by name, become the graphs of one PEF.
    """
    with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch, warnings.catch_warnings():
        # About a transposed weight, whose whole storage is saved all the same.
        warnings.filterwarnings("ignore", "No complete tensor found")
        model = Path(scratch, "model.pt2")
        words = list(words)
        graphs = exported if isinstance(exported, Mapping) else {}
        if isinstance(exported, ExportedProgram):
            torch.export.save(exported, model)
        for number, (name, program) in enumerate(graphs.items()):
            torch.export.save(program, path := model.with_stem(f"graph{number}"))
            words.append(f"--graph={name}={path}")
        for flag, document in (documents or {}).items():
            path = Path(scratch, f"{flag.lstrip('-')}.json")
            path.write_text(json.dumps(document, default=str), encoding="utf-8")
            words.append(f"{flag}={path}")
        try:
            return compile_file(None if graphs else model, flags, words, **listeners)
        except Error as error:
            raise Error(str(error).replace(f"{model}: ", "")) from None
