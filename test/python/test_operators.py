"""The catalogue against PyTorch. A family's cases share one model, since exporting is slow."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import _higher_order_ops as higher_order_ops
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torchvision import ops as vision

from harness import assert_matches, run_eager

INF, NAN = math.inf, math.nan
rand = torch.randn
ints = torch.tensor


def arithmetic():
    def model(a, b, i, j, flags):
        return [
            [a + b, torch.sub(a, b, alpha=3), 2 - a, a * b, a / b, -a, a.abs(), a.sign(), a.frac()],
            [a // b, a % b, a.fmod(b), torch.div(a, b, rounding_mode="trunc")],
            [i // j, i % j, i.fmod(j), torch.div(i, j, rounding_mode="trunc"), i / j, -i, i.sign()],
            [a**2, a**3, a.abs() ** 0.5, a**-1, a**-2, a.abs() ** b, 2**a, a**0, a.square()],
            [j**2, j**5, j ** j.abs(), 2 ** j.abs(), j.sign() ** j],
            [a.floor(), a.ceil(), a.trunc(), (a * 4).round() / 2, a.round(decimals=1), i.floor()],
            [a.clamp(-1, 1), a.clamp(min=b), a.clamp_max(0), j.clamp(-1.5), a.maximum(b), a.min(b)],
            [a.lerp(b, 0.7), a.lerp(b, a), a.addcmul(a, b, value=2), a.addcdiv(a, b, value=-1)],
            [i & j, i | 5, i ^ j, ~i, j << 3, i >> 2, ~flags, flags & flags.flip(0), flags ^ True],
            [i + 1, i * j, i.clamp(min=-(2**55) - 1), a.heaviside(b)],
        ]

    big = ints([2**58 + 3, -(2**56) - 5, 9, -9])
    return model, rand(3, 1, 4) * 3, rand(2, 4), big, ints([5, 4, -4, -2]), rand(4) > 0


def types():
    def model(x, i, flags):
        half, byte = x.bfloat16(), (i * 50).to(torch.uint8)
        return [
            [i * 0.25, flags + 2, flags + flags, flags * 1.5, i.int() * i[0], i.short() + byte],
            [half + x, half * x[0], half + x.half(), half * 3, half + i, i[0] + half, x.double()],
            [byte + byte, byte.to(torch.int8), byte + i.to(torch.int8), (x * 3).long(), x.bool()],
            [half == half.float(), torch.full_like(half, 0.3) == 0.3, x.type_as(i), x.to(half)],
            [flags.sum(), byte.sum(), i.int().cumsum(0), i.sqrt(), torch.where(flags, i, 0.5)],
            [byte == -6, byte > -57, i.int() < 2**31, byte == (i[3] + 245).to(torch.int8)],
            [x.angle(), (i - 2).angle(), torch.bartlett_window(6), torch.bartlett_window(5, False)],
            [half.new_ones(600).sum(), torch.cat([i, x]), x.new_empty(4).copy_(i)],
        ]

    return model, rand(4), ints([1, 2, 4, 5]), ints([True, False, True, True])


def documented_types():
    """The vendor's table of operators, each in the types that it lists and PyTorch computes."""

    def of_any_type(x, at):
        return [
            [x + x, x + 2, torch.cat([x, x]), x.cumsum(1), x.expand(2, -1, -1), x.flatten()],
            [x.index_select(1, at), x.logical_or(x.flip(0)), x.masked_fill(x.t() > 0, 1)],
        ]

    def of_numbers(x):
        return x[None].bmm(x[None]), x @ x, x.abs(), x.argmax(1), x.repeat(1, 2), x.topk(2).values

    def of_floats(x):
        return x.addmm(x, x), F.linear(x, x, x[0]), x / 4, x / x.abs(), F.dropout(x, 0.5, False)

    def model(x, at):
        floats = [x, x.bfloat16()]
        numbers = [*floats, x.short(), x.int(), x.long()]
        return [
            [of_any_type(each, at) for each in (*numbers, x > 0)],
            [list(map(of_numbers, numbers)), list(map(of_floats, floats)), ~(x > 0)],
            [F.gelu(floats[1] / 2), F.cross_entropy(floats[1] * 0, at)],
        ]

    return model, torch.randperm(9).view(3, 3) - 4.0, ints([2, 0, 2])


def functions():
    anywhere = "exp exp2 expm1 sigmoid erf erfc sin cos tan atan sinc sinh cosh tanh asinh deg2rad"
    within_one = "sqrt rsqrt reciprocal log log2 log10 log1p logit asin acos atanh rad2deg"

    def model(x, p):
        return [
            [getattr(x, name)() for name in anywhere.split()],
            [getattr(p, name)() for name in within_one.split()],
            [(1 / p).acosh(), (x * 1e30).asinh(), (x * 1e-6).sinh(), x.logit(0.1)],
            [x.atan2(p), p.copysign(x), (x * 1e30).hypot(p), x.logaddexp(p), x.relu().xlogy(p)],
            (2.0 ** torch.arange(40)).log2().long(),
        ]

    return model, rand(17) * 2, torch.rand(17) * 0.9 + 0.05


