"""ONNX models against ONNX Runtime and ONNX's own tests, and files that must be refused."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from harness import (
    FP32_TOLERANCE,
    ROOT,
    assert_matches,
    cheap_tool_error,
    run_eager,
    run_tool,
    tool_error,
)
from onnx_models import run_onnx_runtime
from openrdu import Error, onnx_backend

GRAPHS = {
    "padding_and_pooling": """(float[1,2,7,6] x, float[3,2,3,2] w) => (float[1,3,4,3] y) {
        c = Conv<pads=[2,0,0,1]>(x, w)
        y = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(c) }""",
    "folded_shapes": """(float[2,3,4] x) => (float[6,4] y) <int64[1] two = {2}> {
        last = Shape<start=2>(x)  half = Div(last, two)  rows = Add(last, half)
        s = Concat<axis=0>(rows, last)  y = Reshape(x, s) }""",
    # In FP32, some of these products would be rounded the other way.
    "sizes_in_float64": """(float[50,90] x) => (float[15,27] y, float[35,62] z)
        <double k = {0.3}, double[1] m = {0.7}, int64[2] first = {0,0}> {
        s = Shape(x)  d = Cast<to=11>(s)  p = Mul(d, k)  c = Ceil(p)  n = Cast<to=7>(c)
        q = Mul(m, d)  t = Cast<to=7>(q)  y = Slice(x, first, n)  z = Slice(x, first, t) }""",
    "loop": """(float[3] x) => (float[3] y, float[4,3] all) <int64 n = {4}, bool go = {1}> {
        y, all = Loop<body = b (int64 i, bool c, float[3] a) => (bool d, float[3] e, float[3] f) {
            d = Identity(c)  e = Mul(a, x)  f = Neg(a) }>(n, go, x) }""",
    "long_loop": """(float[3] x, float[300,3] rows) => (float[3] y, float[300,3] all)
        <int64 n = {300}, bool go = {1}> {
        y, all = Loop<body = b (int64 i, bool c, float[3] a) => (bool d, float[3] e, float[3] f) {
            d = Identity(c)  r = Gather(rows, i)  s = Add(a, r)  e = Tanh(s)  f = Neg(a)
        }>(n, go, x) }""",
    "loop_that_needs_its_trip": """(float[3] x, float[9,3] rows) => (float[1,3] y)
        <int64 n = {9}, int64[1] one = {1}, int64[1] first = {0}> {
        z = Unsqueeze(x, first)
        y = Loop<body = b (int64 i, bool c, float[1,3] a) => (bool d, float[1,3] e) {
            d = Identity(c)  from = Unsqueeze(i, first)  to = Add(from, one)
            r = Slice(rows, from, to)  e = Mul(a, r) }>(n, "", z) }""",
    "long_scan": """(float[3] x, float[3,200] u, float[200,3] v)
        => (float[3] y, float[3,200] all, float[200,3] back) {
        y, all, back = Scan<num_scan_inputs=2, scan_input_axes=[1,0], scan_input_directions=[0,1],
            scan_output_axes=[-1,0], scan_output_directions=[0,1],
            body = b (float[3] a, float[3] p, float[3] q) => (float[3] e, float[3] f, float[3] g) {
                m = Mul(a, p)  s = Add(m, q)  e = Sin(s)  f = Neg(a)  g = Identity(e)
        }>(x, u, v) }""",
    "long_sequences_of_unequal_lengths": """(float[90,2,2] x, float[2,6,2] w, float[2,6,2] r)
        => (float[90,2,2,2] y, float[2,2,2] h) <int32[2] lengths = {90,37}> {
        y, h = GRU<direction="bidirectional", hidden_size=2>(x, w, r, "", lengths) }""",
    "while": """(float[3] x) => (float[3] y) <int64 last = {2}, bool go = {1}> {
        y = Loop<body = b (int64 i, bool c, float[3] a) => (bool d, float[3] e) {
            d = Less(i, last)  e = Mul(a, x) }>("", go, x) }""",
    "loop_without_trips": """(float[3] x) => (float[3] y, float[0,3] all) <int64 n = {0}> {
        y, all = Loop<body = b (int64 i, bool c, float[3] a) => (bool d, float[3] e, float[3] f) {
            d = Identity(c)  e = Mul(a, x)  f = Neg(a) }>(n, "", x) }""",
    "if_skips_what_it_does_not_take": """(float[2,2] x) => (float[2,2] y) <int64 four = {4}> {
        n = Size(x)  c = Equal(n, four)
        y = If<then_branch = t () => (float[2,2] a) { a = Neg(x) },
               else_branch = e () => (float[2,2] b) { b = RandomNormalLike(x) }>(c) }""",
    # Whichever branch is not taken would read out of range.
    "if_on_data": """(float[3] x) => (float[1] y, float[1] z) <int64 far = {9}, int64 near = {1}> {
        s = ReduceSum(x)  n = Neg(s)  c = Less(s, n)  d = Not(c)
        i = Where(c, near, far)  j = Where(c, far, near)
        y = If<then_branch = t () => (float[1] a) { a = Gather(x, i) },
               else_branch = e () => (float[1] b) { g = Gather(x, j)  b = Exp(g) }>(c)
        z = If<then_branch = t () => (float[1] p) { p = Gather(x, j) },
               else_branch = e () => (float[1] q) { h = Gather(x, i)  q = Sin(h) }>(d) }""",
    "activations_of_cells": """(float[3,2,2] x, float[2,8,2] w, float[2,8,2] r, float[2,2,2] u)
        => (float[3,2,2,2] y, float[3,2,2,2] z) {
        y = LSTM<direction="bidirectional", hidden_size=2,
            activations=["HardSigmoid", "Softsign", "Elu", "Sigmoid", "ScaledTanh", "LeakyRelu"],
            activation_alpha=[0.3, 0.7, 1.5, 0.1], activation_beta=[0.4, 0.6]>(x, w, r)
        z = RNN<direction="bidirectional", hidden_size=2, activations=["Affine", "Softplus"],
            activation_alpha=[0.5], activation_beta=[0.25]>(x, u, u) }""",
    "functions": """(float[5] x) => (float[5] y) {
        a = local.Leak<slope=0.5>(x)  y = local.Twice(a) }
        <domain: "local", opset_import: ["" : 19]> Leak<slope>(x) => (y) {
            y = LeakyRelu<alpha: float = @slope>(x) }
        <domain: "local", opset_import: ["" : 19, "local" : 1]> Twice(x) => (y) {
            a = local.Leak<slope=0.25>(x)  y = Add(a, a) }""",
    "resize": """(float[1,1,3,4] x) => (float[1,1,5,7] y) <int64[4] s = {1,1,5,7}> {
        y = Resize<mode="linear">(x, "", "", s) }""",
    "regions": """(float[2,3,6,7] x) => (float[2,3,2,3] y)
        <float[2,4] r = {-4,1,9,8, 3,2,18,15}, int64[2] i = {1,0}> {
        y = RoiAlign<output_height=2, output_width=3, sampling_ratio=2, spatial_scale=0.5>(x, r, i)
        }""",
    "deformed": """(float[2,4,5,6] x, float[6,2,2,3] w, float[2,24,3,4] o, float[6] b,
                    float[2,12,3,4] m) => (float[2,6,3,4] y) {
        y = DeformConv<group=2, offset_group=2, strides=[2,1], pads=[1,0,0,0]>(x, w, o, b, m) }""",
    "sequence_lengths": """(float[3,3,2] x, float[2,6,2] w, float[2,6,2] r, float[2,3,2] h)
        => (float[3,2,3,2] y, float[2,3,2] last) <int32[3] n = {3,0,2}> {
        y, last = GRU<direction="bidirectional", hidden_size=2>(x, w, r, "", n, h) }""",
    "cropping_before_padding": """(float[2,5] x) => (float[2,6] y) <int64[4] p = {0,-2,0,3}> {
        y = Pad<mode="edge">(x, p) }""",
    "n_grams": """(float[2,9] x) => (float[2,5] y) {
        s = Sign(x)  t = Cast<to=7>(s)
        y = TfIdfVectorizer<mode="TFIDF", min_gram_length=1, max_gram_length=3, max_skip_count=1,
            ngram_counts=[0,2,6], pool_int64s=[-1,1, 1,1, 1,-1, -1,1,-1], ngram_indexes=[4,2,1,0,3],
            weights=[1.0,2.0,3.0,4.0,5.0]>(t) }""",
    # Each differs in one place from an idiom that becomes one operator.
    "near_idioms": """(float[3,3] x, float[3,3] z, float[3] w) => (float[3,3] a, float[3,3] b,
        float[3,3] c) <float root = {1.4142135}, float one = {1}, float two = {2},
                       float half = {0.5}, int64[1] first = {0}, int64[1] last = {-1}> {
        s = Sigmoid(z)  a = Mul(x, s)
        q = Div(x, root)  e = Erf(q)  g = Add(e, two)  p = Mul(x, g)  b = Mul(p, half)
        m = ReduceMean(x, first)  d = Sub(x, m)  dd = Pow(d, two)  v = ReduceMean(dd, last)
        ve = Add(v, one)  sd = Sqrt(ve)  n = Div(d, sd)  nw = Mul(n, w)  c = Add(nw, w) }""",
}
LAYER = "(float[n,2] x) => (float[n,3] y) { p = MatMul(x, w)  y = Add(p, b) }"


def parse(graph, opset=19, ir_version=9):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} g {graph}")


def layer():
    model = parse(LAYER)
    for name, shape in (("w", (2, 3)), ("b", (3,))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, "f"), name))
    return model


def operators_of(pef):
    return [each for section in pef.summary["sections"] for each in section["operators"]]


def check_error(folder, graph):
    onnx.save(parse(graph), folder / "m.onnx")
    return tool_error("sn-compile", "--check", folder / "m.onnx")


def run_bench(script, *arguments):
    command = [sys.executable, ROOT / "bench" / script, *arguments]
    process = subprocess.run(command, check=False, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_onnx_runtime(name):
    model = parse(GRAPHS[name])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    random = np.random.default_rng(0)
    feed = {x.name: random.standard_normal(x.shape, np.float32) for x in session.get_inputs()}
    outputs = onnx_backend.run_model(model, feed, arch="tiny")
    for got, want in zip(outputs, session.run(None, feed), strict=True):
        np.testing.assert_allclose(got, want, FP32_TOLERANCE, FP32_TOLERANCE, strict=True)


@pytest.mark.parametrize(
    "flags", [("--sample", "120"), pytest.param((), marks=pytest.mark.slow)], ids=["slice", "all"]
)
def test_onnx_node_tests(flags):
    words = run_bench("onnx_nodes.py", *flags).splitlines()[-1].split()
    assert int(words[0]) >= 0.95 * int(words[3]) > 0


def test_logarithms_of_probabilities_close_to_1_keep_their_digits():
    graph = """(float[1,2] x) => (float[1,2] logs, float[1,1] total, float loss)
        <int64[1] last = {-1}, int64[1] label = {0}> {
        logs = LogSoftmax(x)  e = Exp(x)  s = ReduceSum(e, last)  total = Log(s)
        loss = SoftmaxCrossEntropyLoss(x, label) }"""
    logs, total, loss = onnx_backend.run_model(parse(graph), [np.array([[0, -40]], "f")])
    np.testing.assert_allclose([-logs[0, 0], total[0, 0], loss], np.exp(-40), FP32_TOLERANCE)


class Mixed(nn.Module):
    """Has the layers that exporters split, and arithmetic on a dynamic size."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.SiLU(), nn.MaxPool2d(2))
        self.head = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 6), nn.GELU())
        for weight in self.parameters():
            nn.init.normal_(weight)

    def forward(self, x):
        tokens = nn.functional.interpolate(self.stem(x), scale_factor=2).flatten(2).transpose(1, 2)
        y = self.head(tokens) + torch.arange(x.size(0)).float().view(-1, 1, 1)
        return y.reshape(y.size(0) * 2, -1)[:, 1:].softmax(-1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [9, 11, 13, 17, 20, "dynamo"])
