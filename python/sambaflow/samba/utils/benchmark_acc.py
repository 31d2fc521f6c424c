"""Reports of accuracy."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from openrdu.files import PathLike, write_text


@dataclasses.dataclass
class AccuracyReport:
    """Metrics, which may be numbers or scalar tensors, with the size of the run."""

    val_metrics: Mapping[str, Any]
    batch_size: int
    num_iterations: int

    def save(self, path: PathLike) -> None:
        """Writes the fields as JSON."""
        write_text(path, json.dumps(vars(self), indent=2, default=lambda x: x.tolist()) + "\n")
