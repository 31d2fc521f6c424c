"""Times each way into the simulator beside the usual way to run the same model.

Each side is a new process on one core, and a ratio is its processor time over the baseline's.

start  until the first result: imports, loading, and compiling unless a PEF is given
step   the fastest of the results that follow

way              baseline
sn-run           Python, which loads the same .pt2 and calls it
openrdu.compile  eager mode
torch.compile    eager mode
app              eager mode, for a step of SGD; the app is given a PEF
onnx             ONNX Runtime
generate         transformers' generate, for a token
"""

import argparse
import contextlib
import functools
import io
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from measuring import processor_seconds, timed

from openrdu.installation import program_path

Step = Callable[[], object]


class Size(NamedTuple):
    """Of a perceptron with two hidden layers, and of a GPT-2."""

    width: int
    batch: int
    layers: int
    steps: int


class Times(NamedTuple):
    start: float
    step: float


SIZES = {"small": Size(16, 1, 2, 2000), "large": Size(768, 256, 6, 8)}
VOCABULARY, TOKENS, PROMPT = 8192, 32, "w1 w2 w3 w4 w5 w6 w7 w8"


class Job:
    """The sides import only what they need, since that is part of their time."""

    def __init__(self, size: Size, folder: Path) -> None:
        self.size, self.folder = size, folder

    def perceptron(self) -> tuple[Any, Any]:
        import torch
        from torch import nn

        widths = [factor * self.size.width for factor in (1, 4, 4, 1)]
        layers = [(nn.Linear(*pair), nn.GELU()) for pair in itertools.pairwise(widths)]
        model = nn.Sequential(*itertools.chain(*layers))
        return model.requires_grad_(False), torch.randn(self.size.batch, self.size.width)

    def trainee(self) -> tuple[Any, Any, Any]:
        import torch

        model, x = self.perceptron()
        model.requires_grad_().register_forward_hook(lambda _, __, y: y.square().mean())
        return model, x, torch.optim.SGD(model.parameters(), 1e-3, 0.9)

    def write_files(self, ways: list[str]) -> None:
        import safetensors.torch
        import torch

        from openrdu.compiler import compile_file

        model, x = self.perceptron()
        safetensors.torch.save_file({"input": x}, self.folder / "inputs.safetensors")
        if "sn-run" in ways:
            torch.export.save(torch.export.export(model, (x,)), self.folder / "model.pt2")
            compile_file(self.folder / "model.pt2", {"output_folder": self.folder})
        if "onnx" in ways:
            torch.onnx.export(model.eval(), (x,), verbose=False).save(self.folder / "model.onnx")  # type: ignore[union-attr]
        if "app" in ways:
            from sambaflow import samba

            model, x, optimizer = self.trainee()
            flags = {"output_folder": self.folder, "pef_name": "app", "graphamp_preset": "mp0"}
            samba.session.compile(model, (x,), optimizer, config_dict=flags)
        if "generate" in ways:
            self.write_language_model()

    def write_language_model(self) -> None:
        import tokenizers
        import transformers

        transformers.logging.disable_progress_bar()
        config = transformers.GPT2Config(
            vocab_size=VOCABULARY,
            n_embd=self.size.width,
            n_layer=self.size.layers,
            n_head=4,
            bos_token_id=0,
            eos_token_id=None,
        )
        transformers.GPT2LMHeadModel(config).save_pretrained(self.folder / "gpt2")
        words = {f"w{token}": token for token in range(VOCABULARY)}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
        wrapped.save_pretrained(self.folder / "gpt2")

    def eager(self) -> Step:
        model, x = self.perceptron()
        return lambda: model(x)

    def exported(self) -> Step:
        import safetensors.torch
        import torch

        model = torch.export.load(self.folder / "model.pt2").module()
        x = safetensors.torch.load_file(self.folder / "inputs.safetensors")["input"]
        return lambda: model(x)

    def openrdu_compile(self) -> Step:
        import openrdu

        model, x = self.perceptron()
        compiled = openrdu.compile(model, x)
        return lambda: compiled(x)

    def torch_compile(self) -> Step:
        import torch

        model, x = self.perceptron()
        compiled = torch.compile(model, backend="openrdu")
        return lambda: compiled(x)

    def eager_training(self) -> Step:
        model, x, optimizer = self.trainee()

        def step() -> None:
            optimizer.zero_grad()
            model(x).backward()
            optimizer.step()

        return step

    def app(self) -> Step:
        from sambaflow import samba

        model, x, optimizer = self.trainee()
        pef = str(self.folder / "app" / "app.pef")
        outputs = samba.utils.trace_graph(model, (x,), optimizer, pef=pef)
        return lambda: samba.session.run((x,), outputs)

    def feed(self) -> dict[str, Any]:
        import safetensors.numpy

        return safetensors.numpy.load_file(self.folder / "inputs.safetensors")

    def onnx_runtime(self) -> Step:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.folder / "model.onnx", options)
        feed = self.feed()
        return lambda: session.run(None, feed)

    def onnx(self) -> Step:
        import onnx

        from openrdu import onnx_backend

        prepared, feed = onnx_backend.prepare(onnx.load(self.folder / "model.onnx")), self.feed()
        return lambda: prepared.run(feed)

    def transformers_generate(self) -> None:
        import transformers

        model: Any = transformers.AutoModelForCausalLM.from_pretrained(self.folder / "gpt2")
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(self.folder / "gpt2")
        streamer = transformers.TextStreamer(tokenizer, skip_prompt=True)
        tokens = tokenizer(PROMPT, return_tensors="pt").input_ids
        model.generate(tokens, max_new_tokens=TOKENS, streamer=streamer)

    def generate(self) -> None:
        from openrdu import cli

        model = str(self.folder / "gpt2")
        cli.main(["generate", model, "--prompt", PROMPT, "--max-new-tokens", str(TOKENS)])


