"""Rebuilds each measured workload, compiles and simulates it, and compares the times.

It fails if a median error is more than a tenth above the one that the tools state.

Examples:
  python -m validation                # writes a table and a plot to out/validation
  python -m validation --refit        # renews the fitted chips and the results in the checkout
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from openrdu.cli import run_command
from openrdu.errors import Error
from openrdu.files import write_text
from openrdu.flags import Parser, within
from validation import checking, presenting
from validation.chips import CHIPS, Chip
from validation.results import Ratio, Result, errors_of, graded, read_table, write_table
from validation.rows import read_rows

_HERE = Path(__file__).resolve().parent
_ARCH = _HERE.parent / "runtime" / "Arch"
_MOST_GROWTH = 1.1


def _validate(chip: Chip) -> tuple[dict[str, float], list[Result], list[Ratio]]:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch:
        rows = [row for row in read_rows() if row.chip == chip.name]
        found = checking.check(chip, rows, Path(scratch))
    print(f"{chip.name}: {found[0]}", file=sys.stderr)
    return found


def _run(args: argparse.Namespace) -> None:
    chips = [chip for chip in CHIPS.values() if chip.name in (args.chip or CHIPS)]
    stated = read_table(_HERE / "results.csv", Result)
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
        fits, by_chip, ratios = zip(*pool.map(_validate, chips), strict=True)
    folder = _HERE if args.refit else args.output_folder
    # What was not computed again stays as it was.
    by_id = {each.id: each for some in (stated, *by_chip) for each in some}
    write_table(folder / "results.csv", [by_id[row.id] for row in read_rows()])
    earlier = read_table(_HERE / "ratios.csv", Ratio)
    by_name = {each.name: each for some in (earlier, *ratios) for each in some}
    write_table(folder / "ratios.csv", list(by_name.values()))
    # As rounded in the files, so that the others follow from those alone.
    results = read_table(folder / "results.csv", Result)
    write_text(
        folder / "results.md", presenting.page(results, read_table(folder / "ratios.csv", Ratio))
    )
    presenting.plot(folder / "results.svg", results)
    if args.refit:
        write_text(_ARCH / "errors.yaml", presenting.expected_errors(results))
        for chip, fit in zip(chips, fits, strict=True):
            write_text(
                _ARCH / "chips" / f"{chip.fitted_name}.yaml", presenting.description(chip, fit)
            )
    print(f"Median / worst error of the predicted times\n{presenting.summary(results)}")
    print(f"Wrote results.md and its tables to {folder}")
    for name in () if args.refit else CHIPS:
        now, then = (errors_of(graded(each, name), "other_models") for each in (results, stated))
        if now.median > _MOST_GROWTH * then.median:
            raise Error(f"{name}: the median error has grown to {now.median:.0f} %; find the cause")


def main() -> int:
    parser = Parser(
        prog="python -m validation",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--chip", action="append", choices=CHIPS, help="only this; repeatable")
    parser.add_argument(
        "--jobs", type=within(int, 1, 256), default=os.cpu_count(), help="chips at a time"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--output-folder", metavar="FOLDER", type=Path, default="out/validation")
    where.add_argument("--refit", action="store_true", help="write into the checkout; then build")
    args = parser.parse_args()
    return run_command("validation", lambda: _run(args))


if __name__ == "__main__":
    sys.exit(main())
