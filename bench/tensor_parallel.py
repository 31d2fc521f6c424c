"""Measures Llama on eight SN40Ls, without weights, and fails if a figure is past its limit."""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

import zoo
from harness import TOOLS

CHIPS = 8
HBM_BYTES_PER_SECOND = 1600e9
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}
LLAMA_70B = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64}
LLAMA_3_8B = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
# A child of this process would inherit its peak memory, so a small one measures the tool's.
MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def trace(path: Path, layers: int, length: int, sizes: dict[str, int]) -> float:
    with torch.device("meta"):
        model, inputs = zoo.decoder(
            "llama", 1, length, num_hidden_layers=layers, num_key_value_heads=8, **sizes
        )
    start = time.perf_counter()
    torch.export.save(torch.export.export(model.bfloat16(), inputs), path)
    return time.perf_counter() - start


def run(tool: str, *arguments: object) -> tuple[float, float]:
    """Its seconds, and its peak memory in GiB."""
    words = [sys.executable, "-c", MEASURE, str(TOOLS / tool), *map(str, arguments)]
    start = time.perf_counter()
    peak_kib = int(subprocess.check_output(words))
    return time.perf_counter() - start, peak_kib / 2**20


def build(model: Path) -> tuple[float, float, float]:
    """The seconds of compiling and of a timing-only run, and the peak memory of the two."""
    chips = "--arch", "sn40", "--n-chips", CHIPS
    compiling = run("sn-compile", model, *chips, "--output-folder", model.parent)
    pef = model.with_suffix("") / f"{model.stem}.pef"
    timing = run("sn-run", pef, "--timing-only", "--report", model.with_suffix(".json"))
    return compiling[0], timing[0], max(compiling[1], timing[1])


def mapping_seconds(model: Path) -> float:
    """Of the passes that search: cutting, tiling, allocating, placing and routing."""
    log = (model.with_suffix("") / f"{model.stem}.mac.log").read_text(encoding="utf-8")
    passes = "form-sections|tile-sections|allocate-units|place|route"
    times = re.findall(rf"-(?:{passes}) took ([\d.]+) (\w+)", log)
    return sum(float(value) * SECONDS[unit] for value, unit in times)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        deep, shallow, decode = (Path(folder, f"{name}.pt2") for name in ("deep", "shallow", "one"))
        tracing = trace(deep, 80, 1024, LLAMA_70B)
        trace(shallow, 8, 1024, LLAMA_70B)
        trace(decode, 32, 1, LLAMA_3_8B)
        compiling, timing, peak_gib = build(deep)
        build(shallow)
        build(decode)
        step = json.loads(decode.with_suffix(".json").read_bytes())
        growth = mapping_seconds(deep) / mapping_seconds(shallow)
    bandwidth = step["offchip_bytes"] / step["seconds"] / (CHIPS * HBM_BYTES_PER_SECOND)
    figures = [
        ("70B: compiling and timing, over tracing", (compiling + timing) / tracing, 0, 1),
        ("70B: peak memory in GiB", peak_gib, 0, 2),
        ("70B: mapping 80 layers, over mapping 8", growth, 0, 2),
        ("8B: predicted share of HBM bandwidth for one token", bandwidth, 0.7, 1),
    ]
    for name, value, least, most in figures:
        print(f"{name:<52}{value:6.2f}  (from {least} to {most})")
    return int(not all(least <= value <= most for _, value, least, most in figures))


if __name__ == "__main__":
    sys.exit(main())
