"""Pipelines give one chip's values, hold a part of the weights each, and have their bubble."""

import copy
import json

import pytest
import safetensors.torch
import torch
from torch import nn

import openrdu
import zoo
from harness import assert_matches, run_eager, run_tool, usage_error
from sambatune_ui.app import create_app
from tuning import rows, tune_model


def pipeline(stages, microbatches=None, chips=None):
    flags = ["--pipeline-parallel", stages, "--n-chips", chips or stages]
    return [*flags, "--microbatches", microbatches] if microbatches else flags


class Chain(nn.Sequential):
    def __init__(self, layers, width, *others):
        super().__init__()
        for _ in range(layers):
            self.append(nn.Sequential(nn.Linear(width, width), *map(copy.deepcopy, others)))

    def forward(self, x):
        return super().forward(x).float().square().mean()


def weightless_chain(workspace, layers, batch, width=2048):
    with torch.device("meta"):
        model = Chain(layers, width, nn.ReLU()).bfloat16()
        return workspace.export(model, (torch.empty(batch, width, dtype=torch.bfloat16),))


class Language(nn.Module):
    """A decoder with tied embeddings, and its loss."""

    def __init__(self):
        super().__init__()
        sizes = zoo.ENCODER | zoo.VOCABULARY | {"tie_word_embeddings": True}
        self.decoder, _ = zoo.decoder("llama", 1, 1, num_key_value_heads=1, **sizes)

    def forward(self, tokens, labels):
        return nn.functional.cross_entropy(self.decoder(tokens)[0].flatten(0, 1), labels.flatten())


def tokens_and_labels():
    tokens = torch.randint(307, (4, 7))
    # The microbatches have different numbers of labels, so a mean of their means would be wrong.
    return tokens, tokens.roll(1).masked_fill(torch.arange(28).view(4, 7) % 11 < 4, -100)