# Each way's own side and its baseline. All but `sn-run` name methods of `Job`.
WAYS = {
    "sn-run": ("sn-run", "exported"),
    "openrdu.compile": ("openrdu_compile", "eager"),
    "torch.compile": ("torch_compile", "eager"),
    "app": ("app", "eager_training"),
    "onnx": ("onnx", "onnx_runtime"),
    "generate": ("generate", "transformers_generate"),
}


class Stamps(io.StringIO):
    """Notes the time of each result. A streamer of text flushes after each token."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    def flush(self) -> None:
        self.seconds.append(processor_seconds())


def run_side(job: Job, side: str) -> Times:
    stamps = Stamps()
    with contextlib.redirect_stdout(stamps):
        step = getattr(job, side)()
    if step is None:
        stamps.seconds = stamps.seconds[:TOKENS]
        return Times(stamps.seconds[0], min(b - a for a, b in itertools.pairwise(stamps.seconds)))
    step()
    start = processor_seconds()
    # Reading the clock takes as long as a small step.
    batch = max(job.size.steps // 20, 1)
    batches = [
        timed(lambda: [step() for _ in range(batch)], processor_seconds)[1]
        for _ in range(job.size.steps // batch)
    ]
    return Times(start, min(batches) / batch)


def run_program(job: Job) -> Times:
    def seconds(steps: int) -> float:
        files = job.folder / "model" / "model.pef", "--inputs", job.folder / "inputs.safetensors"
        command = [program_path("sn-run"), *files, "-n", str(steps)]
        run = functools.partial(subprocess.check_output, command)
        return min(timed(run, processor_seconds)[1] for _ in range(3))

    start = seconds(1)
    return Times(start, (seconds(1 + job.size.steps) - start) / job.size.steps)


def measure(side: str, size: str, folder: Path) -> Times:
    if side == "sn-run":
        return run_program(Job(SIZES[size], folder))
    command = [sys.executable, __file__, "--size", size, "--side", side, str(folder)]
    process = subprocess.run(command, check=False, capture_output=True, text=True)
    if process.returncode != 0:
        sys.exit(process.stderr)
    return Times(*map(float, process.stdout.split()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--way", action="append", choices=WAYS, help="default: all")
    parser.add_argument("--size", action="append", choices=SIZES, help="default: both")
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        side, folder = options.side
        print(*run_side(Job(SIZES[options.size[0]], Path(folder)), side))
        return

    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    ways = options.way or list(WAYS)
    for size in options.size or SIZES:
        with tempfile.TemporaryDirectory() as folder:
            with contextlib.redirect_stdout(sys.stderr):
                Job(SIZES[size], Path(folder)).write_files(ways)
            sides = dict.fromkeys(side for way in ways for side in WAYS[way])
            times = {side: measure(side, size, Path(folder)) for side in sides}
        for way in ways:
            ours, theirs = (times[side] for side in WAYS[way])
            print(
                f"{way:16}{size:6} "
                f"start {ours.start:6.2f} s, {ours.start / theirs.start:6.3f} times;"
                f"  step {ours.step * 1e3:8.3f} ms, {ours.step / theirs.step:5.2f} times",
                flush=True,
            )


if __name__ == "__main__":
    main()
