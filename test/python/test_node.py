"""The live node: runs take its tiles, and sntilestat, snconfig and snfadm show it."""

import csv
import getpass
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time

import pytest
import torch

import openrdu
from harness import (
    DIGITS,
    HANG_SECONDS,
    TOOLS,
    Workspace,
    read_json,
    run_tool,
    tool_error,
    usage_error,
)

STATES = ["idle", "exec", "pload", "aload", "chkpt", "quiesce"]
ENDLESS = ["--random-inputs", "--threads", "1", "-n", "10000000"]


@pytest.fixture(scope="module")
def pef(tmp_path_factory):
    """For four of an SN30's eight tiles."""
    return Workspace(tmp_path_factory.mktemp("digits")).compile(DIGITS, "--num-tiles", 4).path


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENRDU_NODE_DIR", str(tmp_path / "node"))
    monkeypatch.setenv("OPENRDU_NODE_WAIT", "0")
    return tmp_path / "node"


@pytest.fixture
def start():
    """Starts a tool in the background, and kills it after the test."""
    processes = []

    def start_tool(name, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        processes.append(subprocess.Popen([TOOLS / name, *map(str, arguments)], **options))
        return processes[-1]

    yield start_tool
    for process in processes:
        process.kill()
        process.communicate()


def tiles(*flags):
    return json.loads(run_tool("sntilestat", "-i", 0.05, "--json", "-", *flags).stdout)["tiles"]


def until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
    return result


@pytest.mark.parametrize("tool", ["snconfig", "snfadm"])
def test_help_and_version(tool):
    assert re.search(rf"^\s+{tool} \S", run_tool(tool, "--help").stdout, re.MULTILINE)
    assert re.search(r"\d+\.\d+\.\d+", run_tool(tool, "--version").stdout)


def test_an_option_is_not_taken_for_a_missing_value():
    assert "--csv needs a value" in usage_error("sntilestat", "--csv", "--skip-idle")


class TestRuns:
    def test_a_run_shows_as_predicted_and_is_gone_once_killed(self, pef, start, tmp_path):
        run_tool("sn-run", pef, "--timing-only", "--report", tmp_path / "run.json")
        report = read_json(tmp_path / "run.json")
        run = start("sn-run", pef, *ENDLESS)
        until(lambda: tiles()[0]["pload"])
        rows = until(lambda: (rows := tiles("--skip-idle"))[0]["pload"] and rows)

        assert [row["tile"] for row in rows] == [f"/XRDU_0/RDU_0/TILE_{n}" for n in range(4)]
        for row, predicted in zip(rows, report["tiles"], strict=True):
            assert (row["pid"], row["user"]) == (run.pid, getpass.getuser())
            assert row["command"] == " ".join(map(str, run.args))
            assert sum(row[state] for state in STATES) == pytest.approx(100)
            assert row["exec"] * predicted["program_load_cycles"] == pytest.approx(
                row["pload"] * predicted["execution_cycles"], rel=1e-3
            )
        run.kill()
        run.wait()
        assert tiles("--skip-idle") == []

    def test_a_full_node_refuses_or_makes_wait(self, pef, start, monkeypatch):
        run_tool("snconfig", "set", "Node", "--arch", "tiny", "--rdus", 1, "--lend-after", 9999)
        holder = openrdu.Program(pef)
        message = tool_error("sn-run", pef, "--random-inputs")
        assert f"PID {os.getpid()}" in message and "OPENRDU_NODE_WAIT" in message
        run_tool("sn-run", pef, "--timing-only")

        monkeypatch.delenv("OPENRDU_NODE_WAIT")
        waiting = start("sn-run", pef, "--random-inputs")
        assert "waiting for 1 tile" in waiting.stderr.readline()
        assert waiting.poll() is None
        del holder
        assert waiting.wait(HANG_SECONDS) == 0

    def test_a_script_that_holds_the_node_can_wait_for_its_child(self, pef, monkeypatch):
        run_tool("snconfig", "set", "Node", "--arch", "tiny", "--rdus", 1, "--lend-after", 1)
        monkeypatch.delenv("OPENRDU_NODE_WAIT")
        program = openrdu.Program(pef)
        run_tool("sn-run", pef, "--random-inputs")
        program.run([torch.zeros(each.shape) for each in program.inputs()])
        assert [row["pid"] for row in tiles()] == [os.getpid()]

    def test_a_suspended_run_is_idle_and_lends_its_tiles(self, pef, start, monkeypatch):
        run_tool("snconfig", "set", "Node", "--arch", "tiny", "--rdus", 1, "--lend-after", 1)
        monkeypatch.delenv("OPENRDU_NODE_WAIT")
        suspended = start("sn-run", pef, *ENDLESS)
        until(lambda: tiles()[0]["pload"])
        suspended.send_signal(signal.SIGSTOP)
        os.waitpid(suspended.pid, os.WUNTRACED)
        assert [(row["pid"], row["idle"]) for row in tiles()] == [(suspended.pid, 100)]

        borrower = start("sn-run", pef, *ENDLESS)
        until(lambda: tiles()[0]["pid"] == borrower.pid)
        suspended.send_signal(signal.SIGCONT)
        assert select.select([suspended.stderr], [], [], HANG_SECONDS)[0]
        assert f"in use by PID {borrower.pid}" in suspended.stderr.readline()

    def test_ctrl_c_ends_pythons_wait(self, pef, start, monkeypatch):
        run_tool("snconfig", "set", "Node", "--arch", "tiny", "--rdus", 1, "--lend-after", 9999)
        start("sn-run", pef, *ENDLESS)
        until(lambda: tiles("--skip-idle"))
        monkeypatch.delenv("OPENRDU_NODE_WAIT")
        handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            openrdu.Program(pef)
        signal.signal(signal.SIGALRM, handler)

    def test_a_forked_worker_does_not_keep_a_dead_parents_tiles(self, pef):
        script = (
            "import os, sys; from openrdu import _native\n"
            "session = _native.Session(sys.argv[1], 1, False, [])\n"
            "if os.fork() == 0: print('forked', flush=True)\n"
            "sys.stdin.read()"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", script, pef], **pipes) as parent:
            assert parent.stdout.readline() == b"forked\n"
            assert len(tiles("--pid", parent.pid)) == 4
            parent.kill()
            parent.wait()
            assert tiles("--skip-idle") == []

    def test_a_pef_with_more_chips_than_the_node_still_runs(self, workspace, node):
        run_tool("snconfig", "set", "Node", "--rdus", 1)
        pef = workspace.compile(DIGITS, "--n-chips", 2, "--tensor-parallel", "batch").path
        assert run_tool("sn-run", pef, "--random-inputs").stderr == ""
        assert "runs without tiles" in (node / "sn.log").read_text()

    def test_an_unusable_folder_stops_no_run(self, pef, node, monkeypatch):
        node.write_text("a file")
        assert str(node) in run_tool("sn-run", pef, "--random-inputs").stderr
        assert str(node) in tool_error("sntilestat")
        monkeypatch.setenv("OPENRDU_NODE_DIR", "none")
        assert run_tool("sn-run", pef, "--random-inputs").stderr == ""
        assert "turns the node off" in tool_error("sntilestat")

    def test_a_damaged_configuration_stops_no_run_and_can_be_replaced(self, pef, node):
        node.mkdir()
        (node / "node.json").write_text("{")
        assert "node.json" in run_tool("sn-run", pef, "--random-inputs").stderr
        assert "snconfig set Node" in tool_error("snconfig")
        run_tool("snconfig", "set", "Node")
        assert len(tiles()) == 64

    def test_bad_settings_are_named(self, pef, monkeypatch):
        monkeypatch.setenv("SF_RNT_LOG_LEVEL", "loud")
        assert "'loud'" in run_tool("sn-run", pef, "--random-inputs").stderr
        monkeypatch.setenv("OPENRDU_NODE_WAIT", "soon")
        assert "'soon'" in tool_error("sn-run", pef, "--random-inputs")


class TestSlurm:
    @pytest.fixture
    def job(self, tmp_path, monkeypatch):
        """Puts the test into job 12, of which a stand-in for scontrol tells."""

        def enter(granted, known="gpu,rdu", status=0):
            (tmp_path / "scontrol").write_text(
                f"#!/bin/sh\necho '  Nodes=n1 CPU_IDs=0 Mem=0 GRES={granted}'\n"
                f"echo 'GresTypes    = {known}'\nexit {status}\n"
            )
            (tmp_path / "scontrol").chmod(0o755)
            monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
            monkeypatch.setenv("SLURM_JOB_ID", "12")

        return enter

    def test_the_grant_limits_all_processes_together(self, pef, job, start):
        job("rdu(CNT:1)")
        for _ in range(2):
            start("sn-run", pef, *ENDLESS)
        until(lambda: len(tiles("--skip-idle")) == 8)
        message = tool_error("sn-run", pef, "--random-inputs")
        assert "job 12 was granted 1 RDU" in message and "--gres=rdu:2" in message

    def test_a_job_without_a_grant_may_only_predict(self, pef, job):
        job("")
        assert "--gres=rdu:1" in tool_error("sn-run", pef, "--random-inputs")
        run_tool("sn-run", pef, "--timing-only")

    def test_other_clusters_set_no_limit(self, pef, job):
        job("gpu:1(IDX:0)", known="gpu")
        assert run_tool("sn-run", pef, "--random-inputs").stderr == ""
        job("", status=1)
        assert "scontrol" in run_tool("sn-run", pef, "--random-inputs").stderr


class TestTilestat:
    def test_an_idle_node_has_the_vendors_rows(self, node):
        lines = run_tool("sntilestat", "-i", 0.01).stdout.splitlines()
        assert lines[0].split() == ["TILE", *(f"%{s}" for s in STATES), "PID", "USER", "COMMAND"]
        assert lines[-1] == "/XRDU_3/RDU_1/TILE_7 100.0   0.0    0.0    0.0    0.0      0.0"
        assert len(lines) == 65
        assert not node.exists()

    def test_intervals_filters_and_files_tell_the_same(self, pef, tmp_path):
        _held = openrdu.Program(pef)
        flags = ["-i", 0.01, "--count", 3, "-T", "--user", getpass.getuser(), "--pid", os.getpid()]
        files = ["--json", tmp_path / "t.json", "--csv", tmp_path / "t.csv"]
        text = run_tool("sntilestat", *flags, *files).stdout
        assert len(re.findall(r"^\d{4}-\d\d-\d\d [\d:]{8}\nTILE", text, re.MULTILINE)) == 3
        assert text.count(f" {os.getpid()} ") == 12
        rows = read_json(tmp_path / "t.json")["tiles"]
        with (tmp_path / "t.csv").open(newline="") as file:
            assert list(csv.DictReader(file)) == [
                {key: str(value) for key, value in row.items()} for row in rows
            ]
        assert len(rows) == 12
        assert tiles("--user", "somebody-else") == tiles("--pid", os.getpid() + 1) == []

    def test_ctrl_c_ends_an_endless_watch_and_keeps_its_file(self, start, tmp_path):
        watch = start("sntilestat", "-i", 0.01, "--count", 0, "--json", tmp_path / "t.json")
        watch.stdout.readline()
        watch.send_signal(signal.SIGINT)
        text = watch.stdout.read()
        assert watch.wait(HANG_SECONDS) == 0
        assert len(read_json(tmp_path / "t.json")["tiles"]) == text.count("/XRDU") >= 64

    def test_the_interactive_view_follows_its_keys(self, pef, start):
        _held = openrdu.Program(pef)
        terminal, side = pty.openpty()
        size = {"TERM": "vt100", "LINES": "12", "COLUMNS": "120"}
        view = start("sntilestat", "-I", stdin=side, stdout=side, env=os.environ | size)
        os.close(side)

        def read_until(text):
            screen = b""
            while text.encode() not in screen:
                assert select.select([terminal], [], [], HANG_SECONDS)[0]
                screen += os.read(terminal, 4096)
            return screen.decode()

        screen = read_until("1-9/64")
        assert "4 of 64 tiles held" in screen and str(os.getpid()) in screen
        for key, text in (("i", "4/4"), (" ", "paused"), ("u", getpass.getuser())):
            os.write(terminal, key.encode())
            read_until(text)
        os.write(terminal, b"q")
        assert view.wait(HANG_SECONDS) == 0
        os.close(terminal)

    @pytest.mark.parametrize(
        ("flags", "cause"),
        [
            (["-i", "0"], "--interval"),
            (["--pid", "me"], "'me'"),
            (["--section", "s"], "needs a report"),
            (["run.json", "-T"], "live node"),
            (["--interactive"], "needs a terminal"),
            (["--json", "-", "--csv", "-"], "of its own"),
        ],
    )
    def test_wrong_command_lines(self, flags, cause):
        assert cause in usage_error("sntilestat", *flags)


class TestConfig:
    def test_the_default_node_is_an_sn30_8(self):
        text = run_tool("snconfig", "show", "Node", "static").stdout
        assert "\nPlatform Name: DataScale SN30-8\n" in text
        assert (
            "\n    XRDU Name: XRDU_3\n        Number of RDUS: 2\n        RDU name: RDU_0\n" in text
        )
        assert "Total XRDU_0 memory size (GB): 2048.0\n" in text
        assert text.count("TILE Name") == text.count("DDR CH Name") == 64

    def test_a_configured_node_and_its_state_as_json(self, pef, tmp_path):
        run_tool("snconfig", "set", "Node", "--arch", "sn40", "--rdus", 3)
        _held = openrdu.Program(pef)
        run_tool("snconfig", "show", "node", "all", "-j", tmp_path / "j")
        static, dynamic = (
            read_json(*tmp_path.glob(f"j/show_node_{kind}_????-??-??_??-??-??.json"))
            for kind in ("static", "dynamic")
        )
        assert static["Platform Name"] == "DataScale SN40-3"
        assert [len(xrdu["RDUS"]) for xrdu in static["XRDUS"]] == [2, 1]
        first = dynamic["XRDUS"][0]["RDUS"][0]["TILES"]
        assert [tile.get("PID") for tile in first] == [os.getpid(), os.getpid(), None, None]
        assert "in use" in tool_error("snconfig", "set", "Node")

    def test_the_host(self):
        assert f"Host Name: {os.uname().nodename}\n" in run_tool("snconfig", "show", "Host").stdout

    def test_wrong_command_lines(self):
        assert "show Node static" in usage_error("snconfig", "show", "Rack")
        assert "--rdus" in usage_error("snconfig", "show", "Node", "--rdus", 2)


class TestFaults:
    def listed(self, *flags):
        text = run_tool("snfadm", "-l", "fault", "--csv", *flags).stdout
        keys = ("id", "status", "memory", "step", "replayed")
        return [" ".join(map(row.get, keys)) for row in csv.DictReader(text.splitlines())]

    def test_injected_errors_are_faults_until_cleared(self, pef, node):
        errors = ["--inject-ue", "dram:2", "--inject-ue", "scratchpad:3"]
        tool_error("sn-run", pef, "--random-inputs", "-n", 3, *errors, "--enable-dram-ue-replay")
        assert self.listed() == ["1 active dram 2 true", "2 active scratchpad 3 false"]
        assert "--inject-ue" in run_tool("snfadm", "-l", "fault", "-v").stdout
        assert run_tool("snconfig", "show", "Node", "dynamic").stdout.count("perfect") == 7
        assert re.search(r"\[CRIT\] .* fault 2: ", (node / "sn.log").read_text())

        run_tool("snfadm", "--clear", 1)
        assert self.listed() == ["2 active scratchpad 3 false"]
        assert "no active fault 1" in tool_error("snfadm", "--clear", 1)
        assert "No active faults" in run_tool("snfadm", "--clear", "all", "-l", "fault").stdout
        assert [fault.split()[1] for fault in self.listed("-a")] == ["cleared", "cleared"]

    def test_wrong_command_lines(self):
        assert "-l fault" in usage_error("snfadm")
        assert "'some'" in usage_error("snfadm", "--clear", "some")
        for flag in ("--csv", "-v", "-a"):
            assert "needs '-l fault'" in usage_error("snfadm", "--clear", "all", flag)
