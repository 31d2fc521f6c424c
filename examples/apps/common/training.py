"""The `run` command: training, resuming and evaluating."""

import argparse
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from common import checkpoints
from common.app import App, Progress
from common.data import Examples, TrainingBatches
from common.device import Device
from common.flags import AMOUNT, COUNT, FRACTION, POSITIVE, add_flag
from common.messages import say
from openrdu import Error
from openrdu.files import write_json, write_text
from sambaflow import samba
from sambaflow.samba import schedules, utils
from sambaflow.samba.utils.benchmark_acc import AccuracyReport

# A PEF always clips, and takes only finite limits.
_NO_CLIPPING = 1e30


def add_training_args(parser: argparse.ArgumentParser) -> None:
    schedules.add_schedule_args(parser)
    for names, text, kind, default in (
        ("--num_epochs --num_train_epochs --epochs -e", "unless --max_steps is given", AMOUNT, 1),
        ("--weight_decay", "of all but the biases and norms", AMOUNT, 0.01),
        ("--max_grad_norm", "clips the gradients, unless it is 0", AMOUNT, 1.0),
        ("--dropout", "in place of the model's own rates", FRACTION, None),
        ("--num_workers", "processes that prepare batches", COUNT, 0),
        ("--output_dir --log_dir", "for checkpoints and results", Path, Path("output")),
        ("--resume_from_checkpoint", "by default the last one in --output_dir", Path, None),
        ("--logging_steps", "steps between lines of the loss files", POSITIVE, 10),
        ("--save_steps", "steps between checkpoints", POSITIVE, 500),
        ("--save_total_limit", "checkpoints to keep", POSITIVE, 3),
        ("--eval_steps", "steps between evaluations, besides the one at the end", POSITIVE, None),
    ):
        add_flag(parser, names, text, type=kind, default=default)


def make_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    """The first group decays. The values of the flags reach the RDU with each step."""
    groups = [
        {"params": [weight for weight in model.parameters() if (weight.dim() > 1) == decays]}
        for decays in (True, False)
    ]
    return samba.optim.AdamW(groups, betas=(0.9, 0.999), max_grad_norm=1.0, fp32_params=True)


class Trainer:
    """Without an optimizer it can only evaluate."""

    def __init__(self, app: App, optimizer: torch.optim.Optimizer | None) -> None:
        self.app, self.args, self.optimizer = app, app.args, optimizer
        self.progress = Progress()

    def resume(self) -> None:
        """Takes up the last checkpoint, if there is one. Call it before the model is traced."""
        args = self.args
        if args.timing_only:
            return
        latest = next(reversed(checkpoints.find_all(args.output_dir)), None)
        folder = args.resume_from_checkpoint
        if folder and latest and self.optimizer and folder.resolve() != latest.resolve():
            raise Error(f"{latest} is of another run, or further on; give another --output_dir")
        if self.optimizer or not self.app.is_pretrained:
            folder = folder or latest
        if folder:
            self.progress = checkpoints.load(folder, self.app, self.optimizer)
            say(f"Loaded {folder}")
        elif not self.optimizer and not self.app.is_pretrained:
            raise Error(f"{args.output_dir} has no checkpoint; train first, or set --output_dir")
        if len(set(utils.gather_from_ranks(self.progress.step))) > 1:
            raise Error(f"the ranks found different checkpoints; all must share {args.output_dir}")

    def train(self, device: Device, data: Examples, held_out: Examples | None) -> None:
        args, progress = self.args, self.progress
        last_step = args.max_steps
        if last_step is None:
            samples = math.ceil(round(args.num_epochs * len(data), 6)) - progress.samples
            last_step = progress.step + math.ceil(
                samples / (args.batch_size * utils.get_world_size())
            )
        if last_step <= progress.step:
            say(f"No steps are left after step {progress.step}")
        evaluated_step = None
        for loss in self.steps(device, data, last_step):
            progress.unlogged_losses.append(loss)
            if progress.step % args.logging_steps == 0 or progress.step == last_step:
                self._log(last_step)
            # Before the checkpoint, which keeps the results.
            if held_out and args.eval_steps and progress.step % args.eval_steps == 0:
                self.evaluate(device, held_out)
                evaluated_step = progress.step
            is_due = progress.step % args.save_steps == 0 or progress.step == last_step
            if is_due and self.optimizer and not args.timing_only:
                checkpoints.save(self.app, self.optimizer, progress)
        if held_out and evaluated_step != progress.step and not args.timing_only:
            self.evaluate(device, held_out)
            checkpoints.update_progress(args.output_dir, progress)

    def steps(self, device: Device, data: Examples, last_step: int) -> Iterator[float]:
        """Trains up to that step, and yields each loss."""
        args, progress = self.args, self.progress
        stride = args.batch_size * utils.get_world_size()
        first = progress.samples + utils.get_rank() * args.batch_size
        starts = range(first, first + (last_step - progress.step) * stride, stride)
        largest_norm = args.max_grad_norm or _NO_CLIPPING
        settings = {"0/weight_decay": args.weight_decay, "max_grad_norm": largest_norm}
        settings |= {} if args.dropout is None else {"p": args.dropout}
        batches = TrainingBatches(data, starts, args.batch_size, args.run_seed)
        for batch in batches.load(args.num_workers):
            rate = schedules.learning_rate_at(
                progress.step, args.lr_schedule, args.learning_rate, args.warmup_steps, last_step
            )
            loss = device.train(batch, settings | {"lr": rate})
            if not math.isfinite(loss):
                raise Error(
                    f"the loss of step {progress.step + 1} is {loss}; lower --learning_rate"
                )
            progress.step += 1
            progress.samples += stride
            progress.epoch = progress.samples / len(data)
            yield loss

    def evaluate(self, device: Device, data: Examples) -> None:
        if self.args.timing_only:
            return
        progress = self.progress
        if not (metrics := self.app.evaluate(device, data, progress)):
            return
        earlier = [each for each in progress.evaluations if each["step"] != progress.step]
        progress.evaluations = [
            *earlier,
            metrics | {"epoch": progress.epoch, "step": progress.step},
        ]
        say("Evaluation: " + ", ".join(f"{key} {x:.6g}" for key, x in metrics.items()))
        if utils.is_main_process():
            write_json(self.args.output_dir / "log_history.json", progress.evaluations)
            if path := self.args.acc_report_json:
                AccuracyReport(metrics, self.args.batch_size, progress.step).save(path)

    def _log(self, last_step: int) -> None:
        progress = self.progress
        loss = progress.logged_losses[progress.step] = statistics.fmean(progress.unlogged_losses)
        progress.unlogged_losses.clear()
        if self.args.timing_only:
            say(f"Step {progress.step} of {last_step}: timing only, so there is no loss")
        elif utils.is_main_process():
            print(f"Step {progress.step} of {last_step}: loss {loss:.5f}", flush=True)
            lines = {
                "train_steps.txt": (f"{step}\n" for step in progress.logged_losses),
                "step_loss.txt": (f"{each:.5f}\n" for each in progress.logged_losses.values()),
            }
            for name, values in lines.items():
                write_text(self.args.output_dir / name, "".join(values))