def activations():
    names = "relu relu6 leaky_relu elu celu selu gelu silu mish softplus logsigmoid glu softsign"
    hard = "hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink"

    def model(x, slopes):
        return [
            [getattr(F, name)(x) for name in f"{names} {hard}".split()],
            [
                F.gelu(x.clamp(-3, -2), approximate="tanh"),
                F.threshold(x, 1, -7),
                F.prelu(x, slopes),
            ],
            [F.elu(x, 0.3), F.celu(x, 2), F.softplus(x, 3, 4), F.softplus(x * 100)],
            [x.softmax(1), (x * 3000).softmax(-1), (x * 3000).log_softmax(0), F.softmin(x, 0)],
            [x[0, 0, 0].softmax(0), x.bfloat16().softmax(-1, dtype=torch.float32)],
        ]

    return model, rand(2, 3, 6) * 3, rand(3)


def special_values():
    def model(x):
        y = x.flip(1)
        return [
            [x == y, x != y, x < y, x <= 0, x > y, x >= 0, x.isclose(y, equal_nan=True)],
            [x.isnan(), x.isinf(), x.isfinite(), x.isposinf(), x.isneginf(), x.signbit()],
            [x.logical_and(y), x.logical_or(y), x.logical_xor(y), x.logical_not()],
            [x.relu(), x.clamp(-1, 1), x.maximum(y), x.fmax(y), x.fmin(y), x * 0, x.sigmoid()],
            [
                x.nan_to_num(),
                x.nan_to_num(1, 2, 3),
                x.masked_fill(x > 0, -INF),
                x.tril(),
                x.triu(1),
            ],
            [x.amax(1), x.min(1), x.argmax(1), x.cummax(1), x.nansum(1), x.logsumexp(1)],
            [x.sort(stable=True), x.median(1).values, x.softmax(1), x.logaddexp(x)],
        ]

    return model, ints([[3, NAN, -1, 0], [-INF, 2, INF, -0.5], [-INF] * 4, [4, 7, 7, 4]])


def empty_and_scalar():
    def model(nothing, s, x):
        return [
            [nothing + s, nothing.sum(0), nothing.prod(), nothing.mean(0), nothing.bool().all(0)],
            [nothing @ x, nothing.t() @ nothing, nothing.softmax(1), nothing.view(3, 0, 7)],
            [torch.cat([x.new_zeros(0), x, x[:, :0]], 1), x[2:1], x[nothing.long()[:, 0]]],
            [F.pad(nothing, (0, 0, 1, 1), value=2), nothing.cumsum(0), nothing.sort(1)],
            [
                s.sum(0),
                s.max(0),
                s.argmax(),
                s.cumsum(0),
                s.flatten(),
                s.t(),
                s.sort(),
                s.repeat(2),
            ],
            [s.expand(2, 2), s.squeeze(0), s.gather(0, ints(0)), torch.stack([s, x[1, 1]])],
        ]

    return model, rand(0, 3), rand(()), rand(3, 2)


def reductions():
    def model(x):
        far = x + 1000
        return [
            [
                x.sum(),
                x.sum((0, -1), keepdim=True),
                x.prod(1),
                x.mean(),
                x.mean((2, 1)),
                x[0].trace(),
            ],
            [x.max(), x.amin((0, 2)), x.max(1, keepdim=True), x.aminmax(dim=0), x.argmin()],
            [x.argmax(keepdim=True), x.round().argmax(2), x.long().min(2), x.round().cummin(1)],
            [(x > 1).any(1), (x > -1).all((0, 1)), (x > 9).any(), x.round().count_nonzero(1)],
            [far.var((1, 2)), x.std(False), torch.var_mean(x, 0, correction=2), torch.std_mean(x)],
            [
                x.norm(),
                x.norm(1, 1),
                x.norm(INF, 2),
                x.norm(3, (0, 1)),
                torch.linalg.norm(x, dim=1),
            ],
            [torch.cumulative_trapezoid(x, dx=2, dim=1), torch.cumulative_trapezoid(x, x[0, 0])],
            [x.round().norm(0), x.logsumexp((0, 2)), x.cumsum(1), x.cumprod(-1), F.normalize(x)],
        ]

    return model, rand(3, 4, 5)


def sorting():
    def model(x, edges):
        edges = edges.sort().values
        return [
            [x.sort(0), x.argsort(descending=True), x.round().sort(stable=True, descending=True)],
            [x.topk(3), x.topk(2, 0, largest=False), x.kthvalue(2), x.median(), x.median(0)],
            [
                torch.bucketize(x, edges),
                torch.bucketize(edges, edges, right=True),
                x.histc(5, -1, 1),
            ],
            [torch.searchsorted(x.sort().values, x, side="right", out_int32=True)],
            torch.isin(x.long(), ints([1, -1])),
        ]

    return model, rand(4, 7), rand(5)


