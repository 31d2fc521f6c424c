"""Tracing, seeding, comparing and saving."""

import os
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from openrdu import Error
from openrdu.files import PathLike, atomic_file
from sambaflow.samba._ignored import note_ignored
from sambaflow.samba._session import session
from sambaflow.samba.nn.parameter import SambaParameter
from sambaflow.samba.sambatensor import SambaTensor, placements, plain


def trace_graph(
    model: nn.Module,
    inputs: Any,
    optim: Any = None,
    init_output_grads: bool = True,
    loss_indices: Sequence[int] | None = None,
    pef: PathLike | None = "",
    mapping: str = "section",
    data_parallel_mode: str = "normal",
    transfer_device: bool = True,
    config_dict: Mapping[str, Any] | None = None,
    distlearn_config: object = None,
    dev_mode: bool = False,
    squeeze_bs_dim: bool = False,
) -> tuple[SambaTensor, ...]:
    """Loads the PEF, checks that it fits, and puts the weights and optimizer state on the device.

    Returns the traced outputs, which also become `model.output_tensors`. `pef` defaults to `--pef`.
    With `transfer_device=False`, the device keeps the weights that were compiled.
    """
    note_ignored(
        init_output_grads=not init_output_grads,
        mapping=mapping != "section",
        data_parallel_mode=data_parallel_mode != "normal",
        distlearn_config=distlearn_config,
        dev_mode=dev_mode,
        squeeze_bs_dim=squeeze_bs_dim,
    )
    with session.profiler.event("trace_graph"):
        loaded = session.load(model, inputs, optim, pef, config_dict)
        if loss_indices is not None:
            loaded.keep_only_seeds(loss_indices)
        if transfer_device:
            loaded.transfer()
    vars(model)["output_tensors"] = loaded.outputs
    return loaded.outputs


def init_output_grads(
    output_tensors: Sequence[SambaTensor],
    unspecified_tensor_grad: Sequence[SambaTensor] = (),
    customized_tensors_dict: Mapping[Any, Tensor] | None = None,
    is_variable_batch_size: bool = False,
) -> None:
    """Sets the `sn_grad` of each differentiated output, where backward passes start from.

    The value is ones, unless `customized_tensors_dict` has one for the output or its name. Outputs
    in `unspecified_tensor_grad` are left as they are.
    """
    note_ignored(is_variable_batch_size=is_variable_batch_size)
    given = {getattr(key, "sn_name", key): x for key, x in (customized_tensors_dict or {}).items()}
    skipped = {getattr(tensor, "sn_name", tensor) for tensor in unspecified_tensor_grad}
    for output in output_tensors:
        place = placements.get(output)
        if output.sn_name in given:
            output.sn_grad = given[output.sn_name]
        elif place and place.gradient and output.sn_name not in skipped:
            output.sn_grad = torch.ones(output.shape)


def set_seed(seed: int) -> None:
    """Seeds Python, NumPy, PyTorch and the device's dropout. `$SAMBA_SEED` takes precedence."""
    if text := os.environ.get("SAMBA_SEED"):
        if not text.isdecimal() or int(text) >= 2**63:
            raise Error(f"SAMBA_SEED is {text!r}, but must be a whole number below 2^63")
        seed = int(text)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
    session.reseed()


def get_file_dir(file: PathLike) -> str:
    """The folder that holds the file."""
    return str(Path(file).resolve().parent)


def assert_close(
    actual: Tensor,
    expected: Tensor,
    name: str = "",
    threshold: float = 5e-3,
    visualize: bool = False,
) -> None:
    """Raises `AssertionError` if the RMS difference exceeds `threshold` times the values' scale.

    The scale is the largest magnitude, but at most 32 times the RMS of the values. That cap matters
    where most elements are small, as in an embedding's gradient.

    If the loaded PEF rounds to BF16, `threshold` grows by one step of that type (2^-7), since the
    thresholds in the vendor's apps are below what BF16 can resolve.
    """
    note_ignored(visualize=visualize)
    threshold += torch.finfo(torch.bfloat16).eps if session.rounds_to_bf16 else 0
    a, b = (plain(tensor).detach().double().squeeze() for tensor in (actual, expected))
    if a.shape != b.shape:
        raise AssertionError(f"{name}: the shapes {list(a.shape)} and {list(b.shape)} differ")
    differences = torch.where(a == b, 0, a - b)
    if differences.any():
        sizes = torch.maximum(a.abs(), b.abs()).nan_to_num(posinf=0)
        scale = torch.minimum(sizes.max(), 32 * sizes.square().mean().sqrt())
        error = float(differences.square().mean().sqrt() / scale)
        if not error <= threshold:
            raise AssertionError(f"{name}: the error is {error:.3g}, above {threshold:g}")


def weight_norm_(module: nn.Module, name: str = "weight", dim: int = 0) -> nn.Module:
    """Splits a weight into its length and direction, as PyTorch's `weight_norm` does.

    The two parts get the weight's `sn_name`, followed by `_magnitude` and `_direction`.
    """
    weight = module.get_parameter(name)
    sn_name = getattr(weight, "sn_name", None)
    # PyTorch makes the parts only of its own class.
    weight.__class__ = nn.Parameter
    normalized: nn.Module = nn.utils.parametrizations.weight_norm(module, name, dim)
    parts = normalized.get_submodule(f"parametrizations.{name}").parameters()
    for parameter, suffix in zip(parts, ("magnitude", "direction"), strict=True):
        if sn_name:
            parameter.__class__ = SambaParameter
            vars(parameter)["sn_name"] = f"{sn_name}_{suffix}"
    return normalized


def save_checkpoint(state: object, path: PathLike) -> None:
    """Like `torch.save`, but an earlier file stays whole if the process is killed on the way.

    SambaFlow has no such function.
    """
    with atomic_file(path) as file:
        torch.save(state, file)
