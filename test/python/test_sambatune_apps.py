"""sambatune on SambaFlow apps, and its samples. Each command of an app starts PyTorch anew."""

import os
import shlex
import subprocess
import sys

import pytest

from harness import ROOT, Pef, read_json, run_tool
from tuning import insights, rows, total, tune, write_config

SAMPLES = sorted((ROOT / "examples/sambatune/configs").glob("*.yaml"))

# It has no measuring command and makes no profiling call.
COMMON = """
import sys, time
assert sys.argv[1] in ("compile", "run")
import torch
from sambaflow import samba
from sambaflow.samba.utils import trace_graph
from sambaflow.samba.utils.argparser import parse_app_args
args = parse_app_args()
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())
inputs = (samba.randn(4, 8, name="x", batch_dim=0),)
samba.from_torch_model_(model)
"""
COMPILE = f"{COMMON}samba.session.compile(model, inputs)\n"
RUN = f"""{COMMON}
import itertools, threading
# Its worker never ends, and its loader stalls in one step of three, which a median would hide.
threading.Thread(target=threading.Event().wait).start()
batches = itertools.count()

def load_batch():
    if next(batches) % 3 == 1:
        time.sleep(0.09)
    return [inputs[0].double()]

trace_graph(model, inputs, pef=args.pef)
while True:
    samba.session.run(load_batch())
"""
LOADING = f"""{COMMON}
class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 4 * 12

    def __getitem__(self, index):
        time.sleep(0.02)
        return torch.ones(8)

# A step takes long to simulate, and meanwhile the workers always catch up.
from openrdu import _native
simulate = _native.Session.run
_native.Session.run = lambda *arguments: (time.sleep(0.1), simulate(*arguments))

trace_graph(model, inputs, pef=args.pef)
for batch in torch.utils.data.DataLoader(Slow(), batch_size=4, num_workers=2):
    samba.session.run([batch])
"""

# It notes each start. Its own --seed is not the compiler's, and it looks at the chip's name.
SWEPT = """
import sys
print(*sys.argv[1:-3], file=open("starts", "a"))
import torch
from sambaflow import samba
from sambaflow.samba.utils.argparser import parse_app_args
args = parse_app_args(common_parser_fn=lambda parser: parser.add_argument("--seed"))
width = 8 if vars(args)["arch"] == "tiny" else 256
model = torch.nn.Sequential(torch.nn.Linear(8, width), torch.nn.ReLU())
samba.session.compile(model, samba.randn(args.batch_size, 8), config_dict=vars(args))
"""