def views():
    def model(x):
        return [
            [x.view(-1, 6), x.mT.reshape(8, -1), x.flatten(1), x.unflatten(2, (-1, 2)), x.ravel()],
            [x[:, :1].squeeze(), x[:1, :1].squeeze((1, 2)), x[:, None].expand(5, -1, 2, -1, -1)],
            [x.permute(2, 0, 1), x.swapaxes(0, 2), x[0].T, x.movedim((0, 1), (2, 0)), x.detach()],
            [
                x[-1],
                x[:, 1:50:2],
                x[..., -9:-1],
                x.narrow(2, -3, 2),
                x.unbind(1),
                x.unfold(2, 3, 2),
            ],
            [x.split(4, 2), x.split([1, 3], 1), x.chunk(3, 1), x.tensor_split(4, 2)],
            [x.tensor_split([2, 5], 2), x.diagonal(1, 1, 2), x.diagonal(-1, 2, 0), x.diagonal(9)],
            [x.as_strided((3, 2, 4), (5, 0, 2), 3), x.slice_scatter(-x[..., :3], 2, 1, step=2)],
            [x.select_scatter(-x[:, 0], 1, 2), x[0].diagonal_scatter(x[1, :, 0])],
        ]

    return model, rand(2, 4, 6)


def copies():
    def model(x):
        row = x[0, 0]
        return [
            [torch.cat([x, -x[:, :1], x], 1), torch.stack([x, -x], -1), torch.vstack([row, x[1]])],
            [torch.hstack([row, row]), x.repeat(2, 1, 2, 3), x.tile(2), x.repeat_interleave(3, 1)],
            [x.flip(0, 2), x.roll((1, -7), (1, 2)), x.roll(5), x.rot90(3, (1, 2)), row.diag(-1)],
            [x.diag_embed(1, 0, 2), x.diff(2, 1, prepend=x), torch.broadcast_tensors(x, row)],
            [
                pad_sequence([x[0, :1], x[1]]),
                pad_sequence([row.long(), ints([7])], True, -1, "left"),
            ],
            [torch.meshgrid(row, x[0, :, 0], indexing=order) for order in ("ij", "xy")],
            [F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2)],
            [F.pad(x, (2, -1, 0, 3), mode) for mode in ("reflect", "replicate", "circular")],
            F.pad(x, (-2, 1, 3, -1, 1, 0), value=4),
        ]

    return model, rand(8, 4, 6)


def factories():
    def model(x):
        return [
            [torch.zeros(2, 3), torch.ones(2, dtype=torch.bool), torch.full((2,), 2**60 + 1)],
            [x.new_full((2,), 3), torch.ones_like(x, dtype=torch.int32), x.clone().fill_(x[0])],
            [torch.arange(4), torch.arange(9, -4, -3), torch.arange(-1, 1, 0.1), torch.eye(2, 3)],
            [torch.linspace(-3, 8, 12), torch.linspace(2, 3, 1), torch.logspace(0, 2, 5)],
            [
                torch.linspace(0, 9, 4, dtype=torch.long),
                torch.tensor([[1.5, 2]]),
                x.clone().zero_(),
            ],
        ]

    return model, rand(3)


def products():
    equations = {"bij,bjk->bik": "ab", "...ij,jk": "am", "bij,bjk,lk->lb": "abm", "bij->jb": "a"}

    def model(a, b, m, v):
        named = {"a": a, "b": b, "m": m}
        whole, matrix = (a * 1e6).long(), (m * 1e6).long()
        return [
            [a @ b, a @ m, a @ v, v @ b, v @ v, a[:, None] @ b, a[0].mm(m), m.mv(v), v.dot(v)],
            [
                F.linear(a, m, v),
                F.linear(v, m),
                F.linear(a, v),
                F.bilinear(a[0], b.mT[0, :3], a.mT.repeat(1, 1, 2)[..., :4]),
            ],
            [v.addmm(a[0], m, beta=2, alpha=-1), (v * NAN).addmm(m, m, beta=0), v.addmv(m, v)],
            [v.baddbmm(a, b), v.addbmm(a, b), v.outer(v), a.inner(m), torch.linalg.vecdot(a, v)],
            [torch.tensordot(a, b, ([0, 2], [0, 1])), torch.linalg.cross(a, b[:, :3], dim=1)],
            [torch.einsum(text, *map(named.get, names)) for text, names in equations.items()],
            [
                torch.einsum("ii", m),
                torch.einsum("bii,i->bi", b, v),
                torch.einsum("ij,ij", m[:1], m),
            ],
            [whole @ matrix, F.linear(whole, matrix), F.bilinear(whole, whole, b.sign().long())],
        ]

    return model, rand(2, 3, 4), rand(2, 4, 4), rand(4, 4), rand(4)


