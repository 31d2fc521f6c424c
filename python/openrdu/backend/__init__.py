"""The back end of `torch.compile(module, backend="openrdu", options=flags)`.

AOTAutograd turns each of Dynamo's graphs into a forward and a backward graph without side effects,
and sees to aliasing, mutation, autocast and custom gradients. `SizedGraphs` runs each of them.
"""

import functools
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as aot_config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from openrdu.backend import layers, overlaps
from openrdu.backend.decompositions import decompositions
from openrdu.backend.origins import Origins, mark_arguments, name_gradients
from openrdu.backend.running import SizedGraphs
from openrdu.flags import flag_words, last_value

# Otherwise Dynamo leaves recurrent layers to the host, and the predicted time lacks them.
torch._dynamo.config.allow_rnn = True

_AOT_SETTINGS = {
    # As when `backward` is called outside of autocast, which is what PyTorch asks for.
    "backward_pass_autocast": "off",
    # Saved tensors are never overwritten, so `retain_graph` may be given at any time.
    "donated_buffer": False,
}
_graph_numbers = itertools.count()


def _partition(joint: fx.GraphModule, inputs: Any, **options: Any) -> Any:
    layers.drop_snapshots(joint.graph)
    name_gradients(joint.graph)
    # A checkpoint keeps its random numbers, as the backward program has a seed of its own.
    for node in joint.graph.nodes:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            for kept in (node, *(node.users if isinstance(node.meta["val"], tuple) else ())):
                kept.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, inputs, **options)


def _boxed(call: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    """AOTAutograd then passes one list, and lets the callee free what is in it."""
    vars(call)["_boxed_call"] = True
    return call


def _trace(
    flags: Mapping[str, object], graph: fx.GraphModule, examples: Sequence[Any], is_static: bool
) -> overlaps.Traced:
    name = f"{last_value(flags.get('pef_name')) or 'graph'}{next(_graph_numbers)}"
    origins = Origins(graph.graph)

    def forward(traced: fx.GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
        origins.read_forward(traced.graph)
        graphs = SizedGraphs(traced, origins, flags, name, is_backward=False)
        return _boxed(overlaps.with_shared_pieces(traced.graph, graphs))

    def backward(traced: fx.GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
        # The forward pass has checked the overrides, and has operators that this one lacks.
        its = {**flags, "allow_unused_overrides": True}
        return _boxed(SizedGraphs(traced, origins, its, f"{name}_backward", is_backward=True))

    trace = aot_autograd(
        fw_compiler=forward,
        bw_compiler=backward,
        partition_fn=_partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
        ignore_shape_env=is_static,
    )
    with aot_config.patch(_AOT_SETTINGS), layers.kept_whole():
        return overlaps.Traced(trace(graph, examples), origins.written)


def compile_graph(
    graph: fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    flags = {"pef_name": name, **(options or {})}
    flag_words(flags)
    if mode:
        warnings.warn(
            f"mode={mode!r} has no effect on the openrdu back end; its `options` are the flags of "
            "sn-compile",
            stacklevel=1,
        )
    mark_arguments(graph.graph, examples)
    return overlaps.guarded(functools.partial(_trace, flags), graph, examples)
