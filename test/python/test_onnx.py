"""ONNX models against ONNX Runtime, and files that must be refused."""

import numpy as np
import onnx
import onnxruntime
import pytest

from harness import FP32_TOLERANCE, read_json, run_tool, tool_error
from openrdu import onnx_backend

GRAPHS = {
    "padding_and_pooling": """(float[1,2,7,6] x, float[3,2,3,2] w) => (float[1,3,4,3] y) {
        c = Conv<pads=[2,0,0,1]>(x, w)
        y = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(c) }""",
    "folded_shapes": """(float[2,3,4] x) => (float[6,4] y) <int64[1] two = {2}> {
        last = Shape<start=2>(x)  half = Div(last, two)  rows = Add(last, half)
        s = Concat<axis=0>(rows, last)  y = Reshape(x, s) }""",
    "loop": """(float[3] x) => (float[3] y, float[4,3] all) <int64 n = {4}, bool go = {1}> {
        y, all = Loop<body = b (int64 i, bool c, float[3] a) => (bool d, float[3] e, float[3] f) {
            d = Identity(c)  e = Mul(a, x)  f = Neg(a) }>(n, go, x) }""",
    "resize": """(float[1,1,3,4] x) => (float[1,1,5,7] y) <int64[4] s = {1,1,5,7}> {
        y = Resize<mode="linear">(x, "", "", s) }""",
}
LAYER = "(float[n,2] x) => (float[n,3] y) { p = MatMul(x, w)  y = Add(p, b) }"


def parse(graph, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> g {graph}')


def save_layer(path, **options):
    model = parse(LAYER)
    for name, shape in (("w", (2, 3)), ("b", (3,))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, "f"), name))
    onnx.save(model, path, **options)
    return path


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_onnx_runtime(name):
    model = parse(GRAPHS[name])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    random = np.random.default_rng(0)
    feed = {x.name: random.standard_normal(x.shape, np.float32) for x in session.get_inputs()}
    outputs = onnx_backend.run_model(model, feed, arch="tiny")
    for got, want in zip(outputs, session.run(None, feed), strict=True):
        np.testing.assert_allclose(got, want, FP32_TOLERANCE, FP32_TOLERANCE, strict=True)


def test_a_product_and_its_bias_are_one_linear_whatever_the_file_is_called(tmp_path):
    model = save_layer(tmp_path / "layer.bin")
    assert "--dim n=N" in tool_error("sn-compile", "--check", model)
    run_tool("sn-compile", model, "--dim", "n=4", "--output-folder", tmp_path)
    sections = read_json(tmp_path / "layer" / "layer.compile.json")["sections"]
    assert [op["op_type"] for each in sections for op in each["operators"]] == ["linear"]


def test_check_lists_all_that_is_lacking(tmp_path):
    graph = "(float[2,2] x) => (float y) { a = Det(x)  b = Relu<leak=1>(x)  y = NonZero(a) }"
    onnx.save(parse(graph), tmp_path / "m.onnx")
    message = tool_error("sn-compile", "--check", tmp_path / "m.onnx")
    assert all(word in message for word in ("Det", "leak", "NonZero"))
    table = run_tool("sn-compile", "--list-operators").stdout
    assert "Gemm" in table
    assert "NonZero" not in table


def test_bad_files_are_explained(tmp_path):
    path = save_layer(
        tmp_path / "m.onnx", save_as_external_data=True, location="w.data", size_threshold=0
    )
    whole = path.read_bytes()
    (tmp_path / "w.data").unlink()
    for content, cause in [
        (whole, "w.data is missing"),
        (whole.replace(b"w.data", b"../w.d"), "outside the model's folder"),
        (whole[: len(whole) // 2], "cut short"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (parse(LAYER, opset=99).SerializeToString(), "opset 99"),
    ]:
        path.write_bytes(content)
        assert cause in tool_error("sn-compile", "--check", path, "--dim", "n=1")
