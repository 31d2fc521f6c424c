"""Search for the chips that are best in time, energy and area on your workloads.

A study names a chip to start from, the workloads, the keys and flags to vary, and what to minimize.
Each point is compiled and simulated. A study that was stopped goes on where it was.

Examples:
  openrdu explore study.yaml --output-folder found
  openrdu explore study.yaml --jobs 64 --slurm --slurm-set partition=cpu
"""

import argparse
import contextlib
import importlib.util
import os
import sys
from pathlib import Path

from openrdu.errors import Error
from openrdu.files import claimed
from openrdu.flags import within

_MOST_JOBS = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY.yaml", type=Path, help="what to search")
    parser.add_argument("--output-folder", metavar="FOLDER", type=Path, help="out/STUDY by default")
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=within(int, 1, _MOST_JOBS),
        default=len(os.sched_getaffinity(0)),
        help="points at a time; by default this computer's cores",
    )
    parser.add_argument("--slurm", action="store_true", help="make each point a job of SLURM")
    parser.add_argument(
        "--slurm-set",
        metavar="OPTION=VALUE",
        action="append",
        default=[],
        help="an option of sbatch, such as time=30; repeatable",
    )


def run(args: argparse.Namespace) -> None:
    if args.slurm_set and not args.slurm:
        raise Error("--slurm-set needs --slurm")
    if not all(map(importlib.util.find_spec, ("jinja2", "optuna", "plotly", "submitit"))):
        raise Error("explore needs more libraries; run: pip install 'openrdu[explore]'")
    from openrdu.explore import executors, page, results, search
    from openrdu.explore.study import read_study

    study = read_study(args.study)
    shown = args.output_folder or Path("out", args.study.stem)
    # Paths in the study, even those among its flags, are relative to the study's folder.
    with claimed(shown.resolve(), called=shown) as folder, contextlib.chdir(args.study.parent):
        executor = executors.on_slurm(args.slurm_set) if args.slurm else executors.on_this_computer
        findings = search.explore(
            study, folder, executor, args.jobs, lambda line: print(line, file=sys.stderr)
        )
        results.write_chips(findings, folder)
        results.write_table(findings, folder / "trials.csv")
        page.write(findings, folder / "report.html")
    print(results.summarize(findings))
    print(f"Wrote {shown / 'trials.csv'} and {shown / 'report.html'}")
    if not findings.front:
        raise Error(findings.explain_empty_front())
