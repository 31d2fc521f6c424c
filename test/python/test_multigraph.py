"""Graphs that share weights and state, and run-time extents."""

import copy

import pytest
import torch
from torch import nn

from harness import assert_matches
from openrdu import Error, Program
from sambaflow import samba
from sambaflow.samba import session
from sambaflow.samba.graph import FwdGraph
from sambaflow.samba.utils import trace_multigraph
from sambaflow.samba.utils.argparser import parse_app_args


class Counter(nn.Module):
    def __init__(self, linear, adds):
        super().__init__()
        self.linear, self.adds = linear, adds
        self.register_buffer("total", torch.zeros(4, linear.out_features))

    def forward(self, x):
        if self.adds:
            self.total.add_(self.linear(x))
            return x * torch.tensor([2.0])
        return self.total @ self.linear.weight * torch.tensor([3.0])


def two_graphs(workspace, first, second):
    files = [workspace.export(Counter(*each), [torch.randn(4, 8)]) for each in (first, second)]
    return files[0], "--graph", f"read={files[1]}"


@pytest.mark.parametrize(("preset", "tolerance"), [("mp0", 1e-4), ("mp1", 3e-2)])
def test_graphs_share_weights_and_buffers_but_not_constants(workspace, preset, tolerance):
    linear, x = nn.Linear(8, 6), torch.randn(4, 8)
    graphs = two_graphs(workspace, (linear, True), (linear, False))
    pef = workspace.compile(*graphs, "--graphamp-preset", preset)
    assert [graph["name"] for graph in pef.summary["graphs"]] == ["main", "read"]
    program = Program(pef.path)
    for _ in range(2):
        program.run([x])
    assert_matches([program.output(0)], [2 * x])
    program.run([x], graph="read")
    assert_matches([program.output(0, "read")], [6 * linear(x) @ linear.weight], tolerance)


def test_another_graph_changes_no_output_unnoticed(workspace):
    class Reader(Counter):
        def forward(self, x):
            return x + 1, self.total

    linear, x = nn.Linear(8, 6), torch.randn(4, 8)
    reader, adder = (workspace.export(kind(linear, True), [x]) for kind in (Reader, Counter))
    program = Program(workspace.compile(reader, "--graph", f"add={adder}", "--arch=tiny").path)
    program.run([x])
    assert not program.output(1).any()
    program.run([3 * x], graph="add")
    assert_matches([program.output(0)], [x + 1])
    with pytest.raises(Error, match="is the buffer 'total'"):
        program.output(1)


@pytest.mark.parametrize(("width", "message"), [(6, "other values"), (5, "share the tensors")])
def test_different_tensors_of_one_name_are_refused(workspace, width, message):
    graphs = two_graphs(workspace, (nn.Linear(8, 6), True), (nn.Linear(8, width), False))
    assert message in workspace.compile_error(*graphs)


def test_an_output_in_its_inputs_region_is_updated_in_place(workspace):
    x = torch.randn(3)
    model = workspace.export(lambda total, x: {"sum": total + x, "old": total * 2}, [x, x.clone()])
    pef = workspace.compile(model, "--region", "args_0=total", "--region", "main:sum=total")
    assert_matches(pef.run([x], "-n", 3).outputs, [4 * x])
    assert "did you mean 'sum'" in workspace.compile_error(model, "--region", "sun=total")
    assert "twice" in workspace.compile_error(model, "--region", "sum=a", "--region", "old=a")


class Memory(nn.Module):
    """Attends to the first rows of a table. The other output reads all of the mask."""

    def __init__(self, rows, finish=torch.matmul):
        super().__init__()
        self.finish = finish
        self.register_buffer("keys", torch.randn(3, rows, 32))
        self.register_buffer("values", torch.randn(3, rows, 32))

    def forward(self, query, bias):
        weights = (query @ self.keys.mT + bias).softmax(-1)
        return self.finish(weights, self.values), (bias < 0).sum()


def masked(rows, used):
    return [torch.randn(3, 5, 32), torch.where(torch.arange(rows) < used, 0, -torch.inf)]


