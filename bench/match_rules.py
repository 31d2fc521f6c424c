"""Times the pass that matches fusion rules on a Llama, and fails if it is past its limits.

It must take under a second on 80 layers, and at most 12 times as long as on 8.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

import zoo
from harness import Workspace, run_tool

LAYERS = (8, 80)
MOST_SECONDS = 1.0
MOST_GROWTH = 12.0
RUNS = 3


def import_llama(folder: Path, layers: int) -> Path:
    with torch.device("meta"):
        model, inputs = zoo.decoder(
            "llama", 1, 128, num_hidden_layers=layers, num_key_value_heads=8
        )
    exported = Workspace(folder).export(model.to(torch.bfloat16), inputs)
    name = f"llama{layers}"
    flags = ("--compile-to", "import", "--output-folder", folder, "--pef-name", name)
    run_tool("sn-compile", exported, *flags)
    return folder / name / f"{name}.import.mlir"


def pass_seconds(model: Path, options: str) -> float:
    """With the loading of the rules and the reordering of the IR."""
    flags = (f"--graph-match-rules={options}", "--mlir-timing", "--mlir-disable-threading")
    report = run_tool("sn-opt", model, *flags, "--verify-each=false", "-o", "/dev/null").stderr
    return float(re.findall(r"([\d.]+) \(.*MatchRulesPass", report)[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", help="rule files to time besides the built-in rules")
    choices = ["builtin", *(f"rules={file}" for file in parser.parse_args().rules)]
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        models = [import_llama(Path(folder), layers) for layers in LAYERS]
        for options in choices:
            small, large = (min(pass_seconds(m, options) for _ in range(RUNS)) for m in models)
            print(f"{options}: {large:.3f} s on {LAYERS[1]} layers, {large / small:.1f} times")
            passed &= large < MOST_SECONDS and large <= MOST_GROWTH * small
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
