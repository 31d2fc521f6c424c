"""Recurrences and repeated layers stay rolled, and give PyTorch's values and gradients."""

import re

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

from harness import assert_matches, gradients_in, run_eager, run_tool, write_decisions
from openrdu.llm.layers import Pattern, find_pattern

STEPS = 29
# A small limit on stages keeps even these few steps rolled, with some left that fill no round.
CHIPS = {
    "launches": ("--arch", "tiny", "--max-stages", 10),
    "loops": ("--arch", "tiny", "--max-stages", 10, "--arch-set", "launch.loops=true"),
}


def loop(step, state, rows):
    """What `scan` means, in a form that autograd follows."""
    outputs = []
    for row in rows:
        state, output = step(state, row)
        outputs.append(output)
    return state, torch.stack(outputs)


def run_along(step, state, rows):
    return (scan if torch.compiler.is_exporting() else loop)(step, state, rows)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 5, 2, bidirectional=True, proj_size=3)
        self.gru = nn.GRU(6, 3, batch_first=True)
        self.rnn = nn.RNN(3, 3, bias=False, nonlinearity="relu")
        self.start = nn.Parameter(torch.randn(1, 2, 3))

    def forward(self, x):
        x, (_, memory) = self.lstm(x)
        x, last = self.gru(x.transpose(0, 1), self.start)
        return memory, last, self.rnn(x.transpose(0, 1))[1]


class Scans(nn.Module):
    def __init__(self):
        super().__init__()
        self.into, self.cell = nn.Linear(4, 4), nn.Linear(4, 4)
        self.table = nn.Parameter(torch.randn(5, 4))
        self.ignored = nn.Parameter(torch.randn(4))

    def forward(self, x):
        x = self.into(x)

        def shared_weight(state, row):
            fresh = self.cell(self.cell(state).relu() + row).tanh()
            return fresh + (state * self.ignored).detach() / 4, fresh.clamp(-0.5, 0.5) * state

        def swapping(pair, row):
            return (pair[1].clone(), pair[0] * row.sigmoid()), pair[1].sum(-1)

        def lookup(state, row):
            at = row.argmax(-1)
            found = F.embedding(at, self.table)
            return state.index_add(0, at, found * row) / 2, found.t().contiguous()

        return (
            run_along(shared_weight, torch.zeros(2, 4), x),
            run_along(swapping, (x[0].clone(), x[1].clone()), x),
            run_along(lookup, torch.ones(4, 4), x),
        )


