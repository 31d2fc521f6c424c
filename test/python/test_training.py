"""Training steps follow torch.optim, resume exactly and survive memory errors."""

import json

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

from harness import Workspace, assert_matches, gradients_in, run_tool

STEPS = 3


class Tagger(nn.Module):
    """Has tied, frozen and unused weights, running statistics and an unused buffer."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.embedding = nn.Embedding(23, 12, padding_idx=1)
        self.mix = nn.Conv1d(12, 12, 3, padding=1)
        self.mix.bias.requires_grad_(False)
        self.norm = nn.BatchNorm1d(12)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(12, 23)
        self.head.weight = self.embedding.weight
        self.spare = nn.Parameter(torch.randn(3))
        self.register_buffer("unread", torch.randn(2))

    def forward(self, tokens, labels):
        hidden = self.norm(self.mix(self.embedding(tokens).transpose(1, 2))).tanh()
        logits = self.head(self.dropout(hidden.transpose(1, 2)))
        return logits, F.cross_entropy(logits.flatten(0, 1), labels.flatten())


def sample(dropout=0.0):
    torch.manual_seed(0)
    return Tagger(dropout), (torch.randint(23, (4, 7)), torch.randint(23, (4, 7)))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("training"))


@pytest.fixture(scope="module")
def tagger(shared):
    return shared.export(*sample())


@pytest.fixture(scope="module")
def with_dropout(shared):
    return shared.compile(shared.export(*sample(0.4)), "--optimizer", "adamw", "--loss-output", 1)


def settings(hyperparameters):
    return [f"--hyperparam={key}={value}" for key, value in hyperparameters.items()]


def write_config(workspace, **config):
    path = workspace.folder / "training.json"
    path.write_text(json.dumps({"version": 1, **config}))
    return "--training-config", path


def assert_trains_like(state, model, inputs, optimizers, max_norm=None):
    before = {name: value.clone() for name, value in model.state_dict().items()}
    for _ in range(STEPS):
        model.zero_grad()
        model(*inputs)[1].backward()
        if max_norm:
            assert nn.utils.clip_grad_norm_(model.parameters(), max_norm) > max_norm
        for optimizer in optimizers:
            optimizer.step()
    for name, expected in model.state_dict().items():
        # The change is what counts, give or take the last bit of the weight.
        tolerance = 1e-3 * (expected - before[name]).abs().max().item() + 5e-7
        torch.testing.assert_close(state[name], expected, rtol=0, atol=tolerance, msg=name)


SGD = ("sgd", torch.optim.SGD, {"lr": 0.1, "momentum": 0.8, "weight_decay": 0.05})
ADAM = ("adam", torch.optim.Adam, {"lr": 0.02, "eps": 1e-4, "weight_decay": 0.05})
ADAMW = ("adamw", torch.optim.AdamW, {"lr": 0.02, "eps": 1e-4})


@pytest.mark.parametrize(
    ("optimizer", "flags"),
    [(SGD, ""), (ADAM, ""), (ADAMW, ""), (SGD, "-o0"), (ADAMW, "--arch tiny")],
    ids=["sgd", "adam", "adamw", "sgd-o0", "adamw-tiny"],
)
def test_steps_match_pytorch(optimizer, flags, tagger, workspace):
    name, make, hyperparameters = optimizer
    model, inputs = sample()
    pef = workspace.compile(tagger, "--optimizer", name, "--loss-output", 1, *flags.split())
    state = pef.final_state(inputs, "-n", STEPS, *settings(hyperparameters))
    assert_trains_like(state, model, inputs, [make(model.parameters(), **hyperparameters)])
    assert {section["type"] for section in pef.summary["sections"]} == {"fwd", "bckwd", "opt"}


def test_optimizers_share_one_norm_and_keep_their_own_rates(tagger, workspace):
    model, inputs = sample()
    first = ["head.weight", "head.bias"]
    second = ["mix.weight", "mix.bias", "norm.weight", "norm.bias"]
    config = write_config(
        workspace,
        seeded_outputs=[1],
        keep_gradients=True,
        optimizers=[
            {"kind": "sgd", "parameters": first, "prefix": "head_", "max_grad_norm": 0.5},
            {
                "kind": "adamw",
                "parameters": second,
                "hyperparameters": {"lr": 0.03, "beta1": 0.5, "eps": 1e-3},
                "max_grad_norm": 0.5,
            },
        ],
    )
    pef = workspace.compile(tagger, *config)
    state = pef.final_state(inputs, "-n", STEPS, *settings({"head_lr": 0.2, "1/beta2": 0.9}))
    references = [
        torch.optim.SGD(map(model.get_parameter, first), lr=0.2),
        torch.optim.AdamW(map(model.get_parameter, second), 0.03, (0.5, 0.9), 1e-3),
    ]
    assert_trains_like(state, model, inputs, references, max_norm=0.5)
    assert "gradnorm" in {section["type"] for section in pef.summary["sections"]}


def test_sparse_adamw_leaves_unread_rows_alone(workspace):
    model, rows = nn.Embedding(9, 4), torch.tensor([2, 5, 2])
    before = model.weight.detach().clone()
    pef = workspace.compile(workspace.export(model, [rows]), "--optimizer", "sparse_adamw")
    weight = pef.final_state([rows], "-n", STEPS, "--hyperparam=lr=0.1")["weight"]
    dense = torch.optim.AdamW(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        dense.zero_grad()
        model(rows).sum().backward()
        dense.step()
    is_read = torch.isin(torch.arange(9), rows)
    assert_matches([weight[is_read]], [model.weight.detach()[is_read]])
    assert torch.equal(weight[~is_read], before[~is_read])


def test_fp32_params_add_up_updates_that_bf16_rounds_away(workspace):
    model, inputs = nn.Linear(4, 1, bias=False).bfloat16(), [torch.ones(1, 4).bfloat16()]
    nn.init.constant_(model.weight, 1.5)
    exported = workspace.export(model, inputs)
    for flags, expected in [((), 1.5), (("--fp32-params",), 1.25)]:
        pef = workspace.compile(exported, "--optimizer", "sgd", *flags)
        weight = pef.final_state(inputs, "-n", 250, "--hyperparam=lr=0.001")["weight"]
        assert weight.tolist() == [[expected] * 4]


def test_fp32_params_update_all_weights_in_one_section(workspace):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1)).bfloat16()
    exported = workspace.export(model, [torch.ones(1, 4).bfloat16()])
    pef = workspace.compile(exported, "--optimizer", "sgd", "--fp32-params")
    assert [each["calls"] for each in pef.summary["sections"] if each["type"] == "opt"] == [1]


def test_large_activations_are_computed_again(workspace):
    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.project, self.head = nn.Linear(8, 8), nn.Linear(8, 1500)

        def forward(self, x, labels):
            y = self.project(x)
            logits = self.head((y @ y.T).softmax(-1) @ y)
            return nn.functional.cross_entropy(logits * logits.tanh(), labels)

    model, inputs = Layer(), [torch.randn(1100, 8), torch.randint(1500, (1100,))]
    pef = workspace.compile(workspace.export(model, inputs), "--optimizer", "sgd")
    assert pef.run_timing().report["offchip_bytes"] < 1100 * 1100 * 4
    state = pef.final_state(inputs)
    model(*inputs).backward()
    for name, weight in model.named_parameters():
        assert_matches([gradients_in(state)[name]], [weight.grad])
    assert "1500" in pef.run_error([inputs[0], inputs[1] + 1500])


def test_bf16sr_rounds_weight_gradients_without_bias(workspace):
    gradient = 1 + 2**-9  # A quarter of the way from one BF16 value to the next.
    model, inputs = nn.Linear(4000, 1, bias=False), [torch.full((1, 4000), gradient)]
    flags = ("--optimizer", "sgd", "--weight-grad-reduce", "bf16sr")
    state = workspace.compile(workspace.export(model, inputs), *flags).final_state(inputs)
    rounded = gradients_in(state)["weight"]
    assert rounded.unique().tolist() == [1, 1 + 2**-7]
    # Five standard deviations.
    assert (rounded > 1).float().mean().item() == pytest.approx(0.25, abs=0.035)


@pytest.mark.parametrize("preset", ["mp1", "mp2", "mp4"])
def test_gradients_stay_close_in_mixed_precision(preset, tagger, workspace):
    model, inputs = sample()
    flags = ("--optimizer", "sgd", "--loss-output", 1, "--graphamp-preset", preset)
    state = workspace.compile(tagger, *flags).final_state(inputs)
    model(*inputs)[1].backward()
    for name in ("embedding.weight", "mix.weight", "norm.weight"):
        # Some ten roundings to eight bits lie between the weights and their gradients.
        gradient = gradients_in(state)[name]
        assert_matches([gradient], [model.get_parameter(name).grad], tolerance=0.04)


def test_dropout_has_one_mask_in_both_passes_at_any_rate(workspace):
    class Dropped(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(4000))

        def forward(self):
            return F.dropout(self.weight, 0.5)

    pef = workspace.compile(workspace.export(Dropped(), ()), "--optimizer", "sgd")
    path = workspace.folder / "state.safetensors"
    masks = []
    for rate, steps in [(0.2, 1), (0.2, 2), (0.0, 1), (1.0, 1)]:
        flags = ("-n", steps, "--save-state", path, *settings({"p": rate, "lr": 0}))
        (output,) = pef.run((), *flags).outputs
        gradient = gradients_in(safetensors.torch.load(path.read_bytes()))["weight"]
        assert torch.equal(gradient, output)
        # Five standard deviations.
        assert (output == 0).float().mean().item() == pytest.approx(rate, abs=0.032)
        assert output.max().item() == pytest.approx(1 / (1 - rate) if rate < 1 else 0)
        masks.append(output)
    assert not torch.equal(masks[0], masks[1])


def test_a_loss_that_is_not_the_first_output_must_be_named(tagger, workspace):
    message = workspace.compile_error(tagger, "--optimizer", "sgd")
    assert "output 1 is; choose with --loss-output" in message


def test_an_infinite_weight_stays_so_with_fp32_params(workspace):
    model, inputs = nn.Linear(2, 2).bfloat16(), [torch.ones(1, 2).bfloat16()]
    model.bias.data[0] = -torch.inf
    pef = workspace.compile(workspace.export(model, inputs), "--optimizer", "sgd", "--fp32-params")
    assert pef.final_state(inputs, "-n", 2)["bias"][0] == -torch.inf


def test_running_extremes_send_gradients_past_a_nan_as_pytorch_does(workspace):
    class Extremes(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.tensor([1, 0, torch.nan, 2, -1, torch.nan, 3]))

        def forward(self):
            return self.weight.cummax(0).values + 2 * self.weight.cummin(0).values

    model = Extremes()
    state = workspace.compile(workspace.export(model, ()), "--optimizer", "sgd").final_state(())
    model().sum().backward()
    assert_matches([gradients_in(state)["weight"]], [model.weight.grad])


def test_optimizer_state_takes_no_room_in_the_pef(workspace):
    model = nn.Linear(512, 512)
    pef = workspace.compile(workspace.export(model, [torch.ones(1, 512)]), "--optimizer", "adamw")
    assert pef.path.stat().st_size < 2 * model.weight.nbytes


def assert_same_bits(state, expected):
    assert state.keys() == expected.keys()
    assert all(torch.equal(state[name], expected[name]) for name in state)


def test_resuming_gives_the_same_bits(with_dropout, tmp_path):
    _, inputs = sample()
    path = tmp_path / "checkpoint.safetensors"
    with_dropout.run(inputs, "-n", 2, "--save-state", path)
    with_dropout.run(inputs, "--load-state", path, "--save-state", path)
    resumed = with_dropout.final_state(inputs, "--load-state", path)
    assert_same_bits(resumed, with_dropout.final_state(inputs, "-n", 4))


def test_state_moves_between_training_pytorch_and_inference(with_dropout, shared, tmp_path):
    model, inputs = sample()
    inference = shared.compile(shared.export(model.eval(), inputs))
    trained, plain = tmp_path / "trained.safetensors", tmp_path / "plain.safetensors"
    with_dropout.run(inputs, "--save-state", trained, "--hyperparam=lr=0.1")
    model.load_state_dict(safetensors.torch.load_file(trained), strict=False)
    safetensors.torch.save_model(model, plain)
    expected = [output.detach() for output in model(*inputs)]
    for path in (trained, plain):
        assert_matches(inference.run(inputs, "--load-state", path).outputs, expected)


def test_state_that_does_not_fit_is_refused(with_dropout, tmp_path):
    _, inputs = sample()
    state = with_dropout.final_state(inputs)
    del state["optimizer/0/step"], state["mix.bias"]
    state["head.weight"] += 1
    state |= {"spare": torch.zeros(4), "stray": torch.zeros(1)}
    safetensors.torch.save_file(state, tmp_path / "bad.safetensors")
    message = with_dropout.run_error(inputs, "--load-state", tmp_path / "bad.safetensors")
    for part in ("step' is missing", "'mix.bias' is missing", "tied", "float32[4]", "'stray'"):
        assert part in message


@pytest.mark.parametrize("site", ["dram", "scratchpad"])
def test_five_errors_are_replayed_and_the_sixth_ends_the_run(site, with_dropout, tmp_path):
    _, inputs = sample()
    expected = with_dropout.final_state(inputs, "-n", 4)
    errors = [f"--inject-ue={site}:{step}" for step in (1, 2, 2, 4, 4)]
    flags = ("-n", 4, *errors, f"--enable-{site}-ue-replay")
    assert_same_bits(with_dropout.final_state(inputs, *flags), expected)

    (path := tmp_path / "state.safetensors").write_text("earlier")
    message = with_dropout.run_error(inputs, *flags, errors[-1], "--save-state", path)
    assert "Replaying 5-th time" in message
    assert f"uncorrectable {site} error in step 4, after the 5 replays" in message
    assert path.read_text() == "earlier"


def test_replay_covers_only_the_memory_that_it_is_enabled_for(with_dropout):
    flags = ("--inject-ue", "dram:1", "--enable-scratchpad-ue-replay")
    assert "--enable-dram-ue-replay" in with_dropout.run_error(sample()[1], *flags)


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--hyperparam=momentum=0.9", 1, "it has beta1, beta2, eps, lr, p, weight_decay"),
        ("--hyperparam=beta2=1", 1, "below 1"),
        ("--hyperparam=lr=fast", 2, "with a number"),
        ("--inject-ue=dram:2", 2, "from 1 to 1"),
        ("--inject-ue=cache:1", 2, "dram:STEP"),
    ],
)
def test_wrong_run_flags_are_refused(flag, status, message, with_dropout):
    process = run_tool("sn-run", with_dropout.path, "--random-inputs", flag, status=status)
    assert message in process.stderr


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"version": 2}, "upgrade OpenRDU"),
        ({"optimiser": []}, "optimiser"),
        ({"seeded_outputs": [2]}, "the model has 2"),
        ({"input_gradients": ["tokens"]}, "int64, so it has no gradient"),
        ({"optimizers": [{"kind": "lion"}]}, "sgd, adam"),
        ({"optimizers": [{"kind": "sgd", "hyperparameters": {"lr": -1}}]}, "hyperparameters.lr"),
        ({"optimizers": [{"kind": "sgd", "parameters": ["mix.wieght"]}]}, "mean 'mix.weight'"),
        ({"optimizers": [{"kind": "sgd"}, {"kind": "adam"}]}, "two optimizers"),
        ({"optimizers": [{"kind": "sgd", "parameters": ["spare"]}]}, "depends on no parameter"),
    ],
)
def test_wrong_configuration_is_refused(config, message, tagger, workspace):
    assert message in workspace.compile_error(tagger, *write_config(workspace, **config))
