"""The gradient of every primitive and scalar operation equals PyTorch's.

The cases of a group share one model, since exporting costs more than running. Each has parameters
of its own, and a first step of SGD leaves their gradients in its momentum buffers.
"""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision import ops as vision

from harness import assert_matches, gradients_in


def normal(*shape):
    return lambda: torch.randn(shape)


def between(low, high, *shape):
    return lambda: torch.empty(shape or (5, 7)).uniform_(low, high)


def tied(*shape):
    """Few distinct values, with zeros among them."""
    return lambda: torch.randint(-2, 3, shape or (5, 7)).float()


def extreme():
    return torch.tensor([-200.0, -90.0, -20.0, 0.0, 20.0, 90.0, 200.0])


ANY, UNIT, POSITIVE = normal(5, 7), between(-0.9, 0.9), between(0.5, 2)
IMAGE = normal(2, 4, 9, 8)


def rows():
    return torch.tensor([3, 0, 3, 1, 3, 0])


def columns():
    return torch.arange(20).reshape(5, 4) ** 2 % 7


def scattered(reduction):
    return lambda x, y: x.scatter_reduce(1, columns(), y, reduction)


def without_gradient(x):
    with torch.no_grad():
        scale = x.abs().amax()
    return x * scale


def changed_behind_autograd(x):
    y, z = x * 2, x * 3
    stale = z.detach()
    y.detach().sign_()
    with torch.no_grad():
        z[1:].clamp_(-1, 1)
    return y * z + stale


def chosen_by_data(x):
    return torch.cond(x.sum() < 1e9, torch.sin, torch.sqrt, (x,))


def filtered(x, w):
    return torch.fft.irfft(torch.fft.rfft(x) * torch.view_as_complex(w), 7)


def recurrent_relu(x, w):
    return torch.rnn_relu(x, x[:1] * 0, [w, w], False, 1, 0.0, False, False, False)[0]


def unit_rows():
    return torch.eye(4)


SMOOTH = "neg exp expm1 sin cos tan asin acos atan tanh erf sigmoid sinh square"
BINARY = "add sub mul div atan2 maximum minimum copysign"