def solvers():
    def model(a, b):
        linalg = torch.linalg
        a = a + 4 * torch.eye(4).roll(1, 0)
        singular = a * ints([1, 0, 1, 1])
        return [
            [linalg.inv(a), linalg.solve(a, b), linalg.solve(a, b[:, 0]), linalg.det(a)],
            [linalg.solve(a, b.t(), left=False), linalg.slogdet(a), linalg.slogdet(singular)],
            linalg.solve_triangular(a, b, upper=False, unitriangular=True),
            b.clone().fill_diagonal_(7, wrap=True),
        ]

    return model, rand(3, 4, 4), rand(4, 2)


def experts():
    def model(rows, matrices, ends):
        few = torch._grouped_mm(rows[:2], matrices, ends.clamp(max=2))
        return torch._grouped_mm(rows, matrices, ends), few

    return model, rand(7, 8).bfloat16(), rand(4, 8, 8).bfloat16(), ints([1, 1, 5, 7]).int()


def attention():
    attend = F.scaled_dot_product_attention

    def model(q, k, v, bias):
        allowed = (bias > 0) & (torch.arange(3) != 1)[:, None]
        shared = k[:, :2], v[:, :2]
        return [
            [attend(q, k, v), attend(q, k, v, bias, scale=2), attend(q, k, v, is_causal=True)],
            [attend(q, k, v, allowed), attend(q, k, v, bias[0].masked_fill(~allowed[0], -INF))],
            [attend(q, *shared, mask, enable_gqa=True) for mask in (None, bias, bias[:1], bias[0])],
            [attend(q, k[:, :1], v[:, :1]), attend(q[0], k[0], v[0])],
        ]

    return model, rand(2, 4, 3, 8), rand(2, 4, 5, 8), rand(2, 4, 5, 6), rand(4, 3, 5)


def convolutions():
    def model(x, w, b):
        columns = F.unfold(x, (2, 3), (2, 1), 1, (1, 2))
        return [
            [
                F.conv2d(x, w.repeat(1, 2, 1, 1), b),
                F.conv2d(x[0], w, None, (1, 2), (2, 0), (2, 1), 2),
            ],
            [F.conv2d(x, w[:, :1], b, 2, 1, groups=4), F.conv2d(x, w, b, padding="same", groups=2)],
            [F.conv1d(x[..., 0], w[..., 0], b, 3, 2, groups=2), F.conv3d(x[None], w[..., None])],
            [F.conv_transpose2d(x, w, b, (3, 2), (0, 2), (2, 1), 2, (1, 2))],
            [F.conv_transpose1d(x[0, ..., 0], w[..., 0], stride=2)],
            [columns, F.fold(columns, (7, 6), (2, 3), (2, 1), 1, (1, 2))],
        ]

    return model, rand(2, 4, 7, 6), rand(4, 2, 2, 3), rand(4)


def pooling():
    def model(x):
        peaks, places = F.max_pool2d(x, 2, return_indices=True)
        return [
            [
                F.max_pool2d(x - 9, (2, 3), 2, 1, (2, 1), ceil_mode=True),
                F.max_pool1d(x[0], 3, 2, 1),
            ],
            [
                F.max_pool3d(x, 2, ceil_mode=True, return_indices=True),
                F.max_unpool2d(peaks, places, 2),
            ],
            [F.max_pool2d(x.round(), 3, 1, 1, return_indices=True), F.lp_pool2d(x, 2, 2)],
            [
                F.avg_pool2d(x, 4, 3, 1, up, padded)
                for up in (True, False)
                for padded in (True, False)
            ],
            [F.avg_pool1d(x[0], 2, 2, 1, True), F.avg_pool3d(x, 2, divisor_override=3)],
            [F.adaptive_avg_pool2d(x, size) for size in (1, (7, 2), (4, 3), (9, 5))],
            [F.adaptive_avg_pool1d(x[0], 3), F.adaptive_avg_pool3d(x, 2)],
            F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
        ]

    return model, rand(2, 3, 7, 8)


def resizing():
    resize = F.interpolate

    def model(x, grid):
        smooth = ("bilinear", "bicubic")
        return [
            [
                resize(x, (9, 4), mode=mode)
                for mode in ("nearest", "nearest-exact", "area", *smooth)
            ],
            [resize(x, scale_factor=(2, 1.7), mode=mode) for mode in ("nearest", *smooth)],
            # These scales leave one size as it is, and double the other.
            [resize(x, scale_factor=(1.19, 2.13), mode=m) for m in ("nearest", "nearest-exact")],
            [resize(x, scale_factor=(1.19, 2.13), mode=m, antialias=True) for m in smooth],
            [resize(x, scale_factor=(1.19, 2.13), mode=m) for m in smooth],
            [resize(x, scale_factor=(1.19, 20)), resize(x[0], scale_factor=2.13)],
            [resize(x, (1, 11), mode=mode, align_corners=True) for mode in smooth],
            [resize(x, (8, 3), mode=mode, antialias=True) for mode in smooth],
            [resize(x[0], 10, mode="linear"), resize(x[None], (2, 6, 9), mode="trilinear")],
            [
                F.grid_sample(x, grid, "bilinear", edge, False)
                for edge in ("zeros", "border", "reflection")
            ],
            [F.grid_sample(x, grid, "nearest", edge, True) for edge in ("zeros", "reflection")],
        ]

    return model, rand(2, 3, 5, 7), rand(2, 3, 4, 2)


