"""Times the steps of a small Mixtral with values beside PyTorch's eager mode, and fails if slower.

Both run in FP32 on one thread. Each step has new tokens, and so another routing.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from measuring import timed
from torch import Tensor

from openrdu.llm import exporting
from openrdu.llm.deployment import Deployment

SIZES = {"hidden_size": 512, "intermediate_size": 1792, "num_hidden_layers": 4, "vocab_size": 4096}
PROMPT, STEPS = 256, 12


def median_seconds(step: Callable[[int], Tensor], numbers: Iterable[int]) -> float:
    return statistics.median(
        timed(lambda number=number: step(number), time.process_time)[1]  # type: ignore[misc]
        for number in numbers
    )


@torch.no_grad()
def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    torch.manual_seed(0)
    config = transformers.MixtralConfig(num_attention_heads=8, num_key_value_heads=2, **SIZES)
    model = transformers.MixtralForCausalLM(config).eval()
    texts = torch.randint(config.vocab_size, (STEPS, 1, PROMPT + STEPS))
    request, cache = exporting.Request(1, PROMPT, STEPS), transformers.DynamicCache()

    def eager_prefill(number: int) -> Any:
        nonlocal cache
        output = model(texts[number, :, :PROMPT], logits_to_keep=1)
        cache = output.past_key_values
        return output.logits[:, 0]

    def eager_decode(at: int) -> Any:
        return model(texts[-1, :, at, None], past_key_values=cache).logits[:, 0]

    with tempfile.TemporaryDirectory() as scratch:
        export = exporting.export(model, request, Path(scratch), repeat=False)
        flags = {"output_folder": scratch, "arch": "sn40"}
        deployed = Deployment(export, request, flags, timing_only=False)
        steps = {
            "prefill": (
                eager_prefill,
                lambda n: deployed.prefill(texts[n, :, :PROMPT]),
                range(STEPS),
            ),
            "decode": (
                eager_decode,
                lambda at: deployed.decode(texts[-1, :, at, None], at),
                range(PROMPT, PROMPT + STEPS - 1),
            ),
        }
        ratios = []
        for name, (eager, simulated, numbers) in steps.items():
            theirs, ours = median_seconds(eager, numbers), median_seconds(simulated, numbers)
            ratios.append(ours / theirs)
            print(f"{name:<8}{1e3 * ours:8.1f} ms, {ratios[-1]:.2f} of eager's (at most 1)")
        last = PROMPT + STEPS - 1
        logits = deployed.decode(texts[-1, :, last, None], last)
        torch.testing.assert_close(logits, eager_decode(last), rtol=0, atol=1e-3)
    return int(max(ratios) > 1)


if __name__ == "__main__":
    sys.exit(main())
