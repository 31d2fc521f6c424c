"""Ordinary PyTorch code through `torch.compile(backend="openrdu")`, beside eager mode.

call:      a tiny model's call, over that of `backend="aot_eager"`
generate:  32 greedy tokens of a pretrained language model, which must be eager's
           generate-growing does the same with a cache that grows
lora:      20 steps of a LoRA fine-tune of it, whose losses must be eager's to 1e-4

Times are the processor's. It fails if a value is off, or a call costs over twice aot_eager's.
"""

import argparse
import copy
import functools
import resource
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch
import transformers
from measuring import processor_seconds, timed
from torch import nn

import openrdu

MOST_CALL_RATIO = 2
MOST_LOSS_ERROR = 1e-4
TOKENS, STEPS = 32, 20
TEXT = (
    "A dataflow chip lays a model out in space. Each operator gets units of its own, and blocks of "
    "a tensor flow from one to the next, so that few of them ever leave the chip. A compiler must "
    "choose the blocks, share out the units, and find a route for each stream between them."
)


def check_call(_name: str) -> bool:
    model, x = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4)), torch.randn(1, 16)
    holds = True
    for label, records in (("without gradients", False), ("with gradients", True)):
        seconds = {}
        for backend in ("aot_eager", "openrdu"):
            torch.compiler.reset()
            compiled = torch.compile(model, backend=backend)
            timer = timeit.Timer("f(x)", timer=time.process_time, globals={"f": compiled, "x": x})
            with torch.set_grad_enabled(records):
                seconds[backend] = min(timer.repeat(10, 200)) / 200
        ratio = seconds["openrdu"] / seconds["aot_eager"]
        print(f"call {label}: {seconds['openrdu'] * 1e6:.0f} us, {ratio:.2f} of aot_eager's")
        holds &= ratio <= MOST_CALL_RATIO
    return holds


def load(name: str) -> tuple[Any, torch.Tensor]:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(name)(
        TEXT, return_tensors="pt"
    ).input_ids


def check_generate(name: str, cache: str) -> bool:
    model, text = load(name)
    options = {"do_sample": False, "cache_implementation": cache}

    def generate() -> torch.Tensor:
        tokens: torch.Tensor = model.generate(
            text[:, :12], min_new_tokens=TOKENS, max_new_tokens=TOKENS, **options
        )
        return tokens

    expected, eager = timed(generate, processor_seconds)
    model.forward = torch.compile(model.forward, backend="openrdu")
    with openrdu.profile() as profile:
        actual, first = timed(generate, processor_seconds)
    again = timed(generate, processor_seconds)[1]
    print(
        f"generate, {cache} cache: {'the same' if actual.equal(expected) else 'OTHER'} tokens; "
        f"{first:.1f} s with {profile.compiles} compiles, then {again:.2f} s, "
        f"{again / eager:.2f} of eager's {eager:.2f} s; "
        f"predicted {profile.report['seconds'] * 1e3:.1f} ms on {profile.report['arch']['name']}"
    )
    return actual.equal(expected)


def check_lora(name: str) -> bool:
    import peft

    model, text = load(name)
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj", "v_proj"])).train()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    start = copy.deepcopy(trained)

    def train(call: Callable[..., Any]) -> tuple[torch.Tensor, list[float]]:
        for weight, value in zip(trained, start, strict=True):
            weight.detach().copy_(value.detach())
        optimizer = torch.optim.AdamW(trained, lr=2e-4)

        def step(number: int) -> float:
            tokens = text[:, number : number + 32]
            loss = call(input_ids=tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return float(loss.item())

        steps = [timed(functools.partial(step, each), processor_seconds) for each in range(STEPS)]
        return torch.tensor([loss for loss, _ in steps]), [seconds for _, seconds in steps]

    expected, eager = train(model)
    with openrdu.profile() as profile:
        actual, ours = train(torch.compile(model, backend="openrdu"))
    error = float((actual - expected).abs().max())
    step, baseline = (sorted(each)[STEPS // 2] for each in (ours, eager))
    print(
        f"lora: losses from {actual[0]:.3f} to {actual[-1]:.3f}, off by {error:.1e}; "
        f"{sum(ours):.1f} s with {profile.compiles} compiles, against eager's {sum(eager):.1f} s; "
        f"a step {step:.2f} s, {step / baseline:.2f} of eager's; "
        f"predicted {profile.report['seconds'] * 1e3:.1f} ms on {profile.report['arch']['name']}"
    )
    return error <= MOST_LOSS_ERROR


CHECKS: dict[str, Callable[[str], bool]] = {
    "call": check_call,
    "generate": lambda name: check_generate(name, "static"),
    "generate-growing": lambda name: check_generate(name, "dynamic"),
    "lora": check_lora,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    torch.manual_seed(0)
    holds = CHECKS[options.check](options.model)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    sys.exit(not holds)


if __name__ == "__main__":
    main()
