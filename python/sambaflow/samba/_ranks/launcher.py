"""What mpirun, srun or torchrun has told this process."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from openrdu import Error

# For the rank, the number of ranks, and how many of those are on this host. torchrun and mpirun
# may run inside a SLURM step, and their ranks inherit its variables.
_VARIABLES = (
    ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ""),
)
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def number_from(variable: str, lowest: int, highest: int, default: int = 0) -> int:
    text = os.environ.get(variable)
    if text is None:
        return default
    if not re.fullmatch(r"[0-9]{1,18}", text) or not lowest <= int(text) <= highest:
        raise Error(f"{variable} is {text!r}, but must be a number from {lowest} to {highest}")
    return int(text)


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    size: int = 1
    size_variable: str = ""
    is_on_one_host: bool = True
    is_slurm_step: bool = False
    has_launcher: bool = True

    @staticmethod
    def find() -> "Launch":
        for rank, size, local_size in _VARIABLES:
            if rank in os.environ and size in os.environ:
                count = number_from(size, 1, 2**31)
                is_step = local_size not in os.environ and "SLURM_STEP_NUM_NODES" in os.environ
                # Ranks that were started by hand say nothing of their hosts but this address.
                local = count if os.environ.get("MASTER_ADDR") in _LOOPBACK_NAMES else 1
                is_on_one_host = (
                    os.environ["SLURM_STEP_NUM_NODES"] == "1"
                    if is_step
                    else number_from(local_size, 1, count, default=local) == count
                )
                own = number_from(rank, 0, count - 1)
                has_launcher = is_step or local_size in os.environ
                return Launch(own, count, size, is_on_one_host, is_step, has_launcher)
        return Launch()

    def local_name(self) -> str:
        """Names the launcher's process, so only one launch's ranks on a host share the name."""
        marker = f"\0{self.size_variable}=".encode()
        pid = os.getppid()
        while True:
            status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            parent, start_time = int(status[1]), int(status[19])
            # A script between the launcher and this process has the launcher's variables too.
            if parent == 0 or marker not in b"\0" + _environment_of(pid):
                return f"{pid}-{start_time}"
            pid = parent

    def first_slurm_host(self) -> str | None:
        """Where rank 0 runs, inside a SLURM job."""
        hosts = os.environ.get(f"SLURM_{'STEP' if self.is_slurm_step else 'JOB'}_NODELIST")
        if not hosts:
            return None
        command = ["scontrol", "show", "hostnames", hosts]
        try:
            return subprocess.check_output(command, text=True).split()[0]
        except (IndexError, OSError, subprocess.CalledProcessError):
            return None


def _environment_of(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/environ").read_bytes()
    except PermissionError:
        return b""
