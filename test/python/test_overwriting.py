"""A file that changes while it is in use gives the old answer or an error."""

import os
import shutil
import subprocess
import threading

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from harness import HANG_SECONDS, TOOLS, Workspace, run_tool
from openrdu import Error, Program

X = torch.ones(8, 512)
OVERWRITTEN = "the file was overwritten while it was in use"


@pytest.fixture(scope="module")
def pefs(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("pefs"))
    return {
        name: workspace.compile(workspace.export(nn.Linear(512, size), [X]), "--arch", "tiny").path
        for name, size in {"first": 512, "same size": 512, "shorter": 4}.items()
    }


@pytest.fixture
def program(pefs, tmp_path):
    program = Program(shutil.copy(pefs["first"], tmp_path / "live.pef"))
    program.run([X])
    return program


@pytest.mark.parametrize("other", ["same size", "shorter"])
def test_a_pef_that_was_copied_over_is_neither_run_nor_read(pefs, program, other, tmp_path):
    shutil.copy(pefs[other], program.pef)
    for use in (
        lambda: program.run([X]),
        lambda: program.read("weight"),
        lambda: program.save_state(tmp_path / "state.safetensors"),
    ):
        with pytest.raises(Error, match=f"live.pef: {OVERWRITTEN}"):
            use()
    assert [path.name for path in tmp_path.iterdir()] == ["live.pef"]


def test_a_pef_that_was_replaced_or_removed_gives_the_old_answer(pefs, program, tmp_path):
    expected = program.output(0)
    other = shutil.copy(pefs["same size"], tmp_path / "other.pef")
    for change in (lambda: other.replace(program.pef), (tmp_path / "live.pef").unlink):
        change()
        program.run([X])
        assert torch.equal(program.output(0), expected)


@pytest.mark.parametrize("other", ["same size", "shorter"])
def test_a_copy_in_the_middle_of_steps_changes_no_answer(pefs, program, other):
    expected = program.output(0)

    def run_for_ever():
        while True:
            program.run([X])
            assert torch.equal(program.output(0), expected)

    copier = threading.Timer(0.02, shutil.copy, [pefs[other], program.pef])
    copier.start()
    with pytest.raises(Error, match=OVERWRITTEN):
        run_for_ever()
    copier.join()


@pytest.mark.parametrize("victim", ["inputs", "expect"])
def test_sn_run_writes_nothing_after_its_tensors_changed(pefs, program, victim, tmp_path):
    save_file({program.inputs()[0].name: X}, tmp_path / "inputs")
    save_file({program.outputs()[0].name: program.output(0)}, tmp_path / "expect")
    # It opens these in turn after reading the tensors, and before its first step.
    os.mkfifo(tmp_path / "report")
    os.mkfifo(tmp_path / "trace")
    flags = [f"--{name}={tmp_path / name}" for name in ("inputs", "expect", "report", "trace")]
    command = [TOOLS / "sn-run", pefs["first"], *flags, "--outputs", tmp_path / "out.npz"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run,
        (tmp_path / "report").open(),
    ):
        (tmp_path / victim).write_text("shorter")
        with (tmp_path / "trace").open():
            message = run.communicate(timeout=HANG_SECONDS)[1]
    assert run.returncode == 1
    assert f"{victim}: {OVERWRITTEN}" in message
    assert not (tmp_path / "out.npz").exists()


def test_a_model_that_is_exported_anew_while_it_compiles_is_refused(workspace):
    first, second = (workspace.export(nn.Linear(512, size), [X]) for size in (4, 8))
    # The compiler opens these in turn, between importing the model and copying its weights.
    rules, decisions = (workspace.folder / name for name in ("rules.yaml", "decisions.json"))
    os.mkfifo(rules)
    os.mkfifo(decisions)
    flags = ["--emit-rules", rules, "--emit-decisions", decisions, "--output-folder", first.parent]
    command = [TOOLS / "sn-compile", first, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run, rules.open():
        second.replace(first)
        with decisions.open():
            message = run.communicate(timeout=HANG_SECONDS)[1]
    assert "the file changed while it was being compiled" in message
    assert not list(workspace.folder.rglob("*.pef"))


def test_a_failed_sn_opt_keeps_the_earlier_output(tmp_path):
    (tmp_path / "bad.mlir").write_text("no IR")
    (output := tmp_path / "out.mlir").write_text("earlier")
    run_tool("sn-opt", tmp_path / "bad.mlir", "-o", output, status=1)
    assert output.read_text() == "earlier"
