"""Saving and claiming: permissions stay, and a kill leaves nothing in the way."""

import os
import signal
import stat
import subprocess
import sys

import pytest

from openrdu import Error
from openrdu.files import atomic_file, claimed, write_text

# As on NFS: without this flag's own bit, opening a folder for writing fails.
WITHOUT_UNNAMED_FILES = "os.O_TMPFILE = os.O_DIRECTORY"


@pytest.fixture
def paused():
    """Starts a script, and waits until it calls `pause()`. Closing its input lets it go on."""
    processes = []

    def start(script, *arguments):
        prelude = (
            "import os, sys\nfrom openrdu.files import *\n"
            "def pause(): print(flush=True); sys.stdin.read()\n"
        )
        command = [sys.executable, "-c", prelude + script, *arguments]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert processes[-1].stdout.readline() == b"\n"
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def writer(setup=""):
    return f"{setup}\nwith atomic_file(sys.argv[1]) as f: f.write(b'new'); f.flush(); pause()"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_claim_refuses_others_until_its_holder_is_killed(tmp_path, paused):
    folder = tmp_path / "runs" / "first"
    # The worker outlives the holder, as a data loader's does for a while.
    holder = paused(
        "with claimed(sys.argv[1]):\n  sys.stdin.read() if os.fork() else pause()", folder
    )
    (link := tmp_path / "link").symlink_to(folder)
    for name in (folder, link):
        with pytest.raises(Error, match=f"{name} is in use by another run"), claimed(name):
            pass
    holder.kill()
    holder.wait()
    with claimed(folder):
        assert not list(folder.iterdir())
    with claimed(folder):
        pass


def test_a_failed_claim_removes_only_an_empty_folder_of_its_own(tmp_path):
    for folder in (tmp_path / "new", tmp_path):
        with pytest.raises(KeyError), claimed(folder):
            raise KeyError
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(Error, match="file: Not a directory"), claimed(tmp_path / "file"):
        pass


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o755])
def test_saving_keeps_permissions(tmp_path, mode):
    write_text(path := tmp_path / "file", "old")
    (plain := tmp_path / "plain").touch()
    assert mode_of(path) == mode_of(plain)
    path.chmod(mode)
    group = 12 if os.geteuid() == 0 else max([os.getegid(), *os.getgroups()])
    os.chown(path, -1, group)
    with atomic_file(path) as file:
        assert not os.fstat(file.fileno()).st_mode & 0o077
        file.write(b"new")
    assert (path.read_text(), mode_of(path), path.stat().st_gid) == ("new", mode, group)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_write_leaves_nothing(tmp_path, paused, ending):
    (path := tmp_path / "file").write_text("old")
    process = paused(writer("import signal; signal.signal(2, signal.default_int_handler)"), path)
    process.send_signal(ending)
    process.wait()
    # Where files cannot be without a name, it is the next run that cleans up.
    write_text(tmp_path / "next", "")
    assert names_in(tmp_path) == ["file", "next"]
    assert path.read_text() == "old"


def test_the_next_write_removes_a_killed_writers_file_but_not_a_living_ones(tmp_path, paused):
    living = paused(writer(WITHOUT_UNNAMED_FILES), tmp_path / "living")
    killed = paused(writer(WITHOUT_UNNAMED_FILES), tmp_path / "killed")
    killed.kill()
    killed.wait()
    assert len(names_in(tmp_path)) == 2
    write_text(tmp_path / "next", "")
    living.stdin.close()
    assert living.wait() == 0
    assert names_in(tmp_path) == ["living", "next"]
