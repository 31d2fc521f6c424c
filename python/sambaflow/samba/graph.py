"""The graphs of a multigraph PEF."""

import itertools
from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from openrdu import Error
from openrdu.tracing import tensors_in
from sambaflow.samba._ignored import note_ignored
from sambaflow.samba._trace import Trace
from sambaflow.samba.sambatensor import SambaTensor

# For each traced output, its trace and its position there.
_origins = WeakIdKeyDictionary()
_serial = itertools.count()


def trace_multigraph(
    model: nn.Module, inputs: Any, init_output_grads: bool = False, trace_prefix: str = ""
) -> tuple[SambaTensor, ...]:
    """Traces one graph for inference. Returns stand-ins for its outputs, which have no values.

    The stand-ins are named `PREFIX__outputs__0` and so on, and may be the inputs of another trace.
    """
    note_ignored(init_output_grads=init_output_grads)
    trace = Trace(model, inputs)
    prefix = trace_prefix or f"graph{next(_serial)}"
    outputs = []
    for position, node in enumerate(trace.output_nodes):
        value = node.meta["val"]
        stand_in = torch.zeros((), dtype=value.dtype).expand(value.shape)
        outputs.append(SambaTensor(stand_in, name=f"{prefix}__outputs__{position}"))
        _origins[outputs[-1]] = (trace, position)
    return tuple(outputs)


class FwdGraph:
    """A named graph for `session.add_graph`, made from one call of `trace_multigraph`.

    `inputs` are all the inputs of that call, and `outputs` some or all of what it returned.
    """

    def __init__(self, inputs: Any, outputs: Any, name: str) -> None:
        self.name = name
        origins = [(_origins.get(tensor), tensor) for tensor in tensors_in(outputs)]
        traces = {origin and origin[0] for origin, _ in origins}
        if len(traces) != 1 or None in traces:
            raise Error(f"the outputs of graph {name!r} must come from one trace_multigraph")
        self.trace: Trace = traces.pop()
        self.outputs: dict[int, Any] = {origin[1]: tensor for origin, tensor in origins}
        if set(map(id, tensors_in(inputs))) != set(map(id, self.trace.inputs)):
            raise Error(
                f"the inputs of graph {name!r} are not those of its trace; to begin in the middle "
                "of a model, trace that part on its own"
            )
