"""Dropout in a trace. A PEF for training has a hyperparameter for each distinct rate above 0."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Dropout:
    """An operator that drops, or would at a rate above 0."""

    title: str
    rate: float


def match_rates(
    traced: Mapping[str, Dropout], compiled: Mapping[str, float], override: float | None
) -> tuple[dict[float, float], list[str]]:
    """The value that each compiled rate must take now, and what no such values can give.

    The keys are places in the trace, which end with the operator's name.
    `override` is the `p` of `hyperparam_dict`.
    """
    rates: dict[float, float] = {}
    differences = []
    for place in {**compiled, **traced}:
        before, now = compiled.get(place, 0.0), traced.get(place)
        rate = now.rate if now else 0.0
        # The rate of SELU's dropout is folded into other constants.
        is_adjustable = before != 0 and "alpha" not in place
        if now and override is not None and (is_adjustable or rate or not compiled):
            rate = override
        title = now.title if now else "a dropout"
        if not is_adjustable and rate != before:
            differences.append(f"{title} has the rate {rate:g} here, but {before:g} in the PEF")
        elif is_adjustable and rates.setdefault(before, rate) != rate:
            differences.append(
                f"{title} has the rate {rate:g} here, but in the PEF it shares one with a dropout "
                f"that has {rates[before]:g}"
            )
    return rates, differences[:1]
