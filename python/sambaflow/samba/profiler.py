"""Events in this computer's time. None of them is a time of the RDU."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from openrdu.files import PathLike, write_json

_MICROSECONDS = 1e6


class Profiler:
    """The class of `samba.session.profiler`. It keeps events only while a profile is open."""

    def __init__(self) -> None:
        self._events: list[dict[str, Any]] | None = None

    def start_event(self, name: str) -> tuple[str, float]:
        """Returns the handle for `end_event`."""
        return name, time.perf_counter()

    def end_event(self, handle: tuple[str, float]) -> None:
        """Ends the event."""
        self.record(*handle)

    @contextlib.contextmanager
    def event(self, name: str) -> Iterator[None]:
        """An event that lasts as long as the context."""
        handle = self.start_event(name)
        try:
            yield
        finally:
            self.end_event(handle)

    def record(self, name: str, start_seconds: float) -> None:
        if self._events is not None:
            duration = time.perf_counter() - start_seconds
            self._events.append(
                {"name": name, "cat": "host", "ph": "X"}
                | {"pid": os.getpid(), "tid": threading.get_native_id()}
                | {"ts": start_seconds * _MICROSECONDS, "dur": duration * _MICROSECONDS}
            )

    def start(self) -> None:
        self._events = []

    def finish(self, path: PathLike) -> None:
        write_json(path, {"traceEvents": self._events or []})
        self._events = None
