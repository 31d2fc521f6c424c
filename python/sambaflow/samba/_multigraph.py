"""Several graphs in one PEF: what they share, and running them."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import InputKind, TensorArgument
from torch.utils import _pytree as pytree

from openrdu import Error, Program, tracing
from openrdu.errors import hint
from sambaflow.samba._ignored import note_ignored
from sambaflow.samba._inputs import Inputs
from sambaflow.samba._trace import find_differences, weights_of
from sambaflow.samba._values import meta_if_blank
from sambaflow.samba._weights import DeviceWeights, seed_device
from sambaflow.samba.graph import FwdGraph
from sambaflow.samba.sambatensor import SambaTensor, plain


def _region_of(tensor: Tensor) -> str | None:
    return getattr(tensor, "sn_region_name", None)


def _output_name(position: int) -> str:
    return f"output.{position}"


def _name_weights(graphs: Sequence[FwdGraph]) -> dict[str, dict[str, str]]:
    """Per graph, the PEF's name for each path. The compiler shares the weights of one name."""
    taken: set[str] = set()
    first_names: dict[int, str] = {}
    names: dict[str, dict[str, str]] = {}
    for graph in graphs:
        own = names[graph.name] = {}
        for path, weight in weights_of(graph.trace.model).items():
            shared = getattr(weight, "region_name", None) or first_names.get(id(weight))
            if shared and shared not in own.values():
                own[path] = shared
            else:
                own[path] = f"{graph.name}/{path}" if path in taken else path
            taken.add(own[path])
            first_names.setdefault(id(weight), own[path])
    return names


def _renamed(exported: ExportedProgram, names: Mapping[str, str]) -> ExportedProgram:
    """With these names for its weights, and with outputs that are named by their position."""

    def rename(values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            names.get(path, path): nn.Parameter(plain(meta_if_blank(x)).detach(), False)
            if isinstance(x, nn.Parameter)
            else x
            for path, x in values.items()
        }

    signature = exported.graph_signature
    inputs = [
        dataclasses.replace(spec, target=names.get(spec.target or "", spec.target))
        if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER)
        else spec
        for spec in signature.input_specs
    ]
    positions = iter(range(len(signature.output_specs)))
    keys = [
        _output_name(next(positions)) if isinstance(spec.arg, TensorArgument) else f"other.{index}"
        for index, spec in enumerate(signature.output_specs)
    ]
    root = exported.module_call_graph[0]
    assert root.signature is not None
    call = dataclasses.replace(
        root.signature, out_spec=pytree.tree_structure(dict.fromkeys(keys, 0))
    )
    return ExportedProgram(
        root=exported.graph_module,
        graph=exported.graph,
        graph_signature=ExportGraphSignature(inputs, signature.output_specs),
        state_dict=rename(exported.state_dict),
        range_constraints=exported.range_constraints,
        module_call_graph=[dataclasses.replace(root, signature=call)],
        example_inputs=exported.example_inputs,
        constants=rename(exported.constants),
        verifiers=exported.verifiers,
    )


def _cast_output(exported: ExportedProgram, position: int, dtype: torch.dtype) -> None:
    """`position` counts the tensors that the model returns."""
    graph, specs = exported.graph, exported.graph_signature.output_specs
    end = graph.output_node()
    index = [i for i, spec in enumerate(specs) if isinstance(spec.arg, TensorArgument)][position]
    results: list[Any] = list(pytree.tree_leaves(end.args, lambda x: x is None))
    source = results[index]
    if source.meta["val"].dtype != dtype:
        with graph.inserting_before(end):
            results[index] = graph.call_function(torch.ops.aten.to.dtype, (source, dtype))
        results[index].meta = source.meta | {"val": source.meta["val"].to(dtype)}
        end.args, specs[index].arg = (tuple(results),), TensorArgument(results[index].name)


