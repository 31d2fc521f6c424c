"""A loaded PEF as one of several replicas."""

import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import distributed as dist

from openrdu import Error, Program, _native
from openrdu.memory import as_bytes
from openrdu.program import RANDOM_STATE
from sambaflow.samba._ranks.group import get_rank, get_world_size, group
from sambaflow.samba._ranks.rendezvous import list_ranks


def _sum_over_ranks(values: bytearray) -> None:
    with group.exchanging():
        dist.all_reduce(torch.frombuffer(values, dtype=torch.float32), group=group.for_steps)


class Replica:
    """`settings` are the app's flags. They apply wherever an argument of a step is None."""

    def __init__(self, program: Program, trains: bool, settings: Mapping[str, Any]) -> None:
        self._program = program
        self._trains = trains
        self._is_parallel = bool(settings.get("data_parallel"))
        self._reduces_on_rdu = bool(settings.get("reduce_on_rdu"))
        self._wanted: int = settings.get("world_size") or 1
        self._count = 0
        self._has_stepped = False
        if self._is_parallel and trains:
            self.count()

    def count(self, data_parallel: bool | None = None) -> int:
        """How many replicas there are. The first call joins them, and checks the launch."""
        if not (self._is_parallel if data_parallel is None else data_parallel):
            return 1
        if not self._count:
            group.join()
            if self._trains and get_world_size() > 1:
                self._compare_programs()
            self._count = self._checked_count()
        return self._count

    def replication(
        self, data_parallel: bool | None = None, reduce_on_rdu: bool | None = None
    ) -> _native.Replication | None:
        if not self._trains or (count := self.count(data_parallel)) == 1:
            return None
        on_rdu = self._reduces_on_rdu if reduce_on_rdu is None else bool(reduce_on_rdu)
        return _native.Replication(count, on_rdu, get_rank(), _sum_over_ranks)

    def start_equal(self, weights: Collection[str]) -> None:
        """Gives all ranks the weights, optimizer state and random state of rank 0."""
        state = [name for name in self._program.residents if name.startswith("optimizer/")]
        self._copy_from_first([*weights, *state, RANDOM_STATE])

    def prepare_step(self, weights: Collection[str], section_types: Sequence[str]) -> None:
        """Only a step that trains involves the other ranks, so that one may evaluate alone."""
        if "bckwd" not in section_types:
            return
        group.note_step()
        if self._has_stepped:
            # Each forward pass advances it, those of an evaluation too.
            self._copy_from_first([RANDOM_STATE])
        else:
            # Some apps load their checkpoint after `trace_graph`.
            self.start_equal(weights)
        self._has_stepped = True

    def _copy_from_first(self, names: Iterable[str]) -> None:
        program = self._program
        if program.timing_only:
            return
        for name in sorted({program.residents[n].name for n in names if n in program.residents}):
            value = program.read(name)
            with group.exchanging():
                dist.broadcast(as_bytes(value), 0, group.for_steps)
            if get_rank() != 0:
                program.write(name, value)

    def _checked_count(self) -> int:
        program, count = self._program, get_world_size()
        if program.timing_only and count == 1:
            count = self._wanted if self._wanted > 1 else max(program.min_replicas, 1)
        if count < self._wanted:
            raise Error(
                f"-ws asks for {self._wanted} ranks, but the launch has {count}; start more, or "
                "predict their speed in one process with --timing-only"
            )
        try:
            if self._trains:
                program.session.program.check_replication(_native.Replication(count))
        except Error as error:
            raise Error(f"{program.pef}: {error}") from None
        return count

    def _compare_programs(self) -> None:
        # A PEF's comment is a checksum of its headers, which hold those of its contents.
        with zipfile.ZipFile(self._program.pef) as archive:
            own = torch.tensor([zlib.crc32(archive.comment), self._program.timing_only])
        each = [torch.empty_like(own) for _ in range(get_world_size())]
        with group.exchanging():
            dist.all_gather(each, own, group.for_steps)
        if odd := [rank for rank, its in enumerate(each) if its[0] != each[0][0]]:
            raise Error(
                f"the PEF of {list_ranks(odd)} differs from that of rank 0; rank {get_rank()} has "
                f"{self._program.pef}. Compile once, and give that file to all ranks"
            )
        if any(its[1] != own[1] for its in each):
            raise Error("only some ranks have --timing-only; give it to all or to none")
