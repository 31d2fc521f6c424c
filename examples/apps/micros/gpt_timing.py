"""A GPT without weights, for timing only. The default sizes are those of GPT-3's 13B model.

python gpt_timing.py compile -b 1 --pef-name gpt
python gpt_timing.py measure-performance -b 1 --timing-only --pef out/gpt/gpt.pef
"""

import argparse
import sys

import torch
from torch import Tensor, nn
from torch.nn import functional

import openrdu
from sambaflow import samba
from sambaflow.samba.utils.argparser import parse_app_args
from sambaflow.samba.utils.common import common_app_driver


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def by_head(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (self.heads, -1)).transpose(1, 2)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        query = self.by_head(self.query(normed))
        key = self.by_head(self.key(normed))
        value = self.by_head(self.value(normed))
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.up(self.feed_forward_norm(x)))
        return torch.add(x, self.down(hidden))


class Gpt(nn.Module):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        width = args.hidden_size
        self.tokens = nn.Embedding(args.vocab_size, width)
        self.positions = nn.Parameter(torch.empty(args.max_seq_length, width))
        self.blocks = nn.Sequential(*(Block(width, args.num_heads) for _ in range(args.num_layers)))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        hidden = self.blocks(self.tokens(tokens) + self.positions)
        logits = functional.linear(self.norm(hidden), self.tokens.weight)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def add_args(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--num-layers", type=int, default=40)
    parser.add_argument("--hidden-size", type=int, default=5120)
    parser.add_argument("--num-heads", type=int, default=40)
    parser.add_argument("--vocab-size", type=int, default=50257)
    parser.add_argument("--max-seq-length", type=int, default=2048)


def main() -> None:
    args = parse_app_args(common_parser_fn=add_args)
    if args.hidden_size % args.num_heads:
        raise openrdu.Error("--hidden-size must be a multiple of --num-heads")
    if args.command == "test":
        raise openrdu.Error("this model has no weights, so there are no values to compare")
    args.timing_only = True
    with torch.device("meta"):
        model = Gpt(args)
    samba.from_torch_model_(model)
    shape = args.batch_size, args.max_seq_length
    inputs = [
        samba.randint(args.vocab_size, shape, name=name, batch_dim=0)
        for name in ("tokens", "labels")
    ]
    # As on the vendor's stack, whose published times are those of plain BF16 weights.
    optimizer = None if args.inference else samba.optim.AdamW(model.parameters(), fp32_params=False)
    common_app_driver(args, model, inputs, optimizer)
    if args.command == "run":
        samba.utils.trace_graph(model, inputs, optimizer, pef=args.pef)
        for _ in range(args.num_iterations):
            samba.session.run(inputs)
        print(f"Ran {args.num_iterations} steps, for timing only")


if __name__ == "__main__":
    try:
        main()
    except openrdu.Error as error:
        sys.exit(f"error: {error}")
