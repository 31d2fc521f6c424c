"""Attention skips the keys that its mask hides, and keeps PyTorch's values and gradients."""

import math

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F

import openrdu
from harness import assert_matches

# So fast that arithmetic sets the pace, even of these small tensors.
FAST_MEMORY = "ddr.gigabytes_per_second=400"
TINY = ("--arch", "tiny", "--arch-set", FAST_MEMORY)
TOKENS = 512
FEATURES = 16
LEAST = torch.finfo(torch.float32).min


def heads(queries=TOKENS, keys=TOKENS, count=2):
    generator = torch.Generator().manual_seed(keys)
    return [
        torch.randn(2, count, length, FEATURES, generator=generator)
        for length in (queries, keys, keys)
    ]


def padding():
    """The first sequence begins with padding, so that its first rows see no key at all."""
    real = torch.ones(2, 1, 1, TOKENS, dtype=torch.bool)
    real[0, ..., :150] = False
    real[1, ..., -70:] = False
    return real


def distances(query, key):
    return torch.arange(query.shape[-2])[:, None] - torch.arange(key.shape[-2])


def fused(mask):
    return lambda q, k, v, *rest: F.scaled_dot_product_attention(q, k, v, mask(q, k, *rest))


def written_out(hide):
    return lambda q, k, v, *rest: hide(q @ k.mT / 4, distances(q, k) >= 0, *rest).softmax(-1) @ v


def causal(query, key, value, **options):
    return F.scaled_dot_product_attention(query, key, value, is_causal=True, **options)


def with_probabilities(query, key, value):
    weights = (query @ key.mT).masked_fill(distances(query, key) < 0, -math.inf).softmax(-1)
    return weights @ value, weights


class StoredMask(nn.Module):
    def __init__(self, as_buffer):
        super().__init__()
        mask = torch.ones(TOKENS + 8, TOKENS + 8).tril()
        self.register_buffer("mask", mask) if as_buffer else setattr(self, "mask", mask)

    def forward(self, query, key, value):
        scores = (query @ key.mT).masked_fill(self.mask[:TOKENS, :TOKENS] == 0, -math.inf)
        return scores.softmax(-1) @ value


def in_chunks(query, key):
    chunks = torch.arange(TOKENS) // 128
    return chunks[:, None] == chunks


def triangle(query, key):
    return torch.full((TOKENS, TOKENS), -math.inf).triu(1)


SKIPPING = {
    "is_causal": (causal, heads()),
    "uneven bands": (causal, heads(501, 501)),
    "more keys": (causal, heads(TOKENS, 700)),
    "grouped": (lambda *qkv: causal(*qkv, enable_gqa=True), [heads(count=4)[0], *heads()[1:]]),
    "one tensor": (lambda x: causal(x, x, x), heads()[:1]),
    "tril": (fused(lambda q, k: torch.ones(TOKENS, TOKENS, dtype=torch.bool).tril()), heads()),
    "additive": (fused(triangle), heads()),
    "window": (fused(lambda q, k: (distances(q, k) >= 0) & (distances(q, k) < 70)), heads()),
    "both sides": (fused(lambda q, k: distances(q, k).abs() < 40), heads()),
    "chunks": (fused(in_chunks), heads()),
    "rows of zeros": (fused(lambda q, k: distances(q, k) >= 300), heads()),
    "padded": (fused(lambda q, k, real: (distances(q, k) >= 0) & real), [*heads(), padding()]),
    "rows of NaNs": (
        written_out(lambda s, seen, real: s.masked_fill(~(seen & real), -math.inf)),
        [*heads(), padding()],
    ),
    "least value": (written_out(lambda s, seen: s + torch.where(seen, 0, LEAST)), heads()),
    "a billion": (written_out(lambda s, seen: s.masked_fill(~seen, -1e9)), heads()),
    "rows of means": (
        written_out(lambda s, seen, real: s + torch.where(seen & real, 0, LEAST)),
        [*heads(), padding()],
    ),
    "capped": (written_out(lambda s, seen: s.tanh().where(seen, -math.inf)), heads()),
    "probabilities": (with_probabilities, heads()),
    "no softmax": (lambda q, k, v: (q @ k.mT).tril() @ v, heads()),
    "constant": (StoredMask(as_buffer=False), heads()),
}
WHOLE = {
    "an input": (fused(lambda q, k, mask: mask), [*heads(), distances(*heads()[:2]) >= 0]),
    "a buffer, which may be loaded": (StoredMask(as_buffer=True), heads()),
    "or-ed": (fused(lambda q, k, real: (distances(q, k) >= 0) | real), [*heads(), padding()]),
    "outweighed": (written_out(lambda s, seen: 3000 * s - 1e4 * ~seen), heads()),
    "zeros before the softmax": (written_out(lambda s, seen: s * seen), heads()),
    "hidden rows differ": (
        written_out(lambda s, seen, real: s + LEAST * ~seen + LEAST * ~real),
        [*heads(), padding()],
    ),
}


