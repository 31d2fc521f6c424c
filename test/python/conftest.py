from pathlib import Path

import pytest
import torch

pytest.register_assert_rewrite("harness")

from harness import Workspace  # noqa: E402 (the rewrite must be asked for before the import)


@pytest.fixture(autouse=True)
def seed() -> None:
    """Every test draws the same weights and inputs, whichever tests ran before it."""
    torch.manual_seed(0)


@pytest.fixture
def workspace(tmp_path: Path) -> Workspace:
    return Workspace(tmp_path)
