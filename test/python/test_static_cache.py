"""A buffer that each step writes a few rows of is updated in place."""

import pytest
import torch
from torch import nn

import openrdu
from harness import assert_matches


class CachedLayers(nn.Module):
    def __init__(self, layers, dtype):
        super().__init__()
        for layer in range(layers):
            self.register_buffer(f"cache{layer}", torch.randn(2, 3, 512, 16, dtype=dtype))

    def forward(self, x, positions):
        for layer, cache in enumerate(self.buffers()):
            if layer % 2:
                cache[:, :, positions - 512] = x.to(cache.dtype)
            else:
                cache.index_copy_(2, positions, x.to(cache.dtype))
            x = (x @ cache.float().mT / 4).softmax(-1) @ cache.float() + x
        return x


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("tokens", [1, 3])
def test_a_static_cache_is_written_in_place(tokens, dtype):
    model = CachedLayers(4, dtype)
    steps = [(torch.randn(2, 3, tokens, 16), torch.arange(tokens) + at) for at in (7, 509, 7)]
    compiled = openrdu.compile(model, steps[0])
    for inputs in steps:
        with openrdu.profile() as profile:
            actual = compiled(*inputs)
        assert_matches([actual], [model(*inputs)], tolerance=2e-3)
    state = compiled.state_dict()
    assert_matches([state[name] for name in model.state_dict()], list(model.buffers()), 2e-3)
    # Each product reads the cache at most once, and nothing copies it.
    assert profile.report["offchip_bytes"] < 2.1 * sum(cache.nbytes for cache in model.buffers())
    if tokens == 1:
        assert sum(section["launches"] for section in profile.report["sections"]) <= 3


def test_a_row_beyond_a_static_cache_stops_the_run():
    x = torch.randn(2, 3, 1, 16)
    compiled = openrdu.compile(CachedLayers(1, torch.float32), (x, torch.tensor([0])))
    with pytest.raises(openrdu.Error, match="512"):
        compiled(x, torch.tensor([512]))
