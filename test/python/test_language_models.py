"""`openrdu plan` and `openrdu generate`, against transformers."""

import json
from xml.etree import ElementTree

import huggingface_hub
import pytest
import tokenizers
import torch
import transformers

from harness import assert_matches, read_json
from openrdu import cli
from openrdu.llm import exporting
from openrdu.llm.deployment import Deployment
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
}
QUICK = ("gpt2", "gemma2")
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
    return transformers.AutoConfig.for_model(kind, **SMALL | FAMILIES[kind] | changes)


def save_model(kind, folder):
    model = transformers.AutoModelForCausalLM.from_config(
        small_config(kind), attn_implementation="eager"
    )
    model.save_pretrained(folder)
    return model.eval()


@pytest.fixture
def openrdu(tmp_path):
    def run(*words):
        result = tmp_path / "result.json"
        assert cli.main([*map(str, words), "--json", str(result)]) == 0
        return read_json(result)

    return run


@pytest.fixture
def refusal(capsys):
    def run(*words):
        assert cli.main([*map(str, words)]) == 1
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=() if k in QUICK else pytest.mark.slow) for k in FAMILIES]
)
def test_logits_of_each_step(kind, tmp_path):
    tokens = torch.randint(SMALL["vocab_size"], (2, 10))
    expected = save_model(kind, tmp_path)(tokens).logits.detach()
    checkpoint, request = Checkpoint(str(tmp_path)), exporting.Request(2, 6, 5)
    model = checkpoint.with_weights(checkpoint.config(), "float32")
    files = exporting.export(model, request, tmp_path, repeat=False)
    deployed = Deployment(files, request, {"output_folder": tmp_path}, timing_only=False)
    assert deployed.summary["extents"]
    steps = [deployed.prefill(tokens[:, :6])]
    steps += [deployed.decode(tokens[:, at, None], at) for at in range(6, 10)]
    assert_matches(steps, expected[:, 5:].unbind(1))


def test_generate_streams_the_greedy_text(openrdu, tmp_path, capsys):
    model = save_model("llama", tmp_path)
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(SMALL["vocab_size"])}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    expected = model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=8, do_sample=False)
    command = ("generate", tmp_path, "--prompt", "w5 w6 w7", "--max-new-tokens", 8)
    result = openrdu(*command, "--n-chips", 2)
    assert result["token_ids"] == expected[0, 3:].tolist()
    assert capsys.readouterr().out == result["text"] + "\n"
    assert openrdu(*command, "--temperature", 50)["token_ids"] != result["token_ids"]


@pytest.mark.parametrize("job", [[], pytest.param(["--train"], marks=pytest.mark.slow)])
def test_copied_layers_give_the_plan_of_a_full_trace(openrdu, tmp_path, job):
    kinds = ["sliding_attention", "full_attention"] * 2 + ["sliding_attention"]
    small_config("gemma2", num_hidden_layers=5, layer_types=kinds).save_pretrained(tmp_path)
    command = ("plan", tmp_path, "--input-tokens", 8, *(job or ["--output-tokens", 4]))
    assert openrdu(*command) == openrdu(*command, "--trace-every-layer")


@pytest.mark.parametrize("kind", ["gpt_neox", pytest.param("llama", marks=pytest.mark.slow)])
def test_all_layers_share_a_launch_where_launches_loop(kind, tmp_path):
    model = Checkpoint("small").without_weights(small_config(kind, num_hidden_layers=7))
    request = exporting.Request(1, 6, 5)
    files = exporting.export(model, request, tmp_path, repeat=True)
    flags = {"output_folder": tmp_path, "arch": "sn40", "n_chips": 2}
    report = Deployment(files, request, flags, timing_only=True).program.report(graph="decode")
    assert max(launch["iterations"] for launch in report["launches"]) == 7
    assert len(report["launches"]) <= 5


@pytest.mark.parametrize("kind", ["llama", pytest.param("gemma2", marks=pytest.mark.slow)])
def test_the_built_in_rules_fuse_attention_over_the_cache(kind, tmp_path):
    model = Checkpoint("small").without_weights(small_config(kind))
    request = exporting.Request(1, 6, 5)
    files = exporting.export(model, request, tmp_path, repeat=True)
    deployed = Deployment(files, request, {"output_folder": tmp_path, "o1": True}, timing_only=True)
    assert deployed.summary["rules"]["cached_attention"] == SMALL["num_hidden_layers"]


