"""Streamed attention gives PyTorch's values, and moves fewer bytes."""

import math
import re

import pytest
import torch
from torch.nn import functional as F

TINY = ("--arch", "tiny")
# Two BF16 roundings of terms that are no larger than the result's scale.
BF16_TOLERANCE = 2**-6


def heads(queries, keys, count=2, features=8, dtype=torch.float32):
    generator = torch.Generator().manual_seed(keys)
    return [
        torch.randn(1, count, length, features, generator=generator).to(dtype)
        for length in (queries, keys, keys)
    ]


def causal(query, key, value):
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


def written_out(query, key, value):
    scores = query @ key.transpose(-1, -2) / math.sqrt(query.shape[-1])
    is_hidden = torch.ones(scores.shape[-2:]).tril() == 0
    scores = scores.masked_fill(is_hidden, -math.inf)
    return scores.softmax(-1, dtype=torch.float32).to(query.dtype) @ value


def flattened_heads(query, key, value, bias):
    scores = torch.bmm(query[0], key[0].transpose(1, 2))
    scores = (5 * (scores / 5).tanh()).view(1, *scores.shape) + bias
    return torch.bmm(scores.view(scores.shape[1:]).softmax(-1), value[0])


def mask_with_gaps(queries, keys):
    """Hides a whole row, the first blocks of another and the last blocks of a third."""
    mask = torch.rand(queries, keys, generator=torch.Generator().manual_seed(0)) < 0.7
    mask[0] = False
    mask[1, :-3] = False
    mask[2, 3:] = False
    return mask


def attention_cases(keys):
    query, key, value = heads(40, keys)
    mask = mask_with_gaps(40, keys)
    bias = torch.zeros(40, keys).masked_fill(~mask, -math.inf)
    return {
        "causal": (causal, heads(keys, keys)),
        "full mask": (F.scaled_dot_product_attention, [query, key, value, mask]),
        "broadcast mask": (F.scaled_dot_product_attention, [query, key, value, bias[3:4]]),
        "large scores": (F.scaled_dot_product_attention, [query * 30, key, value]),
        "grouped": (
            lambda *args: F.scaled_dot_product_attention(*args, enable_gqa=True),
            [heads(40, keys, count=4)[0], key, value],
        ),
        "written out": (written_out, heads(keys, keys)),
        "row of NaNs": (flattened_heads, [query, key, value, bias]),
    }


@pytest.mark.parametrize("keys", [pytest.param(96, marks=pytest.mark.slow), 101])
@pytest.mark.parametrize("name", attention_cases(96))
def test_streamed_attention_keeps_its_values(workspace, name, keys):
    pef = workspace.check(*attention_cases(keys)[name], *TINY)
    assert f"attention streams {keys} keys" in pef.log


@pytest.mark.parametrize("attention", [causal, written_out])
@pytest.mark.parametrize(("dtype", "preset"), [(torch.bfloat16, "mp0"), (torch.float32, "mp1")])
def test_attention_streams_in_low_precision(workspace, attention, dtype, preset):
    inputs = heads(96, 96, dtype=dtype)
    flags = (*TINY, "--graphamp-preset", preset)
    pef = workspace.check(attention, inputs, *flags, tolerance=BF16_TOLERANCE)
    assert "attention streams" in pef.log


def test_only_the_heuristic_streams_below_o3(workspace, tmp_path):
    model = workspace.export(causal, heads(96, 96))
    rules = tmp_path / "rules.yaml"
    pattern = "  priority: 1\n  pattern:\n    a: {op_type: scaled_dot_product_attention}\n"
    for heuristic, streams in (("  heuristic: SDPA\n", True), ("", False)):
        rules.write_text(f"attention:\n{heuristic}{pattern}")
        pef = workspace.compile(model, *TINY, "--optimization-rules", rules)
        assert ("attention streams" in pef.log) == streams
    assert "attention streams" not in workspace.compile(model, *TINY, "-o0").log


@pytest.mark.parametrize("arch", ["sn30", pytest.param("sn40", marks=pytest.mark.slow)])
@pytest.mark.parametrize("attention", [causal, written_out])
def test_attention_traffic_is_linear_in_the_sequence(workspace, attention, arch):
    for tokens in (1024, 16384):
        inputs = [torch.empty(1, 2, tokens, 64) for _ in range(3)]
        pef = workspace.compile(workspace.export(attention, inputs), "--arch", arch)
        # From HBM, each of n bands may load its own keys and values: n + 1 tensors in all.
        bands = re.search(r"in (\d+) bands", pef.log) if arch == "sn40" else None
        tensors = 3 + (int(bands[1]) if bands else 1)
        # The scores alone are the size of 16 tensors at 1,024 tokens, and of 256 at 16,384.
        assert pef.run_timing().report["offchip_bytes"] <= 2 * tensors * inputs[0].nbytes


@pytest.mark.parametrize(("keys", "features"), [(512, 128), (1021, 64)])
def test_a_small_chip_keeps_the_scores_too(workspace, keys, features):
    model = workspace.export(causal, heads(keys, keys, features=features))
    assert len(workspace.compile(model, *TINY).summary["sections"]) == 1


@pytest.mark.parametrize("attention", [causal, written_out])
def test_emitted_rules_stream_again(workspace, tmp_path, attention):
    model, rules = workspace.export(attention, heads(300, 300)), tmp_path / "found.yaml"
    found, fed_back = (
        workspace.compile(model, "--arch", "tiny", flag, rules).run_timing().report["seconds"]
        for flag in ("--emit-rules", "--optimization-rules")
    )
    assert fed_back == pytest.approx(found, rel=0.05)


def test_attention_is_cut_if_it_must_be(workspace):
    inputs = heads(96, 96)
    workspace.check(causal, inputs, *TINY, "--resources-scaling-factors", 0.5, 0.5, 0.5)
    workspace.check(lambda x: causal(x, x, x), heads(512, 512, features=64)[:1], *TINY)
