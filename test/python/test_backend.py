"""`torch.compile(backend="openrdu")` against eager mode."""

import copy
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import openrdu


@pytest.fixture(autouse=True)
def _forget_graphs():
    torch.compiler.reset()


def on_rdu(function, **options):
    return torch.compile(function, backend="openrdu", **options)


def assert_as_eager(scenario, function, steps=1, **options):
    """`scenario` makes its own tensors, calls the function, and returns all that it can see."""
    torch.manual_seed(1)
    expected = scenario(copy.deepcopy(function))
    torch.manual_seed(1)
    with openrdu.profile() as profile:
        actual = scenario(on_rdu(copy.deepcopy(function), **options))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, check_stride=True)
    assert len(profile.report["host_seconds"]) >= steps
    return profile


def with_gradients(*shapes):
    """A scenario that gives a module's results and all gradients, on inputs of these shapes."""

    def scenario(function):
        inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
        result = function(*inputs)
        result = result[0] if isinstance(result, tuple) else result
        (result * torch.randn(result.shape)).sum().backward()
        weights = function.parameters() if isinstance(function, nn.Module) else ()
        gradients = [each.grad for each in (*inputs, *weights)]
        return result, [each if each is None else each.contiguous() for each in gradients]

    return scenario


def network():
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 4))


def test_weights_sizes_and_statistics_are_current():
    def scenario(model):
        results = []
        for rows in (4, 4, 6, 7, 4):
            results.append(model(torch.randn(rows, 8)))
            for weight in model.parameters():
                weight.data *= 1.5
        return results, list(model.buffers())

    assert_as_eager(scenario, network(), steps=5, options={"arch": "tiny"})


def test_results_share_memory_as_in_eager_mode():
    def views(x):
        y = x * 2
        return y, y[1:], y.t(), x[0], (x + 1)[:, ::2], (x - 1)[0].expand(2, 4)

    def scenario(function):
        x = torch.randn(3, 4)
        results = function(x)
        results[1].add_(1)
        results[3].zero_()
        return x, results

    assert_as_eager(scenario, views)


def test_a_part_of_a_result_is_all_that_leaves_the_chip():
    with openrdu.profile() as profile:
        on_rdu(lambda x: x.exp()[-1])(torch.ones(1000, 16))
    assert profile.report["output_bytes"] == 16 * 4


def test_arguments_may_overlap_otherwise_than_at_first():
    def step(table, row):
        table.add_(10)
        return row * 2

    def scenario(function):
        table, other = torch.randn(3, 4), torch.randn(3, 4)
        rows = other[1], table[1], table[2], other[0], table[1]
        return [function(table, row) for row in rows], table

    assert_as_eager(scenario, step, steps=5)
    torch.compiler.reset()
    assert_as_eager(lambda f: [f(t := torch.randn(3, 4), t[1]), f(t, t[0]), f(t, +t[0])], step)


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x.transpose(0, 3),
        lambda x: x[:, 1:, ::2],
        lambda x: torch.complex(x, -x).conj(),
    ],
    ids=["channels_last", "transposed", "gaps", "conjugate"],
)
def test_inputs_of_any_layout_are_read_and_written(layout):
    def step(x):
        result = x * x[:1].expand_as(x)
        x[0] *= 2
        return result

    assert_as_eager(lambda f: (f(x := layout(torch.randn(2, 3, 4, 5))), x), step)


def test_a_cache_is_written_in_place():
    def append(cache, position, row):
        cache.index_copy_(0, position, row)

    cache = torch.zeros(4096, 64)
    with openrdu.profile() as profile:
        on_rdu(append)(cache, torch.tensor([7]), torch.ones(1, 64))
    assert cache.sum() == cache[7].sum() == 64
    assert profile.report["offchip_bytes"] < cache.nbytes / 100


def test_writes_through_data_and_to_a_tensor_with_a_gradient():
    def step(x, y):
        x.data.add_(1)
        y[0] = x[0] * 3
        return x * y

    def scenario(function):
        x, source = torch.randn(3, requires_grad=True), torch.randn(3, requires_grad=True)
        result = function(x, y := source * 2)
        (result.sum() + y.square().sum()).backward()
        return result, x, y, x.grad, source.grad

    assert_as_eager(scenario, step, steps=2)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x.round()

    @staticmethod
    def backward(_context, gradient):
        return -gradient


def hooked(x):
    y = x.sin()
    y.register_hook(lambda gradient: gradient * 3)
    return y.exp()


def through_a_transposed_view(x):
    y = (x * 2).t() + 1
    y[1:, 0] *= x[0, 1:]
    return y


def written_after_a_frozen_layer(x):
    y = x * 1
    z = F.linear(y, torch.ones(4, 4))
    y += z
    return y


