"""`openrdu.compile`: a module in, and a callable on the simulated RDU out."""

import contextlib
import copy
import functools
import itertools
import operator
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, OutputKind, TensorArgument
from torch.nn.modules.module import _IncompatibleKeys
from torch.utils import _pytree as pytree

from openrdu.errors import Error, hint
from openrdu.files import TemporaryFolder
from openrdu.flags import flag_words
from openrdu.memory import any_overlap, as_real
from openrdu.program import RANDOM_STATE, DeviceTensor, Program, draw_seed
from openrdu.tracing import as_call, asks_for_training, compile_exported, export


def _flatten(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Tensor], object]:
    """The tensors, and all else about a call that its trace depends on."""
    leaves, layout = pytree.tree_flatten((tuple(args), dict(kwargs)))
    constants = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)], (layout, constants)


def _count_if_flat(args: Sequence[Any], kwargs: Mapping[str, Any]) -> int | None:
    """The number of arguments, if all are tensors and none has a keyword."""
    return len(args) if not kwargs and all(map(torch.is_tensor, args)) else None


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


def _leaf(result: object, outputs: Iterator[Tensor], numbers: Iterator[Tensor]) -> Any:
    """One of a call's results. The program gives tensors and numbers, but no text and no `None`."""
    if isinstance(result, TensorArgument):
        return next(outputs)
    if isinstance(result, ConstantArgument) and not isinstance(result.value, int | float):
        return result.value
    return next(numbers).item()


def _packer_of(layout: pytree.TreeSpec) -> Callable[[list[Tensor]], Any]:
    """A function that puts tensors into `layout`, with short cuts for the usual layouts."""
    if layout.is_leaf():
        return operator.itemgetter(0)
    for kind in (tuple, list):
        if layout == pytree.tree_structure(kind(range(layout.num_leaves))):
            return kind
    return layout.unflatten


