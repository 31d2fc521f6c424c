"""The mapper's regimes, and the user's control over it."""

import os
import re

import pytest
import torch
from torch import nn

import zoo
from harness import DIGITS, Workspace, assert_matches, run_eager, write_decisions


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    torch.manual_seed(0)
    workspace = Workspace(tmp_path_factory.mktemp("bert"))
    model, inputs = zoo.bert(4, 21, **zoo.ENCODER, **zoo.VOCABULARY)
    return workspace.export(model, inputs), inputs, run_eager(model, inputs)


def decide(workspace, *decisions):
    return "--mac-human-decision", write_decisions(workspace.folder, *decisions)


def stages_of(report, module):
    """The stages of contractions that a module's operators have a part in."""
    return [
        stage
        for section in report["sections"]
        for stage in section["stages"]
        if stage["kind"] == "contract"
        and any(section["operators"][i]["module"].endswith(module) for i in stage["operators"])
    ]


def weightless(workspace, rows, features):
    options = {"device": "meta", "dtype": torch.bfloat16}
    layer = nn.Linear(features, features, bias=False, **options)
    return workspace.export(layer, [torch.empty(rows, features, **options)])


def test_one_token_streams_its_weights_at_the_memorys_rate(workspace):
    report = (
        workspace.compile(weightless(workspace, 1, 12288), "--arch", "sn40").run_timing().report
    )
    assert report["offchip_bytes"] < 1.01 * 2 * 12288**2
    assert report["offchip_bytes"] / report["seconds"] > 0.75 * 1600e9


def test_a_product_larger_than_the_chip_keeps_it_busy(workspace):
    pef = workspace.compile(weightless(workspace, 24576, 24576), "--arch", "sn40")
    report = pef.run_timing().report
    assert report["flops"] / report["seconds"] > 0.6 * report["peak_flops_per_second"]


def test_faster_memory_does_not_leave_a_small_chip_bound_by_its_pmus(workspace):
    def seconds(rate):
        flags = ("--arch", "tiny", "--arch-set", f"ddr.gigabytes_per_second={rate}")
        pef = workspace.compile(DIGITS, *flags)
        return pef.run_timing().report["seconds"]

    assert seconds(102.4) < 1.1 * seconds(25.6)


def test_more_effort_never_gives_a_slower_program(workspace, bert):
    fast, normal, best = (
        workspace.compile(bert[0], "--arch", "tiny", "--effort", effort).run_timing().report
        for effort in ("fast", "normal", "best")
    )
    assert fast["cycles"] >= normal["cycles"] >= best["cycles"]
    assert fast["cycles"] > best["cycles"]


def test_a_trial_takes_the_time_of_the_program_that_is_built(workspace, bert):
    pef = workspace.compile(bert[0], "--arch", "tiny", "--effort", "best", "--seed", 3)
    tried = dict(re.findall(r"(section_\d+) gets .* simulated, it takes (\d+) cycles", pef.log))
    sections = {section["name"]: section for section in pef.run_timing().report["sections"]}
    assert tried
    for name, cycles in tried.items():
        assert sections[name]["execution_cycles"] == int(cycles) * sections[name]["calls"]


def test_the_program_is_the_same_on_one_processor(workspace, bert):
    def compile_on(processors):
        os.sched_setaffinity(0, processors)
        return workspace.compile(bert[0], "--effort", "best").path.read_bytes()

    every = os.sched_getaffinity(0)
    try:
        alone = compile_on({min(every)})
    finally:
        together = compile_on(every)
    assert alone == together


def test_more_layers_add_calls_and_no_sections(workspace):
    def compile_layers(count):
        with torch.device("meta"):
            layers = [nn.Sequential(nn.Linear(512, 512), nn.LayerNorm(512)) for _ in range(count)]
            model = workspace.export(nn.Sequential(*layers), [torch.empty(64, 512)])
        return workspace.compile(model, "--arch", "tiny").summary["sections"]

    few, many = compile_layers(12), compile_layers(48)
    assert len(many) == len(few)
    assert sum(s["calls"] for s in many) > 3 * sum(s["calls"] for s in few)


def test_a_small_model_has_one_launch_though_its_layers_repeat(workspace):
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(50, 32), nn.TransformerEncoder(layer, 3), nn.Linear(32, 5)
    ).eval()
    pef = workspace.check(model, [torch.randint(50, (6, 11))], "--arch", "sn40")
    assert [section["calls"] for section in pef.summary["sections"]] == [1]


def wide_layers(count):
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(512, 512), nn.LayerNorm(512), nn.GELU()) for _ in range(count))
    )


def test_looped_layers_load_their_weights_ahead_and_do_not_drain(workspace):
    flags = ("--arch", "sn40", "--arch-set", "hbm.gigabytes_per_second=400")
    pef = workspace.check(wide_layers(24), [torch.randn(1024, 512)], *flags)
    report = pef.run_timing().report
    looped = max(report["sections"], key=lambda section: section["calls"])
    assert looped["launches"] == 1 and looped["calls"] >= 6
    assert looped["gap"]["fill_and_drain"] < 0.1 * looped["bound_seconds"]
    assert "its calls overlap" in pef.log


def test_stages_share_pcus_only_where_those_have_the_passes(workspace):
    def square_twice(x):
        y = x @ x.T / 32
        return y @ y

    def units_and_pcus(*flags):
        pef = workspace.check(square_twice, [torch.randn(1024, 1024)], "--arch", "sn40", *flags)
        sections = pef.run_timing().report["sections"]
        return [
            (sum(s["units"] for s in section["stages"] if s["kind"] == "contract"), section["pcus"])
            for section in sections
        ]

    ((units, pcus),) = units_and_pcus()
    assert pcus <= 1040 < units
    one_pass = ["--arch-set=pcu.passes=1", "--arch-set=pcu.stages=24"]
    assert all(units <= pcus for units, pcus in units_and_pcus(*one_pass))


