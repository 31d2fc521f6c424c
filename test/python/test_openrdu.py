"""`openrdu.compile`, its modules, and `openrdu.profile`."""

import copy
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import openrdu
from harness import HANG_SECONDS, Function, assert_matches, run_tool


def network():
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 4))


class Structured(nn.Module):
    def forward(self, x, *, scale, mask):
        return {"kept": (x * scale).masked_fill(mask, 0), "more": [None, 3, x.argmax(1)]}


def test_compiled_module_matches_and_reports():
    module, x = network().eval(), torch.randn(5, 8)
    compiled = openrdu.compile(module, x, arch="tiny", o0=True, arch_set={"clock_ghz": 2})
    first = compiled(x)
    other = torch.randn(8, 5).t()
    assert_matches([first, compiled(other)], [module(x), module(other)])
    assert compiled.program.arch == "tiny"
    assert compiled.report["seconds"] == pytest.approx(compiled.report["cycles"] / 2e9)
    assert len(compiled.report["host_seconds"]) == 2
    with pytest.raises(openrdu.Error, match=r"float32\[6, 8\].*float32\[5, 8\]"):
        compiled(torch.randn(6, 8))


def test_arguments_and_results_keep_their_structure():
    call = {"x": torch.randn(3, 4), "scale": 2.0, "mask": torch.rand(3, 4) < 0.5}
    compiled = openrdu.compile(Structured(), call)
    result, expected = compiled(**dict(reversed(call.items()))), Structured()(**call)
    torch.testing.assert_close(result, expected)
    with pytest.raises(openrdu.Error, match=r"scale=2\.0.*but got.*scale=3\.0"):
        compiled(**call | {"scale": 3.0})
    with pytest.raises(openrdu.Error, match=r"but got \(x=ndarray, "):
        compiled(**call | {"x": call["x"].numpy()})
    with pytest.raises(openrdu.Error, match=r"but got \(\[Tensor\]\)"):
        compiled([call["x"]])


def test_flags_are_checked():
    with pytest.raises(openrdu.Error, match="did you mean 'num_tiles'"):
        openrdu.compile(network(), torch.randn(2, 8), num_tile=1)
    with pytest.raises(openrdu.Error, match="sn99"):
        openrdu.compile(network(), torch.randn(2, 8), arch="sn99")


def test_control_flow_on_data_names_its_line():
    def branch(x):
        return x + 1 if x.sum() > 0 else x

    line = branch.__code__.co_firstlineno + 1
    with pytest.raises(openrdu.Error, match=rf"test_openrdu\.py:{line}:.*torch\.where"):
        openrdu.compile(Function(branch), torch.randn(3))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = network()
        self.again = self.body[0]
        self.register_buffer("phase", torch.randn(4, dtype=torch.complex64))
        self.register_buffer("scale", torch.tensor(2.0), persistent=False)

    def forward(self, x):
        return (self.body(x) * self.phase).imag.square().mean() * self.scale


def test_state_dict_follows_training_and_loads():
    model, x = Tied(), torch.randn(5, 8)
    compiled = openrdu.compile(model, x, optimizer="sgd")
    start, twin = compiled.state_dict(), copy.deepcopy(compiled)
    torch.testing.assert_close(start, model.state_dict(), rtol=0, atol=0)
    first = compiled(x)
    model(x).backward()
    torch.optim.SGD(model.parameters()).step()
    torch.testing.assert_close(compiled.state_dict(), model.state_dict())
    assert twin(x) == first != compiled(x)

    wrong = start | {"phase": torch.ones(3), "body.0.wieght": start["body.0.weight"]}
    with pytest.raises(openrdu.Error, match=r"'phase' must .* \[4\]\n.*mean 'body.0.weight'"):
        twin.load_state_dict(wrong)
    torch.testing.assert_close(twin.state_dict(), model.state_dict())
    assert "phase" in twin.load_state_dict({}, strict=False).missing_keys
    compiled.load_state_dict(start)
    assert compiled(x) == first


