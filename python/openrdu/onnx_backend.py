"""ONNX's backend interface, on `sn-compile` and the bindings. It does not need PyTorch."""

import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.backend import base

from openrdu import _native
from openrdu.compiler import compile_file
from openrdu.errors import Error
from openrdu.files import TemporaryFolder

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_Feed = dict[str, NDArray[Any]]
_NEEDED_INPUT = re.compile(r"at compile time a value that depends on the input '(.*?)';")
_LENDABLE_TYPES = {np.dtype(code).type for code in np.typecodes["AllInteger"] + "?efd"}


def _plain(name: str, array: object) -> NDArray[Any]:
    """Row-major, aligned and in this computer's byte order."""
    if type(array) is np.ndarray:
        flags = array.flags
        if flags.c_contiguous and flags.aligned and array.dtype.isnative:
            return array
    if not isinstance(array, np.ndarray | np.generic):
        raise Error(f"the model needs a NumPy array for its input {name!r}")
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _lend(array: NDArray[Any]) -> object:
    """NumPy cannot export the narrow types that importing `onnx` gave it."""
    if array.dtype.type in _LENDABLE_TYPES:
        return array
    if array.itemsize > 2:
        raise Error(f"an RDU has no type for {array.dtype}; convert it to float32 or int64")
    return _native.with_type(array.view(f"u{array.itemsize}"), array.dtype.name)


class _Loaded:
    def __init__(self, pef: Path) -> None:
        self._session = _native.Session(str(pef), 0, False, [])
        graph = self._session.program.graphs[0]
        self._inputs = [each.name for each in graph.inputs]
        self._outputs = [(each.shape, np.dtype(each.dtype)) for each in graph.outputs]

    def run(self, feed: _Feed) -> list[NDArray[Any]]:
        outputs = [np.empty(*layout) for layout in self._outputs]
        inputs = [_lend(feed[name]) for name in self._inputs]
        self._session.call(inputs, (), (), list(map(_lend, outputs)))
        return outputs


class PreparedModel(base.BackendRep):
    """A run compiles the model, unless the last had the same shapes and shape-deciding values."""

    def __init__(self, model: onnx.ModelProto, flags: Mapping[str, object]) -> None:
        self._model = model
        self._flags = flags
        self._folder = TemporaryFolder()
        # The inputs that the compiler must know, and so gets as initializers.
        self._constants: set[str] = set()
        self._compiled: tuple[object, _Loaded] | None = None
        self._turn = threading.Lock()
        graph = model.graph
        defaults = {tensor.name for tensor in graph.initializer}
        self._inputs = {each.name for each in graph.input}
        self._needed = [each.name for each in graph.input if each.name not in defaults]
        self._outputs = base.namedtupledict("Outputs", [each.name for each in graph.output])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are arrays, by name or in the model's order. Outputs can be indexed by both."""
        if kwargs:
            raise Error(f"a run takes no option {min(kwargs)!r}; give flags to `prepare`")
        feed = self._feed(inputs)
        with self._turn:
            if self._compiled is None or self._compiled[0] != self._key(feed):
                self._compiled = None
                loaded = _Loaded(self._compile(feed))
                self._compiled = self._key(feed), loaded
            outputs: tuple[Any, ...] = self._outputs(*self._compiled[1].run(feed))
        return outputs

    def _feed(self, inputs: Any) -> _Feed:
        """An input that has an initializer is optional, and can be given only by name."""
        needed = self._needed
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            arrays = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(arrays) != len(needed):
                raise Error(f"the model takes the inputs {needed}, but got {len(arrays)}")
            inputs = dict(zip(needed, arrays, strict=True))
        if unknown := inputs.keys() - self._inputs:
            raise Error(f"the model has no input {min(unknown)!r}; it takes {needed}")
        return {name: _plain(name, inputs.get(name)) for name in dict.fromkeys((*needed, *inputs))}

    def _key(self, feed: _Feed) -> object:
        return {
            name: (array.shape, array.tobytes() if name in self._constants else None)
            for name, array in feed.items()
        }

    def _compile(self, feed: _Feed) -> Path:
        path = self._folder.path / "model.onnx"
        folder = self._flags.get("output_folder") or self._folder.path
        while True:
            onnx.save(_specialize(self._model, feed, self._constants), path)
            try:
                return compile_file(path, {**self._flags, "output_folder": folder})
            except Error as error:
                needed = (feed.keys() - self._constants) & set(_NEEDED_INPUT.findall(str(error)))
                if not needed:
                    raise
                self._constants |= needed


def _specialize(original: onnx.ModelProto, feed: _Feed, constants: set[str]) -> onnx.ModelProto:
    """A copy with the feed's sizes, in which `constants` are initializers."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    for tensor in [tensor for tensor in graph.initializer if tensor.name in feed]:
        graph.initializer.remove(tensor)
    for each in graph.input:
        if each.name not in feed:
            continue
        array = feed[each.name]
        if each.name in constants:
            graph.initializer.append(onnx.numpy_helper.from_array(array, each.name))
        declared = each.type.tensor_type
        if not declared.HasField("shape"):
            each.type.CopyFrom(onnx.helper.make_tensor_type_proto(declared.elem_type, array.shape))
        for dimension, size in zip(each.type.tensor_type.shape.dim, array.shape, strict=False):
            if not dimension.HasField("dim_value") or dimension.dim_value < 0:
                dimension.dim_value = size
    return model


class Backend(base.Backend):
    """Keywords are `sn-compile`'s flags, with underscores."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise Error(f"the simulator runs on the device 'CPU', not {device!r}")
        return PreparedModel(model, kwargs)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes `opset_version` too. The compiler has no need of `outputs_info`."""
        helper = onnx.helper
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(
            helper.make_graph([node], "node", declared, results), opset_imports=[opset]
        )
        return cls.run_model(model, feed, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
