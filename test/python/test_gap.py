"""Why a step is slow: the bound, the gap and the what-if, from the report to the diagnoses."""

import pytest
import torch
from torch import nn

import openrdu
from harness import DIGITS, read_json, run_tool
from tuning import insights, rows, total, tune_model

DOUBLED = {
    "ddr": "ddr.gigabytes_per_second",
    "hbm": "hbm.gigabytes_per_second",
    "link": "network.vectors_per_link",
    "chip_link": "chip_link.gigabytes_per_second",
}


def assert_adds_up(report):
    assert min(report["gap"].values()) >= 0
    assert report["bound_seconds"] + sum(report["gap"].values()) == pytest.approx(report["seconds"])


@pytest.mark.parametrize(
    "flags",
    [
        "--arch tiny --arch-set network.vectors_per_link=1",
        "--arch sn40 -o0",
        "--arch tiny --n-chips 2 --tensor-parallel weight "
        "--arch-set chip_link.gigabytes_per_second=0.1",
    ],
)
def test_the_gap_adds_up_and_the_what_if_comes_true(workspace, flags):
    pef = workspace.compile(DIGITS, *flags.split())
    report = pef.run_timing("--what-if").report
    assert_adds_up(report)
    assert (report["gap"]["waiting_for_other_chips"] > 0) == (report["chips"] > 1)
    parts = (each["bound_seconds"] + sum(each["gap"].values()) for each in report["sections"])
    assert sum(parts) == pytest.approx(report["seconds"])
    resources = DOUBLED.keys() & report["what_if"]
    assert resources
    for resource in resources:
        key = DOUBLED[resource]
        better = pef.run_timing("--arch-set", f"{key}={2 * report['arch'][key]}").report
        assert report["what_if"][resource] == pytest.approx(better["seconds"], rel=1e-3)
        assert "what_if" not in better


@pytest.mark.parametrize("tokens", [1, 16384])
def test_the_bound_is_the_contractions_at_peak_or_each_tensor_moved_once(workspace, tokens):
    with torch.device("meta"):
        model = nn.Sequential(*(nn.Linear(2048, 2048, bias=False) for _ in range(2))).bfloat16()
        x = torch.ones(tokens, 2048).bfloat16()
    pef = workspace.compile(workspace.export(model, [x]), "--arch=sn40", "-o0")
    report = pef.run_timing("--what-if").report
    best = min(report["what_if"].keys() - {"launch"}, key=report["what_if"].get)
    assert best == ("hbm" if tokens == 1 else "compute")
    arithmetic = 2 * 2 * tokens * 2048**2 / report["peak_flops_per_second"]
    movement = (2 * x.nbytes + 2 * 2 * 2048**2) / 1600e9
    assert report["bound_seconds"] == pytest.approx(max(arithmetic, movement))
    assert_adds_up(report)


def test_the_tools_show_both(workspace):
    path, shown = workspace.folder / "run.json", workspace.folder / "shown.json"
    pef = workspace.compile(DIGITS, "--arch", "tiny")
    printed = run_tool("sn-run", pef.path, "--what-if", "--report", path).stdout
    report = read_json(path)
    section = run_tool("sntilestat", path, "--section", report["sections"][0]["name"]).stdout
    for text in (printed, section, run_tool("sntilestat", path, "--json", shown).stdout):
        assert "\nfill and drain " in text
        assert "links twice as wide" in text
    for key in ("bound_seconds", "gap", "what_if"):
        assert read_json(shown)[key] == report[key]


def test_sambatune_names_only_what_helps(tmp_path):
    run = tune_model(tmp_path, "--arch tiny -o0 --arch-set launch.dispatch_us=0", "--no-advice")
    report = read_json(run / "reports/report.json")
    step = [row for row in rows(run, "gap_report.csv") if not row["section id"]]
    assert total(step, "seconds") == pytest.approx(report["seconds"])
    *found, last = insights(run)["Diagnoses"]
    assert last["kind"] == "gap"
    resources = {"memory": "ddr", "shallow_buffer": "buffer_depth"}
    named = [
        each for each in found if resources.get(each["kind"], each["kind"]) in report["what_if"]
    ]
    assert {each["kind"] for each in named} - {"launch"}
    for each in (each for each in named if each["section_id"] is not None):
        section = report["sections"][each["section_id"]]
        seconds = section["bound_seconds"] + sum(section["gap"].values())
        assert section["what_if"][resources.get(each["kind"], each["kind"])] < 0.96 * seconds


@pytest.mark.parametrize("chips", [("tiny", "tiny"), ("tiny", "sn40")])
def test_a_profile_adds_up_the_gaps_of_its_steps(chips):
    x = torch.ones(4, 8)
    modules = [openrdu.compile(nn.Linear(8, 8), x, arch=chip) for chip in chips]
    with openrdu.profile() as profile:
        for module in 3 * modules:
            module(x)
    assert_adds_up(profile.report)
    bound = 3 * sum(module.report["bound_seconds"] for module in modules)
    assert profile.report["bound_seconds"] == pytest.approx(bound)
