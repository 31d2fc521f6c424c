"""sambatune, from a configuration to its reports and advice."""

import csv
import json
import shlex
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import ROOT, TOOLS, read_json, run_tool, tool_error

DIGITS = ROOT / "examples/digits/digits.pt2"
SAMPLES = sorted((ROOT / "examples/sambatune/configs").glob("*.yaml"))

# An app without PyTorch. It notes its words, compiles the digits model, and can kill its caller.
LIGHT_APP = f"""
import json, os, sys
with open(os.environ["CALLS"], "a") as calls:
    print(json.dumps([sys.argv[1:], os.environ.get("OMP_NUM_THREADS")]), file=calls)
if "3" in sys.argv and os.path.exists(os.environ["CALLS"] + ".kill"):
    os.kill(os.getppid(), 9)
    sys.exit()
os.execv({str(TOOLS / "sn-compile")!r}, ["sn-compile", {str(DIGITS)!r}, *sys.argv[-3:]])
"""


def write_config(folder, text, app=DIGITS):
    folder.mkdir(exist_ok=True)
    path = folder / "case.yaml"
    path.write_text(f"app: {app}\n{text}\n")
    return path


def tune(folder, config, *flags, status=0):
    """Returns the run's folder."""
    process = run_tool("sambatune", config, *flags, "--artifact-root", folder, status=status)
    return Path(process.stdout.rpartition(" and is in ")[2].strip())


def tune_digits(folder, compile_args, *flags):
    return tune(folder, write_config(folder, f"compile-args: {compile_args}"), *flags)


def rows(run, name):
    with (run / "reports" / name).open(newline="") as file:
        return list(csv.DictReader(file))


def total(table, *columns):
    return sum(float(row[column]) for row in table for column in columns)


def insights(run):
    return read_json(run / "reports/analysis/summary.json")


def light_app(folder, text):
    (folder / "app.py").write_text(LIGHT_APP)
    return write_config(folder, f"{text}\n  CALLS: {folder / 'calls'}", app="app.py")


def calls_of_light_app(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


@pytest.mark.parametrize("flags", ["--arch tiny", "--arch sn40 -o0", "--arch tiny --n-chips 2"])
def test_reports_agree_with_each_other_and_with_sn_run(workspace, flags):
    run = tune_digits(workspace.folder, flags, "--no-advice", "-m", "benchmark", "instrument")
    report = workspace.compile(DIGITS, *flags.split()).run_timing().report

    sections = rows(run, "section_report.csv")
    assert total(sections, "measured latency (cycles)") == report["cycles"]
    assert total(sections, "measured latency (sec)") == pytest.approx(report["seconds"])
    assert all(0.3 < float(row["O/E ratio"]) < 3 for row in sections)
    traffic = total(rows(run, "ddr_report.csv"), "read bytes", "written bytes")
    assert traffic == report["offchip_bytes"]
    for name in ("pcie_report.csv", "tensor_report.csv"):
        assert total(rows(run, name), "seconds") == pytest.approx(report["transfer_seconds"])
    whole, *parts = rows(run, "snprof/summary.csv")
    step_seconds = report["seconds"] + report["transfer_seconds"]
    assert float(whole["Time in sec"]) == pytest.approx(step_seconds)
    assert total(parts, "Percentage") == pytest.approx(100)
    stages = [stage for section in report["sections"] for stage in section["stages"]]
    assert total(rows(run, "stage_report.csv"), "latency (cycles)") == total(stages, "busy_cycles")
    stalls = total(stages, "input_stall_cycles", "output_stall_cycles")
    assert total(rows(run, "stalls_report.csv"), "value") == stalls
    for path in rows(run, "paths_report.csv"):
        assert path["src stage depth"] == "0"
        assert "store" in path["nodes (kNames)"].split("; ")[-1]
    assert {"conv2", "hidden"} <= {row["module"] for row in rows(run, "stack_report.csv")}
    assert len(list(run.glob("reports/plots/floorplan.*.svg"))) == len(sections)
    assert read_json(run / "run.json")["status"] == "success"
    log = (run / "logs/status_summary.log").read_text()
    assert log.startswith("SUCCESS : Overall Run Status")
    with zipfile.ZipFile(run / "reports/collated_report.xlsx") as workbook:
        assert b'"Stage Latency + Stalls"' in workbook.read("xl/workbook.xml")
        assert b"conv2d in conv2" in workbook.read("xl/sharedStrings.xml")


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ("--arch tiny --arch-set pcie.gigabytes_per_second=0.1", "host"),
        ("--arch tiny --arch-set ddr.gigabytes_per_second=1", "memory"),
        ("--arch sn30 -o0", "launch"),
        ("--arch tiny --arch-set network.vector_bytes=4", "network"),
    ],
)
def test_planted_bottleneck_is_the_first_diagnosis(tmp_path, flags, kind):
    found = insights(tune_digits(tmp_path, flags, "--no-advice"))
    assert found["Diagnoses"][0]["kind"] == kind
    assert found["Overview"][2] == ("Host bound" if kind == "host" else "RDU bound")


