"""Measures Llama on eight SN40Ls, without weights, and fails if a figure is past its limit."""

import json
import sys
import tempfile
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

from measuring import GIB, cost_of, mapping_seconds, timed

import zoo
from harness import TOOLS

CHIPS = 8
HBM_BYTES_PER_SECOND = 1600e9
LLAMA_70B = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64}
LLAMA_3_8B = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}


def trace(path: Path, layers: int, length: int, sizes: dict[str, int]) -> float:
    with torch.device("meta"):
        model, inputs = zoo.decoder(
            "llama", 1, length, num_hidden_layers=layers, num_key_value_heads=8, **sizes
        )
    return timed(lambda: torch.export.save(torch.export.export(model.bfloat16(), inputs), path))[1]


def pef_of(model: Path) -> Path:
    return model.with_suffix("") / f"{model.stem}.pef"


def build(model: Path) -> tuple[float, float, float]:
    """The seconds of compiling and of a timing-only run, and the peak of the two in GiB."""
    chips = "--arch", "sn40", "--n-chips", CHIPS
    compiling = cost_of(TOOLS / "sn-compile", model, *chips, "--output-folder", model.parent)
    report = model.with_suffix(".json")
    timing = cost_of(TOOLS / "sn-run", pef_of(model), "--timing-only", "--report", report)
    return compiling.seconds, timing.seconds, max(compiling.peak_bytes, timing.peak_bytes) / GIB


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
        growth = mapping_seconds(pef_of(deep)) / mapping_seconds(pef_of(shallow))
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
