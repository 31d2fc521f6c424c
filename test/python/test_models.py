"""Whole models give PyTorch's outputs on every chip and in every mode."""

import pytest
import torch
import transformers
from torch import nn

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


class VolumeUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.InstanceNorm3d(4), nn.PReLU())
        self.bottom = nn.Sequential(
            nn.MaxPool3d(2), nn.Conv3d(4, 6, 3, 1, 2, 2, groups=2), nn.ConvTranspose3d(6, 4, 2, 2)
        )
        self.head = nn.utils.parametrizations.spectral_norm(nn.Conv3d(8, 2, 1))

    def forward(self, volume):
        skipped = self.down(volume)
        return self.head(torch.cat([skipped, self.bottom(skipped)], 1)).softmax(1)


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(5, 8)
        self.bags = nn.ModuleList(nn.EmbeddingBag(50, 8, mode=mode) for mode in ("sum", "mean"))
        self.items = nn.Embedding(50, 8, max_norm=1)
        self.history = nn.GRU(8, 8, batch_first=True)
        self.top = nn.Linear(6, 1)

    def forward(self, dense, ids, offsets):
        recent = self.history(self.items(ids.view(3, 4)))[1][0]
        bags = [bag(ids, offsets) for bag in self.bags]
        features = torch.stack([self.dense(dense), recent, *bags], 1)
        rows, columns = torch.tril_indices(4, 4, -1)
        return self.top((features @ features.mT)[:, rows, columns]).sigmoid()


def test_a_unet_on_volumes_matches_pytorch(workspace):
    workspace.check(VolumeUNet().eval(), [torch.randn(2, 1, 6, 8, 10)], "--arch", "tiny")


def test_a_recommender_matches_pytorch(workspace):
    inputs = [torch.randn(3, 5), torch.randint(50, (12,)), torch.tensor([0, 5, 5])]
    workspace.check(Recommender(), inputs, "--arch", "tiny")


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


@pytest.mark.slow
def test_pretrained_t5(workspace):
    name = "google-t5/t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    sentences = ["translate English to German: The house is small.", "summarize: It rains."]
    batch = tokenizer(sentences, padding=True, return_tensors="pt")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    started = model.generate(**batch, max_new_tokens=5)
    model.config.use_cache = model.decoder.config.use_cache = False
    workspace.check(zoo.Plain(model), (batch.input_ids, batch.attention_mask, started))


@pytest.mark.slow
def test_pretrained_whisper(workspace):
    name = "openai/whisper-tiny"
    processor = transformers.AutoProcessor.from_pretrained(name)
    chirp = torch.sin(torch.arange(32000.0) ** 2 * 1e-5).numpy()
    features = processor(chirp, sampling_rate=16000, return_tensors="pt").input_features
    started = processor.tokenizer("A rising tone.", return_tensors="pt").input_ids
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, use_cache=False)
    heard = torch.ones(1, features.shape[-1], dtype=torch.long)
    plain, inputs = zoo.Plain(model).eval(), (features, heard, started)
    outputs = workspace.compile(workspace.export(plain, inputs)).run(inputs).outputs
    # In FP32, eager mode's own error takes up over half of the tolerance.
    exact = run_eager(plain.double(), (features.double(), heard, started))
    assert_matches(outputs, [each.float() for each in exact])