def test_an_export_keeps_its_values_and_pytorchs_names(workspace, opset):
    module, path = Mixed().eval(), workspace.folder / "model.onnx"
    options = (
        {"dynamo": True, "dynamic_shapes": ({0: "batch"},)}
        if opset == "dynamo"
        else {"dynamo": False, "opset_version": opset, "dynamic_axes": {"x": {0: "batch"}}}
    )
    torch.onnx.export(module, (torch.randn(2, 2, 4, 6),), path, input_names=["x"], **options)
    pef = workspace.compile(path, "--dim", "batch=3", "--arch", "tiny")
    inputs = (torch.randn(3, 2, 4, 6),)
    assert_matches(pef.run(inputs).outputs, run_eager(module, inputs))
    named = {each["module"]: each["op_type"] for each in operators_of(pef) if "." in each["module"]}
    assert named == {
        "stem.0": "conv2d",
        "stem.1": "silu",
        "stem.2": "max_pool2d",
        "head.0": "layer_norm",
        "head.1": "linear",
        "head.2": "gelu",
    }
    assert not {"erf", "sigmoid", "sqrt"} & {each["op_type"] for each in operators_of(pef)}


def test_dividing_an_integer_by_zero_stops_the_run_unless_its_branch_is_not_taken(workspace):
    model = parse("""(int64[2] x, bool c) => (int64[2] y) <int64 six = {6}> {
        y = If<then_branch = t () => (int64[2] a) { a = Div(six, x) },
               else_branch = e () => (int64[2] b) { b = Neg(x) }>(c) }""")
    onnx.save(model, path := workspace.folder / "model.onnx")
    pef, x = workspace.compile(path, "--arch=tiny"), torch.tensor([2, 0])
    assert pef.run([x + 1, torch.tensor(True)]).outputs[0].tolist() == [2, 6]
    assert pef.run([x, torch.tensor(False)]).outputs[0].tolist() == [-2, 0]
    assert "divided by zero" in pef.run_error([x, torch.tensor(True)])


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Gemm(a, b)", 2**26 + 2),
        ("Gemm<beta=0.5>(a, b)", 2**26 + 2),
        ("Gemm<alpha=2.0, beta=3.0>(a, b, b)", 2**27 + 7),
        ("Gemm<alpha=0.5, beta=0.0>(a, b, b)", 2**25 + 1),
    ],
)
def test_a_product_of_integers_keeps_its_digits(node, expected):
    model = parse(f"(int64[1,1] a, int64[1,1] b) => (int64[1,1] y) {{ y = {node} }}")
    feed = {"a": np.array([[2**26 + 2]]), "b": np.array([[1]])}
    assert onnx_backend.run_model(model, feed, arch="tiny")[0].item() == expected


