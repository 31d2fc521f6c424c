"""Runs sambatune, and reads its run folders."""

import csv
import re
from pathlib import Path

from harness import DIGITS, read_json, run_tool


def write_config(folder, text, app=DIGITS):
    folder.mkdir(exist_ok=True)
    path = folder / "case.yaml"
    path.write_text(f"app: {app}\n{text}\n")
    return path


def tune(folder, config, *flags, status=0):
    """Returns the run's folder."""
    process = run_tool("sambatune", config, *flags, "--artifact-root", folder, status=status)
    return Path(re.findall(" and is in (.*)", process.stdout)[-1])


def tune_model(folder, compile_args, *flags, model=DIGITS):
    return tune(folder, write_config(folder, f"compile-args: {compile_args}", model), *flags)


def rows(run, name):
    with (run / "reports" / name).open(newline="") as file:
        return list(csv.DictReader(file))


def total(table, *columns):
    return sum(float(row[column]) for row in table for column in columns)


def insights(run):
    return read_json(run / "reports/analysis/summary.json")
