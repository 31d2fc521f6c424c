"""A small config, with random weights, of each causal architecture in transformers."""

import re
from typing import Any

import torch
import transformers

VOCABULARY = 128
_LAYERS = 4
_MOST_PARAMETERS = 20_000_000
_DEPTH_KEY = r"(num|n)_(hidden_|decoder_|encoder_)?(layers?|blocks)|(de|en)coder_layers"
# By the names that configs give their sizes. The first pattern that matches a key decides.
_SIZES: dict[str, Any] = {
    r"(.*_)?vocab_size(_per_layer_input)?|n_token": VOCABULARY,
    _DEPTH_KEY: _LAYERS,
    r"num_kv_shared_layers": 0,
    r"(first_k_dense_replace|num_dense_layers)": 1,
    r"(num|n)_(nextn_predict|mtp)_layers|mtp_num_hidden_layers": 0,
    r"hidden_size(_global)?|n_embd|d_model|dim|emb(edding)?_(dim|size)": 64,
    r"word_embed_proj_dim|lru_width": 64,
    r"(input|output)_embedding_size|attention_hidden_size": 64,
    r"hidden_size_per_layer_input": 8,
    r"(.*_)?(intermediate_size|ffn_dim|ffn_hidden_size)(_.*)?|n_inner|d_inner|d_ff|dff|dim_ff": 48,
    r"(.*_)?(num_key_value_heads|n_kv_heads|num_kv_heads)|num_global_key_value_heads": 2,
    r"linear_num_key_heads|index_n_heads": 2,
    r"mamba_(n|num)_heads": 8,
    r"(.*_)?(attention_heads|n_heads?|num_heads)|linear_num_value_heads": 4,
    r"qk_rope_head_dim|rotary_dim": 8,
    r"(.*_)?head_dim|d_head|dim_head|kv_channels|mamba_d_head|mamba_headdim": 16,
    r"(q|kv|o)_lora_rank": 16,
    r"(num|n)_(local_|routed_)?experts|moe_num_experts": 8,
    r"num_experts_per_(tok|token)|moe_k|moe_topk|top_k_experts": 2,
    r"n_groups?|(num_expert|mamba_n)_groups?|topk_group": 1,
    r"(ssm_)?state_size|mamba_d_state": 8,
    r"(mamba_)?chunk_size|(.*_)?(sliding_window|window_size)(_size)?|attention_chunk_size": 4,
    r"max_position_embeddings|n_positions|max_seq_len|max_target_positions": 64,
    r"(bos|pad|decoder_start)_token_id": 0,
    r"initializer_range|init_std": 0.2,
}
# What those rules leave inconsistent.
_HYBRID = ["linear_attention", "full_attention"] * 2
_SHARED = {"layers_block_type": ["linear_attention", "hybrid"] * 2}
_WIDE = {"attention_hidden_size": 128, "attention_head_dim": 32, "num_key_value_heads": 4}
_EXPERTS = {"n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2}
_INDEXER = {
    "indexer_n_heads": 2,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 16,
    "indexer_budget": 4,
    "indexer_compress_ratio": 2,
}
_OWN: dict[str, dict[str, Any]] = {
    "bamba": {"attn_layer_indices": [1, 3]},
    "blt": {"encoder_hash_byte_group_vocab": 128, "local_attention_window_len": 4},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1e4}}
    },
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": _EXPERTS,
    "dory": {
        "num_hidden_layers": 6,
        "layer_types": None,
        **dict.fromkeys(("n_input_layers", "n_recurrent_layers", "n_output_layers"), 2),
    },
    "dots1": _EXPERTS,
    "falcon_h1": {"mamba_d_ssm": 128},
    "granitemoehybrid": {"layer_types": _HYBRID},
    "hrm_text": {"num_layers_per_stack": 1, "num_hidden_layers": 8},
    "hunyuan_v1_dense": {"head_dim": 16},
    "hunyuan_v1_moe": {"head_dim": 16},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kolibri1_1": {"index_layers": None, "kv_source_layers": None, "index_num_heads": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 8},
    "ministral": {"head_dim": 16},
    "nemotron": {"head_dim": 16, "num_key_value_heads": 2},
    "qwen4_exp_text": _INDEXER,
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local"] * _LAYERS},
    "xlstm": {"qk_dim_factor": 1.0},
    "xmod": {"default_language": "en_XX"},
    "zamba": _SHARED | _WIDE,
    "zamba2": _SHARED | _WIDE | {"hybrid_layer_ids": [1, 3], "n_mamba_heads": 8},
    "zaya": {"num_experts_per_tok": 1},
}


def _shortened(kinds: list[Any]) -> list[Any]:
    """A list with an entry for each layer, which keeps as many of its kinds as it can."""
    distinct = [kind for index, kind in enumerate(kinds) if kind not in kinds[:index]]
    return [*kinds[: max(_LAYERS - len(distinct), 0)], *distinct][:_LAYERS]


def _shrunk(values: dict[str, Any]) -> dict[str, Any]:
    layers = {value for key, value in values.items() if re.fullmatch(_DEPTH_KEY, key)}
    small = dict(values)
    for key, value in values.items():
        size = next((size for name, size in _SIZES.items() if re.fullmatch(name, key)), None)
        if isinstance(value, dict) and key.endswith("_config") and key != "per_layer_config":
            small[key] = _shrunk(value)
        elif isinstance(value, list) and len(value) in layers and len(value) > _LAYERS:
            small[key] = [size] * _LAYERS if size else _shortened(value)
        elif size is not None and isinstance(value, int | float) and not isinstance(value, bool):
            small[key] = size if value or "token_id" in key else value
    small.pop("per_layer_config", None)
    if "kv_lora_rank" in small:
        small["num_key_value_heads"] = 4
        small |= {key: 8 for key in ("head_dim",) if key in small}
        small.pop("qk_head_dim", None)
    for key, value in (("is_decoder", True), ("is_encoder_decoder", False)):
        small |= {key: value} if key in small else {}
    return small | _OWN.get(small.get("model_type", ""), {})


def small_config(kind: str) -> Any:
    values = _shrunk(transformers.AutoConfig.for_model(kind).to_dict())
    return transformers.CONFIG_MAPPING[kind].from_dict(values)


def small_model(kind: str) -> Any:
    """It never ends an answer early."""
    config = small_config(kind)
    with torch.device("meta"):
        count = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    if count > _MOST_PARAMETERS:
        raise ValueError(f"it still has {count:,} parameters")
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager", dtype=torch.float32
    )
    # A router of zeros would tie all experts, and PyTorch breaks ties in no stated way.
    for weight in model.parameters():
        if weight.dim() > 1 and not weight.any():
            torch.nn.init.normal_(weight, std=0.2)
    model.generation_config = transformers.GenerationConfig(pad_token_id=0)
    return model.eval()