def changed_by_training(workspace, path, x):
    pef, state = (
        workspace.compile(path, "--optimizer=adamw", "--arch=tiny"),
        path.with_suffix(".npz"),
    )
    pef.run([x], "-n", 2, "--hyperparam", "lr=0.1", "--save-state", state)
    before = {
        each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer
    }
    with np.load(state) as after:
        return {
            name for name in before if name in after and (after[name] != before[name]).any()
        }, dict(after)


def test_training_leaves_statistics_settings_and_masks_alone(workspace):
    model = parse("""(float[4,2] x) => (float loss) {
        wide = Cast<to=1>(mean)  a = BatchNormalization(x, ones, bias, wide, ones)
        b = BatchNormalization(a, ones, bias, wide, var)  c = Add(b, mask)  d = Softmax(c)
        e = Pow(d, exponent)  loss = ReduceMean<keepdims=0>(e) }""")
    rows = {"ones": [1, 1], "bias": [0, 0], "var": [2, 3], "exponent": [2]}
    arrays = {name: np.array(row, "f") for name, row in rows.items()}
    arrays |= {"mean": np.ones(2, "e"), "mask": np.triu(np.full((4, 2), -1e9, "f"), 1)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in arrays.items())
    onnx.save(model, path := workspace.folder / "model.onnx")
    changed, state = changed_by_training(workspace, path, torch.randn(4, 2))
    assert changed == {"ones", "bias"}
    assert state["ones_1"].tolist() == [1, 1] and state["var"].tolist() == [2, 3]


