"""Narrow types round as the guide says, and save the bytes and cycles that it says."""

import copy

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

import openrdu
from harness import Function, assert_matches, read_json, run_eager

GREATEST = {"int8": 127, "int4": 7, "fp8": 448, "mxfp4": 6}
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
FLOAT8 = [
    torch.float8_e4m3fn,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
]
SUM_ORDER = 2e-5


def to_codes(ratio, kind):
    ratio = ratio.nan_to_num().clamp(-GREATEST[kind] - (kind == "int8"), GREATEST[kind])
    if kind == "fp8":
        return ratio.to(torch.float8_e4m3fn).float()
    if kind == "mxfp4":
        return E2M1[(ratio.abs()[..., None] - E2M1).abs().argmin(-1)] * ratio.sign()
    return ratio.round()


def quantized(x, kind, group=None):
    """With one scale for each `group` along the last dimension."""
    parts = []
    for part in x.split(32 if kind == "mxfp4" else group or x.shape[-1], -1):
        largest = part.abs().amax(-1, keepdim=True)
        scale = 2 ** (largest.log2().floor() - 2) if kind == "mxfp4" else largest / GREATEST[kind]
        parts.append(to_codes(part / scale, kind) * scale)
    return torch.cat(parts, -1)


def with_quantized_weights(model, kind, group=None):
    model = copy.deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            rows = layer.weight.data.flatten(1)
            layer.weight.data = quantized(rows.float(), kind, group).view_as(layer.weight).to(rows)
    return model


def layers(width=96):
    return nn.Sequential(nn.Linear(width, 128), nn.GELU(), nn.Linear(128, 35))


@pytest.mark.parametrize("dtype", FLOAT8)
def test_conversions_give_pytorchs_bits(dtype):
    codes = torch.arange(256).to(torch.uint8).view(dtype)
    # Every tie is among these, with its neighbours, the infinities and NaN.
    bits = (torch.arange(1 << 14) << 18)[:, None] + torch.tensor([-1, 0, 1])
    inputs = [bits.int().view(torch.float32), codes]
    model = Function(lambda x, codes: (x.to(dtype), codes.float()))
    narrow, wide = openrdu.compile(model, tuple(inputs))(*inputs)
    assert torch.equal(narrow.view(torch.uint8), inputs[0].to(dtype).view(torch.uint8))
    assert_matches([wide], [codes.float()], 0)


@pytest.mark.parametrize(
    ("kind", "group", "flags"),
    [
        ("int8", None, "-o0 --arch tiny"),
        ("fp8", 32, "-o1 --n-chips 2"),
        ("int4", 64, "--tensor-parallel weight --n-chips 4"),
        ("int4", 7, "--arch tiny"),
        ("int4", 128, "--pipeline-parallel 2 --microbatches 2"),
        ("mxfp4", 32, "--arch sn50"),
    ],
)
def test_weights_round_in_their_groups(workspace, kind, group, flags):
    model, x = layers(), torch.randn(6, 96)
    sized = ["--group-size", group] if group else []
    pef = workspace.compile(
        workspace.export(model, [x]), "--weight-type", kind, *sized, *flags.split()
    )
    expected = run_eager(with_quantized_weights(model, kind, group), [x])
    assert_matches(pef.run([x]).outputs, expected, SUM_ORDER)


@pytest.mark.parametrize(("kind", "group"), [("int8", None), ("int4", 9), ("mxfp4", 32)])
def test_convolutions_share_scales_within_a_filter(workspace, kind, group):
    model = nn.Sequential(nn.Conv2d(5, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 7, 3, stride=2))
    x = torch.randn(2, 5, 9, 9)
    sized = ["--group-size", group] if group else []
    pef = workspace.compile(workspace.export(model, [x]), "--weight-type", kind, *sized)
    expected = run_eager(with_quantized_weights(model, kind, group), [x])
    assert_matches(pef.run([x]).outputs, expected, SUM_ORDER)


