"""Tiled convolutions give PyTorch's values, and move fewer bytes."""

import random

import pytest
import torch
from torch import nn
from torch.nn import functional as F

TILING = "--enable-conv-tiling"


class UNet(nn.Module):
    def __init__(self, width, levels):
        super().__init__()
        widths = [width << level for level in range(levels + 1)]
        self.down = nn.ModuleList(map(self.block, [3, *widths], widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.merge = nn.ModuleList(self.block(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(width, 2, 1)

    @staticmethod
    def block(inputs, outputs):
        layers = []
        for channels in (inputs, outputs):
            layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs)]
            layers += [nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, block in zip(self.up, self.merge, strict=True):
            x = block(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class Residual(nn.Module):
    def __init__(self, channels, stride):
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, stride, 1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        self.shortcut = nn.Conv2d(channels, channels, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return self.second(self.first(x).relu()) + self.shortcut(x)


def random_layer(pick, channels):
    size, stride = pick.choice([2, 3, 5]), pick.choice([1, 1, 2])
    return pick.choice(
        [
            nn.Conv2d(channels, channels, size, stride, pick.randrange(size)),
            nn.Conv2d(channels, channels, (1, 3), padding="same", dilation=2, groups=2),
            nn.MaxPool2d(3, stride, 1, ceil_mode=True),
            nn.AvgPool2d(3, stride, 1, count_include_pad=False),
            nn.ConstantPad2d((1, 2, -1, 0), 0.5),
            nn.Sigmoid(),
            Residual(channels, stride),
        ]
    )


def check_tiled(workspace, model, image, *flags):
    pef = workspace.check(model.eval(), [image], "--arch", "tiny", TILING, *flags)
    assert "tiles, for" in pef.log
    return pef


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))]
)
def test_random_chains_keep_their_values(workspace, seed):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    layers = [nn.Conv2d(2, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1)]
    model = nn.Sequential(*layers, *(random_layer(pick, 4) for _ in range(4)))
    image = torch.randn(pick.choice([1, 2]), 2, pick.randrange(60, 90), pick.randrange(60, 90))
    check_tiled(workspace, model, image)


def test_a_tiled_unet_keeps_its_values(workspace):
    check_tiled(workspace, UNet(2, 1), torch.randn(1, 3, 96, 80))


def test_a_rule_keeps_its_tiled_group(workspace, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(
        "pair:\n  priority: 1\n  pattern:\n    a: {op_type: conv2d, child: b}\n"
        "    b: {op_type: relu, child: c}\n    c: {op_type: conv2d}\n"
    )
    layers = [nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, 3, padding=1), nn.Tanh()]
    model, image = nn.Sequential(*layers), torch.randn(1, 4, 96, 96)
    pef = check_tiled(workspace, model, image, "--optimization-rules", rules)
    assert [section["rule"] for section in pef.summary["sections"]] == ["pair", None]


def test_signals_are_tiled_too(workspace):
    model = nn.Sequential(nn.Conv1d(2, 4, 5, padding=2), nn.ReLU(), nn.Conv1d(4, 2, 3, 2, 1))
    check_tiled(workspace, model, torch.randn(1, 2, 5003))


def test_conv_tiling_at_o0_warns(workspace):
    model = workspace.export(nn.Conv2d(1, 1, 3), [torch.randn(1, 1, 8, 8)])
    assert "no effect at -o0" in workspace.compile(model, "-o0", TILING).warnings


@pytest.mark.slow
def test_a_tiled_unet_moves_under_half_the_bytes(workspace):
    with torch.device("meta"):
        model = workspace.export(UNet(64, 4).eval(), [torch.empty(1, 3, 1024, 1024)])
    tiled, apart, fused = (
        workspace.compile(model, *flags).run_timing().report["offchip_bytes"]
        for flags in ([TILING], ["-o0"], [])
    )
    assert tiled < min(apart / 2, fused)
