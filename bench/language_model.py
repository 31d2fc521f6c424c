"""Compares compiling Llama 70B for eight SN40Ls with tracing it, and fails past a limit.

It also compares the mapping time of 80 layers with that of 8, and times `openrdu plan`.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from openrdu.installation import program_path
from openrdu.llm import exporting
from openrdu.llm.loading import Checkpoint

# From the paper "The Llama 3 Herd of Models", table 3.
CONFIG = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
}
CHIPS = ["--arch=sn40", "--n-chips=8"]
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
# The passes that search: sections, tiles, units, places and routes.
MAPPING = re.compile(
    r"(?:flow-(?:form-sections|tile-sections|allocate-units)|tile-(?:place|route)) took (\S+) (\w+)"
)
# A child of this large process would inherit its peak memory, so a small one starts the tool.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*command: object) -> tuple[float, float]:
    """Seconds, and the peak of memory in GiB."""
    start = time.perf_counter()
    peak_kib = subprocess.check_output([sys.executable, "-c", MEASURED, *map(str, command)])
    return time.perf_counter() - start, int(peak_kib) / 2**20


def build(layers: int, folder: Path) -> tuple[float, float, float]:
    """Compiling and timing over tracing, the peak of memory, and the seconds of mapping."""
    (folder / "config.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": layers}))
    checkpoint = Checkpoint(str(folder))
    model = checkpoint.without_weights(checkpoint.config())
    start = time.perf_counter()
    files = exporting.export(model, exporting.Request(1, 128, 128), folder, repeat=False)
    tracing = time.perf_counter() - start
    graphs = [f"--graph={name}={file}" for name, file in files.items()]
    flags = [*graphs, *CHIPS, "--pef-name=llama", f"--output-folder={folder}"]
    pef = folder / "llama" / "llama.pef"
    runs = [measure(program_path("sn-compile"), *flags)]
    runs += [measure(program_path("sn-run"), pef, "--timing-only", "--graph", g) for g in files]
    seconds, peaks = zip(*runs, strict=True)
    passes = MAPPING.findall(pef.with_suffix(".mac.log").read_text())
    return sum(seconds) / tracing, max(peaks), sum(float(n) * SECONDS[unit] for n, unit in passes)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        *_, shallow_mapping = build(8, Path(scratch))
        ratio, peak, mapping = build(80, Path(scratch))
        planning, _ = measure(sys.executable, "-m", "openrdu", "plan", scratch, *CHIPS)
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
