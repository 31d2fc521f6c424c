"""Several chips give one chip's values, each hold part of the weights, and pay for their links."""

from collections import Counter

import pytest
import safetensors.torch
import torch
from torch import nn

import zoo
from harness import assert_matches, run_eager

ALL_WAYS = [("weight", 2), ("weight", 3), ("weight", 6), ("batch", 2), ("batch", 4)]


def on(chips, mode="weight"):
    return "--n-chips", chips, "--tensor-parallel", mode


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


def test_fewer_key_value_heads_than_chips(workspace):
    heads = {"hidden_size": 64, "num_attention_heads": 8, "num_key_value_heads": 2}
    model, inputs = zoo.decoder("llama", 1, 9, **(zoo.ENCODER | zoo.VOCABULARY | heads))
    exported, expected = workspace.export(model, inputs), run_eager(model, inputs)
    # With slow memory, dividing the query heads is worth what it sends.
    for flags in (on(4), (*on(8), "--arch-set", "ddr.gigabytes_per_second=0.1")):
        assert_matches(workspace.compile(exported, *flags).run(inputs).outputs, expected)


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
    pef = workspace.check(nn.Embedding(101, 4), (torch.tensor([0, 100]),), *on(3))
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
