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
from torch._guards import TracingContext
from torch.utils.checkpoint import CheckpointPolicy

from openrdu.backend import fused, layers, overlaps, unused
from openrdu.backend.decompositions import decompositions
from openrdu.backend.origins import Origins, layer_of, mark_arguments, name_gradients
from openrdu.backend.running import SizedGraphs
from openrdu.flags import flag_words, last_value

# Otherwise Dynamo leaves recurrent layers to the host, and checkpoints in which any Python object
# changes, and the predicted time lacks them.
torch._dynamo.config.allow_rnn = True
torch._dynamo.config.skip_fwd_side_effects_in_bwd_under_checkpoint = True

_graph_numbers = itertools.count()


def _checkpoint_layers(joint: fx.Graph) -> None:
    """Marks each layer as `torch.utils.checkpoint` would, since AOTAutograd divides the step."""
    forward = (node for node in joint.nodes if node.meta.get("partitioner_tag") != "is_backward")
    calls = (node for node in forward if node.op == "call_function")
    for number, (layer, nodes) in enumerate(itertools.groupby(calls, layer_of)):
        for node in nodes if layer else ():
            node.meta.setdefault("recompute", CheckpointPolicy.PREFER_RECOMPUTE)
            node.meta.setdefault("ac_graph_id", number)


def _partition(
    origins: Origins, recomputes: bool, joint: fx.GraphModule, inputs: Any, **options: Any
) -> Any:
    layers.drop_snapshots(joint.graph)
    name_gradients(joint.graph)
    if recomputes:
        _checkpoint_layers(joint.graph)
    # A checkpoint keeps its random numbers, as the backward program has a seed of its own.
    for node in joint.graph.nodes:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            for kept in (node, *(node.users if isinstance(node.meta["val"], tuple) else ())):
                kept.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    if len(names := unused.gradient_names(forward.graph, backward.graph)) > 1:
        origins.gradients = names
    return forward, backward


def _boxed(call: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    """AOTAutograd then passes one list, and lets the callee free what is in it."""
    vars(call)["_boxed_call"] = True
    return call


def _trace(
    flags: Mapping[str, object], graph: fx.GraphModule, examples: Sequence[Any], is_static: bool
) -> overlaps.Traced:
    name = f"{last_value(flags.get('pef_name')) or 'graph'}{next(_graph_numbers)}"
    origins = Origins(graph.graph)
    if recomputes := last_value(flags.get("recompute")) == "layers":
        flags = {**flags, "recompute": None}

    def forward(traced: fx.GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
        origins.read_forward(traced.graph)
        # Saved tensors are never overwritten, so `retain_graph` may be given at any time.
        if metadata := TracingContext.get().fw_metadata:
            metadata.bw_donated_idxs = []
        graphs = SizedGraphs(traced, origins, flags, name, is_backward=False)
        return _boxed(overlaps.with_shared_pieces(traced.graph, graphs))

    def backward(traced: fx.GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
        # The forward pass has checked the overrides, and has operators that this one lacks.
        lenient = {**flags, "allow_unused_overrides": True}
        return _boxed(SizedGraphs(traced, origins, lenient, f"{name}_backward", is_backward=True))

    trace = aot_autograd(
        fw_compiler=forward,
        bw_compiler=backward,
        partition_fn=functools.partial(_partition, origins, recomputes),
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
        ignore_shape_env=is_static,
    )
    # As when `backward` is called outside of autocast, which is what PyTorch asks for.
    with aot_config.patch(backward_pass_autocast="off"), layers.kept_whole():
        call = trace(graph, examples)
    if origins.gradients:
        call = unused.noting_absent_gradients(call)
    return overlaps.Traced(call, origins.written)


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
    fused.spell_out(graph)
    mark_arguments(graph.graph, examples)
    return overlaps.guarded(functools.partial(_trace, flags), graph, examples)
