"""Roundings stand where the guide says, and `auto` and the numerics report tell the truth."""

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

import zoo
from harness import assert_matches, gradients_in, read_json, run_eager

PRESET = "--graphamp-preset"
# Only the order of FP32 sums differs from the expected values. A rounding is 100 times more.
SUM_ORDER = 2e-5


def rounded(x):
    return x.bfloat16().float()


def error_of(actual, expected):
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(24, 24)
        self.norm = nn.LayerNorm(24)

    def forward(self, x):
        return self.norm(x + self.dense(x) * 3)

    def by_hand(self, x, level):
        """With the roundings of the preset `mp{level}`."""

        def since(first, value):
            return rounded(value) if level >= first else value

        y = F.linear(since(1, x), since(1, self.dense.weight), since(4, self.dense.bias))
        total = since(3, since(4, x) + since(2, since(2, y) * 3))
        return since(4, F.layer_norm(total, [24], self.norm.weight, self.norm.bias))


@torch.no_grad()
def test_each_preset_rounds_where_it_says(workspace):
    block, x = Block(), torch.randn(5, 24)
    model = workspace.export(block, [x])
    for level in range(5):
        outputs = workspace.compile(model, PRESET, f"mp{level}").run([x]).outputs
        assert_matches(outputs, [block.by_hand(x, level)], SUM_ORDER)


@torch.no_grad()
def test_overrides_from_flags_and_files(workspace):
    block, x = Block(), torch.randn(5, 24)
    model = workspace.export(block, [x])
    file = workspace.folder / "precision.yaml"
    file.write_text("preset: mp3\nfp32_skip_add: true\n")
    for level, flags in [
        (1, ["--precision-override", "dense=mixed"]),
        (1, ["--enable-mixed-precision-ops", "gemm,softmax"]),
        (2, ["--precision-file", file]),
        (0, [PRESET, "mp4", "--precision-override", "*=model"]),
    ]:
        outputs = workspace.compile(model, *flags).run([x]).outputs
        assert_matches(outputs, [block.by_hand(x, level)], SUM_ORDER)


def test_legacy_ends_at_the_models_own_conversion(workspace):
    x = torch.randn(100)
    model = workspace.export(lambda x: (x.to(x.device) * x).float() * x, [x])
    outputs = workspace.compile(model, PRESET, "legacy").run([x]).outputs
    assert_matches(outputs, [rounded(rounded(x) ** 2) * x], 0)


class Positions(nn.Module):
    """Each result would be far off if the floats before it were rounded."""

    def __init__(self):
        super().__init__()
        self.frequencies = nn.Parameter(torch.logspace(0, -3, 8))
        self.duration = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
        self.register_buffer("start", torch.tensor(1001.0))

    def forward(self, mask, x):
        count = len(mask)
        places = torch.arange(count, dtype=torch.float32)
        angles = (mask.cumsum(0)[:, None] + self.start) @ self.frequencies[None]
        turns = torch.view_as_real(torch.polar(mask[:, None], angles))
        self.start += mask.sum()
        return (
            (mask.cumsum(0) - 1).long(),
            (mask @ mask.new_ones(count, count).triu()).int(),
            (self.duration(x) * 3000).round().long(),
            torch.bucketize(places * mask, places + 0.5),
            places[:, None] >= places * mask,
            (places[:, None] - places).abs(),
            F.grid_sample((places % 2).view(1, 1, 1, -1), x.view(1, 1, -1, 2), align_corners=True),
            turns,
            angles.sin(),
        )


@pytest.mark.parametrize(
    "flags",
    [
        *([PRESET, name] for name in ("mp1", "mp2", "mp3", "mp4", "legacy")),
        ["--precision-override", "*=bf16", "--enable-stoc-rounding", "--tiling-accum", "bf16sr"],
    ],
    ids=lambda flags: flags[1],
)
def test_no_preset_rounds_an_index_a_position_or_an_angle(workspace, flags):
    model, inputs = Positions(), [torch.ones(600), torch.rand(4, 8)]
    pef = workspace.compile(workspace.export(model, inputs), *flags)
    run_eager(model, inputs)
    actual, expected = pef.run(inputs, "-n", 2).outputs, run_eager(model, inputs)
    assert_matches(actual[:-2], expected[:-2])
    # A sine may itself be rounded.
    assert_matches(actual[-2:], expected[-2:], 2**-7)


def test_masks_and_biases_of_a_softmax_are_not_rounded(workspace):
    def model(q, keep, given):
        scores = q @ q.t()
        built = (1 - keep) * torch.finfo(q.dtype).min
        return [(scores + each).softmax(-1) for each in (built, given, torch.arange(600) * 0.9)]

    keep = torch.ones(600, 600).tril(-1)
    inputs = [torch.rand(600, 8) / 4, keep, (1 - keep) * torch.finfo(torch.float32).min]
    workspace.check(model, inputs, PRESET, "mp4", tolerance=2**-7)


