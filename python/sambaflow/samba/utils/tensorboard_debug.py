"""Where the RDU's results depart from the CPU's."""

import argparse
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from openrdu.reference import relative_error
from openrdu.tracing import as_call, tensors_in
from sambaflow.samba._session import session
from sambaflow.samba.conversion import to_torch
from sambaflow.samba.sambatensor import SambaTensor


def dump_accuracy_debug_info(
    args: argparse.Namespace, model: nn.Module, inputs: Any, traced_outputs: Sequence[SambaTensor]
) -> dict[str, float]:
    """Prints and returns each output's relative L2 error. It writes no TensorBoard file."""
    actual = session.run(inputs, traced_outputs, section_types=["fwd"])
    arguments, keywords = as_call(inputs)
    with torch.no_grad():
        expected = tensors_in(model(*arguments, **keywords))
    errors = {
        str(output.sn_name): relative_error(to_torch(output), to_torch(reference))
        for output, reference in zip(actual, expected, strict=True)
    }
    for name, error in errors.items():
        print(f"{name}: error {error:.2e} against the CPU")
    return errors
