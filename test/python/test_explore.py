"""`openrdu explore` finds a true front, which the ordinary commands confirm."""

import csv
import json
import shutil
import signal
import sys
import time

import pytest
import transformers
import yaml

import cluster
import openrdu
from browsing import open_file
from harness import DIGITS, HANG_SECONDS, Workspace
from openrdu.explore.study import read_study

EXPLORE = [sys.executable, "-m", "openrdu", "explore", "study.yaml", "--output-folder", "found"]
STUDY = {
    "arch": "tiny",
    "workloads": {"digits": {"model": "digits.pt2", "flags": "--effort fast"}},
    "vary": {"tile.rows": [4, 6, 8], "ddr.gigabytes_per_second": {"from": 5, "to": 25, "step": 10}},
    "minimize": ["seconds", "area_mm2"],
}


def write_study(folder, **changes):
    shutil.copy(DIGITS, folder)
    (folder / "study.yaml").write_text(yaml.safe_dump(STUDY | changes, sort_keys=False))
    return folder / "study.yaml"


def read_rows(folder):
    with (folder / "found" / "trials.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_front_is_true_and_a_failure_is_recorded(tmp_path):
    name = "=</script><b>x"
    vary = STUDY["vary"] | {"tile.rows": [1, 4, 8], "weight-type": [None, "int8"]}
    write_study(tmp_path, vary=vary, workloads={name: STUDY["workloads"]["digits"]})
    assert "18 points" in cluster.run(*EXPLORE, cwd=tmp_path)
    rows = read_rows(tmp_path)
    assert f"'{name}.seconds" in rows[0]
    assert all(("PMUs in a tile" in row["error"]) == (row["tile.rows"] == "1") for row in rows)
    measured = [row for row in rows if not row["error"]]
    points = [(float(row["seconds"]), float(row["area_mm2"])) for row in measured]
    workspace = Workspace(tmp_path)
    for row, own in zip(measured, points, strict=True):
        beaten = any(other != own and all(map(float.__le__, other, own)) for other in points)
        assert row["on_front"] == str(not beaten).lower()
        if not beaten:
            flags = ["--weight-type", row["weight-type"]] if row["weight-type"] else []
            flags += ["--effort", "fast", "--arch", tmp_path / "found" / row["chip_file"]]
            report = workspace.compile(tmp_path / "digits.pt2", *flags).run_timing().report
            assert (report["seconds"], report["joules"]) == pytest.approx(
                (own[0], float(row["joules"]))
            )

    with open_file(tmp_path / "found" / "report.html") as page:
        assert page.locator(".chart").first.locator(".scatterlayer .point").count() == 12 + 1
        assert page.locator(".chart .barlayer .point").count() > 6
        assert name in page.locator("#designs tr").first.inner_text()
        assert page.locator("b").count() == 0


def test_a_changed_study_drops_its_old_chips_and_says_what_gained_nothing(tmp_path):
    write_study(tmp_path, vary={"ddr.gigabytes_per_second": [5, 15, 25]})
    cluster.run(*EXPLORE, cwd=tmp_path)
    edited, *_ = sorted((tmp_path / "found" / "chips").iterdir())
    edited.write_text("# Mine.\n" + edited.read_text())
    vary = {"launch.dispatch_us": [50, 100], "ddr.capacity_gib": [8, 16]}
    write_study(tmp_path, vary=vary, minimize=["seconds", "joules"])
    said = cluster.run(*EXPLORE, cwd=tmp_path)
    assert "No point is better than tiny as it is." in said
    assert said.count("the time is the same") == said.count("only ddr.capacity_gib differs") == 1
    front = {
        tmp_path / "found" / row["chip_file"] for row in read_rows(tmp_path) if row["chip_file"]
    }
    assert set(edited.parent.iterdir()) == {edited, *front}


def test_a_killed_study_goes_on_and_keeps_its_limits(tmp_path):
    vary = STUDY["vary"] | {"pmu.capacity_kib": {"from": 16, "to": 128, "step": 16}}
    write_study(tmp_path, vary=vary, trials=20, limits={"area_mm2": 40})
    process = cluster.start(*EXPLORE, "--jobs", 1, cwd=tmp_path)
    deadline = time.monotonic() + HANG_SECONDS
    while len(saved := list(tmp_path.glob("found/points/*/design-*.json"))) < 4:
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=HANG_SECONDS)
    stamps = [path.stat().st_mtime_ns for path in saved]

    assert "Going on from" in cluster.run(*EXPLORE, cwd=tmp_path)
    rows = read_rows(tmp_path)
    assert len({tuple(row.values()) for row in rows}) == len(rows) == 20
    assert all(float(row["area_mm2"]) <= 40 for row in rows)
    assert [path.stat().st_mtime_ns for path in saved] == stamps
    assert "Reading" not in cluster.run(*EXPLORE, cwd=tmp_path)
    assert read_rows(tmp_path) == rows

    workloads = {"digits": {"model": "digits.pt2", "flags": "-o0"}}
    write_study(tmp_path, vary=vary, trials=1, workloads=workloads)
    assert "Going on" not in cluster.run(*EXPLORE, cwd=tmp_path)


