import os
import runpy
import sys
from pathlib import Path

import pytest
import torch

from openrdu.installation import examples_path

pytest.register_assert_rewrite("harness")

from harness import Workspace  # noqa: E402 (the rewrite must be asked for before the import)

# PyTorch is installed without bytecode, and each process that a test starts would compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True, scope="session")
def private_node(tmp_path_factory):
    """The tests' runs neither wait for this computer's own node nor leave faults on it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENRDU_NODE_DIR", str(tmp_path_factory.mktemp("node")))
        yield


@pytest.fixture(autouse=True)
def seed() -> None:
    """Every test draws the same weights and inputs, whichever tests ran before it."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def no_process_group():
    """A data-parallel app that ran in this process leaves one, which other libraries would use."""
    yield
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@pytest.fixture
def workspace(tmp_path: Path) -> Workspace:
    return Workspace(tmp_path)


@pytest.fixture
def app(tmp_path, monkeypatch, capsys):
    """Runs an example app in this process, which saves importing PyTorch. Returns its output."""

    def run(script, words):
        path = examples_path() / "apps" / script
        monkeypatch.syspath_prepend(path.parent)
        monkeypatch.setattr(sys, "argv", [script, *words.split()])
        runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run
