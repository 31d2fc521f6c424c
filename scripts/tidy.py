"""Runs clang-tidy on the files of a finished build, but not on those that have passed as they are.

A pass is remembered under a hash of clang-tidy's version and settings, the compile command, and
the content of the file and of every header of the project that it includes. The hash holds no path
of the checkout, so clones share their results.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"


@dataclass(frozen=True)
class Job:
    source: Path
    # Exists once the file has passed. None if the build has not recorded the file's headers.
    stamp: Path | None


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_dependencies(build: Path) -> dict[str, set[Path]]:
    """For each object, the project's files that went into it, generated ones included."""
    resolve = functools.cache(lambda name: (build / name).resolve())
    dependencies: dict[str, set[Path]] = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        title, _, names = record.partition("\n")
        paths = (resolve(name.strip()) for name in names.splitlines())
        dependencies[title.partition(": #deps")[0]] = {
            path for path in paths if path.is_relative_to(ROOT) and path.suffix != ".pch"
        }
    return dependencies


def digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def file_digest(path: Path) -> str:
    return digest(bytes(path) + b"\0" + path.read_bytes())


def plan_jobs(build: Path, cache: Path) -> list[Job]:
    version = output_of(CLANG_TIDY, "--version").partition("\n")[0]
    settings = [version, file_digest(ROOT / ".clang-tidy"), file_digest(Path(__file__).resolve())]
    dependencies = read_dependencies(build)
    jobs = []
    for entry in json.loads((build / "compile_commands.json").read_bytes()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(build):
            continue
        target = entry["command"].rpartition(" -o ")[2].partition(" -c ")[0]
        files = sorted(dependencies.get(target, ()))
        if not files or not all(path.exists() for path in files):
            jobs.append(Job(source, None))
            continue
        facts = [*settings, entry["command"], *map(file_digest, files)]
        jobs.append(Job(source, cache / digest("\n".join(facts).encode())))
    return jobs


def run_job(job: Job, build: Path) -> bool:
    start = time.monotonic()
    process = subprocess.run(
        [CLANG_TIDY, "--quiet", "-p", build, job.source],
        check=False,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    passed = process.returncode == 0
    line = f"{time.monotonic() - start:5.1f} s  {job.source.relative_to(ROOT)}"
    print(line if passed else f"{line}\n{process.stdout}", flush=True)
    if passed and job.stamp:
        job.stamp.touch()
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="only these files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    options = parser.parse_args()
    build = options.build.resolve()
    options.cache.mkdir(parents=True, exist_ok=True)

    wanted = [path.resolve() for path in options.paths] or [ROOT]
    jobs = [
        job
        for job in plan_jobs(build, options.cache)
        if any(map(job.source.is_relative_to, wanted))
    ]
    pending = [job for job in jobs if not (job.stamp and job.stamp.exists())]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(lambda job: run_job(job, build), pending)).count(False)
    print(f"{len(jobs)} files: {len(jobs) - len(pending)} passed before, {failures} failed")
    return 1 if failures or not jobs else 0


if __name__ == "__main__":
    sys.exit(main())
