"""Programs in MLIR's own dialects, against the framework that wrote them or against PyTorch."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import lax
from torch import nn
from torch.nn import functional
from torch_mlir import fx

from harness import ROOT, as_module, assert_matches, run_eager, run_tool, tool_error

to_linalg = runpy.run_path(str(ROOT / "examples/frontends/jax_to_linalg.py"))["to_linalg"]


def saved(workspace, text):
    (path := workspace.folder / "model.mlir").write_text(text)
    return path


def check_jax(workspace, function, inputs, *flags):
    arrays = [each.numpy() for each in inputs]
    pef = workspace.compile(saved(workspace, to_linalg(function, *arrays)), *flags)
    result = pef.run(inputs)
    expected = [
        torch.tensor(np.asarray(each)) for each in jax.tree.leaves(jax.jit(function)(*arrays))
    ]
    assert_matches(result.outputs, expected)
    return result.report


def lowered(workspace, model, inputs, dialect="linalg-on-tensors"):
    module = fx.export_and_import(as_module(model).eval(), *inputs, output_type=dialect)
    return saved(workspace, module.operation.get_asm(enable_debug_info=True))


def check_lowered(workspace, model, inputs, dialect, *flags):
    result = workspace.compile(lowered(workspace, model, inputs, dialect), *flags).run(inputs)
    assert_matches(result.outputs, run_eager(model, inputs))
    return result.report


def time_from_pytorch(workspace, model, inputs):
    return workspace.compile(workspace.export(model, inputs)).run_timing().report


def assert_same_cost(report, from_pytorch):
    assert report["flops"] == from_pytorch["flops"]
    assert report["seconds"] == pytest.approx(from_pytorch["seconds"], rel=0.2)


def block_in_jax(x, gain, qkv, out, up, down):
    def norm(x):
        return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * gain

    heads = (each.reshape(*x.shape[:2], -1, 32) for each in jnp.split(norm(x) @ qkv, 3, -1))
    x = x + jax.nn.dot_product_attention(*heads).reshape(x.shape) @ out
    return x + jax.nn.gelu(norm(x) @ up) @ down


def block_in_pytorch(x, gain, qkv, out, up, down):
    def norm(x):
        return functional.layer_norm(x, gain.shape, gain)

    heads = (each.unflatten(2, (-1, 32)).transpose(1, 2) for each in (norm(x) @ qkv).chunk(3, -1))
    x = x + functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2) @ out
    return x + functional.gelu(norm(x) @ up, approximate="tanh") @ down


def network_in_jax(x, first, bias, second, head):
    x = jax.nn.relu(lax.conv(x, first, (1, 1), "SAME") + bias[:, None, None])
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    return jax.nn.relu(lax.conv(x, second, (2, 2), "VALID")).mean((2, 3)) @ head


def network_in_pytorch(x, first, bias, second, head):
    x = functional.max_pool2d(functional.conv2d(x, first, bias, padding=1).relu(), 2)
    return functional.conv2d(x, second, stride=2).relu().mean((2, 3)) @ head


TWINS = {
    "block": (
        block_in_jax,
        block_in_pytorch,
        [(8, 128, 256), (256,), (256, 768), (256, 256), (256, 1024), (1024, 256)],
    ),
    "network": (
        network_in_jax,
        network_in_pytorch,
        [(16, 3, 64, 64), (32, 3, 3, 3), (32,), (64, 32, 3, 3), (64, 10)],
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_model_from_jax_takes_the_time_of_its_twin_from_pytorch(workspace, name):
    in_jax, in_pytorch, shapes = TWINS[name]
    inputs = [torch.randn(shape) / 8 for shape in shapes]
    report = check_jax(workspace, in_jax, inputs)
    assert_same_cost(report, time_from_pytorch(workspace, in_pytorch, inputs))


def encoder():
    layer = nn.TransformerEncoderLayer(256, 4, 1024, 0, "gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(100, 256), layer).eval(), [torch.randint(100, (8, 128))]


def convolutions():
    first = [nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    rest = [nn.Conv2d(32, 32, 3, 2, 1, groups=32), nn.Conv2d(32, 64, 3, groups=2), nn.AvgPool2d(2)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(*first, *rest, *head).eval(), [torch.randn(16, 3, 64, 64)]


@pytest.mark.parametrize("dialect", ["linalg-on-tensors", "tosa"])
@pytest.mark.parametrize("make", [encoder, convolutions])
def test_a_model_from_torch_mlir_takes_its_time_from_pytorch(workspace, make, dialect):
    model, inputs = make()
    report = check_lowered(workspace, model, inputs, dialect)
    assert_same_cost(report, time_from_pytorch(workspace, model, inputs))


def test_an_arg_max_of_tosa_takes_the_first_of_equals(workspace):
    check_lowered(workspace, lambda x: x.argmax(1), [torch.randn(7, 300).round()], "tosa")


def test_weights_in_the_file_are_weights_to_every_flag(workspace):
    model, inputs = nn.Linear(256, 512), [torch.randn(4, 256)]
    file = lowered(workspace, model, inputs)
    wide = workspace.compile(file).summary["weight_bytes_per_chip"]
    for flags, share in (("--weight-type int8", 4), ("--n-chips 2 --tensor-parallel weight", 2)):
        pef = workspace.compile(file, *flags.split())
        assert pef.summary["weight_bytes_per_chip"] < 1.1 * wide / share
        assert_matches(pef.run(inputs).outputs, run_eager(model, inputs), 0.02)
    run_tool("sn-compile", file, "--compile-to=graph", "--output-folder", workspace.folder / "ir")
    file.unlink()
    pef = workspace.compile(workspace.folder / "ir/model/model.graph.mlir")
    assert_matches(pef.run(inputs).outputs, run_eager(model, inputs))


def ties(x):
    return jnp.round(x)


IN_JAX = {
    "functions": lambda x, n: (
        [f(x) for f in (jnp.sinh, jnp.arcsinh, jnp.exp2, jax.scipy.special.erfc, jnp.sign)],
        [f(x * 2.5) for f in (lax.round, jnp.round, jax.nn.softplus, jax.nn.sigmoid)],
        [jnp.log2(x), x**3, jnp.fmax(jnp.log(x), x), jnp.isfinite(jnp.log(x)), x % 0.3],
    ),
    "integers": lambda x, n: (
        [n // -3, n % 3, n * 2**30, n >> 1, lax.shift_right_logical(n, 2), abs(n), ~n],
        [n.astype(jnp.int8) * 100, n.astype(jnp.uint8) // 3, n.astype(jnp.uint8) > 100],
        [(x * 9).astype(jnp.int32), (n > 0).sum(0), (n > 0).any(1), n.astype(jnp.uint8) * x],
    ),
    "unsigned products": lambda x, n: lax.dot(
        n.astype(jnp.uint8), n.T.astype(jnp.uint8), preferred_element_type=jnp.int32
    ),
    "movement": lambda x, n: (
        [x[::-1, 1::2], jnp.concatenate([x, x[:2] * 2, x[:1]]), jnp.tile(x, (2, 1)), x.T],
        [jnp.pad(x, ((1, 2), (0, 3)), constant_values=7), lax.pad(x, 1.0, [(1, 0, 2), (-1, 0, 0)])],
        [jnp.roll(x, 2, 1), jnp.tril(x), jnp.stack([x, -x], 1)],
    ),
    "lookups": lambda x, n: (
        [x[n[0] % 5], jnp.take_along_axis(x, n % 6, 1), x[n[0] % 5, n[1] % 6], jnp.diag(x[:, :5])],
        lax.dynamic_slice(x, (n[0, 0], n[0, 1]), (2, 3)),
        lax.dynamic_update_slice(x, -x[:2], (n[0, 2], 0)),
    ),
    "reductions": lambda x, n: (
        [ties(x).argmax(0), ties(x).argmin(1), n.argmax(), x.prod(0), x.min(), n.max(1), x.std(1)],
        [
            jax.nn.logsumexp(x, 0),
            jnp.cumsum(x, 1),
            jnp.vdot(x, x * 2),
            jnp.einsum("ij,kj->ik", n, n),
        ],
    ),
    "starts that are no identities": lambda x, n: (
        lax.reduce(n - 20, np.int32(0), lax.max, (1,)),
        lax.reduce(n + 20, np.int32(-1), lax.min, (1,)),
        lax.reduce(x, np.float32(2), lax.mul, (0,)),
    ),
    "convolutions": lambda x, n: (
        lax.conv_general_dilated(
            x[None, None], x[None, None, :2, :3], (1, 2), "SAME", None, (2, 1)
        ),
        lax.conv_transpose(x[None, :, :, None], x[:2, :2, None, None], (2, 2), "VALID"),
        jnp.convolve(x[0], x[1, :3]),
    ),
}


@pytest.mark.parametrize("name", IN_JAX)
def test_what_jax_lowers(workspace, name):
    check_jax(workspace, IN_JAX[name], [torch.randn(5, 6), torch.randint(-9, 9, (5, 6)).int()])


@pytest.mark.parametrize("flags", ["", "-o0 --arch tiny", "--passes-after import=canonicalize,cse"])
def test_what_torch_mlir_lowers(workspace, flags):
    def model(x, n):
        image = x[None, None]
        return (
            *x.round().max(1),
            x.flip(1).softmax(0),
            x.gather(1, n),
            torch.where(x > 0, x, n).bfloat16() * 3,
            torch.cat([x, x[1:3]]).var(0),
            x.slice_scatter(x[:, :2], 1, 1, 5, 2),
            functional.interpolate(image, scale_factor=2, mode="bilinear"),
            functional.conv_transpose2d(image, image[..., :2, :3], stride=2),
            functional.pad(image, (2, 1, 0, 1), "reflect"),
        )

    inputs = [torch.randn(5, 6), torch.randint(6, (5, 6))]
    check_lowered(workspace, model, inputs, "linalg-on-tensors", *flags.split())


def test_a_negative_pad_and_a_roll_from_torch_mlir(workspace):
    def model(x):
        return functional.pad(x, (-1, 2, 1, -2), value=7), x.roll(2, 1)

    check_lowered(workspace, model, [torch.randn(5, 6)], "linalg-on-tensors")


def test_the_positions_of_a_pool_from_torch_mlir_are_the_first_of_equals(workspace):
    def model(x):
        return functional.max_pool2d(x, 3, 2, 1, return_indices=True)

    check_lowered(workspace, model, [torch.randn(2, 3, 7, 7).round()], "linalg-on-tensors")


def test_the_gradient_of_a_pool_from_jax(workspace):
    def loss(x):
        return (lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2), (1, 2, 2), "VALID") ** 2).sum()

    check_jax(workspace, jax.grad(loss), [torch.randn(3, 7, 7)])


def ties_and_nans(*shape):
    x = torch.randn(shape).round().clamp(max=1)
    return x.masked_fill(torch.rand(shape) < 0.2, torch.nan)


def test_tosa_may_ignore_nans(workspace):
    text = """func.func @main(%x: tensor<9x40xf32>) -> (tensor<9xi32>, tensor<9x1xf32>) {
      %at = tosa.argmax %x {axis = 1 : i32, nan_mode = IGNORE} : (tensor<9x40xf32>) -> tensor<9xi32>
      %most = tosa.reduce_max %x {axis = 1 : i32, nan_mode = IGNORE}
          : (tensor<9x40xf32>) -> tensor<9x1xf32>
      return %at, %most : tensor<9xi32>, tensor<9x1xf32>
    }"""
    x = ties_and_nans(9, 40)
    numbers = x.nan_to_num(-9)
    outputs = workspace.compile(saved(workspace, text)).run([x]).outputs
    assert_matches(outputs, [numbers.argmax(1).int(), numbers.amax(1, keepdim=True)])


@pytest.mark.parametrize(("predicate", "beats"), [("ogt", torch.gt), ("oge", torch.ge)])
@pytest.mark.parametrize("start", [-9.0, 1.0])
def test_a_tie_ends_as_the_order_of_the_steps_says(workspace, predicate, beats, start):
    text = f"""func.func @main(%keys: tensor<9x20x20xf32>, %labels: tensor<9x20x20xi32>)
        -> tensor<9xi32> {{
      %start = arith.constant dense<{start}> : tensor<9xf32>
      %none = arith.constant dense<99> : tensor<9xi32>
      %best:2 = linalg.reduce ins(%keys, %labels : tensor<9x20x20xf32>, tensor<9x20x20xi32>)
          outs(%start, %none : tensor<9xf32>, tensor<9xi32>) dimensions = [1, 2]
        (%key: f32, %label: i32, %most: f32, %chosen: i32) {{
          %wins = arith.cmpf {predicate}, %key, %most : f32
          %nextKey = arith.select %wins, %key, %most : f32
          %nextLabel = arith.select %wins, %label, %chosen : i32
          linalg.yield %nextKey, %nextLabel : f32, i32
        }}
      return %best#1 : tensor<9xi32>
    }}"""
    keys, labels = inputs = [ties_and_nans(9, 20, 20), torch.randint(90, (9, 20, 20)).int()]
    most, chosen = torch.full([9], start), torch.full([9], 99).int()
    for key, label in zip(keys.flatten(1).T, labels.flatten(1).T, strict=True):
        wins = beats(key, most)
        most, chosen = key.where(wins, most), label.where(wins, chosen)
    assert_matches(workspace.compile(saved(workspace, text)).run(inputs).outputs, [chosen])


def test_a_choice_may_begin_with_an_outer_constant(workspace):
    text = """func.func @main(%x: tensor<9x2xi1>) -> tensor<9xi1> {
      %true = arith.constant true
      %start = arith.constant dense<false> : tensor<9xi1>
      %any = linalg.reduce ins(%x : tensor<9x2xi1>) outs(%start : tensor<9xi1>) dimensions = [1]
        (%each: i1, %seen: i1) {
          %unseen = arith.xori %seen, %true : i1
          %isFirst = arith.andi %unseen, %each : i1
          %next = arith.select %isFirst, %each, %seen : i1
          linalg.yield %next : i1
        }
      return %any : tensor<9xi1>
    }"""
    x = torch.rand(9, 2) < 0.3
    assert_matches(workspace.compile(saved(workspace, text)).run([x]).outputs, [x.any(1)])


def test_a_branch_guards_a_lookup_along_a_diagonal(workspace):
    text = """func.func @main(%x: tensor<5x5xf32>) -> tensor<5xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %below = tensor.generate {
      ^bb0(%i: index):
        %isInside = arith.cmpi ugt, %i, %c0 : index
        %each = scf.if %isInside -> f32 {
          %j = arith.subi %i, %c1 : index
          %element = tensor.extract %x[%i, %j] : tensor<5x5xf32>
          scf.yield %element : f32
        } else {
          scf.yield %zero : f32
        }
        tensor.yield %each : f32
      } : tensor<5xf32>
      return %below : tensor<5xf32>
    }"""
    x = torch.randn(5, 5)
    outputs = workspace.compile(saved(workspace, text)).run([x]).outputs
    assert_matches(outputs, [functional.pad(x.diagonal(-1), (1, 0))])


BY_HAND = """
#a = affine_map<(i, j, k) -> (k, i)>
#b = affine_map<(i, j, k) -> (j, k)>
#c = affine_map<(i, j, k) -> (j, i)>
func.func private @twice(%x: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %sum = arith.addf %x, %x : tensor<3x4xf32>
  return %sum : tensor<3x4xf32>
}
func.func @main(%a: tensor<9x4xbf16>, %b: tensor<3x9xf32>, %c: tensor<3x4xf32>, %s: f32)
    -> (tensor<3x4xf32>, f32) {
  %start = call @twice(%c) : (tensor<3x4xf32>) -> tensor<3x4xf32>
  %rest = linalg.generic {indexing_maps = [#a, #b, #c],
                          iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<9x4xbf16>, tensor<3x9xf32>) outs(%start : tensor<3x4xf32>) {
  ^bb0(%x: bf16, %y: f32, %sum: f32):
    %wide = arith.extf %x : bf16 to f32
    %scaled = arith.mulf %y, %s : f32
    %product = arith.mulf %wide, %scaled : f32
    %next = arith.subf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<3x4xf32>
  %soft = linalg.softmax dimension(1) ins(%rest : tensor<3x4xf32>) outs(%c : tensor<3x4xf32>)
      -> tensor<3x4xf32>
  %one = arith.constant 1 : index
  %corner = tensor.extract %rest[%one, %one] : tensor<3x4xf32>
  %bent = math.tanh %corner : f32
  return %soft, %bent : tensor<3x4xf32>, f32
}"""


@pytest.mark.parametrize("form", ["text", "bytecode"])
def test_a_product_that_is_written_as_a_generic_is_a_contraction(workspace, form):
    file = saved(workspace, BY_HAND)
    if form == "bytecode":
        run_tool("sn-opt", file, "--emit-bytecode", "-o", file := file.with_suffix(".mlirbc"))
    a, b, c, s = inputs = [
        torch.randn(9, 4).bfloat16(),
        *map(torch.randn, [(3, 9), (3, 4), ()]),
    ]
    pef = workspace.compile(file)
    result, rest = pef.run(inputs), 2 * c - s * b @ a.float()
    assert [each["name"] for each in pef.summary["inputs"]] == ["arg0", "arg1", "arg2", "arg3"]
    assert_matches(result.outputs, [rest.softmax(1), rest[1, 1].tanh()])
    assert result.report["flops"] == 2 * 3 * 4 * 9
    (section,) = result.report["sections"]
    ((number,),) = (each["operators"] for each in section["stages"] if each["kind"] == "contract")
    operator = section["operators"][number]
    assert (operator["op_type"], operator["source"]) == ("contract", "model.mlir:12")


def test_checking_a_file_writes_none_of_its_weights(workspace):
    text = f"""func.func @main(%x: tensor<16xf32>) -> tensor<16xf32> {{
      %weight = arith.constant dense<{[float(n) for n in range(16)]}> : tensor<16xf32>
      %sum = arith.addf %x, %weight : tensor<16xf32>
      return %sum : tensor<16xf32>
    }}"""
    file, folder = saved(workspace, text), workspace.folder / "results"
    run_tool("sn-compile", file, "--check", "--compile-to=graph", "--output-folder", folder)
    assert not folder.exists()


def test_the_tools_know_a_model_by_its_extension_in_any_case(workspace):
    file = saved(workspace, BY_HAND).rename(workspace.folder / "model.MLIR")
    run_tool("sn-compile", file, "--check")
    assert "is not a configuration" in tool_error("sambatune", file)


def test_damaged_bytecode_is_refused(workspace):
    file = workspace.folder / "model.mlirbc"
    run_tool("sn-opt", saved(workspace, BY_HAND), "--emit-bytecode", "-o", file)
    file.write_bytes(file.read_bytes()[:300])
    assert "model.mlirbc" in workspace.compile_error(file)


def test_another_dialect_is_refused_with_the_way_to_lower_it(workspace):
    file = saved(workspace, jax.jit(jnp.tanh).lower(1.0).as_text())
    said = tool_error("sn-compile", file, "--check")
    assert "model.mlir:3" in said and "lower the model to linalg" in said


def test_what_the_lowering_leaves_is_named_at_its_python_line(workspace):
    with pytest.raises(Exception, match=r"stablehlo\.case has no form.*test_upstream_mlir\.py"):
        to_linalg(lambda x: lax.cond(x > 0, jnp.sin, jnp.cos, x), 1.0)
    file = saved(workspace, 'func.func @main() { "their.op"() : () -> () loc("m.py":7:1) return }')
    assert "m.py:7:1: 'their.op' is not known" in workspace.compile_error(file)
