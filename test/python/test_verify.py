"""`openrdu verify` runs a .pt2 file's graph as PyTorch does, and none of the file's code."""

import io
import json
import os
import shutil

import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

from harness import DIGITS, assert_matches, rewrite_zip
from openrdu import Error, cli
from openrdu.program import Program
from openrdu.pt2 import Archive


class Varied(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.offset = torch.randn(4, 2).T[1]

    def forward(self, x, scale, *, named):
        y = self.norm(self.linear(x) + self.offset) * scale
        with torch.no_grad(), torch.profiler.record_function("block"):
            values, indices = y.topk(2)
        with torch.autocast("cpu"):
            rounded = x @ self.linear.weight
        chosen = torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,))
        first, second = y.masked_fill(y > 1, -torch.inf).split(2, dim=1)
        picked = y[:, named["rows"]].reshape(x.shape[0] * 2).to(torch.float16)
        return {"a": (values, indices, None), "b": [rounded, chosen, first, second, picked]}


class Loops(nn.Module):
    def forward(self, x, count):
        last, sums = scan(lambda a, b: (a + b, a * b), x[0].clone(), x)
        return last, sums, map_rows(torch.exp, x), x[:count] * count


def save(module, args, path, kwargs=None, decompose=False, **options):
    exported = torch.export.export(module, args, kwargs, **options)
    torch.export.save(exported.run_decompositions({}) if decompose else exported, path)
    return path


def rewritten(path, ending, change):
    result = shutil.copy(path, path.with_stem("changed"))
    rewrite_zip(result, ending, change)
    return result


def tensors(tree):
    return [leaf for leaf in torch.utils._pytree.tree_leaves(tree) if torch.is_tensor(leaf)]


@pytest.mark.parametrize("decompose", [False, True])
def test_the_graph_gives_eager_values(tmp_path, decompose):
    module, named = Varied(), {"named": {"rows": torch.tensor([3, 0])}}
    shapes = {"x": {0: torch.export.Dim.DYNAMIC}, "scale": None, "named": {"rows": None}}
    args = (torch.randn(5, 4), 2.0)
    archive = Archive(
        save(module, args, tmp_path / "a.pt2", named, decompose, dynamic_shapes=shapes)
    )
    assert_matches(archive.example_inputs(), tensors((args, named)))
    x = torch.randn(7, 4)
    assert_matches(archive.run(tensors((x, named)), {}), tensors(module(x, 2.0, **named)))
    assert_matches([archive.weights["norm.running_var"]], [module.norm.running_var])


def test_the_tolerance_decides_and_a_missing_file_is_named(workspace, capsys):
    network = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 4))
    model = str(workspace.export(network.eval(), [torch.randn(5, 8)]))
    assert cli.main(["verify", model, "--arch", "tiny", "-o0"]) == 0
    assert "against PyTorch" in capsys.readouterr().out
    assert cli.main(["verify", model, "--graphamp-preset", "mp4", "--tolerance", "1e-5"]) == 1
    assert "above 1e-05" in capsys.readouterr().err
    assert cli.main(["verify", "absent.pt2"]) == 1
    assert "absent.pt2" in capsys.readouterr().err


def test_it_keeps_the_files_that_a_flag_asks_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["verify", str(DIGITS), "--arch=tiny", "--mac-resources"]) == 0
    assert (tmp_path / "out" / "digits" / "mac_resources.json").exists()


def test_loops_and_integer_inputs(tmp_path, capsys):
    x, shapes = torch.randn(6, 3), (None, torch.export.Dim.DYNAMIC)
    path = save(Loops(), (x, 3), tmp_path / "a.pt2", dynamic_shapes=shapes)
    assert_matches(Archive(path).run([x], {"count": 4}), list(Loops()(x, 4)))
    assert cli.main(["verify", str(path), "--dim", "count=4"]) == 0, capsys.readouterr().err


def test_wrong_integers_and_buffers_fail(tmp_path, capsys, monkeypatch):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total += x
            return x + 10**6

    command = ["verify", str(save(Counter(), (torch.arange(3),), tmp_path / "a.pt2"))]
    assert cli.main(command) == 0
    for method in ("output", "read"):
        right = getattr(Program, method)
        monkeypatch.setattr(Program, method, lambda *args, right=right: right(*args) + 1)
    assert cli.main(command) == 1
    assert "the error of output, buffer total is above" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:.*(seeded ones|example's sizes)")
def test_no_code_in_the_file_runs(tmp_path):
    marker = tmp_path / "ran"
    code = f"__import__('os').mkdir({str(marker)!r})"
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    path = save(nn.Linear(2, 2), (torch.ones(3, 2),), tmp_path / "a.pt2", dynamic_shapes=shapes)

    class Pickled:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    torch.save(((torch.ones(3, 2),), {"k": Pickled()}), pickled := io.BytesIO())

    def in_json(change):
        def apply(data):
            change(document := json.loads(data))
            return json.dumps(document)

        return apply

    def graph(model):
        return model["graph_module"]["graph"]

    def add_guard(model):
        model["guards_code"] = [code]

    def add_expression(model):
        (output,) = graph(model)["outputs"]
        recorded = graph(model)["tensor_values"][output["as_tensor"]["name"]]
        recorded["storage_offset"] = {"as_expr": {"expr_str": code, "hint": None}}

    def rename_argument(model):
        signature = model["graph_module"]["module_call_graph"][0]["signature"]
        signature["forward_arg_names"] = [f"input={code}"]

    def add_unused_pickle(listing):
        entry = {"path_name": "../sample_inputs/model.pt", "use_pickle": True, "is_param": False}
        listing["config"]["unused"] = entry

    def add_call(target):
        argument = {"name": "", "arg": {"as_string": str(marker)}, "kind": 1}
        node = {"target": target, "inputs": [argument], "outputs": [], "metadata": {}}
        return in_json(lambda model: graph(model)["nodes"].append(node))

    path = rewritten(path, "sample_inputs/model.pt", lambda _: pickled.getvalue())
    path = path.rename(tmp_path / "pickled.pt2")
    with pytest.warns(UserWarning, match="seeded ones are used"):
        assert cli.main(["verify", str(path)]) == 0
    for ending, change in [
        ("models/model.json", add_guard),
        ("models/model.json", add_expression),
        ("models/model.json", rename_argument),
        ("weights_config.json", add_unused_pickle),
    ]:
        (output,) = Archive(rewritten(path, ending, in_json(change))).run([torch.ones(3, 2)], {})
        assert output.shape == (3, 2)
    for target in (
        "torch.os.mkdir",
        "torch.ops.aten.save.default",
        "torch.ops.aten.from_file.default",
    ):
        with pytest.raises(Error, match="is never run"):
            Archive(rewritten(path, "models/model.json", add_call(target))).run(
                [torch.ones(3, 2)], {}
            )
    assert not marker.exists()
