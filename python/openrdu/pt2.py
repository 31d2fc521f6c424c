"""Runs a .pt2 file on PyTorch's operators, and none of the file's code.

`torch.export.load` is no use for a file of unknown origin. It unpickles weights, constants and
inputs, evaluates sizes and guards as Python, imports the modules that the file names, pastes its
names into generated source, takes any callable for an operator, and loads compiled libraries. Here
the graph stays data: names are only keys, and a node can only call what `_operator` finds.
"""

import functools
import importlib
import io
import json
import pickle
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._export.serde import serialize
from torch.utils import _pytree as pytree

from openrdu.errors import Error

_Json = dict[str, Any]
_Values = dict[str | None, Any]

_ARITHMETIC = {f"{each.__module__}.{each.__name__}": each for each in serialize._SYM_OPS}
_BLOCKS = {
    f"torch.ops.higher_order.{name}"
    for name in ("cond", "map_impl", "scan", "wrap_with_autocast", "wrap_with_set_grad_enabled")
}
# The module that defines each library's operators.
_LIBRARIES = {
    "aten": "torch",
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization",
    "torchvision": "torchvision",
    "transformers": "transformers.integrations.moe",
}
_WEIGHT_KINDS = ("parameter", "buffer", "tensor_constant")
_CONSTANTS: dict[str, Callable[[Any], object]] = {
    "as_none": lambda _: None,
    "as_bool": bool,
    "as_bools": list,
    "as_int": int,
    "as_ints": list,
    "as_string": str,
    "as_strings": list,
    # Infinities and NaN are written as text.
    "as_float": float,
    "as_floats": lambda numbers: list(map(float, numbers)),
    "as_complex": lambda parts: complex(float(parts["real"]), float(parts["imag"])),
    "as_scalar_type": serialize.deserialize_scalar_type,
    "as_layout": serialize._SERIALIZE_TO_TORCH_LAYOUT.__getitem__,
    "as_memory_format": serialize._SERIALIZE_TO_TORCH_MEMORY_FORMAT.__getitem__,
    "as_device": lambda _: torch.device("cpu"),
}


def _member(union: _Json) -> tuple[str, Any]:
    ((kind, value),) = union.items()
    return kind, value


def _operator(target: str) -> Any:
    if target in _ARITHMETIC:
        return _ARITHMETIC[target]
    match target.split("."):
        case [*_, name] if target in _BLOCKS:
            return getattr(torch.ops.higher_order, name)
        case ["torch", "ops", library, name, overload] if library in _LIBRARIES:
            importlib.import_module(_LIBRARIES[library])
            found = getattr(getattr(getattr(torch.ops, library), name), overload)
            # Outside the dispatcher are TorchScript's operators, such as `save`.
            if (
                isinstance(found, torch._ops.OpOverload)
                and torch._C._dispatch_has_kernel(found.name())
                and name != "from_file"
            ):
                return found
    raise Error(f"it calls {target!r}, which is no operator on tensors, and so is never run")


def _names(argument: _Json) -> list[str | None]:
    """The name of each value in an argument, with None for a constant."""
    kind, value = _member(argument)
    if kind == "as_tensors":
        return [each["name"] for each in value]
    if isinstance(value, list):
        return [name for each in value for name in _names(each)]
    return [value.get("name", value.get("as_name")) if isinstance(value, dict) else None]


def _bind(arguments: Sequence[_Json], given: object) -> _Values:
    names = [name for argument in arguments for name in _names(argument)]
    return dict(zip(names, pytree.tree_leaves(given), strict=False))


def _read(argument: _Json, values: _Values) -> Any:
    kind, value = _member(argument)
    if kind in _CONSTANTS:
        return _CONSTANTS[kind](value)
    match kind:
        case "as_name":
            return values[value]
        case "as_tensor":
            return values[value["name"]]
        case "as_tensors":
            return [values[each["name"]] for each in value]
        case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
            return _read(value, values)
        case "as_sym_ints" | "as_sym_floats" | "as_sym_bools" | "as_optional_tensors":
            return [_read(each, values) for each in value]
        case "as_graph":
            return functools.partial(_run_graph, value["graph"])
    raise Error(f"it has an argument of the kind {kind!r}, which is not supported")


def _run_graph(graph: _Json, *inputs: object) -> Any:
    values = _bind(graph["inputs"], inputs)
    for node in graph["nodes"]:
        if node["target"].startswith("torch.ops.profiler."):
            continue
        operator = _operator(node["target"])
        arguments = [_read(each["arg"], values) for each in node["inputs"]]
        if isinstance(operator, torch._ops.OpOverload):
            keywords = (each["name"] for each in node["inputs"])
            results = operator(**dict(zip(keywords, arguments, strict=True)))
        else:
            results = operator(*arguments)
        values |= _bind(node["outputs"], results)
    outputs = tuple(_read(each, values) for each in graph["outputs"])
    return outputs[0] if graph.get("is_single_tensor_return") else outputs