@pytest.mark.parametrize(
    ("pin", "kind", "cure"),
    [
        ("buffer_depth", "shallow_buffer", "second slot lets conv2d in conv2"),
        ("pcus", "slow_stage", "own decisions"),
    ],
)
def test_bad_decision_is_diagnosed_and_cured(tmp_path, pin, kind, cure):
    pins = tmp_path / "pins.json"
    pins.write_text(json.dumps({"format_version": 1, "decisions": [{"module": "conv2", pin: 1}]}))
    found = insights(tune_digits(tmp_path, f"--arch tiny --mac-human-decision {pins}"))
    assert found["Diagnoses"][0]["kind"] == kind
    assert "conv2d in conv2" in found["Diagnoses"][0]["text"]
    assert any(cure in each["why"] for each in found["Advice"])


@pytest.mark.parametrize(("flags", "key"), [("--arch tiny", "Advice"), ("-o0", "Replacements")])
def test_advice_gives_the_promised_time(workspace, flags, key):
    advice = insights(tune_digits(workspace.folder, flags))[key]
    assert advice
    assert advice == sorted(advice, key=lambda each: each["seconds_after"])
    for each in advice:
        kept = [word for word in flags.split() if word not in each["replaces"]]
        report = workspace.compile(DIGITS, *kept, *each["flags"]).run_timing().report
        assert report["seconds"] == each["seconds_after"] < each["seconds_before"]
        assert each["changes_numerics"] == ("--graphamp-preset" in each["flags"])
        assert each["needs_more_chips"] == (report["chips"] > 1)


def test_compare_names_sections_and_lines(tmp_path):
    runs = [tune_digits(tmp_path, f"--arch tiny {level}", "--no-advice") for level in ("-o0", "")]
    _, sections, lines = run_tool("sambatune", "compare", *runs).stdout.split("\n\n")
    assert "fwd: conv2d in conv1 to max_pool2d" in sections
    assert "train.py:31" in lines
    assert next(line for line in lines.splitlines() if "(launches)" in line).split()[4][0] == "-"
    assert "report.json" in tool_error("sambatune", "compare", runs[0], tmp_path)


def test_sweep_has_a_row_per_point_and_names_the_best(tmp_path):
    text = """compiler-sweep-parameters:
      arch: [tiny, =1+1]
      ddr.gigabytes_per_second: [1, 100]"""
    points = rows(tune(tmp_path, write_config(tmp_path, text), "--no-advice"), "sweep.csv")
    assert [point["best"] for point in points] == ["", "yes", "", ""]
    assert float(points[0]["samples_per_second"]) == pytest.approx(64 / float(points[0]["seconds"]))
    assert points[2]["arch"] == "'=1+1"
    assert "=1+1" in points[2]["error"]


def test_interrupted_sweep_resumes(tmp_path):
    # The baseline has no --depth and fails, which must not stop the sweep.
    config = light_app(tmp_path, "model-sweep-parameters: {depth: [1, 2, 3]}\nenv:")
    (tmp_path / "app.py").write_text("import sys; sys.argv.index('--depth')" + LIGHT_APP)
    (tmp_path / "calls.kill").touch()
    command = [TOOLS / "sambatune", config, "--artifact-root", tmp_path]
    assert subprocess.run(command, check=False, capture_output=True).returncode == -9
    (tmp_path / "calls.kill").unlink()

    points = rows(tune(tmp_path, config, status=1), "sweep.csv")
    assert [words[2] for words, _ in calls_of_light_app(tmp_path)] == ["1", "2", "3", "3"]
    assert len({float(point["seconds"]) for point in points}) == 1
    assert not list(tmp_path.glob("sweep_progress/*"))