def test_lists_give_a_table_and_a_chart(openrdu, tmp_path, capsys):
    config, chart = small_config("llama"), tmp_path / "chart.svg"
    config.save_pretrained(tmp_path)
    sizes = ("--input-tokens", 12, "--output-tokens", 4, "--batch-size", 3)
    one, two = openrdu("plan", tmp_path, *sizes, "--n-chips", "1,2", "--chart", chart)["plans"]
    # Layers, keys and values, batch, heads, tokens, features, and bytes.
    assert (
        one["cache_bytes_per_chip"] == 2 * two["cache_bytes_per_chip"] == 2 * 2 * 3 * 2 * 16 * 8 * 2
    )
    weights = 2 * transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    assert one["weight_bytes_per_chip"] == pytest.approx(weights, rel=0.02)
    assert len(capsys.readouterr().out.splitlines()) == 6
    assert "sn30-fitted" in one["expected_error"]["text"]
    assert len(ElementTree.parse(chart).findall("{*}circle")) == 2


def test_a_plan_says_that_it_ignores_quantization():
    config = small_config("llama", quantization_config={"quant_method": "gptq", "bits": 4})
    with pytest.warns(UserWarning, match="planned in BF16"):
        Checkpoint("small").without_weights(config)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("plan --n-chips 8,17", "from 1 to 16, but got '17'"),
        ("generate --prompt a --n-chips 17", "from 1 to 16, but got '17'"),
        ("plan --batch-size 1,x", "a whole number from 1 to 16777216, but got 'x'"),
    ],
)
def test_wrong_numbers_are_refused_before_the_model_is_read(words, message, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main([*words.split(), str(tmp_path)])
    assert message in capsys.readouterr().err


def test_bad_input(refusal, tmp_path, monkeypatch):
    def plan(document, *flags):
        (tmp_path / "config.json").write_text(json.dumps(document), encoding="utf-8-sig")
        return refusal("plan", tmp_path, *flags)

    assert "has no config.json" in refusal("plan", tmp_path)
    assert "neither a folder nor a name" in refusal("plan", tmp_path / "absent")
    assert "did you mean 'llama'" in plan({"model_type": "llamaa"})
    assert "8192 positions" in plan(LLAMA_3_8B, "--input-tokens", 8192)
    assert "--cache-tokens to 256" in plan(LLAMA_3_8B, "--cache-tokens", 255)
    assert "not supported" in plan({"model_type": "mamba", "num_hidden_layers": 1})
    assert "config.json" in plan(LLAMA_3_8B | {"hidden_size": "wide"})
    small_config("llama").save_pretrained(tmp_path)
    assert "holds no tokenizer" in refusal("generate", tmp_path, "--prompt", "w5")

    ran = tmp_path / "ran"
    (tmp_path / "own.py").write_text(f"open({str(ran)!r}, 'w')")
    shipped = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    assert "--trust-remote-code" in plan(shipped)
    assert not ran.exists()

    gated = huggingface_hub.errors.GatedRepoError
    for error, message in [(gated.__new__(gated), "is gated"), (OSError(), "not be downloaded")]:

        def download(*_, error=error):
            raise error

        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        assert message in refusal("plan", "some/model")


@pytest.mark.slow
def test_a_model_that_does_not_fit_names_the_chips_that_would_do(refusal, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_3_8B))
    message = refusal("plan", tmp_path, "--arch-set", "ddr.capacity_gib=4")
    assert " bytes " in message
    assert "--n-chips 4" in message


@pytest.mark.slow
def test_llama_3_8b_decodes_near_the_bandwidth_of_hbm(openrdu, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_3_8B))
    plan = openrdu("plan", tmp_path, "--arch", "sn40", "--n-chips", 8)
    # A step reads every weight but the table of embeddings.
    step_bytes = 2 * (8.03e9 - LLAMA_3_8B["vocab_size"] * LLAMA_3_8B["hidden_size"])
    assert 0.7 <= step_bytes / plan["seconds_per_output_token"] / (8 * 1600e9) <= 1
    assert plan["bound_by"]["decode"] == "memory"


@pytest.mark.slow
@pytest.mark.parametrize("chips", [1, 4])
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_pretrained_models_give_the_tokens_of_transformers(openrdu, name, chips):
    prompt = "Once upon a time, in a village by the sea,"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    expected = model.generate(tokens, max_new_tokens=32, do_sample=False)[0, tokens.shape[1] :]
    assert len(expected) == 32
    result = openrdu("generate", name, "--prompt", prompt, "--n-chips", chips)
    assert result["token_ids"] == expected.tolist()