GROUPS = {
    "map": {
        **{name: (getattr(torch, name), UNIT) for name in SMOOTH.split()},
        **{name: (getattr(torch, name), POSITIVE) for name in ("sqrt", "rsqrt", "log", "log1p")},
        **{name: (getattr(torch, name), ANY, between(0.5, 2, 7)) for name in BINARY.split()},
        "pow": (torch.pow, POSITIVE, ANY),
        "pow_of_zero": (lambda x: x**2 + x**3 + x**4.0 + x**1, tied()),
        "fmod": (torch.fmod, between(-5, 5), POSITIVE),
        "steps": (lambda x: x * (x.floor() + x.ceil() + x.trunc() + x.round()), between(-5, 5)),
        "where": (lambda x, y: torch.where(x > y, x * 2, y), ANY, ANY),
        "cast": (lambda x: x.double() * 2, ANY),
        "gelu": (lambda x: F.gelu(x) + F.gelu(x, approximate="tanh"), ANY),
        "used_twice": (lambda x: x * x + x, ANY),
    },
    "kinks": {
        **{
            name: (getattr(F, name), tied())
            for name in ("relu", "relu6", "hardtanh", "leaky_relu", "elu", "logsigmoid")
        },
        **{
            f"{name}_far_out": (getattr(F, name), extreme)
            for name in ("sigmoid", "silu", "elu", "softplus", "mish", "logsigmoid", "tanh", "gelu")
        },
        "hardswish": (lambda x: F.hardswish(x * 3) + F.hardsigmoid(x * 3), tied()),
        "softshrink": (lambda x: F.softshrink(x, 1.0), tied()),
        "abs": (torch.abs, tied()),
        "clamp": (lambda x: x.clamp(-1, 1), tied()),
        "clamp_min": (lambda x: x.clamp_min(0), tied()),
        "clamp_to_tensor": (torch.clamp_min, tied(), tied()),
        "fmax": (torch.fmax, tied(), tied()),
        "maximum": (torch.maximum, tied(), tied()),
        "norm_of_zero": (lambda x: (x * 0).norm(dim=1) + x.norm(dim=1), ANY),
        "detach": (lambda x: x * x.detach(), ANY),
        "no_grad": (without_gradient, ANY),
        "straight_through": (changed_behind_autograd, ANY),
    },
    "special_points": {
        **{name: (getattr(torch, name), tied()) for name in ("sinh", "asinh")},
        "log2": (lambda x: (x + 3).log2(), tied()),
        "xlogy": (lambda x, y: x.xlogy(y) + torch.special.xlog1py(x, y), tied(), POSITIVE),
        "logit": (lambda x: (x / 4 + 0.5).logit(eps=0.25), tied()),
        "pdist": (torch.ops.aten._pdist_forward, ANY),
        "log10": (lambda x: (x * 9 + 19).log10(), tied()),
        "atan2": (lambda x: x.atan2(x.flip(0)), unit_rows),
        "phase": (lambda x: torch.complex(x, x.flip(0)).angle(), unit_rows),
        "floor_of_ratio": (lambda x: x + x.div(x.flip(0), rounding_mode="floor"), unit_rows),
        "ndtr": (lambda x: torch.special.ndtr(x + torch.eye(5, 7).log()), ANY),
        "median": (lambda x: x.median() * x + x.nanmedian(), tied()),
        "singular": (torch.det, lambda: torch.tensor([[1.0, 2, 0], [2, 4, 0], [0, 0, 1]])),
        "negative_norm": (lambda x: x.norm(-1, 0) + x.norm(-2, 0) + x.norm(-0.5, 0), tied()),
        "item": (lambda x: x * x.max().item(), ANY),
        "drawn": (lambda x, y: x + torch.normal(x, y), ANY, POSITIVE),
        "rnn_cell": (lambda x, w: torch.rnn_relu_cell(x, x * 0, w, w), tied(9, 3), tied(3, 3)),
        "rnn": (recurrent_relu, tied(2, 9, 3), tied(3, 3)),
        "ranking": (lambda x, y: F.margin_ranking_loss(x, y, torch.ones(5, 7)), tied(), tied()),
        "hinge": (lambda x: F.hinge_embedding_loss(x, -torch.ones(5, 7)), tied()),
        "multi_margin": (lambda x: F.multi_margin_loss(x, torch.arange(5)), tied()),
        "triplet": (lambda x, y: F.triplet_margin_loss(x, y, -y, 2.0, 1, 0), *[tied(40, 3)] * 2),
        "cosine": (lambda x: F.cosine_embedding_loss(x, x.flip(0), -torch.ones(4)), unit_rows),
    },
    "reduce_scan_sort": {
        "sum": (lambda x: x.sum((0, 2)), IMAGE),
        "mean": (lambda x: x.mean(), ANY),
        "prod": (lambda x: x.prod(0), tied()),
        "prod_of_all": (lambda x: x.prod(), between(0.8, 1.2)),
        "amax": (lambda x: x.amax(1), tied()),
        "min_of_all": (lambda x: x.min(), tied()),
        "max_with_index": (lambda x: x.max(1).values, tied()),
        "std": (lambda x: x.std(1), ANY),
        "logsumexp": (lambda x: x.logsumexp(0), ANY),
        "softmax": (lambda x: x.softmax(1), between(-30, 30)),
        "masked_softmax": (lambda x: x.softmax(1), lambda: ANY() + torch.ones(5, 7).tril().log()),
        "cumsum": (lambda x: x.cumsum(1), ANY),
        "cumprod": (lambda x: x.cumprod(1), tied()),
        "cummax": (lambda x: x.cummax(1).values, tied()),
        "sort": (lambda x: x.sort(1, descending=True).values, ANY),
        "topk": (lambda x: x.topk(2, dim=0).values, ANY),
    },
    "views": {
        "reshape": (lambda x: x.reshape(7, 5), ANY),
        "transpose": (lambda x: x.permute(2, 0, 3, 1), IMAGE),
        "broadcast": (lambda x: x.expand(3, 5, 4), normal(5, 1)),
        "slice": (lambda x: x[1:4, 2::3], ANY),
        "flip": (lambda x: x.flip(0), ANY),
        "diagonal": (lambda x: x.diagonal(1), ANY),
        "split": (lambda x: x.split(3, 1)[0] * x.split(3, 1)[1], ANY),
        "pad": (lambda x: F.pad(x, (2, -1, 0, 3), value=2.0), ANY),
        "reflect": (lambda x: F.pad(x, (2, 3, 1, 0), "reflect"), IMAGE),
        "concat": (lambda x, y: torch.cat([x, y, x[:, :0], x], 1), ANY, normal(5, 2)),
        "window": (lambda x: x.unfold(1, 3, 2), ANY),
        "disjoint_windows": (lambda x: x.unfold(1, 3, 3), ANY),
        "unwindow": (lambda x: F.fold(x, (7, 8), 2, stride=3, dilation=2), normal(1, 8, 4)),
    },
    "gather_scatter": {
        "gather": (lambda x: x.gather(1, columns()), ANY),
        "index": (lambda x: x[rows(), rows() + 1], ANY),
        "embedding": (lambda x: F.embedding(rows(), x, padding_idx=0), ANY),
        "by_frequency": (lambda x: F.embedding(rows(), x, scale_grad_by_freq=True), ANY),
        "tied_embedding": (lambda x: F.embedding(rows(), x) @ x.T, ANY),
        "replace": (lambda x, y: x.index_copy(0, rows()[:2], y), ANY, normal(2, 7)),
        "add": (scattered("sum"), ANY, normal(5, 4)),
        "multiply": (scattered("prod"), tied(), tied(5, 4)),
        "maximum": (scattered("amax"), tied(), tied(5, 4)),
    },
    "layers": {
        "matmul": (torch.matmul, normal(2, 1, 5, 7), normal(3, 7, 4)),
        "outer": (torch.outer, normal(5), normal(3)),
        "linear": (F.linear, normal(2, 5, 7), normal(4, 7), normal(4)),
        "convolution": (
            lambda x, w, b: F.conv2d(x, w, b, stride=2, padding=2, dilation=(2, 1), groups=2),
            *(IMAGE, normal(6, 2, 3, 2), normal(6)),
        ),
        "transposed": (lambda x, w: F.conv_transpose2d(x, w, stride=2), IMAGE, normal(4, 2, 3, 3)),
        "max_pool": (lambda x: F.max_pool2d(x, 3, 2, 1), tied(2, 3, 9, 8)),
        "average_pool": (lambda x: F.avg_pool2d(x, 2, ceil_mode=True), IMAGE),
        "layer_norm": (lambda x, w, b: F.layer_norm(x, [7], w, b), ANY, normal(7), normal(7)),
        "batch_norm": (lambda x, w: F.batch_norm(x, None, None, w, None, True), IMAGE, normal(4)),
        "attention": (
            lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
            *[IMAGE] * 3,
        ),
        "cross_entropy": (lambda x: F.cross_entropy(x, rows()[:5], ignore_index=0), ANY),
        # Training starts from offsets of zero, which put each tap on a pixel.
        "deformed": (
            vision.deform_conv2d,
            normal(1, 2, 4, 3),
            tied(1, 8, 3, 2),
            normal(3, 2, 2, 2),
        ),
        "regions": (
            lambda x: vision.roi_align(
                x, torch.arange(5.0) * (1 + x.mean()[None, None] / 9), 2, 1.5, 2
            ),
            IMAGE,
        ),
        "cond": (chosen_by_data, ANY),
        "fourier": (filtered, ANY, normal(4, 2)),
    },
}


class Cases(nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.functions = [function for function, *_ in cases.values()]
        self.operands = nn.ModuleDict(
            {
                f"of_{name}": nn.ParameterList(make() for make in makers)
                for name, (_, *makers) in cases.items()
            }
        )

    def forward(self):
        loss = 0
        for function, operands in zip(self.functions, self.operands.values(), strict=True):
            result = function(*operands).flatten()
            # Each element has a weight of its own, so a gradient that is misplaced shows.
            loss = loss + (result * (torch.arange(len(result)) % 11 - 4.5)).sum()
        return loss


@pytest.mark.parametrize("group", GROUPS)
def test_gradients_match_pytorch(group, workspace):
    model = Cases(GROUPS[group])
    pef = workspace.compile(workspace.export(model, ()), "--optimizer", "sgd")
    gradients = gradients_in(pef.final_state(()))
    model().backward()

    failures = []
    for name, parameter in model.named_parameters():
        # PyTorch gives zeros where the compiler finds that no gradient passes.
        gradient = gradients.get(name, torch.zeros_like(parameter))
        try:
            assert_matches([gradient], [parameter.grad])
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)