@torch.no_grad()
def test_the_layers_before_an_arg_max_are_still_rounded(workspace):
    layers, x = nn.Sequential(nn.Linear(24, 24), nn.Linear(24, 24, bias=False)), torch.randn(5, 24)
    layers.register_forward_hook(lambda _, inputs, logits: (logits, logits.argmax(1)))
    pef = workspace.compile(workspace.export(layers, [x]), PRESET, "mp4")
    hidden = F.linear(rounded(x), rounded(layers[0].weight), rounded(layers[0].bias))
    logits = F.linear(rounded(hidden), rounded(layers[1].weight))
    assert_matches(pef.run([x]).outputs, [logits, logits.argmax(1)], SUM_ORDER)


def test_an_override_by_name_rounds_even_an_angle(workspace):
    x = torch.tensor([1001.0])
    model = workspace.export(torch.sin, [x])
    outputs = workspace.compile(model, "--precision-override", ":sin=bf16").run([x]).outputs
    assert_matches(outputs, [rounded(rounded(x).sin())], 0)


def test_fp32_operators_of_a_bf16_model_pass_unrounded_values_on(workspace):
    x = torch.randn(10, 10).bfloat16()
    model = workspace.export(lambda x: (x * x).t() * 3 - x, [x])
    outputs = workspace.compile(model, "--precision-override", ":mul=fp32").run([x]).outputs
    assert_matches(outputs, [((x.float() ** 2).t() * 3).bfloat16() - x], 0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_models_of_other_types(workspace, dtype):
    block, x = Block().to(dtype), torch.randn(5, 24, dtype=dtype)
    model = workspace.export(block, [x])
    for preset in ("mp0", "mp1", "mp4"):
        outputs = workspace.compile(model, PRESET, preset).run([x]).outputs
        assert_matches(outputs, run_eager(block, [x]), 2**-5)


def test_conversion_is_pytorchs_bit_for_bit(workspace):
    class Convert(nn.Module):
        def __init__(self, values):
            super().__init__()
            self.values = nn.Parameter(values)

        def forward(self, x):
            return x.bfloat16(), self.values.bfloat16()

    # Every BF16 value, with the tie after it and that tie's neighbours; then random bits.
    around = torch.arange(1 << 16)[:, None] << 16 | torch.tensor([0, 1, 0x7FFF, 0x8000, 0x8001])
    x = torch.cat([around.flatten(), torch.randint(1 << 32, [1 << 20])]).int().view(torch.float32)
    for output in workspace.compile(workspace.export(Convert(x), [x])).run([x]).outputs:
        # PyTorch's own NaN has other bits in its vector code than in its scalar code.
        assert torch.equal(output.isnan(), x.isnan())
        assert torch.equal(*(y[~x.isnan()].view(torch.int16) for y in (output, x.bfloat16())))


def test_stochastic_rounding_is_unbiased_and_reproducible(workspace):
    count, spacing = 20_000, 2.0**-7
    x = (1 + spacing * torch.tensor([0.05, 0.3, 0.5, 0.9])[:, None]).repeat(1, count)
    x[1] *= -1
    model = workspace.export(lambda x: x.bfloat16(), [x])

    def bias_in_sigmas(y):
        """A draw's standard deviation is at most half the spacing."""
        return (y.double() - x).mean(1).abs() / (spacing / 2 / count**0.5)

    pef = workspace.compile(model, "--enable-stoc-rounding")
    (y,) = pef.run([x], "--threads", 1).outputs
    assert (y.float() - x).abs().max() < spacing
    assert bias_in_sigmas(y).max() < 4
    assert bias_in_sigmas(workspace.compile(model).run([x]).outputs[0]).min() > 4

    tiny = workspace.compile(model, "--enable-stoc-rounding", "--arch", "tiny")
    assert torch.equal(y, tiny.run([x], "--threads", 3).outputs[0])
    assert not torch.equal(y, pef.run([x], "-n", 2).outputs[0])
    reseeded = workspace.compile(model, "--enable-stoc-rounding", "--seed", 1)
    assert not torch.equal(y, reseeded.run([x]).outputs[0])


def test_bf16sr_accumulation_is_noisy_but_unbiased(workspace):
    a, b = torch.rand(1, 1001).repeat(2000, 1), torch.rand(1001, 1)
    model = workspace.export(torch.matmul, [a, b])
    (y,) = workspace.compile(model, "--tiling-accum", "bf16sr").run([a, b]).outputs
    assert 1e-4 < error_of(y, a @ b) < 2**-7
    assert (y - a @ b).mean().abs() < 4 * y.std() / len(y) ** 0.5


def test_a_tied_weights_copy_follows_loaded_state(workspace):
    def tied():
        model = nn.Sequential(nn.Embedding(50, 8), nn.ReLU(), nn.Linear(8, 50, bias=False))
        model[2].weight = model[0].weight
        return model

    ids, table = torch.arange(7), torch.randn(50, 8)
    pef = workspace.compile(workspace.export(tied(), [ids]), PRESET, "mp1")
    assert pef.summary["weight_bytes_per_chip"] == 50 * 8 * (4 + 2)
    state = workspace.folder / "state.safetensors"
    safetensors.torch.save_file({"0.weight": table}, state)
    expected = rounded(table[ids].relu()) @ rounded(table).T
    assert_matches(pef.run([ids], "--load-state", state).outputs, [expected], SUM_ORDER)


@torch.no_grad()
def test_training_keeps_or_narrows_weights_and_gradients(workspace):
    dense, x = nn.Linear(40, 1, bias=False), torch.randn(9, 40)
    model = workspace.export(dense, [x])

    def step(*flags):
        state = workspace.compile(model, "--optimizer", "sgd", *flags).final_state([x])
        return state["weight"], gradients_in(state)["weight"]

    for preset, dtype in [("mp3", torch.float32), ("mp4", torch.bfloat16)]:
        weight, gradient = step(PRESET, preset)
        assert weight.dtype == dtype
        assert_matches([gradient], [rounded(x).sum(0, keepdim=True)], SUM_ORDER)
    _, gradient = step("--weight-grad-reduce", "bf16sr")
    assert torch.equal(gradient, rounded(gradient))
    assert not torch.equal(gradient, rounded(x.sum(0, keepdim=True)))
    assert_matches([gradient], [x.sum(0, keepdim=True)], 2**-7)


def test_auto_holds_its_budget_and_writes_what_it_chose(workspace):
    module, inputs = zoo.SMALL["llama"]()
    model, (expected,) = workspace.export(module, inputs), run_eager(module, inputs)
    mixed = workspace.compile(model, PRESET, "mp1")
    budget = error_of(mixed.run(inputs).outputs[0], expected) / 2
    unseen = [inputs[0].flip(1)]
    pef = workspace.compile(
        model,
        *(PRESET, "auto", "--error-budget", budget),
        *("--calibration-inputs", mixed.write_inputs(inputs)),
        *("--validation-inputs", mixed.write_inputs(unseen)),
    )
    result, found = pef.run(inputs), read_json(pef.path.with_suffix(".precision.json"))
    assert budget / 2 < found["error"] <= budget
    assert error_of(result.outputs[0], expected) == pytest.approx(found["error"], rel=0.01)
    assert result.report["seconds"] == found["seconds"] < found["presets"]["mp0"]["seconds"]
    unseen_error = error_of(pef.run(unseen).outputs[0], run_eager(module, unseen)[0])
    assert unseen_error == pytest.approx(found["unseen_error"], rel=0.01)

    again = workspace.compile(model, "--precision-file", pef.path.with_suffix(".precision.yaml"))
    assert again.path.read_bytes() == pef.path.read_bytes()


def test_numerics_report_finds_the_culprits(workspace):
    class Fragile(nn.Module):
        def forward(self, x):
            shifted = x + 100
            difference = shifted - 100
            return (difference / difference).neg()

    x = torch.rand(64) + 0.01
    model = workspace.export(Fragile(), [x])
    inputs = workspace.compile(model).write_inputs([x])
    pef = workspace.compile(
        model, PRESET, "mp4", "--numerics-report", "--calibration-inputs", inputs
    )
    report = read_json(pef.path.with_suffix(".numerics.json"))
    first_line = Fragile.forward.__code__.co_firstlineno
    assert report["operators"][0]["source"] == f"test_precision.py:{first_line + 2}"
    assert report["first_nan"]["op_type"] == "div"
    assert not report["first_nan"]["also_in_model_types"]
    assert report["first_infinity"] is None
    (negation,) = (row for row in report["operators"] if row["op_type"] == "neg")
    assert (negation["added_error"], negation["total_error"]) == (0, None)


def test_bad_input(workspace):
    x = torch.randn(5, 24)
    model = workspace.export(Block(), [x])
    assert "mp0, mp1, mp2, mp3, mp4, legacy, auto" in workspace.compile_error(model, PRESET, "mp9")
    assert "'dense'" in workspace.compile_error(model, "--precision-override", "dens=fp32")
    file = workspace.folder / "precision.yaml"
    file.write_text("overrides:\n  - {module: norm, precision: fp7}\n")
    assert "precision.yaml:2:" in workspace.compile_error(model, "--precision-file", file)

    for text in ("", "# later\n", "version: 1\n"):
        file.write_text(text)
        assert "chooses no precision" in workspace.compile_error(model, "--precision-file", file)

    pef = workspace.compile(model)
    auto = [PRESET, "auto", "--error-budget", 0.01, "--calibration-inputs"]
    assert "'x' is float32[4, 24]" in workspace.compile_error(
        model, *auto, pef.write_inputs([x[1:]])
    )
    x[2, 3] = torch.nan
    assert "'x' has a NaN at [2, 3]" in workspace.compile_error(model, *auto, pef.write_inputs([x]))
