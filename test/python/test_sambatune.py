"""sambatune: its configuration, its reports, its sweeps and its logs."""

import json
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import zipfile
from collections import Counter, OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import openpyxl.utils.escape
import pytest
import torch
from torch import nn

from harness import DIGITS, HANG_SECONDS, TOOLS, read_json, run_tool, tool_error
from tuning import insights, rows, total, tune, tune_model, write_config

VENDOR_COLUMNS = {
    "snprof/summary.csv": "Breakdown|Time in nsec|Time in sec|Percentage",
    "section_report.csv": "section_id|chip_id|partition_id|section type|"
    "measured throughput, samples/s|measured latency (cycles)|measured latency (sec)|"
    "measured DDR read BW, GB/s|measured DDR write BW, GB/s|measured DDR total BW, GB/s|"
    "measured PMU count|measured PMU utilization|measured PCU count|measured PCU utilization",
    "stage_report.csv": "section id|stage depth|stage id|related stage ids|"
    "non-buffer template names",
    "bandwidth_report.csv": "source_unit_name|event_name|required_avg_bandwidth|"
    "bandwidth_vec/cycles|slowdown_factor|manhattan_distance|number_iterations|"
    "number_iterations_global|bank_conflict_count",
    "paths_report.csv": "section id|buffer chain|latency|nodes (kNames)|nodes (NodeName)|"
    "src stage depth|dst stage depth",
}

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
# The baseline has no --depth. Its failure must not stop a sweep, and saves profiling the host.
FAIL_BASELINE = "import sys; sys.argv.index('--depth')"


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return tune_model(tmp_path_factory.mktemp("digits"), "--arch tiny", "--no-advice")


def light_app(folder, text):
    (folder / "app.py").write_text(LIGHT_APP)
    return write_config(folder, f"{text}\n  CALLS: {folder / 'calls'}", app="app.py")


