"""Files that appear whole or not at all, and folders that one process holds."""

import contextlib
import errno
import fcntl
import functools
import json
import os
import shutil
import stat
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from openrdu.errors import Error

PathLike = str | os.PathLike[str]

# The C++ tools name and lock theirs in the same way, so each removes what the other left.
_PARTIAL = ".openrdu-{}.partial"
_ACCESS_LIST = "system.posix_acl_access"
_claims: set[int] = set()


class TemporaryFolder:
    """A folder that is removed with the last reference to it. `tempfile`'s would warn then."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="openrdu-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _forget_claims() -> None:
    """A forked worker shares its parent's locks, and may outlive it."""
    while _claims:
        os.close(_claims.pop())


os.register_at_fork(after_in_child=_forget_claims)


def _lock(descriptor: int) -> bool:
    """False if another run holds the lock. The system lifts a lock when its process ends."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some cluster file systems have no locks, and must stay usable.
        return error.errno != errno.EWOULDBLOCK
    return True


@contextlib.contextmanager
def claimed(folder: PathLike, *, called: PathLike | None = None) -> Iterator[Path]:
    """Holds `folder` for this process, or raises `Error` if another run holds it.

    A missing folder is made, and goes again if the block fails and leaves it empty. The claim is a
    lock on the folder itself, so a kill leaves nothing behind. NFS shows such a lock only to the
    processes of one host. Messages name the folder, or `called` in its place.
    """
    path, name = Path(folder).resolve(), called or folder
    try:
        is_new = not path.exists()
        if is_new:
            path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise Error(f"cannot write to {name}: {error.strerror}") from error
    # A folder without links was removed just now, by the run that held it.
    if not _lock(descriptor) or not os.fstat(descriptor).st_nlink:
        os.close(descriptor)
        raise Error(f"{name} is in use by another run; wait for it, or choose another place")
    _claims.add(descriptor)
    try:
        yield Path(folder)
    except BaseException:
        if is_new and descriptor in _claims:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise
    finally:
        if descriptor in _claims:
            _claims.remove(descriptor)
            os.close(descriptor)


def inherit_permissions(new: int, earlier: Path) -> None:
    """Gives the open file `new` the owner, group, access list and mode of `earlier`, if any."""
    try:
        status = earlier.stat()
    except FileNotFoundError:
        return
    # Only root gives files away, and some file systems have no owners, lists or modes.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(new, owner, group)
    with contextlib.suppress(OSError):
        os.removexattr(new, _ACCESS_LIST)
    mode = stat.S_IMODE(status.st_mode)
    if os.fstat(new).st_gid == status.st_gid:
        with contextlib.suppress(OSError):
            os.setxattr(new, _ACCESS_LIST, os.getxattr(earlier, _ACCESS_LIST))
    else:
        # Another group must not gain what the earlier one was allowed.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with contextlib.suppress(OSError):
        os.fchmod(new, mode)


@functools.lru_cache(maxsize=256)
def _remove_abandoned(folder: Path) -> None:
    """Removes the partial files of killed writers. Once is enough, and keeps many writes linear."""
    for path in folder.glob(_PARTIAL.format("*")):
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
            finally:
                os.close(descriptor)


def _create(partial: Path, mode: int) -> tuple[int, bool]:
    """A locked file, and whether it has a name. A nameless file vanishes even after a kill."""
    with contextlib.suppress(OSError):
        if Path("/proc/self/fd").exists():
            descriptor = os.open(partial.parent, os.O_TMPFILE | os.O_WRONLY, mode)
            _lock(descriptor)
            return descriptor, False
    while True:
        descriptor = os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode)
        if _lock(descriptor) and os.fstat(descriptor).st_nlink:
            return descriptor, True
        # Before it was locked, another process took it for abandoned.
        os.close(descriptor)
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, with its permissions, when the block ends well.

    Folders are made.
    """
    target = Path(path).resolve()
    partial = target.parent / _PARTIAL.format(uuid.uuid4().hex)
    try:
        if Path(path).exists() and not Path(path).is_file():
            # Renaming would replace a device or a pipe.
            with Path(path).open("wb") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target.parent)
        descriptor, is_named = _create(partial, 0o600 if target.exists() else 0o666)
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            inherit_permissions(descriptor, target)
            os.fsync(descriptor)
            if not is_named:
                # Only with a folder's descriptor, which it ignores here, does Python follow links.
                os.link(f"/proc/self/fd/{descriptor}", partial, src_dir_fd=descriptor)
            partial.replace(target)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: PathLike, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")
