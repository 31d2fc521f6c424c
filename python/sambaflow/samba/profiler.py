"""Named events of an app, with this computer's time and the predicted time of their steps."""

import contextlib
import math
import os
import statistics
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from openrdu import profiling
from openrdu.files import PathLike, write_json
from sambaflow.logging import samba_logger

_MICROSECONDS = 1e6


@dataclass
class _Event:
    name: str
    start: float = field(default_factory=time.perf_counter)
    thread: int = field(default_factory=threading.get_native_id)
    host_seconds: float = 0
    steps: profiling.Profile | None = None
    collecting: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def latency(self) -> float:
        if self.steps is None or not (report := self.steps.report)["host_seconds"]:
            return self.host_seconds
        error = report.get("expected_error", {}).get("text", "unknown")
        samba_logger.warning(
            f"the profiler's latencies and throughputs of {self.name!r} are predicted for the RDU "
            f"and its transfers, and leave out the host's Python; expected error: {error}",
            log_limit=1,
        )
        return float(report["seconds"] + report["transfer_seconds"])


class Profiler:
    """The class of `samba.session.profiler`. It keeps events only while a profile is open.

    The latency of an event with steps in it is their predicted time, and a warning says so. The
    latency of any other event is this computer's time.
    """

    def __init__(self) -> None:
        self._is_open = False
        self._events: list[_Event] = []

    def start_profile(self) -> None:
        """Forgets all earlier events, and keeps those that follow."""
        self._is_open, self._events = True, []

    def stop_profile(self) -> None:
        """Stops keeping events. The earlier ones can still be read."""
        self._is_open = False

    def start_event(self, name: str) -> _Event:
        """Starts an event, and returns the handle for `end_event`."""
        event = _Event(name)
        if self._is_open:
            event.steps = event.collecting.enter_context(profiling.profile())
        return event

    def end_event(self, handle: _Event) -> None:
        """Ends the event."""
        handle.collecting.close()
        handle.host_seconds = time.perf_counter() - handle.start
        if self._is_open:
            self._events.append(handle)

    @contextlib.contextmanager
    def event(self, name: str) -> Iterator[None]:
        """An event that lasts as long as the context."""
        handle = self.start_event(name)
        try:
            yield
        finally:
            self.end_event(handle)

    def record(self, name: str, start_seconds: float) -> None:
        if self._is_open:
            self.end_event(_Event(name, start_seconds))

    def _get_iter_times(self, name: str, skip: int = 0) -> list[float]:
        return [event.latency() for event in self._events if event.name == name][skip:]

    def get_latencies(self, names: Iterable[str], skip: int = 0) -> dict[str, float]:
        """Each name's mean latency in seconds, or NaN if it has no events to count.

        The first `skip` events of each name are left out.
        """
        times = {name: self._get_iter_times(name, skip) for name in names}
        return {name: statistics.fmean(each) if each else math.nan for name, each in times.items()}

    def get_throughputs(
        self, names: Iterable[str], batch_size: int, skip: int = 0
    ) -> dict[str, float]:
        """Each name's samples per second: `batch_size` over what `get_latencies` gives."""
        return {name: batch_size / each for name, each in self.get_latencies(names, skip).items()}

    def finish(self, path: PathLike) -> None:
        self.stop_profile()
        slices = [
            {"name": each.name, "cat": "host", "ph": "X", "pid": os.getpid(), "tid": each.thread}
            | {"ts": each.start * _MICROSECONDS, "dur": each.host_seconds * _MICROSECONDS}
            for each in self._events
        ]
        write_json(path, {"traceEvents": slices})
