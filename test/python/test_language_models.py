"""`openrdu plan` and `openrdu generate`, against transformers."""

import contextlib
import json
import zipfile
from xml.etree import ElementTree

import huggingface_hub
import pytest
import torch
import transformers

from harness import assert_matches, read_json
from language_models import (
    EXPERTS,
    FAMILIES,
    GROUPED,
    LLAMA_3_8B,
    SMALL,
    answer_of,
    load,
    save_model,
    small_config,
    text_of,
)
from openrdu import Error, cli
from openrdu.llm import answering, checking, exporting, generating
from openrdu.llm.attention import Reach
from openrdu.llm.deployment import Deployment
from openrdu.llm.loading import Checkpoint
from openrdu.llm.stepping import Cached

QUICK = ("gpt2", "gemma2", "deepseek_v3", "mamba2")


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
    model, request = load(tmp_path), exporting.Request(2, 6, 5)
    files = exporting.export(model, request, tmp_path, repeat=False)
    deployed = Deployment(files, request, {"output_folder": tmp_path}, timing_only=False)
    assert deployed.summary["extents"].keys() == {form.name for form in files.forms}
    steps = [deployed.prefill(tokens[:, :6])]
    steps += [deployed.decode(tokens[:, at, None], at) for at in range(6, 10)]
    assert_matches(steps, expected[:, 5:].unbind(1))


def test_each_prompt_gets_the_tokens_of_transformers(openrdu, tmp_path, capsys):
    # The request passes the 8 positions that YaRN stretches.
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8}
    model = save_model("qwen3", tmp_path, max_position_embeddings=8, rope_parameters=yarn)
    prompts = [[5, 6, 7], [9, 8, 7, 6, 5], [1, 2, 3]]
    plain = answer_of(model, prompts[0])
    settings = {"repetition_penalty": 3.0, "suppress_tokens": plain[:1], "do_sample": True}
    transformers.GenerationConfig(**settings).save_pretrained(tmp_path)
    flags = [word for prompt in prompts for word in ("--prompt", text_of(prompt))]
    with pytest.warns(UserWarning, match="do_sample=true"):
        result = openrdu("generate", tmp_path, *flags, "--max-new-tokens", 8, "--n-chips", 2)

    first, longer, last = answers = result["results"]
    expected = [answer_of(model, prompt, **settings | {"do_sample": False}) for prompt in prompts]
    assert [answer["token_ids"] for answer in answers] == expected
    assert result["token_ids"] == expected[0] != plain
    assert capsys.readouterr().out.splitlines() == [answer["text"] for answer in answers]
    assert [answer["input_tokens"] for answer in answers] == [3, 5, 3]
    # The prompts are read in turn, and then all answers share their steps.
    prefills = [answer["time_to_first_token_seconds"] for answer in answers]
    assert prefills[0] == prefills[2] != prefills[1]
    assert last["start_seconds"] == prefills[0] + prefills[1]
    assert first["batch_size"] == 3
    decoding = 7 * longer["seconds_per_output_token"]
    assert result["total_seconds"] == pytest.approx(sum(prefills) + decoding)


@pytest.mark.parametrize("kind", ["gpt_oss", pytest.param("qwen3_5_text", marks=pytest.mark.slow)])
def test_a_batch_reads_its_cache_through_a_block_table(kind, openrdu, tmp_path):
    model, prompts = save_model(kind, tmp_path), [[5, 6], [9, 8, 7, 6, 5, 4, 3]]
    flags = [word for prompt in prompts for word in ("--prompt", text_of(prompt))]
    flags += ["--block-tokens", 4]
    if kind == "gpt_oss":
        flags += ["--save-expert-load", tmp_path / "load.json"]
    answers = openrdu("generate", tmp_path, *flags, "--max-new-tokens", 8)["results"]
    assert [answer["token_ids"] for answer in answers] == [answer_of(model, p) for p in prompts]
    assert answers[0]["batch_size"] == 2 and not answers[0]["overstated"]
    if kind == "gpt_oss":
        assert list(map(sum, read_json(tmp_path / "load.json")["rows_per_expert"])) == [14, 14]


