"""What users have stored opens whole, and a newer version is refused. See test/formats."""

import json
import re
import shutil
import tarfile
import types
from importlib import import_module
from pathlib import Path

import h5py
import pytest
import safetensors.torch
import torch
import yaml
from torch import nn

from harness import ROOT, Workspace, assert_matches, read_json, run_tool, tool_error
from openrdu import Error, Program
from openrdu.compiler import read_metadata
from openrdu.data import TokenDataset
from openrdu.explore.study import read_study
from openrdu.installation import examples_path
from sambaflow import samba
from sambaflow.samba import utils
from sambaflow.samba.graph import FwdGraph
from sambaflow.samba.utils.argparser import parse_app_args
from sambatune_ui.app import PAGES, USER, create_app
from sambatune_ui.runs import Run, RunError
from tuning import tune

V1, V2 = (ROOT / "test" / "formats" / version for version in ("v1", "v2"))
UPGRADE = "upgrade OpenRDU"
TINY = ("--arch", "tiny")
ADAMW = {"lr": 0.05, "betas": (0.8, 0.99), "weight_decay": 0.1}
# From PyTorch: three steps on `x`, and the weights before the first, before the last and after it.
EXPECTED = safetensors.torch.load((V1 / "expected.safetensors").read_bytes())


class Regression(nn.Module):
    """The samples were made from this model, so it is as frozen as they are."""

    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(4, 4)
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        y = self.head(self.hidden(x).relu())
        return y.square().mean(), y


class Store(nn.Module):
    def forward(self, rows, position, row):
        return rows.index_copy(0, position, row)


class Lookup(nn.Module):
    """With `Store`, it has what a PEF may hold and those of `Regression` do not."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(8, 4)
        self.filter = nn.Conv1d(2, 2, 3)
        self.head = nn.Linear(4, 8, bias=False)
        self.head.weight = self.table.weight
        for weight in self.parameters():
            weight.data = torch.arange(weight.numel()).sin().view_as(weight)

    def forward(self, rows, ids):
        padded = nn.functional.pad(self.table(ids), (1, 1), value=0.5)
        return self.head(self.filter(padded) + rows.sum(0))


class Routed(nn.Module):
    """Its weights are whole numbers up to 127 in each column, which INT8 holds exactly."""

    def __init__(self):
        super().__init__()
        codes = (100 * torch.arange(2 * 8 * 8).sin()).round().view(2, 8, 8)
        self.experts = nn.Parameter(codes.index_fill(1, torch.tensor([0]), 127) / 128)
        self.recurrence = nn.RNN(8, 2)
        for weight in self.recurrence.parameters():
            weight.data = torch.arange(weight.numel()).cos().view_as(weight) / 4

    def forward(self, x, ids):
        torch._assert_async(x.isfinite().all(), "the rows must be finite")
        return self.recurrence(torch.bmm(x[:, None], self.experts[ids]))[0]

    @staticmethod
    def inputs():
        return [torch.arange(200 * 8).sin().view(200, 8), (torch.arange(200) % 4 == 0).long()]


def add_graphs():
    rows = samba.from_torch_tensor(torch.zeros(64, 4), name="rows")
    inputs = rows, torch.tensor([0]), torch.zeros(1, 4)
    (stored,) = utils.trace_multigraph(Store(), inputs, trace_prefix="store")
    stored.sn_region_name = "rows"
    samba.session.add_graph(FwdGraph(inputs, stored, "store"))
    inputs = rows, torch.tensor([0, 0])
    scores = utils.trace_multigraph(Lookup(), inputs, trace_prefix="lookup")
    samba.session.add_graph(FwdGraph(inputs, scores, "lookup"))


@pytest.fixture(autouse=True)
def among_samples(tmp_path, monkeypatch):
    shutil.copytree(V1, tmp_path, dirs_exist_ok=True)
    # Later Pythons warn without a filter, and Debian 12's has none.
    options = {"filter": "data"} if hasattr(tarfile, "data_filter") else {}
    for archive in [*V1.glob("*.tar.xz"), *V2.glob("*.tar.xz")]:
        shutil.unpack_archive(archive, tmp_path, **options)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("model")).export(model_at("initial"), [EXPECTED["x"]])


def weights_at(moment):
    return {name: EXPECTED[f"{moment}.{name}"] for name in Regression().state_dict()}


def model_at(moment):
    model = Regression()
    model.load_state_dict(weights_at(moment))
    return model


def outputs_of(step):
    return [EXPECTED[f"step{step}.loss"], EXPECTED[f"step{step}.y"]]


def check_steps(program, *steps):
    for step in steps:
        program.run([EXPECTED["x"]])
        assert_matches([program.output(0), program.output(1)], outputs_of(step))


def check_resumed(read):
    """The third step gives these weights only if the optimizer's state came back too."""
    expected = weights_at("resumed")
    assert_matches([read(name) for name in expected], list(expected.values()))


