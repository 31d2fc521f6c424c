"""From a module to a PEF, by way of `torch.export`."""

import contextlib
import functools
import inspect
import json
import mmap
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from openrdu import own_gradients
from openrdu.compiler import compile_file
from openrdu.errors import Error
from openrdu.memory import expanded_dims

_LIBRARIES = (
    Path(torch.__file__).parent,
    Path(__file__).parent,
    Path(__file__).parents[1] / "sambaflow",
)
# Python has the name only from 3.13 on.
_MAP_NORESERVE = 0x4000
_saving = threading.Lock()


@functools.cache
def is_library_file(file: str) -> bool:
    """Whether the file belongs to PyTorch, `openrdu` or `sambaflow`."""
    return any(Path(file).is_relative_to(library) for library in _LIBRARIES)


def _users_line(error: BaseException) -> str:
    """The innermost frame outside PyTorch and these packages."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not is_library_file(frame.filename):
            code = f" `{frame.line}`:" if frame.line else ""
            return f"{frame.filename}:{frame.lineno}:{code} "
    return ""


def tensors_in(tree: object) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def as_call(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and keywords of a model's call, from one tensor, a sequence or a dict."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def calls_in(module: fx.GraphModule) -> Iterator[fx.Node]:
    """The operators of an exported graph in order, with those inside blocks such as `cond`."""
    for node in module.graph.nodes:
        if node.op == "get_attr":
            yield from calls_in(getattr(module, node.target))
        elif node.op == "call_function":
            yield node


def _stand_in(tensor: Tensor, training: bool) -> Tensor:
    """A copy with the same strides. A tensor that is given twice would be traced as one input."""
    plain = tensor.as_subclass(Tensor).detach().resolve_conj().resolve_neg()
    if expanded_dims(plain) or not plain.numel():
        plain = plain.contiguous()
    copy = torch.empty_strided(plain.shape, plain.stride(), dtype=plain.dtype, device=plain.device)
    return copy.copy_(plain).requires_grad_(training and tensor.requires_grad)


def _twin_of(tensor: Tensor, content: Tensor, twins: dict[Tensor, Tensor]) -> Tensor:
    """`content`, as a parameter if `tensor` is one. Tied tensors get the first one's twin."""
    if isinstance(tensor, nn.Parameter):
        content = nn.Parameter(content, tensor.requires_grad)
    return twins.setdefault(tensor, content)


@contextlib.contextmanager
def replacing_tensors(module: nn.Module, replace: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """For a while, the module holds what `replace` gives for each tensor. Tied ones stay tied."""
    twins: dict[Tensor, Tensor] = {}
    with contextlib.ExitStack() as undo:
        for part in module.modules():
            holders: list[dict[str, Any]] = [part._parameters, part._buffers, vars(part)]
            for holder in holders:
                for name, value in list(holder.items()):
                    if isinstance(value, Tensor) and (content := replace(value)) is not value:
                        holder[name] = _twin_of(value, content, twins)
                        undo.callback(holder.__setitem__, name, value)
        yield


class _Blanks:
    """Stand-ins on the CPU for meta tensors, which then mix with what a model makes there.

    The trace is thus that of the model with its values. Blanks share memory that nothing touches.
    """

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 1)
        self._blanks: dict[Tensor, Tensor] = {}
        self._originals: dict[torch.UntypedStorage, Tensor] = {}

    def on_cpu(self, tensor: Tensor) -> Tensor:
        if tensor.is_meta and tensor not in self._blanks:
            size = max(tensor.untyped_storage().nbytes(), 1)
            if size > len(self._memory):
                self._memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE)
            storage = torch.frombuffer(
                self._memory, dtype=torch.uint8, count=size
            ).untyped_storage()
            blank = torch.empty(0, dtype=tensor.dtype, device="cpu")
            blank.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
            self._blanks[tensor] = blank.requires_grad_(tensor.requires_grad)
            self._originals[storage] = tensor
        return self._blanks.get(tensor, tensor)

    def restore(self, exported: ExportedProgram) -> None:
        """Gives the program the meta tensors, so that no blank is saved as if it were a value."""

        def original(tensor: Tensor) -> Tensor:
            is_dense = tensor.layout == torch.strided
            return self._originals.get(tensor.untyped_storage(), tensor) if is_dense else tensor

        holders: list[dict[str, Any]] = [exported.state_dict, exported.constants]
        for holder in holders:
            holder.update(pytree.tree_map_only(Tensor, original, dict(holder)))
        exported.example_inputs = pytree.tree_map_only(Tensor, original, exported.example_inputs)