@pytest.mark.filterwarnings("ignore")
def test_training_leaves_the_buffers_of_an_export_alone(workspace):
    class Centered(nn.Linear):
        def forward(self, x):
            return super().forward(x - self.center).square().mean()

    module, x, path = Centered(3, 2), torch.randn(4, 3), workspace.folder / "model.onnx"
    module.register_buffer("center", torch.randn(3))
    torch.onnx.export(module, (x,), path, dynamo=True)
    changed, state = changed_by_training(workspace, path, x)
    assert changed == {"weight", "bias"} and "center" in state


@pytest.mark.slow
def test_architectures_through_both_exporters():
    families = {
        "transformers": "bert clip deberta-v2 encodec gpt2 llama mixtral segformer swinv2 t5 "
        "wav2vec2 whisper",
        "torchvision": "convnext deeplabv3 mobilenet_v3 r2plus1d resnet shufflenet_v2 swin vit",
    }
    names = [f"{source}.{name}" for source, text in families.items() for name in text.split()]
    run_bench("onnx_exports.py", *names)


@pytest.mark.slow
def test_pretrained_sentence_encoder(workspace):
    import huggingface_hub
    import transformers

    name = "Xenova/all-MiniLM-L6-v2"
    path = huggingface_hub.hf_hub_download(name, "onnx/model.onnx")
    tokens = transformers.AutoTokenizer.from_pretrained(name)(
        ["A dataflow chip keeps its tensors on the chip.", "Short."],
        padding="max_length",
        max_length=16,
        return_tensors="pt",
    )
    inputs = [tokens[key] for key in ("input_ids", "attention_mask", "token_type_ids")]
    pef = workspace.compile(path, "--dim", "batch_size=2", "--dim", "sequence_length=16")
    assert_matches(pef.run(inputs).outputs, run_onnx_runtime(path, inputs))
    assert {"embedding", "linear", "layer_norm", "gelu"} <= {
        each["op_type"] for each in operators_of(pef)
    }


