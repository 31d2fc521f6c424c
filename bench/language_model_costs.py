"""Plans today's language models at their published sizes, and compares with what each needs.

Each runs on the fewest SN40Ls, of a power of two, whose HBM holds its weights.
It fails past a limit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import transformers
from language_model_needs import cache_bytes_per_chip, step_needs
from measuring import processor_seconds, timed

# The BF16 peak and the HBM bandwidth of one `sn40`.
FLOPS, BYTES_PER_SECOND = 639e12, 1600e9
OUTPUT_TOKENS = 2
LIMITS = {
    "plan s": 30,
    "prefill flops": 1.15,
    "decode flops": 1.15,
    "cache": 1.1,
    "prefill time": 2,
    "decode time": 2,
}


class Model(NamedTuple):
    """`sizes` are from its published config.json, where transformers' defaults differ."""

    kind: str
    chips: int
    sizes: dict[str, Any]
    is_fp8: bool = False


MODELS = {
    "Mixtral-8x7B": Model("mixtral", 2, {}),
    "Qwen3-30B-A3B": Model(
        "qwen3_moe",
        1,
        {"num_hidden_layers": 48, "head_dim": 128, "norm_topk_prob": True},
    ),
    "Qwen3-Next-80B": Model("qwen3_next", 4, {}),
    "DeepSeek-V3": Model("deepseek_v3", 16, {}, is_fp8=True),
    "gpt-oss-120b": Model("gpt_oss", 4, {}),
    "Llama-4-Scout": Model("llama4_text", 4, {}),
    "Gemma-3-27B": Model(
        "gemma3_text",
        1,
        {
            "hidden_size": 5376,
            "intermediate_size": 21504,
            "num_hidden_layers": 62,
            "num_attention_heads": 32,
            "num_key_value_heads": 16,
            "head_dim": 128,
            "query_pre_attn_scalar": 168,
            "sliding_window": 1024,
        },
    ),
    "Nemotron-H-8B": Model(
        "nemotron_h",
        1,
        {"hybrid_override_pattern": "M-M-M-M*-" + "M-M-M-M-M*-" * 3 + "M-M-M-M-M-"},
    ),
}


def measure(model: Model, tokens: int, folder: Path) -> dict[str, float]:
    """Processor seconds, and each other figure over what is needed."""
    config = transformers.AutoConfig.for_model(model.kind, **model.sizes)
    config.max_position_embeddings = max(config.max_position_embeddings, tokens + OUTPUT_TOKENS)
    config.save_pretrained(folder)
    command = [sys.executable, "-m", "openrdu", "plan", str(folder), "--arch=sn40"]
    command += [f"--n-chips={model.chips}", *(["--weight-type=fp8"] if model.is_fp8 else [])]
    command += [f"--input-tokens={tokens}", f"--output-tokens={OUTPUT_TOKENS}"]
    command += [f"--json={folder / 'plan.json'}"]
    _, seconds = timed(lambda: subprocess.check_output(command), processor_seconds)
    plan = json.loads((folder / "plan.json").read_bytes())
    cache = cache_bytes_per_chip(config, tokens + OUTPUT_TOKENS, model.chips)
    figures = {"plan s": seconds, "cache": plan["cache_bytes_per_chip"] / cache}
    for name, cached, new in (("prefill", 0, tokens), ("decode", tokens, 1)):
        needs = step_needs(config, cached, new, weight_bytes=1 if model.is_fp8 else 2)
        phase = plan["phases"][name]
        roofline = max(needs.flops / FLOPS, needs.bytes / BYTES_PER_SECOND) / model.chips
        figures[f"{name} flops"] = phase["flops"] / needs.flops
        figures[f"{name} time"] = phase["seconds"] / roofline
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--tokens", type=int, nargs="+", default=[1024, 32768])
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(MODELS)}")
    print(f"{'':<16}{'tokens':>7}", *(f"{title:>14}" for title in LIMITS))
    print(f"{'at most':<23}", *(f"{limit:>14}" for limit in LIMITS.values()))
    has_failed = False
    for name in options.names or MODELS:
        for tokens in options.tokens:
            with tempfile.TemporaryDirectory() as scratch:
                figures = measure(MODELS[name], tokens, Path(scratch))
            print(
                f"{name:<16}{tokens:>7}", *(f"{figures[key]:>14.2f}" for key in LIMITS), flush=True
            )
            has_failed |= any(figures[key] > limit for key, limit in LIMITS.items())
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