VENDOR_UNET = "/opt/sambaflow/apps/image/segmentation"
VENDOR_SIZES = "--batch-size 64 --in-channels=3 --in-width=256 --in-height=256"
# The vendor's two documented configurations, with its paths and its placeholders.
VENDOR_CONFIGS = {
    "/opt/sambaflow/apps/micros/linear_net.py": """
model-args: -b 128 -mb 64 --in-features 512 --out-features 128
compile-args: compile --plot
run-args: -n 10000""",
    f"{VENDOR_UNET}/compile.py": f"""
run-app: {VENDOR_UNET}/hook.py
compile-args: >
  {VENDOR_SIZES} --enable-conv-tiling --mac-v2 --mac-human-decision $UNET_HD
run-args: >
  {VENDOR_SIZES}
  --data-transform-config {VENDOR_UNET}/segmentation/datasets/data_transforms_config.yaml
  --num-workers 4 --mode train --init-features 32 --epochs 1 --data-dir $DATA_DIR
  --data-cache-dir $DATA_CACHE_DIR --log-dir $LOG_DIR --samba-runtime-profile --run-benchmark
  --benchmark-steps 10 --benchmark-warmup-steps 2
env:
  UNET_HD: UNET_HD
  DATA_DIR: DATA_DIR
  DATA_CACHE_DIR: DATA_CACHE_DIR
  LOG_DIR: LOG_DIR""",
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check_run(run):
    report = read_json(run / "reports/report.json")
    assert total(rows(run, "section_report.csv"), "measured latency (cycles)") == report["cycles"]
    traffic = total(rows(run, "ddr_report.csv"), "read bytes", "written bytes")
    assert traffic == report["offchip_bytes"]


def tune_two_scripts(folder, *flags, run=RUN):
    (folder / "build.py").write_text(COMPILE)
    (folder / "hook.py").write_text(run)
    text = "run-app: hook.py\nmodel-args: --inference\ncompile-args: -o3 -o0"
    return tune(folder, write_config(folder, text, "build.py"), *flags)


def test_app_that_cannot_measure_and_dawdles_is_host_bound(tmp_path):
    run = tune_two_scripts(tmp_path, "--no-advice")
    found = insights(run)
    assert found["Overview"][2] == "Host bound"
    assert "sleep under load_batch (hook.py:" in found["Diagnoses"][0]["text"]
    host = {row["Breakdown"]: float(row["Time in sec"]) for row in rows(run, "snprof/summary.csv")}
    assert host["SAMBA"] >= 0.02
    assert host["CONV FUNC"] > 0 < host["PYTHON TO C"]
    assert "load_batch" in {row["function"] for row in rows(run, "python_report.csv")}
    assert "load_batch" in (run / "reports/pyinstrument/run.html").read_text()


def test_a_slow_simulation_does_not_hide_a_loaders_workers(tmp_path):
    run = tune_two_scripts(tmp_path, "--no-advice", "--modes", "run", run=LOADING)
    host = {row["Breakdown"]: float(row["Time in sec"]) for row in rows(run, "snprof/summary.csv")}
    # Each of two workers needs 80 ms for a batch.
    assert host["TOTAL"] >= 0.04


def test_a_saved_trace_takes_only_the_flags_that_the_app_leaves_alone(tmp_path):
    (tmp_path / "app.py").write_text(SWEPT.replace("vars(args))", "{'n_chips': 1})"))
    command = [sys.executable, "app.py", "compile", "--inference", "--pef-name=app"]
    subprocess.run(command, check=True, env=os.environ | {"OPENRDU_TRACE_FOLDER": str(tmp_path)})
    trace = read_json(tmp_path / "trace.json")
    assert {"-o1", "--graphamp-preset", "-mb"} <= set(trace["open_flags"])
    assert not {"--seed", "--arch", "--n-chips", "--inference"} & set(trace["open_flags"])
    run_tool("sn-compile", *trace["words"], "--pef-name=again")
    reports = [Pef(tmp_path / f"out/{x}/{x}.pef").run_timing().report for x in ("app", "again")]
    assert reports[0]["cycles"] == reports[1]["cycles"]


@pytest.mark.slow
def test_a_sweep_traces_once_for_each_model(tmp_path):
    (tmp_path / "app.py").write_text(SWEPT)
    text = "compile-args: --inference\nsamba-sweep-parameters: {o: [0, 3], arch: [tiny, sn30]}"
    run = tune(tmp_path, write_config(tmp_path, text, "app.py"), "--no-advice")
    starts = (tmp_path / "starts").read_text().splitlines()
    assert [each.split()[3:4] for each in starts if "compile" in each][1:] == [["tiny"], ["sn30"]]
    for point in rows(run, "sweep.csv"):
        words = ["compile", "--inference", *shlex.split(point["flags"][1:]), "--pef-name", "again"]
        subprocess.run([sys.executable, "app.py", *words], check=True)
        report = Pef(tmp_path / "out/again/again.pef").run_timing().report
        assert report["seconds"] == float(point["seconds"])


@pytest.mark.slow
def test_advice_for_an_app_gives_the_promised_time_from_one_trace(tmp_path):
    run = tune_two_scripts(tmp_path)
    assert (run / "logs/run.log").read_text().count("build.py compile") == 1
    found = insights(run)
    (advice,) = (each for each in found["Advice"] if each["flags"] == ["-o1"])
    words = ["compile", "-o3", "-o0", "--inference", *advice["flags"], "--pef-name", "again"]
    subprocess.run([sys.executable, "build.py", *words], check=True)
    report = Pef(tmp_path / "out/again/again.pef").run_timing().report
    assert report["seconds"] == advice["seconds_after"] < advice["seconds_before"]


@pytest.mark.slow
@pytest.mark.parametrize("app", VENDOR_CONFIGS)
def test_vendors_documented_configuration(tmp_path, app):
    run = tune(tmp_path, write_config(tmp_path, VENDOR_CONFIGS[app], app), "--no-advice")
    check_run(run)
    assert rows(run, "python_report.csv")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.name, marks=[pytest.mark.slow] if ".py" in path.read_text() else [])
        for path in SAMPLES
    ],
)
def test_sample(tmp_path, name):
    config = f"/opt/sambaflow/sambatune/configs/{name}"
    modes = ["run"] if name in ("linear_net.yaml", "unet_e2e.yaml") else ["benchmark"]
    run = tune(tmp_path, config, "--no-advice", "--modes", *modes)
    check_run(run)
    if "sweep-parameters" in (run / "test_lists/config.yaml").read_text():
        assert not any(point["error"] for point in rows(run, "sweep.csv"))
