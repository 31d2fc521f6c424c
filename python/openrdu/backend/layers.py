"""Keeps layers whole while AOTAutograd traces, and leaves their gradients to the compiler.

AOTAutograd would take `linear` or attention apart, into operators that fusion rules, precision
overrides and the streaming of attention do not know. So each layer is traced as a twin that
PyTorch cannot take apart, and its gradient as one operator of `openrdu_gradients`.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._C import DispatchKey
from torch._ops import OpOverload, resolve_key
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.utils import _pytree as pytree

from openrdu.tracing import tensors_in

_WHOLE_LAYERS = """
    linear matmul bilinear scaled_dot_product_attention
    conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding
    conv_transpose1d conv_transpose2d.input conv_transpose3d.input
    layer_norm group_norm rms_norm softmax.int log_softmax.int cross_entropy_loss
    lstm.input gru.input rnn_tanh.input rnn_relu.input
    max_pool1d max_pool2d max_pool3d
    upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec upsample_bicubic2d.vec
    upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec
    _upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec
    linalg_inv linalg_solve linalg_det linalg_slogdet
"""
# PyTorch's formulas for these call operators that only its own kernels define.
_WITHOUT_FORMULA = """
    avg_pool3d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d max_pool3d_with_indices
    _upsample_bilinear2d_aa _upsample_bicubic2d_aa grid_sampler_2d grid_sampler_3d
    embedding_bag.padding_idx _cdist_forward _pdist_forward multi_margin_loss
    replication_pad1d replication_pad2d replication_pad3d masked_scatter hardshrink digamma sgn
"""
_KEY = DispatchKey.AutogradCPU
_TWINS = torch.library.Library("openrdu", "FRAGMENT")
_GRADIENTS = torch.library.Library("openrdu_gradients", "FRAGMENT")
_originals: dict[object, OpOverload] = {}


def _define(library: torch.library.Library, name: str, signature: str, fake: Any) -> OpOverload:
    library.define(name + signature)
    torch.library.register_fake(f"{library.ns}::{name}", fake, lib=library)
    return _find(library.ns, name)


def _find(namespace: str, name: str) -> OpOverload:
    packet, _, overload = name.partition(".")
    op: OpOverload = getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
    return op


def _fake_gradients(_gradients: object, wanted: list[int], *args: Any, **kwargs: Any) -> Any:
    tensors = tensors_in((args, kwargs))
    return [torch.empty_like(tensors[position]) for position in wanted]


_SNAPSHOT = _define(_TWINS, "snapshot", "(Tensor x) -> Tensor", torch.empty_like)


class _Layer:
    def __init__(self, name: str) -> None:
        self.op = _find("aten", name)
        signature = str(self.op._schema).partition("(")[2]
        self.twin = _define(_TWINS, name, f"({signature}", self._fake)
        arguments = signature.rpartition(" -> ")[0]
        signature = f"(Tensor?[] gradients, int[] wanted, {arguments} -> Tensor[]"
        self.gradients = _define(_GRADIENTS, name, signature, _fake_gradients)
        _originals[self.twin] = self.op
        key = resolve_key(self.op, _KEY)
        self._usual = self.op.py_kernels.get(key) or functools.partial(self.op._op_dk, key)

    def _fake(self, *args: Any, **kwargs: Any) -> Any:
        """The layer on fake tensors, whose results have the strides that Dynamo saw."""
        result = self.op.decompose(*args, **kwargs)
        return self.op(*args, **kwargs) if result is NotImplemented else result

    def _stays_whole(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        names = (argument.name for argument in self.op._schema.arguments)
        given = dict(zip(names, args, strict=False)) | kwargs
        return (
            all(
                type(tensor) is FunctionalTensor and not tensor.is_complex()
                for tensor in tensors_in((args, kwargs))
            )
            # The gradient computes the layer again, and would draw other numbers.
            and not given.get("dropout_p")
            and not (given.get("dropout") and given["train"])
            # Autocast is still on if it has no rule for the layer, but may have for its parts.
            and not (torch.is_autocast_enabled("cpu") and self.op._can_decompose())
            # Transforms need derivatives of other kinds.
            and not torch._C._are_functorch_transforms_active()
            and forward_ad._current_level < 0
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._stays_whole(args, kwargs):
            return self._usual(*args, **kwargs)
        tensors = tensors_in((args, kwargs))
        if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
            return self.twin(*args, **kwargs)
        return _Differentiated.apply(self, functools.partial(_refill, (args, kwargs)), *tensors)


def _refill(arguments: object, tensors: Sequence[Tensor]) -> Any:
    given = iter(tensors)
    return pytree.tree_map_only(Tensor, lambda _: next(given), arguments)


class _Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: _Layer, refill: Callable[..., Any], *tensors: Tensor) -> Any:
        context.layer, context.refill = layer, refill
        context.set_materialize_grads(False)
        # The model may write to an operand later, if PyTorch's own formula does not need it.
        context.save_for_backward(*map(_SNAPSHOT, tensors))
        args, kwargs = refill(tensors)
        return layer.twin(*args, **kwargs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> Any:
        needed = context.needs_input_grad
        if all(gradient is None for gradient in gradients):
            return (None,) * len(needed)
        args, kwargs = context.refill(context.saved_tensors)
        wanted = [position for position, is_needed in enumerate(needed[2:]) if is_needed]
        found = iter(context.layer.gradients(list(gradients), wanted, *args, **kwargs))
        return tuple(next(found) if is_needed else None for is_needed in needed)


@functools.cache
def _layers() -> list[_Layer]:
    return [_Layer(name) for name in (_WHOLE_LAYERS + _WITHOUT_FORMULA).split()]


@contextlib.contextmanager
def kept_whole() -> Iterator[None]:
    """Only the Python dispatcher sees these kernels, so eager code in other threads does not."""
    before = [(layer.op, layer.op.py_kernels.copy()) for layer in _layers()]
    for layer in _layers():
        layer.op.py_kernels[_KEY] = layer
        layer.op._dispatch_cache.clear()
    try:
        yield
    finally:
        for op, kernels in before:
            op.py_kernels = kernels
            op._dispatch_cache.clear()


def drop_snapshots(graph: fx.Graph) -> None:
    """Snapshots guard against writes, and by now only writes to inputs are left, at the end."""
    for node in graph.find_nodes(op="call_function", target=_SNAPSHOT):
        node.replace_all_uses_with(node.args[0])
        graph.erase_node(node)


def original_of(target: Any) -> Any:
    """The operator that a twin stands for. Any other target is its own."""
    return torch.ops.aten.clone.default if target is _SNAPSHOT else _originals.get(target, target)
