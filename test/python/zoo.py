"""Public architectures with random weights: small ones for tests, full ones for benchmarks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

Sample = tuple[nn.Module, tuple[Tensor, ...]]


class Plain(nn.Module):
    """Returns a tuple, as `torch.export.save` cannot store the output classes of transformers."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, *args: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model(*args).values())


def randomize(model: nn.Module) -> Plain:
    """Initialisers leave biases and means at 0 and scales at 1, where mistakes have no effect."""
    for tensor in model.state_dict().values():
        if tensor.is_floating_point() and tensor.dim() == 1:
            tensor.add_(torch.empty_like(tensor).uniform_(-0.2, 0.2))
    return Plain(model)


def bert(batch: int, length: int, **settings: Any) -> Sample:
    config = transformers.BertConfig(**settings)
    token_ids = torch.randint(config.vocab_size, (batch, length))
    unpadded_lengths = torch.linspace(length / 3, length, batch).unsqueeze(1)
    mask = (torch.arange(length) < unpadded_lengths).long()
    return randomize(transformers.BertModel(config)), (token_ids, mask)


def decoder(kind: str, batch: int, length: int, **settings: Any) -> Sample:
    config = transformers.AutoConfig.for_model(kind, use_cache=False, **settings)
    token_ids = torch.randint(config.vocab_size, (batch, length))
    return randomize(transformers.AutoModelForCausalLM.from_config(config)), (token_ids,)


def image_classifier(kind: str, batch: int, pixels: int, **settings: Any) -> Sample:
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = transformers.AutoModelForImageClassification.from_config(config)
    return randomize(model), (torch.randn(batch, 3, pixels, pixels),)


# Sizes that no block divides, so that every loop has a short last block.
ENCODER = {
    "num_hidden_layers": 2,
    "hidden_size": 60,
    "num_attention_heads": 3,
    "intermediate_size": 148,
}
VOCABULARY = {"vocab_size": 307, "bos_token_id": 1, "eos_token_id": 2}

SMALL: dict[str, Callable[[], Sample]] = {
    "bert": partial(bert, 3, 21, **ENCODER, **VOCABULARY),
    "gpt2": partial(decoder, "gpt2", 2, 19, n_layer=3, n_embd=60, n_head=5, **VOCABULARY),
    "llama": partial(decoder, "llama", 2, 23, num_key_value_heads=1, **ENCODER, **VOCABULARY),
    "resnet": partial(
        image_classifier, "resnet", 2, 45, embedding_size=12, hidden_sizes=[24, 40], depths=[2, 1]
    ),
    "vit": partial(image_classifier, "vit", 2, 35, image_size=35, patch_size=7, **ENCODER),
}

FULL: dict[str, Callable[[], Sample]] = {
    "bert-base": partial(bert, 4, 128),
    "gpt2": partial(decoder, "gpt2", 1, 128),
    "gpt2-one-token": partial(decoder, "gpt2", 1, 1),
    "resnet-50": partial(image_classifier, "resnet", 4, 224, num_labels=1000),
    "vit-base": partial(image_classifier, "vit", 1, 224, num_labels=1000),
}