def test_weights_in_a_subfolder_whatever_the_model_is_called(workspace):
    path = workspace.folder / "layer.bin"
    (workspace.folder / "weights").mkdir()
    onnx.save(layer(), path, save_as_external_data=True, location="weights/w", size_threshold=0)
    assert "--dim n=N" in tool_error("sn-compile", "--check", path)
    pef = workspace.compile(path, "--dim", "n=4")
    assert [each["op_type"] for each in operators_of(pef)] == ["linear"]
    assert_matches(pef.run([torch.ones(4, 2)]).outputs, [torch.full((4, 3), 3.0)])


def test_the_backend_follows_shapes_and_the_values_that_decide_them():
    graph = "(float[n] x, int64[2] s) => (float[a,b] y) { y = Reshape(x, s) }"
    prepared = onnx_backend.prepare(parse(graph), arch="tiny")
    for start, shape in enumerate([(2, 3), (2, 3), (3, 2), (2, 2)]):
        x = np.arange(start, start + np.prod(shape), dtype="f")
        assert np.array_equal(prepared.run([x, np.array(shape)])["y"], x.reshape(shape))
    with pytest.raises(Error, match="no input 'z'"):
        prepared.run({"z": x})


def test_the_backend_keeps_its_pef_in_the_output_folder(tmp_path):
    node = onnx.helper.make_node("Abs", ["x"], ["y"])
    onnx_backend.run_node(node, [np.ones(2, "f")], arch="tiny", output_folder=tmp_path)
    assert (tmp_path / "model" / "model.pef").is_file()


