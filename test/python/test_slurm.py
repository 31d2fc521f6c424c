"""The job scripts, on the private SLURM."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import safetensors.torch

import cluster
from harness import HANG_SECONDS, assert_matches, read_json

PRETRAIN = "submit-bert-pretrain-job-LBS1024.sh"
# sbatch's own --wait looks at the job only every half minute, in the end.
SUBMIT_AND_WAIT = """
job=$(sbatch --parsable "$@") || exit
while squeue --noheader --jobs="$job" | grep -q .; do sleep 0.2; done
scontrol show job "$job" | grep -q JobState=COMPLETED
"""
# Of the processes that have this host name, from within a step.
LIST_LISTENERS = """
hostname "$1"
folder=$(mktemp -d)
settings=$("$0" start "$folder")
eval "$settings"
trap '"$0" stop "$folder"; rm -r "$folder"' EXIT
srun --gres=rdu:1 sh -c 'ss -Hltnp | grep -F "$(pgrep --ns $$ --nslist uts | sed "s/.*/pid=&,/")"'
"""


@pytest.fixture(scope="module", autouse=True)
def slurm():
    with cluster.private_slurm() as folder:
        yield folder


def submit(script, rdus, folder, *flags, **settings):
    """Copies the script and edits its OUTDIR, as users do."""
    text = (cluster.SLURM_EXAMPLES / script).read_text()
    folder.mkdir(exist_ok=True)
    (folder / script).write_text(re.sub("(?m)^OUTDIR=.*", f"OUTDIR='{folder}/my results'", text))
    options = ["--output=job.log", f"--gres=rdu:{rdus}", "-c", 8, script, *flags]
    return cluster.start("sh", "-c", SUBMIT_AND_WAIT, "sh", *options, cwd=folder, **settings)


def log_of(job, folder, fails=False):
    job.communicate(timeout=HANG_SECONDS)
    log = (folder / "job.log").read_text()
    assert (job.returncode != 0) == fails, log
    return log


def test_more_rdus_than_the_node_has_are_refused():
    said = cluster.run("sbatch", "--gres=rdu:9", "--wrap", "true", fails=True)
    assert "Requested node configuration is not available" in said


def test_a_folder_in_use_is_left_alone(slurm, tmp_path):
    script = cluster.SLURM_EXAMPLES / "private-slurm.sh"
    assert "stop it first" in cluster.run(script, "start", slurm, fails=True)
    assert "other files" in cluster.run(script, "start", slurm / "state", fails=True)
    assert "no SLURM was started" in cluster.run(script, "stop", tmp_path, fails=True)
    assert "rdu:8" in cluster.run("sinfo", "--format=%G")


@pytest.mark.parametrize(
    ("name", "namespaces"),
    [
        ("127.0.1.1", "--uts"),
        pytest.param("192.0.2.1", "--uts", marks=pytest.mark.slow),
        pytest.param("127.0.1.1", "--uts --net", id="no other interface"),
    ],
)
def test_it_runs_on_loopback_wherever_the_hosts_name_leads(name, namespaces):
    """A name that is an address resolves to it, whatever /etc/hosts says."""
    apart = ["unshare", *namespaces.split()]
    if subprocess.run([*apart, "true"], check=False).returncode != 0:
        pytest.skip("giving a process its own host name needs root")
    commands = ("ip link set lo up" if "--net" in apart else "") + LIST_LISTENERS
    said = cluster.run(
        *apart, "bash", "-ec", commands, cluster.SLURM_EXAMPLES / "private-slurm.sh", name
    )
    for program in ("slurmctld", "slurmd", "srun"):
        addresses = re.findall(rf'(\S+):\d+ +\S+ +users:\(\("{program}"', said)
        assert set(addresses) == {"127.0.0.1"}, said


@pytest.mark.parametrize(
    ("script", "rdus"),
    [(PRETRAIN, 2), pytest.param("submit-bert-pretrain-job.sh", 8, marks=pytest.mark.slow)],
)
def test_pretraining_job(tmp_path, script, rdus):
    job = submit(script, rdus, tmp_path, "--learning_rate", 0.003, BATCH=4, STEPS=20)
    log = log_of(job, tmp_path)
    assert f"at world size {rdus}" in log and "e2e_latency" in log
    results = tmp_path / "my results" / "hf_output_lrg_run"
    assert (results / "train_steps.txt").read_text() == "10\n20\n"
    earlier, later = map(float, (results / "step_loss.txt").read_text().split())
    assert later < earlier
    assert (results / "checkpoint-20" / "model.safetensors").exists()


@pytest.mark.slow
def test_squad_job(tmp_path):
    assert "e2e_latency" in log_of(submit("submit-bert-squad-job.sh", 1, tmp_path), tmp_path)
    results = tmp_path / "my results" / "hf_output_squad_run"
    (entry,) = read_json(results / "log_history.json")
    assert entry.keys() >= {"exact", "f1", "epoch", "total_flos", "step"}
    assert (results / "eval_results_squad.txt").read_text().startswith("exact = ")
    assert any((tmp_path / "my results" / "squad_cache").iterdir())


def rank_process(folder, rank):
    """Of the job that was submitted from that folder."""
    wanted = {f"SLURM_SUBMIT_DIR={folder}".encode(), f"OMPI_COMM_WORLD_RANK={rank}".encode()}
    for listed in cluster.run("scontrol", "listpids").splitlines()[1:]:
        environment = Path(f"/proc/{listed.split()[0]}/environ")
        if environment.exists() and wanted <= set(environment.read_bytes().split(b"\0")):
            return int(listed.split()[0])
    raise AssertionError(f"rank {rank} is not running")


@pytest.mark.slow
def test_a_killed_job_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    settings = {"BATCH": 8, "STEPS": 100}
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    log_of(submit(PRETRAIN, 2, unbroken, **settings), unbroken)
    settings["PEF"] = shutil.copy(unbroken / "my results/bert/bert.pef", tmp_path)

    results = Path("my results", "hf_output_lrg_run")
    job = submit(PRETRAIN, 2, broken, "--save_steps", 10, **settings)
    while job.poll() is None and not any((broken / results).glob("checkpoint-*")):
        time.sleep(0.05)
    victim = rank_process(broken, 1)
    os.kill(victim, signal.SIGKILL)
    assert f"rank 0 stops: rank 1 (process {victim} " in log_of(job, broken, fails=True)
    assert not (broken / results / "checkpoint-100").exists()

    assert "Loaded" in log_of(submit(PRETRAIN, 2, broken, **settings), broken)
    resumed, expected = (
        list(
            safetensors.torch.load_file(
                each / results / "checkpoint-100/model.safetensors"
            ).values()
        )
        for each in (broken, unbroken)
    )
    assert_matches(resumed, expected, tolerance=0)
