"""ONNX's backend interface, on `sn-compile` and `sn-run`. It does not need PyTorch."""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from openrdu.compiler import compile_file
from openrdu.errors import Error
from openrdu.installation import program_path

_NEEDED_INPUT = re.compile(r"at compile time a value that depends on the input '(.*?)';")


class PreparedModel(base.BackendRep):
    """Each run compiles the model for its inputs' shapes, and for the values that decide shapes."""

    def __init__(self, model: onnx.ModelProto, flags: Mapping[str, object]) -> None:
        self.model = model
        self.flags = flags

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are arrays, by name or in the model's order."""
        weights = {tensor.name for tensor in self.model.graph.initializer}
        names = [each.name for each in self.model.graph.input if each.name not in weights]
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(names, inputs, strict=False))
        if not all(isinstance(inputs.get(name), np.ndarray | np.generic) for name in names):
            raise Error(f"the model needs a NumPy array for each of {', '.join(names)}")
        feed = {name: np.asarray(inputs[name]) for name in names}
        with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch:
            pef = self._compile(Path(scratch), feed)
            given, results = Path(scratch, "inputs.npz"), Path(scratch, "outputs.npz")
            command: list[str | Path] = [program_path("sn-run"), pef, "--outputs", results]
            if feed:
                np.savez(given, allow_pickle=False, **feed)
                command += ["--inputs", given]
            process = subprocess.run(command, check=False, capture_output=True, text=True)
            if process.returncode != 0:
                raise Error(process.stderr.strip() or f"sn-run ended with {process.returncode}")
            with np.load(results) as outputs:
                return tuple(outputs[each.name] for each in self.model.graph.output)

    def _compile(self, folder: Path, feed: dict[str, Any]) -> Path:
        """Moves out of `feed` the inputs that had to become constants."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for each in model.graph.input:
            shape = feed[each.name].shape if each.name in feed else ()
            for dimension, size in zip(each.type.tensor_type.shape.dim, shape, strict=False):
                if not dimension.HasField("dim_value"):
                    dimension.dim_value = size
        while True:
            onnx.save(model, folder / "model.onnx")
            try:
                return compile_file(folder / "model.onnx", {**self.flags, "output_folder": folder})
            except Error as error:
                needed = feed.keys() & _NEEDED_INPUT.findall(str(error))
                if not needed:
                    raise
            for name in sorted(needed):
                model.graph.initializer.append(onnx.numpy_helper.from_array(feed.pop(name), name))


class Backend(base.Backend):
    """Keywords are `sn-compile`'s flags, with underscores."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        return PreparedModel(model, kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"


prepare = Backend.prepare
run_model = Backend.run_model
supports_device = Backend.supports_device