def detection():
    def model(x, regions, w, b, offsets, mask):
        return [
            [vision.roi_align(x, regions, (2, 3), 0.5, 2, aligned) for aligned in (False, True)],
            vision.deform_conv2d(x, offsets, w, b, stride=(2, 1), padding=(1, 0), mask=mask),
            vision.deform_conv2d(x, offsets[:, :12, :, :2], w, dilation=2),
        ]

    regions = ints([[1, -4, 1, 9, 8], [0, 3, 2, 18, 15], [1, 3, 3, 3.5, 4]])
    deformation = rand(2, 24, 3, 4), rand(2, 12, 3, 4)
    return model, rand(2, 4, 5, 6), regions, rand(6, 2, 2, 3), rand(6), *deformation


def norms():
    def model(x, w, b):
        return [
            [
                F.layer_norm(x + 200, (5, 4)),
                F.layer_norm(x, (4,), w, b, 0.1),
                F.rms_norm(x, (4,), w),
            ],
            [F.group_norm(x, 2, w, b), F.group_norm(x, 1), F.instance_norm(x, weight=w, bias=b)],
            [F.batch_norm(x, b, w.abs(), w, b), F.batch_norm(x, None, None, w, training=True)],
            [
                F.local_response_norm(x, 3, 1),
                F.cosine_similarity(x, w, -1),
                torch.cdist(x, x[0], 1),
            ],
            [F.pairwise_distance(x, w), torch._weight_norm(x, w[:, None, None], 1)],
        ]

    return model, rand(3, 4, 5, 4), rand(4), rand(4)


def indexing():
    def model(x, i, j):
        along = j.expand(2, 3, 2)
        offsets = ints([0, 2, 2])
        return [
            [x[i], x[:, i], x[i[:2], :, j], x[:, i[:, None], j], x[..., j[0]], x.take(i * 9)],
            [x.index_select(1, j), x.gather(2, along), x.take_along_dim(j[None, :, None], 1)],
            [F.embedding(along, x[0]), F.one_hot(j, 5), x.masked_scatter(x[0] > 0, -x)],
            [x.index_put((j, j), x[0, 0]), x.index_put((i,), x[0], accumulate=True)],
            [x.index_copy(1, j, -x[:, :2]), x.index_add(2, i % 4, x[..., :3], alpha=2)],
            [x.index_fill(0, i, 7), x.scatter(2, along, -x), x.scatter(2, along, 3)],
            [x.scatter_add(1, along, x)],
            [
                x.scatter_reduce(1, along, x, how, include_self=own)
                for how in ("prod", "mean", "amax", "amin")
                for own in (True, False)
            ],
            [F.embedding_bag(i % 5, x[0], offsets, mode=mode) for mode in ("sum", "mean", "max")],
            [
                F.embedding_bag(
                    along[0], x[0], mode="sum", per_sample_weights=x[1, :3, :2], padding_idx=0
                )
            ],
        ]

    return model, rand(4, 5, 6), ints([-1, 3, -4]), ints([2, 0])


def losses():
    def model(x, y, labels, w):
        p = y.softmax(1)
        distances = (F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.huber_loss, F.soft_margin_loss)
        return [
            [loss(x, y) for loss in distances],
            [F.smooth_l1_loss(x, y, reduction="none", beta=2), F.kl_div(x, p, reduction="sum")],
            [F.binary_cross_entropy(x.sigmoid(), p, p), F.binary_cross_entropy_with_logits(x, p)],
            [F.binary_cross_entropy_with_logits(x * 50, p, p, pos_weight=w[:2])],
            [
                F.cross_entropy(x, labels, w, reduction=how, label_smoothing=0.2)
                for how in ("none", "mean", "sum")
            ],
            [
                F.cross_entropy(x, p, w, label_smoothing=0.2),
                F.cross_entropy(x[0, :, 0], labels[0, 0]),
            ],
            [
                F.nll_loss(x[..., 0], labels[:, 0], ignore_index=1),
                F.cross_entropy(x, labels * 0 - 100),
            ],
        ]

    return model, rand(3, 4, 2), rand(3, 4, 2), ints([[3, -100], [1, 0], [2, 2]]), torch.rand(4)