class Tied(nn.Module):
    """Equal layers, which become a loop, between a table and a head that share their weight."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 64)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(12))
        self.head = nn.Linear(64, 50, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        x = self.table(ids)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


def test_repeated_layers_and_a_tied_table(workspace):
    model, ids = Tied(), torch.randint(50, (2, 3))
    exported = workspace.export(model, [ids])
    result = workspace.compile(exported, "--weight-type", "int4").run([ids])
    assert_matches(result.outputs, run_eager(with_quantized_weights(model, "int4"), [ids]), 1e-4)
    wide = workspace.compile(exported).run_timing()
    assert result.report["offchip_bytes"] < 0.3 * wide.report["offchip_bytes"]


def test_overrides_pick_and_spare_weights(workspace):
    model, x = layers(), torch.randn(6, 96)
    exported = workspace.export(model, [x])
    expected = run_eager(nn.Sequential(with_quantized_weights(model[0], "fp8"), *model[1:]), [x])
    file = workspace.folder / "precision.yaml"
    file.write_text("weight_type: fp8\noverrides:\n  - {op: logits, precision: model}\n")
    for flags in (["--precision-override", "0=fp8"], ["--precision-file", file]):
        assert_matches(workspace.compile(exported, *flags).run([x]).outputs, expected, SUM_ORDER)


@pytest.mark.parametrize(("kind", "share"), [("fp8", 1 / 2), ("int4", 1 / 4), ("mxfp4", 1 / 4)])
def test_one_token_moves_only_the_codes_and_scales(workspace, kind, share):
    with torch.device("meta"):
        layer = nn.Linear(28672, 28672, bias=False, dtype=torch.bfloat16)
        exported = workspace.export(layer, [torch.empty(1, 28672, dtype=torch.bfloat16)])
    wide, narrow = (
        workspace.compile(exported, "--arch", "sn40", *flags).run_timing().report
        for flags in ([], ["--weight-type", kind])
    )
    assert share < narrow["offchip_bytes"] / wide["offchip_bytes"] < 1.07 * share
    assert narrow["seconds"] / wide["seconds"] < 1.3 * share


def test_the_rate_is_that_of_the_types_that_are_multiplied(workspace):
    exported = workspace.export(nn.Linear(256, 256, bias=False), [torch.randn(256, 256)])
    rates = ["pcu.int8_rate=4", "pcu.fp8_rate=2"]

    def gain(*flags):
        chip = [word for rate in rates for word in ("--arch-set", rate)]
        report = workspace.compile(exported, *chip, *flags).run_timing().report
        return report["peak_narrow_flops_per_second"] / report["peak_flops_per_second"]

    assert gain("--weight-type", "int8") == 1
    assert gain("--weight-type", "int4", "--activation-type", "int8") == 4
    assert gain("--weight-type", "fp8", "--activation-type", "fp8") == 2
    assert gain("--weight-type", "int8", "--activation-type", "fp8") == 1


@pytest.mark.parametrize("kind", ["int8", "fp8"])
@torch.no_grad()
def test_activations_take_scales_from_rows_or_from_calibration(workspace, kind):
    layer, x = nn.Linear(96, 35), torch.randn(6, 96)
    x[2] = 0
    exported = workspace.export(layer, [x])
    flags = ["--weight-type", kind, "--activation-type", kind]
    narrow = with_quantized_weights(layer, kind)
    outputs = workspace.compile(exported, *flags).run([x]).outputs
    assert_matches(outputs, [narrow(quantized(x, kind))], SUM_ORDER)

    sample = workspace.folder / "sample.safetensors"
    safetensors.torch.save_file({"input": x / 2}, sample)
    scale = (x / 2).abs().max() / GREATEST[kind]
    outputs = workspace.compile(exported, *flags, "--calibration-inputs", sample).run([x]).outputs
    assert_matches(outputs, [narrow(to_codes(x / scale, kind) * scale)], SUM_ORDER)


class Cached(nn.Module):
    def __init__(self, rounding=lambda x: x):
        super().__init__()
        self.rounding = rounding
        self.keys = nn.Buffer(torch.zeros(2, 3, 512, 64))
        self.values = nn.Buffer(torch.zeros(2, 3, 512, 64))

    def forward(self, x, position):
        self.keys.index_copy_(2, position, self.rounding(x.sin()))
        self.values.index_copy_(2, position, self.rounding(x * 2))
        seen = (torch.arange(512) <= position)[None]
        return F.scaled_dot_product_attention(x, self.keys, self.values, seen)


@pytest.mark.parametrize(("kind", "n_chips"), [("int8", 1), ("fp8", 2)])
@torch.no_grad()
def test_a_cache_holds_codes_with_a_scale_for_each_row(kind, n_chips):
    steps = [(torch.randn(2, 3, 1, 64), torch.tensor([position])) for position in range(3)]
    compiled = openrdu.compile(Cached(), steps[0], cache_type=kind, n_chips=n_chips)
    by_hand = Cached(lambda x: quantized(x, kind))
    for step in steps:
        assert_matches([compiled(*step)], [by_hand(*step)], SUM_ORDER)
    assert_matches([compiled.state_dict()["values"]], [by_hand.values], SUM_ORDER)
    wide = openrdu.compile(Cached(), steps[0], n_chips=n_chips)
    assert compiled.report["offchip_bytes"] < 0.4 * wide.report["offchip_bytes"]


def test_weights_are_quantized_when_loaded_and_states_keep_their_codes(tmp_path):
    x, other = torch.randn(6, 96), layers()
    compiled = openrdu.compile(layers(), x, weight_type="int4", group_size=32)
    compiled.load_state_dict(other.state_dict())
    expected = with_quantized_weights(other, "int4", 32)
    first = compiled(x)
    assert_matches([first], run_eager(expected, [x]), SUM_ORDER)
    torch.testing.assert_close(compiled.state_dict(), expected.state_dict())

    compiled.program.save_state(tmp_path / "state.safetensors")
    compiled.load_state_dict(layers().state_dict())
    compiled.program.load_state(tmp_path / "state.safetensors")
    assert torch.equal(compiled(x), first)


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = layers().requires_grad_(False)
        self.down = nn.Parameter(torch.randn(96, 8) / 10)
        self.up = nn.Parameter(torch.randn(8, 96) / 10)

    def forward(self, x):
        return self.frozen(x + x @ self.down @ self.up).square().mean()


def test_adapters_train_through_quantized_weights():
    model, x = Adapted(), torch.randn(6, 96)
    by_hand = with_quantized_weights(model, "int4", 32)
    flags = {"weight_type": "int4", "group_size": 32, "optimizer": "sgd"}
    compiled = openrdu.compile(model, x, **flags)
    compiled.program.set_hyperparameter("lr", 1)
    optimizer = torch.optim.SGD([by_hand.down, by_hand.up], lr=1)
    for _ in range(3):
        optimizer.zero_grad()
        loss = by_hand(x)
        loss.backward()
        optimizer.step()
        assert_matches([compiled(x)], [loss.detach()], SUM_ORDER)
    assert_matches([compiled.state_dict()["up"]], [by_hand.up.detach()], SUM_ORDER)


@torch.no_grad()
def test_torch_compile_takes_the_flags():
    model, x = layers(), torch.randn(6, 96)
    compiled = torch.compile(model, backend="openrdu", options={"weight_type": "int8"})
    assert_matches([compiled(x)], [with_quantized_weights(model, "int8")(x)], SUM_ORDER)


def test_auto_and_the_numerics_report_know_the_narrow_types(workspace):
    model, x = nn.Sequential(nn.Linear(2048, 2048), nn.Linear(2048, 8)), torch.randn(1, 2048)
    exported, sample = workspace.export(model, [x]), workspace.folder / "sample.safetensors"
    safetensors.torch.save_file({"input": x}, sample)
    flags = ["--graphamp-preset", "auto", "--error-budget", 0.02, "--numerics-report"]
    pef = workspace.compile(exported, *flags, "--calibration-inputs", sample)
    rows = read_json(pef.path.with_suffix(".numerics.json"))["operators"]
    assert rows[0]["weight_type"] == "int8"
    (got,), (exact,) = pef.run([x]).outputs, run_eager(model, [x])
    assert (got - exact).norm() / exact.norm() < 0.02
    again = workspace.compile(exported, "--precision-file", pef.path.with_suffix(".precision.yaml"))
    assert torch.equal(again.run([x]).outputs[0], got)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32])
def test_integer_products_are_exact_and_use_the_array(workspace, dtype):
    inputs = [torch.randint(-128, 128, shape).to(dtype) for shape in [(17, 1500), (1500, 24)]]
    pef = workspace.check(lambda a, b: a.int() @ b.int(), inputs)
    assert pef.run_timing().report["flops"] == 2 * 17 * 1500 * 24


@pytest.mark.parametrize("flags", ["", "-o0 --arch tiny", "--n-chips 2 --graphamp-preset mp4"])
def test_doubles_keep_their_digits(workspace, flags):
    def model(x, w):
        y = F.layer_norm(F.gelu(x @ w) + 0.1, [24]).softmax(-1)
        return (x + 1e12) - 1e12, y.cumsum(0), y.sort().values, torch.fft.rfft(x).abs()

    inputs = [torch.randn(5, 40, dtype=torch.float64), torch.randn(40, 24, dtype=torch.float64)]
    workspace.check(model, inputs, *flags.split(), tolerance=1e-13)


def test_doubles_train_in_doubles():
    model, x = Adapted().double(), torch.randn(6, 96, dtype=torch.float64)
    compiled = openrdu.compile(model, x, optimizer="sgd")
    for name in ("lr", "momentum"):
        compiled.program.set_hyperparameter(name, 0.5)
    optimizer = torch.optim.SGD([model.down, model.up], lr=0.5, momentum=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(x)
        loss.backward()
        optimizer.step()
        assert_matches([compiled(x)], [loss.detach()], 1e-13)


def test_doubles_are_charged_at_their_rate(workspace):
    with torch.device("meta"):
        layer = nn.Linear(4096, 4096, bias=False, dtype=torch.float64)
        exported = workspace.export(layer, [torch.empty(4096, 4096, dtype=torch.float64)])
    report = workspace.compile(exported, "--arch", "sn40").run_timing().report
    assert 1 < report["seconds"] / (32 * report["flops"] / report["peak_flops_per_second"]) < 1.3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--weight-type nf4", "int8, fp8, int4"),
        ("--group-size 64", "--group-size needs --weight-type"),
        ("--weight-type int4 --group-size 0", "such as 128"),
        ("--weight-type mxfp4 --group-size 64", "have 32 weights"),
    ],
)
def test_wrong_flags_name_the_cure(flags, message):
    with pytest.raises(openrdu.Error, match=message):
        words = flags.split()
        openrdu.compile(
            layers(), torch.randn(1, 96), **dict(zip(words[::2], words[1::2], strict=True))
        )


def test_a_weight_type_says_that_doubles_keep_theirs():
    with pytest.warns(UserWarning, match="no weight takes the narrow type"):
        openrdu.compile(layers().double(), torch.randn(1, 96).double(), weight_type="int8")
