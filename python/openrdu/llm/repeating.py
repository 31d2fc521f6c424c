"""Traces a few layers of a model without weights, and copies them in the .pt2 file.

Tracing takes about half a second a layer, and most layers are alike. The compiler still gets every
layer, so memory, spills and time are those of the whole model.
"""

import itertools
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

_PLAIN = (bool, int, float, str, type(None))
_WEIGHT_KEYS = {"parameter": "parameter_name", "buffer": "buffer_name"}


class IrregularLayers(Exception):
    """The layers are no plain chain, so all of them have to be traced."""


def _kind_of(layer: nn.Module) -> object:
    settings = [
        (path, type(module), key, value)
        for path, module in layer.named_modules()
        for key, value in vars(module).items()
        if isinstance(value, _PLAIN) and key != "layer_idx"
    ]
    weights = itertools.chain(layer.named_parameters(), layer.named_buffers())
    return (*settings, *((name, weight.shape, weight.dtype) for name, weight in weights))


def choose_templates(layers: nn.ModuleList, layer_types: Sequence[str] | None) -> list[int]:
    """For each layer, the first that is like it. None copies layer 0, whose input differs."""
    first: dict[object, int] = {}
    return [
        first.setdefault((index == 0, layer_types and layer_types[index], _kind_of(layer)), index)
        for index, layer in enumerate(layers)
    ]


def _references(value: Any) -> Iterator[dict[str, str]]:
    """The objects that name a tensor. A nested graph has names of its own."""
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in ("as_tensor", "as_tensors"):
                yield from item if isinstance(item, list) else [item]
            elif key != "as_graph":
                yield from _references(item)


def _names(value: Any) -> list[str]:
    return [reference["name"] for reference in _references(value)]


class _Repeater:
    """`lists` are the paths of module lists with an entry per layer; the first has the layers."""

    def __init__(self, module: dict[str, Any], lists: Sequence[str], templates: Sequence[int]):
        self.graph, self.specs = module["graph"], module["signature"]["input_specs"]
        self.lists, self.templates = lists, templates
        self.traced = max(templates) + 1
        self.path = re.compile(rf"(?:^|(?<=,))({'|'.join(map(re.escape, lists))})\.(\d+)\b")
        self.nodes: dict[tuple[str, int] | None, list[Any]] = defaultdict(list)
        self.owners: dict[str, int] = {}
        self.new_weights: dict[str, str] = {}
        for node in self.graph["nodes"]:
            self.nodes[place := self._place_of(node)].append(node)
            if place:
                self.owners |= dict.fromkeys(_names(node["outputs"]), place[1])
        self.results = self._find_results()

    def _place_of(self, node: dict[str, Any]) -> tuple[str, int] | None:
        found = self.path.search(node["metadata"].get("nn_module_stack", ""))
        return (found[1], int(found[2])) if found else None

    def _find_results(self) -> list[str]:
        """The one tensor that each layer hands on, to the next layer alone."""
        crossings = {
            (self.owners[name], name, reader)
            for place, nodes in self.nodes.items()
            for name in _names([node["inputs"] for node in nodes])
            if self.owners.get(name, reader := place[1] if place else self.traced) != reader
        }
        chain = sorted(crossings)
        if [(a, b) for a, _, b in chain] != list(itertools.pairwise(range(self.traced + 1))):
            raise IrregularLayers
        return [name for _, name, _ in chain]

    def _renamed(self, name: str, layer: int) -> str:
        template = self.templates[layer]
        if name == self.results[template - 1]:
            return self._result_of(layer - 1)
        if self.owners.get(name) != template:
            return name
        copy = f"{name}@{layer}"
        self.graph["tensor_values"][copy] = self.graph["tensor_values"][name]
        return copy

    def _result_of(self, layer: int) -> str:
        if layer < self.traced:
            return self.results[layer]
        return self._renamed(self.results[self.templates[layer]], layer)

    def _moved(self, text: str, layer: int) -> str:
        return self.path.sub(rf"\1.{layer}", text)

    def _copy_weights(self) -> None:
        weights = defaultdict(list)
        for spec in self.specs:
            ((kind, fields),) = spec.items()
            if kind in _WEIGHT_KEYS and (found := self.path.match(fields[_WEIGHT_KEYS[kind]])):
                self.owners[fields["arg"]["name"]] = int(found[2])
                weights[int(found[2])].append((kind, fields))
        for layer in range(self.traced, len(self.templates)):
            for kind, fields in weights[self.templates[layer]]:
                key, argument = _WEIGHT_KEYS[kind], self._renamed(fields["arg"]["name"], layer)
                name = self._moved(fields[key], layer)
                self.new_weights[name] = fields[key]
                self.specs.append({kind: fields | {key: name, "arg": {"name": argument}}})
                self.graph["inputs"].append({"as_tensor": {"name": argument}})

    def _copy_nodes(self, path: str, layer: int) -> Any:
        nodes = json.loads(json.dumps(self.nodes[path, self.templates[layer]]))
        for node in nodes:
            for reference in _references([node["inputs"], node["outputs"]]):
                reference["name"] = self._renamed(reference["name"], layer)
            metadata = node["metadata"]
            metadata["nn_module_stack"] = self._moved(metadata["nn_module_stack"], layer)
        return nodes

    def run(self) -> None:
        self._copy_weights()
        for reference in _references([node["inputs"] for node in self.nodes[None]]):
            if reference["name"] == self.results[-1]:
                reference["name"] = self._result_of(len(self.templates) - 1)
        nodes = []
        for place, run in itertools.groupby(self.graph["nodes"], self._place_of):
            nodes += (members := list(run))
            if place and len(members) != len(self.nodes[place]):
                raise IrregularLayers
            if place and place[1] == self.traced - 1:
                for layer in range(self.traced, len(self.templates)):
                    nodes += self._copy_nodes(place[0], layer)
        self.graph["nodes"] = nodes


def _with_copies(config: bytes, copies: Mapping[str, str]) -> str:
    document = json.loads(config)
    known = document["config"]
    known |= {name: known[source] for name, source in copies.items() if source in known}
    return json.dumps(document)


def repeat_layers(pt2: Path, lists: Sequence[str], templates: Sequence[int]) -> None:
    """Rewrites a trace of the first `max(templates) + 1` layers as one of all the layers."""
    with zipfile.ZipFile(pt2) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    model_name = next(name for name in entries if name.endswith("/models/model.json"))
    model = json.loads(entries[model_name])
    repeater = _Repeater(model["graph_module"], lists, templates)
    repeater.run()
    entries[model_name] = json.dumps(model).encode()
    with zipfile.ZipFile(pt2, "w") as archive:
        for name, data in entries.items():
            is_config = name.endswith("_config.json")
            archive.writestr(name, _with_copies(data, repeater.new_weights) if is_config else data)
