"""Small Hugging Face checkpoints of each family, with random weights and a tokenizer."""

import tokenizers
import torch
import transformers

from openrdu.llm.loading import Checkpoint

SMALL = {
    "vocab_size": 96,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "initializer_range": 0.3,
    "bos_token_id": 0,
    "eos_token_id": None,
}
GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
ALTERNATING = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 12,
    "kv_lora_rank": 10,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 8,
    "v_head_dim": 6,
    "n_routed_experts": 8,
    "n_group": 2,
    "topk_group": 1,
    "num_experts_per_tok": 2,
    "first_k_dense_replace": 1,
    "intermediate_size": 48,
    "moe_intermediate_size": 16,
}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
}
FAMILIES = {
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {"intermediate_size": 48},
    "llama": GROUPED | {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}},
    "mistral": GROUPED | {"sliding_window": 4},
    "qwen2": GROUPED | ALTERNATING | {"use_sliding_window": True},
    "qwen3": GROUPED,
    "gemma": GROUPED,
    "gemma2": GROUPED | ALTERNATING | {"attn_logit_softcapping": 0.5},
    "gemma3_text": GROUPED | ALTERNATING,
    "mixtral": EXPERTS,
    "gpt_oss": EXPERTS | ALTERNATING,
    "llama4_text": EXPERTS
    | {"attention_chunk_size": 4, "no_rope_layers": [1, 0], "floor_scale": 4}
    | {"num_experts_per_tok": 1, "intermediate_size_mlp": 48},
    "deepseek_v3": LATENT,
    "mamba": {"state_size": 4},
    "mamba2": {"num_heads": 4, "head_dim": 16, "n_groups": 1, "state_size": 4, "chunk_size": 4},
    "qwen3_5_text": GROUPED | LINEAR,
}
# From the paper "The Llama 3 Herd of Models", table 3.
LLAMA_3_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}


def small_config(kind, **changes):
    return transformers.AutoConfig.for_model(kind, **SMALL | FAMILIES.get(kind, {}) | changes)


def save_model(kind, folder, **changes):
    """With a tokenizer in which `w5` is token 5."""
    model = transformers.AutoModelForCausalLM.from_config(
        small_config(kind, **changes), attn_implementation="eager"
    )
    model.save_pretrained(folder)
    # transformers needs the last word to find stop strings.
    names = [*(f"w{i}" for i in range(SMALL["vocab_size"] - 1)), "abcdef"]
    words = tokenizers.models.WordLevel({name: i for i, name in enumerate(names)}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return model.eval()


def load(folder):
    checkpoint = Checkpoint(str(folder))
    return checkpoint.with_weights(checkpoint.config(), "float32")


def text_of(tokens):
    return " ".join(f"w{token}" for token in tokens)


def answer_of(model, prompt, **settings):
    tokens = model.generate(torch.tensor([prompt]), max_new_tokens=8, **settings)
    return tokens[0, len(prompt) :].tolist()
