"""Launchers, a private SLURM, and two hosts on one computer."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import HANG_SECONDS, ROOT, path_with_tools

SLURM_EXAMPLES = ROOT / "examples" / "slurm"
MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


def start(*words, cwd=None, **variables):
    """A process whose two streams are one, and that finds this checkout's commands."""
    environment = os.environ | {
        "PATH": path_with_tools(),
        "OMP_NUM_THREADS": "1",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        # CI has no user but root.
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    return subprocess.Popen(
        list(map(str, words)),
        cwd=cwd,
        env=environment | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, fails=False):
    """All that it has printed."""
    try:
        output = process.communicate(timeout=HANG_SECONDS)[0]
    finally:
        process.terminate()
    assert (process.returncode != 0) == fails, output
    return output


def run(*words, fails=False, **options):
    return finish(start(*words, **options), fails)


@contextlib.contextmanager
def private_slurm():
    """While it lasts, SLURM's commands reach this one alone. A failure has the script's advice."""
    script = SLURM_EXAMPLES / "private-slurm.sh"
    # The paths of pytest's own folders are too long for sockets.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for setting in shlex.split(run(script, "start", folder).rpartition("export ")[2]):
            name, _, value = setting.partition("=")
            patch.setenv(name, os.path.expandvars(value))
        try:
            yield Path(folder)
        finally:
            run(script, "stop", folder)


class Host:
    """It sees no process of the other host, and its only way out is the link to that one."""

    def __init__(self, number):
        self.name = f"openrdu-{os.getpid()}-{number}"
        self.address = f"10.0.0.{number + 1}"
        self.prefix = ["ip", "netns", "exec", self.name]
        self.prefix += ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]

    def ip(self, words):
        run("ip", "-netns", self.name, *words.split())


@contextlib.contextmanager
def two_hosts():
    hosts = first, second = Host(0), Host(1)
    with contextlib.ExitStack() as stack:
        for host in hosts:
            if subprocess.run(["ip", "netns", "add", host.name], check=False).returncode != 0:
                pytest.skip("making network namespaces needs root")
            stack.callback(run, "ip", "netns", "delete", host.name)
        first.ip(f"link add wire type veth peer name wire netns {second.name}")
        for host in hosts:
            host.ip(f"address add {host.address}/24 dev wire")
            host.ip("link set wire up")
            host.ip("link set lo up")
        yield hosts
