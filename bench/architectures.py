"""Compiles and runs architectures from transformers and torchvision, and compares with PyTorch.

It fails if an answer is wrong, or if under 95% of the architectures that torch.export traces match
on every chip.
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test" / "python"))

from architecture_list import ARCHITECTURES

from harness import Workspace, assert_matches, run_eager

CHIPS = ("sn30", "tiny")
LEAST_SHARE = 0.95
MATCHES, WRONG, FAILS, UNTRACEABLE = "matches", "wrong", "fails", "untraceable"


def export(name: str, folder: Path) -> str | None:
    """Leaves the model and PyTorch's values in `folder`, or says why torch.export cannot."""
    torch.manual_seed(0)
    module, inputs = ARCHITECTURES[name]()
    expected = run_eager(module, inputs)
    try:
        Workspace(folder).export(module, inputs).rename(folder / "model.pt2")
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        return f"{type(error).__name__}: {first_line}"
    torch.save((inputs, expected), folder / "values.pt")
    return None


def judge(name: str, folder: Path) -> tuple[str, str]:
    """The verdict, and its cause."""
    if not (folder / "values.pt").exists() and (cause := export(name, folder)):
        return UNTRACEABLE, cause
    inputs, expected = torch.load(folder / "values.pt")
    for chip in CHIPS:
        verdict = FAILS
        try:
            with tempfile.TemporaryDirectory() as scratch:
                pef = Workspace(Path(scratch)).compile(folder / "model.pt2", "--arch", chip)
                outputs = pef.run(inputs, "--threads", 1).outputs
            verdict = WRONG
            assert_matches(outputs, expected)
        except AssertionError as error:
            return verdict, f"on {chip}: {error}"
    return MATCHES, ""


def sweep(names: list[str], root: Path) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for name in names:
        folder = root / name
        folder.mkdir(parents=True, exist_ok=True)
        verdict, cause = judge(name, folder)
        counts[verdict] += 1
        print(f"{name:<36} {verdict} {cause}".rstrip(), flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="such as torchvision.resnet")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="reuse the exports in it")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ARCHITECTURES):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(ARCHITECTURES)}")
    with tempfile.TemporaryDirectory() as scratch:
        counts = sweep(options.names or list(ARCHITECTURES), options.keep or Path(scratch))
    traced = counts.total() - counts[UNTRACEABLE]
    print(f"{counts[MATCHES]} match on {' and '.join(CHIPS)}, of {traced} that torch.export traces")
    sys.exit(counts[WRONG] > 0 or counts[MATCHES] < LEAST_SHARE * traced)


if __name__ == "__main__":
    main()
