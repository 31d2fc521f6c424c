"""Reading .pt2 files: weights, aliases, state, dynamic sizes, and files that must be refused."""

import gzip
import inspect
import json
import math
import zipfile

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from harness import assert_matches, rewrite_zip, run_eager, tool_error

rand = torch.randn


class Weights(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(64, 64)
        self.second = nn.Linear(64, 64)
        self.second.weight = self.first.weight
        self.columns = nn.Parameter(rand(9, 64).t()[:, 1::3])
        self.register_buffer("repeated", rand(5)[2:].expand(2, 3))
        self.register_buffer("unsaved", rand(3).bfloat16(), persistent=False)
        self.register_buffer("nothing", rand(2, 0))
        self.plain = rand(3) > 0

    def forward(self, x):
        y = self.second(self.first(x)) @ self.columns + self.repeated * self.unsaved
        return torch.cat([y * self.plain, self.nothing], 1)


def test_weights_may_be_tied_strided_or_constant(workspace):
    pef = workspace.check(Weights(), [rand(2, 64)])
    assert pef.summary["weight_bytes_per_chip"] < 2 * 64 * 64 * 4


def test_meta_weights_compile_for_timing(workspace):
    with torch.device("meta"):
        model = workspace.export(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)), [rand(4, 8)])
    assert workspace.compile(model).run_timing().report["flops"] == 2 * (2 * 4 * 8 * 8)


def write_through_views(x):
    base = x.clone()
    flat, column, diagonal = base.view(-1), base.t()[1], base.diagonal()
    before = column * 1
    base[1:, ::2].add_(10)
    diagonal.neg_()
    base.permute(1, 0).unsqueeze(0).chunk(2, 2)[1].mul_(column[:2].clone())
    base[base > 10] = 0.5
    base[:, torch.tensor([True, False, False, True])] = x[:, 1:3]
    base[:, torch.tensor([0, -1])] = x[:, :2]
    torch.add(x[0], 1, out=base[2])
    return before, base, flat, column, diagonal


def write_to_copies_or_aliases(x):
    results = []
    for derive in (
        lambda y: y.reshape(-1),
        lambda y: y.t().reshape(-1),
        lambda y: y.t().contiguous(),
        lambda y: y.to(torch.float32),
        lambda y: y.to(torch.float32, copy=True),
        lambda y: y.half(),
        lambda y: y.clone(),
        lambda y: y.detach(),
        lambda y: y.clone().unsqueeze_(0),
        lambda y: torch.einsum("ii->i", y),
        lambda y: torch.einsum("ij->ji", y),
        lambda y: torch.einsum("ijk->ij", y[..., None]),
        lambda y: torch.einsum("ij,->ij", y, x[0, 0]),
        lambda y: y.sum_to_size(4, 4),
        lambda y: y[None].sum_to_size(4, 4),
        lambda y: torch.cartesian_prod(y[1]),
        lambda y: torch.cartesian_prod(y[1, :1], y[2, :1]),
        lambda y: torch.broadcast_tensors(x[0], y[:2])[1],
        lambda y: torch.atleast_3d(x, y[1])[1],
        lambda y: torch.linalg.diagonal(y, offset=1),
        lambda y: y.conj_physical(),
    ):
        y = x * 2
        results += [derive(y).add_(1), y]
    return results


def write_behind_a_list_of_views(x):
    y = x * 2
    grids = torch.meshgrid(y[0], y[1], indexing="xy")
    # Export gives the name `rows` to the result that is `rows` itself.
    rows = y[2:]
    torch.broadcast_tensors(rows, x[0])
    rows.zero_()
    y += 1
    return y, [grid * 1 for grid in grids]


def write_in_another_type(x):
    flags = x > 0
    flags &= x < 1
    return x.bfloat16().add_(x), x.clone().gt_(0), flags, F.dropout(x * 1, 0.5, False, inplace=True)


@pytest.mark.parametrize(
    "model",
    [
        write_through_views,
        write_to_copies_or_aliases,
        write_behind_a_list_of_views,
        write_in_another_type,
    ],
)
def test_writes_reach_exactly_the_aliases(model, workspace):
    workspace.check(model, [rand(4, 4)])


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3, momentum=0.3)
        self.register_buffer("history", torch.zeros(4, 3))
        self.register_buffer("step", torch.zeros(1, dtype=torch.long))

    def forward(self, x):
        self.history[self.step] = self.norm(x)[:1] + self.norm.running_var
        self.history[3, 1:] += self.norm.running_mean[1:]
        self.step = self.step + 1
        return self.history * self.norm.num_batches_tracked


def test_buffers_carry_over_between_steps(workspace):
    model, inputs = Stateful(), [rand(5, 3) + 2]
    pef = workspace.compile(workspace.export(model, inputs))
    expected = [run_eager(model, inputs) for _ in range(3)][-1]
    assert_matches(pef.run(inputs, "-n", 3).outputs, expected)