def special_functions():
    def model(x, p):
        special = torch.special
        return [
            [x.lgamma(), (p * 1e6).lgamma(), x.digamma(), (p * 2 - 1).erfinv(), special.entr(p)],
            [(x.abs() + 4).erfc().log(), special.erfcx(x.abs() * 9), special.log_ndtr(x * 9)],
            [special.ndtr(x), special.ndtri(p**9), x.logcumsumexp(0), x.logaddexp2(p)],
        ]

    return model, rand(17) * 2, torch.rand(17)


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", rand(4, 6, dtype=torch.cfloat).t()[1:4])

    def forward(self, x, y):
        z = torch.view_as_complex(x)
        w = torch.polar(y.abs(), y)
        modes = torch.zeros(3, 4, dtype=torch.cfloat)
        modes[:, 1:3] = torch.einsum("ij,kj->ik", z, w[:2])
        modes.real.add_(1)
        results = [z * self.turns, z * y, 2j * z + 1, z / w, z.exp(), z @ w.mT, z.conj() * w, modes]
        results += [torch.cat([z, w], -1), z.sum(-1), z[:, None].expand(3, 2, 4), z.unfold(1, 2, 1)]
        results += [F.pad(z, (1, 0), value=2), torch.where(y > 0, z, 0), y.to(torch.cfloat)]
        return [torch.view_as_real(each) for each in results], z.abs(), z.angle(), z.imag


def complex_numbers():
    return Rotary(), rand(3, 4, 2), rand(3, 4)


def fourier():
    def model(x):
        fft = torch.fft
        half = fft.rfft2(x, norm="ortho")
        short = torch.stft(x.flatten(1), 8, 3, 6, torch.hann_window(6), return_complex=True)
        spectra = [half, fft.fft(x, 9, 1), fft.ifftn(half), fft.fftshift(half, 1), short]
        return [
            [torch.view_as_real(each) for each in spectra],
            [fft.irfft2(half, (5, 7)), fft.irfft(half, norm="forward"), fft.fftfreq(6, 0.5)],
            [torch.hamming_window(5, False), torch.blackman_window(4)],
            torch.istft(short * 1j, 8, 3, 6, torch.hann_window(6)),
        ]

    return model, rand(2, 5, 6)


def core_forms():
    """What only a decomposed graph has, backward passes included."""
    aten = torch.ops.aten
    wanted = [True] * 3

    def model(x, w, labels):
        g, gain = x.flip(0), w[:, 0, 0, 0]
        pool = [3, 3], [2, 2], [1, 1]
        peaks, places = aten.max_pool2d_with_indices(x, *pool, [1, 1], True)
        layer = aten.native_layer_norm(x, [4], gain, gain, 1e-5)
        group = aten.native_group_norm(x, gain, gain, 2, 4, 20, 2, 1e-5)
        conv = [2, 1], [1, 0], [1, 2]
        narrow = aten.convolution(x, w, None, *conv, False, [0, 0], 2)
        wide = aten.convolution(x, w, None, *conv, True, [1, 1], 2)
        spectrum = aten._fft_r2c(x, [1, 3], 1, True)
        return [
            aten.convolution_backward(narrow, x, w, [4], *conv, False, [0, 0], 2, wanted),
            aten.convolution_backward(wide, x, w, [4], *conv, True, [1, 1], 2, wanted),
            aten.max_pool2d_with_indices_backward(peaks, x, *pool, [1, 1], True, places),
            aten.avg_pool2d_backward(peaks, x, *pool, True, False, None),
            aten._adaptive_avg_pool2d_backward(peaks, x),
            aten.native_layer_norm_backward(g, x, [4], *layer[1:], gain, gain, wanted),
            aten.native_group_norm_backward(g, x, *group[1:], gain, 2, 4, 20, 2, wanted),
            aten.embedding_dense_backward(x[0, 0], labels, 6, 1, True),
            aten._embedding_bag(x[0, 0], labels, ints([0, 2]), False, 1)[0],
            aten._native_batch_norm_legit(x, gain, None, True, 0.1, 1e-5),
            aten._native_batch_norm_legit_functional(x, None, gain, gain, gain**2, True, 0.1, 1e-5),
            [aten._pdist_forward(x[0, 0], 3), x.clone().resize_(3, 7)],
            aten._fft_c2r(aten._fft_c2c(spectrum, [0], 2, False), [1, 3], 0, 4),
        ]

    return model, rand(2, 4, 5, 4), rand(4, 2, 3, 2), ints([3, 1, 3, 0, 4])


