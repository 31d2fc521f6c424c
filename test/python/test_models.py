"""Whole models give PyTorch's outputs on every chip and in every mode."""

import pytest
import torch
import transformers

import zoo
from harness import Workspace, assert_matches, run_eager

TARGETS = [("sn30", "-o3"), ("tiny", "-o3"), ("tiny", "-o0"), ("sn10", "-o0"), ("sn40", "-o3")]


@pytest.fixture(scope="module", params=zoo.SMALL)
def exported(request, tmp_path_factory):
    """Exporting takes longer than compiling, so each model is exported once."""
    torch.manual_seed(0)
    module, inputs = zoo.SMALL[request.param]()
    path = Workspace(tmp_path_factory.mktemp(request.param)).export(module, inputs)
    return path, inputs, run_eager(module, inputs)


@pytest.mark.parametrize(("arch", "mode"), TARGETS)
def test_small_model_matches_pytorch(exported, arch, mode, workspace):
    model, inputs, expected = exported
    pef = workspace.compile(model, "--arch", arch, mode)
    result = pef.run(inputs)
    assert_matches(result.outputs, expected)
    assert result.report["cycles"] == pef.run_timing().report["cycles"]


def test_fusion_needs_fewer_launches_and_less_traffic_for_the_same_work(exported, workspace):
    apart, fused = (workspace.compile(exported[0], o).run_timing().report for o in ("-o0", "-o3"))
    assert len(fused["launches"]) < len(apart["launches"])
    assert fused["offchip_bytes"] < apart["offchip_bytes"]
    assert fused["cycles"] < apart["cycles"]
    assert fused["flops"] == apart["flops"]


def test_threads_change_no_bit(exported, workspace):
    model, inputs, _ = exported
    pef = workspace.compile(model)
    alone, together = (pef.run(inputs, "--threads", count).outputs for count in (1, 3))
    assert_matches(together, alone, tolerance=0)


@pytest.mark.slow
def test_pretrained_bert(workspace):
    name = "google-bert/bert-base-uncased"
    sentences = ["Paris is the [MASK] of France.", "This one is shorter."]
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        sentences, padding=True, return_tensors="pt"
    )
    model = transformers.AutoModelForMaskedLM.from_pretrained(name)
    workspace.check(zoo.Plain(model), (batch.input_ids, batch.attention_mask))


@pytest.mark.slow
def test_pretrained_gpt2(workspace):
    name = "openai-community/gpt2"
    prompt = "A dataflow machine runs an operation as soon as"
    batch = transformers.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)
    workspace.check(zoo.Plain(model), (batch.input_ids,))


@pytest.mark.slow
def test_pretrained_resnet(workspace):
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    workspace.check(zoo.Plain(model), (torch.randn(2, 3, 224, 224),))
