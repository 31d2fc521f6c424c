"""The example apps, through their command lines."""

import gzip
import itertools
import re
import struct
from importlib import import_module

import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

from openrdu.files import claimed
from openrdu.installation import examples_path


def write_stripes(folder):
    """Noisy images, in which the label is the position of a bright stripe."""
    for split in ("train", "t10k"):
        labels = torch.arange(320, dtype=torch.uint8) % 10
        images = torch.randint(100, (320, 28, 28), dtype=torch.uint8)
        images[torch.arange(320), 2 * labels.long() + 4] = 255
        for name, array in {"images-idx3": images, "labels-idx1": labels}.items():
            header = struct.pack(f">3sB{array.dim()}I", b"\0\0\x08", array.dim(), *array.shape)
            data = gzip.compress(header + array.numpy().tobytes())
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(data)


def accuracy(output):
    return float(re.search(r"([\d.]+) %", output)[1])


@pytest.mark.parametrize(
    ("script", "flags"), [("logreg", ""), ("ffn_mnist", "--widths 32"), ("lenet", "--norm batch")]
)
def test_classifier_learns(app, tmp_path, script, flags):
    write_stripes(tmp_path)
    script = f"starters/{script}.py"
    app(script, f"compile {flags} --pef-name m")
    flags += " --pef out/m/m.pef"
    assert "agrees" in app(script, f"test {flags}")
    flags += " --data-dir . --checkpoint saved.pt --lr 0.03"
    assert accuracy(app(script, f"run {flags} --max_steps 1")) < 90
    output = app(script, f"run {flags} --max_steps 60")
    assert "Step 60 of 60" in output and accuracy(output) > 95


def test_a_classifier_names_what_it_cannot_train_on(app, tmp_path):
    script, run = "starters/logreg.py", "run -b 400 --pef out/m/m.pef --data-dir ."
    write_stripes(tmp_path)
    app(script, "compile -b 400 --pef-name m")
    with pytest.raises(SystemExit, match="the 320 training images fill no batch"):
        app(script, f"{run} --max_steps 5")
    (tmp_path / "saved.pt").write_text("damaged")
    with pytest.raises(SystemExit, match="give another --checkpoint"):
        app(script, f"{run} --checkpoint saved.pt")
    for content, message in (
        (gzip.compress(b"\0\0\x08\1\0\0\0\1\7"), "one 28 x 28 image for each label"),
        (gzip.compress(b"")[:10] + b"\xff" * 20, "is not a whole IDX file"),
    ):
        (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(content)
        with pytest.raises(SystemExit, match=message):
            app(script, run)


def test_a_classifier_takes_no_step_if_none_is_asked_for(app, tmp_path):
    write_stripes(tmp_path)
    app("starters/logreg.py", "compile --pef-name m")
    assert "Step" not in app("starters/logreg.py", "run -p out/m/m.pef --data-dir . --max_steps 0")


def test_a_rank_gets_other_images_in_each_epoch(monkeypatch):
    monkeypatch.syspath_prepend(examples_path() / "apps")
    share = DistributedSampler(range(64), num_replicas=2, rank=0)
    batches = import_module("starters.classifier").endless(
        DataLoader(range(64), 32, sampler=share), share
    )
    first, second = (set(batch.tolist()) for batch in itertools.islice(batches, 2))
    assert first != second


UNET = "--in-height 16 --in-width 16 --init-features 2"
TIMING = "--num-layers 1 --hidden-size 16 --num-heads 2 --vocab-size 32 --max-seq-length 8"
# The flags of all commands, and those of `run`.
APPS = {
    "image/segmentation/hook.py": (f"-b 2 {UNET}", "--max_steps 1"),
    "micros/gpt_timing.py": (TIMING, "-n 1"),
    "micros/linear_net.py": ("", "-n 1"),
    "nlp/bert_pretrain.py": ("", "--max_steps 1"),
    "nlp/gpt_finetune.py": ("", "--max_steps 1"),
    "nlp/squad.py": ("", "--max_steps 1"),
    **dict.fromkeys(
        ("starters/ffn_mnist.py", "starters/lenet.py", "starters/logreg.py"),
        ("", "--max_steps 1 --data-dir ."),
    ),
}
# Other tests train these, and their remaining commands are the code of another app's.
SLOW_APPS = {"nlp/bert_pretrain.py", "nlp/squad.py", "starters/ffn_mnist.py", "starters/lenet.py"}


def test_every_app_is_listed():
    folder = examples_path() / "apps"
    scripts = {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*.py")
        if '__name__ == "__main__"' in path.read_text()
    }
    helpers = {"image/segmentation/compile.py", "nlp/generated.py", "nlp/vocabulary.py"}
    assert scripts - helpers == APPS.keys()


@pytest.mark.parametrize("mode", ["", pytest.param("--inference", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "script", [pytest.param(x, marks=pytest.mark.slow) if x in SLOW_APPS else x for x in APPS]
)
def test_every_command_works(app, tmp_path, script, mode):
    write_stripes(tmp_path)
    flags, run_flags = APPS[script]
    app(script, f"compile {flags} --pef-name train")
    app(script, f"run {flags} {run_flags} --pef out/train/train.pef")
    if mode:
        app(script, f"compile {flags} {mode} --pef-name infer")
    flags += f" {mode} --pef out/infer/infer.pef" if mode else " --pef out/train/train.pef"
    if "timing" in script:
        with pytest.raises(SystemExit, match="no weights"):
            app(script, f"test {flags}")
    else:
        assert "agrees" in app(script, f"test {flags}")
    assert "samples/s" in app(script, f"measure-performance {flags}")
    assert "section_0" in app(script, f"measure-sections {flags}")


def test_a_second_run_in_one_folder_is_refused(app, tmp_path):
    with claimed(tmp_path / "output"), pytest.raises(SystemExit, match="in use by another run"):
        app("image/segmentation/hook.py", f"run {UNET} --pef absent.pef")


def test_linear_net_measures(app, tmp_path):
    script, sizes = "micros/linear_net.py", "-b 8 --in-features 32 --out-features 16 --repeat 2"
    app(script, f"compile {sizes} -mb 4 --pef-name m")
    flags = f"{sizes} --pef out/m/m.pef"
    line = r"^e2e_latency: \S+ seconds, throughput: \S+ samples/s, measured over 7 iterations\.$"
    assert re.search(line, app(script, f"measure-performance {flags} -n 7"), re.MULTILINE)
    assert "section_2" in app(script, f"measure-sections {flags} --timing-only")
    assert "agrees" in app(script, f"test {flags}")
    app(script, f"run {flags} -n 2 --samba-runtime-profile")
    assert (tmp_path / "out/m/m.run.json").exists()
    with pytest.raises(SystemExit, match="does not fit"):
        app(script, f"run {flags} -b 4")


def test_spatial_mapping_multiplies_the_batch(app):
    script, sizes = "micros/linear_net.py", "-b 2 --in-features 32 --inference"
    app(script, f"compile {sizes} --mapping spatial --num-spatial-batches 5 --pef-name m")
    output = app(script, f"measure-performance {sizes} --pef out/m/m.pef -n 1")
    seconds, rate = re.search(r"latency: (\S+) seconds, throughput: (\S+)", output).groups()
    assert float(seconds) * float(rate) == pytest.approx(10, rel=1e-4)
