"""The command line of a training app."""

import argparse
import contextlib
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from common.app import App
from common.data import Example, collate
from common.device import Device, named, normalized, weighted_sum
from common.flags import COUNT, POSITIVE, add_flag, ranged
from common.messages import say
from common.training import Trainer, add_training_args, make_optimizer
from openrdu import Error
from openrdu.files import claimed
from sambaflow import samba
from sambaflow.samba import utils
from sambaflow.samba.utils.argparser import parse_app_args
from sambaflow.samba.utils.common import common_app_driver


def parse_args(app_type: type[App]) -> argparse.Namespace:
    def add_common_args(parser: argparse.ArgumentParser) -> None:
        parser.description = sys.modules[app_type.__module__].__doc__
        parser.formatter_class = argparse.RawDescriptionHelpFormatter
        parser.set_defaults(run_seed=0)
        app_type.add_model_args(parser)

    def add_run_args(parser: argparse.ArgumentParser) -> None:
        add_training_args(parser)
        # The --seed of `compile` is the compiler's.
        text = "of the first weights, the dropout and the data's order"
        add_flag(parser, "--seed", text, type=ranged(int, 0, 2**32), dest="run_seed", metavar="N")
        text = "time some training steps, and save nothing"
        add_flag(parser, "--run-benchmark", text, action="store_true")
        add_flag(parser, "--benchmark-steps", "steps to time", type=POSITIVE, default=10)
        add_flag(parser, "--benchmark-warmup-steps", "steps before those", type=COUNT, default=2)
        app_type.add_run_args(parser)

    return parse_app_args(common_parser_fn=add_common_args, run_parser_fn=add_run_args)


def benchmark(trainer: Trainer, inputs: Mapping[str, Tensor]) -> None:
    app, args = trainer.app, trainer.args
    if trainer.optimizer is None:
        raise Error("--run-benchmark times training; for inference use measure-performance")
    data = app.training_data()
    device = Device(args, app.model, inputs, trainer.optimizer)
    steps = trainer.steps(device, data, args.benchmark_warmup_steps + args.benchmark_steps)
    ends = [time.perf_counter(), *(time.perf_counter() for _ in steps)]
    seconds = ends[-1] - ends[args.benchmark_warmup_steps]
    say(f"This computer took {seconds:.3g} s to load and run {args.benchmark_steps} steps.")
    utils.measure_performance(
        app.model,
        inputs,
        args.batch_size,
        n_iterations=args.benchmark_steps,
        json=args.bench_report_json,
        data_parallel=args.data_parallel,
        reduce_on_rdu=args.reduce_on_rdu,
    )


@contextlib.contextmanager
def output_dir_claimed(args: argparse.Namespace) -> Iterator[None]:
    """Two runs in one folder would remove each other's checkpoints. Rank 0 holds it for all."""
    with contextlib.ExitStack() as claim:
        refusal = None
        if utils.is_main_process() and not args.timing_only and not args.run_benchmark:
            try:
                claim.enter_context(claimed(args.output_dir))
            except Error as error:
                refusal = str(error)
        if refusal := utils.gather_from_ranks(refusal)[0]:
            raise Error(f"--output_dir: {refusal}")
        yield


def run(trainer: Trainer, inputs: Mapping[str, Tensor]) -> None:
    app, args, optimizer = trainer.app, trainer.args, trainer.optimizer
    trainer.resume()
    data, held_out = app.training_data() if optimizer else None, app.evaluation_data()
    if not (data if optimizer else held_out):
        raise Error(f"there is no data to {'train' if optimizer else 'evaluate'} on; see --help")
    device = Device(args, app.model, inputs, optimizer)
    if data:
        trainer.train(device, data, held_out)
    elif held_out:
        trainer.evaluate(device, held_out)


def test(app: App, device: Device, batch: Example) -> None:
    # Dropout must be off on both sides, while BatchNorm goes on as it was traced.
    for module in app.model.modules():
        module.training &= isinstance(module, nn.BatchNorm2d)
    outputs = app.model(**batch.inputs)
    outputs = (outputs,) if isinstance(outputs, Tensor) else outputs
    for position, output in enumerate(device.forward(batch)):
        utils.assert_close(output, outputs[position], f"output {position}")
    if not app.args.inference:
        device.train(batch, {"p": 0}, sections=["fwd", "bckwd"])
        weighted_sum(outputs[: len(batch.weights)], normalized(batch.weights)).backward()
        weights: list[Any] = [each for each in app.model.parameters() if each.grad is not None]
        gradient = torch.cat([weight.sn_grad.flatten() for weight in weights])
        cpu_gradient = torch.cat([weight.grad.flatten() for weight in weights])
        utils.assert_close(gradient, cpu_gradient, "gradient")
    say("The RDU agrees with the CPU")


def do_command(app_type: type[App]) -> None:
    args = parse_args(app_type)
    utils.set_seed(args.run_seed)
    # Timing needs no values, so the weights then take no memory.
    with torch.device("meta") if args.timing_only else contextlib.nullcontext():
        app = app_type(args)
    model = app.model.train(not args.inference)
    samba.from_torch_model_(model)
    batch = collate([app.dummy_example() for _ in range(args.batch_size)])
    inputs = named(batch.inputs)
    optimizer = None if args.inference else make_optimizer(model)
    if args.command == "run":
        samba.session.start_runtime_profile()
        with output_dir_claimed(args):
            (benchmark if args.run_benchmark else run)(Trainer(app, optimizer), inputs)
        if args.samba_runtime_profile and utils.is_main_process():
            samba.session.end_runtime_profile()
    elif args.command == "test":
        if args.timing_only:
            raise Error("`test` compares values, so it cannot be --timing-only")
        test(app, Device(args, model, inputs, optimizer), batch)
    else:
        common_app_driver(args, model, inputs, optimizer)


def main(app_type: type[App]) -> None:
    try:
        do_command(app_type)
    except Error as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
