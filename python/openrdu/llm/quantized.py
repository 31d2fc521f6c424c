"""Gives a model the codes and scales of its quantised checkpoint, with or without their values.

transformers would widen them on a CPU, or ask for a GPU's kernels. It still finds the files,
renames the tensors and loads the rest of the model.
"""

import collections
import contextlib
import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import safetensors
import torch
from torch import Tensor, nn
from transformers import conversion_mapping
from transformers import core_model_loading as renaming
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from openrdu.errors import Error
from openrdu.llm.anatomy import find_layers
from openrdu.llm.quantized_formats import FORMATS, Format, Layer
from openrdu.llm.quantized_modules import Codes, install, is_transposed

_METHOD = "openrdu"
_WIDE_TYPES = ("F16", "BF16", "F32", "F64")


def _settings_of(config: Any) -> dict[str, Any] | None:
    parts = (config, config.get_text_config())
    return next(filter(None, (getattr(part, "quantization_config", None) for part in parts)), None)


def _with_settings(config: Any, settings: dict[str, Any] | None) -> Any:
    config = copy.deepcopy(config)
    for part in (config, config.get_text_config()):
        vars(part).pop("quantization_config", None)
    if settings:
        config.quantization_config = settings
    return config


def dequantized(config: Any) -> Any:
    """The config of the same model with wide weights."""
    return _with_settings(config, None)


def method_of(config: Any) -> str | None:
    """None if the model is not quantised. Refuses a scheme that is not supported."""
    settings = _settings_of(config)
    if not settings:
        return None
    _format_of(settings)
    return str(settings["quant_method"])


@contextlib.contextmanager
def _about(subject: str, cure: str = "") -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise Error(f"{subject}: {error} is missing{cure}") from error
    except Error as error:
        raise Error(f"{subject}: {error}{cure}") from error


def _format_of(settings: Mapping[str, Any]) -> Format:
    method = settings.get("quant_method")
    cure = "; use a checkpoint in another scheme, or plan its wide form with --dequantize"
    if method not in FORMATS:
        known = ", ".join(FORMATS)
        raise Error(f"the quantisation {method!r} is not supported, but only {known}{cure}")
    with _about(f"the quantisation {method!r}", cure):
        found = FORMATS[method](settings)
        if found.covers(layer := Layer("layer")):
            found.scheme(layer)
    return found


def _shape_of(model: nn.Module, weight: str) -> tuple[int, ...]:
    """A weight's shape, with each matrix as `[outputs, inputs]`."""
    path, _, name = weight.rpartition(".")
    module = model.get_submodule(path)
    tensor: Tensor = getattr(module, name)
    return tuple((tensor.mT if is_transposed(module) else tensor).shape)


def _matrices(model: nn.Module) -> Iterator[tuple[str, Layer]]:
    """The weights that a checkpoint may have quantised."""
    decoder = find_layers(model)[0] + "."
    for path, module in model.named_modules():
        for name, weight in module.named_parameters(recurse=False):
            inside = path.startswith(decoder)
            if isinstance(module, nn.Linear | Conv1D | nn.Embedding) and name == "weight":
                kind = "Embedding" if isinstance(module, nn.Embedding) else "Linear"
                yield f"{path}.{name}", Layer(path, kind, inside)
            elif weight.dim() == 3 and path.endswith("experts"):
                # Most checkpoints have a layer for each matrix of each expert.
                stored = f"{path}.0.{name.replace('gate_up', 'up')}"
                yield f"{path}.{name}", Layer(stored, "Linear", inside, is_expert=True)


def shape_like_checkpoint(model: Any, config: Any) -> None:
    """Gives a model on the meta device the codes that `config` describes, if any."""
    if not (settings := _settings_of(config)):
        return
    source, dtype = _format_of(settings), model.dtype
    covered = [(weight, layer) for weight, layer in _matrices(model) if source.covers(layer)]
    if not covered:
        raise Error("its 'quantization_config' covers none of the model's layers")
    for weight, layer in covered:
        with _about(layer.name):
            install(model, weight, source.scheme(layer).empty(_shape_of(model, weight)), dtype)


def keeping_codes(config: Any) -> Any:
    """The config with which `from_pretrained` loads a checkpoint's codes as they are."""
    settings = _settings_of(config)
    if not settings:
        return config
    return _with_settings(config, {"quant_method": _METHOD, "stored": json.dumps(settings)})


