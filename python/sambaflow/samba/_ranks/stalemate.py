"""Notices ranks that wait for each other because they take unequal numbers of steps."""

import sys
import threading
from types import FrameType

from torch import distributed as dist


class Stalemate:
    """A rank may keep the others waiting while it works, but all of them waiting is the end.

    Gloo has only a timeout for that, which must be long enough for any work. So a rank that has
    long been in one call of `torch.distributed` says so in the store, with its count of steps.
    """

    def __init__(self, store: dist.Store, rank: int, size: int, patience_ticks: int) -> None:
        self.steps = 0
        """How many training steps this rank has begun."""
        self._store, self._rank, self._patience_ticks = store, rank, patience_ticks
        self._keys = [f"waiting/{each}" for each in range(size)]
        self._thread = threading.get_ident()
        self._call: FrameType | None = None
        self._ticks = 0

    def tick(self) -> list[int] | None:
        """Each rank's count of steps, if all wait and those differ. Another thread calls this."""
        call = self._pending_call()
        if call is None or call is not self._call:
            if self._ticks >= self._patience_ticks:
                self._store.set(self._keys[self._rank], "")
            self._call, self._ticks = call, 0
            return None
        self._ticks += 1
        if self._ticks == self._patience_ticks:
            self._store.set(self._keys[self._rank], str(self.steps))
        if self._ticks < self._patience_ticks or not self._store.check(self._keys):
            return None
        counts = self._store.multi_get(self._keys)
        return list(map(int, counts)) if all(counts) and len(set(counts)) > 1 else None

    def _pending_call(self) -> FrameType | None:
        frame = sys._current_frames().get(self._thread)
        return frame if frame and frame.f_globals is vars(dist.distributed_c10d) else None
