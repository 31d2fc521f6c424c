"""The formats of quantised checkpoints: which layers each covers, and how it lays out their codes.

Integer codes all become signed. That takes one XOR, and a symmetric weight then needs no zeros.
"""

import abc
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from transformers.quantizers.quantizers_utils import should_convert_module

from openrdu import packing
from openrdu.errors import Error
from openrdu.llm.quantized_modules import Codes, Rounding

Settings = Mapping[str, Any]
Tensors = Mapping[str, Tensor]
"""Those of one layer in a checkpoint, by the last part of their names."""

_FP8, _FP4 = "float8_e4m3fn", "float4_e2m1fn"
_MX_GROUP = 32
# AWQ's kernels want the even outputs in the low half of a word.
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]


@dataclass(frozen=True)
class Layer:
    """A matrix as a checkpoint names it."""

    name: str
    kind: str = "Linear"
    is_in_decoder: bool = True
    is_expert: bool = False


@dataclass(frozen=True)
class Scheme:
    kind: str
    block: tuple[int, int]
    """The outputs and the inputs that share a scale. 0 stands for all."""
    scale_type: torch.dtype
    has_zeros: bool = False
    is_reordered: bool = False
    rounding: Rounding | None = None

    @property
    def bits(self) -> int:
        return packing.BITS.get(self.kind, 8)

    def _sides(self, shape: Sequence[int]) -> list[tuple[int, int, int]]:
        """The matrix's size, the block's, and the largest part of a block that tiles the matrix."""
        blocks = (block or size for size, block in zip(shape[-2:], self.block, strict=True))
        return [(n, b, math.gcd(n, b)) for n, b in zip(shape[-2:], blocks, strict=True)]

    def empty(self, shape: Sequence[int]) -> Codes:
        """Codes for a weight of this shape, on the meta device."""

        def meta(dtype: torch.dtype, *sizes: int, is_there: object = True) -> Any:
            return torch.empty(sizes, dtype=dtype, device="meta") if is_there else None

        *experts, rows, columns = shape
        if columns * self.bits % 8:
            raise Error(f"a row of {columns} codes of {self.bits} bits does not fill whole bytes")
        grid = (*experts, *(size // tile for size, _, tile in self._sides(shape)))
        stored = torch.uint8 if self.bits < 8 else getattr(torch, self.kind)
        static = self.rounding if self.rounding and not self.rounding.is_dynamic else None
        return Codes(
            self.kind,
            meta(stored, *experts, rows, columns * self.bits // 8),
            meta(self.scale_type, *grid),
            meta(torch.int8, *grid, is_there=self.has_zeros),
            meta(torch.int32, columns, is_there=self.is_reordered),
            self.rounding,
            meta(torch.float32, 1, is_there=static),
            meta(torch.int8, 1, is_there=static and not static.is_symmetric),
        )

    def filled(
        self,
        codes: Tensor,
        scales: Tensor,
        zeros: Tensor | None = None,
        groups: Tensor | None = None,
    ) -> Codes:
        """The last blocks may be cut short. `groups` has the block of each column."""
        result = Codes(self.kind, codes.contiguous(), scales, rounding=self.rounding)
        sides = self._sides(result.shape)
        grid = (*codes.shape[:-2], *(-(-size // block) for size, block, _ in sides))

        def tiled(values: Tensor) -> Tensor:
            if values.numel() != math.prod(grid):
                raise Error(f"it has {values.numel()} scales, where config.json implies {grid}")
            rows, columns = (torch.arange(0, size, tile) // block for size, block, tile in sides)
            return values.reshape(grid)[..., rows[:, None], columns]

        result.scales, result.zeros = tiled(scales), None if zeros is None else tiled(zeros)
        in_order = torch.arange(sides[1][0]) // sides[1][1]
        if groups is not None and not groups.long().equal(in_order):
            order = groups.argsort(stable=True)
            if not groups[order].long().equal(in_order):
                raise Error("its 'g_idx' makes groups of other sizes than config.json says")
            result.codes = self._packed(self._unpacked(codes)[:, order])
            result.order = order.int()
        return result

    def _unpacked(self, codes: Tensor) -> Tensor:
        return packing.unpack(codes, self.kind) if self.bits < 8 else codes

    def _packed(self, values: Tensor) -> Tensor:
        return packing.pack(values, self.bits) if self.bits < 8 else values.contiguous()

    def codes_in(self, words: Tensor) -> Tensor:
        """Signed codes from rows of `int32`, in which each field is a code plus half the range."""
        signs = {2: 0xAA, 4: 0x88, 8: 0x80}[self.bits]
        packed = _typed(words, torch.int32).contiguous().view(torch.uint8) ^ signs
        return packed if self.bits < 8 else packed.view(torch.int8)

    def values_in(self, words: Tensor) -> Tensor:
        return self._unpacked(self.codes_in(words))


def _typed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype != dtype:
        raise Error(f"it is stored as {tensor.dtype}, where config.json implies {dtype}")
    return tensor


def _exponents(scales: Tensor) -> Tensor:
    """Powers of two are often stored as their exponent's byte."""
    return scales.view(torch.float8_e8m0fnu) if scales.dtype == torch.uint8 else scales


def _setting(settings: Settings, key: str, *supported: object) -> Any:
    """The first of `supported` is the default."""
    value = settings.get(key)
    value = supported[0] if value is None else value.lower() if isinstance(value, str) else value
    if value not in supported:
        choices = ", ".join(repr(each) for each in supported if each not in (None, {}))
        raise Error(f"{key}={value!r} is not supported" + (choices and f", but only {choices}"))
    return value


def _size(value: object, key: str) -> int:
    """Checks the size of a block. The result is 0 for a whole dimension."""
    if not isinstance(value, int) or value < -1:
        raise Error(f"{key}={value!r} is not a size")
    return max(value, 0)


def _block(sizes: Sequence[object], key: str) -> tuple[int, int]:
    if len(sizes) != 2:
        raise Error(f"{key}={sizes!r} is not two sizes")
    return _size(sizes[0], key), _size(sizes[1], key)


def _of_text_model(names: Sequence[str] | None) -> list[str]:
    """A plan builds the text model alone, and a multimodal one has it inside."""
    names = list(names or ())
    return names + [name.replace("language_model.", "") for name in names]


class Format(abc.ABC):
    code_endings: ClassVar[tuple[str, ...]]
    """How the name of a tensor of codes ends."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        skipped = settings.get("modules_to_not_convert") or settings.get("ignored_layers")
        self._skipped = _of_text_model(skipped)

    def covers(self, layer: Layer) -> bool:
        """Whether a plan quantises the layer. A checkpoint with weights shows that itself."""
        is_linear = layer.kind == "Linear" and layer.is_in_decoder
        return is_linear and should_convert_module(layer.name, self._skipped)

    @abc.abstractmethod
    def scheme(self, layer: Layer) -> Scheme: ...

    @abc.abstractmethod
    def read(self, scheme: Scheme, tensors: Tensors) -> Codes: ...


class _Fp8(Format):
    code_endings = (".weight",)

    def scheme(self, layer: Layer) -> Scheme:
        settings = self._settings
        _setting(settings, "fmt", "e4m3")
        _setting(settings, "expert_dtype", "fp8")
        _setting(settings, "modules_to_convert", None)
        is_exponent = _setting(settings, "scale_fmt", "float", "ue8m0") == "ue8m0"
        plain = (1, 0) if settings["quant_method"] == "fbgemm_fp8" else (0, 0)
        block = _block(settings.get("weight_block_size") or plain, "weight_block_size")
        return Scheme(_FP8, block, torch.float8_e8m0fnu if is_exponent else torch.float32)

    def read(self, scheme: Scheme, tensors: Tensors) -> Codes:
        # Despite the first name, both are factors.
        scales = tensors["weight_scale_inv" if "weight_scale_inv" in tensors else "weight_scale"]
        return scheme.filled(_typed(tensors["weight"], torch.float8_e4m3fn), _exponents(scales))


class _Gptq(Format):
    code_endings = (".qweight",)

    def _settings_of(self, layer: Layer) -> Settings | None:
        """GPTQModel's `dynamic` leaves layers out with `-:REGEX`, and changes them with `+:`."""
        for pattern, changes in (self._settings.get("dynamic") or {}).items():
            if re.match(pattern.removeprefix("-:").removeprefix("+:"), layer.name):
                return None if pattern.startswith("-:") else {**self._settings, **changes}
        return self._settings

    def _layout(self) -> str:
        key = "checkpoint_format" if self._settings.get("checkpoint_format") else "format"
        return str(_setting(self._settings, key, "gptq", "gptq_v2"))

    def covers(self, layer: Layer) -> bool:
        if layer.name == "lm_head":
            return bool(self._settings.get("lm_head"))
        steps = self._settings.get("modules_in_block_to_quantize") or [[""]]
        is_listed = any(layer.name.endswith(name) for step in steps for name in step)
        return super().covers(layer) and is_listed and self._settings_of(layer) is not None

    def scheme(self, layer: Layer) -> Scheme:
        self._layout()
        settings = self._settings_of(layer) or self._settings
        _setting(settings, "pack_dtype", "int32")
        _setting(settings, "is_marlin_format", False)
        group = _size(settings.get("group_size", 128), "group_size")
        return Scheme(
            f"int{_setting(settings, 'bits', 4, 2, 8)}",
            (1, group),
            torch.float16,
            has_zeros=not settings.get("sym", True),
            is_reordered=bool(settings.get("desc_act") and group)
            and not settings.get("static_groups"),
        )

    def read(self, scheme: Scheme, tensors: Tensors) -> Codes:
        zeros = tensors["qzeros"]
        if self._layout() == "gptq":
            # The first version stores each zero point less one, and may borrow from the next.
            zeros = zeros + sum(1 << shift for shift in range(0, 32, scheme.bits))
        return scheme.filled(
            scheme.codes_in(tensors["qweight"].T),
            tensors["scales"].T,
            scheme.values_in(zeros).T,
            tensors.get("g_idx"),
        )


class _Awq(Format):
    code_endings = (".qweight",)

    def scheme(self, layer: Layer) -> Scheme:
        settings = self._settings
        _setting(settings, "bits", 4)
        _setting(settings, "version" if settings.get("version") else "format", "gemm")
        if settings.get("backend") == "llm-awq":
            raise Error("backend='llm-awq' is not supported, but only the layout 'gemm'")
        group = _size(settings.get("group_size", 128), "group_size")
        return Scheme("int4", (1, group), torch.float16, settings.get("zero_point", True))

    def read(self, scheme: Scheme, tensors: Tensors) -> Codes:
        def by_output(words: Tensor) -> Tensor:
            return (
                torch.unflatten(scheme.values_in(words), 1, (-1, 8))[..., _AWQ_PLACES].flatten(1).T
            )

        codes = packing.pack(by_output(tensors["qweight"]), 4)
        zeros = by_output(tensors["qzeros"]) if "qzeros" in tensors else None
        return scheme.filled(codes, tensors["scales"].T, zeros)


class _Mxfp4(Format):
    code_endings = ("_blocks",)

    def covers(self, layer: Layer) -> bool:
        return layer.is_expert and super().covers(layer)

    def scheme(self, layer: Layer) -> Scheme:
        return Scheme(_FP4, (1, _MX_GROUP), torch.float8_e8m0fnu)

    def read(self, scheme: Scheme, tensors: Tensors) -> Codes:
        codes = _typed(tensors["blocks"], torch.uint8).flatten(-2)
        return scheme.filled(codes, _exponents(tensors["scales"]))


class _CompressedTensors(Format):
    code_endings = (".weight", ".weight_packed")
    _LAYOUTS = (
        *("pack-quantized", "int-quantized", "float-quantized", "naive-quantized"),
        *("mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision"),
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        _setting(settings, "format", *self._LAYOUTS)
        for key in ("kv_cache_scheme", "transform_config"):
            _setting(settings, key, None, {})
        _setting(settings.get("sparsity_config") or {}, "format", "dense")
        self._ignored = _of_text_model(settings.get("ignore"))
        self._schemes = [
            (target, self._scheme_of(group))
            for group in settings["config_groups"].values()
            for target in _of_text_model(group["targets"])
        ]

    def _scheme_of(self, group: Settings) -> Scheme:
        _setting(group, "format", *self._LAYOUTS)
        _setting(group, "output_activations", None)
        weights, inputs = group["weights"], group.get("input_activations")
        if _setting(weights, "type", "int", "float") == "int":
            kind = f"int{_setting(weights, 'num_bits', 8, 4, 2)}"
        else:
            kind = _FP8 if _setting(weights, "num_bits", 8, 4) == 8 else _FP4
        blocks: dict[str, Callable[[], tuple[int, int]]] = {
            "tensor": lambda: (0, 0),
            "channel": lambda: (1, 0),
            "group": lambda: (1, _size(weights.get("group_size"), "group_size")),
            "block": lambda: _block(weights["block_structure"], "block_structure"),
        }
        block = blocks[_setting(weights, "strategy", *blocks)]()
        is_mx = kind in (_FP8, _FP4) and block == (1, _MX_GROUP)
        if is_mx and inputs:
            raise Error("MX formats are supported for weights, but not for 'input_activations'")
        return Scheme(
            kind,
            block,
            torch.float8_e8m0fnu if is_mx else torch.bfloat16,
            has_zeros=not weights.get("symmetric", True),
            is_reordered=weights.get("actorder") in (True, "group", "dynamic"),
            rounding=self._rounding_of(inputs) if inputs else None,
        )

    @staticmethod
    def _rounding_of(inputs: Settings) -> Rounding:
        _setting(inputs, "num_bits", 8)
        is_float = _setting(inputs, "type", "int", "float") == "float"
        is_dynamic = _setting(inputs, "dynamic", False, True)
        strategy = _setting(inputs, "strategy", "tensor", *("token", "group") * is_dynamic)
        group = _size(inputs.get("group_size"), "group_size") if strategy == "group" else 0
        return Rounding(
            torch.float8_e4m3fn if is_float else torch.int8,
            None if strategy == "tensor" else group,
            is_dynamic,
            _setting(inputs, "symmetric", True, *[False] * (not is_float)),
        )

    @staticmethod
    def _closeness(target: str, layer: Layer) -> int:
        """A name counts for more than a pattern, and that for more than a class. 0 is no match."""
        if target.startswith("re:"):
            return 2 if re.match(target[3:], layer.name) else 0
        return 3 if target == layer.name else int(target == layer.kind)

    def covers(self, layer: Layer) -> bool:
        if any(self._closeness(target, layer) for target in self._ignored):
            return False
        return any(self._closeness(target, layer) for target, _ in self._schemes)

    def scheme(self, layer: Layer) -> Scheme:
        target, scheme = max(self._schemes, key=lambda each: self._closeness(each[0], layer))
        if not self._closeness(target, layer):
            raise Error("none of the 'config_groups' has it among its 'targets'")
        return scheme

    def read(self, scheme: Scheme, tensors: Tensors) -> Codes:
        scales, zeros = _exponents(tensors["weight_scale"]), tensors.get("weight_zero_point")
        if "weight_packed" not in tensors and scheme.kind.startswith("int"):
            codes = _typed(tensors["weight"], torch.int8)
            codes = packing.pack(codes, scheme.bits) if scheme.bits < 8 else codes
        elif "weight_packed" not in tensors:
            codes = _typed(tensors["weight"], torch.float8_e4m3fn)
        elif scheme.kind == _FP4:
            codes = _typed(tensors["weight_packed"], torch.uint8)
        else:
            rows, columns = tensors["weight_shape"].tolist()
            codes = scheme.codes_in(tensors["weight_packed"])[:, : columns * scheme.bits // 8]
            if zeros is not None and zeros.dtype == torch.int32:
                zeros = scheme.values_in(zeros.T).T[:rows]
        groups = tensors.get("weight_g_idx") if scheme.is_reordered else None
        result = scheme.filled(codes, scales, zeros if scheme.has_zeros else None, groups)
        if not scheme.rounding or scheme.rounding.is_dynamic:
            return result
        zero = None if scheme.rounding.is_symmetric else tensors["input_zero_point"].reshape(1)
        return replace(result, input_scale=tensors["input_scale"].reshape(1), input_zero=zero)


FORMATS: dict[str, type[Format]] = {
    "awq": _Awq,
    "compressed-tensors": _CompressedTensors,
    "fbgemm_fp8": _Fp8,
    "fp8": _Fp8,
    "gptq": _Gptq,
    "mxfp4": _Mxfp4,
}