def calls_of_light_app(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


@pytest.mark.parametrize(
    "flags", ["--arch tiny", "--arch sn40 -o0", "--arch tiny --n-chips 2 --tensor-parallel weight"]
)
def test_reports_agree_with_each_other_and_with_sn_run(workspace, flags):
    run = tune_model(workspace.folder, flags, "--no-advice", "-m", "benchmark", "instrument")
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
    assert total(rows(run, "source_report.csv"), "seconds") == pytest.approx(report["seconds"])
    buffers = [buffer for section in report["sections"] for buffer in section["buffers"]]
    on_chip = total(buffers, "read_bytes", "written_bytes")
    assert total(rows(run, "bandwidth_report.csv"), "bytes") == on_chip
    last = rows(run, "launch_report.csv")[-1]
    end = total([last], *(column for column in last if column.endswith("(sec)")))
    assert end == pytest.approx(report["seconds"])
    for path in rows(run, "paths_report.csv"):
        assert path["src stage depth"] == "0"
        assert "store" in path["nodes (kNames)"].split("; ")[-1]
    assert len(list(run.glob("reports/plots/floorplan.*.svg"))) == len(sections)

    unified = read_json(run / "reports/unified.json")
    assert total(unified["section"], "measured latency (cycles)") == report["cycles"]
    assert unified["performance"] == read_json(run / "reports/runtime_perf_info.json")
    assert unified["performance"]["offchip_bytes"] == report["offchip_bytes"]


def test_reports_have_the_vendors_columns_and_rows(digits):
    for name, columns in VENDOR_COLUMNS.items():
        assert "|".join(rows(digits, name)[0]).startswith(columns)
    breakdown = ", ".join(row["Breakdown"] for row in rows(digits, "snprof/summary.csv"))
    assert breakdown == "TOTAL, SAMBA, PYTHON TO C, RUN SETUP, RUN HW, XFER, ARGINS, CONV FUNC"
    assert "-1" in {row["stage id"] for row in rows(digits, "stage_report.csv")}
    connections = rows(digits, "bandwidth_report.csv")
    for row in connections:
        slowdown = float(row["required_avg_bandwidth"]) / float(row["bandwidth_vec/cycles"])
        assert float(row["slowdown_factor"]) == pytest.approx(slowdown)
    assert 1 < max(int(row["manhattan_distance"]) for row in connections) < 4 * 8
    assert list(insights(digits))[:3] == ["Overview", "Host", "RDU"]


def test_folders_and_logs_are_the_vendors(digits):
    root = digits.parents[1]
    assert re.fullmatch(r"sambatune_gen/case(_\d+){4}", digits.relative_to(root).as_posix())
    (build,) = root.glob("apps/tiny__*_digits")
    assert (build / "compile" / build.name / f"{build.name}.pef").exists()
    for kind in "benchmark", "snprof", "instr-count":
        assert json.loads((root / "perf_data" / kind / f"{build.name}.json").read_text())
    assert len(list(digits.glob("reports/snconfig/show_node_*.json"))) == 2
    assert read_json(digits / "run.json")["status"] == "success"
    log = (digits / "logs/status_summary.log").read_text()
    assert log.startswith("SUCCESS : Overall Run Status\n    SUCCESS : Compile (")


def test_workbook_has_each_stages_stalls_under_it(digits):
    workbook = openpyxl.load_workbook(digits / "reports/collated_report.xlsx")
    vendors = ["Stage Latency", "PMU Bandwidth", "Paths", "Stage Latency + Stalls"]
    assert workbook.sheetnames[:4] == vendors
    heading, *lines = workbook["Stage Latency + Stalls"].values
    nested = [dict(zip(heading, line, strict=True)) for line in lines]
    assert [row["kind"] for row in nested[:4]] == [None, "STALL_RD0", "STALL_WR0", None]
    stalls = [row for row in nested if row["kind"]]
    assert total(stalls, "csr_value") == total(rows(digits, "stalls_report.csv"), "value")


def test_stack_tracing_follows_a_section_from_its_python_to_its_cycles(digits):
    section = rows(digits, "section_report.csv")[0]
    traced = read_json(digits / "reports/hypersections/0.json")
    mapping, schedule, placement, benchmark = (layer["figures"] for layer in traced["layers"])
    assert mapping["section type"] == section["section type"] == "Forward"
    assert mapping["estimated PCUs"] == placement["PCUs"] == int(section["measured PCU count"])
    assert mapping["estimated PMUs"] == placement["PMUs"]
    fastest, slowest = (placement[f"{end} latency with DRAM (cycles)"] for end in ("min", "max"))
    assert fastest <= mapping["estimated latency (cycles)"] <= slowest
    assert schedule["calls"] == int(section["calls"])
    assert benchmark["O/E ratio"] == float(section["O/E ratio"])
    assert traced["layers"][0]["ir"].startswith(f"flow.section @{section['section name']} ")
    assert "tile.pcus" in traced["layers"][2]["ir"]
    assert read_json(digits / "reports/mac_resources.json")["sections"][0]["pcus"]

    execution = float(section["execution (sec)"])
    assert traced["firings"]
    assert all(
        -1e-9 <= start <= start + length <= execution for _, start, length in traced["firings"]
    )

    lines = DIGITS.with_name("train.py").read_text().splitlines()
    excerpts = read_json(digits / "reports/sources.json")["excerpts"]
    assert {each["source"] for each in excerpts} >= {row["source"] for row in traced["stack"]}
    for each in excerpts:
        assert each["lines"][each["line"] - each["first_line"]] == lines[each["line"] - 1]

    events = read_json(digits / "reports/stack_chrome_tracing_report.json")["traceEvents"]
    calls = [event for event in events if event.get("cat") == "call"]
    assert len(calls) == total(rows(digits, "section_report.csv"), "calls")
    assert mapping in [event["args"] for event in events]


def test_each_placed_unit_has_its_load(digits):
    section = read_json(digits / "reports/report.json")["sections"][0]
    units = read_json(digits / "reports/hypersections/0.json")["units"]
    kinds = Counter(kind for _, _, kind, _, _ in units)
    assert kinds == {
        "PCU": section["pcus"],
        "PMU": section["pmus"],
        "AG": section["address_generators"],
    }
    for _, _, kind, percent, stages in units:
        busy = sum(section["stages"][stage]["busy_cycles"] for stage in stages)
        share = min(100 * busy / section["execution_cycles"], 100)
        assert 0 <= percent <= 100 if kind == "PMU" else percent == pytest.approx(share, abs=0.06)
    assert "conv1: conv2d" in next(digits.glob("reports/plots/floorplan.*_0.svg")).read_text()


def test_training_has_sections_of_each_type_and_names_stay_text(workspace):
    name = '=HYPERLINK("x")<b>'

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.add_module(name, nn.Linear(8, 8))

        def forward(self, x):
            return getattr(self, name)(x).square().mean()

    model = workspace.export(Model(), [torch.randn(4, 8)])
    run = tune_model(workspace.folder, "--optimizer adamw -o0", "--no-advice", model=model)
    types = {row["section type"] for row in rows(run, "section_report.csv")}
    assert types == {"Forward", "Backward", "Optimizer"}
    assert f"'{name}" in {row["module"] for row in rows(run, "stack_report.csv")}
    sheet = openpyxl.load_workbook(run / "reports/collated_report.xlsx")["Stack"]
    assert {cell.data_type for row in sheet for cell in row if cell.value == name} == {"s"}
    assert not any("<b>" in path.read_text() for path in run.glob("reports/plots/*.svg"))


def test_a_name_like_a_character_code_stays_text_in_the_workbook(workspace):
    name = "_x0041_x0042_"
    model = workspace.export(nn.Sequential(OrderedDict({name: nn.Linear(8, 8)})), [torch.ones(8)])
    run = tune_model(workspace.folder, "--arch tiny", "--no-advice", model=model)
    with zipfile.ZipFile(run / "reports/collated_report.xlsx") as workbook:
        stored = re.findall("<t>(.*?)</t>", workbook.read("xl/sharedStrings.xml").decode())
    assert name in map(openpyxl.utils.escape.unescape, stored)


def test_a_computer_without_a_node_is_tuned_too(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENRDU_NODE_DIR", "none")
    assert rows(tune_model(tmp_path, "--arch tiny", "--no-advice"), "section_report.csv")


def test_compare_names_sections_and_lines(tmp_path):
    runs = [tune_model(tmp_path, f"--arch tiny {level}", "--no-advice") for level in ("-o0", "")]
    _, sections, lines = run_tool("sambatune", "compare", *runs).stdout.split("\n\n")
    assert "fwd: conv2d in conv1 to max_pool2d" in sections
    assert "train.py:31" in lines
    assert next(line for line in lines.splitlines() if "(launches)" in line).split()[4][0] == "-"
    assert "report.json" in tool_error("sambatune", "compare", runs[0], tmp_path)


def test_compare_shows_a_cure_on_the_host(digits, tmp_path):
    for name, seconds in ("slow", 0.5), ("cured", 0.25):
        file = shutil.copytree(digits, tmp_path / name) / "reports/runtime_perf_info.json"
        file.write_text(json.dumps(read_json(file) | {"python_seconds": seconds}))
    text = run_tool("sambatune", "compare", tmp_path / "slow", tmp_path / "cured").stdout
    assert "500 ms per step before, and 250 ms after" in text


def test_sweep_has_a_row_per_point_and_names_the_best(tmp_path):
    text = """compiler-sweep-parameters:
      arch: [tiny, =1+1]
      ddr.gigabytes_per_second: [1, 100]"""
    points = rows(tune(tmp_path, write_config(tmp_path, text), "--no-advice"), "sweep.csv")
    assert [point["best"] for point in points] == ["", "yes", "", ""]
    assert float(points[0]["samples_per_second"]) == pytest.approx(64 / float(points[0]["seconds"]))
    assert points[1]["flags"] == "'--arch tiny --arch-set ddr.gigabytes_per_second=100"
    assert points[2]["arch"] == "'=1+1"
    assert "=1+1" in points[2]["error"]


@pytest.mark.parametrize("sweep", ["o0: [true, false]", "o: [0, 3]"])
def test_sweep_overrides_a_switch_of_the_configuration(digits, tmp_path, sweep):
    text = f"compile-args: --arch tiny -o0\ncompiler-sweep-parameters:\n  {sweep}"
    run = tune(tmp_path, write_config(tmp_path, text), "--no-advice")
    expected = [read_json(each / "reports/report.json")["seconds"] for each in (run, digits)]
    assert [float(point["seconds"]) for point in rows(run, "sweep.csv")] == expected


def test_sweep_takes_chip_keys_without_a_group(tmp_path):
    text = "compile-args: --arch tiny\ncompiler-sweep-parameters: {dies: [1], clock_ghz: [2]}"
    (point,) = rows(tune(tmp_path, write_config(tmp_path, text), "--no-advice"), "sweep.csv")
    assert point["flags"] == "'--arch-set dies=1 --arch-set clock_ghz=2"


def test_process_that_an_app_leaves_behind_is_not_waited_for(tmp_path):
    config = light_app(tmp_path, "env:")
    (tmp_path / "app.py").write_text(
        "import subprocess\n"
        f"with open({str(tmp_path / 'pid')!r}, 'w') as file:\n"
        "    print(subprocess.Popen(['sleep', '9999']).pid, file=file)" + LIGHT_APP
    )
    try:
        tune(tmp_path, config, "--compile-only")
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)


def test_app_ends_when_sambatune_is_killed(tmp_path):
    os.mkfifo(tmp_path / "alive")
    (tmp_path / "app.py").write_text(
        f"import os, time; alive = open({str(tmp_path / 'alive')!r}, 'w')\n"
        f"os.kill(os.getppid(), 9); time.sleep({2 * HANG_SECONDS})"
    )
    config = write_config(tmp_path, "", app="app.py")
    command = [TOOLS / "sambatune", config, "--artifact-root", tmp_path]
    with os.fdopen(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)) as alive:
        assert subprocess.run(command, check=False).returncode == -9
        assert select.select([alive], [], [], HANG_SECONDS)[0]


