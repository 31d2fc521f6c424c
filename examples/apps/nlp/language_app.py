"""What the apps on transformers share: finding a model and its tokenizer, and saving them."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import torch
import transformers
from torch import nn

from common.app import App
from common.flags import add_flag, ranged
from openrdu import Error
from openrdu.errors import explained, hint
from openrdu.hub import forbid_foreign_code

CONFIGS = {path.stem: path for path in sorted(Path(__file__).with_name("configs").glob("*.json"))}

forbid_foreign_code()


def _config_file(name: str) -> Path | None:
    return Path(name) if Path(name).is_file() else CONFIGS.get(name)


def read_config(name: str) -> Any:
    """`name` is a JSON file, one of `CONFIGS`, a model's folder, or a name on Hugging Face."""
    if not (file := _config_file(name)):
        with explained(f"{name} is no file, none of {', '.join(CONFIGS)}, and no model"):
            return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    with explained(f"cannot read {file}"):
        document = json.loads(file.read_bytes())
        if (kind := document.get("model_type")) not in (known := transformers.CONFIG_MAPPING):
            raise Error(f"{file}: there is no model_type {kind!r}{hint(str(kind), known)}")
        return known[kind].from_dict(document)


def read_tokenizer(name: str | Path) -> Any:
    """None if the folder has none."""
    with explained(f"cannot load the tokenizer of {name}"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    # Where the files are absent, transformers makes up an empty vocabulary.
    return tokenizer if len(tokenizer) > len(tokenizer.all_special_ids) else None


class LanguageApp(App):
    auto_class: ClassVar[str]
    """The class of transformers that adds this task's head to any architecture."""
    with_loss: ClassVar[type[nn.Module]]
    usual_length: ClassVar[int]
    default_config: ClassVar[str]

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args)
        transformers.logging.disable_progress_bar()
        self.is_pretrained = args.model_name_or_path is not None
        name = args.model_name_or_path or args.config_name
        self.config = read_config(name)
        self._tokenizer_home = None if _config_file(name) else name
        self.tokenizer: Any = None

        positions = getattr(self.config, "max_position_embeddings", None)
        self.length: int = args.max_seq_length or min(self.usual_length, positions or 2**63)
        if positions and self.length > positions:
            raise Error(f"--max_seq_length is {self.length}, but {name} has {positions} positions")
        factory = getattr(transformers, self.auto_class)
        # Any other attention that a config names could be a kernel to download, which is code.
        attention = "eager" if self.config._attn_implementation == "eager" else None
        options = {
            "dtype": torch.float32,
            "attn_implementation": attention,
            "trust_remote_code": False,
        }
        with explained(f"cannot build {name}"):
            if self.is_pretrained and not args.timing_only:
                self.network = factory.from_pretrained(name, **options)
            else:
                self.network = factory.from_config(self.config, **options)
        self.model = self.with_loss(self.network)

    @classmethod
    def add_model_args(cls, parser: argparse.ArgumentParser) -> None:
        text = "trained weights: a checkpoint, another folder, or a name on Hugging Face"
        add_flag(parser, "--model_name_or_path", text)
        text = f"or new ones: {', '.join(CONFIGS)}, a config.json, a folder or a name"
        add_flag(parser, "--config_name", text)
        add_flag(parser, "--tokenizer_name", "by default the model's, or else made from the data")
        add_flag(parser, "--max_seq_length", "tokens in a sequence", type=ranged(int, 16))
        parser.set_defaults(config_name=cls.default_config, batch_size=8)

    def choose_tokenizer(self, make: Callable[[], Any]) -> Any:
        """The checkpoint's, --tokenizer_name's or the model's; without any, what `make` gives."""
        if self.tokenizer is None and (name := self.args.tokenizer_name or self._tokenizer_home):
            self.tokenizer = read_tokenizer(name)
            if self.tokenizer is None and (self.args.tokenizer_name or self.is_pretrained):
                raise Error(f"{name} has no tokenizer; give one as --tokenizer_name")
        if self.tokenizer is None:
            self.tokenizer = make()
        if self.tokenizer is not None and len(self.tokenizer) > self.config.vocab_size:
            raise Error(
                f"the tokenizer has {len(self.tokenizer)} tokens, but the model has only "
                f"{self.config.vocab_size}; give a model with a larger vocab_size"
            )
        return self.tokenizer

    def random_tokens(self, count: int | None = None) -> torch.Tensor:
        return torch.randint(self.config.vocab_size, (count or self.length,))

    def save_weights(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(folder)

    def load_weights(self, folder: Path) -> None:
        saved, loading = type(self.network).from_pretrained(
            folder, output_loading_info=True, attn_implementation=None
        )
        if absent := loading["missing_keys"]:
            raise ValueError(f"it lacks the weight {min(absent)}")
        self.network.load_state_dict(saved.state_dict())
        self.tokenizer = read_tokenizer(folder)
