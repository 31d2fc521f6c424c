"""Loads a Hugging Face model, and says plainly why one cannot be had."""

import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from openrdu.errors import Error, explained, hint
from openrdu.hub import find_config, lacks_tokenizer, set_up_transformers
from openrdu.llm import quantized

_MOST_CONFIG_BYTES = 1 << 24
_MOST_LAYERS = 4096
_OWN_DECODING = "custom_generate/generate.py"
# `module.Class`, with no repository ahead of it and no way out of the folder.
_OWN_CLASS = re.compile(r"(?!.*--)[\w-]+(/[\w-]+)*\.\w+")


def _read_document(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MOST_CONFIG_BYTES:
        raise Error(f"{path} is too large for a config.json; give the model's folder")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("model_type"), str):
        raise Error(f"{path} names no 'model_type'; give the config.json of a transformers model")
    return document


def _with_parts(config: Any) -> Iterator[Any]:
    yield config
    for part in vars(config).values():
        if isinstance(part, transformers.PreTrainedConfig):
            yield from _with_parts(part)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def parts_left_out(config: Any) -> list[str]:
    """The keys of a multimodal config's other models, such as `vision_config`."""
    text = config.get_text_config()
    return [
        key
        for key, part in vars(config).items()
        if text is not config
        and part is not text
        and isinstance(part, transformers.PreTrainedConfig)
    ]


def require_same_vocabulary(config: Any, draft: Any) -> None:
    sizes = [each.get_text_config().vocab_size for each in (config, draft)]
    if sizes[1] > sizes[0]:
        raise Error(
            f"the draft model has {sizes[1]} tokens, and the model only {sizes[0]}; choose one "
            "with the same tokenizer"
        )


def _for_tracing(model: nn.Module) -> nn.Module:
    # Dynamic RoPE branches on the position, but changes nothing up to `max_position_embeddings`,
    # which no request of such a model passes.
    for module in model.modules():
        if getattr(module, "rope_type", None) == "dynamic":
            vars(module)["rope_type"] = "default"
    return model.eval()


@dataclass(frozen=True)
class Checkpoint:
    """A name on the hub, or a folder. `trust_remote_code` runs its own code, and no other's."""

    name: str
    trust_remote_code: bool = False

    def config(self) -> Any:
        set_up_transformers()
        path = find_config(self.name)
        document = _read_document(path)
        with explained(str(path)):
            config = self._build_config(path, document)
            for part in _with_parts(config):
                # transformers looks for the code where the config says that it came from.
                part.name_or_path = self._home
                self._check_classes(getattr(part, "auto_map", None), path)
            text = config.get_text_config()
            is_causal = {config.model_type, text.model_type} & {*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES}
            if not is_causal and not (self.trust_remote_code and "auto_map" in document):
                raise self._unknown_type(path, document)
            if not 1 <= (layers := getattr(text, "num_hidden_layers", 1)) <= _MOST_LAYERS:
                raise Error(f"{path}: it has {layers} layers, and 1 to {_MOST_LAYERS} are allowed")
        return config

    def without_weights(self, config: Any, dtype: str = "bfloat16") -> nn.Module:
        """The text model, on the meta device."""
        with explained(f"{self.name}: cannot build the model"), torch.device("meta"):
            model: nn.Module = transformers.AutoModelForCausalLM.from_config(
                config.get_text_config(), **self._options(dtype)
            )
            quantized.shape_like_checkpoint(model, config)
        return _for_tracing(model)

    def with_weights(self, config: Any, dtype: str) -> nn.Module:
        with explained(f"{self.name}: cannot load the weights"):
            if self.trust_remote_code:
                self._check_further_code()
            model: nn.Module
            model, loading = transformers.AutoModelForCausalLM.from_pretrained(
                self.name,
                config=quantized.keeping_codes(config),
                generation_config=self._generation_config(),
                output_loading_info=True,
                weights_only=True,
                **self._options(dtype),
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
            classes = get_tokenizer_config(self.name).get("auto_map")
            self._check_classes(classes, path / "tokenizer_config.json")
            return transformers.AutoTokenizer.from_pretrained(
                self.name, config=config, trust_remote_code=self.trust_remote_code
            )

    @property
    def _home(self) -> str:
        """The name, or the folder of a config.json that was given by itself."""
        return str(Path(self.name).parent) if Path(self.name).is_file() else self.name

    def _build_config(self, path: Path, document: dict[str, Any]) -> Any:
        if self.trust_remote_code and "auto_map" in document:
            # As transformers reads it, since one config can send it on to another.
            read, _ = transformers.PreTrainedConfig.get_config_dict(self.name)
            self._check_classes(read.get("auto_map"), path)
            return transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=True)
        if document["model_type"] not in transformers.CONFIG_MAPPING:
            raise self._unknown_type(path, document)
        # A copy, since transformers takes no byte order mark.
        with tempfile.TemporaryDirectory(prefix="openrdu-") as scratch:
            Path(scratch, "config.json").write_text(json.dumps(document), encoding="utf-8")
            return transformers.AutoConfig.from_pretrained(
                Path(scratch, "config.json"), trust_remote_code=False
            )

    def _unknown_type(self, path: Path, document: dict[str, Any]) -> Error:
        kind = document["model_type"]
        if "auto_map" in document:
            return Error(
                f"{path}: the model type {kind!r} needs code that comes with the model; read that "
                "code, and pass --trust-remote-code to run it"
            )
        return Error(
            f"{path}: transformers {transformers.__version__} has no causal language model of the "
            f"type {kind!r}{hint(kind, MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)}"
        )

    def _check_classes(self, auto_map: object, path: Path) -> None:
        """Refuses to trust a class that lies outside the model's own files."""
        for reference in _texts_in(auto_map) if self.trust_remote_code else ():
            if not _OWN_CLASS.fullmatch(reference.removeprefix(f"{self.name}--")):
                raise Error(
                    f"{path}: 'auto_map' names {reference!r}, but --trust-remote-code runs only "
                    f"the code of {self.name}; copy that code into the model's folder, and name "
                    "it as 'module.Class'"
                )

    def _check_further_code(self) -> None:
        """Refuses the other code that transformers takes up with a trusted model's weights."""
        if transformers.utils.has_file(self._home, _OWN_DECODING):
            raise Error(
                f"{self.name} decodes with its own {_OWN_DECODING}, which is not supported; leave "
                "out --trust-remote-code, or remove that file"
            )
        if not Path(self.name).exists() and transformers.utils.find_adapter_config_file(self.name):
            raise Error(
                f"{self.name} is an adapter, and --trust-remote-code does not reach its base "
                "model; merge the two, and give the merged model's folder"
            )

    def _generation_config(self) -> Any:
        """Reads a folder's settings here, as transformers silently skips a file that is damaged."""
        path = Path(self.name, "generation_config.json")
        if not path.is_file():
            return None
        with explained(str(path)):
            return transformers.GenerationConfig.from_dict(json.loads(path.read_bytes()))

    def _options(self, dtype: str) -> dict[str, object]:
        return {
            "dtype": getattr(torch, dtype),
            # In these two, a config can name kernels to download.
            "attn_implementation": "eager",
            "experts_implementation": None,
            "trust_remote_code": self.trust_remote_code,
        }