class _Files:
    """The tensors of a checkpoint."""

    def __init__(self, paths: Sequence[str]) -> None:
        if not all(path.endswith(".safetensors") for path in paths):
            raise Error("a quantised checkpoint must be in .safetensors files; convert it")
        opened: list[Any] = [safetensors.safe_open(path, "pt") for path in paths]
        self._homes = {key: file for file in opened for key in file.keys()}  # noqa: SIM118
        self._siblings = collections.defaultdict(list)
        for key in self._homes:
            self._siblings[key.rpartition(".")[0]].append(key)

    def narrow_keys(self) -> list[str]:
        types = {key: file.get_slice(key).get_dtype() for key, file in self._homes.items()}
        narrow = (key for key, kind in types.items() if kind not in _WIDE_TYPES)
        return sorted(narrow, key=renaming.dot_natural_key)

    def starting_with(self, prefix: str) -> dict[str, Tensor]:
        """The tensors whose names start with `prefix`, by the rest of their names."""
        keys = (key for key in self._siblings[prefix.rpartition(".")[0]] if key.startswith(prefix))
        return {key.removeprefix(prefix): self._homes[key].get_tensor(key) for key in keys}


def _find_codes(model: Any, files: _Files, source: Format) -> dict[str, list[list[str]]]:
    """For each quantised weight of the model, the prefixes of its tensors in the checkpoint.

    Stacked experts have a list for each kind of matrix, with a prefix for each expert.
    """
    transforms = conversion_mapping.get_model_conversion_mapping(model)
    renamings = [each for each in transforms if isinstance(each, renaming.WeightRenaming)]
    converters = [each for each in transforms if isinstance(each, renaming.WeightConverter)]
    owners = {pattern: each for each in converters for pattern in each.source_patterns}
    state = model.state_dict()
    found: dict[str, list[list[str]]] = {}
    for key in files.narrow_keys():
        if not (ending := next(filter(key.endswith, source.code_endings), None)):
            continue
        stem = key.removesuffix(ending)
        wide = f"{stem}.weight" if ending.startswith(".") else stem
        weight, pattern = renaming.rename_source_key(
            wide, renamings, converters, model.base_model_prefix, state
        )
        if weight not in state and wide in state:
            weight, pattern = wide, None
        if weight not in state:
            continue
        if pattern and not _only_stacks(owners[pattern]):
            raise Error(f"{key}: transformers rearranges this weight, which codes do not allow")
        patterns = owners[pattern].source_patterns if pattern else [pattern]
        lists = found.setdefault(weight, [[] for _ in patterns])
        lists[patterns.index(pattern)].append(stem + ending[0])
    return found


def _only_stacks(converter: Any) -> bool:
    steps = [(type(step), getattr(step, "dim", None)) for step in converter.operations]
    return steps == [(renaming.MergeModulelist, 0), (renaming.Concatenate, 1)][: len(steps)]


@register_quantization_config(_METHOD)
class _Config(QuantizationConfigMixin):  # type: ignore[misc]
    def __init__(self, stored: str, **_: object) -> None:
        self.quant_method, self.stored = _METHOD, stored


@register_quantizer(_METHOD)
class _Quantizer(HfQuantizer):  # type: ignore[misc]
    """Takes the quantised weights out of the model while transformers loads the others."""

    quantization_config: _Config

    def _process_model_before_weight_loading(self, model: Any, **options: Any) -> None:
        self._format = _format_of(json.loads(self.quantization_config.stored))
        self._files = _Files(options["checkpoint_files"])
        self._dtype = model.dtype
        self._prefixes = _find_codes(model, self._files, self._format)
        if not self._prefixes:
            raise Error("config.json says that it is quantised, but its files hold no such codes")
        for weight in self._prefixes:
            # A plain tensor on the meta device is neither loaded nor missed, and has no memory.
            path, _, name = weight.rpartition(".")
            module = model.get_submodule(path)
            vars(module)[name] = module._parameters.pop(name).detach()

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        for weight, prefixes in self._prefixes.items():
            module = model.get_submodule(weight.rpartition(".")[0])
            kind = "Embedding" if isinstance(module, nn.Embedding) else "Linear"
            matrices = [[self._read(prefix, kind) for prefix in each] for each in prefixes]
            with _about(weight):
                install(model, weight, _joined(matrices, _shape_of(model, weight)), self._dtype)
        return model

    def _read(self, prefix: str, kind: str) -> Codes:
        layer = Layer(prefix[:-1], kind)
        with _about(layer.name):
            return self._format.read(self._format.scheme(layer), self._files.starting_with(prefix))

    def is_serializable(self) -> bool:
        return False

    @property
    def is_trainable(self) -> bool:
        return False


def _joined(matrices: list[list[Codes]], shape: tuple[int, ...]) -> Codes:
    if len({len(each) for each in matrices}) > 1:
        raise Error("only some of its experts' matrices are quantised")
    codes = matrices[0][0]
    if len(codes.shape) < len(shape):
        codes = Codes.of_experts(list(zip(*matrices, strict=True)))
    if codes.shape != shape:
        raise Error(f"its codes have the shape {list(codes.shape)}, not {list(shape)}")
    if codes.zeros is not None and not torch.any(codes.zeros):
        codes.zeros = None
    return codes
