"""Runs an app for sambatune, and times its Python around the simulated steps.

python -m sambaflow._host_profile RESULT.json STEP_LIMIT APP COMMAND FLAG...

The app is ended after STEP_LIMIT steps, unless that is 0.
"""

import runpy
import statistics
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

from openrdu import Program
from openrdu.files import write_json
from sambaflow.samba._session import SambaSession


def main() -> None:
    result, limit, app, command = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]
    run_step, simulate = SambaSession.run, Program.run
    python_seconds: list[float] = []
    resumed: float | None = None

    def timed_simulate(*args: Any, **keywords: Any) -> None:
        nonlocal resumed
        if resumed is not None:
            python_seconds.append(time.perf_counter() - resumed)
        simulate(*args, **keywords)
        resumed = time.perf_counter()

    def limited_step(*args: Any, **keywords: Any) -> Any:
        outputs = run_step(*args, **keywords)
        # That command simulates one step, and a time between steps needs several.
        for _ in range(limit if command == "measure-performance" else 0):
            run_step(*args, **keywords)
        if 0 < limit <= len(python_seconds):
            sys.exit(0)
        return outputs

    sys.argv = sys.argv[3:]
    sys.path[0] = str(Path(app).resolve().parent)
    try:
        with (
            mock.patch.object(Program, "run", timed_simulate),
            mock.patch.object(SambaSession, "run", limited_step),
        ):
            runpy.run_path(app, run_name="__main__")
    finally:
        median = statistics.median(python_seconds) if python_seconds else None
        write_json(result, {"version": 1, "steps": len(python_seconds), "python_seconds": median})


if __name__ == "__main__":
    main()
