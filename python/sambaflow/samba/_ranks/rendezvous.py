"""How ranks find each other: through a key-value store that rank 0, or torchrun, serves."""

import contextlib
import json
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from torch import distributed as dist

from openrdu import Error
from openrdu.errors import first_few
from openrdu.files import write_text
from sambaflow.samba._ranks.launcher import Launch, number_from

_LOOPBACK = "127.0.0.1"
_DEFAULT_PORT = 29500
_PORTS_FOR_JOBS = 2000
_POLL_SECONDS = 0.05
_MOST_RANKS_LISTED = 8


@dataclass(frozen=True)
class Member:
    rank: int
    pid: int
    host: str
    pid_space: str
    """Equal for processes that can see each other's ids."""

    def __str__(self) -> str:
        return f"rank {self.rank} (process {self.pid} on {self.host})"


def list_ranks(ranks: list[int]) -> str:
    """`rank 1`, `ranks 1, 2`."""
    return f"rank{'s' if ranks[1:] else ''} {first_few(ranks, _MOST_RANKS_LISTED)}"


def first_line(error: Exception) -> str:
    """PyTorch adds its C++ stack to a message."""
    return str(error).partition("\n")[0]


def _default_port() -> int:
    """PyTorch's, but one of its own for each SLURM job, as several may start on one host."""
    return _DEFAULT_PORT + number_from("SLURM_JOB_ID", 0, 2**32) % _PORTS_FOR_JOBS


class Rendezvous:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._seconds = number_from("OPENRDU_JOIN_SECONDS", 1, 86400, default=120)
        self._deadline = time.monotonic() + self._seconds

    def meet(self) -> tuple[dist.Store, list[Member]]:
        """Opens the store, and waits for all ranks."""
        with self._open_store() as store:
            # torchrun keeps its store when it starts the ranks again.
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
            own = dist.PrefixStore(f"openrdu/{attempt}", store)
            return own, self.call_roll(own)

    def call_roll(self, store: dist.Store) -> list[Member]:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        pid_space = f"{boot} {Path('/proc/self/ns/pid').readlink()}"
        me = Member(self._launch.rank, os.getpid(), socket.gethostname(), pid_space)
        keys = [f"member/{rank}" for rank in range(self._launch.size)]
        store.set(keys[me.rank], json.dumps(asdict(me)))
        while not store.check(keys):
            if not self._wait():
                raise self._absence([n for n, key in enumerate(keys) if not store.check([key])])
        return [Member(**json.loads(value)) for value in store.multi_get(keys)]

    def _wait(self) -> bool:
        time.sleep(_POLL_SECONDS)
        return time.monotonic() < self._deadline

    def _absence(self, ranks: list[int]) -> Error:
        return Error(
            f"{list_ranks(ranks)} of {self._launch.size} did not join within {self._seconds} s; "
            "start every rank with --data-parallel, or raise OPENRDU_JOIN_SECONDS"
        )

    @contextlib.contextmanager
    def _open_store(self) -> Iterator[dist.Store]:
        launch = self._launch
        host = os.environ.get("MASTER_ADDR")
        is_of_agent = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        port = number_from("MASTER_PORT", 1, 65535, default=_default_port())
        # Ranks that name a loopback address by hand may have different parents.
        is_placed = "MASTER_PORT" in os.environ or (host and not launch.has_launcher)
        if launch.is_on_one_host and not is_placed:
            name = f"openrdu-ranks-{os.getuid()}-{launch.local_name()}"
            note = Path(tempfile.gettempdir(), name)
            try:
                yield self._serve_locally(note) if launch.rank == 0 else self._find_locally(note)
            finally:
                if launch.rank == 0:
                    note.unlink(missing_ok=True)
        elif launch.is_on_one_host and not is_of_agent:
            yield self._listen(port)[0] if launch.rank == 0 else self._store_at(_LOOPBACK, port)
        elif host := host or (_LOOPBACK if launch.is_on_one_host else launch.first_slurm_host()):
            yield self._store_at(host, port, serves=launch.rank == 0 and not is_of_agent)
        else:
            raise Error(
                "the ranks may be on several hosts, so they need that of rank 0; give all of them "
                "MASTER_ADDR=HOST, as with 'mpirun -x MASTER_ADDR=HOST'"
            )

    def _listen(self, port: int) -> tuple[dist.Store, int]:
        """Serves the store on the loopback address. PyTorch's own socket takes every interface."""
        try:
            listener = socket.create_server((_LOOPBACK, port))
        except OSError as error:
            raise Error(
                f"rank 0 cannot listen at port {port}; check MASTER_PORT ({error.strerror})"
            ) from None
        port = listener.getsockname()[1]
        return self._store_at(_LOOPBACK, port, serves=True, listener=listener.detach()), port

    def _serve_locally(self, note: Path) -> dist.Store:
        """Serves the store on a free port, and writes the port's number to `note`."""
        store, port = self._listen(0)
        write_text(note, str(port))
        return store

    def _find_locally(self, note: Path) -> dist.Store:
        while not (note.exists() and note.lstat().st_uid == os.getuid()):
            if not self._wait():
                raise self._absence([0])
        return self._store_at(_LOOPBACK, int(note.read_text()))

    def _store_at(
        self, host: str, port: int, serves: bool = False, listener: int | None = None
    ) -> dist.Store:
        try:
            return dist.TCPStore(
                host,
                port,
                is_master=serves,
                timeout=timedelta(seconds=self._seconds),
                wait_for_workers=False,
                master_listen_fd=listener,
            )
        except dist.DistError as error:
            raise Error(
                f"rank 0 cannot {'listen' if serves else 'be reached'} at {host}, port {port}; "
                f"check MASTER_ADDR and MASTER_PORT ({first_line(error)})"
            ) from None
