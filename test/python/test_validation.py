"""The fitted chips, the error that reports state, and the validation behind both."""

import dataclasses
import functools

import pytest
import torch
import transformers
import yaml

from harness import DIGITS, ROOT, read_json, run_tool
from openrdu import cli
from validation import checking, presenting
from validation.chips import CHIPS
from validation.fitting import fit_chip, sample
from validation.predicting import Predictor, assignments
from validation.results import Ratio, Result, errors_of, graded, read_table
from validation.rows import Row, Workload, read_rows

ROWS = {row.id: row for row in read_rows()}
RESULTS = read_table(ROOT / "validation/results.csv", Result)


def test_published_rates_become_times():
    # The sources of the first three also give a latency, or steps and their total time.
    expected = {
        "lib-llama-3-8b-b16-l128": 0.5549,
        "alcf-gpt1.5b-dp32": 2179.229 / 800,
        "sc22-bert-large-dp2": 30.756 / 10,
        "peng-gemm-128": 23.97e-6,
        "peng-relu-4096": 2.162e-3,
        "kl-llama3.1-8b-8": 1.712e-3,
    }
    assert {name: ROWS[name].seconds for name in expected} == pytest.approx(expected, rel=1e-3)


def test_a_fit_sees_no_outlier_and_nothing_of_what_it_leaves_out():
    rows = [row for row in ROWS.values() if row.chip == "sn40"]
    assert {row.source for row in checking.seen_by(rows)} == {"lib", "micro", "kl", "infercom"}
    assert "lib-llama-2-7b-ttft-b16" not in {row.id for row in checking.seen_by(rows)}
    others = checking.seen_by(rows, "model", "llama-3-8b")
    assert {row.model for row in others} == {"llama-2-7b", "gpt-oss-120b"}
    assert "lib" not in {row.source for row in checking.seen_by(rows, "source", "lib")}


def test_a_fit_finds_the_chip_that_made_the_times_despite_an_outlier(tmp_path):
    truth = {"ddr.efficiency": 0.7, "ddr.stream_share": 0.33, "launch.dispatch_us": 40}
    predict = Predictor(tmp_path, "sn10")
    workloads = [Workload("relu", width=size) for size in (64, 256, 2048, 4096)]
    workloads += [Workload("gemm", width=size) for size in (64, 2048, 4096)]
    rows = [Row("", "sn10", w, predict.seconds(w, assignments(truth))) for w in workloads]
    rows.append(dataclasses.replace(rows[2], seconds=3 * rows[2].seconds))
    surfaces = {
        row: sample(CHIPS["sn10"], functools.partial(predict.seconds, row.workload)) for row in rows
    }
    found = fit_chip(CHIPS["sn10"], rows, surfaces.__getitem__)
    assert found["launch.dispatch_us"] == pytest.approx(40, rel=0.15)
    assert found["ddr.efficiency"] * found["ddr.stream_share"] == pytest.approx(0.231, rel=0.1)


def test_the_published_files_follow_from_the_results():
    assert sorted(result.id for result in RESULTS) == sorted(ROWS)
    ratios = read_table(ROOT / "validation/ratios.csv", Ratio)
    assert (ROOT / "validation/results.md").read_text() == presenting.page(RESULTS, ratios)
    assert (ROOT / "runtime/Arch/errors.yaml").read_text() == presenting.expected_errors(RESULTS)


@pytest.mark.parametrize(
    "name", ["peng-gemm-6144", "dab-gpt2-o3-d1600-l1", "lib-llama-3-8b-b16-l512"]
)
def test_the_results_are_those_of_todays_tools(tmp_path, name):
    (result,) = (result for result in RESULTS if result.id == name)
    now = Predictor(tmp_path, f"{result.row.chip}-fitted").seconds(result.row.workload)
    # A mapping that changes by more makes the stated errors untrue.
    assert now == pytest.approx(result.fitted, rel=0.15), "run: python -m validation --refit"


@pytest.mark.parametrize("chip", CHIPS.values(), ids=list(CHIPS))
def test_a_fitted_chip_changes_only_its_few_parameters(chip):
    def figures(name):
        keys = yaml.safe_load(run_tool("sn-compile", "--arch", name, "--print-arch").stdout)
        groups = {group: inner for group, inner in keys.items() if isinstance(inner, dict)}
        inner = {(f"{g}.{key}", value) for g in groups for key, value in groups[g].items()}
        return inner | {(key, keys[key]) for key in keys.keys() - groups.keys() - {"name"}}

    changed = {key for key, _ in figures(chip.fitted_name) - figures(chip.name)}
    assert changed <= {each.key for each in chip.parameters} | {key for key, *_ in chip.chosen}
    assert 1 <= len(changed) <= 8
    fitted = dict(figures(chip.fitted_name))
    assert all(each.grid[0] <= fitted[each.key] <= each.grid[-1] for each in chip.parameters)


@pytest.mark.parametrize(
    ("chip", "kind", "flags"),
    [("sn10", "operators", []), ("sn30", "training", ["--optimizer=sgd"])],
)
def test_reports_state_the_error_of_their_kind(workspace, tmp_path, chip, kind, flags):
    errors = errors_of(graded(RESULTS, chip, kind), "other_models")
    model = workspace.export(torch.nn.Linear(8, 1), [torch.empty(8)])
    run = workspace.compile(model, f"--arch={chip}-fitted", *flags).run_timing()
    stated = run.report["expected_error"]
    assert stated["median_percent"] == pytest.approx(errors.median, abs=0.051)
    assert stated["worst_percent"] == pytest.approx(errors.worst, abs=0.051)
    shown = run_tool("sntilestat", run.report_path, "--json", tmp_path / "tiles.json").stdout
    assert stated["text"] in shown
    assert read_json(tmp_path / "tiles.json")["expected_error"] == stated


