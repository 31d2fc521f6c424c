"""Uses the built tools as a user does, and compares what they give with PyTorch.

Tests get a `Workspace` from the `workspace` fixture:

    workspace.check(module, inputs, "--arch", "tiny")          # the whole round trip
    pef = workspace.compile(workspace.export(module, inputs))  # or one step at a time
    assert_matches(pef.run(inputs).outputs, run_eager(module, inputs))
    assert "sort" in workspace.compile_error(model)
"""

import itertools
import json
import os
import resource
import subprocess
import sys
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("SN_BIN", ROOT / "build" / "bin")).resolve()
DIGITS = ROOT / "examples" / "digits" / "digits.pt2"

# The compiler may reorder FP32 sums. Over the lengths in these tests that moves a result by some
# tens of ulps of the tensor's scale, while a wrong index or a lost term moves it by far more.
FP32_TOLERANCE = 1e-4
HANG_SECONDS = 900


def path_with_tools() -> str:
    """A PATH on which a shell finds this checkout's tools and this Python first."""
    return os.pathsep.join([str(TOOLS), str(Path(sys.executable).parent), os.environ["PATH"]])


def run_tool(
    name: str, *arguments: object, status: int = 0, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs a tool, which must exit with `status`, and must say why if that is a failure."""
    words = [str(word) for word in (TOOLS / name, *arguments)]
    process = subprocess.run(
        words,
        check=False,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        timeout=HANG_SECONDS,
        **options,
    )
    assert process.returncode == status, (
        f"exit status {process.returncode} instead of {status}\n"
        f"$ {' '.join(words)}\n{process.stderr[:4000]}"
    )
    assert status == 0 or process.stderr, f"{name} failed in silence"
    return process


def tool_error(name: str, *arguments: object) -> str:
    """What a tool says when it refuses its input."""
    return run_tool(name, *arguments, status=1).stderr


def usage_error(name: str, *arguments: object) -> str:
    """What a tool says when it refuses its command line."""
    return run_tool(name, *arguments, status=2).stderr


def cheap_tool_error(name: str, *arguments: object) -> str:
    """As `tool_error`, within 1 GiB of address space and a second on the processor."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    return run_tool(name, *arguments, status=1, preexec_fn=cap).stderr


def read_json(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(path.read_bytes())
    return content


def write_decisions(folder: Path, *decisions: dict[str, Any]) -> Path:
    """A file for --mac-human-decision."""
    path = folder / "decisions.json"
    path.write_text(json.dumps({"format_version": 1, "decisions": decisions}))
    return path


def rewrite_zip(
    path: Path,
    suffix: str,
    change: Callable[[bytes], bytes | str | None],
    compression: int = zipfile.ZIP_STORED,
) -> None:
    """Replaces each entry whose name ends in `suffix` by `change(its bytes)`; None drops it."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    assert any(name.endswith(suffix) for name in entries), f"{path} has no entry *{suffix}"
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in entries.items():
            if (content := change(data) if name.endswith(suffix) else data) is not None:
                archive.writestr(name, content)


def gradients_in(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """By parameter. A first step of SGD leaves the gradients in its momentum buffers."""
    folder = "optimizer/0/momentum_buffer/"
    return {name.removeprefix(folder): x for name, x in state.items() if name.startswith(folder)}


class Function(nn.Module):
    """Makes a function exportable. The inputs are named `args_0`, `args_1` and so on."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Tensor) -> Any:
        return self.function(*args)


def as_module(model: Callable[..., Any]) -> nn.Module:
    return model if isinstance(model, nn.Module) else Function(model)


@torch.no_grad()
def run_eager(model: Callable[..., Any], inputs: Sequence[Tensor]) -> list[Tensor]:
    """PyTorch's outputs, flattened. The model gets copies, as it may write to its inputs."""
    leaves = pytree.tree_leaves(model(*(tensor.clone() for tensor in inputs)))
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def assert_matches(
    actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float = FP32_TOLERANCE
) -> None:
    """Types, shapes, integers, infinities and NaNs agree exactly.

    Other floats may be off by `tolerance` times the largest magnitude in their tensor.
    """
    assert len(actual) == len(expected), f"{len(actual)} outputs instead of {len(expected)}"
    for index, reference in enumerate(expected):
        scale = 0.0
        if reference.is_floating_point() and reference.numel() > 0:
            scale = reference.nan_to_num(0, 0, 0).abs().max().item()
        try:
            torch.testing.assert_close(
                actual[index], reference, atol=tolerance * scale, rtol=0, equal_nan=True
            )
        except AssertionError as error:
            raise AssertionError(f"output {index}: {error}") from None


@dataclass(frozen=True)
class Result:
    """One call of sn-run. `outputs` is in the model's order, and empty for timing only."""

    outputs: list[Tensor]
    report: dict[str, Any]
    report_path: Path


class Pef:
    """A compiled model. `summary` is the content of its NAME.compile.json."""

    def __init__(self, path: Path, warnings: str = "") -> None:
        self.path = path
        self.warnings = warnings
        self.summary = read_json(path.with_suffix(".compile.json"))
        self._serial = itertools.count()

    @property
    def log(self) -> str:
        """What the compiler says of its choices."""
        return self.path.with_suffix(".mac.log").read_text()

    def write_inputs(self, inputs: Sequence[Tensor]) -> Path:
        path = self._new_file("inputs.safetensors")
        tensors = {
            declared["name"]: tensor.detach().clone(memory_format=torch.contiguous_format)
            for declared, tensor in zip(self.summary["inputs"], inputs, strict=True)
        }
        safetensors.torch.save_file(tensors, path)
        return path

    def run(self, inputs: Sequence[Tensor], *flags: object) -> Result:
        path = self._new_file("outputs.safetensors")
        result = self._profile("--inputs", self.write_inputs(inputs), "--outputs", path, *flags)
        tensors = safetensors.torch.load(path.read_bytes())
        result.outputs.extend(tensors[declared["name"]] for declared in self.summary["outputs"])
        return result

    def final_state(self, inputs: Sequence[Tensor], *flags: object) -> dict[str, Tensor]:
        """The weights, the buffers and the optimizer's state after the run."""
        path = self._new_file("state.safetensors")
        self.run(inputs, "--save-state", path, *flags)
        return safetensors.torch.load(path.read_bytes())

    def run_timing(self, *flags: object) -> Result:
        return self._profile("--timing-only", *flags)

    def run_error(self, inputs: Sequence[Tensor], *flags: object) -> str:
        return tool_error("sn-run", self.path, "--inputs", self.write_inputs(inputs), *flags)

    def _profile(self, *flags: object) -> Result:
        path = self._new_file("report.json")
        run_tool("sn-run", self.path, *flags, "--report", path)
        report = read_json(path)
        for work in ("flops", "offchip_bytes"):
            rate = report[f"peak_{work}_per_second"]
            assert report[work] / rate <= report["seconds"], f"the run beats the peak of {work}"
        return Result([], report, path)

    def _new_file(self, name: str) -> Path:
        return self.path.with_name(f"{next(self._serial)}.{name}")


class Workspace:
    """A folder in which every export and every compile gets files of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._serial = itertools.count()

    def export(self, model: Callable[..., Any], inputs: Sequence[Tensor], **options: Any) -> Path:
        """Saves a module or a function as a .pt2 file. `options` go to `torch.export.export`."""
        path = self.folder / f"model{next(self._serial)}.pt2"
        torch.export.save(torch.export.export(as_module(model), tuple(inputs), **options), path)
        return path

    def compile(self, model: Path, *flags: object) -> Pef:
        folder = self._new_output_folder()
        process = run_tool("sn-compile", model, *flags, "--output-folder", folder)
        (path,) = folder.glob("*/*.pef")
        return Pef(path, process.stderr)

    def compile_error(self, model: Path, *flags: object) -> str:
        """What sn-compile says when it refuses the model. It must leave no PEF."""
        folder = self._new_output_folder()
        message = tool_error("sn-compile", model, *flags, "--output-folder", folder)
        assert next(folder.rglob("*.pef*"), None) is None
        return message

    def check(
        self,
        model: Callable[..., Any],
        inputs: Sequence[Tensor],
        *flags: object,
        tolerance: float = FP32_TOLERANCE,
    ) -> Pef:
        """Exports, compiles with `flags` and runs the model, which must give PyTorch's outputs."""
        pef = self.compile(self.export(model, inputs), *flags)
        assert_matches(pef.run(inputs).outputs, run_eager(model, inputs), tolerance)
        return pef

    def _new_output_folder(self) -> Path:
        return self.folder / f"out{next(self._serial)}"