def test_a_language_model_gets_the_figures_of_plan(tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    transformers.LlamaConfig(vocab_size=256, num_hidden_layers=2, **sizes).save_pretrained(
        tmp_path / "llama"
    )
    flags = "--input-tokens 16 --output-tokens 4 --effort fast"
    workloads = {"chat": {"plan": "llama", "flags": flags}}
    write_study(tmp_path, arch="sn40", workloads=workloads, vary={"tile.rows": [4]})
    cluster.run(*EXPLORE, "--jobs", 1, cwd=tmp_path)
    (row,) = read_rows(tmp_path)
    chip = ["--arch", f"found/{row['chip_file']}"]
    cluster.run("openrdu", "plan", "llama", *flags.split(), *chip, "--json", "p.json", cwd=tmp_path)
    plan = json.loads((tmp_path / "p.json").read_bytes())
    assert (plan["seconds"], plan["joules"]) == pytest.approx(
        (float(row["seconds"]), float(row["joules"]))
    )
    assert 0 < 3 * plan["joules_per_output_token"] < plan["joules"]


def test_jobs_of_slurm_give_the_same_points(tmp_path):
    write_study(tmp_path, trials=2)
    cluster.run(*EXPLORE, "--jobs", 2, cwd=tmp_path)
    local = read_rows(tmp_path)
    shutil.rmtree(tmp_path / "found")
    with cluster.private_slurm():
        on_slurm = [*EXPLORE, "--jobs", 2, "--slurm", "--slurm-set"]
        assert "partition" in cluster.run(*on_slurm, "partition=none", cwd=tmp_path, fails=True)
        cluster.run(*on_slurm, "time=5", cwd=tmp_path)
    assert read_rows(tmp_path) == local


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vary": {"tile.row": [1]}}, r"study.yaml:7:3: .* did you mean 'tile.rows'"),
        ({"vary": {"tiles": {"from": 4, "to": 1}}}, "at least its 'from'"),
        ({"vary": {"tiles": {"from": 1, "to": 9, "step": 1e-9}}}, "larger 'step'"),
        ({"vary": {"cost.process_nm": [3, 5]}}, "is an assumption"),
        ({"vary": {"dim": ["n=1"]}}, "cannot vary"),
        ({"limits": {"area": 1}}, "did you mean 'area_mm2'"),
        ({"minimize": "time"}, "it has seconds, joules"),
        ({"trials": 0.5}, "a whole number"),
        ({"arch": "sn41"}, "study.yaml:1:7: unknown chip"),
        ({"format_version": 2, "new": 1}, "upgrade OpenRDU"),
        ({"workloads": {"a": {"model": "no.pt2"}}}, "no file 'no.pt2'"),
        ({"workloads": {"a": {"model": "digits.pt2", "flags": "--arch sn40"}}}, "sets --arch"),
        ({"workloads": {"a": {"plan": "llama", "flags": "--batch-size 1,2"}}}, "one value"),
    ],
)
def test_a_wrong_study_names_the_place_and_the_cure(tmp_path, changes, message):
    with pytest.raises(openrdu.Error, match=message):
        read_study(write_study(tmp_path, **changes))


def test_a_study_as_editors_save_it_reads_the_same(tmp_path):
    path = write_study(tmp_path)
    clean, text = read_study(path), path.read_text()
    path.write_bytes(("# A title\n\n" + text).replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_study(path).variables == clean.variables
    assert clean.variables[1].values == ("5", "15", "25")
