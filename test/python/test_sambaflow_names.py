"""The names of the SambaFlow API that the Model Zoo and other public apps need."""

import argparse
import collections
from pathlib import Path

import pydantic
import pytest
import torch
from torch import nn

from harness import Function, assert_matches, read_json
from openrdu import Error
from samba_apps import compile_app, converted, start_app
from sambaflow import samba
from sambaflow.logging import samba_logger
from sambaflow.samba import directives, session, utils
from sambaflow.samba import functional as patterns
from sambaflow.samba.argconf.args import CommonArgs, CompileArgs, RunArgs
from sambaflow.samba.graph import FwdGraph
from sambaflow.samba.profiler import Profiler
from sambaflow.samba.test import TestWithGold
from sambaflow.samba.utils.argparser import parse_app_args
from sambaflow.samba.utils.benchmark_acc import AccuracyReport
from sambaflow.samba.utils.pef_utils import PefInfoStruct, get_pef_info, get_pefmeta_dict


@pytest.fixture(autouse=True)
def fresh_session(monkeypatch):
    monkeypatch.setattr(samba_logger, "_counts", collections.Counter())
    yield
    session.dynamic_dims.clear()


def sections_of(pef):
    return read_json(Path(pef).with_suffix(".compile.json"))["sections"]


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(8, 2)

    def forward(self, x):
        return self.dense(x).square().mean()


def test_typed_arguments_reach_the_compiler_and_metadata_comes_back(tmp_path, capsys):
    given = {"arch": "tiny", "optim_level": "o0", "inference": True, "use_air_ce": True}
    args = CompileArgs(**given, output_folder=str(tmp_path), enable_mixed_precision_ops=["gemm"])
    session.setup(args)
    assert "--use-air-ce has no effect" in "".join(capsys.readouterr())
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 2)), samba.randn(4, 8, name="x")
    metadata = get_pefmeta_dict(args.model_dump() | {"app": {"length": 7}}, model)
    pef = session.compile(model, x, config_dict=args.model_dump(), pef_metadata=metadata)
    assert len(sections_of(pef)) == 2

    common = get_pef_info(pef, dict.fromkeys(CommonArgs.model_fields, PefInfoStruct()))
    assert (common["arch"], common["inference"]) == ("tiny", True)
    assert get_pef_info(pef, {"app": PefInfoStruct({})}) == {"app": {"length": 7}}
    with pytest.raises(ValueError, match="did you mean 'app'"):
        get_pef_info(pef, {"ap": PefInfoStruct()})
    session.setup(RunArgs(pef=pef, **common))
    utils.trace_graph(model, x)
    assert_matches(session.run([x]), [model(x.torch()).detach()], tolerance=0.02)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"num_tile": 4}, "did you mean 'num_tiles'"),
        ({"optim_level": "o2"}, "'o0', 'o1', 'o3'"),
        ({"world_size": 0}, "at least 1"),
        ({"pef": "x.pef"}, "no argument 'pef'"),
    ],
)
def test_wrong_typed_arguments_are_refused(given, complaint):
    with pytest.raises(pydantic.ValidationError, match=complaint):
        CompileArgs(**given)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "dampening": 0.5, "maximize": True}),
        ("Adam", {"amsgrad": True, "betas": (0.9, 0.5), "weight_decay": 0.1}),
        ("AdamW", {"amsgrad": True, "maximize": True, "betas": (0.9, 0.5), "weight_decay": 0.1}),
    ],
)
def test_optimizer_options_follow_pytorch(tmp_path, kind, options):
    model, twin = converted(Regression())
    ours = getattr(samba.optim, kind)(model.parameters(), lr=0.05, **options)
    theirs = getattr(torch.optim, kind)(twin.parameters(), lr=0.05, **options)
    start_app(tmp_path, model, samba.randn(4, 8, name="x"), ours)
    # Shrinking gradients set amsgrad apart.
    for scale in 3, 1, 0.3, 0.1:
        session.run([x := scale * torch.randn(4, 8)])
        theirs.zero_grad()
        twin(x).backward()
        theirs.step()
        # The state must survive the way to the host and back.
        ours.load_state_dict(ours.state_dict())
    assert_matches(list(model.state_dict().values()), list(twin.state_dict().values()))
    for key, expected in theirs.state_dict()["state"][0].items():
        torch.testing.assert_close(ours.state_dict()["state"][0][key], expected)