@pytest.mark.parametrize(
    "blocks", [(), pytest.param(("--block-tokens", 64), marks=pytest.mark.slow)]
)
def test_each_sequence_reads_only_its_own_length(blocks, openrdu, tmp_path):
    small_config("llama", max_position_embeddings=1024).save_pretrained(tmp_path)

    def bytes_of_decode(lengths):
        plan = openrdu("plan", tmp_path, "--prompt-lengths", lengths, "--output-tokens", 2, *blocks)
        return plan["phases"]["decode"]["offchip_bytes"]

    # Layers, keys and values, heads, features, and bytes.
    spared = (512 - 64) * 2 * 2 * 2 * 8 * 2
    assert spared <= bytes_of_decode("512,512") - bytes_of_decode("512,64") < 1.5 * spared


def test_a_draft_changes_no_token(openrdu, tmp_path):
    model, prompt = save_model("mistral", tmp_path), [5, 6, 7]
    # A draft that is nearly the model has some of its tokens accepted, and some not.
    draft = load(tmp_path)
    draft.lm_head.weight.data += 0.1 * torch.randn_like(draft.lm_head.weight)
    draft.save_pretrained(tmp_path / "draft")
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=24)[0, 3:].tolist()
    flags = ("--draft", tmp_path / "draft", "--draft-tokens", 3, "--max-new-tokens", 24)
    result = openrdu("generate", tmp_path, "--prompt", text_of(prompt), *flags)
    assert result["token_ids"] == expected
    assert 0 < result["speculation"]["acceptance"] < 1


def test_the_plan_of_speculation_counts_its_rounds(openrdu, refusal, tmp_path):
    small_config("llama", num_hidden_layers=1).save_pretrained(tmp_path)
    command = ("plan", tmp_path, "--input-tokens", 4, "--output-tokens", 8, "--draft", tmp_path)
    assert "need each other" in refusal(*command)
    plan = openrdu(*command, "--draft-tokens", 2, "--acceptance", 0.5)
    times = plan["speculation"]
    # A round gives 1.75 tokens, and after one in four the draft has a further token to read.
    one_round = times["verify_seconds"] + 2.25 * times["draft_seconds"]
    assert plan["seconds_per_output_token"] == pytest.approx(one_round / 1.75)


