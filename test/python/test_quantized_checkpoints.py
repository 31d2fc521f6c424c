"""Hugging Face checkpoints that are quantised already, in `plan` and `generate`."""

import json

import pytest
import safetensors.torch
import torch
import transformers

from harness import assert_matches, read_json
from language_models import LLAMA_3_8B, answer_of, load, save_model, text_of
from openrdu import Error, cli
from openrdu.llm.loading import Checkpoint

SIZES = {"hidden_size": 64, "intermediate_size": 96, "head_dim": 16, "initializer_range": 0.1}
EXPERTS = {
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "num_key_value_heads": 2},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2, "num_key_value_heads": 2},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
}
pytestmark = pytest.mark.filterwarnings("ignore:You passed `quantization_config`")

PROMPT = [5, 17, 40, 3, 88, 21]


def words_of(fields, bits, places=None):
    """Packs the last dimension into `int32`, with the lowest bits first."""
    runs = fields.long().unflatten(-1, (-1, 32 // bits))
    return sum(runs[..., at] << bits * n for n, at in enumerate(places or range(32 // bits))).int()


def integer_codes(shape, groups, bits, is_symmetric):
    """Codes, zero points, scales, and the `[outputs, inputs]` matrix that they stand for."""
    grid = shape[0], int(groups.max()) + 1
    codes, zeros = torch.randint(1 << bits, shape), torch.randint(1 << bits, grid)
    zeros = torch.full(grid, 1 << bits - 1) if is_symmetric else zeros
    scales = (torch.rand(grid) / (1 << bits) / 2).half()
    return codes, zeros, scales, (codes - zeros[:, groups]) * scales[:, groups].float()


def gptq(shape, settings):
    bits, size = settings["bits"], settings["group_size"]
    groups = torch.arange(shape[1]) // (size if size > 0 else shape[1])
    groups = groups[torch.randperm(shape[1])] if settings.get("desc_act") else groups
    codes, zeros, scales, wide = integer_codes(shape, groups, bits, settings["sym"])
    stored_zeros = words_of(zeros.T - int("checkpoint_format" not in settings), bits)
    stored = words_of(codes, bits).T, stored_zeros, scales.T, groups.int()
    return dict(zip(("qweight", "qzeros", "scales", "g_idx"), stored, strict=True)), wide


def awq(shape, settings):
    groups = torch.arange(shape[1]) // settings["group_size"]
    codes, zeros, scales, wide = integer_codes(shape, groups, 4, is_symmetric=False)
    qweight, qzeros = (words_of(each.T, 4, [0, 2, 4, 6, 1, 3, 5, 7]) for each in (codes, zeros))
    return {"qweight": qweight, "qzeros": qzeros, "scales": scales.T}, wide


def fp8(shape, settings):
    block = settings.get("weight_block_size", shape)
    rows, columns = (torch.arange(size) // each for size, each in zip(shape, block, strict=True))
    codes = (torch.randn(shape) * 50).to(torch.float8_e4m3fn)
    scales = (torch.rand(rows[-1] + 1, columns[-1] + 1) + 0.5) / 500
    name = "weight_scale_inv" if "weight_block_size" in settings else "weight_scale"
    return {"weight": codes, name: scales.squeeze()}, codes.float() * scales[rows][:, columns]


def rewrite(folder, tensors, settings=None):
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    if settings:
        config = read_json(folder / "config.json") | {"quantization_config": settings}
        (folder / "config.json").write_text(json.dumps(config))


def stored_tensors(folder):
    return safetensors.torch.load((folder / "model.safetensors").read_bytes())


def wide_model(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", **options
    )


def save_quantized(kind, folder, settings):
    """Returns the model with the wide weights that the codes stand for."""
    save_model(kind, folder, **SIZES | EXPERTS.get(kind, {}))
    encode = {"awq": awq, "fp8": fp8, "gptq": gptq}[settings["quant_method"]]
    wide, narrow = stored_tensors(folder), {}
    for name, tensor in list(wide.items()):
        if tensor.dim() == 2 and any(map(str.isdigit, name)) and ".gate." not in name:
            turn = torch.t if kind == "gpt2" else torch.clone
            stored, values = encode(turn(tensor).shape, settings)
            narrow |= {name.removesuffix("weight") + key: each for key, each in stored.items()}
            wide[name] = turn(values)
        else:
            narrow[name] = tensor
    rewrite(folder, wide)
    model = wide_model(folder)
    model.load_state_dict({k: v.clone() for k, v in model.state_dict().items()}, assign=True)
    rewrite(folder, narrow, settings)
    return model


def save_compressed(kind, folder, preset):
    """As compressed-tensors itself writes it. Returns the model as transformers loads it."""
    from compressed_tensors import ModelCompressor, quantization

    model = save_model(kind, folder, **SIZES | EXPERTS.get(kind, {}))
    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    for arguments in filter(None, (scheme.weights, scheme.input_activations)):
        arguments.group_size = arguments.group_size and 32
        arguments.block_structure = arguments.block_structure and [32, 32]
    config = quantization.QuantizationConfig(config_groups={"group": scheme}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for layer in (each for each in model.modules() if hasattr(each, "weight_scale")):
        rows, columns = torch.atleast_2d(layer.weight_scale).shape
        blocks = layer.weight.data.view(rows, -1, columns, layer.in_features // columns)
        ranges = {"weight": (blocks.amin((1, 3)), blocks.amax((1, 3)), scheme.weights)}
        if hasattr(layer, "input_scale"):
            ranges["input"] = torch.tensor(-3.0), torch.tensor(4.0), scheme.input_activations
        for name, limits in ranges.items():
            found = quantization.utils.calculate_qparams(*limits)
            for part, values in zip(("scale", "zero_point"), found, strict=True):
                stored = getattr(layer, f"{name}_{part}")
                stored.data = values.reshape(stored.shape).to(stored.dtype)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    if scheme.input_activations:
        return wide_model(folder)
    # Otherwise some weights would be widened to BF16, whatever the model's type.
    loading = transformers.CompressedTensorsConfig(dequantize=True)
    return wide_model(folder, quantization_config=loading).float()


def save_mxfp4(folder):
    save_model("gpt_oss", folder, **SIZES | EXPERTS["gpt_oss"])
    tensors = stored_tensors(folder)
    for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = tensors.pop(name).shape
        grid = experts, outputs, inputs // 32
        tensors[f"{name}_blocks"] = torch.randint(256, (*grid, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(120, 124, grid, dtype=torch.uint8)
    rewrite(folder, tensors, {"quant_method": "mxfp4"})
    return wide_model(folder, quantization_config=transformers.Mxfp4Config(dequantize=True)).float()


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": True}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}
FP8 = {"quant_method": "fp8", "weight_block_size": [32, 32]}
WRITTEN = {
    "gptq": ("llama", GPTQ),
    "gptq_reordered": ("llama", GPTQ | {"sym": False, "desc_act": True}),
    "gptq_short_last_group": ("gpt_neox", GPTQ | {"bits": 2, "group_size": 64, "sym": False}),
    "gptq_v2": ("gpt2", GPTQ | {"bits": 8, "group_size": -1, "checkpoint_format": "gptq_v2"}),
    "gptq_experts": ("mixtral", GPTQ),
    "awq": ("llama", AWQ),
    "awq_experts": ("qwen3_moe", AWQ),
    "fp8": ("llama", FP8),
    "fp8_short_last_blocks": ("llama", FP8 | {"weight_block_size": [64, 64]}),
    "fp8_per_tensor": ("llama", {"quant_method": "fp8"}),
    "fp8_experts": ("qwen3_moe", FP8),
}
PRESETS = ("W4A16", "W4A16_ASYM", "W8A16", "W8A8", "FP8", "FP8_DYNAMIC", "FP8_BLOCK", "MXFP4A16")
CASES = (*WRITTEN, *PRESETS, "mxfp4_experts")


def save_case(name, folder):
    if name in WRITTEN:
        return save_quantized(WRITTEN[name][0], folder, WRITTEN[name][1])
    return save_compressed("llama", folder, name) if name in PRESETS else save_mxfp4(folder)


def run(folder, command, *words):
    result = folder / "result.json"
    assert cli.main([command, str(folder), *map(str, words), "--json", str(result)]) == 0
    return read_json(result)


def layout_of(model):
    return {name: (x.shape, x.is_floating_point()) for name, x in model.state_dict().items()}


@pytest.mark.parametrize("name", CASES)
def test_codes_stand_for_the_same_weights_and_a_plan_has_their_shapes(name, tmp_path):
    oracle = save_case(name, tmp_path)
    model = load(tmp_path)
    with torch.no_grad():
        assert_matches(*([each(torch.tensor([PROMPT])).logits] for each in (model, oracle)))
    codes = [x for key, x in model.state_dict().items() if key.endswith(".codes")]
    assert {x.element_size() for x in codes} == {1}
    checkpoint = Checkpoint(str(tmp_path))
    assert layout_of(checkpoint.without_weights(checkpoint.config())) == layout_of(model)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("gptq_reordered", "W8A8") else pytest.mark.slow)
        for name in CASES
    ],
)
def test_generate_gives_the_tokens_of_transformers(name, tmp_path):
    expected = answer_of(save_case(name, tmp_path), PROMPT)
    result = run(tmp_path, "generate", "--prompt", text_of(PROMPT), "--max-new-tokens", 8)
    assert result["token_ids"] == expected


@pytest.mark.parametrize(
    ("settings", "bits"),
    [
        (GPTQ | {"group_size": 128}, 4 + 16 / 128),
        pytest.param(AWQ | {"group_size": 128}, 4 + 24 / 128, marks=pytest.mark.slow),
        pytest.param(FP8 | {"weight_block_size": [128, 128]}, 8, marks=pytest.mark.slow),
    ],
)
def test_a_plan_moves_only_the_codes_and_scales(settings, bits, tmp_path):
    config = LLAMA_3_8B | {"num_hidden_layers": 4, "vocab_size": 256}
    (tmp_path / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    flags = ("--arch", "sn40", "--input-tokens", 8, "--output-tokens", 2, "--effort", "fast")
    narrow, wide = (run(tmp_path, "plan", *flags, *more) for more in ([], ["--dequantize"]))
    assert (narrow["quantization"], wide["quantization"]) == (settings["quant_method"], None)
    share = narrow["weight_bytes_per_chip"] / wide["weight_bytes_per_chip"]
    assert share == pytest.approx(bits / 16, rel=0.02)
    assert narrow["seconds_per_output_token"] < 1.5 * share * wide["seconds_per_output_token"]


COMPRESSED = {"quant_method": "compressed-tensors", "config_groups": {}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quant_method": "bitsandbytes"}, "'bitsandbytes' is not supported, but only awq"),
        (GPTQ | {"bits": 3}, "'gptq': bits=3 is not supported"),
        (GPTQ | {"checkpoint_format": "marlin"}, "checkpoint_format='marlin'"),
        (AWQ | {"version": "gemv"}, "version='gemv'"),
        (COMPRESSED | {"format": "nvfp4-pack-quantized"}, "'nvfp4-pack-quantized'"),
        (COMPRESSED | {"kv_cache_scheme": {"num_bits": 8}}, "kv_cache_scheme="),
        (COMPRESSED | {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24"),
    ],
)
def test_other_schemes_are_refused_by_name(settings, message, tmp_path, capsys):
    (tmp_path / "config.json").write_text(
        json.dumps(LLAMA_3_8B | {"quantization_config": settings})
    )
    assert cli.main(["plan", str(tmp_path)]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert "--dequantize" in error


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"group_size": 16}, r"down_proj: it has 192 scales, where config.json implies \(64, 6\)"),
        ({"quant_method": "fp8"}, "its files hold no such codes"),
    ],
)
def test_files_that_contradict_their_config_are_refused(changes, message, tmp_path):
    save_quantized("llama", tmp_path, GPTQ)
    rewrite(tmp_path, stored_tensors(tmp_path), GPTQ | changes)
    with pytest.raises(Error, match=message):
        load(tmp_path)