def share_of_flops(pef, inputs):
    query, key = (inputs * 2)[:2]
    return pef.run_timing().report["flops"] / (4 * query.numel() * key.shape[-2])


@pytest.mark.parametrize("name", SKIPPING)
def test_hidden_keys_are_skipped(workspace, name):
    model, inputs = SKIPPING[name]
    assert share_of_flops(workspace.check(model, inputs, *TINY), inputs) < 0.8


@pytest.mark.parametrize("name", WHOLE)
def test_keys_that_may_count_are_kept(workspace, name):
    model, inputs = WHOLE[name]
    # Scores in the thousands have errors of 1e-3.
    pef = workspace.check(model, inputs, *TINY, tolerance=5e-3 if name == "outweighed" else 1e-4)
    assert share_of_flops(pef, inputs) >= 1


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("is_causal", "-o0"),
        ("least value", "-o0"),
        ("padded", "-o1"),
        ("padded", "--n-chips 2 --tensor-parallel batch"),
        ("rows of means", "--arch-set pmu.capacity_kib=512"),
    ],
)
def test_other_flags_skip_them_too(workspace, name, flags):
    model, inputs = SKIPPING[name]
    assert share_of_flops(workspace.check(model, inputs, *TINY, *flags.split()), inputs) < 0.8


@pytest.mark.parametrize("implementation", ["sdpa", "eager"])
@pytest.mark.parametrize(("is_padded", "chips"), [(False, 1), (True, 1), (True, 2)])
def test_masks_of_transformers(workspace, implementation, is_padded, chips):
    torch.manual_seed(0)
    config = transformers.MistralConfig(
        vocab_size=32,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        sliding_window=200,
        use_cache=False,
        attn_implementation=implementation,
    )
    inputs = [torch.randint(32, (2, TOKENS)), padding().view(2, -1).long()][: 1 + is_padded]

    class Decoder(transformers.MistralModel):
        def forward(self, *inputs):
            return super().forward(*inputs).last_hidden_state

    pef = workspace.check(
        Decoder(config).eval(), inputs, *TINY, "--n-chips", chips, "--tensor-parallel", "weight"
    )
    assert "attention skips masked keys" in pef.log


def test_dropout_draws_the_same_in_bands():
    """Its draws are not PyTorch's, so a chip that gains nothing from bands is the reference."""

    class Dropping(nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = nn.ParameterList(heads())

        def forward(self):
            return causal(*self.heads, dropout_p=0.25).sin().sum()

    steps = []
    for memory in (FAST_MEMORY, "ddr.gigabytes_per_second=0.01"):
        torch.manual_seed(0)
        step = openrdu.compile(Dropping(), (), optimizer="sgd", arch="tiny", arch_set=memory)
        step.program.set_hyperparameter("lr", 1)
        with openrdu.profile() as profile:
            steps.append(([step(), *step.state_dict().values()], profile))
    (banded, fast), (whole, slow) = steps
    assert fast.report["flops"] < 0.8 * slow.report["flops"]
    assert_matches(banded, whole)


class Trained(nn.Module):
    """The queries, keys and values are its weights."""

    def __init__(self, attend):
        super().__init__()
        self.attend, self.heads = attend, nn.ParameterList(heads())

    def forward(self, *rest):
        return self.attend(*self.heads, *rest).sin().sum()


@pytest.mark.parametrize("name", ["is_causal", "window", "padded", "least value", "rows of means"])
def test_gradients_skip_them_too(name):
    attend, (query, _, _, *rest) = SKIPPING[name]
    model = Trained(attend)
    step = openrdu.compile(model, tuple(rest), optimizer="sgd", arch="tiny", arch_set=FAST_MEMORY)
    step.program.set_hyperparameter("lr", 1)
    with openrdu.profile() as profile:
        loss = step(*rest)
    expected = model(*rest)
    expected.backward()
    state = step.state_dict()
    steps = [weight.detach() - state[key] for key, weight in model.named_parameters()]
    assert_matches([loss, *steps], [expected.detach(), *(each.grad for each in model.heads)], 1e-4)
    # The keys of a row that is hidden whole all get a gradient.
    assert (profile.report["flops"] < 11 * query.numel() * TOKENS) == (name != "rows of means")


@pytest.mark.parametrize("arch", ["sn30", "sn40"])
def test_long_causal_attention_takes_less_time(workspace, arch):
    with torch.device("meta"):
        inputs = [torch.empty(1, 8, 32768, 128, dtype=torch.bfloat16) for _ in range(3)]
    masked, whole = (
        workspace.compile(workspace.export(model, inputs), "--arch", arch).run_timing().report
        for model in (causal, F.scaled_dot_product_attention)
    )
    assert masked["flops"] < 0.6 * whole["flops"]
    assert masked["seconds"] < 0.7 * whole["seconds"]