def control_flow():
    def model(x, at):
        def lookup(table, row):
            return table.index_select(0, row)

        def first(table, row):
            return table[:1] * 2

        def step(total, row):
            return total * 0.5 + row, total.sin()

        scale = x.max().item()
        return [
            [torch.cond(at.sum() < limit, lookup, first, (x, at + 7 - limit)) for limit in (0, 7)],
            [higher_order_ops.scan(step, x[0].clone(), x), higher_order_ops.map(torch.cos, x)],
            x * (2 / (scale + 1) - scale**2),
        ]

    return model, rand(3, 4), ints([2])


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.sequences = nn.ModuleList(
            [
                nn.LSTM(4, 5, 2, bidirectional=True, proj_size=3),
                nn.GRU(4, 3, batch_first=True),
                nn.RNN(4, 3, bias=False),
                nn.RNN(4, 3, nonlinearity="relu"),
                nn.TransformerEncoderLayer(4, 2, 6),
            ]
        )
        self.cells = nn.ModuleList([nn.LSTMCell(4, 3), nn.GRUCell(4, 3), nn.RNNCell(4, 3)])

    def forward(self, x):
        return [layer(x) for layer in self.sequences], [cell(x[0]) for cell in self.cells]


def layers():
    return Layers().eval(), rand(3, 2, 4)


FAMILIES = [
    activations,
    arithmetic,
    attention,
    convolutions,
    complex_numbers,
    control_flow,
    copies,
    core_forms,
    detection,
    documented_types,
    empty_and_scalar,
    experts,
    factories,
    fourier,
    functions,
    indexing,
    layers,
    losses,
    norms,
    pooling,
    products,
    reductions,
    resizing,
    solvers,
    sorting,
    special_functions,
    special_values,
    types,
    views,
]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_family_matches_pytorch(family, workspace):
    model, *inputs = family()
    workspace.check(model, inputs)


def test_an_operator_rounds_once(workspace):
    def model(x, w, b):
        return F.linear(x, w, b), F.layer_norm(x, (64,), w[0], w[1]), F.silu(x), x.softmax(1)

    inputs = [rand(8, 64).bfloat16(), rand(32, 64).bfloat16(), rand(32).bfloat16()]
    outputs = workspace.compile(workspace.export(model, inputs)).run(inputs).outputs
    for actual, exact in zip(outputs, run_eager(model, [x.float() for x in inputs]), strict=True):
        # Another order of the FP32 sums flips a rounding now and then; a second rounding, often.
        assert (actual != exact.bfloat16()).float().mean() < 0.01


def test_a_sample_outside_the_image_is_zero_beside_an_infinite_border(workspace):
    image = torch.full((1, 1, 2, 2), torch.inf)
    outside = torch.full((1, 2, 2, 2), 3.5)
    workspace.check(vision.deform_conv2d, [image, outside, rand(1, 1, 1, 1)])


def test_a_functional_batch_norm_hands_back_its_statistics_in_evaluation(workspace):
    def model(x, mean, variance):
        norm = torch.ops.aten._native_batch_norm_legit_functional
        output, _, _, *statistics = norm(x, None, None, mean, variance, False, 0.1, 1e-5)
        return output, statistics

    workspace.check(model, [rand(4, 3), rand(3), rand(3).abs() + 1])