def _stamp_of(pef: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = Path(pef).stat()
        return status.st_ino, status.st_mtime_ns
    return None


class CompiledModule:
    """What `compile` returns. Call it like the module, with tensors of the same types and shapes.

    It has its own copy of the weights, and its results carry no gradient. Calls from several
    threads take turns. `program` is the loaded PEF, an `openrdu.Program`.
    """

    def __init__(self, exported: ExportedProgram, flags: Mapping[str, object]) -> None:
        if not flags.get("output_folder"):
            self._folder = TemporaryFolder()
            flags = {**flags, "output_folder": self._folder.path}
        on_meta = any(tensor.is_meta for tensor in exported.state_dict.values())
        with warnings.catch_warnings():
            # `__call__` puts such results back.
            warnings.filterwarnings("ignore", "the output .* is a constant")
            self.program = Program(compile_exported(exported, flags), timing_only=on_meta)
        self._stamp = _stamp_of(self.program.pef)
        args, kwargs = exported.example_inputs
        self._keywords = list(kwargs)
        self._call = _flatten(args, kwargs)[1]
        self._flat_count = _count_if_flat(args, kwargs)
        self._spelled_call = _spell(args, kwargs)
        self._result_layout = exported.call_spec.out_spec
        self._results = [
            spec.arg
            for spec in exported.graph_signature.output_specs
            if spec.kind == OutputKind.USER_OUTPUT
        ]
        self._state = {
            name: DeviceTensor(name, tensor.dtype, tuple(tensor.shape))
            for name, tensor in exported.state_dict.items()
        }
        sides = {each.name for each in self.program.session.program.graphs[0].side_outputs}
        self._written = {
            position: f"input/{declared.name}"
            for position, declared in enumerate(self.program.inputs())
            if f"input/{declared.name}" in sides
        }
        gives_tensors = not sides and all(isinstance(x, TensorArgument) for x in self._results)
        self._pack = _packer_of(self._result_layout) if gives_tensors else None
        self._host_seconds: list[float] = []
        self._turn = threading.RLock()

    def _tensors_of(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Tensor]:
        # Flattening takes longer than a small model's step, and most calls are flat already.
        if self._flat_count is not None and _count_if_flat(args, kwargs) == self._flat_count:
            return args
        ordered = {key: kwargs[key] for key in self._keywords if key in kwargs} | kwargs
        tensors, call = _flatten(args, ordered)
        if call != self._call:
            raise Error(
                f"the model was compiled for the arguments {self._spelled_call}, but got "
                f"{_spell(args, ordered)}; only the values of tensors may differ, so call it the "
                "same way or compile it again"
            )
        return tensors

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._require_values()
        tensors = self._tensors_of(args, kwargs)
        if self._written:
            self._refuse_overlaps(tensors)
        with self._turn:
            if RANDOM_STATE in self.program.residents:
                self.program.write(RANDOM_STATE, draw_seed())
            start = time.perf_counter()
            results = self.program.call(tensors)
            self._host_seconds.append(time.perf_counter() - start)
            # The general way below takes as long as a small model's step.
            if self._pack:
                return self._pack(results)
            outputs = iter(results)
            sides = self.program.side_outputs()
            numbers = iter(sides.values())
            leaves = [_leaf(result, outputs, numbers) for result in self._results]
        for position, name in self._written.items():
            tensors[position].detach().copy_(sides[name])
        return pytree.tree_unflatten(leaves, self._result_layout)

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """The run report of one call, in which `seconds` is the predicted time.

        `host_seconds` lists how long this computer took to simulate each call so far.
        """
        with self._turn:
            return {**self.program.report(), "host_seconds": self._host_seconds}

    def state_dict(self) -> dict[str, Tensor]:
        """Copies of the device's weights and buffers, under the module's names and in its types."""
        self._require_values()
        with self._turn:
            state = {name: self.program.read(name) for name in self._state}
        for name, wanted in self._state.items():
            stored = state[name].to(wanted.dtype.to_real())
            state[name] = torch.view_as_complex(stored) if wanted.dtype.is_complex else stored
        return state

    def load_state_dict(self, state_dict: Mapping[str, Tensor], strict: bool = True) -> Any:
        """Copies weights and buffers to the device. If one does not fit, none is copied.

        With `strict=False`, names may be missing or unknown. The result lists those names, as
        PyTorch's does.
        """
        self._require_values()
        missing = [name for name in self._state if name not in state_dict]
        unknown = [name for name in state_dict if name not in self._state]
        given = {name: state_dict[name] for name in self._state if name in state_dict}
        problems = [
            f"{name!r} must be a tensor on the CPU with the shape {list(self._state[name].shape)}"
            for name, tensor in given.items()
            if not (isinstance(tensor, Tensor) and tensor.is_cpu)
            or tensor.shape != self._state[name].shape
        ]
        if strict:
            problems += [f"{name!r} is missing" for name in missing]
            problems += [f"the model has no {name!r}{hint(name, self._state)}" for name in unknown]
        if problems:
            raise Error("\n  ".join(["this is not the state of this model:", *problems]))
        with self._turn:
            for name, tensor in given.items():
                self.program.write(name, as_real(tensor.to(self._state[name].dtype)))
        return _IncompatibleKeys(missing, unknown)

    def __deepcopy__(self, _memo: object) -> "CompiledModule":
        pef = self.program.pef
        if _stamp_of(pef) != self._stamp:
            raise Error(f"cannot copy the module, since {pef} has changed; compile it again")
        twin = copy.copy(self)
        vars(twin).pop("report", None)
        twin._host_seconds, twin._turn = [], threading.RLock()
        twin.program = Program(pef, timing_only=self.program.timing_only)
        if not self.program.timing_only:
            with self._turn:
                for name in {resident.name for resident in self.program.residents.values()}:
                    twin.program.write(name, self.program.read(name))
        return twin

    def _refuse_overlaps(self, tensors: Sequence[Tensor]) -> None:
        for written, other in itertools.product(self._written, range(len(tensors))):
            if written != other and any_overlap((tensors[written], tensors[other])):
                first, second = (self.program.inputs()[at].name for at in (written, other))
                raise Error(
                    f"the model writes to its input {first!r}, which overlaps {second!r}; clone "
                    'one of them, or use torch.compile(model, backend="openrdu")'
                )

    def _require_values(self) -> None:
        if self.program.timing_only:
            raise Error("the model's weights are on the meta device, so it has only a `report`")


def compile(module: nn.Module, inputs: Any, **flags: object) -> CompiledModule:
    """Compiles a module for the types and shapes of the example `inputs`.

    `inputs` is a tensor, a tuple, or a dict of keyword arguments. The flags are those of
    `sn-compile`, with underscores: `arch="sn40"`, `o0=True`, `arch_set={"clock_ghz": 2}`. The PEF
    is kept only if `output_folder` is given.
    """
    if not isinstance(module, nn.Module):
        raise Error(f"expected a torch.nn.Module, but got a {type(module).__name__}")
    flag_words(flags)  # A misspelt flag should not wait for the trace.
    exported = export(module, *as_call(inputs), training=asks_for_training(flags))
    return CompiledModule(exported, flags)
