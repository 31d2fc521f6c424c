"""Rows that choose their matrices, as tokens choose experts: the values, and what is computed."""

import json

import pytest
import safetensors.torch
import torch
import transformers
from torch import nn

from harness import assert_matches, read_json, run_eager, tool_error, usage_error
from tuning import rows, total, tune, write_config

EXPERTS, WIDTH, HIDDEN, CHOSEN = 8, 32, 48, 2
EXPERT_FLOPS = 2 * 2 * WIDTH * HIDDEN


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Parameter(torch.randn(EXPERTS, WIDTH, HIDDEN) / 4)
        self.bias = nn.Parameter(torch.randn(EXPERTS, HIDDEN))
        self.down = nn.Parameter(torch.randn(EXPERTS, WIDTH, HIDDEN) / 4)

    def forward(self, x, scores):
        weights, chosen = scores.softmax(-1).topk(CHOSEN)
        ids, rows = chosen.flatten(), x.repeat_interleave(CHOSEN, 0)
        hidden = (torch.bmm(rows[:, None], self.up[ids])[:, 0] + self.bias[ids]).tanh()
        rows = torch.bmm(self.down[ids], hidden[..., None]).view(-1, CHOSEN, WIDTH)
        return (rows * weights[..., None]).sum(1)


def routed(tokens, favoured=()):
    scores = torch.randn(tokens, EXPERTS)
    scores[:, favoured] += 20
    return torch.randn(tokens, WIDTH), scores


@pytest.mark.parametrize(
    ("tokens", "flags"),
    [
        (1, ""),
        (37, ""),
        (37, "--arch tiny"),
        pytest.param(37, "-o0", marks=pytest.mark.slow),
        pytest.param(1500, "--arch sn40", marks=pytest.mark.slow),
        (37, "--n-chips 2 --tensor-parallel weight"),
    ],
)
def test_each_row_meets_only_its_own_matrices(workspace, tokens, flags):
    model = Mixture()
    pef = workspace.compile(workspace.export(model, routed(tokens)), *flags.split())
    for favoured in ((), (3, 4), (7,)):
        inputs = routed(tokens, favoured)
        result = pef.run(inputs)
        assert_matches(result.outputs, run_eager(model, inputs))
        assert result.report["flops"] == tokens * CHOSEN * EXPERT_FLOPS


def test_each_tile_of_rows_takes_the_scales_of_its_own_expert(workspace):
    model, inputs = Mixture(), routed(300)
    with torch.no_grad():
        for weight, summed in ((model.up, 1), (model.down, 2)):
            scales = weight.abs().amax(summed, keepdim=True) / 448
            weight.copy_((weight / scales).to(torch.float8_e4m3fn).float() * scales)
    workspace.check(model, inputs, "--weight-type", "fp8", "--arch", "tiny")


def test_rows_stay_sorted_between_an_experts_layers(workspace):
    report = workspace.compile(workspace.export(Mixture(), routed(37))).run_timing().report
    # One sorts, one runs the experts, and one gives the tokens their rows back.
    assert len(report["sections"]) == 3


def test_time_follows_the_routing(workspace):
    model, load = Mixture(), workspace.folder / "load.json"
    pef = workspace.compile(workspace.export(model, routed(6)))
    even = pef.run(routed(6)).report
    narrow = pef.run(routed(6, (3, 4)), "--save-expert-load", load).report
    assert read_json(load)["rows_per_expert"] == [[0, 0, 0, 6, 6, 0, 0, 0]]
    assert narrow["offchip_bytes"] < 0.6 * even["offchip_bytes"]
    assert pef.run_timing("--expert-load", load).report["cycles"] == narrow["cycles"]
    skewed, uniform = (pef.run_timing("--expert-load", to).report for to in ("zipf:4", "uniform"))
    assert skewed["offchip_bytes"] < uniform["offchip_bytes"]
    assert skewed["flops"] == uniform["flops"] == even["flops"]

    def refusal(text):
        return tool_error("sn-run", pef.path, "--timing-only", "--expert-load", text)

    assert "an exponent from 0" in refusal("zipf:-1")
    assert "there is no file" in refusal("even")
    load.write_text(json.dumps({"format_version": 1, "rows_per_expert": [[1, 2]]}))
    assert "has 2 experts, but the program's layer has 8" in refusal(load)


@pytest.mark.parametrize("flags", ["--inputs {}", "--timing-only --expert-load zipf:4"])
def test_sambatune_times_its_trials_on_the_load_of_the_baseline(workspace, flags):
    x, scores = routed(6, (3, 4))
    model, inputs = workspace.export(Mixture(), [x, scores]), workspace.folder / "x.safetensors"
    safetensors.torch.save_file({"x": x, "scores": scores}, inputs)
    text = f"run-args: {flags.format(inputs)}\ncompiler-sweep-parameters: {{seed: [0]}}"
    run = tune(workspace.folder, write_config(workspace.folder, text, model), "--no-advice")
    baseline = read_json(run / "reports/report.json")
    assert total(rows(run, "sweep.csv"), "seconds") == baseline["seconds"]


