"""Opens a PEF, and refuses one that does not fit the app."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from openrdu import Error, Program, _native
from openrdu.compiler import read_metadata
from openrdu.errors import check_version
from openrdu.flags import all_values, last_value
from sambaflow.logging import samba_logger
from sambaflow.samba._compiling import METADATA_FORMAT, METADATA_VERSION
from sambaflow.samba._gradients import GRADIENT
from sambaflow.samba._multigraph import Multigraph
from sambaflow.samba._trace import Trace
from sambaflow.samba._training import OPTIONS, Optimizers

# What a PEF says about its trace if it has no such key. `None` stands for unknown.
_METADATA_DEFAULTS = {
    "losses_were_named": False,
    "frozen": [],
    "dropout": None,
    "compiler_flags": "",
}


def simulator_threads() -> int | None:
    text = os.environ.get("SN_NUM_THREADS", "")
    if text and not (text.isdecimal() and int(text) <= 1024):
        raise Error(f"SN_NUM_THREADS is {text!r}, but must be a number from 0 to 1024")
    return min(int(text), len(os.sched_getaffinity(0))) if text else None


def fits_chips(program: Program, chips: object) -> bool:
    """Whether the PEF was compiled for `chips`, of which it may leave some idle.

    The default, 1, fits any PEF.
    """
    if chips in (None, 1, program.chips):
        return True
    flags = (read_metadata(program.pef) or {}).get("flags", {})
    return bool(chips == last_value(flags.get("n_chips")))


def _chip_differences(program: Program, settings: Mapping[str, Any]) -> list[str]:
    arch, tiles, chips = (last_value(settings.get(key)) for key in ("arch", "num_tiles", "n_chips"))
    compared = (
        ("the chip", arch and _native.arch_name(str(arch)), program.arch),
        ("--num-tiles", tiles, program.tiles),
        ("--n-chips", None if fits_chips(program, chips) else chips, program.chips),
    )
    return [
        f"{what} is {wanted} here, but {compiled} in the PEF"
        for what, wanted, compiled in compared
        if wanted and wanted != compiled
    ]


def compiled_optimizers(metadata: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The PEF's optimizers, in the form of `Optimizers.describe`."""
    return metadata["training"]["optimizers"] if metadata["training"] else []


def optimizer_differences(
    here: Sequence[Mapping[str, Any]], model: nn.Module, there: Sequence[Mapping[str, Any]]
) -> list[str]:
    """`here` describes the app's optimizers. One may leave out weights that are frozen now."""
    if not here:
        return []
    kinds = [", ".join(each["kind"] for each in side) or "none" for side in (here, there)]
    if kinds[0] != kinds[1]:
        return [f"the optimizer is {kinds[0]} here, but {kinds[1]} in the PEF"]
    # Clipping can be turned off, but the optimizers that clip share one norm.
    clips = any("max_grad_norm" in each for each in here)
    differences = []
    for ours, theirs in zip(here, there, strict=True):
        odd = set(ours["parameters"]).symmetric_difference(theirs["parameters"])
        if odd := {name for name in odd if model.get_parameter(name).requires_grad}:
            differences.append(f"{ours['kind']} trains {min(odd)!r}")
        for option in (each for each in OPTIONS if ours.get(each) != theirs.get(each)):
            differences.append(f"{ours['kind']} has {option}={ours.get(option) or theirs[option]}")
        if clips and ("max_grad_norm" in ours) != ("max_grad_norm" in theirs):
            differences.append(f"{ours['kind']} has a max_grad_norm")
    return [f"{each} either only here or only in the PEF" for each in differences]


def open_pef(pef: str, settings: Mapping[str, Any]) -> tuple[Program, dict[str, Any]]:
    """The loaded program, and what `session.compile` recorded in it."""
    load = functools.partial(
        Program,
        pef,
        threads=simulator_threads(),
        timing_only=bool(settings.get("timing_only")),
        awaits_weights=True,
    )
    program = load()
    metadata = read_metadata(pef)
    if not isinstance(metadata, dict) or metadata.get("format") != METADATA_FORMAT:
        raise Error(f"{pef} has no record of a traced model; make it with the app's own `compile`")
    check_version(f"{pef}: the record of its trace", metadata.get("version"), METADATA_VERSION)
    # One list of arguments often serves both commands, so only new settings are overrides.
    compiled_with = all_values(metadata["flags"].get("arch_set"))
    if changes := [c for c in all_values(settings.get("arch_set")) if c not in compiled_with]:
        program = load(arch_set=changes)
    return program, _METADATA_DEFAULTS | metadata


@contextlib.contextmanager
def trainable_as_compiled(
    model: nn.Module, program: Program, metadata: Mapping[str, Any]
) -> Iterator[None]:
    """Freezing a weight takes no new PEF, but may change what a custom backward computes."""
    frozen = set(metadata["frozen"])
    with contextlib.ExitStack() as undo:
        for name, weight in model.named_parameters() if isinstance(model, nn.Module) else ():
            if name in frozen or (
                GRADIENT + name in program.residents and weight.is_floating_point()
            ):
                undo.callback(weight.requires_grad_, weight.requires_grad)
                weight.requires_grad_(name not in frozen)
        yield


def check_fit(
    program: Program,
    metadata: dict[str, Any],
    trace: Trace | Multigraph,
    optimizers: Optimizers | None,
    settings: Mapping[str, Any],
) -> None:
    differences = trace.differences(metadata["signature"])
    if optimizers and isinstance(trace, Trace) and not differences:
        compiled = compiled_optimizers(metadata)
        differences = optimizer_differences(optimizers.describe(), trace.model, compiled)
    differences = _chip_differences(program, settings) + differences
    if differences:
        # Layers such as BatchNorm compute something else in training.
        how = " with --inference" if settings.get("inference") and metadata["training"] else ""
        raise Error(
            f"{program.pef} does not fit this app; give `run` the model, batch size and chip that "
            f"`compile` had, or compile again{how}:\n  " + "\n  ".join(differences)
        )


def note_lost_digits(program: Program, optimizers: Optimizers, metadata: Mapping[str, Any]) -> None:
    """Warns if an optimizer asks for `fp32_params`, but the PEF was compiled without."""
    for ours, theirs in zip(optimizers.describe(), compiled_optimizers(metadata), strict=False):
        stored = (program.residents.get(name) for name in ours["parameters"])
        is_narrow = any(each and each.dtype.itemsize < 4 for each in stored)
        if is_narrow and ours["fp32_params"] and not theirs["fp32_params"]:
            samba_logger.warning(
                f"{program.pef} was compiled without fp32_params, so it rounds small updates away; "
                "compile again to keep them",
                log_limit=1,
            )


def arm_error_replay(program: Program, settings: Mapping[str, Any]) -> None:
    if program.timing_only:
        return
    for memory in ("dram", "scratchpad"):
        key = f"{memory}_ue_replay"
        if settings.get(f"enable_{key}") or os.environ.get(key.upper()) == "1":
            program.session.enable_replay(memory)
    for memory, step in settings.get("inject_ue") or ():
        program.session.inject_error(memory, step)
