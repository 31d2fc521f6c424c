"""A chain of linear layers on random data, for studying speed.

python linear_net.py compile -b 128 --in-features 512 --out-features 128 --pef-name net
python linear_net.py measure-performance -b 128 --in-features 512 --out-features 128 \\
    --pef out/net/net.pef
"""

import argparse
import sys

from torch import Tensor, nn

import openrdu
from sambaflow import samba
from sambaflow.samba import utils
from sambaflow.samba.utils.argparser import parse_app_args
from sambaflow.samba.utils.common import common_app_driver


def add_args(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--in-features", type=int, default=512)
    parser.add_argument("--out-features", type=int, default=128)
    parser.add_argument("--repeat", type=int, default=1, help="the number of layers")


def run(args: argparse.Namespace, inputs: Tensor) -> None:
    samba.session.start_runtime_profile()
    for _ in range(args.num_iterations):
        samba.session.run([inputs], ())
    if args.samba_runtime_profile:
        samba.session.end_runtime_profile()
    print(f"Ran {args.num_iterations} steps")


def main() -> None:
    args = parse_app_args(common_parser_fn=add_args)
    utils.set_seed(0)
    widths = [args.in_features] + [args.out_features] * (args.repeat - 1)
    model = nn.Sequential(*(nn.Linear(width, args.out_features, bias=False) for width in widths))
    samba.from_torch_model_(model)
    inputs: Tensor = samba.randn(args.batch_size, args.in_features, name="input", batch_dim=0)
    # A sum of outputs has no minimum, so any larger rate would soon overflow.
    optimizer = None if args.inference else samba.optim.SGD(model.parameters(), lr=1e-9)
    common_app_driver(args, model, inputs, optimizer)
    if args.command in ("run", "test"):
        utils.trace_graph(model, inputs, optimizer, pef=args.pef)
        # Spatial mapping multiplies their batch.
        (inputs,) = samba.session.loaded.inputs
    if args.command == "run":
        run(args, inputs)
    elif args.command == "test":
        utils.assert_close(samba.session.run([inputs])[0], model(inputs), "output")
        print("The RDU agrees with the CPU")


if __name__ == "__main__":
    try:
        main()
    except openrdu.Error as error:
        sys.exit(f"error: {error}")