def test_words_reach_the_app_without_a_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTER", "a b")
    monkeypatch.setenv("UNRELATED", "not for the logs")
    text = r"""model-args: >
  'x $OUTER' "${OUTER}\"" $OMP_NUM_THREADS
  ; `id` \$HOME --app=/opt/sambaflow/apps/micros/linear_net.py
compile-args: compile --mac-v2
env:
  OMP_NUM_THREADS: 16,
  STRAY": 1"""
    run = tune(tmp_path, light_app(tmp_path, text), "--compile-only")
    ((words, threads),) = calls_of_light_app(tmp_path)
    assert words[:8] == ["compile", "--mac-v2", "x $OUTER", 'a b"', "16,", ";", "`id`", "$HOME"]
    assert Path(words[8].removeprefix("--app=")).is_file()
    assert threads == "16,"
    assert not (run / "reports/report.json").exists()
    assert not any(b"not for the logs" in path.read_bytes() for path in run.rglob("*.*"))


def test_failed_step_is_logged_with_its_command(tmp_path):
    run = tune(tmp_path, write_config(tmp_path, "compile-args: --arch 'no such'"), status=1)
    manifest = read_json(run / "run.json")
    (step,) = manifest["steps"]
    assert manifest["status"] == "failure"
    assert step["command"] in (run / "logs/failures_debug.log").read_text()
    again = subprocess.run(
        shlex.split(step["command"]), check=False, capture_output=True, text=True
    )
    assert "no such" in step["error"]
    assert step["error"] in again.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("compile-arg: -o0", "did you mean 'compile-args'"),
        ('run-args: -n "3', "never closed"),
        ("run-args: $NOT_SET_ANYWHERE", "'NOT_SET_ANYWHERE' is not set"),
        ("samba-sweep-parameters: {batch-size: []}", "at least one value"),
        ("run-app: hook.py", "remove 'run-app'"),
    ],
)
def test_mistake_gets_its_line(tmp_path, text, complaint):
    message = tool_error("sambatune", write_config(tmp_path, text), "--artifact-root", tmp_path)
    assert "case.yaml:2:" in message
    assert complaint in message


@pytest.mark.parametrize("flags", ["-m fast", "-m run --compile-only", "another.yaml"])
def test_wrong_command_line(flags):
    run_tool("sambatune", "digits.yaml", *flags.split(), status=2)


def test_simultaneous_runs_get_separate_folders(tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = set(pool.map(lambda _: tune(tmp_path, "digits", "--compile-only"), range(3)))
    assert len(runs) == 3


def test_app_that_cannot_measure_and_dawdles_is_host_bound(tmp_path):
    (tmp_path / "app.py").write_text("""
import sys, time
assert sys.argv[1] in ("compile", "run")
import torch
from sambaflow import samba
from sambaflow.samba.utils import trace_graph
from sambaflow.samba.utils.argparser import parse_app_args
args = parse_app_args()
model, inputs = torch.nn.Linear(8, 8), (samba.randn(4, 8, name="x", batch_dim=0),)
samba.from_torch_model_(model)
if args.command == "compile":
    sys.exit(not samba.session.compile(model, inputs))
trace_graph(model, inputs, pef=args.pef)
while True:
    time.sleep(0.01)
    samba.session.run(inputs)
""")
    run = tune(tmp_path, write_config(tmp_path, "model-args: --inference", "app.py"), "--no-advice")
    assert "in Python" in insights(run)["Diagnoses"][0]["text"]
    host = {row["Breakdown"]: float(row["Time in sec"]) for row in rows(run, "snprof/summary.csv")}
    assert host["SAMBA"] >= 0.01


@pytest.mark.parametrize(
    "name",
    [
        # Each compile of an app starts PyTorch anew.
        pytest.param(path.name, marks=[pytest.mark.slow] if ".py" in path.read_text() else [])
        for path in SAMPLES
    ],
)
def test_sample(tmp_path, name):
    run = tune(tmp_path, f"/opt/sambaflow/sambatune/configs/{name}", "--no-advice")
    assert rows(run, "section_report.csv")
    if "sweep-parameters" in (run / "test_lists/config.yaml").read_text():
        assert not any(point["error"] for point in rows(run, "sweep.csv"))