LAYERS = {
    "custom": (lambda x: Reverse.apply(x * 3).exp(), (3, 4)),
    "hook": (hooked, (3, 4)),
    "view": (through_a_transposed_view, (3, 4)),
    "frozen": (written_after_a_frozen_layer, (3, 4)),
    "twice": (lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), (1, 2, 5, 4)),
    "checkpoint": (lambda x: checkpoint(lambda y: (y @ y).tanh(), x, use_reentrant=False), (4, 4)),
    "cond": (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), (3, 4)),
    "func": (lambda x: torch.vmap(torch.func.grad(lambda y: y.softmax(0)[0]))(x * 2), (3, 4)),
    "convolutions": (
        nn.Sequential(
            nn.Conv2d(2, 4, 3),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.AdaptiveMaxPool2d(2),
        ),
        (2, 2, 8, 8),
    ),
    "lstm": (nn.LSTM(3, 4, 2, bidirectional=True), (5, 2, 3)),
    "encoder": (nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0), (5, 2, 8)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_gradients(name):
    function, shape = LAYERS[name]
    profile = assert_as_eager(with_gradients(shape), function, steps=2)
    assert {section["type"] for section in profile.report["sections"]} == {"fwd", "bckwd"}


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.left, self.right = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        shared = self.body(x)
        return self.left(shared).t(), (self.right(shared) * 0).sqrt(), shared.exp()


def test_a_result_that_the_loss_does_not_use_gives_no_gradient():
    def scenario(model):
        seen = []
        for used in ([0], [2], [0, 2], [0]):
            model.zero_grad()
            results = model(torch.randn(3, 4))
            sum(results[at].sum() for at in used).backward(retain_graph=used == [0, 2])
            seen.append([weight.grad for weight in model.parameters()])
        return seen

    assert assert_as_eager(scenario, TwoHeads(), steps=8).compiles == 4


def test_a_function_with_one_unused_result_gets_zeros_for_it():
    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(_context, x):
            return x * 2, x * 3

        @staticmethod
        def backward(_context, first, second):
            return first / (second + 2)

    def both(x):
        first, second = Pair.apply(x)
        return first, (second * 0).sqrt()

    assert_as_eager(with_gradients((3,)), both, steps=2)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_paths_of_attention(norm_first):
    class Both(nn.TransformerEncoderLayer):
        def forward(self, x, **masks):
            y = super().forward(x, **masks)
            return y, self.self_attn(y, y, y, masks.get("src_key_padding_mask"))

    def scenario(layer):
        x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
        causal = torch.ones(5, 5).triu(1).bool()
        results = layer(x), layer(x, src_key_padding_mask=padding), layer(x, src_mask=causal)
        return results, layer(x, src_key_padding_mask=padding, src_mask=causal)

    layer = Both(8, 2, 16, activation="gelu", batch_first=True, norm_first=norm_first).eval()
    with torch.no_grad():
        assert_as_eager(scenario, layer, steps=4)


@pytest.mark.parametrize("foreach", [False, True])
def test_a_compiled_update(foreach):
    def update(optimizer):
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 0.1, foreach=foreach)
        optimizer.step()

    def scenario(function):
        weights = [torch.randn(3, requires_grad=True) for _ in range(2)]
        optimizer = torch.optim.AdamW(weights, lr=0.1, amsgrad=True, foreach=foreach)
        for _ in range(2):
            for weight in weights:
                weight.grad = torch.randn(3)
            function(optimizer)
        return weights

    assert_as_eager(scenario, update, steps=4)


def test_a_profile_says_that_it_lacks_what_a_graph_break_leaves():
    with pytest.warns(UserWarning, match="left to the host"), openrdu.profile():
        on_rdu(lambda x: x.nonzero() + 1)(torch.ones(3))


def test_a_sparse_gradient_is_refused_with_the_cure():
    with pytest.raises(openrdu.Error, match="sparse=False"):
        on_rdu(nn.Embedding(5, 3, sparse=True))(torch.tensor([1])).sum().backward()


def test_layers_keep_their_names_modules_and_lines():
    model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.GELU())
    profile = assert_as_eager(with_gradients((3, 4)), model)
    for kind in ("fwd", "bckwd"):
        sections = [each for each in profile.report["sections"] if each["type"] == kind]
        operators = {(op["op_type"], op["module"]) for each in sections for op in each["operators"]}
        assert {("linear", "0"), ("layer_norm", "1"), ("gelu", "2")} <= operators


@pytest.mark.parametrize(
    "flags", [{}, {"graphamp_preset": "mp4"}, {"n_chips": 2, "tensor_parallel": "weight"}]
)
def test_the_prediction_is_that_of_the_exported_model(flags):
    model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256))
    x = torch.randn(16, 256)
    exported = openrdu.compile(model, x, **flags)
    with torch.no_grad(), openrdu.profile() as profile:
        assert torch.equal(on_rdu(model, options=flags)(x), exported(x))
    assert profile.report["seconds"] == pytest.approx(2 * exported.report["seconds"])