def assert_trains(workspace, model, inputs, *ways):
    """Each way takes two steps, from the state that the one before has saved."""
    exported, resume = workspace.export(model, inputs), ()
    state = workspace.folder / "state.safetensors"
    reference = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for flags in ways:
        pef = workspace.compile(exported, "--optimizer", "sgd", "--max-grad-norm", 0.5, *flags)
        rates = "--hyperparam=lr=0.1", "--hyperparam=momentum=0.9"
        (loss,) = pef.run(inputs, "-n", 2, *rates, *resume, "--save-state", state).outputs
        resume = "--load-state", state
        for _ in range(2):
            reference.zero_grad()
            (expected := model(*inputs)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            reference.step()
        saved, wanted = safetensors.torch.load(state.read_bytes()), model.state_dict()
        assert_matches([loss, *map(saved.get, wanted)], [expected.detach(), *wanted.values()])


@pytest.mark.parametrize("name", zoo.SMALL)
def test_values(workspace, name):
    model, inputs = zoo.SMALL[name]()
    exported, expected = workspace.export(model, inputs), run_eager(model, inputs)
    for flags in (pipeline(3, len(inputs[0])), pipeline(2, len(inputs[0]), chips=4)):
        pef = workspace.compile(exported, *flags)
        assert "send" in {each["kind"] for each in pef.summary["collectives"]}
        assert_matches(pef.run(inputs).outputs, expected)


def test_training_with_tied_weights_resumes_on_any_mesh(workspace):
    shares = "--data-parallel", "-ws", 2, "--shard-optimizer"
    ways = pipeline(2, 4), [*pipeline(2, 2, chips=4), *shares], pipeline(3, 1), shares
    assert_trains(workspace, Language(), tokens_and_labels(), *ways)


def test_batch_statistics_are_those_of_the_whole_batch(workspace):
    model = Chain(3, 6, nn.BatchNorm1d(6), nn.Tanh())
    for layer in model:
        layer[0].bias = None
    assert_trains(workspace, model, (torch.randn(8, 6),), pipeline(3, 2), ["--microbatches", 4])


class Pairs(nn.Module):
    """Its tensors have the batch on two dimensions."""

    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(5, 4), nn.Linear(5, 4)

    def forward(self, x):
        left, right = self.left(x), self.right(x)
        scores = left @ right.T
        differences = (left[:, None] - right).square().sum(-1)
        weighted = scores.relu().sum(0)[:, None] * left
        return ((scores + scores.T).softmax(0) * differences).mean() + weighted.mean()


def test_samples_meet_those_of_other_microbatches(workspace):
    assert_trains(workspace, Pairs(), (torch.randn(6, 5),), ["--microbatches", 2], pipeline(2, 3))


class Remembering(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        self.register_buffer("cache", torch.zeros(4, 3, 8))

    def forward(self, x, position):
        y = super().forward(x + self.cache.sum(1)).tanh()
        self.cache.index_copy_(1, position, y[:, None])
        return y


class Memory(nn.ModuleList):
    def forward(self, x, position):
        for layer in self:
            x = layer(x, position)
        return x


def test_each_microbatch_updates_its_part_of_a_cache():
    model, x = Memory(Remembering() for _ in range(4)).requires_grad_(False), torch.randn(4, 8)
    flags = {"pipeline_parallel": 2, "microbatches": 2}
    compiled = openrdu.compile(copy.deepcopy(model), (x, torch.tensor([0])), **flags)
    for position in torch.arange(3).split(1):
        assert_matches([compiled(x, position)], [model(x, position)])
    saved, wanted = compiled.state_dict(), model.state_dict()
    assert_matches([saved[name] for name in wanted], list(wanted.values()))


def test_dropout_draws_as_on_one_chip(workspace):
    inputs = (torch.randn(8, 16),)
    exported = workspace.export(Chain(4, 16, nn.Dropout()), inputs)
    one, piped = (
        workspace.compile(exported, "--optimizer", "adamw", *flags).run(inputs, "-n", 3).outputs
        for flags in ((), pipeline(2, 4))
    )
    assert_matches(piped, one)


def test_the_passes_of_microbatches_run_only_together():
    x = torch.randn(4, 8)
    step = openrdu.compile(Chain(2, 8), x, optimizer="sgd", pipeline_parallel=2, microbatches=4)
    step.program.run([x], ["fwd"])
    with pytest.raises(openrdu.Error, match="fwd and bckwd in one call"):
        step.program.run([x], ["bckwd"])


@pytest.mark.parametrize("training", [(), ("--optimizer", "sgd")])
def test_the_bubble_shrinks_with_the_microbatches(workspace, training):
    model = weightless_chain(workspace, 16, 131072)
    one = workspace.compile(model, "--arch", "sn40", *training)
    activations = []
    for parts in (4, 16):
        four = workspace.compile(model, "--arch", "sn40", *training, *pipeline(4, parts))
        assert four.summary["weight_bytes_per_chip"] < 0.26 * one.summary["weight_bytes_per_chip"]
        report = four.run_timing("--arch-set", "chip_link.gigabytes_per_second=1000").report
        ideal = (parts + 3) / (4 * parts) * one.run_timing().report["seconds"]
        assert 0.9 < report["seconds"] / ideal < 1.3
        assert report["bound_seconds"] + sum(report["gap"].values()) == pytest.approx(
            report["seconds"]
        )
        activations.append(four.summary["memory"]["activations"] - 2 * 131072 * 2048)
    # The first stage holds four microbatches, however many there are.
    assert not training or activations[1] < 0.5 * activations[0]


def test_the_profiler_shows_each_stage_and_its_transfers(workspace, tmp_path):
    pef = workspace.compile(weightless_chain(workspace, 4, 4096), *pipeline(2, 4, chips=4))
    result = pef.run_timing("--trace", tmp_path / "trace.json")
    for stage in result.report["pipeline_stages"]:
        assert stage["busy_cycles"] + stage["other_chips_cycles"] == result.report["cycles"]
    table = run_tool("sntilestat", result.report_path).stdout
    assert all(word in table for word in ("chips 0-1", "chips 2-3", "chip_link_out"))
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    tracks = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert {"chips 0-1: launches", "chips 2-3: launches", "chips 0-1: send"} <= tracks


def test_the_ui_shows_each_stage_and_its_transfers(tmp_path):
    run = tune_model(tmp_path, "--pipeline-parallel 2 --microbatches 2", "--no-advice")
    client = create_app(run.parent, "secret").test_client()
    page = client.get(f"/runs/{run.name}/timeline", auth=("admin", "secret")).text
    assert all(text in page for text in ("chip 0: send", "chip 1", "chip_link_in"))
    step = {row["Breakdown"]: float(row["Time in sec"]) for row in rows(run, "snprof/summary.csv")}
    assert step["WAIT"] > 0
    assert 2 * step["TOTAL"] == pytest.approx(sum(step.values()), rel=1e-4)


def test_gradients_are_averaged_beside_the_backward_pass(workspace):
    flags = "--arch", "sn40", "--optimizer", "adamw", "--data-parallel", "-ws", 4
    model = weightless_chain(workspace, 16, 16384)
    whole, shared = (
        workspace.compile(model, *flags, *more) for more in ((), ["--shard-optimizer"])
    )
    reduction = whole.run_timing("--world-size", 4, "--reduce-on-rdu").report["reduction"]
    assert 0 < reduction["exposed_cycles"] < 0.3 * sum(p["cycles"] for p in reduction["phases"])
    state = [each.summary["memory"]["optimizer_state"] for each in (whole, shared)]
    assert state[1] == pytest.approx(state[0] / 4, rel=0.01)
    assert (
        "exactly 4 replicas"
        in run_tool("sn-run", shared.path, "--timing-only", "--world-size", 8, status=1).stderr
    )


def test_weights_past_hbm_are_fetched_while_others_compute(workspace):
    model, inputs = Chain(24, 64), (torch.randn(256, 64),)
    hbm = "hbm.capacity_gib=0.0004", "hbm.gigabytes_per_second=100", "ddr.gigabytes_per_second=1"
    flags = [word for key in hbm for word in ("--arch-set", key)]
    report = workspace.check(model, inputs, "--arch", "tiny", *flags).run_timing().report
    fetched = sum(each["bytes"] for each in report["transfers"] if each["name"] == "prefetch")
    (stage,) = report["pipeline_stages"]
    assert fetched > 0
    assert fetched <= report["cycles"] < 0.9 * (fetched + stage["busy_cycles"])


def test_what_cannot_be_a_pipeline_is_refused_with_the_cure(workspace):
    model = workspace.export(nn.Linear(4, 4), (torch.randn(6, 4),))
    assert "a divisor" in workspace.compile_error(model, "--microbatches", 4)
    assert "lower --pipeline-parallel" in workspace.compile_error(model, *pipeline(8))
    assert "multiple of 2" in usage_error("sn-compile", model, *pipeline(2, chips=3))
    for flags, cure in [
        (["--shard-optimizer", "--optimizer", "sgd"], "-ws"),
        (["--microbatches", 2, "--microbatch-size", 3], "leave them out"),
    ]:
        assert cure in usage_error("sn-compile", model, *flags)