def test_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    config = light_app(tmp_path, "model-args: ~/a '~/b' c~/\nenv:")
    config.write_text(config.read_text().replace("app.py", "~/app.py"))
    tune(tmp_path, config, "--compile-only")
    ((words, _),) = calls_of_light_app(tmp_path)
    assert words[1:4] == [f"{tmp_path}/a", "~/b", "c~/"]


def test_file_of_the_wrong_kind_is_named(tmp_path):
    assert f"the line 'app: {DIGITS}'" in tool_error("sambatune", DIGITS)
    (tmp_path / "model.pt").touch()
    message = tool_error("sambatune", write_config(tmp_path, "", app="model.pt"))
    assert "case.yaml:1:6: expected a .py script" in message


def test_interrupted_sweep_resumes(tmp_path):
    config = light_app(tmp_path, "model-sweep-parameters: {depth: [1, 2, 3]}\nenv:")
    (tmp_path / "app.py").write_text(FAIL_BASELINE + LIGHT_APP)
    (tmp_path / "calls.kill").touch()
    command = [TOOLS / "sambatune", config, "--artifact-root", tmp_path]
    assert subprocess.run(command, check=False, capture_output=True).returncode == -9
    (tmp_path / "calls.kill").unlink()

    points = rows(tune(tmp_path, config, status=1), "sweep.csv")
    assert [words[2] for words, _ in calls_of_light_app(tmp_path)] == ["1", "2", "3", "3"]
    assert len({float(point["seconds"]) for point in points}) == 1
    assert not list(tmp_path.glob("sweep_progress/*"))


