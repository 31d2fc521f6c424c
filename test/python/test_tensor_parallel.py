"""Several chips give one chip's values, each hold part of the weights, and pay for their links."""

import itertools
from collections import Counter

import pytest
import safetensors.torch
import torch
from torch import nn

import zoo
from harness import assert_matches, run_eager

ALL_WAYS = [("weight", 2), ("weight", 3), ("weight", 6), ("batch", 2), ("batch", 4), ("auto", 8)]
# On it even a small model is worth dividing.
SLOW_CHIP = "--arch-set", "pcu.efficiency=0.001", "--arch-set", "ddr.efficiency=0.01"


def on(chips, mode="weight"):
    chip = (*SLOW_CHIP, "--effort", "fast") if mode == "auto" else ()
    return "--n-chips", chips, "--tensor-parallel", mode, *chip


def calls_of(pef):
    calls = Counter()
    for collective in pef.summary["collectives"]:
        calls[collective["kind"]] += collective["calls"]
    return calls


def weightless_llama(layers, length):
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 16}
    with torch.device("meta"):
        model, inputs = zoo.decoder(
            "llama", 1, length, num_hidden_layers=layers, num_key_value_heads=4, **sizes
        )
    return model.bfloat16(), inputs


@pytest.mark.parametrize("name", zoo.SMALL)
def test_values_where_no_size_divides(workspace, name):
    model, inputs = zoo.SMALL[name]()
    exported, expected = workspace.export(model, inputs), run_eager(model, inputs)
    for mode, chips in ALL_WAYS:
        pef = workspace.compile(exported, *on(chips, mode))
        assert calls_of(pef)
        assert_matches(pef.run(inputs).outputs, expected)


class GroupedAttention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.query, self.out = nn.Linear(64, width), nn.Linear(width, 64)

    def forward(self, x, keys):
        queries = self.query(x).unflatten(1, (-1, 64)).transpose(0, 1)[None]
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, keys, enable_gqa=True)
        return self.out(mixed[0].transpose(0, 1).flatten(1))


def test_fewer_key_value_heads_than_chips(workspace):
    heads = {"hidden_size": 64, "num_attention_heads": 8, "num_key_value_heads": 2}
    model, inputs = zoo.decoder("llama", 1, 9, **(zoo.ENCODER | zoo.VOCABULARY | heads))
    exported, expected = workspace.export(model, inputs), run_eager(model, inputs)
    for flags in (on(4), (*on(8), *SLOW_CHIP), on(8, "auto")):
        assert_matches(workspace.compile(exported, *flags).run(inputs).outputs, expected)


@pytest.mark.parametrize("mode", ["weight", "auto"])
def test_chips_that_share_a_key_value_head_divide_its_queries(workspace, mode):
    with torch.device("meta"):
        model, inputs = (
            GroupedAttention(8 * 64),
            (torch.empty(4, 64), torch.empty(1, 2, 67, 64)),
        )
    exported = workspace.export(model, inputs)
    flags = "--arch", "tiny", *SLOW_CHIP, "--effort", "fast", "--tensor-parallel", mode
    one, eight = (workspace.compile(exported, *flags, "--n-chips", n) for n in (1, 8))
    assert eight.summary["chips"] == 8
    # Padding aside, no chip repeats the work of another.
    assert eight.run_timing().report["flops"] < 1.05 * one.run_timing().report["flops"]


def test_a_decoder_layer_costs_two_all_reduces_and_a_part_of_its_weights(workspace):
    models = [workspace.export(*weightless_llama(layers, 1)) for layers in (1, 2)]
    one, two = (workspace.compile(model, "--arch", "sn40", *on(4)) for model in models)
    assert calls_of(two) - calls_of(one) == {"all_reduce": 2}
    alone = workspace.compile(models[1], "--arch", "sn40").summary["weight_bytes_per_chip"]
    assert two.summary["weight_bytes_per_chip"] < 1.01 * alone / 4


def test_time_follows_the_links_where_they_bound_it(workspace):
    pef = workspace.compile(workspace.export(*weightless_llama(1, 512)), "--arch", "sn40", *on(4))
    received = sum(each["bytes"] * each["calls"] for each in pef.summary["collectives"])
    for rate in (1, 0.5):
        link = "--arch-set", f"chip_link.gigabytes_per_second={rate}"
        report = pef.run_timing(*link, "--arch-set", "chip_link.ports=1").report
        assert 1 <= report["seconds"] / (received / (rate * 1e9)) < 1.1


class TiedClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(101, 10)
        self.layers = nn.Sequential(nn.Linear(10, 13), nn.Softplus(), nn.Linear(13, 10))

    def forward(self, tokens):
        logits = self.layers(self.table(tokens)) @ self.table.weight.T
        return nn.functional.cross_entropy(logits, tokens.flip(0))


def test_training_resumes_on_other_chips(workspace, tmp_path):
    model, inputs = TiedClassifier(), (torch.tensor([100, 0, 34, 34, 67]),)
    exported = workspace.export(model, inputs)
    state, resume = tmp_path / "state.safetensors", ()
    reference = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    rates = "--hyperparam=lr=0.1", "--hyperparam=momentum=0.9"
    for mode, chips in ALL_WAYS:
        pef = workspace.compile(exported, "--optimizer", "sgd", *on(chips, mode))
        pef.run(inputs, *rates, *resume, "--save-state", state)
        resume = "--load-state", state
        reference.zero_grad()
        model(*inputs).backward()
        reference.step()
        saved, expected = safetensors.torch.load(state.read_bytes()), model.state_dict()
        assert_matches([saved[name] for name in expected], list(expected.values()))


def test_an_index_outside_a_divided_table_fails(workspace):
    pef = workspace.check(
        nn.Embedding(101, 4), (torch.tensor([0, 100]),), *on(3), "--shard", "weight=0"
    )
    assert calls_of(pef) == {"all_reduce": 1}
    # 101 is a row of the last chip's padding.
    assert "101" in pef.run_error((torch.tensor([0, 101]),))


def test_the_advice_for_a_model_that_does_not_fit_works(workspace):
    layers = (nn.Linear(16384, 16384, bias=False, device="meta") for _ in range(5))
    model = workspace.export(nn.Sequential(*layers), (torch.empty(1, 16384, device="meta"),))
    small = "--arch-set", "ddr.capacity_gib=2"
    message = workspace.compile_error(model, *small)
    assert "even without its activations" in message
    assert "--n-chips 3" in message
    assert "--n-chips 3" in workspace.compile_error(model, *small, *on(2))
    workspace.compile(model, *small, *on(3))


def weightless_mlp(rows, width):
    with torch.device("meta"):
        model = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        return model.bfloat16(), (torch.empty(rows, width, dtype=torch.bfloat16),)


@pytest.mark.parametrize(("rows", "width"), [(1, 4096), (16384, 1024), (64, 256)])
def test_more_chips_are_never_slower_by_default(workspace, rows, width):
    exported = workspace.export(*weightless_mlp(rows, width))

    def seconds(*flags):
        return workspace.compile(exported, *flags).run_timing().report["seconds"]

    times = [seconds("--n-chips", chips) for chips in (1, 2, 8, 16, 256)]
    assert all(later <= 1.03 * earlier for earlier, later in itertools.combinations(times, 2))
    assert times[2] <= 1.03 * seconds(*on(8))


def test_idle_chips_are_named(workspace):
    pef = workspace.compile(workspace.export(*weightless_mlp(4, 16)), "--n-chips", 4)
    assert "3 of the 4 chips stay idle" in pef.warnings
    summary = pef.summary
    assert (summary["chips"], summary["idle_chips"], summary["collectives"]) == (1, 3, [])


def test_weights_are_divided_where_they_would_not_fit_hbm(workspace):
    exported = workspace.export(*weightless_mlp(65536, 2048))
    flags = "--arch", "sn40", "--n-chips", 4, "--effort", "fast"
    roomy = workspace.compile(exported, *flags).summary
    tight = workspace.compile(exported, *flags, "--arch-set", "hbm.capacity_gib=0.02").summary
    assert tight["weight_bytes_per_chip"] < 0.02 * 2**30 < roomy["weight_bytes_per_chip"]


def test_partial_sums_travel_in_the_collective_type(workspace):
    model, inputs = nn.Linear(64, 32), (torch.randn(4, 64),)
    exported, expected = workspace.export(model, inputs), model(*inputs)
    wide, narrow = (
        workspace.compile(exported, *on(2), "--shard", "weight=1", "--collective-type", kind)
        for kind in ("fp32", "bf16")
    )
    assert [pef.summary["collectives"][0]["bytes"] for pef in (wide, narrow)] == [512, 256]
    assert_matches(wide.run(inputs).outputs, [expected])
    # Each of two terms, which are below 2, is rounded to 8 bits.
    assert 0 < (narrow.run(inputs).outputs[0] - expected).abs().max() < 2 * 2**-8
