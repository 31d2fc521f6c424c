"""Compares compiling Llama 70B for eight SN40Ls with tracing it, and fails past a limit.

It also compares the mapping time of 80 layers with that of 8, and times `openrdu plan`.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from llama_sizes import LLAMAS
from measuring import GIB, cost_of, mapping_seconds, timed

from openrdu.installation import program_path
from openrdu.llm import exporting
from openrdu.llm.loading import Checkpoint

CONFIG = {"model_type": "llama", **LLAMAS["70b"]}
CHIPS = ["--arch=sn40", "--n-chips=8"]


def build(layers: int, folder: Path) -> tuple[float, float, float]:
    """Compiling and timing over tracing, the peak of memory, and the seconds of mapping."""
    (folder / "config.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": layers}))
    checkpoint = Checkpoint(str(folder))
    model = checkpoint.without_weights(checkpoint.config())
    request = exporting.Request(1, 128, 128)
    files, tracing = timed(lambda: exporting.export(model, request, folder, repeat=False).files)
    graphs = [f"--graph={name}={file}" for name, file in files.items()]
    flags = [*graphs, *CHIPS, "--pef-name=llama", f"--output-folder={folder}"]
    pef = folder / "llama" / "llama.pef"
    runs = [cost_of(program_path("sn-compile"), *flags)]
    runs += [cost_of(program_path("sn-run"), pef, "--timing-only", "--graph", g) for g in files]
    seconds, peaks = zip(*runs, strict=True)
    return sum(seconds) / tracing, max(peaks) / GIB, mapping_seconds(pef)


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        *_, shallow_mapping = build(8, Path(scratch))
        ratio, peak, mapping = build(80, Path(scratch))
        planning, _ = cost_of(sys.executable, "-m", "openrdu", "plan", scratch, *CHIPS)
    results = [
        ("compiling and timing, over tracing", ratio, 1),
        ("peak memory in GiB", peak, 2),
        ("mapping 80 layers, over 8", mapping / shallow_mapping, 2),
        ("seconds of openrdu plan", planning, 60),
    ]
    for title, value, limit in results:
        print(f"{title:<36}{value:8.2f}  (at most {limit})")
    return int(any(value > limit for _, value, limit in results))


if __name__ == "__main__":
    sys.exit(main())