def test_exact_results_stay_exact(workspace):
    def model(powers, masked, byte, half):
        modes = ("lower", "higher", "nearest", "midpoint", "linear")
        return [
            [powers.log10(), powers.float().log10()],
            [torch.linspace(0, end, 100, dtype=torch.long) for end in (10**6, 2**40 + 3)],
            torch.logspace(0, 12, 13, dtype=torch.long),
            [masked.quantile(0.25, 1, interpolation=mode) for mode in modes],
            [masked.median(), masked.sqrt().median(), masked.sqrt().nanmedian()],
            [byte % -3, byte // -3, byte.fmod(byte[1].long() - 4), byte.int() % 2**31],
            [half % 0.1, half.fmod(0.3), torch.trapezoid(byte.long(), powers[:4])],
        ]

    powers = ints([10**n for n in range(19)]).double()
    masked = ints([[-INF, 0, 1, 4], [-INF, -INF, -INF, INF]])
    byte, half = ints([0, 1, 200, 255]).byte(), ints([6, 256, 1000]).bfloat16()
    workspace.check(model, [powers, masked, byte, half], tolerance=0)


def test_python_numbers_keep_their_digits_and_their_say_in_types(workspace):
    def model(whole, x, half, pairs):
        large, real, narrow = whole[0].item(), x[0].item(), half[0].item()
        z = torch.view_as_complex(pairs)
        return [
            [x * ((real + 1e9) - 1e9), pairs * (real / 3), pairs * (large / 7)],
            [whole * narrow, whole * (real / 3), half[1] * real, whole.int()[1] * large],
            [torch.view_as_real(each) for each in (z / 0.1, z * 0.1j, z + (0.1 + 0.3j))],
        ]

    whole, x = ints([2**24 + 1, 3]), ints([1.25, -2])
    workspace.check(model, [whole, x, x.bfloat16(), rand(3, 2).double()], tolerance=1e-12)


def test_scalars_are_narrowed_where_pytorch_does_so(workspace):
    def model(byte, wide, half):
        low, high, one = wide
        return [
            [byte.maximum(low), byte.minimum(high), byte.fmax(low), byte.fmin(high)],
            [byte.clamp(one, high), byte.clamp_min(low), byte.clamp(max=high.item())],
            [byte**one, byte << one, byte >> one, low >> byte, byte << 257],
            [half**1.7, 1.7**half, half.histc(2, 0, 0.1)],
            [F.hardshrink(half, 0.1), F.softshrink(half, 0.1)],
        ]

    byte, half = ints([0, 1, 200, 255]).byte(), ints([0.1, 6, 29]).bfloat16()
    workspace.check(model, [byte, ints([-3, 300, 257]), half], tolerance=0)


def test_values_that_do_not_count_leave_the_result_finite(workspace):
    def model(x, exponents, infinite):
        ones, image = torch.ones(2, 2), infinite[None, None]
        grid = ints([[[[9.0, 0], [0, -9], [9, 9]]]])
        modes = ("bilinear", "nearest", "bicubic")
        return [
            [x.ldexp(exponents), x.double().ldexp(exponents * 4)],
            torch.addmm(ones, infinite, ones, beta=2, alpha=0),
            torch.addmv(ones[0], infinite, ones[0], alpha=0),
            torch.addbmm(ones, infinite[None], ones[None], alpha=0),
            [F.grid_sample(image, grid, mode, align_corners=False) for mode in modes],
        ]

    x, exponents = ints([1e-30, 0, 1e30, 3e38, INF, 3]), ints([200, 999, -200, -250, -999, 5])
    workspace.check(model, [x, exponents, torch.full((2, 2), INF)], tolerance=0)


def test_weights_from_positions_keep_the_digits_of_doubles(workspace):
    def model(x, g, boxes):
        return (
            torch.ops.aten._adaptive_avg_pool2d_backward(g, x),
            vision.roi_align(x, boxes, 3, 1.0, 3),
        )

    inputs = [rand(1, 2, 5, 7), rand(1, 2, 2, 3), ints([[0, 0.5, 1, 5.5, 3.5]])]
    # A weight that passed through FP32 is off by 1e-8.
    workspace.check(model, [each.double() for each in inputs], tolerance=1e-12)


def test_random_operators_have_the_right_distributions(workspace):
    def model(x):
        dropped = F.dropout(x, 0.25), F.dropout(x, 0.25), F.dropout2d(x, 0.5)
        return dropped, torch.rand_like(x), torch.randn_like(x), torch.randint(-2, 5, x.shape)

    inputs = [torch.ones(10, 40, 5, 5)]
    pef = workspace.compile(workspace.export(model, inputs))
    first, second, channels, uniform, normal, whole = pef.run(inputs).outputs
    assert_matches([first.unique()], [ints([0, 4 / 3])])
    assert torch.equal(channels.amax((2, 3)), channels.amin((2, 3)))
    assert whole.unique().tolist() == list(range(-2, 5))
    later = pef.run(inputs, "-n", 2).outputs[0]
    # Five standard errors of 10,000 draws.
    for draws, mean in [
        (first, 1),
        (first * second, 1),
        (first * later, 1),
        (uniform, 0.5),
        (normal, 0),
        (normal**2 / 2, 0.5),
    ]:
        assert draws.mean().item() == pytest.approx(mean, abs=0.05)


def test_samplers_have_the_right_distributions(workspace):
    def model(x, weights):
        around = torch.normal(x + 2, 0.5), x.clone().exponential_(4), F.alpha_dropout(x, 0.2, True)
        chosen = weights.multinomial(10000, True), weights.expand(10000, 3).multinomial(2)
        return around, chosen, torch.randperm(50), F.rrelu(-x.abs() / x.abs(), 0.2, 0.6, True)

    inputs = [rand(10000), ints([1.0, 0, 3])]
    outputs = workspace.compile(workspace.export(model, inputs)).run(inputs).outputs
    normal, waits, dropped, repeated, distinct, order, slopes = outputs
    assert order.tolist() != sorted(order.tolist()) == list(range(50))
    assert distinct.sort().values.unique(dim=0).tolist() == [[0, 2]]
    for draws, mean, deviation in [
        (normal - inputs[0], 2, 0.5),
        (waits * 4, 1, 1),
        (dropped, 0, 1),
        (repeated, 1.5, 0.75**0.5),
        (distinct[:, 0], 1.5, 0.75**0.5),
        (slopes * 10, -4, 4 / 12**0.5),
    ]:
        assert draws.float().mean().item() == pytest.approx(mean, abs=0.06)
        assert draws.float().std().item() == pytest.approx(deviation, abs=0.06)


@pytest.mark.parametrize(
    ("lookup", "index"),
    [(lambda x, i: x[i], -77), (lambda x, i: x[i], 77), (lambda x, i: F.embedding(i, x), -3)],
)
def test_an_index_out_of_range_is_shown_as_given(lookup, index, workspace):
    table = rand(5, 2)
    pef = workspace.compile(workspace.export(lookup, [table, ints([0, 1])]))
    assert str(index) in pef.run_error([table, ints([0, index])])
