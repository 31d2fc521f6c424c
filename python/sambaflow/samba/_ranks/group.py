"""This process among the ranks of `torch.distributed`'s default group."""

import atexit
import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import distributed as dist

from openrdu import Error
from sambaflow.samba._ranks.launcher import Launch
from sambaflow.samba._ranks.rendezvous import Member, Rendezvous, first_line
from sambaflow.samba._ranks.watch import Watch

T = TypeVar("T")


def get_rank() -> int:
    """This process's number among the data-parallel ranks, or 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def get_world_size() -> int:
    """The number of data-parallel ranks, or 1."""
    return dist.get_world_size() if dist.is_initialized() else 1


def is_main_process() -> bool:
    """Whether this is rank 0, which should write the logs and the checkpoints."""
    return get_rank() == 0


def gather_from_ranks(value: T) -> list[T]:
    """A list of every rank's `value`. All ranks must call this.

    If a rank has died, the error names it. SambaFlow has no such function.
    """
    values: list[Any] = [value] * get_world_size()
    if len(values) > 1:
        with group.exchanging():
            dist.all_gather_object(values, value)
    return values


class Group:
    def __init__(self) -> None:
        self._watch: Watch | None = None
        self.for_steps: Any = None
        """Apart from the default group, or an exchange of the app's could be paired with ours."""

    def join(self) -> None:
        """Waits for the launcher's other ranks. A group that the app has made is used as it is."""
        if self._watch is None and not (dist.is_initialized() and get_world_size() == 1):
            try:
                self._adopt() if dist.is_initialized() else self._create(Launch.find())
            except dist.DistError as error:
                raise Error(
                    f"rank 0 has left before all had joined ({first_line(error)})"
                ) from None

    def note_step(self) -> None:
        """Before the first exchange of each training step."""
        if self._watch:
            self._watch.note_step()

    @contextlib.contextmanager
    def exchanging(self) -> Iterator[None]:
        """Around a collective, so that its failure names the rank that is to blame."""
        try:
            yield
        except RuntimeError as error:
            if self._watch and (reason := self._watch.explain()):
                raise Error(
                    f"rank {get_rank()} stops: {reason}; see its messages, and give all ranks the "
                    "same number of steps"
                ) from None
            raise Error(f"the ranks cannot exchange data: {first_line(error)}") from None

    def _adopt(self) -> None:
        store = dist.PrefixStore("openrdu", dist.distributed_c10d._get_default_store())
        members = Rendezvous(Launch(get_rank(), get_world_size())).call_roll(store)
        self._watch = Watch(store, members, get_rank())
        self._connect_for_steps()

    def _create(self, launch: Launch) -> None:
        if launch.is_on_one_host:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        # Registered before the watch, and so called after it has said farewell.
        atexit.register(_disband)
        store: dist.Store = dist.HashStore()
        if launch.size > 1:
            store, members = Rendezvous(launch).meet()
            self._watch = Watch(store, members, launch.rank)
            _share_cores(members, launch.rank)
        try:
            dist.init_process_group("gloo", store=store, rank=launch.rank, world_size=launch.size)
            if launch.size > 1:
                self._connect_for_steps()
        except RuntimeError as error:
            if self._watch:
                self._watch.leave(has_failed=True)
            raise Error(
                "the ranks cannot connect; name the network interface between their hosts in "
                f"GLOO_SOCKET_IFNAME ({first_line(error)})"
            ) from None

    def _connect_for_steps(self) -> None:
        self.for_steps = dist.new_group(backend="gloo")
        # A group's threads end only with the last reference to it.
        atexit.register(setattr, self, "for_steps", None)


def _disband() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _share_cores(members: list[Member], rank: int) -> None:
    """Otherwise each rank of a host would start a thread for every core."""
    if "OMP_NUM_THREADS" not in os.environ:
        sharers = sum(member.pid_space == members[rank].pid_space for member in members)
        torch.set_num_threads(
            max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // sharers))
        )


group = Group()


def _stand_in_for_mpi() -> None:
    """Apps that ask for `mpi`, which PyTorch's wheels lack, get the launcher's ranks."""
    initialize = dist.init_process_group

    @functools.wraps(initialize)
    def init_process_group(backend: str | None = None, *args: Any, **options: Any) -> Any:
        if str(backend).lower() == "mpi" and not dist.is_mpi_available():
            return group.join()
        return initialize(backend, *args, **options)

    dist.init_process_group = init_process_group
