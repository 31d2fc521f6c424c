"""The command lines of sn-compile, sn-run and sntilestat, mostly on the demo's model."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from harness import (
    DIGITS,
    Workspace,
    assert_matches,
    read_json,
    run_tool,
    tool_error,
    usage_error,
)

INPUTS = DIGITS.with_name("inputs.safetensors")
EXPECTED = DIGITS.with_name("expected.safetensors")
STATES = ["idle", "exec", "pload", "aload", "chkpt", "quiesce"]


@pytest.fixture(scope="module")
def pef(tmp_path_factory):
    """With a section per operator, so that there are several to tell apart."""
    return Workspace(tmp_path_factory.mktemp("digits")).compile(DIGITS, "-o0", "--num-tiles", 2)


@pytest.fixture(scope="module")
def profile(pef):
    return pef.run_timing()


def saved(path, **tensors):
    save_file(tensors, path)
    return path


@pytest.mark.parametrize("tool", ["sn-compile", "sn-run", "sntilestat"])
class TestEveryTool:
    def test_help_has_examples(self, tool):
        assert re.search(rf"^\s+{tool} \S", run_tool(tool, "--help").stdout, re.MULTILINE)

    def test_version(self, tool):
        assert re.search(r"\d+\.\d+\.\d+", run_tool(tool, "--version").stdout)

    def test_wrong_command_lines_exit_with_2(self, tool):
        assert "--frobnicate" in usage_error(tool, "file", "--frobnicate")
        if tool != "sntilestat":  # Without arguments, it shows the live node.
            usage_error(tool)

    @pytest.mark.parametrize("content", [None, b"", b"\0\1\2\3" * 64, b"PK\3\4"])
    def test_a_missing_or_foreign_file_is_named(self, tool, content, tmp_path):
        path = tmp_path / ("strange.pt2" if tool == "sn-compile" else "strange")
        if content is not None:
            path.write_bytes(content)
        assert "strange" in tool_error(tool, path)


class TestRun:
    @pytest.mark.parametrize(
        "flags",
        [
            "--timing-only --outputs out.npz",
            "--timing-only --random-inputs",
            "--inputs in.npz --random-inputs",
            "--describe --report run.json",
            "--describe --graph forward",
            "--describe --load-state state.npz",
            "--section one",
            "--random-inputs --tolerance 1",
            "--expect want.npz --tolerance=-1",
            "--timing-only -n 0",
            "--timing-only --extent length=many",
            "--timing-only --report same.json --trace ./same.json",
            "--timing-only --report same.json --save-expert-load same.json",
            "--timing-only --expert-load same.json --report same.json",
        ],
    )
    def test_contradictions_are_usage_errors(self, pef, flags):
        usage_error("sn-run", pef.path, *flags.split())

    def test_without_inputs_it_says_what_it_needs(self, pef):
        message = tool_error("sn-run", pef.path)
        assert "'images' as float32[64, 1, 8, 8]" in message and "--random-inputs" in message

    def test_a_wrong_input_is_named_with_what_was_expected(self, pef):
        message = pef.run_error([torch.zeros(64, 1, 8, 9)])
        assert "inputs.safetensors" in message and "images" in message
        assert "[64, 1, 8, 8]" in message

    def test_a_file_that_a_later_flag_overrides_is_named(self, pef):
        said = run_tool("sn-run", pef.path, "--inputs", "first.npz", "--inputs", INPUTS).stderr
        assert "--inputs 'first.npz' is not used" in said

    def test_npz_files_in_and_out(self, pef, tmp_path):
        np.savez(tmp_path / "in.npz", images=load_file(INPUTS)["images"].numpy())
        run_tool("sn-run", pef.path, f"--inputs={tmp_path}/in.npz", f"--outputs={tmp_path}/out.npz")
        ((name, expected),) = load_file(EXPECTED).items()
        assert_matches([torch.from_numpy(np.load(tmp_path / "out.npz")[name])], [expected])

    def test_random_inputs_follow_the_seed(self, pef, tmp_path):
        def outputs(seed):
            path = tmp_path / "out.safetensors"
            run_tool("sn-run", pef.path, "--random-inputs", "--seed", seed, "--outputs", path)
            return path.read_bytes()

        assert outputs(1) == outputs(1) != outputs(2)

    def test_the_summary_tells_predicted_time_from_host_time(self, pef, profile):
        process = run_tool("sn-run", pef.path, "--inputs", INPUTS)
        assert re.search(rf"predicted RDU time .*\({profile.report['cycles']} cyc", process.stdout)
        assert "host time" in process.stdout
        assert process.stderr == ""

    def test_steps_repeat_and_the_report_stays_per_step(self, pef, profile):
        report = pef.run([load_file(INPUTS)["images"]], "-n", 3).report
        assert len(report["host_seconds"]) == 3
        assert report | {"host_seconds": []} == profile.report | {"host_seconds": []}

    def test_only_rates_and_latencies_can_be_overridden(self, pef, profile):
        slow = pef.run_timing("--arch-set", "ddr.gigabytes_per_second=1").report
        assert slow["cycles"] > profile.report["cycles"]
        flags = ["--timing-only", "--arch-set", "tile.rows=4"]
        assert "tile.rows" in tool_error("sn-run", pef.path, *flags)

    def test_describe(self, pef):
        names = [section["name"] for section in pef.summary["sections"]]
        text = run_tool("sn-run", pef.path, "--describe").stdout
        for word in ["images", "float32[64, 10]", "conv1.weight", "Memory map of DDR", *names]:
            assert word in text

        section = pef.summary["sections"][0]
        text = run_tool("sn-run", pef.path, "--describe", "--section", section["name"]).stdout
        assert len(re.findall(r"^pcu\(", text, re.MULTILINE)) == section["pcus"]
        assert len(re.findall(r"^pmu\(", text, re.MULTILINE)) == section["pmus"]
        assert "nowhere" in tool_error("sn-run", pef.path, "--describe", "--section", "nowhere")


class TestExpect:
    def test_the_demo_matches_pytorch(self, workspace):
        pef = workspace.compile(DIGITS)
        process = run_tool("sn-run", pef.path, "--inputs", INPUTS, "--expect", EXPECTED)
        assert "matches" in process.stdout

    def test_a_difference_is_located_and_the_tolerance_decides(self, pef, tmp_path):
        tensors = load_file(EXPECTED)
        tensors["output"][5, 7] += 0.5
        path = saved(tmp_path / "off.safetensors", **tensors)
        command = ["sn-run", pef.path, "--inputs", INPUTS, "--expect", path]
        assert "at [5, 7]" in tool_error(*command)
        run_tool(*command, "--tolerance", 0.1)

    @pytest.mark.parametrize(
        "tensors", [{}, {"logits": torch.zeros(64, 10)}, {"output": torch.zeros(10, 64)}]
    )
    def test_a_file_that_cannot_match_is_refused(self, pef, tensors, tmp_path):
        path = saved(tmp_path / "other.safetensors", **tensors)
        assert "output" in tool_error("sn-run", pef.path, "--inputs", INPUTS, "--expect", path)


class TestEarlierResultsSurvive:
    @pytest.mark.parametrize(
        "flags",
        [
            ["--inputs", EXPECTED],
            ["--random-inputs", "--expect", EXPECTED],
            ["--random-inputs", "--trace", DIGITS / "trace.json"],
        ],
        ids=["wrong inputs", "wrong outputs", "unwritable trace"],
    )
    def test_a_failed_run(self, pef, flags, tmp_path):
        outputs, report = tmp_path / "out.npz", tmp_path / "run.json"
        for path in (outputs, report):
            path.write_text("earlier")
        tool_error("sn-run", pef.path, "--outputs", outputs, "--report", report, *flags)
        assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2

    def test_an_unknown_output_format(self, pef, tmp_path):
        flags = ["--outputs", tmp_path / "out.txt", "--report", tmp_path / "run.json"]
        assert ".safetensors" in tool_error("sn-run", pef.path, "--random-inputs", *flags)
        assert not any(tmp_path.iterdir())

    def test_a_failed_compile(self, tmp_path):
        model = shutil.copy(DIGITS, tmp_path)
        folder = tmp_path / "out" / "digits"

        def results():
            return {p: p.read_bytes() for p in folder.iterdir() if p.suffix != ".log"}

        run_tool("sn-compile", model, "--output-folder", folder.parent)
        earlier = results()
        (tmp_path / DIGITS.name).write_bytes(DIGITS.read_bytes()[:-1000])
        tool_error("sn-compile", model, "--output-folder", folder.parent)
        assert results() == earlier

    def test_a_result_never_replaces_what_is_read(self, pef, profile):
        usage_error("sn-run", pef.path, "--timing-only", "--report", pef.path)
        usage_error("sntilestat", profile.report_path, "--json", profile.report_path)

    @pytest.mark.parametrize("flag", ["--emit-rules", "--emit-decisions"])
    def test_emitted_files(self, flag, workspace):
        model, file = shutil.copy(DIGITS, workspace.folder), workspace.folder / "earlier"
        file.write_text("earlier")
        usage_error("sn-compile", model, flag, model)
        usage_error("sn-compile", model, flag, file, "--optimization-rules", file)
        usage_error("sn-compile", model, flag, file, "--compile-to", "graph")
        small = ["--arch", "tiny", "--arch-set", "ddr.capacity_gib=0.0001"]
        assert "KiB) too few" in workspace.compile_error(model, *small, flag, file)
        tool_error("sn-compile", model, "--arch", "tiny", "--output-folder", model, flag, file)
        assert file.read_text() == "earlier"


class TestCompile:
    def test_plots_of_an_earlier_program_go(self, tmp_path):
        for mode in ("-o0", "-o3"):
            run_tool(
                "sn-compile", DIGITS, mode, "--arch=tiny", "--plot", "--output-folder", tmp_path
            )
        sections = read_json(tmp_path / "digits" / "digits.compile.json")["sections"]
        assert len(list(tmp_path.glob("digits/floorplan.*.svg"))) == len(sections)

    def test_reports_of_an_earlier_program_go_and_its_inputs_stay(self, tmp_path):
        compile_ = ["sn-compile", DIGITS, "--arch=tiny", "--output-folder", tmp_path]
        search = ["--graphamp-preset=auto", "--error-budget=1", "--calibration-inputs", INPUTS]
        run_tool(*compile_, "--compile-to", "graph")
        run_tool(*compile_, *search, "--numerics-report", "--mac-resources", "--plot")
        run_tool(*compile_)
        endings = ["compile.json", "graph.mlir", "mac.log", "pef", "precision.yaml"]
        left = sorted(each.name for each in (tmp_path / "digits").iterdir())
        assert left == [f"digits.{ending}" for ending in endings]

    def test_edited_ir_that_cannot_run_is_refused(self, workspace):
        folder = ["--output-folder", workspace.folder]
        run_tool("sn-compile", DIGITS, "--arch", "tiny", "--compile-to", "tile", *folder)
        file = workspace.folder / "digits" / "digits.tile.mlir"
        workspace.compile(file)
        text = file.read_text()
        first, second, *_ = re.finditer(r"tile\.pcus .*? at <(\(.*?\))", text)
        between = text[first.end() : second.start(1)]
        file.write_text(
            text[: first.start(1)] + second[1] + between + first[1] + text[second.end() :]
        )
        assert "cannot run" in workspace.compile_error(file)

    @pytest.mark.parametrize(
        ("flags", "warning"),
        [
            (["--arch=sn10", "--arch=tiny"], "--arch 'sn10' is not used"),
            (["--arch-set=clock_ghz=2", "--arch-set=clock_ghz=1"], "'clock_ghz=2' is not used"),
            (["-o0", "-o3"], "-o0 is not used"),
            (["--arch=tiny", "--arch=tiny", "--arch-set=dies=1", "--arch-set=clock_ghz=1"], None),
        ],
    )
    def test_no_repeated_flag_is_dropped_in_silence(self, flags, warning):
        said = run_tool("sn-compile", DIGITS, "--check", *flags).stderr
        assert warning in said if warning else not said

    def test_a_flag_for_gradients_draws_a_warning_without_training(self):
        said = run_tool("sn-compile", DIGITS, "--check", "--weight-grad-reduce=bf16sr").stderr
        assert "--weight-grad-reduce has no effect" in said
        said = run_tool("sn-compile", DIGITS, "--check", "--recompute=layers").stderr
        assert "--recompute has no effect" in said

    def test_only_the_chips_of_one_pipeline_stage_divide_its_work(self):
        chips = [DIGITS, "--check", "--n-chips=2"]
        run_tool("sn-compile", *chips, "--pipeline-parallel=2", "--tensor-parallel=none")
        assert "several chips need" in usage_error("sn-compile", *chips, "--tensor-parallel=none")
        said = usage_error("sn-compile", *chips, "--pipeline-parallel=2", "--shard=*=0")
        assert "2 or more in each pipeline stage" in said

    @staticmethod
    def imported(workspace, *flags):
        folder = ["--output-folder", workspace.folder]
        run_tool("sn-compile", DIGITS, *flags, "--compile-to=import", *folder)
        return workspace.folder / "digits/digits.import.mlir"

    def test_arch_set_changes_the_chip_of_a_file(self, workspace):
        first = ("--arch=sn10", "--arch-set=ddr.gigabytes_per_second=7", "--num-tiles=2")
        slower = "--arch-set=clock_ghz=0.5"
        resumed = workspace.compile(self.imported(workspace, *first), slower).run_timing().report
        direct = workspace.compile(DIGITS, *first, slower).run_timing().report
        assert resumed["arch"] == direct["arch"]
        assert len(resumed["tiles"]) == len(direct["tiles"])

    @pytest.mark.parametrize(
        ("first", "then", "target"),
        [
            ("--pipeline-parallel=2", "--n-chips=4", "chips 2, pipeline_stages 2"),
            ("--n-chips=4", "--pipeline-parallel=2", "chips 2, pipeline_stages 2"),
            ("--pipeline-parallel=2", "--pipeline-parallel=3", "chips 1, pipeline_stages 3"),
        ],
    )
    def test_a_flag_changes_only_its_own_count_of_a_file(self, workspace, first, then, target):
        flags = ["--compile-to=import", "--pef-name=next", "--output-folder", workspace.folder]
        run_tool("sn-compile", self.imported(workspace, first), then, *flags)
        assert target in (workspace.folder / "next/next.import.mlir").read_text()

    def test_flags_must_suit_the_pipeline_of_a_file(self, workspace):
        file = self.imported(workspace, "--pipeline-parallel=2")
        assert "cannot share 3 chips" in workspace.compile_error(file, "--n-chips=3")
        assert "--shard needs" in usage_error("sn-compile", file, "--n-chips=2", "--shard=*=0")
        assert "undivided step" in usage_error("sn-compile", file, "-mb=2")

    def test_metadata_is_read_before_the_model(self, workspace):
        missing = workspace.folder / "missing.json"
        said = workspace.compile_error(workspace.folder / "no.pt2", "--pef-metadata", missing)
        assert "missing.json" in said

    def test_an_empty_file_name_is_a_usage_error(self):
        assert "is empty" in usage_error("sn-compile", DIGITS, "--precision-file", "")

    @pytest.mark.parametrize(("phase", "flag"), [("graph", "-o0"), ("flow", "-mb=2")])
    def test_a_flag_for_a_past_phase_draws_a_warning(self, phase, flag, tmp_path):
        folder = ["--output-folder", tmp_path]
        run_tool("sn-compile", DIGITS, "--arch", "tiny", "--compile-to", phase, *folder)
        file = tmp_path / "digits" / f"digits.{phase}.mlir"
        assert not run_tool("sn-compile", file, *folder).stderr
        assert flag.split("=")[0] in run_tool("sn-compile", file, flag, *folder).stderr

    @pytest.mark.parametrize("flag", ["--dim", "--arch-set"])
    def test_an_assignment_without_a_value_is_a_usage_error(self, flag):
        assert "KEY=VALUE" in usage_error("sn-compile", DIGITS, flag, "batch")


class TestReportsAgree:
    def test_the_parts_add_up_to_the_step(self, profile):
        report = profile.report

        def cycles(part):
            return sum(value for key, value in part.items() if key.endswith("_cycles"))

        assert sum(map(cycles, report["sections"])) == report["cycles"]
        assert sum(map(cycles, report["launches"])) == report["cycles"]
        assert {cycles(tile) for tile in report["tiles"]} == {report["cycles"]}
        assert sum(section["flops"] for section in report["sections"]) == report["flops"]
        traffic = [s[memory] for s in report["sections"] for memory in ("ddr", "hbm")]
        assert sum(sum(part.values()) for part in traffic) == report["offchip_bytes"]

    def test_flops_are_the_models(self, profile):
        multiply_adds_per_image = 64 * 16 * 9 + 64 * 32 * 16 * 9 + 512 * 32 + 32 * 10
        assert profile.report["flops"] == 2 * 64 * multiply_adds_per_image

    def test_compiler_and_simulator_see_the_same_sections(self, pef, profile):
        def facts(summary):
            return {s["name"]: (s["calls"], s["pcus"], s["pmus"]) for s in summary["sections"]}

        assert facts(profile.report) == facts(pef.summary)

    def test_the_trace_covers_the_step(self, pef, tmp_path):
        report = pef.run_timing("--trace", tmp_path / "trace.json").report
        events = read_json(tmp_path / "trace.json")["traceEvents"]
        launches = [event for event in events if event.get("cat") == "launch"]
        assert len(launches) == len(report["launches"])
        step_us = report["seconds"] * 1e6
        assert sum(event["dur"] for event in launches) == pytest.approx(step_us, abs=0.002)
        firing_ends = [e["ts"] + e["dur"] for e in events if e.get("cat") == "firing"]
        assert 0 < max(firing_ends) <= step_us + 0.002


class TestTilestat:
    def test_text_json_and_csv_tell_the_same(self, profile, tmp_path):
        files = ["--json", tmp_path / "s.json", "--csv", tmp_path / "s.csv"]
        lines = run_tool("sntilestat", profile.report_path, *files).stdout.splitlines()
        assert max(map(len, lines)) <= 100
        statistics = read_json(tmp_path / "s.json")
        csv_rows = csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
        text_rows = [line.split() for line in lines if line.startswith("/XRDU")]

        for tile, csv_row, text_row in zip(statistics["tiles"], csv_rows, text_rows, strict=True):
            shares = [tile[state] for state in STATES]
            assert sum(shares) == pytest.approx(100)
            assert [float(csv_row[state]) for state in STATES] == shares
            assert text_row[:7] == [tile["tile"], *(f"{share:.1f}" for share in shares)]

        seconds = [section["seconds"] for section in statistics["sections"]]
        assert seconds == sorted(seconds, reverse=True)
        assert sum(seconds) == pytest.approx(profile.report["seconds"])

    def test_skip_idle_leaves_out_the_unused_tiles(self, profile):
        def tiles(*flags):
            return re.findall(
                r"TILE_(\d)", run_tool("sntilestat", profile.report_path, *flags).stdout
            )

        assert len(tiles()) == 8
        assert tiles("--skip-idle") in (["0"], ["1"], ["0", "1"])

    def test_sections_point_at_the_models_lines(self, profile):
        source = DIGITS.with_name("train.py").read_text().splitlines()
        section, line = next(
            (section["name"], operator["source"])
            for section in profile.report["sections"]
            for operator in section["operators"]
            if operator["module"].endswith("conv2")
        )
        assert "self.conv2(" in source[int(line.removeprefix("train.py:")) - 1]
        assert line in run_tool("sntilestat", profile.report_path).stdout
        assert line in run_tool("sntilestat", profile.report_path, "--section", section).stdout

    def test_a_report_saved_on_windows_reads_the_same(self, profile, tmp_path):
        path = tmp_path / "run.json"
        path.write_text(profile.report_path.read_text(), encoding="utf-8-sig", newline="\r\n")
        texts = [run_tool("sntilestat", file).stdout for file in (path, profile.report_path)]
        assert texts[0] == texts[1]

    def test_other_json_is_refused_with_the_cure(self, pef, profile, tmp_path):
        assert "--report" in tool_error("sntilestat", pef.path.with_suffix(".compile.json"))
        (tmp_path / "new.json").write_text(json.dumps(profile.report | {"version": 99}))
        assert "99" in tool_error("sntilestat", tmp_path / "new.json")