def test_the_backend_runs_one_node_in_bfloat16():
    x = np.array([-1.5, 2], onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    (y,) = onnx_backend.run_node(onnx.helper.make_node("Abs", ["x"], ["y"]), [x], arch="tiny")
    assert (y.dtype, y.tolist()) == (x.dtype, [1.5, 2])


def test_check_lists_all_that_is_lacking(tmp_path):
    message = check_error(
        tmp_path,
        """(float[2,2] x, uint64[2] u, bool c) => (float y) <float[2,2] r> {
            r = RandomNormalLike(x)  leaky = Relu<leak=1>(r)  n = NonZero(x)
            a = If<then_branch = t () => (float d) { d = Multinomial(x) },
                   else_branch = e () => (float z) { z = Identity(x) }>(c)
            y = local.Wrapper(leaky) }
        <domain: "local", opset_import: ["" : 19]> Wrapper(x) => (y) { y = Unique(x) }""",
    )
    causes = ["uint64", "RandomNormalLike", "leak", "NonZero", "Multinomial", "Unique"]
    for cause, line in zip(causes, message.splitlines()[1:], strict=True):
        assert cause in line
    table = run_tool("sn-compile", "--list-operators").stdout
    assert "Gemm" in table
    assert "Multinomial" not in table


def test_branches_of_different_shapes_need_a_known_condition(tmp_path):
    graph = """(float[2] x, bool c) => (float[n] y) {
        y = If<then_branch = t () => (float[2] a) { a = Neg(x) },
               else_branch = e () => (float[4] b) { b = Concat<axis=0>(x, x) }>(c) }"""
    assert "'If': it needs at compile time" in check_error(tmp_path, graph)


MISTYPED = {
    "Add(f, h)": "inputs 0 and 1 are float32 and float16",
    "Less(i, f)": "inputs 0 and 1 are int64 and float32",
    "Max(f, f, h)": "inputs 0 and 2 are float32 and float16",
    "Where(b, i, f)": "inputs 1 and 2 are int64 and float32",
    "Where(f, f, f)": "input 0 is float32, where ONNX takes booleans",
    "Sqrt(i)": "input 0 is int64, where ONNX takes floats",
    "Mul(b, b)": "input 0 is bool, where ONNX takes numbers",
    "Reshape(f, half)": "input 1 is float32, where ONNX takes integers",
}


def test_operand_types_that_onnx_forbids_are_refused(tmp_path):
    nodes = "  ".join(f"y{index} = {node}" for index, node in enumerate(MISTYPED))
    inputs = "float[2] f, float16[2] h, int64[2] i, bool[2] b"
    graph = f"({inputs}) => (float[2] y0) <float[1] half = {{2.5}}> {{ {nodes} }}"
    lines = check_error(tmp_path, graph).splitlines()[1:]
    for cause, line in zip(MISTYPED.values(), lines, strict=True):
        assert cause in line


def typings(schema, names):
    """Lists of input types, in which each type variable in turn takes each type that it may."""
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    variadic = onnx.defs.OpSchema.FormalParameterOption.Variadic
    slots = [
        (each.type_str if each.is_homogeneous else (each.name, copy), each.type_str)
        for each in schema.inputs
        for copy in range(2 if each.option == variadic else 1)
    ]
    choices = {
        key: [name for name in names if f"tensor({name})" in allowed.get(kind, [kind])] or [""]
        for key, kind in slots
    }
    for varied, types in choices.items():
        for chosen in types:
            yield tuple(chosen if key == varied else choices[key][0] for key, _ in slots)


def test_operand_types_that_any_opset_allows_are_not_refused(tmp_path):
    names = ["float", "double", "float16", "bfloat16", "int64", "int32", "int8", "uint8", "bool"]
    table = run_tool("sn-compile", "--list-operators").stdout.splitlines()
    supported = {line.split()[1] for line in table if line.startswith("ONNX")}
    nodes = {
        (schema.name, types)
        for schema in onnx.defs.get_all_schemas_with_history()
        if schema.name in supported
        for types in typings(schema, names)
    }
    model = parse(f"({', '.join(f'{name}[1] {name}_' for name in names)}) => (bool[1] bool_) {{}}")
    for index, (operator, types) in enumerate(sorted(nodes)):
        inputs = [name and f"{name}_" for name in types]
        model.graph.node.append(onnx.helper.make_node(operator, inputs, [f"y{index}"]))
    onnx.save(model, tmp_path / "m.onnx")
    lines = tool_error("sn-compile", "--check", tmp_path / "m.onnx").splitlines()
    assert "cannot be compiled" in lines[0]
    assert [line for line in lines if "where ONNX takes" in line] == []


def test_a_size_given_by_its_place_holds_for_its_name(workspace):
    path = workspace.folder / "m.onnx"
    onnx.save(parse("(float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"), path)
    x = torch.arange(3.0)
    assert_matches(workspace.compile(path, "--dim", "b.0=3").run([x, x]).outputs, [x + x])


def test_bad_files_are_explained(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    path, weights = folder / "m.onnx", folder / "w.data"
    onnx.save(layer(), path, save_as_external_data=True, location="w.data", size_threshold=0)
    whole, values = path.read_bytes(), weights.read_bytes()
    (tmp_path / "w.d").write_bytes(values)
    (folder / "w.link").symlink_to(tmp_path / "w.d")
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    for content, data, cause in [
        (whole.replace(b"w.data", b"w.gone"), values, "w.gone is missing"),
        (whole.replace(b"w.data", b"../w.d"), values, "outside the model's folder"),
        (whole.replace(b"w.data", b"/w.dat"), values, "outside the model's folder"),
        (whole.replace(b"w.data", b"w.link"), values, "leads outside the model's folder"),
        (whole, values[:-1], "w.data is cut short"),
        (whole, pointer, "git lfs pull"),
        (whole[: len(whole) // 2], values, "cut short"),
        (b"", values, "empty"),
        (pointer, values, "git lfs pull"),
        (b"<!DOCTYPE html><html>", values, "a web page"),
        (b"\x08" + bytes(7) + b"{}      ", values, "a .safetensors file"),
        (parse(LAYER, opset=99).SerializeToString(), values, "opset 99"),
        (parse(LAYER, ir_version=99).SerializeToString(), values, "IR version 99"),
    ]:
        path.write_bytes(content)
        weights.write_bytes(data)
        assert cause in tool_error("sn-compile", "--check", path, "--dim", "n=1")


HUGE = {
    "takes 4398046511104 bytes": "(float x) => (float y) <float[1099511627776] w = {1}>"
    "{ y = Add(x, w) }",
    "past the limit": "(float[4611686018427387904,4] x) => (float y) { y = Relu(x) }",
    "off-chip": "(float x) => (float[n] y) <int64[1] s = {17592186044416}>"
    "{ c = ConstantOfShape(s)  y = Add(x, c) }",
    "unroll": """(float x) => (float y) <int64 n = {1099511627776}> {
        y = Loop<body = b (int64 i, bool c, float a) => (bool d, float e) {
            d = Identity(c)  e = Neg(a) }>(n, "", x) }""",
    "nest more than": """(float x) => (float y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local" : 1]> Again(x) => (y) { y = local.Again(x) }""",
}


@pytest.mark.parametrize("cause", HUGE)
def test_huge_claims_are_refused_within_a_second_and_a_gibibyte(tmp_path, cause):
    onnx.save(parse(HUGE[cause]), tmp_path / "m.onnx")
    assert cause in cheap_tool_error("sn-compile", tmp_path / "m.onnx", "--output-folder", tmp_path)


# Each body has a few nodes, each within its own limits. The trips are too many to stay rolled.
COSTLY_BODIES = [
    ("s = SplitToSequence(x)", "nodes and pieces"),
    ("s = ConcatFromSequence<axis=0>(pieces)", "operands and primitives"),
    ("s = SequenceErase(pieces)", "elements to compute"),
]


@pytest.mark.parametrize(("body", "cause"), COSTLY_BODIES)
def test_a_loop_is_charged_for_all_that_its_nodes_do(tmp_path, body, cause):
    graph = f"""(float[8192,1,1] x, float[1,1,1] w) => (float[1,1,1] y) <int64 n = {{70000}}> {{
        pieces = SplitToSequence(x)
        y = Loop<body = b (int64 i, bool c, float[1,1,1] a) => (bool c, float[1,1,1] a) {{
            {body} }}>(n, "", w) }}"""
    assert cause in check_error(tmp_path, graph)