def test_a_decomposed_program_is_read_too(workspace):
    model, inputs = Stateful().eval(), (rand(5, 3),)
    path = workspace.folder / "core.pt2"
    torch.export.save(torch.export.export(model, inputs).run_decompositions(), path)
    expected = [run_eager(model, inputs) for _ in range(2)][-1]
    assert_matches(workspace.compile(path).run(inputs, "-n", 2).outputs, expected)


def test_a_write_behind_a_computed_index_is_refused(workspace):
    def model(x, i):
        y = x.clone()
        row = y[i]
        y.add_(1)
        return row * 2

    assert "rank 0" in workspace.compile_error(
        workspace.export(model, [rand(3, 2), torch.tensor(1)])
    )


def test_grad_and_autocast_blocks_are_inlined(workspace):
    def model(x, w):
        with torch.no_grad():
            y = x + 1
            with torch.autocast("cpu", torch.bfloat16):
                low = F.linear(y, w).relu()
                loss = F.mse_loss(low, x)
                with torch.autocast("cpu", enabled=False):
                    full = F.linear(y, w)
        return low, loss, full

    workspace.check(model, [rand(3, 4), rand(4, 4)])


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(nn.Linear(3, 3))

    def forward(self, pixels, scale, mask):
        logits = self.blocks(pixels).add_(mask * scale)
        return {"logits": logits, "again": [logits, None], "scale": scale}


def test_names_and_lines_are_the_models_own(workspace):
    summary = workspace.compile(workspace.export(Named(), [rand(2, 3), 2, rand(3)])).summary
    assert [entry["name"] for entry in summary["inputs"]] == ["pixels", "mask"]
    assert [entry["name"] for entry in summary["outputs"]] == ["logits", "again_0"]
    operators = {
        op["op_type"]: op for section in summary["sections"] for op in section["operators"]
    }
    source = f"test_import.py:{inspect.getsourcelines(Named.forward)[1] + 1}"
    assert operators["linear"]["module"] == "blocks.0"
    assert operators["linear"]["source"] == operators["add"]["source"] == source


class Dynamic(nn.Module):
    def forward(self, x, y):
        rows = x.shape[0]
        return x.reshape(rows * 2, -1) * rows**-0.5 + y[1:, None] + rows // 3, torch.arange(rows)


@pytest.fixture
def dynamic(workspace):
    rows = Dim("rows", min=3, max=20)
    shapes = ({0: rows}, {0: 2 * rows + 1})
    return workspace.export(Dynamic(), [rand(4, 6), rand(9)], dynamic_shapes=shapes)


def test_dynamic_sizes_are_bound(dynamic, workspace):
    for rows, flags in [(4, []), (7, ["--dim", "x.0=7"]), (5, ["--dim", "y.0=11"])]:
        inputs = [rand(rows, 6), rand(2 * rows + 1)]
        assert_matches(
            workspace.compile(dynamic, *flags).run(inputs).outputs, run_eager(Dynamic(), inputs)
        )


def test_impossible_sizes_are_refused(dynamic, workspace):
    for binding, cause in [
        ("x.0=21", "at most 20"),
        ("x.0=2", "at least 3"),
        ("y.0=10", "tied"),
        ("z=4", "x.0"),
    ]:
        assert cause in workspace.compile_error(dynamic, "--dim", binding)


class Branching(nn.Module):
    def forward(self, Batch, *more, scale):  # The file names `Batch` in lower case.
        rows, columns = Batch["some ids"].shape[0], more[0].shape[1]
        if rows % 4 or max(rows, 9) // 2 - columns < -2 or math.ceil(columns / 2) ** 2 == 9:
            return -scale
        return Batch["some ids"].sum() * more[0].sum() * scale


@pytest.mark.parametrize("strict", [False, True])
def test_sizes_that_break_a_guard_are_refused(workspace, strict):
    def call(rows, columns):
        return ({"some ids": torch.ones(rows)}, torch.ones(2, columns)), {"scale": torch.ones(())}

    args, kwargs = call(8, 3)
    sizes = torch.export.ShapesCollection()
    sizes[args[0]["some ids"]], sizes[args[1]] = {0: Dim.DYNAMIC}, {1: Dim.DYNAMIC}
    shapes = sizes.dynamic_shapes(Branching(), args, kwargs)
    model = workspace.export(Branching(), args, kwargs=kwargs, dynamic_shapes=shapes, strict=strict)
    for rows, columns in [(12, 4), (12, 8), (5, 3), (8, 7), (12, 6), (12, 5)]:
        flags = "--dim", f"batch_some_ids.0={rows}", "--dim", f"more_0.1={columns}"
        args, kwargs = call(rows, columns)
        if Branching()(*args, **kwargs) < 0:
            assert "was traced for sizes with" in workspace.compile_error(model, *flags)
        else:
            inputs = [args[0]["some ids"], args[1], kwargs["scale"]]
            assert workspace.compile(model, *flags).run(inputs).outputs[0] == rows * 2 * columns


