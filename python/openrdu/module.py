"""`openrdu.compile`: a module in, and a callable on the simulated RDU out."""

import functools
import shutil
import tempfile
import time
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.utils import _pytree as pytree

from openrdu.errors import Error
from openrdu.flags import flag_words
from openrdu.program import Program
from openrdu.tracing import compile_exported, export


def _flatten(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Tensor], object]:
    """The tensors, and all else about a call that its trace depends on."""
    leaves, layout = pytree.tree_flatten((tuple(args), dict(kwargs)))
    constants = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)], (layout, constants)


def _spell(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """A call without its data, such as `(Tensor, scale=2.0)`."""

    def word(value: object) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key!r}: {word(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list | tuple):
            items = ", ".join(map(word, value))
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        return repr(value) if isinstance(value, int | float | str | None) else type(value).__name__

    words = [*map(word, args), *(f"{key}={word(value)}" for key, value in kwargs.items())]
    return f"({', '.join(words)})"


class CompiledModule:
    """Called like the module that it was made from, with tensors of the same types and shapes.

    It has its own copy of the weights, and its results carry no gradient. `program` is the loaded
    PEF, an `openrdu.Program`.
    """

    def __init__(self, exported: ExportedProgram, flags: Mapping[str, object]) -> None:
        if "output_folder" not in flags:
            folder = tempfile.mkdtemp(prefix="openrdu-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            flags = {**flags, "output_folder": folder}
        on_meta = any(tensor.is_meta for tensor in exported.state_dict.values())
        with warnings.catch_warnings():
            # `__call__` puts such results back.
            warnings.filterwarnings("ignore", "the output .* is a constant")
            self.program = Program(compile_exported(exported, flags), timing_only=on_meta)
        args, kwargs = exported.example_inputs
        self._keywords = list(kwargs)
        self._call = _flatten(args, kwargs)[1]
        self._spelled_call = _spell(args, kwargs)
        self._result_layout = exported.call_spec.out_spec
        self._results = [
            spec.arg
            for spec in exported.graph_signature.output_specs
            if spec.kind == OutputKind.USER_OUTPUT
        ]
        self._host_seconds: list[float] = []

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.program.timing_only:
            raise Error("the model's weights are on the meta device, so it has only a `report`")
        ordered = {key: kwargs[key] for key in self._keywords if key in kwargs} | kwargs
        tensors, call = _flatten(args, ordered)
        if call != self._call:
            raise Error(
                f"the model was compiled for the arguments {self._spelled_call}, but got "
                f"{_spell(args, ordered)}; only the values of tensors may differ, so call it the "
                "same way or compile it again"
            )
        start = time.perf_counter()
        self.program.run(tensors)
        self._host_seconds.append(time.perf_counter() - start)
        outputs = map(self.program.output, range(len(self.program.outputs())))
        leaves = [
            result.value if isinstance(result, ConstantArgument) else next(outputs)
            for result in self._results
        ]
        return pytree.tree_unflatten(leaves, self._result_layout)

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """The run report: `seconds` is a call's predicted time, and `host_seconds` the host's."""
        return {**self.program.report(), "host_seconds": self._host_seconds}


def compile(module: nn.Module, inputs: Any, **flags: object) -> CompiledModule:
    """Compiles a module for inputs like these: a tensor, a tuple, or a dict of keyword arguments.

    The flags are those of `sn-compile`, with underscores: `arch="sn40"`, `o0=True`,
    `arch_set={"clock_ghz": 2}`. The PEF is kept only if `output_folder` is among them.
    """
    if not isinstance(module, nn.Module):
        raise Error(f"expected a torch.nn.Module, but got a {type(module).__name__}")
    flag_words(flags)  # A misspelt flag should not wait for the trace.
    if isinstance(inputs, Mapping):
        return CompiledModule(export(module, (), inputs), flags)
    args = inputs if isinstance(inputs, tuple | list) else (inputs,)
    return CompiledModule(export(module, args), flags)