@pytest.mark.parametrize(
    ("compile_flags", "run_flags", "said"),
    [
        (["--arch=sn20"], [], "no measurements"),
        (["--arch=sn40-fitted"], [], "no measurements of workloads like this one"),
        (["--arch=sn30"], [], "sn30-fitted is fitted"),
        (["--arch=sn10-fitted", "--arch-set=tiles=1"], [], "differs from sn10-fitted"),
        (["--arch=sn10-fitted"], ["--arch-set=clock_ghz=2"], "no measurements"),
    ],
)
def test_reports_say_when_the_error_is_unknown(workspace, compile_flags, run_flags, said):
    pef = workspace.compile(DIGITS, *compile_flags)
    assert pef.run_timing(*run_flags).report["expected_error"]["median_percent"] is None
    assert said in run_tool("sn-run", pef.path, "--timing-only", *run_flags).stdout


@pytest.mark.parametrize("unit", ["pcu", "ddr"])
def test_an_efficiency_slows_the_estimate_and_the_run_but_leaves_the_peaks(workspace, unit):
    model = workspace.export(torch.matmul, [torch.empty(512, 512), torch.empty(512, 512)])

    def cycles(efficiency):
        flags = ["--arch=tiny", f"--arch-set={unit}.efficiency={efficiency}", "--mac-resources"]
        pef = workspace.compile(model, *flags)
        (estimate,) = read_json(pef.path.with_name("mac_resources.json"))["sections"]
        report = pef.run_timing().report
        assert report["peak_flops_per_second"] == pytest.approx(6.144e12)
        assert report["peak_offchip_bytes_per_second"] == pytest.approx(25.6e9)
        return estimate["cycles"], report["cycles"]

    # Both are so low that this unit alone sets the pace.
    assert cycles(0.005) == pytest.approx([2 * count for count in cycles(0.01)], rel=0.1)


def test_a_plan_is_padded_as_the_vendors_programs_are(tmp_path):
    sizes = {"hidden_size": 256, "num_attention_heads": 2, "max_position_embeddings": 6000}
    transformers.LlamaConfig(num_hidden_layers=2, **sizes).save_pretrained(tmp_path)
    words = ["plan", str(tmp_path), "--arch=sn40-fitted", "--input-tokens=10,3000,4000"]
    assert cli.main([*words, f"--chart={tmp_path}/c.svg", f"--json={tmp_path}/p.json"]) == 0
    short, long, longer = read_json(tmp_path / "p.json")["plans"]
    assert [each["padded_tokens"] for each in (short, long, longer)] == [4096, 4096, 6000]
    # Layers, keys and values, tokens, features, and bytes.
    assert short["cache_bytes_per_chip"] == 2 * 2 * 4096 * 256 * 4
    assert short["seconds"] == long["seconds"] < longer["seconds"]
    errors = errors_of(graded(RESULTS, "sn40", "inference"), "other_models")
    assert short["expected_error"]["median_percent"] == pytest.approx(errors.median, abs=0.051)


def test_one_stream_reaches_its_share_of_the_memory_and_more_streams_more(workspace):
    def rate(streams, share):
        inputs = [torch.empty(1 << 24, device="meta") for _ in range(streams)]
        model = workspace.export(lambda *xs: sum(xs).sum(), inputs)
        pef = workspace.compile(model, "--arch=sn10", f"--arch-set=ddr.stream_share={share}")
        report = pef.run_timing().report
        return report["offchip_bytes"] / report["seconds"]

    rates = [rate(1, 0.2), rate(3, 0.2), rate(4, 0.5)]
    assert rates == pytest.approx([20e9, 60e9, 100e9], rel=0.05)


def test_the_softwares_habits_cost_traffic(workspace):
    def traffic(model, *flags):
        return workspace.compile(model, "--arch=sn10", *flags).run_timing().report["offchip_bytes"]

    with torch.device("meta"):
        product = workspace.export(torch.matmul, [torch.empty(4096, 4096)] * 2)
        layer = torch.nn.TransformerEncoderLayer(128, 4, 128, dropout=0, batch_first=True)
        attention = workspace.export(layer, [torch.empty(8, 1024, 128)])
    assert traffic(product, "--arch-set=software.pmus_per_block=8") > 2 * traffic(product)
    storing = ("--optimizer=sgd", "--arch-set=software.recomputes=false")
    assert traffic(attention, *storing) > traffic(attention, "--optimizer=sgd") + 32 * 2**20 * 4


def test_a_lookup_of_large_entries_waits_for_the_host(workspace):
    def wait(columns):
        table, ids = torch.empty(8, 64, columns), torch.zeros(1, dtype=torch.long)
        pef = workspace.compile(
            workspace.export(lambda x, i: x[i] * 2, [table, ids]), "--arch=sn40"
        )
        slow = pef.run_timing("--arch-set=software.host_lookup_kib=64")
        return slow.report["seconds"] - pef.run_timing().report["seconds"]

    assert wait(128) == 0
    assert wait(256) == pytest.approx(20e-6)


def test_a_gather_at_known_places_does_not_wait_for_the_host(workspace):
    model = workspace.export(lambda x: x[torch.arange(8), torch.arange(8)] * 2, [torch.empty(8, 8)])
    pef = workspace.compile(model, "--arch=sn40")
    slow = pef.run_timing("--arch-set=software.host_lookup_kib=64")
    assert slow.report["cycles"] == pef.run_timing().report["cycles"]
