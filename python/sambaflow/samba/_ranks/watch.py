"""Ends this rank when another is lost, whatever it is doing, and says which one."""

import atexit
import contextlib
import enum
import json
import os
import select
import signal
import sys
import threading
import time
from dataclasses import asdict, dataclass
from typing import NoReturn

from torch import distributed as dist

from sambaflow.logging import samba_logger
from sambaflow.samba._ranks.rendezvous import Member, list_ranks
from sambaflow.samba._ranks.stalemate import Stalemate

_TICK_SECONDS = 0.25
_SILENCE_SECONDS = 15
# Ticks are counted rather than seconds, so that a whole job can be suspended and resumed.
_SILENT_TICKS = round(_SILENCE_SECONDS / _TICK_SECONDS)
_FAREWELL_TICKS = _SILENT_TICKS // 3
# Longer than one exchange takes once all ranks have come to it.
_STALEMATE_TICKS = round(10 / _TICK_SECONDS)


class Fate(enum.StrEnum):
    ENDED = "has ended"
    FAILED = "has failed"
    DIED = "has died"
    SILENT = f"has been silent for {_SILENCE_SECONDS} s"
    UNREACHABLE = "has died, or cannot be reached"


@dataclass(frozen=True)
class Departure:
    """The first rank to go. All ranks agree on it, so none is blamed for following."""

    rank: int
    fate: str


def _blame_for_stalemate(steps: list[int]) -> Departure:
    fewest = min(steps)
    further = list_ranks([rank for rank, count in enumerate(steps) if count > fewest])
    return Departure(
        steps.index(fewest),
        f"waits in an exchange of the app's own, and leaves {further} waiting in training step "
        f"{fewest + 1}; give all ranks the same number of steps",
    )


def _exit_at_once() -> NoReturn:
    """The main thread may be anywhere, even waiting for the lost rank."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(1)


class Watch:
    """A thread that learns of a death on this host at once, and of any other by its silence.

    Each rank counts beats in the store, and listens to those of the next. The watch is over once a
    rank has ended well, since no exchange can follow that.
    """

    def __init__(self, store: dist.Store, members: list[Member], rank: int) -> None:
        self._store = store.clone()
        self._members, self._rank = members, rank
        self._stalemate = Stalemate(self._store, rank, len(members), _STALEMATE_TICKS)
        self._departure: Departure | None = None
        self._own_fate = Fate.ENDED
        self._rounds = 0
        self._leaving = os.eventfd(0)
        self._neighbours: dict[int, int] = {}
        for member in members:
            if member.pid_space == members[rank].pid_space and member.rank != rank:
                with contextlib.suppress(AttributeError, OSError):
                    self._neighbours[os.pidfd_open(member.pid)] = member.rank
        self._thread = threading.Thread(target=self._watch, name="rank watch", daemon=True)
        self._thread.start()
        threading.Thread(target=self._guard, name="store watch", daemon=True).start()
        atexit.register(self._leave_at_exit)
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._terminate)

    def note_step(self) -> None:
        self._stalemate.steps += 1

    def explain(self) -> str | None:
        """After an exchange has failed, names who has ended. A lost rank ends the process."""
        self._thread.join(_SILENCE_SECONDS + 5)
        return self._describe(self._departure) if self._departure else None

    def leave(self, has_failed: bool) -> None:
        self._own_fate = Fate.FAILED if has_failed else Fate.ENDED
        os.eventfd_write(self._leaving, 1)
        self._thread.join(2 * _SILENCE_SECONDS)

    def _leave_at_exit(self) -> None:
        if os.getpid() != self._members[self._rank].pid:
            return
        uncaught = getattr(sys, "last_value", None)
        # One of the app's own exchanges has failed, so the fault is another rank's.
        if "gloo" in str(uncaught).lower() and (reason := self.explain()):
            samba_logger.error(f"rank {self._rank} stops: {reason}")
        self.leave(has_failed=uncaught is not None)

    def _terminate(self, number: int, _frame: object) -> None:
        """Launchers end the other ranks when one dies, and may be quicker than the thread."""
        if select.select(self._neighbours, [], [], 0)[0]:
            self._thread.join(_SILENCE_SECONDS)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    def _describe(self, departure: Departure) -> str:
        return f"{self._members[departure.rank]} {departure.fate}"

    def _say(self, departure: Departure) -> None:
        samba_logger.error(f"rank {self._rank} stops: {self._describe(departure)}")

    def _guard(self) -> None:
        """A call to a store that has fallen silent never returns, whatever its timeout."""
        stalled_ticks = 0
        while self._thread.is_alive():
            earlier = self._rounds
            time.sleep(_TICK_SECONDS)
            stalled_ticks = stalled_ticks + 1 if self._rounds == earlier else 0
            if stalled_ticks >= _SILENT_TICKS:
                self._say(Departure(0, Fate.UNREACHABLE))
                _exit_at_once()

    def _watch(self) -> None:
        departure = self._await_departure()
        is_own = departure == Departure(self._rank, self._own_fate)
        must_stop = departure.fate != Fate.ENDED and not is_own
        if must_stop:
            self._say(departure)
        if departure.fate != Fate.UNREACHABLE:
            with contextlib.suppress(dist.DistError):
                self._let_all_hear(departure)
        self._departure = departure
        if must_stop:
            _exit_at_once()

    def _await_departure(self) -> Departure:
        following = (self._rank + 1) % len(self._members)
        beats = silent_ticks = 0
        while True:
            self._rounds += 1
            ready = select.select([*self._neighbours, self._leaving], [], [], _TICK_SECONDS)[0]
            seen = None
            if gone := [self._neighbours[each] for each in ready if each != self._leaving]:
                seen = Departure(gone[0], Fate.DIED)
            elif ready:
                seen = Departure(self._rank, self._own_fate)
            elif silent_ticks >= _SILENT_TICKS:
                seen = Departure(following, Fate.SILENT)
            try:
                if not seen and (steps := self._stalemate.tick()):
                    seen = _blame_for_stalemate(steps)
                if seen:
                    self._store.compare_set("departure", "", json.dumps(asdict(seen)))
                if self._store.check(["departure"]):
                    return Departure(**json.loads(self._store.get("departure")))
                self._store.add(f"beats/{self._rank}", 1)
                earlier, beats = beats, self._store.add(f"beats/{following}", 0)
            except dist.DistError:
                return seen or Departure(0, Fate.UNREACHABLE)
            silent_ticks = silent_ticks + 1 if beats == earlier else 0

    def _let_all_hear(self, departure: Departure) -> None:
        """The store goes with rank 0, which therefore stays until the others have read it."""
        self._store.add("heard", 1)
        readers = len(self._members) - (departure.fate in (Fate.DIED, Fate.SILENT))
        for _ in range(_SILENT_TICKS if departure.fate == Fate.ENDED else _FAREWELL_TICKS):
            if self._rank != 0 or self._store.add("heard", 0) >= readers:
                return
            self._rounds += 1
            time.sleep(_TICK_SECONDS)
