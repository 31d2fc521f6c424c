"""A small app for launchers to start. The ranks share batches of 16, and each saves its weights."""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch import distributed, nn

from openrdu import Error
from sambaflow import samba
from sambaflow.samba import utils
from sambaflow.samba.utils.argparser import parse_app_args
from sambaflow.samba.utils.common import common_app_driver

STEPS = 5


class Model(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(12, 30), nn.Tanh(), nn.Dropout(dropout))
        self.head = nn.Linear(30, 4)

    def forward(self, x, labels):
        return nn.functional.cross_entropy(self.head(self.body(x)), labels)

    def optimizers(self):
        """Adam alone would not notice a sum in place of the mean."""
        return [
            samba.optim.AdamW(self.body.parameters(), lr=0.01, max_grad_norm=0.1),
            samba.optim.SGD(self.head.parameters(), lr=0.1, momentum=0.9),
        ]


def batches():
    generator = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        yield torch.randn(16, 12, generator=generator), torch.randint(4, (16,), generator=generator)


def add_args(parser):
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--save-to", type=Path, default=Path())
    parser.add_argument("--then", choices=["die", "freeze", "leave", "raise", "sum", "wait"])
    parser.add_argument("--culprit", type=int, default=1, help="the rank that does that")


def train(args, model):
    rows = slice(utils.get_rank() * args.batch_size, (utils.get_rank() + 1) * args.batch_size)
    for batch in batches():
        inputs = [tensor[rows] for tensor in batch]
        samba.session.run(inputs)
        if utils.is_main_process():
            samba.session.run(inputs, section_types=["fwd"])
    samba.session.to_cpu(model)
    utils.save_checkpoint(model.state_dict(), args.save_to / f"rank{utils.get_rank()}.pt")


def go_wrong(args, inputs):
    distributed.barrier()
    if utils.get_rank() == args.culprit:
        (args.save_to / "trouble").write_text(str(time.time()))
        if args.then == "raise":
            raise ValueError("a bug in the app")
        if args.then == "leave":
            return
        if args.then == "sum":
            distributed.all_reduce(torch.ones(1))
        if args.then in ("die", "freeze"):
            os.kill(os.getpid(), signal.SIGKILL if args.then == "die" else signal.SIGSTOP)
    while True:
        samba.session.run(inputs)


def main(words):
    args = parse_app_args(words, common_parser_fn=add_args)
    # The ranks draw different weights, and must all start from those of rank 0.
    utils.set_seed(utils.get_rank())
    model = Model(args.dropout)
    samba.from_torch_model_(model)
    inputs = [tensor[: args.batch_size] for tensor in next(batches())]
    if args.command != "run":
        common_app_driver(args, model, inputs, model.optimizers())
        return
    utils.trace_graph(model, inputs, model.optimizers(), pef=args.pef.format(utils.get_rank()))
    train(args, model)
    if args.then:
        go_wrong(args, inputs)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Error as error:
        sys.exit(f"error: {error}")
