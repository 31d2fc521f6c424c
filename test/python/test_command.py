"""What the subcommands of `openrdu` share: their flags, and how they start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import HANG_SECONDS
from openrdu import cli


@pytest.mark.parametrize(
    ("words", "overridden"),
    [
        ("plan absent/a/b --batch-size 1 --batch-size 2", ["--batch-size"]),
        ("generate absent/a/b --prompt a --prompt b --n-chips 1 --num-chips 2", ["--num-chips"]),
        ("verify absent.pt2 --arch sn30 --arch sn40 --seed 1 --seed 1", ["--arch"]),
        ("verify absent.pt2 --dim a=1 --dim b=2", []),
        (
            "data-prep pipeline --input_path a --input_path b --output_path c "
            "--pretrained_tokenizer absent/a/b",
            ["--input_path"],
        ),
    ],
)
def test_no_flag_is_overridden_in_silence(words, overridden, recwarn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.main(words.split()) == 1
    said = [str(warning.message) for warning in recwarn]
    assert [text.split()[0] for text in said if "more than once" in text] == overridden


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("generate --prompt=a", "--max-grad-norm=1 --recompute=layers --data-parallel --check"),
        ("serve-sim", "--fp32-params --world-size=2 --mac-resources --emit-rules=r --check"),
        ("plan", "--calibration-inputs=x --numerics-report --list-operators"),
        ("verify", "--recompute=layers --shard-optimizer --region=a=b --check"),
    ],
)
def test_a_command_neither_lists_nor_takes_a_flag_that_means_nothing(command, flags, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main([*command.split(), "--help"])
    listed = capsys.readouterr().out
    for flag in flags.split():
        assert flag.partition("=")[0] not in listed
        with pytest.raises(SystemExit, match="2"):
            cli.main([*command.split(), "model", flag])
        assert f"unrecognized arguments: {flag}" in capsys.readouterr().err


def test_plan_takes_flags_of_training_only_with_train(capsys):
    assert cli.main(["plan", "model", "--recompute=layers"]) == 1
    assert "--recompute needs --train" in capsys.readouterr().err


def test_the_command_starts_without_pytorch():
    command = [Path(sys.executable).with_name("openrdu"), "verify", "--help"]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    process = subprocess.run(command, check=True, capture_output=True, text=True, env=environment)
    assert "--arch-set KEY=VALUE" in process.stdout
    assert "openrdu.flags" in process.stderr and "torch" not in process.stderr


def test_programs_are_on_the_path():
    folder = Path(sys.executable).parent
    environment = os.environ | {"SN_BIN": str(folder)}
    command = [folder / "sn-run", "--version"]
    assert b"OpenRDU" in subprocess.check_output(command, env=environment, timeout=HANG_SECONDS)
