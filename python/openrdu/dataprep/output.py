"""Makes a result out of sight, and puts it in place only when it is whole."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from openrdu.errors import Error
from openrdu.files import claimed, inherit_permissions, write_json

METADATA = "metadata.yaml"
CATEGORIES = "category_to_id.json"
SKIPPED_LINES = "json_load_failed_lines.log"
LOG = "logs.log"
TOKENIZER = "tokenizer"
SPLITS = "splits"
TEST_FILES = "test_files"
_CHECKSUMS = "sha256"
_NAMES = {METADATA, CATEGORIES, SKIPPED_LINES, LOG, TOKENIZER, SPLITS, TEST_FILES, _CHECKSUMS}
_SCRATCH = ".openrdu.partial"
_SHARD = re.compile(r"(train|dev)_[0-9]+_of_[0-9]+\.hdf5")


def _files_under(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.rglob("*")))


def write_checksums(folder: Path) -> None:
    entries = {}
    for path in _files_under(folder):
        with path.open("rb") as file:
            entries["_".join(path.relative_to(folder).parts)] = {
                "sha256": hashlib.file_digest(file, "sha256").hexdigest(),
                "size": path.stat().st_size,
                "modified_time": path.stat().st_mtime,
            }
    write_json(folder / _CHECKSUMS / "files_metadata.json", entries)


def _beside(place: Path) -> Path:
    """The hidden folder of whichever run is making `place`."""
    digest = hashlib.sha256(os.fsencode(place.name)).hexdigest()
    return place.parent / f".{digest[:16]}.partial"


@contextlib.contextmanager
def _scratch(folder: Path, target: Path) -> Iterator[Path]:
    """Claims a hidden folder, clears what a killed run left, and gives an empty folder in it."""
    with claimed(folder, called=target):
        try:
            # It may replace a private result.
            folder.chmod(folder.stat().st_mode & ~0o077)
            for left in folder.iterdir():
                shutil.rmtree(left)
            (new := folder / "new").mkdir()
            yield new
        except OSError as error:
            if error.filename and not Path(error.filename).is_relative_to(folder):
                raise
            raise Error(f"cannot write {target}: {error.strerror or error}") from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _finish(new: Path, folder: Path) -> None:
    """Flushes the result, which takes the permissions of what it replaces in `folder`."""
    for path in sorted(new.rglob("*"), reverse=True):
        earlier = folder / path.relative_to(new)
        # The earlier result may have had another number of files.
        if not earlier.exists() and re.search("_of_[0-9]+$", path.stem):
            earlier = min(earlier.parent.glob(f"*_of_*{path.suffix}"), default=earlier)
        descriptor = os.open(path, os.O_RDONLY)
        try:
            inherit_permissions(descriptor, earlier)
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def new_file(target: Path, *, overwrite: bool) -> Iterator[Path]:
    if target.exists() and not target.is_file():
        raise Error(f"{target} is not a file; choose another --output_path")
    place = target.resolve()
    with _scratch(_beside(place), target) as new:
        if target.exists() and not overwrite:
            raise Error(f"{target} exists; pass --overwrite_output_path to replace it")
        yield new / place.name
        _finish(new, place.parent)
        (new / place.name).replace(place)


def _earlier_result(folder: Path) -> list[Path]:
    return [p for p in sorted(folder.glob("*")) if p.name in _NAMES or _SHARD.fullmatch(p.name)]


def _check_replacing(target: Path, inputs: Iterable[Path], *, overwrite: bool) -> None:
    earlier = _earlier_result(target.resolve())
    for path in inputs:
        if any(map(path.resolve().is_relative_to, earlier)):
            raise Error(f"the result would replace the input {path}; choose another --output_path")
    if earlier and not overwrite:
        raise Error(
            f"{target} already has {earlier[0].name}; pass --overwrite_output_path to replace "
            "the earlier result"
        )


@contextlib.contextmanager
def new_folder(target: Path, inputs: Iterable[Path], *, overwrite: bool) -> Iterator[Path]:
    """In a folder that exists, only the names that a result can have are replaced."""
    if target.exists() and not target.is_dir():
        raise Error(f"{target} is not a folder; choose another --output_path")
    place = target.resolve()
    with contextlib.ExitStack() as stack:
        # A folder that exists may be a mount, or lie where this user cannot write. It may also have
        # been made since another run began beside it.
        if not place.exists() or _beside(place).exists():
            new = stack.enter_context(_scratch(_beside(place), target))
        if place.exists():
            new = stack.enter_context(_scratch(place / _SCRATCH, target))
        _check_replacing(target, inputs, overwrite=overwrite)
        yield new
        _finish(new, place)
        if not place.exists():
            new.rename(place)
            return
        (old := new.with_name("old")).mkdir()
        # The metadata leaves first and comes last, so it never describes a mixture.
        for path in sorted(_earlier_result(place), key=lambda path: path.name != METADATA):
            path.rename(old / path.name)
        for path in sorted(new.iterdir(), key=lambda path: path.name == METADATA):
            path.rename(place / path.name)