def _resolve_lazy_bits(exported: ExportedProgram) -> None:
    """`conj()` and its imaginary part only mark a tensor, and a file holds the unmarked memory."""
    twins: dict[Tensor, Tensor] = {}
    holders: list[dict[str, Any]] = [exported.state_dict, exported.constants]
    for holder in holders:
        for name, value in holder.items():
            if isinstance(value, Tensor) and (value.is_conj() or value.is_neg()):
                holder[name] = _twin_of(value, value.detach().resolve_conj().resolve_neg(), twins)


def _true_signature(
    module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> contextlib.AbstractContextManager[object]:
    """A decorator may take more than the `forward` whose signature it shows to the exporter."""
    forward = module.forward

    def without_signature(*values: object, **keywords: object) -> object:
        return forward(*values, **keywords)

    try:
        if hasattr(forward, "__wrapped__"):
            inspect.signature(forward).bind(*args, **kwargs)
    except TypeError:
        return mock.patch.object(module, "forward", without_signature)
    return contextlib.nullcontext()


def asks_for_training(flags: Mapping[str, object]) -> bool:
    """Whether `sn-compile` differentiates the model under these flags."""
    has_optimizer = flags.get("optimizer") or flags.get("training_config")
    return bool(has_optimizer) and not flags.get("inference")


def export(
    module: nn.Module,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    training: bool = False,
) -> ExportedProgram:
    """Traces the module at the sizes and strides of these inputs.

    For `training`, the trace also holds the module's custom backward functions and gradient hooks.
    """
    blanks = _Blanks()
    args, kwargs = pytree.tree_map_only(
        Tensor, lambda x: blanks.on_cpu(_stand_in(x, training)), (tuple(args), dict(kwargs or {}))
    )
    try:
        with contextlib.ExitStack() as contexts:
            if training:
                contexts.enter_context(own_gradients.recording(module))
            contexts.enter_context(replacing_tensors(module, blanks.on_cpu))
            contexts.enter_context(_true_signature(module, args, kwargs))
            exported = torch.export.export(module, tuple(args), kwargs, strict=False)
    except GuardOnDataDependentSymNode as error:
        raise Error(
            f"{_users_line(error)}control flow or a size depends on the values in a tensor, but an "
            "RDU runs a fixed graph; compute both cases and choose with torch.where"
        ) from None
    blanks.restore(exported)
    if any(map(is_traceable_wrapper_subclass, exported.state_dict.values())):
        # Such as torchao's weights. This puts their codes and scales in their place.
        exported = exported.run_decompositions({})
    _resolve_lazy_bits(exported)
    # The compiler then need not look for a backward that the exporter has dropped.
    exported.graph_module.meta["custom"] = {"traced_by": "openrdu"}
    return exported


def save(exported: ExportedProgram, path: Path, extra_files: dict[str, str] | None = None) -> None:
    """`torch.export.save`, without a self-test that takes most of its time and has no effect."""
    with _saving, mock.patch("torch._export.serde.serialize.canonicalize", lambda *_: None):
        torch.export.save(exported, path, extra_files=extra_files)


def _save_inputs(
    exported: ExportedProgram | Mapping[str, ExportedProgram],
    documents: Mapping[str, object],
    folder: Path,
) -> tuple[Path | None, list[str]]:
    """Returns the model's file, unless there are several, and the flags that name the others."""
    model, words = None, []
    with warnings.catch_warnings():
        # About a transposed weight, whose whole storage is saved all the same.
        warnings.filterwarnings("ignore", "No complete tensor found")
        if isinstance(exported, ExportedProgram):
            save(exported, model := folder / "model.pt2")
        else:
            for number, (name, program) in enumerate(exported.items()):
                save(program, path := folder / f"graph{number}.pt2")
                words.append(f"--graph={name}={path}")
    for flag, document in documents.items():
        path = folder / f"{flag.lstrip('-')}.json"
        path.write_text(json.dumps(document, default=str), encoding="utf-8")
        words.append(f"{flag}={path}")
    return model, words


def compile_exported(
    exported: ExportedProgram | Mapping[str, ExportedProgram],
    flags: Mapping[str, object],
    documents: Mapping[str, object] | None = None,
    words: Sequence[str] = (),
    keep_in: Path | None = None,
    on_saved: Callable[[list[str]], None] | None = None,
    **listeners: Any,
) -> Path:
    """Like `compile_file`. `documents` maps flags that take a JSON file to its contents.

    Several programs, by name, become the graphs of one PEF. With `keep_in`, the compiler's input
    files stay in that folder. `on_saved` gets the compiler's words, other than those of `flags`.
    """
    with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch:
        model, files = _save_inputs(exported, documents or {}, keep_in or Path(scratch))
        if on_saved:
            on_saved([*([str(model)] if model else []), *words, *files])
        try:
            return compile_file(model, flags, [*words, *files], **listeners)
        except Error as error:
            raise Error(str(error).replace(f"{model}: ", "") if model else str(error)) from None