class Multigraph:
    """The registered graphs, as `write_pef` takes them."""

    def __init__(self, graphs: Sequence[FwdGraph]) -> None:
        if not graphs:
            raise Error("there is no graph; register each with samba.session.add_graph")
        self.graphs = {graph.name: graph for graph in graphs}
        self.weight_names = _name_weights(graphs)
        inputs = [tensor for graph in graphs for tensor in graph.trace.inputs]
        outputs = [tensor for graph in graphs for tensor in graph.outputs.values()]
        # A tensor's own name is its region by default, which links nothing until an output has it.
        uses = Counter(map(_region_of, [*inputs, *outputs]))
        self.regions = {_region_of(x) for x in outputs if uses[_region_of(x)] > 1}
        self.regions |= {getattr(tensor, "region_name", None) for tensor in [*inputs, *outputs]}
        self.regions.discard(None)
        note_ignored(
            **{"sized_dims in a multigraph": any(getattr(x, "sized_dims", ()) for x in inputs)}
        )

    def region(self, tensor: Tensor) -> str | None:
        """The buffer that holds an input or output, if it stays on the device."""
        return name if (name := _region_of(tensor)) in self.regions else None

    def _bindings(self) -> dict[str, str]:
        bindings: dict[str, str] = {}
        for name, graph in self.graphs.items():
            nodes = (node.name for node in graph.trace.input_nodes)
            tensors = dict(zip(nodes, graph.trace.inputs, strict=True))
            tensors |= {_output_name(position): x for position, x in graph.outputs.items()}
            bindings |= {
                f"{name}:{key}": at for key, x in tensors.items() if (at := self.region(x))
            }
        return bindings

    def signature(self) -> dict[str, Any]:
        return {
            "graphs": {name: graph.trace.signature() for name, graph in self.graphs.items()},
            "sharing": {"regions": self._bindings(), "weights": self.weight_names},
        }

    def differences(self, compiled: Mapping[str, Any]) -> list[str]:
        here, there = self.signature(), compiled.get("graphs", {})
        if here["graphs"].keys() != there.keys():
            return [f"the graphs are {list(here['graphs'])} here, but {list(there)} in the PEF"]
        differences = [
            f"{name}: {difference}"
            for name, signature in here["graphs"].items()
            for difference in find_differences(signature, there[name])
        ]
        if not differences and here["sharing"] != compiled["sharing"]:
            return ["the graphs share other regions or weights in the PEF"]
        return differences

    def turn_dropout_off(self) -> None:
        for graph in self.graphs.values():
            graph.trace.turn_dropout_off()

    def apply_directives(self) -> list[str]:
        traces = dict.fromkeys(graph.trace for graph in self.graphs.values())
        return list(dict.fromkeys(word for trace in traces for word in trace.apply_directives()))

    def _give_outputs_their_regions_types(self) -> None:
        """An output takes the type of its region's input, as an int32 index may return as int64."""
        types = {
            self.region(tensor): node.meta["val"].dtype
            for graph in self.graphs.values()
            for tensor, node in zip(graph.trace.inputs, graph.trace.input_nodes, strict=True)
        }
        for graph in self.graphs.values():
            for position, tensor in graph.outputs.items():
                dtype = types.get(region) if (region := self.region(tensor)) else None
                if dtype and dtype.is_floating_point == tensor.is_floating_point():
                    _cast_output(graph.trace.exported, position, dtype)

    def compile(self, flags: Mapping[str, object], *arguments: Any, **options: Any) -> Path:
        self._give_outputs_their_regions_types()
        programs = {
            name: _renamed(graph.trace.exported, self.weight_names[name])
            for name, graph in self.graphs.items()
        }
        flags = {**flags, "region": self._bindings()}
        return tracing.compile_exported(programs, flags, *arguments, **options)


class LoadedGraphs:
    def __init__(self, program: Program, multigraph: Multigraph) -> None:
        self.program = program
        self.multigraph = multigraph
        self.last_graph = ""
        # A step of any graph may reuse the memory of earlier outputs, so these are copies.
        self._results: dict[str, Tensor] = {}
        self._places: dict[str, str] = {}
        self._initial: dict[str, Tensor] = {}
        self._inputs = {
            name: Inputs(graph.trace, f"graph {name!r}")
            for name, graph in multigraph.graphs.items()
        }
        for graph in multigraph.graphs.values():
            for path, value in graph.trace.constants().items():
                name = path if path in graph.trace.auxiliary else f"{graph.name}/{path}"
                if name in program.residents:
                    self._initial[name] = value
            for tensor in [*graph.trace.inputs, *graph.outputs.values()]:
                if region := multigraph.region(tensor):
                    self._places[getattr(tensor, "sn_name", None) or region] = region
                    self._initial.setdefault(region, tensor)
            for path, weight in weights_of(graph.trace.model).items():
                name = multigraph.weight_names[graph.name][path]
                self._places[getattr(weight, "sn_name", None) or name] = name
                self._initial[name] = weight

    def transfer(self) -> None:
        """Puts the weights on the device, and in each region the first tensor that was traced."""
        weights = DeviceWeights(self.program)
        for name, tensor in self._initial.items():
            # A graph may leave a weight unread, and without values the PEF then lacks it.
            if name in self.program.residents:
                weights.write(name, tensor)
        seed_device(self.program)

    def run(self, name: str | None, given: Any, wanted: Any) -> tuple[SambaTensor, ...]:
        graphs = self.multigraph.graphs
        if name not in graphs:
            raise Error(f"graph_name is {name!r}, which names no graph{hint(str(name), graphs)}")
        graph = graphs[name]
        self.program.run(self._place_inputs(graph, given), graph=name)
        self.last_graph = name
        declared = {each.name: index for index, each in enumerate(self.program.outputs(name))}
        results = {
            tensor.sn_name: self.program.output(declared[_output_name(position)], name)
            for position, tensor in graph.outputs.items()
            if not self.multigraph.region(tensor)
        }
        self._results |= results
        for own, position in graph.trace.named_outputs.items():
            if _output_name(position) in declared:
                self._results[own] = self.program.output(declared[_output_name(position)], name)
            else:
                self._places[own] = graph.outputs[position].sn_region_name
        names = results if wanted is None else [x.sn_name for x in pytree.tree_leaves(wanted)]
        return tuple(map(self.read_named, names))

    def _place_inputs(self, graph: FwdGraph, given: Any) -> list[Tensor]:
        """Writes the inputs that have a region, and returns the others in the PEF's order."""
        inputs = self._inputs[graph.name]
        slots = inputs.place(given)
        regions = list(map(self.multigraph.region, graph.trace.inputs))
        passed = inputs.take(slots, [slot for slot, region in enumerate(regions) if not region])
        for slot, tensor in slots.items():
            if region := regions[slot]:
                self.program.write(region, tensor)
        return passed

    def read_named(self, name: str) -> SambaTensor:
        if name in self._results:
            return SambaTensor(self._results[name].clone(), name=name)
        place = self._places.get(name, name)
        if self.program.timing_only and place in self.program.residents:
            return SambaTensor(self.program.residents[place].empty().zero_(), name=name)
        return SambaTensor(self.program.read(place), name=name)