@pytest.mark.parametrize("guard", ["open('ran', 'w')", "L['y'].size()[0] > 1", "(" * 500 + "1"])
def test_a_guard_that_is_not_arithmetic_is_refused_and_never_run(workspace, guard):
    exported = torch.export.export(nn.ReLU(), (rand(4),), dynamic_shapes=({0: Dim.DYNAMIC},))
    exported._guards_code = [guard]
    model = workspace.folder / "guarded.pt2"
    torch.export.save(exported, model)
    assert "is not supported" in workspace.compile_error(model, "--dim", "n=5")
    workspace.compile(model, "--dim", "n=4")


def test_the_only_dynamic_dimension_takes_any_name(workspace):
    model = workspace.export(nn.ReLU(), [rand(4, 3)], dynamic_shapes=({0: Dim("batch")},))
    assert workspace.compile(model, "--dim", "batch=9").summary["outputs"][0]["shape"] == [9, 3]


class Unsupported(nn.Module):
    def forward(self, x):
        factor = torch.linalg.qr(x).Q
        chosen = x.nonzero().sum()
        largest = torch.linalg.matrix_norm(factor, 2)
        return largest + chosen + torch.fft.fft(x).tan().real


def test_all_unsupported_operators_are_listed_with_their_lines(workspace):
    message = workspace.compile_error(workspace.export(Unsupported(), [rand(2, 2)]))
    first = inspect.getsourcelines(Unsupported.forward)[1]
    for offset, name in enumerate(["linalg_qr", "nonzero", "linalg_matrix_norm", "tan"], 1):
        assert f"test_import.py:{first + offset}: aten.{name}:" in message


def test_the_cure_for_vmap_works(workspace):
    class Mapped(nn.Module):
        def forward(self, x):
            return torch.vmap(torch.dot)(x, x)

    x = rand(3, 4)
    path = workspace.export(Mapped(), [x])
    assert "run_decompositions()" in workspace.compile_error(path)
    torch.export.save(torch.export.export(Mapped(), (x,)).run_decompositions(), path)
    assert_matches(workspace.compile(path).run([x]).outputs, [Mapped()(x)])


def test_a_folder_is_no_model(tmp_path):
    assert "is a folder" in tool_error("sn-compile", "--check", f"{tmp_path}/")


def set_json(path, suffix, keys, value):
    def change(data):
        place = document = json.loads(data)
        for key in keys[:-1]:
            place = place[key]
        place[keys[-1]] = value
        return json.dumps(document)

    rewrite_zip(path, suffix, change)


def flip_a_weight_bit(path):
    with zipfile.ZipFile(path) as archive:
        weight = archive.read(next(name for name in archive.namelist() if "weight_0" in name))
    data = bytearray(path.read_bytes())
    data[data.index(weight)] ^= 1
    path.write_bytes(data)


def write_torchscript(path):
    """The entries of torch.jit.save, which PyTorch no longer has."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data.pkl", "code/__torch__.py", "constants.pkl", "version"):
            archive.writestr(f"model/{name}", "")


WEIGHT = ["config", "weight"]
GRAPH = ["graph_module", "graph"]
HUGE = [{"as_int": 2**40}] * 2
BAD_FILES = {
    "is empty": lambda path: path.write_bytes(b""),
    "git lfs pull": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "not a .pt2": lambda path: path.write_text("hello"),
    "holds tensors but no graph": lambda path: safetensors.torch.save_file({"w": rand(2)}, path),
    "gzip": lambda path: path.write_bytes(gzip.compress(path.read_bytes())),
    "openrdu plan": lambda path: path.write_text('{"model_type": "gpt2"}'),
    "ONNX Runtime's own": lambda path: path.write_bytes(b"\x14\0\0\0ORTM" + bytes(16)),
    "onnx.load": lambda path: path.write_text("ir_version: 9\ngraph {}\n"),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-200]),
    "damaged": flip_a_weight_bit,
    "checkpoint": lambda path: torch.save({"weight": rand(2)}, path),
    "a pickle": lambda path: torch.save({}, path, _use_new_zipfile_serialization=False),
    "TorchScript": write_torchscript,
    "compressed": lambda path: rewrite_zip(path, "", bytes, zipfile.ZIP_DEFLATED),
    "lacks": lambda path: rewrite_zip(path, "weight_0", lambda _: None),
    "does not fit": lambda path: rewrite_zip(path, "weight_0", lambda data: data[:-4]),
    "version '1'": lambda path: rewrite_zip(path, "archive_version", lambda _: "1"),
    "newer": lambda path: set_json(path, "model.json", ["schema_version", "major"], 99),
    "pickled": lambda path: set_json(path, "weights_config.json", [*WEIGHT, "use_pickle"], True),
    "limit": lambda path: set_json(
        path, "weights_config.json", [*WEIGHT, "tensor_meta", "sizes"], HUGE
    ),
    "recorded int64": lambda path: set_json(
        path, "model.json", [*GRAPH, "tensor_values", "linear", "dtype"], 5
    ),
    "nodes": lambda path: set_json(path, "model.json", [*GRAPH, "nodes"], 3),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(cause, workspace):
    path = workspace.export(nn.Linear(4, 4), [rand(2, 4)])
    BAD_FILES[cause](path)
    message = workspace.compile_error(path)
    assert path.name in message
    assert cause in message.replace(str(path), "")
