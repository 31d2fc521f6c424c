"""What the image classifiers share: their data, flags and commands."""

import argparse
import gzip
import itertools
import math
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import openrdu
from openrdu.errors import check_version, explained
from sambaflow import samba
from sambaflow.samba import schedules, utils
from sambaflow.samba.sambaloader import SambaLoader
from sambaflow.samba.utils.argparser import parse_app_args
from sambaflow.samba.utils.common import common_app_driver

IMAGE_SHAPE = (1, 28, 28)
CLASSES = 10
STEPS_PER_REPORT = 100
CHECKPOINT_VERSION = 1


class WithLoss(nn.Module):
    """With the loss inside the graph, a whole training step runs on the RDU."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.network(images)
        return nn.functional.cross_entropy(logits, labels), logits


def read_idx(path: Path) -> Tensor:
    """An array of bytes in MNIST's format, from `path` or from `path.gz`."""
    packed = path.with_name(f"{path.name}.gz")
    if not path.exists() and not packed.exists():
        sys.exit(f"error: there is no {packed}; install dataset-fashion-mnist, or set --data-dir")
    with explained(f"{path} is not a whole IDX file"):
        data = path.read_bytes() if path.exists() else gzip.decompress(packed.read_bytes())
        shape = struct.unpack_from(f">{data[3]}I", data, 4)
        values = bytearray(data[4 + 4 * len(shape) :])
        return torch.frombuffer(values, dtype=torch.uint8).view(shape)


def read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    pixels = read_idx(folder / f"{split}-images-idx3-ubyte")
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte")
    if pixels.shape != (*labels.shape, *IMAGE_SHAPE[1:]):
        sys.exit(f"error: the {split} files in {folder} must hold one 28 x 28 image for each label")
    return pixels.view(-1, *IMAGE_SHAPE) / 127.5 - 1, labels.long()


def endless(loader: SambaLoader, share: Any) -> Iterator[Any]:
    """A rank's `share` of the data is shuffled anew only when it is told the epoch."""
    for epoch in itertools.count():
        if share is not None:
            share.set_epoch(epoch)
        yield from loader


def train(args: argparse.Namespace, model: nn.Module, first_step: int) -> int:
    """Returns the number of steps that the model has then taken."""
    data = TensorDataset(*read_split(args.data_dir, "train"))
    # The PEF has one batch size, so a last, shorter batch is dropped.
    share: Any = DistributedSampler(data) if args.data_parallel else None
    batches = DataLoader(data, args.batch_size, share is None, share, drop_last=True)
    loader = SambaLoader(batches, ["image", "label"])
    if not len(loader):
        sys.exit(f"error: the {len(data)} training images fill no batch; lower --batch-size")
    last_step = args.num_epochs * len(loader) if args.max_steps is None else args.max_steps
    losses = []
    for step, batch in zip(range(first_step, last_step), endless(loader, share), strict=False):
        rate = schedules.learning_rate_at(
            step, args.lr_schedule, args.learning_rate, args.warmup_steps, last_step
        )
        settings = {"lr": rate, "momentum": args.momentum, "weight_decay": args.weight_decay}
        loss, _ = samba.session.run(batch, hyperparam_dict=settings)
        losses.append(loss.item())
        if utils.is_main_process() and (len(losses) == STEPS_PER_REPORT or step + 1 == last_step):
            print(f"Step {step + 1} of {last_step}: loss {math.fsum(losses) / len(losses):.4f}")
            losses.clear()
    samba.session.to_cpu(model)
    return max(first_step, last_step)


def save(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, steps: int) -> None:
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    utils.save_checkpoint({"version": CHECKPOINT_VERSION, "steps": steps, **state}, path)


def resume(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Returns the number of steps that the model has taken."""
    with explained(f"{path} is damaged, or is not of this model; give another --checkpoint"):
        checkpoint = torch.load(path, weights_only=True)
        check_version(path, checkpoint.get("version", 1), CHECKPOINT_VERSION)
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        return int(checkpoint["steps"])


def run(
    args: argparse.Namespace, model: nn.Module, inputs: object, optimizer: torch.optim.Optimizer
) -> None:
    steps = 0
    if args.checkpoint and args.checkpoint.exists():
        steps = resume(args.checkpoint, model, optimizer)
    utils.trace_graph(model, inputs, optimizer, pef=args.pef)
    if not args.inference:
        steps = train(args, model, steps)
        if not utils.is_main_process():
            return
        if args.checkpoint:
            save(args.checkpoint, model, optimizer, steps)
    images, labels = read_split(args.data_dir, "t10k")
    with torch.no_grad():
        _, logits = model.eval()(images, labels)
    accuracy = (logits.argmax(1) == labels).float().mean()
    print(f"Test accuracy of these weights, on the CPU: {100 * accuracy:.2f} %")


def test(args: argparse.Namespace, model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    loss, logits = samba.session.run(inputs, section_types=["fwd", "bckwd"])
    cpu_loss, cpu_logits = model(*inputs)
    utils.assert_close(loss, cpu_loss, "loss")
    utils.assert_close(logits, cpu_logits, "logits")
    if not args.inference:
        cpu_loss.backward()
        weights: list[Any] = list(model.parameters())
        gradient = torch.cat([weight.sn_grad.flatten() for weight in weights])
        cpu_gradient = torch.cat([weight.grad.flatten() for weight in weights])
        utils.assert_close(gradient, cpu_gradient, "gradient")
    print("The RDU agrees with the CPU")


def add_run_args(parser: argparse.ArgumentParser) -> None:
    folder = "/usr/share/datasets/fashion-mnist"
    parser.add_argument("--data-dir", type=Path, default=folder, help="MNIST's four IDX files")
    parser.add_argument("--checkpoint", type=Path, help="resume from this file, and save to it")
    parser.add_argument("--momentum", type=float, default=0.9)
    parser.add_argument("--weight-decay", type=float, default=1e-4)
    schedules.add_schedule_args(parser, learning_rate=0.01)


def main(
    build: Callable[[argparse.Namespace], nn.Module],
    add_model_args: Callable[[argparse.ArgumentParser], object] = lambda _: None,
) -> None:
    def add_common_args(parser: argparse.ArgumentParser) -> None:
        parser.set_defaults(batch_size=32)
        add_model_args(parser)

    args = parse_app_args(common_parser_fn=add_common_args, run_parser_fn=add_run_args)
    utils.set_seed(0)
    model = WithLoss(build(args)).train(not args.inference)
    samba.from_torch_model_(model)
    inputs = (
        samba.randn(args.batch_size, *IMAGE_SHAPE, name="image", batch_dim=0),
        samba.randint(CLASSES, (args.batch_size,), name="label", batch_dim=0),
    )
    optimizer = samba.optim.SGD(model.parameters())
    try:
        if args.command == "run":
            run(args, model, inputs, optimizer)
        elif args.command == "test":
            utils.trace_graph(model, inputs, optimizer, pef=args.pef)
            test(args, model, inputs)
        else:
            common_app_driver(args, model, inputs, optimizer)
    except openrdu.Error as error:
        sys.exit(f"error: {error}")
