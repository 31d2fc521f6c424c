"""The vendor's learning-rate schedules. Pass each step's rate as `hyperparam_dict["lr"]`."""

import argparse
import math
from collections.abc import Callable

from openrdu import Error
from openrdu.errors import hint
from sambaflow.samba._ignored import note_ignored

# From the part of the decay that is done, to the part of the peak rate that is left.
_DECAYS: dict[str, Callable[[float], float] | None] = {
    "fixed_lr": None,
    "cosine_schedule_with_warmup": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "polynomial_decay_schedule_with_warmup": lambda done: 1 - done,
}


def add_schedule_args(parser: argparse.ArgumentParser, learning_rate: float = 1e-3) -> None:
    """Adds `--lr_schedule`, `--learning_rate`, `--warmup_steps` and `--max_steps`."""
    add = parser.add_argument
    add("--lr_schedule", choices=list(_DECAYS), default="fixed_lr", help="how the rate changes")
    add("--learning_rate", "--lr", type=float, default=learning_rate, help="the peak rate")
    add("--warmup_steps", type=int, default=0, help="steps over which it rises from zero")
    add("--max_steps", type=int, help="the last step, by which it has fallen to zero")


def learning_rate_at(
    step: int, schedule: str, peak: float, warmup_steps: int, max_steps: int
) -> float:
    """The rate after `step` steps. It rises linearly to `peak`, then decays to 0 at `max_steps`."""
    if schedule not in _DECAYS:
        raise Error(f"there is no schedule {schedule!r}{hint(schedule, _DECAYS)}")
    decay = _DECAYS[schedule]
    if decay is None:
        note_ignored(**{f"warmup_steps under {schedule}": warmup_steps})
        return peak
    if step < warmup_steps:
        return peak * step / warmup_steps
    return peak * decay(min(1, (step - warmup_steps) / max(1, max_steps - warmup_steps)))