@pytest.mark.parametrize("flags", [["--arch", "tiny"], ["--arch", "tiny", "-o0"], ["--arch=sn40"]])
def test_an_extent_keeps_the_values_and_cuts_the_traffic(workspace, flags):
    rows = 1000
    # The square keeps this from being streamed attention.
    model = Memory(rows, lambda weights, values: weights.square() @ values)
    file = workspace.export(model, masked(rows, 1))
    pef = workspace.compile(file, "--extent", "used=*:1", *flags)
    reports = []
    for used in (1, 37, 128, 999, rows):
        inputs = masked(rows, used)
        result = pef.run(inputs, "--extent", f"used={used}")
        assert_matches(result.outputs, model(*inputs))
        reports.append(result.report)
    assert reports[2]["offchip_bytes"] < reports[-1]["offchip_bytes"] / 4
    assert reports[2]["cycles"] < reports[-1]["cycles"]


def test_streamed_attention_ends_at_the_block_of_its_extent(workspace):
    rows = 2048
    model = Memory(rows)
    file = workspace.export(model, masked(rows, 1))
    pef = workspace.compile(file, "--extent", "used=*:1", "--arch", "tiny")
    assert "attention streams" in pef.log
    flops = []
    for used in (1, 700, rows):
        inputs = masked(rows, used)
        result = pef.run(inputs, "--extent", f"used={used}")
        assert_matches(result.outputs, model(*inputs))
        flops.append(result.report["flops"])
    assert flops[1] == pytest.approx(flops[2] * 700 / rows, abs=flops[0])
    assert flops[0] <= flops[2] / 4


def test_a_ragged_extent_has_a_length_for_each_sequence(workspace):
    lengths, rows = [900, 20, 333], 1000
    model = Memory(rows, lambda weights, values: weights.square() @ values)
    bias = torch.where(torch.arange(rows) < torch.tensor(lengths)[:, None, None], 0, -torch.inf)
    inputs = [torch.randn(3, 5, 32), bias]
    pef = workspace.compile(workspace.export(model, inputs), "--extent", "used=*:1@0")
    result = pef.run(inputs, "--extent", f"used={','.join(map(str, lengths))}")
    assert_matches(result.outputs, model(*inputs))
    assert result.report["flops"] == 2 * 2 * 5 * 32 * sum(lengths)


@pytest.mark.parametrize("flags", ["", "--n-chips=2 --tensor-parallel=batch", "--microbatches=3"])
def test_a_wrong_number_of_lengths_is_refused(workspace, flags):
    class Scores(Memory):
        def forward(self, query):
            return (query @ self.keys.mT).sum(-1)

    model = Scores(256)
    model.keys = torch.randn(6, 256, 32)
    del model.values
    inputs = [torch.randn(6, 5, 32)]
    pef = workspace.compile(workspace.export(model, inputs), "--extent=n=keys:1@0", *flags.split())
    session = Program(pef.path, timing_only=True).session
    session.set_extent("n", list(range(1, 7)))
    for count in (3, 5, 7, 12):
        with pytest.raises(Error, match=f"has {count} lengths"):
            session.set_extent("n", list(range(1, count + 1)))


def test_a_cache_is_written_in_place_along_any_dimension(workspace):
    class Cached(Memory):
        def forward(self, query, bias, position, row):
            self.keys.index_copy_(1, position, row)
            return super().forward(query, bias)

    model, inputs = Cached(400), [*masked(400, 10), torch.tensor([9]), torch.randn(3, 1, 32)]
    pef = workspace.compile(workspace.export(model, inputs), "--extent", "used=*:1")
    result = pef.run(inputs, "--extent", "used=10")
    assert_matches(result.outputs, model(*inputs))
    assert result.report["offchip_bytes"] < model.keys.nbytes / 4


@pytest.mark.parametrize(
    "finish",
    [lambda weights, _: weights, lambda weights, values: weights[..., 1:] @ values[:, :-1]],
    ids=["returned", "sliced"],
)
def test_an_extent_that_cannot_be_followed_is_ignored(workspace, finish):
    model, inputs = Memory(40, finish), masked(40, 7)
    pef = workspace.compile(workspace.export(model, inputs), "--extent", "used=*:1")
    assert "ignores the extent 'used'" in pef.warnings
    assert not pef.summary["extents"]
    assert_matches(pef.run(inputs).outputs, model(*inputs))


