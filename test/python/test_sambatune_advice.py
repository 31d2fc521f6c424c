"""sambatune's diagnoses of planted bottlenecks, and its advice, which must keep its promises."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from safetensors.torch import save_file
from torch import nn

from harness import DIGITS, read_json, write_decisions
from tuning import insights, rows, tune, tune_model, write_config


def pin(folder, **decision):
    path = write_decisions(folder, {"module": "conv2", **decision})
    return f"--mac-human-decision {path}"


def check_promises(workspace, model, flags, run):
    """Returns the kinds of the advice."""
    advice = insights(run)["Advice"]
    assert advice == sorted(advice, key=lambda each: each["seconds_after"])
    chips = workspace.compile(model, *flags.split()).summary["chips"]
    narrowing = {"--graphamp-preset", "--collective-type", "--weight-type", "--cache-type"}
    for each in advice:
        report = workspace.compile(model, *flags.split(), *each["flags"]).run_timing().report
        assert report["seconds"] == each["seconds_after"] < each["seconds_before"]
        assert each["changes_numerics"] == bool(narrowing & set(each["flags"]))
        assert each["changes_numerics"] == (each["relative_error"] is not None)
        assert each["needs_more_chips"] == (report["chips"] > chips)
    advised = [row for row in rows(run, "analysis/trials.csv") if row["advised"]]
    assert len(advised) == len(advice)
    return {row["kind"] for row in advised}


@pytest.mark.parametrize(
    ("flags", "kind", "words"),
    [
        ("--arch tiny --arch-set pcie.gigabytes_per_second=0.1", "host", "in transfers"),
        ("--arch tiny --arch-set ddr.gigabytes_per_second=1", "memory", "off-chip memory"),
        ("--arch sn30 -o0", "launch", "Launches take"),
        ("--arch tiny --arch-set network.vector_bytes=4", "unit_port", "the ports of the units"),
        (
            "--arch-set network.vectors_per_link=1 --arch-set network.vector_bytes=4",
            "link",
            "the link ",
        ),
        (
            "--arch tiny --n-chips 2 --tensor-parallel weight "
            "--arch-set chip_link.gigabytes_per_second=0.1",
            "chip_link",
            "chips",
        ),
    ],
)
def test_planted_bottleneck_is_the_first_diagnosis(tmp_path, flags, kind, words):
    found = insights(tune_model(tmp_path, flags, "--no-advice"))
    assert found["Diagnoses"][0]["kind"] == kind
    assert words in found["Diagnoses"][0]["text"]
    assert found["Overview"][2] == ("Host bound" if kind == "host" else "RDU bound")


@pytest.mark.parametrize(
    ("key", "kind", "cure"),
    [("buffer_depth", "shallow_buffer", "buffer depth"), ("pcus", "slow_stage", "units")],
)
def test_bad_decision_is_diagnosed_and_cured(workspace, key, kind, cure):
    flags = f"--arch tiny {pin(workspace.folder, **{key: 1})}"
    run = tune_model(workspace.folder, flags)
    first = insights(run)["Diagnoses"][0]
    assert first["kind"] == kind
    assert "conv2d in conv2" in first["text"]
    assert cure in check_promises(workspace, DIGITS, flags, run)


@pytest.mark.parametrize(
    ("flags", "kinds"),
    [
        ("--arch tiny -o0", {"mode", "rules", "precision", "combination"}),
        ("--arch tiny -mb 1", {"microbatch"}),
    ],
)
def test_advice_gives_the_promised_time(workspace, flags, kinds):
    assert kinds <= check_promises(workspace, DIGITS, flags, tune_model(workspace.folder, flags))


def test_a_fusion_level_that_a_later_one_overrides_is_not_cured(tmp_path):
    run = tune_model(tmp_path, "--arch tiny -o0 -o3", "--timing-only")
    tried = {row["flags"].lstrip("'") for row in rows(run, "analysis/trials.csv")}
    assert tried
    assert not tried & {"-o1", "-o3"}


def test_advice_replaces_poor_tiles_and_keeps_the_other_pins(workspace):
    flags = f"--arch tiny {pin(workspace.folder, tile={'rows': 1})}"
    run = tune_model(workspace.folder, flags)
    assert "tiling" in check_promises(workspace, DIGITS, flags, run)
    own, added = read_json(run / "reports/analysis/other_tiles.json")["decisions"]
    assert own == {"module": "conv2", "tile": {"rows": 1}}
    assert added["tile"]["rows"] > 1


def test_advice_on_an_onnx_model_divides_its_weights(workspace):
    weight = np.random.default_rng(0).standard_normal((512, 512), np.float32)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [8, 512]) for name in "xy")
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([product], "net", [x], [y], [numpy_helper.from_array(weight, "w")])
    onnx.save(helper.make_model(graph), model := workspace.folder / "net.onnx")
    run = tune_model(workspace.folder, "--arch tiny", model=model)
    assert insights(run)["Diagnoses"][0]["kind"] == "memory"
    assert "sharding" in check_promises(workspace, model, "--arch tiny", run)


def test_narrow_weights_are_offered_with_the_error_that_they_cause(workspace):
    layer, x = nn.Linear(512, 512, bias=False), torch.randn(4, 512)
    model = workspace.export(layer, [x])
    save_file({"input": x}, inputs := workspace.folder / "x.safetensors")
    text = f"compile-args: --arch tiny\nrun-args: --inputs {inputs}"
    advice = insights(tune(workspace.folder, write_config(workspace.folder, text, model)))["Advice"]
    narrow = {each["flags"][1]: each for each in advice if each["flags"][0] == "--weight-type"}
    assert narrow.keys() == {"int8", "fp8", "int4", "mxfp4"}
    assert all(len(each["flags"]) == 2 for each in advice if "--weight-type" in each["flags"])
    assert narrow["int4"]["seconds_after"] < narrow["int8"]["seconds_after"]

    weight = layer.weight.detach()
    scales = weight.abs().amax(1, keepdim=True) / 127
    error = (x @ ((weight / scales).round() * scales - weight).T).norm() / (x @ weight.T).norm()
    assert narrow["int8"]["relative_error"] == pytest.approx(error.item(), rel=0.02)
    assert narrow["int4"]["relative_error"] > 8 * error
    assert "on the given inputs" in narrow["int8"]["accuracy"]


def test_a_cache_is_narrowed_and_a_run_without_values_says_that_the_cost_is_unknown(workspace):
    class Attending(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("keys", torch.zeros(4096, 64))

        def forward(self, query, position):
            self.keys.index_copy_(0, position, query)
            return query @ self.keys.T

    model = workspace.export(Attending(), [torch.ones(1, 64), torch.tensor([0])])
    advice = insights(tune_model(workspace.folder, "--arch tiny", "--timing-only", model=model))
    (found,) = (each for each in advice["Advice"] if each["flags"] == ["--cache-type", "fp8"])
    assert found["relative_error"] is None
    assert found["accuracy"].endswith("unknown amount: this run computes no values")


def test_the_number_of_jobs_changes_no_result(tmp_path):
    text = "compile-args: --arch tiny -o0\ncompiler-sweep-parameters: {seed: [1, 2, wrong]}"
    config = write_config(tmp_path, text)
    one, three = (tune(tmp_path, config, "--timing-only", "--jobs", jobs) for jobs in (1, 3))
    assert rows(one, "sweep.csv") == rows(three, "sweep.csv")
    trials = [[row["seconds"] for row in rows(run, "analysis/trials.csv")] for run in (one, three)]
    assert trials[0] == trials[1] != []
    assert not list(tmp_path.glob("apps/*/trial*"))


def test_trials_leave_the_users_own_files_alone(workspace):
    emitted, expected = workspace.folder / "emitted.json", workspace.folder / "expected.json"
    tune_model(workspace.folder, f"-o0 --emit-decisions {emitted}")
    workspace.compile(DIGITS, "-o0", "--emit-decisions", expected)
    assert emitted.read_text() == expected.read_text()
