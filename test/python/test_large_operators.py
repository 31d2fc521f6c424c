"""The programs that operators get at large sizes, and the host's own blocks, against PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import assert_matches, gradients_in, run_eager

rand = torch.randn


def awkward(*shape, nans=True):
    """Many ties, both zeros and the extremes, among floats of every exponent."""
    special = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, 1e-45, 3.4e38, math.nan if nans else 2]
    ties = torch.tensor(special)[torch.randint(len(special), shape)]
    return torch.where(torch.rand(shape) < 0.2, ties, rand(shape) * 2 ** (rand(shape) * 60))


def test_selections_are_those_of_a_stable_sort(workspace):
    def ends(x, pick):
        return [
            [pick(x, 1, 9, True), pick(x, 1, 5, False), pick(x.t(), 0, 1, True)],
            [pick(x[:, :100], 1, 12, False), pick(x.clamp(-1, 1).nan_to_num().long(), 1, 3, False)],
        ]

    def middles(x, kth):
        return [kth(x, 1, 1), kth(x, 1, 700), kth(x.t(), 0, 1500), kth(x, 1, 1531)]

    def model(x):
        tops = ends(x, lambda y, dim, count, largest: y.topk(count, dim, largest))
        return tops, middles(x, lambda y, dim, k: y.kthvalue(k, dim))

    def sorted_part(y, dim, count, descending):
        return [
            each.narrow(dim, 0, count)
            for each in y.sort(stable=True, dim=dim, descending=descending)
        ]

    def reference(x):
        def kth(y, dim, k):
            return [each.select(dim, k - 1) for each in y.sort(stable=True, dim=dim)]

        return ends(x, sorted_part), middles(x, kth)

    rows = [awkward(1531), awkward(1531, nans=False), rand(1531), torch.full((1531,), math.nan)]
    rows[3][[700, 1530]] = math.inf
    inputs = [torch.stack(rows)]
    outputs = workspace.compile(workspace.export(model, inputs)).run(inputs).outputs
    assert_matches(outputs, run_eager(reference, inputs), tolerance=0)


def test_sorts_medians_and_searches_are_exact(workspace):
    def model(x, edges, order):
        values, positions = x.sort(stable=True, descending=True)
        rising, sought = edges.sort().values, x[:, :90]
        return [
            [values, positions, 1 / values, x.median(1), x.nanmedian(1), x[1].median()],
            torch.searchsorted(rising, sought),
            torch.searchsorted(edges, sought, right=True, sorter=order),
            torch.bucketize(sought, rising[1], out_int32=True),
        ]

    x = torch.stack([awkward(1100), awkward(1100, nans=False)])
    edges = x[:, 50:150].clone()
    workspace.check(model, [x, edges, edges.argsort()], tolerance=0)


@pytest.mark.parametrize("shape", [(3, 1100), (70, 37)])
def test_values_sort_without_their_positions(workspace, shape):
    def model(x):
        sorts = [x.sort(descending=flag).values for flag in (False, True)]
        tops = [x.topk(5, largest=flag).values for flag in (False, True)]
        return sorts, tops, x.nanmedian(1).values, x.bfloat16().sort(0).values

    x = awkward(*shape)
    x[0], x[1] = math.nan, awkward(shape[1], nans=False)
    workspace.check(model, [x], tolerance=0)


def test_quantiles_of_long_rows_are_selected(workspace):
    def model(x, levels):
        return (
            x.quantile(0.3, 1),
            x.nanquantile(levels, 1, keepdim=True),
            x[0].quantile(levels, interpolation="higher"),
        )

    x = torch.randn(3, 700)
    x[1, 5::7], x[2] = math.nan, x[2].round()
    workspace.check(model, [x, torch.tensor([0.0, 0.55, 1.0])])


def test_distances_between_many_rows(workspace):
    def model(a, b):
        exact = torch.cdist(a, a + 1e-3, compute_mode="donot_use_mm_for_euclid_dist")
        return torch.cdist(a, b), exact.diagonal(dim1=1, dim2=2), torch.cdist(a, b, p=1)

    workspace.check(model, [rand(2, 40, 16), rand(30, 16)])


def test_scans_of_any_length(workspace):
    def model(x, i):
        return x.cumsum(1), x.t().cummax(0), i.cumsum(0), i[:, :4500].cumsum(1)

    workspace.check(model, [rand(3, 9001), torch.randint(-9, 9, (9, 5000))])


@pytest.mark.parametrize("arch", ["tiny", "sn30"])
def test_transforms_of_any_length(workspace, arch):
    def model(x):
        fft = torch.fft
        # Two and three radices, a prime, and a multiple of one; cut and padded.
        spectra = [fft.rfft(x, length) for length in (400, 4096, 257, 3 * 131, 375)]
        spectra += [fft.ifft(spectra[0], 263, norm="ortho"), fft.fft(x.t(), dim=0), fft.fft(x, 1)]
        signals = [fft.irfft(spectra[1]), fft.irfft(spectra[2], 257), fft.irfft(spectra[0], 333)]
        signals += [fft.irfft(spectra[4], 375), fft.irfft(x, 1998)]
        return [torch.view_as_real(each) for each in spectra], signals

    workspace.check(model, [rand(3, 1000)], "--arch", arch, tolerance=2e-6)


def test_their_gradients(workspace):
    functions = [
        lambda x: x.topk(4).values,
        lambda x: x.median(1).values,
        lambda x: x.repeat(1, 4).cumsum(1) / 100,
        lambda x: torch.view_as_real(torch.fft.rfft(x)),
        lambda x: torch.view_as_real(torch.fft.fft(x, 139)),
        lambda x: torch.fft.irfft(x, 1500),
        lambda x: torch.cdist(x[0].view(40, 30), x[1].view(40, 30)),
    ]

    class Cases(nn.Module):
        def __init__(self):
            super().__init__()
            self.operands = nn.ParameterList(rand(2, 1200) for _ in functions)

        def forward(self):
            results = [call(x).flatten() for call, x in zip(functions, self.operands, strict=True)]
            return sum((each * (torch.arange(len(each)) % 11 - 4.5)).sum() for each in results)

    model = Cases()
    pef = workspace.compile(workspace.export(model, ()), "--optimizer", "sgd")
    gradients = gradients_in(pef.final_state(()))
    model().backward()
    for name, parameter in model.named_parameters():
        assert_matches([gradients[name]], [parameter.grad])


@pytest.mark.parametrize(
    "flags", [["--arch", "tiny"], [], ["--n-chips", 2, "--tensor-parallel", "weight"]], ids=str
)
def test_the_hosts_tiles_give_the_same_bits_on_any_threads(workspace, flags):
    def model(x, taps, spreading, q, table, at):
        depthwise = F.conv2d(x, taps, padding=1, groups=24).relu()
        rows = F.embedding(at, table) * 2
        return [
            [F.max_pool2d(depthwise, 3, 2, 1), F.conv_transpose2d(x, spreading, None, 2, 1)],
            [F.pad(x, (2, 3, 1, 1), "reflect"), F.interpolate(x, (70, 75), mode="bilinear")],
            [F.scaled_dot_product_attention(q, q, q), (q @ q.mT).exp().sum(-2)],
            [
                table.index_add(0, at.flip(0), rows),
                F.embedding_bag(at, table, torch.arange(20) * 9),
            ],
        ]

    inputs = [rand(3, 24, 45, 50), rand(24, 1, 3, 3), rand(24, 5, 4, 4), rand(1, 3, 530, 16) / 4]
    inputs += [rand(50, 40), torch.randint(50, (9000,))]
    pef = workspace.compile(workspace.export(model, inputs), *flags)
    alone = pef.run(inputs, "--threads", 1).outputs
    assert_matches(alone, run_eager(model, inputs))
    assert_matches(pef.run(inputs, "--threads", 3).outputs, alone, tolerance=0)
