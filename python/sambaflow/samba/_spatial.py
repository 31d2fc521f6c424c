"""Under spatial mapping, one launch takes several of the app's batches."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from openrdu import Program
from openrdu.flags import last_value
from openrdu.tracing import tensors_in
from sambaflow.samba.sambatensor import SambaTensor


def for_spatial_mapping(
    inputs: Any, flags: Mapping[str, Any], program: Program | None = None
) -> Any:
    """Repeats the inputs along their `batch_dim`, unless they already have the program's shapes."""
    batches = last_value(flags.get("num_spatial_batches"))
    if last_value(flags.get("mapping")) != "spatial" or not isinstance(batches, int) or batches < 2:
        return inputs
    shapes = [tensor.shape for tensor in tensors_in(inputs)]
    if program and shapes == [declared.shape for declared in program.inputs()]:
        return inputs

    def repeat(tensor: SambaTensor) -> SambaTensor:
        if tensor.batch_dim is None:
            return tensor
        repeated = torch.cat([tensor] * batches, tensor.batch_dim)
        return SambaTensor(repeated, name=tensor.sn_name, batch_dim=tensor.batch_dim)

    return pytree.tree_map_only(SambaTensor, repeat, inputs)
