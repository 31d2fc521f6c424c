"""Where points are measured: in processes of this computer, or in jobs of SLURM."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from openrdu.errors import Error, explained
from openrdu.explore.points import Point

Measure = Callable[[Point], Point]
Submit = Callable[[Point], Callable[[], Point]]
"""Starts to measure a point, and returns a function that waits for the measured point."""
Executor = Callable[[Measure, int, Path], AbstractContextManager[Submit]]
"""Takes what a job does, the number of jobs, and a folder that all jobs can reach."""


def _end_with_parent() -> None:
    """The worker leads a group with its compiler, which ends however the study does."""
    os.setpgid(0, 0)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os.killpg(0, signal.SIGKILL)

    signal.signal(signal.SIGTERM, lambda *_: os.killpg(0, signal.SIGKILL))
    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def on_this_computer(measure: Measure, jobs: int, _scratch: Path) -> Iterator[Submit]:
    def start_pool(size: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(size, multiprocessing.get_context("fork"), _end_with_parent)

    pool = start_pool(jobs)

    def measure_alone(point: Point) -> Point:
        """A worker that dies takes the pool's other points along, so each gets a second try."""
        with start_pool(1) as own, contextlib.suppress(BrokenProcessPool):
            return own.submit(measure, point).result()
        return replace(point, error="its process was killed, perhaps for want of memory")

    def submit(point: Point) -> Callable[[], Point]:
        nonlocal pool
        try:
            future = pool.submit(measure, point)
        except BrokenProcessPool:
            pool = start_pool(jobs)
            return submit(point)

        def wait() -> Point:
            try:
                return future.result()
            except BrokenProcessPool:
                return measure_alone(point)

        return wait

    try:
        yield submit
    finally:
        for worker in multiprocessing.active_children():
            worker.terminate()
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _as_jobs(
    options: dict[str, str], measure: Measure, _jobs: int, scratch: Path
) -> Iterator[Submit]:
    import submitit

    executor = submitit.SlurmExecutor(scratch / "slurm")
    executor.update_parameters(job_name="openrdu-explore", time=60, additional_parameters=options)
    running: set[submitit.Job[Point]] = set()

    def wait(job: submitit.Job[Point], point: Point) -> Point:
        try:
            measured = job.result()
        except submitit.core.utils.UncompletedJobError as error:
            measured = replace(point, error=f"its job failed: {str(error).splitlines()[0]}")
        running.remove(job)
        return measured

    def submit(point: Point) -> Callable[[], Point]:
        with explained("SLURM refuses the job"):
            job = executor.submit(measure, point)
        running.add(job)
        return partial(wait, job, point)

    try:
        yield submit
    finally:
        for job in running:
            job.cancel(check=False)


def on_slurm(settings: Sequence[str]) -> Executor:
    if not shutil.which("sbatch") or not shutil.which("srun"):
        raise Error("--slurm needs sbatch and srun, which are not on the PATH")
    options = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals or not name.replace("-", "").replace("_", "").isalnum():
            raise Error(f"--slurm-set takes OPTION=VALUE, such as time=30, not {setting!r}")
        options[name.lstrip("-")] = value
    return partial(_as_jobs, options)
