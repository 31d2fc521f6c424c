"""Random programs of views, writes and graph breaks give eager mode's results under the back end.

`SN_SEEDS=FIRST:COUNT` runs other seeds.
"""

import os
import random

import pytest
import torch

import openrdu

FIRST, COUNT = map(int, os.environ.get("SN_SEEDS", "0:24").split(":"))
LINES = 12
VIEWS = [
    "{a}.t()",
    "{a}[1:]",
    "{a}[..., ::2]",
    "{a}[-1]",
    "{a}.diagonal()",
    "{a}.view(-1)",
    "{a}.reshape(2, -1)",
    "{a}.contiguous()",
    "{a}.chunk(2, -1)[1]",
    "{a}.unsqueeze(0)",
]
VALUES = [
    "{a} * {b}",
    "{a} - {b}.mean()",
    "{a}.tanh()",
    "{a} @ {b} / 4",
    "{a}.softmax(-1)",
    "{a}.clone()",
    "{a}.flip(0)",
    "{a}[:1].expand_as({a}) + 1",
]
# An operand is copied, since eager mode leaves open what a write reads of its own destination.
WRITES = ["{a}.add_(1)", "{a}.copy_({b} * 2)", "{a}[0] = {b}.sum()", "{a}.sub_({b}.sin())"]
BREAKS = ["torch._dynamo.graph_break()", "if {a}.sum() > 0: {b}.neg_()"]
LAYOUTS = [
    lambda x, y: (x[:4], y[:4]),
    lambda x, y: (x[:4].t(), y[1:]),
    lambda x, y: (x[:4], x[1:]),
    lambda x, y: (x[1:], x[2]),
    lambda x, y: (x[:4].clone(), y[:4].t().clone()),
]


def observe(function, layout, trains):
    """The results, which of them share memory, the arguments afterwards, and the gradients."""
    generator = torch.Generator().manual_seed(0)
    leaves = [torch.randn(5, 4, generator=generator).requires_grad_(trains) for _ in range(2)]
    bases = [leaf * 1 for leaf in leaves]
    results = function(*layout(*bases))
    seen = {"results": [each.detach().clone() for each in results]}
    if trains:
        loss = sum(each.cos().sum() for each in (*results, *bases))
        seen["gradients"] = torch.autograd.grad(loss, leaves)
    seen["strides"] = [
        [stride for size, stride in zip(each.shape, each.stride(), strict=True) if size > 1]
        for each in results
    ]
    for number, each in enumerate(results):
        each.detach().add_(number + 1)
    return seen | {"written": [each.detach() for each in (*results, *bases)]}


def define(lines, names):
    source = "\n    ".join(["def program(t0, t1):", *lines, f"return [{', '.join(names)}]"])
    scope = {"torch": torch}
    exec(source, scope)
    return scope["program"]


def draw_program(draw, layouts, trains):
    """Line by line, of those that eager mode takes."""
    lines, names = [], ["t0", "t1"]
    while len(lines) < LINES:
        kind = draw.choices([VIEWS, VALUES, WRITES, BREAKS], [3, 3, 3, 1])[0]
        line = draw.choice(kind).format(a=draw.choice(names), b=draw.choice(names))
        fresh = [f"t{len(names)}"] if kind in (VIEWS, VALUES) else []
        line = " = ".join([*fresh, line])
        try:
            for layout in layouts:
                observe(define([*lines, line], names + fresh), layout, trains)
        except (RuntimeError, IndexError):
            continue
        lines.append(line)
        names += fresh
    return lines, draw.sample(names, min(4, len(names)))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_random_program(seed):
    draw = random.Random(seed)
    trains, layouts = seed % 3 == 0, draw.sample(LAYOUTS, 2)
    lines, names = draw_program(draw, layouts, trains)
    print("\n".join(lines), names, [LAYOUTS.index(each) for each in layouts])
    torch.compiler.reset()
    program = define(lines, names)
    compiled = torch.compile(program, backend="openrdu", options={"arch": "tiny"})
    for layout in layouts:
        with openrdu.profile() as profile:
            actual = observe(compiled, layout, trains)
        torch.testing.assert_close(actual, observe(program, layout, trains), rtol=1e-4, atol=1e-4)
        assert profile.report["seconds"] > 0
