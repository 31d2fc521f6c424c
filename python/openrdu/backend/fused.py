"""Spells out the calls that stand for kernels of PyTorch's own, before AOTAutograd traces them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx

_KEY_PADDING_MASK = 1
_FOREACH = "_foreach_"


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None,
    gives_weights: bool,
    averages_weights: bool,
    mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    """The fast path of `nn.MultiheadAttention`, in which any mask that is not zero hides."""
    query, key, value = (
        F.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True
        )
    )
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == _KEY_PADDING_MASK else mask) == 0
    weights = None
    if gives_weights:
        scores = query @ key.mT * query.shape[-1] ** -0.5
        weights = (scores if mask is None else scores.where(mask, -torch.inf)).softmax(-1)
        mixed = weights @ value
        weights = weights.mean(1) if averages_weights else weights
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, mask)
    return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    """The fast path of `nn.TransformerEncoderLayer`."""
    projections, (uses_gelu, norm_first, eps), norms = rest[:4], rest[4:7], rest[7:11]
    up, down, (mask, mask_type) = rest[11:13], rest[13:15], rest[15:]

    def attend(y: Tensor) -> Tensor:
        return _attention(y, y, y, width, heads, *projections, mask, False, False, mask_type)[0]  # type: ignore[call-arg]

    def feed_forward(y: Tensor) -> Tensor:
        y = F.linear(y, *up)
        return F.linear(F.gelu(y) if uses_gelu else y.relu(), *down)

    for block, (weight, bias) in ((attend, norms[:2]), (feed_forward, norms[2:])):
        norm = functools.partial(
            F.layer_norm, normalized_shape=[width], weight=weight, bias=bias, eps=eps
        )
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x.contiguous()


def _multiply_add(left: Any, right: Any, term: Any) -> Any:
    return left * right + term


def _for_each(name: str, *arguments: Any, **options: Any) -> list[Tensor]:
    """`torch._foreach_NAME` is `NAME` on the tensors of some lists, one place at a time."""
    renamed = {"norm": torch.linalg.vector_norm, "maximum_": Tensor.clamp_min_}
    function = renamed.get(name) or getattr(torch, name, None) or getattr(Tensor, name)
    count = next(len(each) for each in arguments if isinstance(each, list | tuple))
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in arguments]
    if name.startswith("addc") and len(columns) > 3:
        return [function(*row, value=value) for *row, value in zip(*columns, strict=True)]
    return [function(*row, **options) for row in zip(*columns, strict=True)]


def _definition_of(target: Any) -> Callable[..., Any] | None:
    if target is torch._native_multi_head_attention:
        return _attention
    if target is torch._transformer_encoder_layer_fwd:
        return _encoder_layer
    return _multiply_add if str(target) == "prims.fma.default" else None


def spell_out(module: fx.GraphModule) -> None:
    for part in module.modules():
        if not isinstance(part, fx.GraphModule):
            continue
        for node in part.graph.nodes:
            name = getattr(node.target, "__name__", "")
            if name.startswith(_FOREACH):
                node.target, node.args = _for_each, (name.removeprefix(_FOREACH), *node.args)
            else:
                node.target = _definition_of(node.target) or node.target
        part.recompile()