@pytest.mark.parametrize("arch", ["tiny", "sn30"])
def test_emitted_decisions_reproduce_the_time(workspace, bert, arch):
    path = workspace.folder / "emitted.json"
    free = workspace.compile(bert[0], "--arch", arch, "--emit-decisions", path)
    # They hold even against a mode that would cut everywhere the decisions do not.
    pinned = workspace.compile(
        bert[0], "--arch", arch, "--mac-human-decision", path, "--max-stages", 1
    )
    seconds = [pef.run_timing().report["seconds"] for pef in (free, pinned)]
    assert seconds[1] == pytest.approx(seconds[0], rel=0.05)


def test_decisions_pin_cuts_tiles_units_and_depths(workspace, bert):
    model, inputs, expected = bert
    tile = {"rows": 21, "columns": 148, "sum": 60}
    pins = {"section": "begin", "tile": tile, "pcus": 4, "buffer_depth": 3}
    pef = workspace.compile(model, *decide(workspace, {"module": "*.layer.1.intermediate", **pins}))
    result = pef.run(inputs)
    assert_matches(result.outputs, expected)
    (stage,) = stages_of(result.report, "layer.1.intermediate.dense")
    assert (stage["firings"], stage["units"]) == (4, 4)
    last = result.report["sections"][-1]
    assert next(s for s in last["stages"] if s["kind"] != "load") == stage
    writer = last["stages"].index(stage)
    assert [buffer["depth"] for buffer in last["buffers"] if buffer["writer"] == writer] == [3]


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        ({"module": "model.poolr.dense"}, ["decisions[0]", "model.pooler.dense"]),
        ({"module": "*", "pcu": 2}, ["decisions[0]", "pcus"]),
        ({"module": "*.dense", "pcus": 17}, ["17 PCUs", "16"]),
        ({"module": "*.pooler.dense", "tile": {"rows": 10}}, ["10 'rows'"]),
        ({"module": "*.pooler.dense", "tile": {"batch": 2}}, ["larger than the 1 "]),
        ({"module": "*.pooler.dense", "buffer_depth": 5000}, ["5000", "16384 bytes"]),
        ({"module": "*.pooler.dense", "tile": [1]}, ["one block per loop"]),
        ({"module": "model.encoder", "section": "continue"}, ["does not fit tiny", "PCUs"]),
    ],
)
def test_a_decision_that_cannot_be_met_names_the_limit(workspace, bert, decision, words):
    message = workspace.compile_error(bert[0], "--arch", "tiny", *decide(workspace, decision))
    assert all(word in message for word in words), message


def test_a_missing_decision_file_is_an_error_and_a_foreign_one_a_warning(workspace, bert):
    path = workspace.folder / "vendor.json"
    assert "vendor.json" in workspace.compile_error(bert[0], "--mac-human-decision", path)
    path.write_text('{"sections": [[0, 1]]}')
    assert "warning" in workspace.compile(bert[0], "--mac-human-decision", path).warnings


@pytest.mark.parametrize("flags", ["-mb 2", "--mapping spatial --num-spatial-batches 2"])
def test_the_batch_streams_in_parts(workspace, bert, flags):
    model, inputs, expected = bert
    result = workspace.compile(model, *flags.split()).run(inputs)
    assert_matches(result.outputs, expected)
    assert [stage["firings"] for stage in stages_of(result.report, "0.output.dense")] == [2]


def test_spatial_mapping_is_one_launch_or_an_error(workspace):
    layers = nn.Sequential(*(nn.Linear(32, 32) for _ in range(12)))
    model = workspace.export(layers, [torch.randn(8, 32)])
    (section,) = workspace.compile(model, "-o0", "--mapping", "spatial").summary["sections"]
    assert section["calls"] == 1
    message = workspace.compile_error(model, "--mapping", "spatial", "--arch", "tiny")
    assert "does not fit tiny" in message
    assert "--mapping spatial" in message


def test_scaling_factors_leave_units_idle(workspace):
    model = weightless(workspace, 4096, 4096)
    (whole,) = workspace.compile(model).summary["sections"]
    flags = ["--resources-scaling-factors", 0.25, 0.05, 1]
    (part,) = workspace.compile(model, *flags).summary["sections"]
    assert part["pcus"] <= 320 < whole["pcus"]
    assert part["pmus"] <= 64 < whole["pmus"]


def test_sections_that_cannot_be_routed_are_cut_smaller(workspace):
    def chain(x):
        values = [x]
        for index in range(60):
            values.append(torch.tanh(values[index] @ values[index // 2]) / 2 + torch.eye(32) / 4)
        return values[-1]

    # All routes share one row, and loading is so slow that the mapper wants few sections.
    keys = "tile.rows=1 tile.columns=256 tile.address_generators=64 pmu.capacity_kib=64"
    flags = [f"--arch-set={key}" for key in (*keys.split(), "launch.program_load_us=1000")]
    inputs = (torch.randn(32, 32) / 16,)
    pef = workspace.compile(workspace.export(chain, inputs), "--arch", "tiny", *flags)
    assert "too crowded to route a longer section" in pef.log
    assert "trying sections of at most" not in pef.log
    assert_matches(pef.run(inputs).outputs, run_eager(chain, inputs))
