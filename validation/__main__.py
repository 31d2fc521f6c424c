"""Rebuilds each measured workload, compiles and simulates it, and compares the times.

Examples:
  python -m validation                # all chips; writes a table and a plot to out/validation
  python -m validation --chip sn10
  python -m validation --refit        # renews the fitted chips and the results in the checkout
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from openrdu.cli import run_command
from openrdu.errors import Error
from openrdu.files import write_text
from openrdu.flags import Parser, within
from validation import checking, presenting
from validation.chips import CHIPS, Chip
from validation.fitting import fit_chip
from validation.predicting import Predictor
from validation.results import Result, errors_of, folded, read_results, write_results
from validation.rows import read_rows

_HERE = Path(__file__).resolve().parent
_ARCH = _HERE.parent / "runtime" / "Arch"


def _validate(chip: Chip, args: argparse.Namespace) -> list[Result]:
    rows = [row for row in read_rows() if row.chip == chip.name]
    print(f"{chip.name}: fitting", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch:
        predict = Predictor(Path(scratch), args.jobs)
        fits = checking.fits_by_fold(rows, lambda seen: fit_chip(chip, seen, predict))
        for fold, settings in fits.items():
            which = f"without {chip.left_out_by} {fold}" if fold else "all folds"
            print(f"  {which}: {' '.join(chip.arch_set(settings))}", file=sys.stderr)
        print(f"{chip.name}: predicting {len(rows)} rows", file=sys.stderr)
        if not args.refit:
            return checking.check(chip, rows, predict, fits, chip.fitted_name)
        # The tools know a new fit by name only after the next build.
        path = _ARCH / "chips" / f"{chip.fitted_name}.yaml"
        write_text(path, presenting.description(chip, fits[""]))
        return checking.check(chip, rows, predict, fits, str(path))


def _run(args: argparse.Namespace) -> None:
    names = dict.fromkeys(args.chip or CHIPS)
    results = [result for name in names for result in _validate(CHIPS[name], args)]
    folder = _HERE if args.refit else args.output_folder
    if args.refit:
        results += [kept for kept in read_results(_HERE / "results.csv") if kept.chip not in names]
        results.sort(key=lambda result: result.chip)
    write_results(folder / "results.csv", results)
    # As rounded in the file, so that the other files follow from it alone.
    results = read_results(folder / "results.csv")
    write_text(folder / "results.md", presenting.page(results))
    presenting.plot(folder / "results.svg", results)
    if args.refit:
        write_text(_ARCH / "errors.yaml", presenting.expected_errors(results))
    print(f"Median / worst error of the predicted times\n{presenting.summary(results)}")
    print(f"Wrote results.md, results.csv and results.svg to {folder}")
    for chip in map(CHIPS.__getitem__, names):
        if errors_of(folded(results, chip.name), "held_out").median > chip.limit_percent:
            raise Error(f"{chip.name}: the median held-out error is over {chip.limit_percent} %")


def main() -> int:
    parser = Parser(
        prog="python -m validation",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--chip", action="append", choices=CHIPS, help="only this; repeatable")
    parser.add_argument(
        "--jobs", type=within(int, 1, 256), default=os.cpu_count(), help="compiles at a time"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--output-folder", metavar="FOLDER", type=Path, default="out/validation")
    where.add_argument("--refit", action="store_true", help="write into the checkout; then build")
    args = parser.parse_args()
    return run_command("validation", lambda: _run(args))


if __name__ == "__main__":
    sys.exit(main())
