"""Recurrent layers over a prompt, with the arguments of transformers' own functions.

Those loop over tokens or chunks, which would trace as thousands of operators. These take a
logarithmic number of steps.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_CHUNK = 64


def _invert_unit_triangle(lower: Tensor) -> Tensor:
    """Inverts the identity plus `lower`'s part below the diagonal, by joining blocks in pairs."""
    size = lower.shape[-1]
    columns = torch.arange(size, device=lower.device)
    rows = columns[:, None]
    inverse = (rows == columns).to(lower.dtype)
    for level in range((size - 1).bit_length()):
        row_block, column_block = rows // 2**level, columns // 2**level
        joins = torch.where((row_block == column_block + 1) & (row_block % 2 == 1), lower, 0)
        inverse = inverse - (inverse @ joins @ inverse if level else joins)
    return inverse


def _states_before(
    factors: Tensor, terms: Tensor, first: Tensor | None, times: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """The state before each step of `state = times(factor, state) + term`, along dimension 2."""
    steps = terms.shape[2]
    if steps == 1:
        return torch.zeros_like(terms) if first is None else first[:, :, None].float()
    padding = (0, 0) * (terms.ndim - 3) + (0, steps % 2)
    (even, odd), (even_term, odd_term) = (
        torch.unflatten(nn.functional.pad(each, padding), 2, (-1, 2)).unbind(3)
        for each in (factors, terms)
    )
    before_even = _states_before(times(odd, even), times(odd, even_term) + odd_term, first, times)
    before_odd = times(even, before_even) + even_term
    return torch.stack([before_even, before_odd], 3).flatten(2, 3)[:, :, :steps]


def selective_scan(
    hidden_states: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
    **_: object,
) -> Tensor | tuple[Tensor, Tensor]:
    """Mamba's (Gu and Dao, arXiv 2312.00752), on `[batch, channels, tokens]`."""
    dt = dt if delta_bias is None else dt + delta_bias.to(dt.dtype)[..., None]
    step = (nn.functional.softplus(dt) if delta_softplus else dt).float()[..., None]
    factors = (step * A[:, None]).exp()
    terms = step * hidden_states[..., None] * B.mT[:, None]
    states = factors * _states_before(factors, terms, None, torch.mul) + terms
    result = (states * C.mT[:, None]).sum(-1).to(hidden_states.dtype)
    result = result if D is None else result + hidden_states * D[:, None]
    result = result if z is None else result * nn.functional.silu(z)
    return (result, states[:, :, -1]) if return_last_state else result


def gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    **_: object,
) -> tuple[Tensor, Tensor | None]:
    """Yang et al., "Gated Delta Networks", ICLR 2025, on `[batch, tokens, heads, features]`.

    `g` is the logarithm of the decay, for each head or for each of its key features.
    """
    dtype, (tokens, heads) = query.dtype, value.shape[1:3]
    size = min(_CHUNK, tokens)

    def in_chunks(x: Tensor) -> Tensor:
        x = x.repeat_interleave(heads // x.shape[2], dim=2).transpose(1, 2)
        return torch.unflatten(nn.functional.pad(x, (0, 0, 0, -tokens % size)), 2, (-1, size))

    query, key = query.float(), key.float()
    if use_qk_l2norm_in_kernel:
        query, key = (x * torch.rsqrt((x * x).sum(-1, True) + 1e-6) for x in (query, key))
    g = g if g.ndim == key.ndim else g[..., None]
    query, key, value, g, beta = (
        in_chunks(x.float())
        for x in (query * key.shape[-1] ** -0.5, key, value, g, beta[..., None])
    )
    places = torch.arange(size, device=key.device)
    is_seen = places <= places[:, None]
    decay = torch.where(is_seen[..., None], g[..., None, :, :], 0).sum(-2)
    between = decay[..., None, :] - decay[..., None, :, :]
    between = torch.where(is_seen[..., None], between, -torch.inf).exp()

    def with_decayed_keys(x: Tensor) -> Tensor:
        if g.shape[-1] == 1:
            return x @ key.mT * between[..., 0]
        return (x[..., None, :] * key[..., None, :, :] * between).sum(-1)

    inverse = _invert_unit_triangle(with_decayed_keys(key) * beta)
    written, erased = inverse @ (value * beta), inverse @ (key * (beta * decay.exp()))

    whole = decay[..., -1:, :]
    carried = (key * (whole - decay).exp()).mT
    identity = torch.eye(key.shape[-1], device=key.device)
    factors, terms = whole.exp() * identity - carried @ erased, carried @ written
    states = _states_before(factors, terms, initial_state, torch.matmul)
    corrected = written - erased @ states
    result = query * decay.exp() @ states + with_decayed_keys(query) @ corrected
    last = factors[:, :, -1] @ states[:, :, -1] + terms[:, :, -1] if output_final_state else None
    return result.flatten(2, 3)[:, :, :tokens].transpose(1, 2).to(dtype), last