@pytest.mark.parametrize("edited", ["base.yaml", "sizes.py", "notes.txt"])
def test_interrupted_sweep_repeats_the_points_whose_inputs_changed(tmp_path, edited):
    (tmp_path / "base.yaml").write_text("extends: tiny\n")
    (tmp_path / "chip.yaml").write_text("extends: base.yaml\n")
    (tmp_path / "sizes.py").touch()
    (tmp_path / "notes.txt").touch()
    text = (
        f"compile-args: --arch {tmp_path}/chip.yaml\nmodel-sweep-parameters: {{depth: [1, 2, 3]}}"
    )
    config = light_app(tmp_path, f"{text}\nenv:")
    reading = f"{FAIL_BASELINE}\nif '2' in sys.argv: import sizes; open('{tmp_path}/notes.txt')"
    (tmp_path / "app.py").write_text(reading + LIGHT_APP)
    (tmp_path / "calls.kill").touch()
    command = [TOOLS / "sambatune", config, "--no-advice", "--artifact-root", tmp_path]
    assert subprocess.run(command, check=False, capture_output=True).returncode == -9
    (tmp_path / "calls.kill").unlink()
    (tmp_path / "calls").unlink()

    with (tmp_path / edited).open("a") as file:
        file.write("clock_ghz: 2\n")
    tune(tmp_path, config, "--no-advice", status=1)
    depths = [words[4] for words, _ in calls_of_light_app(tmp_path)]
    assert depths == (["1", "2", "3"] if edited == "base.yaml" else ["2", "3"])