def test_a_step_whose_gradient_needs_no_backward_section():
    class Offset(nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = nn.Parameter(torch.zeros(()))

        def forward(self):
            return self.offset * 1

    step = openrdu.compile(Offset(), (), optimizer="sgd")
    assert [step().item(), step().item()] == pytest.approx([0, -0.001])


def test_a_written_input_may_not_overlap_another():
    table, row = torch.zeros(2, 3), torch.ones(3)
    compiled = openrdu.compile(Function(lambda table, row: table.add_(1) * row), (table, row))
    compiled(table, row)
    with pytest.raises(openrdu.Error, match="which overlaps"):
        compiled(table, table[1])
    assert table.eq(1).all()


def test_a_copy_is_refused_once_its_pef_is_another(tmp_path):
    x = torch.ones(2)
    compiled = openrdu.compile(Function(torch.neg), x, output_folder=tmp_path)
    openrdu.compile(Function(torch.exp), x, output_folder=tmp_path)
    with pytest.raises(openrdu.Error, match=r"model\.pef has changed"):
        copy.deepcopy(compiled)


def test_an_output_folder_of_none_keeps_no_pef(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    openrdu.compile(Function(torch.neg), torch.ones(2), arch="tiny", output_folder=None)
    assert not list(tmp_path.iterdir())


def test_random_numbers_follow_the_seed():
    x = torch.zeros(64)
    modules = [openrdu.compile(Function(torch.rand_like), x) for _ in range(2)]

    def draws(seed):
        torch.manual_seed(seed)
        return torch.stack([module(x) for module in modules * 2])

    assert torch.equal(draws(1), draws(1))
    assert len(torch.cat([draws(1), draws(2)]).unique(dim=0)) == 8


def test_threads_get_their_own_results():
    model = network().eval()
    compiled = openrdu.compile(model, torch.randn(256, 8))

    def is_right(x):
        return all(torch.allclose(compiled(x), model(x), atol=1e-5) for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, torch.randn(4, 256, 8)))


def test_a_profile_adds_up_its_steps(tmp_path):
    x = torch.randn(5, 8)
    first = openrdu.compile(network(), x, arch="tiny")
    first(x)
    with openrdu.profile() as outer:
        assert outer.report["seconds"] == 0
        with openrdu.profile() as profile:
            second = openrdu.compile(nn.Linear(8, 64), x, arch="tiny", o0=True)
            steps = [first, second, first, first]
            for step in steps:
                step(x)
        steps.append(openrdu.compile(nn.ReLU(), x, arch="sn10"))
        steps[-1](x)
    first(x)

    for each, count, compiles in ((profile, 4, 1), (outer, 5, 2)):
        assert each.compiles == compiles
        assert len(each.report["host_seconds"]) == count
        for key in ("seconds", "flops", "offchip_bytes"):
            assert each.report[key] == pytest.approx(sum(s.report[key] for s in steps[:count]))
    report = profile.report
    assert report["flops"] == sum(s["flops"] for each in report["sections"] for s in each["stages"])
    assert report["cycles"] == sum(v for k, v in report["tiles"][0].items() if "cycles" in k)
    profile.save(tmp_path / "steps.json")
    assert "model#2/" in run_tool("sntilestat", tmp_path / "steps.json").stdout
    with pytest.raises(openrdu.Error, match="2 different chips"):
        outer.save(tmp_path / "steps.json")


def test_a_signal_stops_a_step_while_other_threads_run():
    x = torch.eye(4096)
    compiled = openrdu.compile(Function(lambda x: x @ x @ x), x)
    refusals = []

    def interrupt_once_busy():
        # This thread can see the step in progress only if the step has released the GIL.
        while not refusals:
            try:
                compiled.program.session.set_extent("none", 0)
            except openrdu.Error as error:
                refusals.extend([error] if "middle of a step" in str(error) else [])
        os.kill(os.getpid(), signal.SIGINT)

    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_busy, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(x)
    with pytest.raises(openrdu.Error, match="until a step has finished"):
        compiled.program.output(0)


def test_a_forked_child_runs_and_frees_its_parents_program():
    x = torch.ones(4)
    compiled = openrdu.compile(Function(torch.neg), x)
    programs = [openrdu.Program(compiled.program.pef, threads=2)]
    time.sleep(0.1)  # Until its second thread sleeps.

    def run_and_free():
        program = programs.pop()
        program.run([x])
        assert program.output(0).tolist() == [-1] * 4

    child = multiprocessing.get_context("fork").Process(target=run_and_free, daemon=True)
    child.start()
    child.join(HANG_SECONDS)
    assert child.exitcode == 0


def test_an_output_that_is_an_input_outlives_a_refused_step():
    size = 1 << 24  # So large that freeing it unmaps it.
    compiled = openrdu.compile(Function(lambda x, y: (x, -y)), (torch.ones(size), torch.ones(1)))
    compiled(torch.ones(size), torch.ones(1))
    with pytest.raises(openrdu.Error, match="but the program expects"):
        compiled.program.run([torch.ones(size), torch.ones(2)])
    assert compiled.program.output(0).eq(1).all()
