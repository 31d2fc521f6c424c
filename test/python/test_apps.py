"""The example apps, through their command lines."""

import gzip
import re
import struct

import pytest
import torch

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
    "script",
    [pytest.param(x, marks=pytest.mark.slow) if "bert" in x or "squad" in x else x for x in APPS],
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
