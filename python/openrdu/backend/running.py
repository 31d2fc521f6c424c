"""Runs one of AOTAutograd's graphs, with a program for each set of sizes."""

import collections
import functools
import operator
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch._functorch._aot_autograd.descriptors import BackwardTokenAOTInput, ForwardTokenAOTInput

from openrdu import _native, profiling
from openrdu.backend.exporting import as_stored, export
from openrdu.backend.origins import Origins
from openrdu.backend.sizing import fix_sizes, size_key
from openrdu.backend.splitting import Split, source_of, split
from openrdu.backend.unused import absent_gradients, drop_absent
from openrdu.files import TemporaryFolder
from openrdu.memory import elements_spanned
from openrdu.program import RANDOM_STATE, DeviceTensor, draw_seed, lend
from openrdu.tracing import compile_exported

# Programs for each graph. A loaded program keeps memory for its activations, and its threads.
_MOST_LOADED = 8


def _allocator(like: Tensor) -> Callable[[], Tensor]:
    sizes, strides, offset = tuple(like.shape), like.stride(), int(like.storage_offset())
    options: dict[str, Any] = {"dtype": like.dtype, "device": torch.device("cpu")}
    if offset == 0:
        return functools.partial(torch.empty_strided, sizes, strides, **options)
    count = offset + elements_spanned(sizes, strides)
    return lambda: torch.empty(count, **options).as_strided(sizes, strides, offset)


def _layout_of(node: fx.Node) -> Tensor | None:
    """An example of the node's layout, or None if that is row-major and real, as on the RDU."""
    like: Tensor = node.meta["val"]
    return None if like.is_contiguous() and not like.is_complex() else like


def _readable(tensor: Tensor, like: Tensor | None, dtype: torch.dtype | None = None) -> object:
    if like is not None:
        tensor = as_stored(tensor.resolve_conj(), like)
    return lend(tensor if dtype is None else tensor.to(dtype))


def _writable(
    tensor: Tensor,
    like: Tensor | None,
    dtype: torch.dtype | None,
    copies: list[tuple[Tensor, Tensor]],
) -> object:
    """The tensor's own memory, or else a copy that is noted in `copies`, to be written back."""
    if tensor.is_conj() or tensor.is_neg():
        copies.append((tensor, tensor := tensor.resolve_conj().resolve_neg()))
    if like is not None:
        tensor = as_stored(tensor, like)
    if dtype is not None or not tensor.is_contiguous():
        copies.append((tensor, tensor := tensor.to(dtype or tensor.dtype).contiguous()))
    return lend(tensor)


class _Step:
    """A program as a function. It works in its arguments' own memory, where their layout allows."""

    def __init__(
        self, pef: Path, parts: Split, residents: Mapping[fx.Node, str], is_backward: bool
    ) -> None:
        self._pef = str(pef)
        self._is_backward = is_backward
        self._session: _native.Session | None = None
        known = {each.tensor.name: each for each in self._load().program.residents}
        self._inputs: list[tuple[int, Tensor | None]] = []
        self._names: list[str] = []
        self._residents: list[tuple[int, Tensor | None, torch.dtype | None, bool]] = []
        for position, node in enumerate(parts.inputs):
            if node not in residents:
                self._inputs.append((position, _layout_of(node)))
            elif resident := known.get(residents[node]):
                # A precision may store a weight in another type.
                dtype = DeviceTensor.of(resident.tensor).dtype
                other = None if dtype == node.meta["val"].dtype else dtype
                self._names.append(residents[node])
                self._residents.append((position, _layout_of(node), other, resident.updated))
        self._draws = RANDOM_STATE in known
        if self._draws:
            self._names.append(RANDOM_STATE)
        self._outputs = [(_allocator(node.meta["val"]), _layout_of(node)) for node in parts.outputs]

    def _load(self) -> _native.Session:
        if self._session is None:
            threads = torch.get_num_threads()
            self._session = _native.Session(self._pef, threads, False, [], borrows_residents=True)
        return self._session

    def unload(self) -> None:
        self._session = None

    def run(self, *arguments: Tensor) -> list[Tensor]:
        copies: list[tuple[Tensor, Tensor]] = []
        inputs = [_readable(arguments[position], like) for position, like in self._inputs]
        residents = [
            _writable(arguments[position], like, dtype, copies)
            if is_written
            else _readable(arguments[position], like, dtype)
            for position, like, dtype, is_written in self._residents
        ]
        if self._draws:
            residents.append(lend(draw_seed()))
        results = [allocate() for allocate, _ in self._outputs]
        outputs = [
            lend(result) if like is None else _writable(result, like, None, copies)
            for result, (_, like) in zip(results, self._outputs, strict=True)
        ]
        session = self._load()
        start = time.perf_counter()
        session.call(inputs, self._names, residents, outputs)
        profiling.count_step(session, time.perf_counter() - start, is_backward=self._is_backward)
        for tensor, copy in reversed(copies):
            tensor.detach().copy_(copy)
        return results