class Archive:
    """A .pt2 file that the compiler has accepted."""

    def __init__(self, path: Path) -> None:
        self.weights: dict[str, Tensor] = {}
        """Parameters, buffers and constants, by name. A run leaves their new values here."""
        with zipfile.ZipFile(path) as archive:
            root = zipfile.Path(archive, archive.namelist()[0].partition("/")[0] + "/")
            (model,) = (each for each in (root / "models").iterdir() if each.suffix == ".json")
            module = json.loads(model.read_bytes())["graph_module"]
            self._graph, self._signature = module["graph"], module["signature"]
            for kind in ("weights", "constants"):
                self._read_weights(root / "data" / kind, f"{model.stem}_{kind}_config.json")
            examples = root / "data" / "sample_inputs" / f"{model.stem}.pt"
            self._examples = examples.read_bytes() if examples.exists() else b""

    def example_inputs(self) -> list[Tensor] | None:
        """The saved inputs, or None if reading them would run pickled code."""
        if not self._examples:
            return []
        try:
            examples = torch.load(io.BytesIO(self._examples), "cpu", weights_only=True)
        except pickle.UnpicklingError:
            return None
        return [each.detach() for each in pytree.tree_leaves(examples) if isinstance(each, Tensor)]

    def buffer_names(self) -> list[str]:
        specs = self._signature["input_specs"]
        return [spec["buffer"]["buffer_name"] for spec in specs if "buffer" in spec]

    @torch.no_grad()
    def run(
        self,
        inputs: Sequence[Tensor],
        dims: Mapping[str, int],
        constants: Mapping[str, float] | None = None,
    ) -> list[Tensor]:
        """The tensors that the model returns.

        `dims` binds integer inputs by name, and `constants` the tensors that `inputs` leaves out.
        """
        results = _run_graph(self._graph, *self._arguments(inputs, dims, constants or {}))
        outputs, writes = [], []
        for spec, result in zip(self._signature["output_specs"], results, strict=True):
            kind, fields = _member(spec)
            if kind == "buffer_mutation":
                writes.append((fields["buffer_name"], result.clone()))
            elif kind == "user_output" and "as_tensor" in fields["arg"]:
                outputs.append(result)
        self.weights.update(writes)
        return outputs

    def _arguments(
        self, inputs: Sequence[Tensor], dims: Mapping[str, int], constants: Mapping[str, float]
    ) -> list[object]:
        # The graph may write to its inputs.
        tensors = (tensor.clone() for tensor in inputs)
        arguments: list[Any] = []
        integers: dict[int, str] = {}
        sizes: dict[str, int] = {}
        for kind, fields in map(_member, self._signature["input_specs"]):
            if kind in _WEIGHT_KINDS:
                arguments.append(self.weights[fields[f"{kind}_name"]])
            elif kind == "constant_input":
                arguments.append(_read(fields["value"], {}))
            elif "as_tensor" in fields["arg"]:
                name = fields["arg"]["as_tensor"]["name"]
                recorded = self._graph["tensor_values"][name]
                if name in constants:
                    dtype = serialize.deserialize_scalar_type(recorded["dtype"])
                    tensor = torch.full([1] * len(recorded["sizes"]), constants[name], dtype=dtype)
                else:
                    tensor = next(tensors)
                arguments.append(tensor)
                for size, actual in zip(recorded["sizes"], tensor.shape, strict=True):
                    if "as_expr" in size:
                        sizes[size["as_expr"]["expr_str"]] = actual
            elif "as_sym_int" in fields["arg"]:
                integers[len(arguments)] = fields["arg"]["as_sym_int"]["as_name"]
                arguments.append(None)
            else:
                arguments.append(_read(fields["arg"], {}))
        for position, name in integers.items():
            size = self._graph["sym_int_values"][name]["as_expr"]
            arguments[position] = dims.get(
                name, sizes.get(size["expr_str"], size["hint"]["as_int"])
            )
        return arguments

    def _read_weights(self, folder: zipfile.Path, listing: str) -> None:
        # Tied weights share a file, and so must see each other's writes.
        @functools.cache
        def contents(name: str) -> Tensor:
            data = bytearray((folder / name).read_bytes())
            return torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0).byte()

        for name, payload in json.loads((folder / listing).read_bytes())["config"].items():
            # The compiler refuses a graph that takes a pickled one.
            if not payload["use_pickle"]:
                meta = payload["tensor_meta"]
                dtype = serialize.deserialize_scalar_type(meta["dtype"])
                self.weights[name] = (
                    contents(payload["path_name"])
                    .view(dtype)
                    .as_strided(
                        [size["as_int"] for size in meta["sizes"]],
                        [stride["as_int"] for stride in meta["strides"]],
                        meta["storage_offset"]["as_int"],
                    )
                )
