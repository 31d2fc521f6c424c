"""Folders named `checkpoint-STEP`, with the app's weights and what resuming needs."""

import dataclasses
import os
import re
import shutil
from pathlib import Path

import torch

from common.app import App, Progress
from openrdu import Error
from openrdu.errors import check_version, explained
from sambaflow import samba
from sambaflow.samba import utils

_STATE_FILE = "training_state.pt"
_VERSION = 1


def find_all(output_dir: Path) -> list[Path]:
    """The oldest first."""
    names = (re.fullmatch(r"checkpoint-([0-9]+)", path.name) for path in output_dir.glob("*"))
    return [output_dir / name[0] for name in sorted(filter(None, names), key=lambda n: int(n[1]))]


def _folder_of(output_dir: Path, progress: Progress) -> Path:
    return output_dir / f"checkpoint-{progress.step}"


def save(app: App, optimizer: torch.optim.Optimizer, progress: Progress) -> None:
    """The folder appears whole or not at all. Only the first rank writes it."""
    if not utils.is_main_process():
        return
    samba.session.to_cpu(app.model)
    folder = _folder_of(app.args.output_dir, progress)
    partial = folder.with_name(".checkpoint.partial")
    # A killed run may have left it.
    shutil.rmtree(partial, ignore_errors=True)
    state = {"optimizer": optimizer.state_dict(), "progress": dataclasses.asdict(progress)}
    try:
        with explained(f"cannot write {folder}"):
            partial.mkdir(parents=True)
            app.save_weights(partial)
            torch.save({"version": _VERSION} | state, partial / _STATE_FILE)
            for path in partial.iterdir():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    print(f"Saved {folder}", flush=True)
    for old in find_all(folder.parent)[: -app.args.save_total_limit]:
        shutil.rmtree(old.rename(partial))


def update_progress(output_dir: Path, progress: Progress) -> None:
    """In the checkpoint of its step, if there is one. All else there stays as it was saved."""
    path = _folder_of(output_dir, progress) / _STATE_FILE
    if utils.is_main_process() and path.is_file():
        state = torch.load(path, mmap=True, weights_only=True)
        utils.save_checkpoint(state | {"progress": dataclasses.asdict(progress)}, path)


def load(folder: Path, app: App, optimizer: torch.optim.Optimizer | None) -> Progress:
    if not (folder / _STATE_FILE).is_file():
        raise Error(f"{folder} is not a checkpoint: it has no {_STATE_FILE}")
    with explained(f"{folder} is damaged, or is not of this model; give another --output_dir"):
        state = torch.load(folder / _STATE_FILE, mmap=optimizer is None, weights_only=True)
        check_version(folder, state["version"], _VERSION)
        app.load_weights(folder)
        if optimizer:
            optimizer.load_state_dict(state["optimizer"])
        return Progress(**state["progress"])
