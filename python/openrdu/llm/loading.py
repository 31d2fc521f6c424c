"""Loads a Hugging Face model, and says plainly why one cannot be had."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from openrdu.errors import Error, explained, hint
from openrdu.hub import find_config, lacks_tokenizer
from openrdu.llm.attention import ATTENTION

_MOST_CONFIG_BYTES = 1 << 24
_MOST_LAYERS = 4096


def _read_config(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MOST_CONFIG_BYTES:
        raise Error(f"{path} is too large for a config.json; give the model's folder")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("model_type"), str):
        raise Error(f"{path} names no 'model_type'; give the config.json of a transformers model")
    return document


def _for_tracing(model: nn.Module) -> nn.Module:
    # Dynamic RoPE branches on the position, but changes nothing up to `max_position_embeddings`,
    # which no request passes.
    for module in model.modules():
        if getattr(module, "rope_type", None) == "dynamic":
            vars(module)["rope_type"] = "default"
    return model.eval()


@dataclass(frozen=True)
class Checkpoint:
    """A name on the hub, or a folder. Its own code runs only with `trust_remote_code`."""

    name: str
    trust_remote_code: bool = False

    def config(self) -> Any:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        path = find_config(self.name)
        document = _read_config(path)
        kind = document["model_type"]
        causal = transformers.models.auto.modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        with explained(str(path)):
            if kind in causal:
                config = transformers.CONFIG_MAPPING[kind].from_dict(document)
            elif "auto_map" not in document:
                raise Error(
                    f"{path}: transformers {transformers.__version__} has no causal language "
                    f"model of the type {kind!r}{hint(kind, causal)}"
                )
            elif self.trust_remote_code:
                config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=True)
            else:
                raise Error(
                    f"{path}: the model type {kind!r} needs code that comes with the model; read "
                    "that code, and pass --trust-remote-code to run it"
                )
            layers = config.get_text_config().num_hidden_layers
            if not 1 <= layers <= _MOST_LAYERS:
                raise Error(f"{path}: it has {layers} layers, and 1 to {_MOST_LAYERS} are allowed")
        return config

    def without_weights(self, config: Any) -> nn.Module:
        """The text model in BF16, on the meta device."""
        if getattr(config, "quantization_config", None):
            warnings.warn(f"{self.name} is quantized, but is planned in BF16", stacklevel=2)
        with explained(f"{self.name}: cannot build the model"), torch.device("meta"):
            model: nn.Module = transformers.AutoModelForCausalLM.from_config(
                config.get_text_config(), **self._options("bfloat16")
            )
        return _for_tracing(model)

    def with_weights(self, config: Any, dtype: str) -> nn.Module:
        with explained(f"{self.name}: cannot load the weights"):
            model: nn.Module
            model, loading = transformers.AutoModelForCausalLM.from_pretrained(
                self.name, config=config, output_loading_info=True, **self._options(dtype)
            )
        if absent := loading["missing_keys"]:
            raise Error(f"{self.name} lacks {len(absent)} weights, such as {min(absent)!r}")
        return _for_tracing(model)

    def tokenizer(self, config: Any) -> Any:
        path = Path(self.name)
        if lacks_tokenizer(path):
            raise Error(
                f"{path} holds no tokenizer; give a folder with the model's weights and tokenizer, "
                "or use `openrdu plan`, which needs neither"
            )
        with explained(f"{self.name}: cannot load the tokenizer"):
            return transformers.AutoTokenizer.from_pretrained(
                self.name, config=config, trust_remote_code=self.trust_remote_code
            )

    def _options(self, dtype: str) -> dict[str, object]:
        transformers.AttentionInterface.register(ATTENTION.name, ATTENTION)
        return {
            "dtype": getattr(torch, dtype),
            "attn_implementation": ATTENTION.name,
            "trust_remote_code": self.trust_remote_code,
        }
