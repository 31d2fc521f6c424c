"""Ordinary training and generation with transformers, under `torch.compile(backend="openrdu")`."""

import copy

import peft
import pytest
import torch
import transformers

import openrdu


@pytest.fixture
def model():
    torch.compiler.reset()
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = transformers.LlamaConfig(
        vocab_size=97, num_hidden_layers=1, num_key_value_heads=2, initializer_range=0.2, **sizes
    )
    return transformers.LlamaForCausalLM(config)


def test_lora_with_checkpoints_accumulation_and_a_schedule(model):
    model.activation_checkpointing_enable()
    model = peft.get_peft_model(
        model, peft.LoraConfig(target_modules=["q_proj", "up_proj"])
    ).train()
    twin, batches = copy.deepcopy(model), torch.randint(97, (6, 2, 9))

    def train(module, call):
        optimizer = torch.optim.SGD(module.parameters(), lr=0.5, momentum=0.9)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer)
        for step, batch in enumerate(batches):
            tokens = batch[:, : 9 - step % 3]
            call(input_ids=tokens, labels=tokens, use_cache=False).loss.backward()
            if step % 2:
                torch.nn.utils.clip_grad_norm_(module.parameters(), 0.1)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()

    with openrdu.profile() as profile:
        train(model, torch.compile(model, backend="openrdu"))
    train(twin, twin)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-5)
    assert all(weight.any() for name, weight in model.named_parameters() if "lora_B" in name)
    sections = [each for each in profile.report["sections"] if each["type"] == "bckwd"]
    assert any("down_proj" in op["module"] for each in sections for op in each["operators"])


def test_trainer(model, tmp_path):
    twin = copy.deepcopy(model)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(97, (8, 9))]

    def train(module):
        arguments = transformers.TrainingArguments(
            tmp_path,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            optim="sgd",
            learning_rate=0.1,
            use_cpu=True,
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(module, arguments, train_dataset=data, eval_dataset=data)
        return trainer.train().training_loss, trainer.evaluate()["eval_loss"]

    model.compile(backend="openrdu")
    with openrdu.profile() as profile:
        losses = train(model)
    saved = type(model).from_pretrained(tmp_path / "checkpoint-6")
    assert losses == pytest.approx(train(twin), abs=1e-4)
    torch.testing.assert_close(saved.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-5)
    assert {section["type"] for section in profile.report["sections"]} == {"fwd", "bckwd"}


@pytest.mark.parametrize(("cache", "programs"), [("static", 2), ("dynamic", 6)])
def test_generate(model, cache, programs):
    prompt = torch.randint(3, 97, (2, 5))
    options = {"min_new_tokens": 6, "max_new_tokens": 6, "cache_implementation": cache}
    expected = model.eval().generate(prompt, **options)
    model.forward = torch.compile(model.forward, backend="openrdu")
    with openrdu.profile() as profile:
        assert torch.equal(model.generate(prompt, **options), expected)
    assert (profile.compiles, len(profile.report["host_seconds"])) == (programs, 6)