def make_newer(name):
    text, count = re.subn(r'(version"?: )1\b', r"\g<1>99", Path(name).read_text(), count=1)
    assert count == 1
    Path(name).write_text(text)


def test_inference_pef():
    check_steps(Program("inference.pef"), 0, 0)


def test_training_pef():
    check_steps(Program("training.pef"), 0, 1, 2)


def test_pef_and_report_of_a_pipeline():
    check_steps(Program("pipeline.pef"), 0, 1, 2)
    run_tool("sntilestat", "pipeline.json", "--json", "analysis.json")
    stored, shown = read_json(Path("pipeline.json")), read_json(Path("analysis.json"))
    assert (stored["version"], len(stored["pipeline_stages"])) == (2, 2)
    assert (shown["cycles"], shown["gap"]) == (stored["cycles"], pytest.approx(stored["gap"]))


def test_pef_with_experts_and_its_load():
    program, (x, ids) = Program("experts.pef"), Routed.inputs()
    program.run([x, ids])
    assert_matches([program.output(0)], [Routed()(x, ids).detach()])
    load = ("--timing-only", "--expert-load", "expert-load.json")
    run_tool("sn-run", "experts.pef", *load, "--report", "loaded.json")
    assert read_json(Path("loaded.json"))["cycles"] == program.report()["cycles"]
    with pytest.raises(Error, match="the rows must be finite"):
        program.run([x / 0, ids])
    make_newer("expert-load.json")
    assert "upgrade" in tool_error("sn-run", "experts.pef", *load)


def test_study(exported):
    shutil.copy(exported, "model.pt2")
    study = read_study(Path("study.yaml"))
    assert [each.values for each in study.variables] == [("4", "8"), ("fast", "normal")]
    assert (study.limits, study.trials, study.seed) == ({"area_mm2": 900}, 3, 5)
    assert study.minimize == ("seconds", "joules")
    make_newer("study.yaml")
    with pytest.raises(Error, match="upgrade"):
        read_study(Path("study.yaml"))


def test_state():
    program = Program("training.pef")
    program.load_state("state.safetensors")
    check_steps(program, 2)
    check_resumed(program.read)

    tensors = safetensors.torch.load_file("state.safetensors")
    safetensors.torch.save_file(tensors, "newer.safetensors", {"openrdu_state_version": "2"})
    with pytest.raises(Error, match=UPGRADE):
        program.load_state("newer.safetensors")


def test_pef_of_an_app(exported, workspace):
    def load(pef):
        parse_app_args(["run", "--pef", str(pef)])
        model, inputs = model_at("initial"), (samba.from_torch_tensor(EXPECTED["x"], name="x"),)
        samba.from_torch_model_(model)
        utils.trace_graph(model, inputs, samba.optim.AdamW(model.parameters(), **ADAMW))
        return inputs

    inputs = load("app.pef")
    for step in range(3):
        assert_matches(list(map(samba.to_torch, samba.session.run(inputs))), outputs_of(step))
    metadata = read_metadata("app.pef")
    assert metadata["app"]["pef"] == {"note": "kept"}

    Path("newer.json").write_text(json.dumps(metadata | {"version": 2}))
    with pytest.raises(Error, match=UPGRADE):
        load(workspace.compile(exported, *TINY, "--pef-metadata", "newer.json").path)


def test_pef_of_several_graphs_on_several_chips():
    rows, position, ids = torch.zeros(64, 4), torch.tensor([2]), torch.tensor([5, 1])
    row = EXPECTED["x"][:1]
    expected = Lookup()(Store()(rows, position, row), ids)

    parse_app_args(["run"])
    add_graphs()
    samba.session.init_multigraph_runtime("graphs.pef", transfer_device=False)
    (scores,) = samba.session.run([Store()(rows, position, row), ids], graph_name="lookup")
    assert_matches([samba.to_torch(scores)], [expected])

    program = Program("graphs.pef")
    program.run([position, row], graph="store")
    assert torch.equal(program.read("head.weight"), program.read("table.weight"))
    whole = program.report(graph="lookup")
    program.session.set_extent("used", 3)
    program.run([ids], graph="lookup")
    assert_matches([program.output(0, "lookup")], [expected])
    assert whole["chips"] == 2
    assert program.report(graph="lookup")["offchip_bytes"] < whole["offchip_bytes"]