def test_a_wrong_extent_is_refused(workspace):
    file = workspace.export(Memory(40), masked(40, 7))
    refusals = {"a=keys": "NAME=BUFFERS:DIM", "a=k:1": "no buffer", "a=*:3": "no dimension 3"}
    for extent, message in refusals.items():
        assert message in workspace.compile_error(file, "--extent", extent)


class Append(nn.Module):
    def __init__(self, project):
        super().__init__()
        self.project = project

    def forward(self, x, position, cache):
        cache = cache.index_copy(0, position, self.project(x))
        return cache.sum(0), cache


def add_graphs(append, head):
    inputs = (
        samba.randn(1, 8, name="x"),
        samba.from_torch_tensor(torch.tensor([0]), name="position"),
        samba.from_torch_tensor(torch.ones(4, 8), name="cache"),
    )
    total, cache = trace_multigraph(append, inputs, trace_prefix="append")
    cache.sn_region_name = inputs[2].sn_region_name
    session.add_graph(FwdGraph(inputs, (total, cache), name="append"))
    scores = trace_multigraph(head, total, trace_prefix="head")
    session.add_graph(FwdGraph(total, scores, name="head"))
    # The same weights as in `append`, under the paths that `head` has for its own.
    again = trace_multigraph(append.project, inputs[0], trace_prefix="project")
    session.add_graph(FwdGraph(inputs[0], again, name="project"))


def test_the_vendors_calls(tmp_path):
    append, head = Append(nn.Linear(8, 8)), nn.Linear(8, 8)
    project, twin = copy.deepcopy((append.project, head))
    samba.from_torch_model_(append)
    parse_app_args(["compile", f"--output-folder={tmp_path}", "--graphamp-preset=mp0"])
    add_graphs(append, head)
    pef = session.compile_multigraph(name="app", inference=True)
    assert sum("weight" in name for name in Program(pef).residents) == 2

    add_graphs(append, head)
    session.init_multigraph_runtime(pef)
    rows = torch.randn(2, 1, 8)
    for position, row in enumerate(rows):
        session.run(input_tensors=[row, torch.tensor([position])], graph_name="append")
    cache = torch.cat([project(rows[:, 0]), torch.ones(2, 8)])
    assert_matches(session.run(graph_name="head"), [twin(cache.sum(0))])
    assert_matches(session.run(rows[0], graph_name="project"), [project(rows[0])])
    named = session.get_tensors_by_name(["append__outputs__1", "head__outputs__0"])
    assert_matches(named, [cache, twin(cache.sum(0))])

    with pytest.raises(Error, match="did you mean 'head'"):
        session.run(graph_name="heat")
    with pytest.raises(Error, match="'position' of graph 'append' is missing"):
        session.run(rows[0], graph_name="append")
    add_graphs(append, nn.Linear(8, 3))
    with pytest.raises(Error, match=r"head: weight 'weight' is float32\[3, 8\] here"):
        session.init_multigraph_runtime(pef)


def test_errors_are_replayed_in_any_graph(tmp_path, capsys):
    models = Append(nn.Linear(8, 8)), nn.Linear(8, 8)
    parse_app_args(["compile", f"--output-folder={tmp_path}", "--graphamp-preset=mp0"])
    add_graphs(*models)
    pef = session.compile_multigraph()
    parse_app_args(["run", "--inject-ue=dram:1", "--enable-dram-ue-replay"])
    add_graphs(*models)
    session.init_multigraph_runtime(pef)
    row = torch.randn(1, 8)
    assert_matches(session.run(row, graph_name="project"), [models[0].project(row)])
    assert "Replaying 1-th time" in capsys.readouterr().err


def test_a_copy_of_a_tensor_keeps_its_region_and_its_dynamic_dimensions():
    session.create_dynamic_dim("rows", 1, 2)
    tensor = samba.zeros(2, name="x", region_name="cache", sized_dims=["rows"])
    twin = copy.deepcopy(tensor)
    assert (twin.sn_region_name, twin.sized_dims) == ("cache", ("rows",))