def test_a_tensor_that_forward_names_can_be_read(tmp_path):
    class Named(Regression):
        def forward(self, x):
            hidden = self.dense(x).relu()
            hidden.sn_name = "hidden"
            session.add_aux_tensor(doubled := 2 * hidden, "doubled")
            return doubled.sum()

    (model, twin), x = converted(Named()), samba.randn(4, 8, name="x")
    outputs = start_app(tmp_path, model, x, samba.optim.SGD(model.parameters(), lr=0.1))
    assert len(outputs) == len(session.run([x])) == 1
    hidden = twin.dense(x.torch()).relu()
    (2 * hidden).sum().backward()
    found = session.get_tensors_by_name(["hidden", "doubled"])
    expected = [hidden.detach(), 2 * hidden.detach(), twin.dense.bias.grad]
    assert_matches([*found, model.dense.bias.sn_grad], expected)


def test_graphs_share_an_auxiliary_table_that_the_model_keeps_between_traces(tmp_path):
    class Rotating(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rates", torch.linspace(0.1, 1, 8))
            self.cache = {}

        def forward(self, x):
            assert session.use_static_functional()
            if "table" not in self.cache:
                self.cache["table"] = torch.outer(torch.arange(6.0), self.rates).cos()
            if session.is_valid_aux_tensor_name("table"):
                session.add_aux_tensor(self.cache["table"], "table")
            assert not session.is_valid_aux_tensor_name("table")
            rows = int(torch.tensor(x.shape).min())
            return x * self.cache["table"][:rows]

    def add_graphs():
        model = Rotating()
        for rows in 2, 6:
            x = samba.ones(rows, 8, name=f"x{rows}")
            session.add_graph(FwdGraph(x, utils.trace_multigraph(model, x), name=f"rows{rows}"))

    parse_app_args(["compile", f"--output-folder={tmp_path}", "--graphamp-preset=mp0"])
    add_graphs()
    pef = session.compile_multigraph()
    assert "cos" not in {each["op_type"] for x in sections_of(pef) for each in x["operators"]}
    add_graphs()
    session.init_multigraph_runtime(pef)
    table = torch.outer(torch.arange(6.0), torch.linspace(0.1, 1, 8)).cos()
    for rows in 2, 6:
        x = torch.randn(rows, 8)
        assert_matches(session.run([x], graph_name=f"rows{rows}"), [x * table[:rows]])
    assert_matches(session.get_tensors_by_name(["table"]), [table])
    assert not session.use_static_functional()


def test_a_dynamic_dimension_takes_its_sizes_and_no_others(tmp_path):
    (tmp_path / "dims.yaml").write_text("rows: {min: 2, max: 8, factor: 2}")
    session.load_dynamic_dims_config(tmp_path / "dims.yaml")
    assert session.dynamic_dims["rows"].max == 8
    model, twin = converted(nn.Sequential(nn.Linear(8, 2), nn.Softmax(0)))
    start_app(tmp_path, model, samba.randn(8, 8, name="x", sized_dims=["rows", None]))
    for rows in 4, 8, 4:
        x = torch.randn(rows, 8)
        assert_matches(session.run([x], section_types=["fwd"]), [twin(x).detach()])
    with pytest.raises(Error, match="the multiples of 2 from 2 to 8"):
        session.run([torch.ones(3, 8)])
    with pytest.raises(Error, match="did you mean 'rows'"):
        samba.randn(8, sized_dims=["row"])
    with pytest.raises(Error, match="a factor that divides max"):
        session.create_dynamic_dim("columns", 1, 7, 2)
    (tmp_path / "dims.yaml").write_text("rows: {max: 8}")
    with pytest.raises(Error, match=r"dims\.yaml: 'rows' must have the keys"):
        session.load_dynamic_dims_config(tmp_path / "dims.yaml")


def test_reductions_embeddings_and_bins(tmp_path):
    def apply(table, keys):
        slots, histogram = samba.groupby(keys, num_bins=3, capacity=2, samples_to_reset=2)
        return (
            patterns.sn_reduce(table, 1, "MAX"),
            patterns.sn_reduce(table, fn="MEAN"),
            patterns.sn_embedding(keys, table),
            samba.addmm(table[0], table, table, is_transposed=True, beta=2, alpha=3),
            slots,
            histogram,
        )

    table, keys = torch.randn(3, 3), torch.tensor([[0, 2], [0, 0], [1, 1], [2, 1]])
    expected = [
        table.amax(1),
        table.mean(),
        table[keys],
        torch.addmm(table[0], table, table.T, beta=2, alpha=3),
        torch.tensor([[0, 4], [1, 6], [2, 3], [4, 6]], dtype=torch.int32),
        torch.tensor([[2, 0, 1], [0, 2, 1]], dtype=torch.int32),
    ]
    assert_matches(apply(table, keys), expected)
    start_app(tmp_path, Function(apply), (table, keys))
    assert_matches(session.run((table, keys)), expected)


class Steered(nn.Module):
    def __init__(self, **fusion):
        super().__init__()
        self.first, self.second, self.fusion = nn.Linear(8, 8), nn.Linear(8, 8), fusion

    def forward(self, x):
        with directives.op_fusion(func_name="pair", **self.fusion):
            x = self.first(x)
        with directives.op_fusion(func_name="pair", reuse_last_id=True, **self.fusion):
            x = self.second(x)
        with directives.opfusion_id("tail"):
            assert session._context_directives == {"opfusion_id": "tail"}
            return x.tanh()


@pytest.mark.parametrize(
    ("fusion", "is_fused", "warns"),
    [
        ({"heuristic": "SEARCH"}, True, False),
        ({"heuristic": {"mapping": "kPair"}, "plugins": ["libPair.so"]}, True, True),
        ({"user_annotated": False}, False, False),
    ],
)
def test_directives_form_groups_and_label_operators(tmp_path, capsys, fusion, is_fused, warns):
    (model, twin), x = converted(Steered(**fusion)), samba.randn(4, 8, name="x")
    sections = sections_of(compile_app(tmp_path, model, x, None, "--inference", "-o1"))
    pairs = [len(section["operators"]) for section in sections if section["rule"] == "pair"]
    assert pairs == [2] * is_fused
    assert sections[-1]["operators"][-1]["module"] == "tail"
    assert ("plugins cannot" in capsys.readouterr().err) == warns
    utils.trace_graph(model, x)
    assert_matches(session.run([x]), [twin(x.torch()).detach()])


def test_a_wrong_heuristic_is_named(tmp_path):
    with pytest.raises(Error, match=r"the heuristic of pair.*SEARCH"):
        compile_app(tmp_path, Steered(heuristic="SERCH"), torch.ones(4, 8), None, "-o1")


def test_a_rule_takes_a_parallel_pattern_for_one_operator(tmp_path):
    def apply(x):
        shifted = patterns.sn_zipmapreduce(lambda _, value: (value * 2 + 1).abs(), [x @ x])
        return shifted.softmax(-1)

    (tmp_path / "rules.yaml").write_text(
        "masked:\n  priority: 1\n  pattern:\n"
        "    a: {op_type: matmul, child: b}\n"
        "    b: {op_type: zipmapreduce, child: c}\n"
        "    c: {op_type: softmax}\n"
    )
    flags = "-o1", f"--optimization-rules={tmp_path / 'rules.yaml'}"
    pef = compile_app(tmp_path, Function(apply), torch.ones(8, 8), None, *flags)
    assert [section["rule"] for section in sections_of(pef)] == ["masked"]


def test_mixed_attention_keeps_its_digits_under_a_preset(tmp_path):
    def attend(x):
        with directives.sdpa_directives({"sdp_mixed_p": True}):
            exact = nn.functional.scaled_dot_product_attention(x, x, x)
        return exact, nn.functional.scaled_dot_product_attention(x, x, x)

    x = torch.randn(1, 2, 8, 8)
    start_app(tmp_path, Function(attend), x, None, "--graphamp-preset=mp4")
    exact, rounded = ((each - attend(x)[0]).abs().max() for each in session.run([x]))
    assert exact < 1e-5 < 1e-3 < rounded
    with pytest.raises(Error, match="did you mean 'sdp_mixed_p'"):
        directives.sdpa_directives({"sdp_mixed": True})


def test_latencies_are_predicted_and_say_so(tmp_path, capsys):
    start_app(tmp_path, nn.Linear(8, 8), x := torch.ones(4, 8), None, "--inference")
    report, profiler = session.loaded.program.report(), Profiler()
    profiler.start_profile()
    for steps in 3, 1, 1:
        with profiler.event("fwd"):
            for _ in range(steps):
                session.run([x])
    profiler.stop_profile()
    step = report["seconds"] + report["transfer_seconds"]
    assert profiler._get_iter_times("fwd", 0) == pytest.approx([3 * step, step, step])
    assert profiler.get_latencies(["fwd"], 1) == {"fwd": pytest.approx(step)}
    assert profiler.get_throughputs(["fwd"], 4, 1) == {"fwd": pytest.approx(4 / step)}
    assert capsys.readouterr().err.count("are predicted for the RDU") == 1
    measured = utils.measure_sections(session.loaded.model, x, n_iterations=5, batch_size=4)
    assert measured["seconds"] == report["seconds"]


def test_a_gold_file_holds_a_step_to_its_bits(tmp_path, capsys):
    def check(*flags):
        model, x = converted(Regression())[0], samba.randn(4, 8, name="x")
        optimizer = samba.optim.SGD(model.parameters(), lr=0.1)
        args.pef = compile_app(tmp_path, model, x, optimizer, *flags)
        TestWithGold(args, "regression", model, x, optimizer).test()
        return "".join(capsys.readouterr())

    args = argparse.Namespace(gold_file_path=tmp_path / "gold.pt")
    assert "none compared" in check()
    assert "bit for bit" in check()
    with pytest.raises(AssertionError, match=r"output 0, dense\.weight"):
        check("--graphamp-preset=mp1")
    args.gold_file_path.write_text("the vendor's own")
    with pytest.raises(Error, match="is no gold file"):
        TestWithGold(args, "regression", session.loaded.model).test()


def test_the_parts_of_a_normalized_weight_have_the_vendors_names(tmp_path):
    model, twin = converted(Regression())
    utils.weight_norm_(model.dense)
    start_app(tmp_path, model, torch.ones(4, 8), None, "--inference")
    names = [f"regression__dense__weight_{part}" for part in ("magnitude", "direction")]
    weight = twin.dense.weight.detach()
    assert_matches(session.get_tensors_by_name(names), [weight.norm(dim=1, keepdim=True), weight])


def test_names_of_older_apps(tmp_path):
    with pytest.raises(AttributeError, match="no model is on the device"):
        type(session)().to_cpu(nn.ReLU())
    assert nn.ReLU()(torch.ones(1)).torch().item() == 1
    args = parse_app_args(["run", "--json", str(tmp_path / "accuracy.json")])
    AccuracyReport(val_accuracy=0.5, batch_size=2, num_iterations=3).save(args.json)
    assert read_json(Path(args.json))["val_metrics"] == {"acc": 0.5}
    assert samba.nn.Conv2d is nn.Conv2d
    assert not samba.is_internal()


def test_operators_of_pytorchs_own_modules_lead_to_the_apps_lines(tmp_path):
    parse_app_args(["compile"])
    model = nn.Sequential(nn.Linear(8, 8))
    model.append(nn.ReLU())
    pef = compile_app(tmp_path, model, torch.ones(4, 8), None, "--inference")
    lines = Path(__file__).read_text().splitlines()
    for operator in (each for section in sections_of(pef) for each in section["operators"]):
        file, line = operator["source"].split(":")
        assert file == Path(__file__).name
        assert f"nn.{operator['op_type']}(" in lines[int(line) - 1].lower()