@pytest.mark.parametrize("file", ["checkpoint-2/training_state.pt", "starter-checkpoint.pt"])
def test_checkpoint_of_an_app(file, monkeypatch):
    monkeypatch.syspath_prepend(examples_path() / "apps")
    model = Regression()
    optimizer = torch.optim.AdamW(model.parameters())

    def load_weights(folder):
        safetensors.torch.load_model(model, folder / "model.safetensors")

    def resume():
        if file.startswith("starter"):
            return import_module("starters.classifier").resume(Path(file), model, optimizer)
        app = types.SimpleNamespace(load_weights=load_weights)
        progress = import_module("common.checkpoints").load(Path(file).parent, app, optimizer)
        assert (progress.samples, progress.logged_losses) == (6, {1: 0.75})
        return progress.step

    assert resume() == 2
    model(EXPECTED["x"])[0].backward()
    optimizer.step()
    check_resumed(model.state_dict().get)

    torch.save(torch.load(file) | {"version": 2}, file)
    with pytest.raises(Error, match=UPGRADE):
        resume()


def test_report():
    run_tool("sntilestat", "report.json", "--json", "analysis.json")
    stored, shown = read_json(Path("report.json")), read_json(Path("analysis.json"))
    assert shown["cycles"] == stored["cycles"]
    (section,) = shown["sections"]
    assert (section["pcus"], section["flops"], section["offchip_bytes"]) == (6, 144, 196)
    assert "gap" not in shown
    assert "hidden" in run_tool("sntilestat", "report.json", "--section", section["name"]).stdout
    make_newer("report.json")
    assert UPGRADE in tool_error("sntilestat", "report.json")


def test_chip_description():
    printed = yaml.safe_load(run_tool("sn-compile", "--arch", "chip.yaml", "--print-arch").stdout)
    for key, stored in yaml.safe_load(Path("chip.yaml").read_text()).items():
        if isinstance(stored, dict):
            assert stored.items() <= printed[key].items()
        elif key != "format_version":
            assert stored == printed[key]
    make_newer("chip.yaml")
    assert "upgrade" in tool_error("sn-compile", "--arch", "chip.yaml", "--print-arch")


def test_fusion_rules(exported, workspace):
    pef = workspace.compile(exported, *TINY, "--optimization-rules", "rules.yaml")
    assert pef.summary["rules"] == {"two_layers": 1}


def test_mapping_decisions(exported, workspace):
    pef = workspace.compile(exported, *TINY, "--mac-human-decision", "decisions.json")
    assert len(pef.summary["sections"]) == 2


def test_precision_policy(exported, workspace):
    pef = workspace.compile(exported, *TINY, "--precision-file", "precision.yaml")
    y, exact = pef.run([EXPECTED["x"]]).outputs[1], EXPECTED["step0.y"]
    assert torch.equal(y, y.bfloat16().float())
    assert_matches([y], [exact], tolerance=2**-5)


def test_training_configuration(exported, workspace):
    pef = workspace.compile(exported, *TINY, "--training-config", "training.json")
    check_steps(Program(pef.path), 0, 1, 2)


@pytest.mark.parametrize(
    ("flag", "file"),
    [
        ("--optimization-rules", "rules.yaml"),
        ("--mac-human-decision", "decisions.json"),
        ("--precision-file", "precision.yaml"),
        ("--training-config", "training.json"),
    ],
)
def test_the_compiler_refuses_a_newer_file(flag, file, exported, workspace):
    make_newer(file)
    message = workspace.compile_error(exported, *TINY, flag, file)
    assert file in message and "upgrade" in message


def test_tuning_configuration(exported, tmp_path):
    shutil.copy(exported, "model.pt2")
    run = Run(tune(tmp_path, "tuning.yaml", "--no-advice"))
    assert run.record["compile_args"] == list(TINY) and run.record["timing_only"]
    assert [row["seed"] for row in run.sheet("sweep.csv")] == ["1", "2"]
    make_newer("tuning.yaml")
    assert UPGRADE in tool_error("sambatune", "tuning.yaml")


def test_tuning_run(tmp_path):
    client = create_app(tmp_path, "password").test_client()
    pages = {page: client.get(f"/runs/run/{page}", auth=(USER, "password")) for page in PAGES}
    for page in pages.values():
        assert page.status_code == 200 and "damaged" not in page.text.lower()
    assert "self.hidden(x)" in pages["stack"].text
    Run(tmp_path / "run").check_whole()
    assert "linear in hidden to mean" in run_tool("sambatune", "compare", "run", "run").stdout

    make_newer("run/run.json")
    with pytest.raises(RunError, match=UPGRADE):
        Run(tmp_path / "run").check_whole()
    make_newer("run/reports/runtime_perf_info.json")
    assert UPGRADE in tool_error("sambatune", "compare", "run", "run")


def test_prepared_data():
    rows = TokenDataset("prepared.hdf5", categories=True)
    assert [[array.tolist() for array in row] for row in rows] == [
        [[5, 6, 7, 1], [0, 1, 1, 3], [0, 0, 0, 0]],
        [[8, 1, 2, 2], [1, 3, 2, 2], [1, 1, -1, -1]],
    ]
    shutil.copy("prepared.hdf5", "newer.hdf5")
    with h5py.File("newer.hdf5", "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(Error, match=UPGRADE):
        TokenDataset("newer.hdf5")