def test_transformers_chooses_each_token(tmp_path):
    own, prompt = save_model("llama", tmp_path), [5, 6, 7]
    model, tokenizer = load(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    request = exporting.Request(1, len(prompt), 8)
    files = exporting.export(model, request, tmp_path, repeat=False)
    deployed = Deployment(files, request, {"output_folder": tmp_path}, timing_only=False)
    plain = answer_of(own, prompt)
    for changes in [
        {"do_sample": True, "temperature": 1.5, "top_p": 0.9},
        {"eos_token_id": [plain[1], plain[4]], "min_new_tokens": 3},
        {"eos_token_id": plain[2], "cache_implementation": "static"},
        {"bad_words_ids": [plain[1:3]]},
        {"forced_eos_token_id": 0},
        {"stop_strings": [f"w{plain[3]}"]},
    ]:
        torch.manual_seed(3)
        expected = answer_of(own, prompt, tokenizer=tokenizer, **changes)
        settings = generating.settings_of(model, changes)
        predict = Cached(deployed)
        (tokens,) = generating.generate(model, predict, [prompt], settings, tokenizer, 8, seed=3)
        assert tokens == expected != plain, changes


def test_settings_that_cannot_be_honoured_are_named(refusal, tmp_path):
    save_model("llama", tmp_path)
    command = ("generate", tmp_path, "--prompt", "w5")
    settings = tmp_path / "generation_config.json"
    settings.write_text('{"num_beams": 2, "max_time": 1.0}', encoding="utf-8-sig")
    assert "num_beams=2, max_time=1.0" in refusal(*command)
    assert "ask for max_time=1.0," in refusal(*command, "--generation-set", "num_beams=null")
    assert "did you mean 'top_k'" in refusal(*command, "--generation-set", "topk=1")
    assert "top_k to both" in refusal(*command, "--top-k", 2, "--generation-set", "top_k=1")
    settings.write_text("{")
    assert "generation_config.json" in refusal(*command)


def test_a_model_whose_steps_differ_from_its_own_is_refused(tmp_path, monkeypatch):
    save_model("mistral", tmp_path)
    monkeypatch.setattr("openrdu.llm.attention.ATTENTION.mask", lambda **_: Reach())
    with pytest.raises(Error, match=r"MistralForCausalLM is not supported.*decode step"):
        checking.check_steps(load(tmp_path), exporting.Request(1, 3, 8), [[5, 6, 7]])


def test_a_model_with_its_own_attention_runs_without_a_cache(openrdu, refusal, tmp_path):
    model = save_model("bloom", tmp_path)
    with pytest.warns(UserWarning, match="no time is predicted"):
        result = openrdu("generate", tmp_path, "--prompt", "w5 w6 w7", "--max-new-tokens", 8)
    assert result["token_ids"] == answer_of(model, [5, 6, 7])
    assert "seconds" not in result
    assert "BloomForCausalLM is not supported: its layers" in refusal(
        "plan", tmp_path, "--input-tokens", 4, "--output-tokens", 4
    )


@pytest.mark.slow
def test_an_answer_may_cross_to_other_rotary_factors(openrdu, tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    long = {"rope_parameters": rope, "original_max_position_embeddings": 6, "pad_token_id": 0}
    model = save_model("phi3", tmp_path, **GROUPED, **long)
    result = openrdu("generate", tmp_path, "--prompt", "w5 w6 w7", "--max-new-tokens", 8)
    assert result["token_ids"] == answer_of(model, [5, 6, 7], use_cache=False)
    assert "seconds" in result


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_check_passes_the_tested_families(kind, tmp_path):
    save_model(kind, tmp_path, max_position_embeddings=256)
    # The longer prompt has an odd number of the chunks in which recurrent layers read it.
    prompts = [[5, 6, 7], list(range(70)) * 2]
    request = exporting.Request.of_prompts([3, 140], 12)
    with pytest.warns(match="in turn") if kind == "llama4_text" else contextlib.nullcontext():
        method = answering.choose_method(load(tmp_path), request, prompts)
    # Llama 4 scales its queries by one count of tokens for the whole batch.
    assert method.has_cache and (method.request == request) == (kind != "llama4_text")


def test_only_the_named_folders_code_runs(refusal, tmp_path, monkeypatch):
    given, other = tmp_path / "given", tmp_path / "other"
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", tmp_path / "modules")
    monkeypatch.setattr("builtins.input", lambda _: "y")
    save_model("llama", given)
    other.mkdir()
    for folder in (given, other):
        (folder / "own.py").write_text(
            f"import transformers\nopen({str(folder / 'ran')!r}, 'w').close()\n"
            "class Own(transformers.LlamaForCausalLM): pass\n"
        )
    generate = ("generate", given, "--prompt", "w5")

    def update(name, **keys):
        (given / name).write_text(json.dumps(read_json(given / name) | keys))

    def build(trust):
        checkpoint = Checkpoint(str(given), trust)
        return type(checkpoint.without_weights(checkpoint.config())).__name__

    for outside in (f"{other}--own.Own", f"{other}/own.Own"):
        for auto_class in ("AutoConfig", "AutoModelForCausalLM"):
            update("config.json", auto_map={auto_class: outside})
            assert "runs only the code of" in refusal("plan", given, "--trust-remote-code")
    update("config.json", auto_map={"AutoModelForCausalLM": "own.Own"}, _name_or_path=str(other))
    update("config.json", attn_implementation="some/kernel@main")
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", None)
    assert build(trust=False) == "LlamaForCausalLM"
    update("tokenizer_config.json", auto_map={"AutoTokenizer": [None, f"{other}--own.Own"]})
    assert "runs only the code of" in refusal(*generate, "--trust-remote-code")
    # A loader that another loader calls would ask whether to run the code.
    (given / "preprocessor_config.json").write_text('{"auto_map": {"AutoProcessor": "own.Own"}}')
    update("tokenizer_config.json", auto_map={}, tokenizer_class="AutoProcessor")
    assert "cannot load the tokenizer" in refusal(*generate)
    assert not (given / "ran").exists()

    assert build(trust=True) == "Own"
    save_model("llama", given)
    (given / "custom_generate").mkdir()
    (given / "custom_generate/generate.py").write_text("def generate(model, **_): pass")
    assert "custom_generate" in refusal(*generate, "--trust-remote-code")
    assert not (other / "ran").exists()


@pytest.mark.parametrize("job", [[], pytest.param(["--train"], marks=pytest.mark.slow)])
def test_copied_layers_give_the_plan_of_a_full_trace(openrdu, tmp_path, job):
    kinds = ["sliding_attention", "full_attention"] * 2 + ["sliding_attention"]
    small_config("gemma2", num_hidden_layers=5, layer_types=kinds).save_pretrained(tmp_path)
    command = ("plan", tmp_path, "--input-tokens", 8, *(job or ["--output-tokens", 4]))
    assert openrdu(*command) == openrdu(*command, "--trace-every-layer")


def test_layers_repeat_although_each_converts_a_tensor_that_all_read(tmp_path):
    """Llama 4 moves the rotary angles to its own device in each layer."""
    sizes = SMALL | EXPERTS | {"num_hidden_layers": 3, "intermediate_size_mlp": 48}
    config = transformers.AutoConfig.for_model("llama4_text", **sizes, no_rope_layer_interval=9)
    model = Checkpoint("small").without_weights(config)
    export = exporting.export(model, exporting.Request(1, 6, 2), tmp_path, True, only="prefill")
    with zipfile.ZipFile(export.files["prefill"]) as archive:
        assert any(name.endswith("openrdu_layers.json") for name in archive.namelist())


@pytest.mark.parametrize("kind", ["gpt_neox", pytest.param("llama", marks=pytest.mark.slow)])
def test_all_layers_share_a_launch_where_launches_loop(kind, tmp_path):
    model = Checkpoint("small").without_weights(small_config(kind, num_hidden_layers=7))
    request = exporting.Request(1, 6, 5)
    files = exporting.export(model, request, tmp_path, repeat=True)
    flags = {"output_folder": tmp_path, "arch": "sn40", "n_chips": 2, "tensor_parallel": "weight"}
    # Divided by columns, the embeddings would reach the first layer in another form than the rest.
    flags["shard"] = "*.embed_{in,tokens}=0"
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
    sizes += ("--tensor-parallel", "weight")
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


@pytest.mark.parametrize(
    ("kind", "elements"),
    [
        # By layer: keys and values, heads, tokens and features.
        ("gemma3_text", 2 * 2 * (4 + 40) * 8),
        ("llama4_text", 2 * 2 * (4 + 40) * 8),
        ("deepseek_v3", 2 * 40 * (10 + 4)),
        # By layer: the taps of the convolution, and the state.
        ("mamba", 2 * 64 * (4 + 4)),
    ],
)
def test_a_cache_holds_what_later_tokens_need(kind, elements):
    model = Checkpoint("small").without_weights(small_config(kind))
    steps, _ = exporting.build_steps(model, exporting.Request(1, 32, 8))
    assert sum(each.numel() for each in steps["decode"].module.cache.buffers()) == elements


def test_the_text_model_of_a_multimodal_config_is_planned(openrdu, tmp_path, capsys):
    transformers.Mistral3Config(text_config=small_config("mistral")).save_pretrained(tmp_path)
    plan = openrdu("plan", tmp_path, "--input-tokens", 8, "--output-tokens", 2)
    assert plan["left_out"] == ["vision_config"]
    assert "left out: vision_config" in capsys.readouterr().out
    # Layers, keys and values, heads, the window, features, and bytes.
    assert plan["cache_bytes_per_chip"] == 2 * 2 * 2 * 4 * 8 * 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("plan --n-chips 8,257", "from 1 to 256, but got '257'"),
        ("generate --prompt a --n-chips 257", "from 1 to 256, but got '257'"),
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
    assert "RwkvForCausalLM is not supported" in plan({"model_type": "rwkv"})
    # transformers has its own spelling of infinity, which this config holds.
    transformers.Mamba2Config(num_hidden_layers=1).save_pretrained(tmp_path)
    assert "leave out --draft" in refusal("plan", tmp_path, "--draft", tmp_path, "--acceptance", 1)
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


def test_very_many_layers_stay_a_loop_and_take_the_time_of_their_copies(openrdu, tmp_path):
    small_config("llama", num_hidden_layers=140).save_pretrained(tmp_path)
    command = ("plan", tmp_path, "--arch", "sn40", "--input-tokens", 8, "--output-tokens", 4)
    rolled = openrdu(*command, "--output-folder", tmp_path / "out")
    (log,) = tmp_path.glob("out/*/*.mac.log")
    assert log.read_text().count("the 139 repeated layers run") == 2
    copied = openrdu(*command, "--emit-decisions", tmp_path / "decisions.json")
    assert rolled["overstated"] == copied["overstated"] == []
    assert rolled["weight_bytes_per_chip"] == copied["weight_bytes_per_chip"]
    for phase, figures in rolled["phases"].items():
        # Sections end where the loop does, which can cost a launch at each of its ends.
        assert figures["seconds"] < 1.05 * copied["phases"][phase]["seconds"] + 40e-6
