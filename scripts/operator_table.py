"""Usage: sn-compile --list-operators | scripts/operator_table.py > docs/reference/operators.md"""

import itertools
import re
import sys

# Those of `openrdu::` are the tracer's own markers.
ENTRY = re.compile(r"^(PyTorch|ONNX) +(?!openrdu::)((?:[\w.]+::)?\w+)", re.MULTILINE)
COMPLEX = "complex::"
INTRODUCTION = """\
# Supported operators

`scripts/operator_table.py` writes this page from `sn-compile --list-operators`, which also gives
each operator's overloads and arguments. [Models](../models.md) has the limits.
"""


def initial(name: str) -> str:
    return name.lstrip("_")[0].upper()


def table(title: str, names: set[str]) -> str:
    lines = [f"## {title}", "", f"| | {len(names)} operators |", "|---|---|"]
    ordered = sorted(names, key=lambda name: (name.lstrip("_").lower(), name))
    for letter, group in itertools.groupby(ordered, initial):
        lines.append(f"| {letter} | {' '.join(f'`{name}`' for name in group)} |")
    return "\n".join(lines) + "\n"


def render(listing: str) -> str:
    entries = ENTRY.findall(listing)
    pytorch = {name for source, name in entries if source == "PyTorch"}
    on_complex = {name for name in pytorch if name.startswith(COMPLEX)}
    return "\n".join(
        [
            INTRODUCTION,
            table("PyTorch", pytorch - on_complex),
            table("PyTorch, on complex numbers", {name[len(COMPLEX) :] for name in on_complex}),
            table("ONNX", {name for source, name in entries if source == "ONNX"}),
        ]
    )


if __name__ == "__main__":
    print(render(sys.stdin.read()), end="")
