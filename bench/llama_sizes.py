"""The published sizes of Llamas, where they differ from the defaults of `LlamaConfig`.

The defaults are Llama 2 7B's. The others are from "The Llama 3 Herd of Models", table 3.
"""

from typing import Any

LLAMAS: dict[str, dict[str, Any]] = {
    "7b": {},
    "8b": {"intermediate_size": 14336, "num_key_value_heads": 8, "vocab_size": 128256},
    "70b": {
        "hidden_size": 8192,
        "intermediate_size": 28672,
        "num_hidden_layers": 80,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
    },
}