def test_overrides_name_the_models_modules_and_operators():
    model = nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 4))
    options = {"graphamp_preset": "mp4", "precision_override": ["0=fp32", ":gelu=fp32", "2=fp32"]}
    assert_as_eager(with_gradients((3, 4)), model, options=options)
    with pytest.raises(openrdu.Error, match="has no 'relu'"):
        on_rdu(model, options={"precision_override": ":relu=fp32"})(torch.ones(4))


def test_a_failed_check_stops_the_call():
    @on_rdu
    def checked(x):
        torch._assert_async((x >= 0).all(), "x is negative")
        return x.sqrt()

    assert checked(torch.ones(3)).sum() == 3
    with pytest.raises(openrdu.Error, match="x is negative"):
        checked(-torch.ones(3))


@pytest.mark.parametrize("invert", [torch.linalg.inv, lambda x: torch.linalg.tensorinv(x, 1)])
def test_an_operator_with_a_check_of_its_own_has_gradients(invert):
    weight = torch.nn.Parameter(torch.eye(3) + torch.rand(3, 3) / 4)
    found, expected = on_rdu(invert)(weight), invert(weight)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), weight) for y in (found, expected)))
    with pytest.raises(openrdu.Error, match="singular"):
        on_rdu(invert)(torch.zeros(3, 3))


def test_inference_mode():
    def step(table, row):
        return F.linear(table.mul_(2), table) + row.sum()

    with torch.inference_mode():
        assert_as_eager(lambda f: [f(t := torch.randn(3, 3), +t[0]), f(t, t[1]), t], step, steps=2)


def test_autocast():
    def run(model):
        x = torch.ones(2, 8, requires_grad=True)
        with torch.autocast("cpu", torch.bfloat16):
            result = model(x)
        result.float().sum().backward()
        return result, x.grad

    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 3))
    # Each side rounds to 8 bits a few times, in its own order.
    torch.testing.assert_close(run(on_rdu(model)), run(model), rtol=0.03, atol=0.03)


def test_random_numbers_follow_the_seed_and_are_independent():
    @on_rdu
    def draw(x):
        first = torch.rand_like(x)
        torch._dynamo.graph_break()
        return first, torch.rand_like(x)

    def draws(seed):
        torch.manual_seed(seed)
        return torch.stack([each for _ in range(3) for each in draw(torch.zeros(4096))])

    assert torch.equal(draws(1), draws(1))
    correlations = torch.cat([draws(1), draws(2)]).corrcoef() - torch.eye(12)
    # Five standard deviations.
    assert correlations.abs().max() < 5 / 64


@pytest.mark.parametrize("compiles_checkpoint", [True, False])
def test_a_checkpoint_drops_the_same_elements_again(compiles_checkpoint):
    def drop(x):
        return F.dropout(x, 0.5).square()

    x = torch.ones(256, requires_grad=True)
    if compiles_checkpoint:
        result = on_rdu(lambda x: checkpoint(drop, x, use_reentrant=False))(x)
    else:
        result = checkpoint(on_rdu(drop), x, use_reentrant=False)
    result.sum().backward()
    assert 0 < result.count_nonzero() < 256
    assert torch.equal(x.grad, 2 * result)


def test_floats_keep_their_digits_and_need_no_new_program():
    def scenario(function):
        return [function(torch.ones(3), 1.7e9 + late) for late in range(1, 7)]

    profile = assert_as_eager(scenario, lambda x, now: x * (now - 1.7e9), steps=6)
    assert profile.compiles <= 2


def test_numbers_from_tensors():
    def step(x):
        largest = x.max().item()
        return x / largest, largest * 2

    assert_as_eager(lambda f: f(torch.randn(4)), step, fullgraph=True)
    with pytest.raises(openrdu.Error, match="shape depends on the values"):
        on_rdu(lambda x: x[x > 0], fullgraph=True)(torch.randn(4))


def test_new_sizes_write_no_weights(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    saved, save = [], torch.export.save

    def measured_save(program, path, **options):
        save(program, path, **options)
        saved.append(Path(path).stat().st_size)

    monkeypatch.setattr(torch.export, "save", measured_save)
    model = nn.Linear(1024, 1024)
    sizes = (*range(2, 13), 3)
    with torch.no_grad():
        profile = assert_as_eager(lambda f: [f(torch.randn(rows, 1024)) for rows in sizes], model)
    assert profile.compiles == len(saved) == 11
    written = sum(saved) + sum(path.stat().st_size for path in tmp_path.rglob("*.pef"))
    assert written < model.weight.nbytes / 4


def test_mode_is_accepted_with_a_word():
    with pytest.warns(UserWarning, match="mode='max-autotune' has no effect"):
        assert_as_eager(lambda f: f(torch.randn(3)), lambda x: x + 1, mode="max-autotune")


def test_threads_get_their_own_results():
    models = [nn.Linear(64, 64).requires_grad_(False) for _ in range(4)]

    def is_right(model):
        compiled, x = on_rdu(model), torch.randn(128, 64)
        return all(torch.allclose(compiled(x), model(x), atol=1e-4) for _ in range(50))

    assert is_right(models[0])
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, models))
