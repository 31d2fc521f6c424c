"""`openrdu.profile`: the predicted time of all that a block of code simulates."""

import contextlib
import json
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from openrdu import _native
from openrdu.errors import Error
from openrdu.files import PathLike, write_text

_TOTALS = (
    "seconds",
    "bound_seconds",
    "transfer_seconds",
    "flops",
    "offchip_bytes",
    "input_bytes",
    "output_bytes",
)
_open: list["Profile"] = []


class Profile:
    """The steps that were simulated inside `openrdu.profile()`, as if one followed the other.

    `compiles` is the number of programs that were compiled meanwhile.
    """

    def __init__(self) -> None:
        self.compiles = 0
        self._steps = _native.Profile()

    @property
    def report(self) -> dict[str, Any]:
        """The run report of all steps so far, in which `seconds` is their predicted time.

        `host_seconds` has an entry for each step. If no step ran, or the steps ran on different
        chips, the report has only `host_seconds` and totals such as `seconds`, `flops` and
        `offchip_bytes`.
        """
        reports: list[dict[str, Any]] = list(map(json.loads, self._steps.reports_json()))
        if len(reports) == 1:
            return reports[0]
        totals = {key: sum(report[key] for report in reports) for key in _TOTALS}
        host_seconds = [seconds for report in reports for seconds in report["host_seconds"]]
        gap: Counter[str] = Counter()
        for report in reports:
            gap.update(report["gap"])
        return {"times": "predicted", **totals, "gap": dict(gap), "host_seconds": host_seconds}

    def save(self, path: PathLike) -> None:
        """Writes the report for `sntilestat`."""
        reports = self._steps.reports_json()
        if not reports:
            raise Error(f"cannot write {path}: no step was simulated inside openrdu.profile()")
        if len(reports) > 1:
            raise Error(
                f"cannot write {path}: the steps ran on {len(reports)} different chips or numbers "
                "of tiles, and a report describes one; give each its own openrdu.profile()"
            )
        write_text(path, reports[0])


def _graph_breaks() -> Counter[str]:
    """Dynamo's count of graph breaks by reason, which is empty until Dynamo is imported."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    return Counter(dynamo.counters["graph_break"] if dynamo else ())


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """In a `with` block, collects each step that any thread of this process simulates."""
    opened, breaks = Profile(), _graph_breaks()
    _open.append(opened)
    try:
        yield opened
    finally:
        _open.remove(opened)
    if reasons := [reason.partition("\n")[0] for reason in _graph_breaks() - breaks]:
        warnings.warn(
            "the predicted time lacks what torch.compile left to the host at its graph breaks "
            f"({'; '.join(dict.fromkeys(reasons))}); fullgraph=True shows where they are",
            stacklevel=3,
        )


def count_compile() -> None:
    for each in tuple(_open):
        each.compiles += 1


def count_step(
    session: _native.Session,
    host_seconds: float,
    section_types: Sequence[str] = (),
    graph: str = "",
    replication: _native.Replication | None = None,
    *,
    is_backward: bool = False,
) -> None:
    for each in tuple(_open):
        session.add_step(each._steps, section_types, graph, replication, host_seconds, is_backward)