class Loss(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        loss = 0
        for result in torch.utils._pytree.tree_leaves(self.model(x)):
            # Each element has a weight of its own, so a gradient that is misplaced shows.
            loss = loss + (result.flatten() * (torch.arange(result.numel()) % 11 - 4.5)).sum()
        return loss


def flow_ir(workspace, model, *flags):
    folder = workspace.folder / "ir"
    run_tool("sn-compile", model, *flags, "--compile-to", "flow", "--output-folder", folder)
    return (folder / model.stem / f"{model.stem}.flow.mlir").read_text()


def count_repeats(workspace, model, *flags):
    return flow_ir(workspace, model, *flags).count("flow.repeat")


@pytest.mark.parametrize(("kind", "loops"), [(Layers, 6), (Scans, 3)])
def test_values_match_pytorch(workspace, kind, loops):
    module, inputs = kind(), [torch.randn(STEPS, 2, 4)]
    model, expected = workspace.export(module, inputs), run_eager(module, inputs)
    assert count_repeats(workspace, model, *CHIPS["loops"]) == loops
    unrolling = [
        ("--arch", "tiny", "-o1"),
        ("--arch", "tiny", "--n-chips", 2, "--tensor-parallel", "weight"),
    ]
    for flags in (*CHIPS.values(), ("--arch", "tiny", "-o0", "--max-stages", 10), *unrolling):
        outputs = workspace.compile(model, *flags).run(inputs).outputs
        assert_matches(outputs, expected)


@pytest.mark.parametrize(("kind", "loops"), [(Layers, 12), (Scans, 6)])
def test_gradients_match_pytorch(workspace, kind, loops):
    module, inputs = Loss(kind()), [torch.randn(STEPS, 2, 4)]
    model = workspace.export(module, inputs)
    assert count_repeats(workspace, model, *CHIPS["loops"], "--optimizer", "sgd") == loops
    module(*inputs).backward()
    expected = {name: w.grad for name, w in module.named_parameters() if w.grad is not None}
    for flags in (*CHIPS.values(), ("--arch", "tiny", "--mapping", "section", "-mb", 1)):
        pef = workspace.compile(model, *flags, "--optimizer", "sgd")
        found = gradients_in(pef.final_state(inputs))
        assert found.keys() == expected.keys()
        assert_matches([found[name] for name in expected], list(expected.values()))


def test_mixed_precision_stores_the_weights_of_a_rolled_layer_narrow(workspace):
    module, inputs = nn.LSTM(8, 16), [torch.randn(STEPS, 2, 8)]
    flags = (*CHIPS["launches"], "--graphamp-preset", "mp4")
    model = workspace.export(module, inputs)
    (repeat,) = re.findall(r"flow\.repeat.*", flow_ir(workspace, model, *flags))
    assert "tensor<64x16xbf16>" in repeat
    pef = workspace.compile(model, *flags)
    assert_matches(pef.run(inputs).outputs, run_eager(module, inputs), tolerance=0.03)


def test_a_decision_to_continue_into_a_loop_draws_a_warning(workspace):
    model = workspace.export(nn.Sequential(nn.RNN(4, 4)), [torch.randn(STEPS, 2, 4)])
    flags, path = CHIPS["launches"], workspace.folder / "emitted.json"
    workspace.compile(model, *flags, "--emit-decisions", path)
    assert not workspace.compile(model, *flags, "--mac-human-decision", path).warnings
    path = write_decisions(workspace.folder, {"module": "*", "section": "continue"})
    said = workspace.compile(model, *flags, "--mac-human-decision", path).warnings
    assert said.count("in spite of 'continue', because a loop") == 1


def test_loops_in_loops(workspace):
    def model(x):
        def inner(total, row):
            return total / 2 + row, total.sin()

        return map_rows(lambda rows: scan(inner, rows[0].clone(), rows), x)

    for shape in ((9, STEPS, 3), (STEPS, 9, 3)):
        workspace.check(model, [torch.randn(shape)], "--arch", "tiny", "--max-stages", 4)


def test_each_step_of_a_scan_draws_its_own_numbers(workspace):
    def model(x):
        return scan(lambda total, row: (total + row, torch.rand_like(row)), x[0].clone(), x)[1]

    inputs = [torch.zeros(STEPS, 3)]
    pef = workspace.compile(workspace.export(model, inputs), *CHIPS["launches"])
    (draws,) = pef.run(inputs).outputs
    assert len(draws.unique(dim=0)) == STEPS


def test_more_steps_need_no_more_sections_and_share_their_launches(workspace):
    module = Loss(nn.LSTM(8, 8))
    reports = {}
    for steps in (120, 600):
        model = workspace.export(module, [torch.randn(steps, 2, 8)])
        for chip in ("sn30", "sn40"):
            flags = ("--arch", chip, "--optimizer", "sgd", "--effort", "fast")
            reports[chip, steps] = workspace.compile(model, *flags).run_timing().report
    assert all(len(report["sections"]) <= 9 for report in reports.values())
    assert len(reports["sn40", 600]["launches"]) <= 9
    assert len(reports["sn30", 600]["launches"]) < 600 / 3


class Block(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.dense, self.activation = nn.Linear(4, 4), activation

    def forward(self, x, memory):
        found = self.activation(self.dense(x) + memory.past[:2])
        return x + found / 8, found


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("past", torch.randn(3, 4))

    def forward(self, at, found):
        self.past.index_copy_(0, at, found)


class Deep(nn.Module):
    """Two kinds of layer alternate. Each reads its own state, which is written after the last."""

    LISTS = ("layers", "memories")

    def __init__(self, count):
        super().__init__()
        self.layers = nn.ModuleList(Block([nn.Tanh, nn.Sigmoid][n % 2]()) for n in range(count))
        self.memories = nn.ModuleList(Memory() for _ in range(count))

    def forward(self, x, at):
        pending = []
        for layer, memory in zip(self.layers, self.memories, strict=True):
            x, found = layer(x, memory)
            pending.append(found)
        x = x * 2
        for memory, found in zip(self.memories, pending, strict=True):
            memory(at, found)
        return x


DEEP_INPUTS = (torch.linspace(-1, 1, 8).reshape(2, 4), torch.tensor([2, 0]))


def export_first_layers(workspace, module, pattern):
    path = workspace.folder / "deep.pt2"
    program = torch.export.export(module, DEEP_INPUTS)
    torch.export.save(program, path, extra_files=pattern.as_extra_files())
    return path, pattern.holds_in(program.graph)


@pytest.mark.parametrize(("count", "loops"), [(7, 0), (136, 1)])
def test_a_few_traced_layers_stand_for_all(workspace, count, loops):
    whole = Deep(count)
    pattern = find_pattern(Deep.LISTS, whole.layers, None)
    assert (pattern.period, pattern.traced) == (2, 4 - count % 2)
    model, holds = export_first_layers(workspace, Deep(pattern.traced), pattern)
    assert holds
    assert count_repeats(workspace, model, *CHIPS["loops"]) == loops

    before, after = workspace.folder / "before.safetensors", workspace.folder / "after.safetensors"
    safetensors.torch.save_file(whole.state_dict(), before)
    expected = [run_eager(whole, DEEP_INPUTS) for _ in range(2)][-1]
    for flags in (
        *CHIPS.values(),
        ("--arch", "tiny", "--n-chips", 2, "--tensor-parallel", "weight"),
    ):
        pef = workspace.compile(model, *flags)
        result = pef.run(DEEP_INPUTS, "--load-state", before, "--save-state", after, "-n", 2)
        assert_matches(result.outputs, expected)
        state = safetensors.torch.load_file(after)
        assert_matches([state[name] for name in whole.state_dict()], [*whole.state_dict().values()])


def test_layers_that_hand_on_more_than_one_tensor_do_not_repeat(workspace):
    class Skipping(Deep):
        def forward(self, x, _):
            found = x
            for layer in self.layers:
                layer.forward = lambda x, y, layer=layer: (layer.dense(x) + y, x.sin())
                x, found = layer(x, found)
            return x

    model, holds = export_first_layers(workspace, Skipping(3), Pattern(Deep.LISTS, 1, 2, 7))
    assert not holds
    assert "must hand one tensor on" in workspace.compile_error(model)
    model, _ = export_first_layers(workspace, Deep(3), Pattern(Deep.LISTS, 1, 2, 8))
    assert "openrdu_layers.json: period: expected a divisor" in workspace.compile_error(model)
