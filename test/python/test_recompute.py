"""Recomputed layers give the same gradients from less memory."""

import copy
import re

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import openrdu
from harness import assert_matches

WIDTH, DEPTH = 16, 8
TRAINING = ("--arch", "tiny", "--optimizer", "sgd")


class Block(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.norm = nn.BatchNorm1d(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        return x + self.down(self.dropout(self.up(self.norm(x)).tanh()))


class Stack(nn.Module):
    def __init__(self, dropout=0.0, call=lambda block, x: block(x)):
        super().__init__()
        torch.manual_seed(0)
        self.call, self.blocks = call, nn.ModuleList(Block(dropout) for _ in range(DEPTH))

    def forward(self, x):
        for block in self.blocks:
            x = self.call(block, x)
        return x.square().mean()


class OneBlock(Block):
    """Has no numbered modules."""

    def forward(self, x):
        for _ in range(DEPTH):
            x = x + self.down(self.up(x).tanh()) / 4
        return x.square().mean()


def train(model, x, **flags):
    """The loss and the state after one step, and the step's flops."""
    torch.manual_seed(0)
    step = openrdu.compile(model, x, optimizer="sgd", arch="tiny", **flags)
    step.program.set_hyperparameter("lr", 1)
    with openrdu.profile() as profile:
        loss = step(x)
    return [loss, *map(step.state_dict().get, model.state_dict())], profile.report["flops"]


def train_in_pytorch(model, x):
    model = copy.deepcopy(model)
    loss = model(x)
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    return [loss.detach(), *model.state_dict().values()]


def least_flops(x):
    """Of the forward and the backward pass, and of the forward pass's first products."""
    product = 2 * len(x) * WIDTH * 4 * WIDTH
    return 6 * DEPTH * product, DEPTH * product


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (Stack, {}),
        (Stack, {"o0": True}),
        (Stack, {"n_chips": 2, "tensor_parallel": "weight"}),
        (OneBlock, {}),
    ],
    ids=["modules", "o0", "two chips", "cuts"],
)
def test_recomputed_layers_keep_the_gradients(model, flags):
    model, x = model(), torch.randn(64, WIDTH)
    state, flops = train(model, x, recompute="layers", **flags)
    assert_matches(state, train_in_pytorch(model, x))
    assert flops > 0.99 * sum(least_flops(x))


def test_dropout_draws_the_same_numbers_again():
    model, x = Stack(dropout=0.5), torch.randn(64, WIDTH)
    (kept, fewer), (again, more) = (train(model, x, recompute=each) for each in ("none", "layers"))
    assert_matches(again, kept)
    assert more > fewer


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_is_computed_again(use_reentrant):
    model = Stack(call=lambda block, x: checkpoint(block, x, use_reentrant=use_reentrant))
    x = torch.randn(64, WIDTH)
    state, flops = train(model, x)
    assert_matches(state, train_in_pytorch(Stack(), x))
    assert flops == sum(least_flops(x))


def test_torch_compile_recomputes_layers():
    model, x = Stack(), torch.randn(64, WIDTH)
    expected = torch.autograd.grad(copy.deepcopy(model)(x.requires_grad_()), x)
    compiled = torch.compile(model, backend="openrdu", options={"recompute": "layers"})
    with openrdu.profile() as profile:
        assert_matches(torch.autograd.grad(compiled(x), x), expected)
    assert profile.report["flops"] >= sum(least_flops(x))


def test_auto_recomputes_what_it_takes_to_fit(workspace):
    model = workspace.export(Stack(), [torch.randn(16384, WIDTH)])

    def room(mib):
        return *TRAINING, "--arch-set", f"ddr.capacity_gib={mib / 1024}", "-o1"

    def count_layers(mib):
        log = workspace.compile(model, *room(mib)).log
        counts = re.findall(rf"recomputes (\d+) of {DEPTH} layers, blocks.0", log)
        return int(counts[-1]) if counts else 0

    refusal = workspace.compile_error(model, *room(1), "--recompute", "none")
    assert "--recompute auto" in refusal
    needed = int(re.search(r"needs (\d+) bytes", refusal)[1]) / 2**20
    assert 0 == count_layers(needed + 0.1) < count_layers(0.9 * needed) < count_layers(0.6 * needed)
    assert "with every layer recomputed" in workspace.compile_error(model, *room(1))


def test_the_flag_says_when_it_has_no_effect(workspace):
    model = workspace.export(torch.tanh, [torch.randn(4)])
    assert "--recompute has no effect" in workspace.compile(model, "--recompute", "layers").warnings
