"""Each step's hyperparameters: those of the optimizers and the model, under `hyperparam_dict`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from openrdu import Error, Program
from sambaflow.logging import samba_logger

# Apps pass these whatever the PEF has: a rate to a forward pass, or a momentum to AdamW.
_COMMON_KEYS = ("lr", "momentum", "weight_decay", "p")
# The largest limit that a PEF takes.
_NO_CLIPPING = 1e38


def as_numbers(given: Mapping[str, Any]) -> dict[str, float]:
    numbers = {}
    for key, value in given.items():
        try:
            numbers[key] = float(value)
        except (TypeError, ValueError):
            raise Error(f"the hyperparameter {key!r} must be a number, not {value!r}") from None
    return numbers


def _key_of(name: str) -> str:
    return name.partition("/")[2]


class Hyperparameters:
    def __init__(self, program: Program, optimizers: Sequence[Mapping[str, Any]]) -> None:
        """`optimizers` are the PEF's."""
        self._program = program
        self._compiled = program.hyperparameters()
        self._on_device = dict(self._compiled)
        self._prefixes = [each["prefix"] for each in optimizers]
        self._dropouts = {n: rate for n, rate in self._compiled.items() if n.startswith("dropout")}

    def check_keys(self, given: Mapping[str, float]) -> None:
        for key, value in given.items():
            if key in self._compiled or key in map(_key_of, self._compiled):
                continue
            if key not in _COMMON_KEYS:
                # This call fails, with a message that lists the PEF's keys.
                self._program.set_hyperparameter(key, value)
            elif value != 0:
                samba_logger.warning(f"the PEF has no hyperparameter {key!r}", log_limit=1)

    def set_for_update(
        self, groups: Sequence[Mapping[str, Any]], given: Mapping[str, float]
    ) -> None:
        """`groups` describes the app's optimizers as they are now. Without any, the PEF's count."""
        values = {n: value for n, value in self._compiled.items() if n not in self._dropouts}
        for index, (group, prefix) in enumerate(zip(groups, self._prefixes, strict=False)):
            own = group["hyperparameters"] | {
                "max_grad_norm": min(group.get("max_grad_norm", _NO_CLIPPING), _NO_CLIPPING)
            }
            named = {f"{index}/{prefix}{key}": value for key, value in own.items()}
            values |= {name: value for name, value in named.items() if name in values}
        for key, value in given.items():
            names = [name for name in values if _key_of(name) == key]
            if key.endswith("weight_decay"):
                # Beside groups that decay, one that was made without is meant to stay so.
                names = [name for name in names if values[name] != 0] or names
            values |= dict.fromkeys(names, value)
        self._set(values, given)

    def set_for_forward(self, rates: Mapping[float, float], given: Mapping[str, float]) -> bool:
        """`rates` maps compiled rates of dropout to new ones. Returns whether any is above 0."""
        stored = {np.float32(compiled).item(): rate for compiled, rate in rates.items()}
        self._set({name: stored.get(rate, rate) for name, rate in self._dropouts.items()}, given)
        return any(self._on_device[name] for name in self._dropouts)

    def has_momentum(self, index: int) -> bool:
        return bool(self._on_device.get(f"{index}/{self._prefixes[index]}momentum"))

    def compiled_rates(self) -> list[float]:
        return list(self._dropouts.values())

    def _set(self, values: Mapping[str, float], given: Mapping[str, float]) -> None:
        for name, usual in values.items():
            if (value := given.get(name, usual)) != self._on_device[name]:
                try:
                    self._program.set_hyperparameter(name, value)
                except Error as error:
                    raise Error(str(error).replace(name, _key_of(name))) from None
                self._on_device[name] = value