def test_trials_are_timed_like_the_baseline(workspace):
    class Loss(nn.Sequential):
        def forward(self, x):
            return self[0](x).sum()

    model = workspace.export(Loss(nn.Linear(8, 8)), [torch.ones(4, 8)])
    text = (
        "compile-args: --arch tiny --optimizer sgd --data-parallel\n"
        "run-args: --timing-only --world-size 4 --reduce-on-rdu\n"
        "compiler-sweep-parameters: {seed: [0]}"
    )
    run = tune(workspace.folder, write_config(workspace.folder, text, model), "--no-advice")
    baseline = read_json(run / "reports/report.json")
    assert baseline["reduction"]["on_rdu"]
    summary = read_json(run / "reports/compile.json")
    assert 4 * 72 <= summary["state_bytes_per_chip"] <= summary["weight_bytes_per_chip"]
    assert total(rows(run, "sweep.csv"), "seconds") == baseline["seconds"]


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
    step = manifest["steps"][0]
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
        ("samba-sweep-parameters: {clock_ghz: [1]}\nrun-args: --arch-set clock_ghz=2", "run-args"),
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


def test_placeholders_take_the_processs_value_or_drop_their_flag(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA_DIR", "/data")
    text = """compile-args: --data-dir $DATA_DIR --mac-human-decision $UNET_HD --log=$UNET_HD -b 2
env:
  DATA_DIR: DATA_DIR
  UNET_HD: UNET_HD"""
    tune(tmp_path, light_app(tmp_path, text), "--compile-only")
    ((words, _),) = calls_of_light_app(tmp_path)
    assert words[:5] == ["compile", "--data-dir", "/data", "-b", "2"]


def test_failed_step_does_not_stop_the_rest(tmp_path):
    # The light app compiles, but cannot run. Nor does it leave a mac_resources.json.
    config = light_app(tmp_path, "run-app: broken.py\nenv:")
    (tmp_path / "broken.py").write_text("raise SystemExit('error: no data')")
    run = tune(tmp_path, config, "--no-advice", "--modes", "run", status=1)
    assert "FAILURE : Run the app" in (run / "logs/status_summary.log").read_text()
    assert "broken.py run" in (run / "logs/status_debug.log").read_text()
    assert rows(run, "bandwidth_report.csv")[0]["slowdown_factor"] == ""
    script = run / "reports/run_benchmarks/raw_data/run_with_benchmark.sh"
    assert "no data" in subprocess.run(script, check=False, capture_output=True, text=True).stderr


def test_vendors_command_line_and_default_root(tmp_path, monkeypatch):
    monkeypatch.setenv("DUMP_ROOT", str(tmp_path))
    config = write_config(
        tmp_path, "compile-args: --arch tiny\nrun-args:\nparameter-sweep-batch: 1"
    )
    flags = "--no-advice", "--disable-override", "--modes", "benchmark", "run", "--"
    process = run_tool("sambatune", *flags, config)
    assert process.stderr.count("has no effect") == 2
    assert re.search(r"^\d\d-\w{3} [\d:]{8} - Info - SUCCESS: Compile$", process.stderr, re.M)
    assert f"sambatune_ui --directory {tmp_path}/artifact_root/sambatune_gen" in process.stdout