def _host_function(
    parts: Split, positions: Mapping[str, int], step: _Step | None
) -> Callable[[Sequence[Any]], Any]:
    """Takes all the arguments as one list, calls the step, and makes the views of its results."""
    graph = fx.Graph()
    arguments, run = graph.placeholder("arguments"), graph.placeholder("run")
    copies: dict[fx.Node, fx.Node] = {}

    def copy_all(nodes: Sequence[fx.Node]) -> None:
        for node in nodes:
            if node.op == "placeholder":
                copies[node] = graph.call_function(
                    operator.getitem, (arguments, positions[node.name])
                )
            else:
                copies[node] = graph.node_copy(node, copies.__getitem__)

    copy_all(parts.before)
    if step:
        results = graph.call_method("__call__", (run, *(copies[node] for node in parts.inputs)))
        for position, node in enumerate(parts.outputs):
            copies[node] = graph.call_function(operator.getitem, (results, position))
    copy_all(parts.after)
    forward, call = fx.GraphModule({}, graph).forward, step and step.run
    return lambda given: forward(given, call)


class SizedGraphs:
    """An RDU's sizes are fixed, so the graph is compiled when a set of them first occurs.

    Any thread may call it, and the calls take turns.
    """

    def __init__(
        self,
        module: fx.GraphModule,
        origins: Origins,
        flags: Mapping[str, object],
        name: str,
        *,
        is_backward: bool,
    ) -> None:
        self._module, self._origins, self._name = module, origins, name
        self._flags, self._is_backward = dict(flags), is_backward
        self._key_of = size_key(module.graph)
        self._tokens = [
            position
            for position, node in enumerate(module.graph.find_nodes(op="placeholder"))
            if isinstance(node.meta.get("desc"), ForwardTokenAOTInput | BackwardTokenAOTInput)
        ]
        self._functions: dict[object, tuple[Callable[[Sequence[Any]], Any], _Step | None]] = {}
        self._loaded: collections.OrderedDict[_Step, None] = collections.OrderedDict()
        self._turn = threading.RLock()

    def __call__(self, arguments: list[Any]) -> Any:
        # Tokens order the operators that have effects. Traced as tensors, they come as None.
        for position in self._tokens:
            arguments[position] = torch.empty(0)
        absent = absent_gradients() if self._is_backward and self._origins.gradients else ()
        key = self._key_of(arguments), absent
        with self._turn:
            if key not in self._functions:
                self._functions[key] = self._compile(arguments, absent)
            function, step = self._functions[key]
            if step:
                self._loaded[step] = None
                self._loaded.move_to_end(step)
                if len(self._loaded) > _MOST_LOADED:
                    self._loaded.popitem(last=False)[0].unload()
            results = function(arguments)
        arguments.clear()
        return results

    def _compile(
        self, arguments: Sequence[Any], absent: Sequence[int]
    ) -> tuple[Callable[[Sequence[Any]], Any], _Step | None]:
        graph, attributes = fix_sizes(self._module, arguments)
        if absent:
            names = self._origins.gradients
            drop_absent(graph, names.values(), [names[at] for at in absent if at in names])
        parts = split(graph, self._origins.floats)
        step = self._compile_step(parts, attributes) if parts.computed else None
        inputs = self._module.graph.find_nodes(op="placeholder")
        positions = {node.name: position for position, node in enumerate(inputs)}
        return _host_function(parts, positions, step), step

    def _compile_step(self, parts: Split, attributes: Mapping[str, Any]) -> _Step:
        if not self._flags.get("output_folder"):
            self._folder = TemporaryFolder()
            self._flags["output_folder"] = self._folder.path
        copy = torch.ops.aten.copy_.default
        written = [source_of(node) for node in parts.computed if node.target is copy]
        weights = self._origins.weights
        residents = {
            node: weights.get(node.name, node.name)
            for node in parts.inputs
            if node.name in weights or node in written
        }
        flags = self._flags | {"pef_name": f"{self._name}_{len(self._functions)}"}
        pef = compile_exported(export(parts, attributes, residents, written), flags)
        return _Step(pef, parts, residents, self._is_backward)