@pytest.mark.parametrize(
    ("tokens", "chips"), [(37, 2), (1, 2), pytest.param(37, 4, marks=pytest.mark.slow)]
)
def test_chips_divide_the_experts(workspace, tokens, chips):
    model, inputs = Mixture(), routed(tokens)
    pef = workspace.check(model, inputs, "--n-chips", chips, "--expert-parallel", 2)
    weights = sum(each.nbytes for each in model.parameters())
    assert pef.summary["weight_bytes_per_chip"] < 1.1 * weights / 2


class Gated(Mixture):
    """With both layers' weights in one tensor, and a bias ahead of the sum."""

    def __init__(self, alternates):
        super().__init__()
        self.alternates = alternates
        self.up = nn.Parameter(torch.randn(EXPERTS, WIDTH, 2 * HIDDEN) / 4)
        self.bias = nn.Parameter(torch.randn(EXPERTS, WIDTH))

    def forward(self, x, scores):
        weights, chosen = scores.softmax(-1).topk(CHOSEN)
        ids, rows = chosen.flatten(), x.repeat_interleave(CHOSEN, 0)
        both = torch.bmm(rows[:, None], self.up[ids])[:, 0]
        gate, values = (both[:, ::2], both[:, 1::2]) if self.alternates else both.chunk(2, -1)
        rows = torch.bmm(self.down[ids], (gate.tanh() * values)[..., None])[..., 0] + self.bias[ids]
        return (rows.view(-1, CHOSEN, WIDTH) * weights[..., None]).sum(1)


@pytest.mark.parametrize(
    ("tokens", "chips", "alternates"), [(1, 2, False), (37, 3, False), (1, 2, True), (37, 5, True)]
)
def test_chips_that_divide_each_expert_exchange_one_row_a_token(
    workspace, tokens, chips, alternates
):
    flags = ("--n-chips", chips, "--tensor-parallel", "weight")
    report = workspace.check(Gated(alternates), routed(tokens), *flags).run_timing().report
    stages = [stage for each in report["sections"] for stage in each["stages"]]
    sent = [stage["name"] for stage in stages if stage["kind"] == "exchange"]
    assert sent and not any(name.startswith("all_to_all") for name in sent)
    # At most an all-reduce of those rows in one step, at 5 pJ a bit.
    most = chips * (chips - 1) * tokens * WIDTH * 4 * 8 * 5e-12
    assert report["energy"]["chip_link"] <= 1.01 * most


def test_the_groups_of_chips_must_divide_the_experts(workspace):
    file = workspace.export(Mixture(), routed(4))
    assert "the 8 experts" in workspace.compile_error(file, "--n-chips", 3, "--expert-parallel", 3)
    assert "--n-chips" in usage_error("sn-compile", file, "--expert-parallel", 2)


@pytest.mark.parametrize(
    "flags", ["", pytest.param("--n-chips 2 --expert-parallel 2", marks=pytest.mark.slow)]
)
def test_training_reaches_only_the_chosen_experts(workspace, flags):
    class Trained(nn.Module):
        def __init__(self):
            super().__init__()
            self.router = nn.Linear(WIDTH, EXPERTS)
            self.layers = nn.ModuleList([Mixture(), Mixture()])

        def forward(self, x):
            for layer in self.layers:
                x = x + layer(x, self.router(x))
            return x.square().mean()

    model, x, state = Trained(), torch.randn(37, WIDTH), workspace.folder / "state.safetensors"
    pef = workspace.compile(workspace.export(model, [x]), "--optimizer", "sgd", *flags.split())
    report = pef.run([x], "--hyperparam", "lr=1", "--save-state", state).report
    model(x).backward()
    trained = safetensors.torch.load(state.read_bytes())
    for name, weight in model.named_parameters():
        assert_matches([weight.detach() - trained[name]], [weight.grad], 1e-3)
    assert flags or report["flops"] < 3.5 * 2 * 37 * CHOSEN * EXPERT_FLOPS


def test_narrow_experts_stay_narrow(workspace):
    model, inputs = Mixture(), routed(37)
    file = workspace.export(model, inputs)
    wide, narrow = workspace.compile(file), workspace.compile(file, "--weight-type", "int8")
    result = narrow.run(inputs)
    assert_matches(result.outputs, run_eager(model, inputs), 0.05)
    spared = wide.run(inputs).report["offchip_bytes"] - result.report["offchip_bytes"]
    assert spared > 0.65 * (model.up.nbytes + model.down.nbytes)


def test_an_exported_transformers_model_computes_the_chosen_experts(workspace):
    sizes = {"hidden_size": WIDTH, "intermediate_size": HIDDEN, "num_local_experts": EXPERTS}
    config = transformers.MixtralConfig(
        vocab_size=64, num_hidden_layers=1, num_attention_heads=2, num_key_value_heads=2, **sizes
    )
    block, x = transformers.MixtralModel(config).layers[0].mlp.eval(), torch.randn(1, 40, WIDTH)
    flops = workspace.check(block, [x]).run([x]).report["flops"]
    assert flops == 2 * 40 * WIDTH * (EXPERTS + CHOSEN * 3 * HIDDEN)
