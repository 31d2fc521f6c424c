"""The BERT, SQuAD and GPT apps, through their command lines and against transformers."""

import importlib
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import cluster
from harness import assert_matches, read_json
from openrdu import Error, cli
from openrdu.data import TokenDataset
from openrdu.installation import examples_path
from sambaflow import samba

FOLDER = examples_path() / "apps" / "nlp"
BERT, GPT, SQUAD = (FOLDER / f"{name}.py" for name in ("bert_pretrain", "gpt_finetune", "squad"))
COMPILE_IN_FP32 = "compile --pef-name m --graphamp-preset mp0"
RUN = "run --pef out/m/m.pef --output_dir results"
STEPS, WARMUP, RATE = 100, 10, 1e-3
CURVE = f"--max_steps {STEPS} --warmup_steps {WARMUP} --lr {RATE} --dropout 0 --logging_steps 1"


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.syspath_prepend(FOLDER.parent)
    return importlib.import_module


@pytest.fixture
def batches(monkeypatch):
    """The inputs of each training step, as the app gives them to the RDU."""
    seen, run = [], samba.session.run

    def recording(inputs, *args, **options):
        if "lr" in options["hyperparam_dict"]:
            seen.append({x.sn_name: x.torch() for x in inputs})
        return run(inputs, *args, **options)

    monkeypatch.setattr(samba.session, "run", recording)
    return seen


def assert_follows_pytorch(model_class, config_name, batches, schedule):
    """`batches` hold the arguments for transformers' own loss."""
    torch.manual_seed(0)
    model = model_class(model_class.config_class.from_pretrained(config_name)).eval()
    groups = [
        {"params": [x for name, x in model.named_parameters() if x.dim() > 1]},
        {"params": [x for name, x in model.named_parameters() if x.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, RATE)
    scheduler, expected = transformers.get_scheduler(schedule, optimizer, WARMUP, STEPS), []
    for batch in batches:
        optimizer.zero_grad()
        (loss := model(**batch).loss).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        scheduler.step()
        expected.append(loss.item())
    assert np.loadtxt("results/train_steps.txt").tolist() == list(range(1, STEPS + 1))
    # The file has five decimals, and FP32 sums in another order differ by about as much.
    assert np.loadtxt("results/step_loss.txt").tolist() == pytest.approx(expected, abs=1e-4)
    assert expected[-1] < 0.7 * expected[0]
    saved = model_class.from_pretrained(f"results/checkpoint-{STEPS}")
    assert saved(**batches[0]).loss.item() == pytest.approx(model(**batches[0]).loss.item(), 1e-4)


def test_bert_follows_pytorch(app, batches):
    app(BERT, f"{COMPILE_IN_FP32} -b 4")
    app(BERT, f"{RUN} -b 4 {CURVE} --lr_schedule polynomial_decay_schedule_with_warmup")
    for batch in batches:
        positions, labels = batch.pop("masked_positions"), batch.pop("masked_labels")
        batch["labels"] = torch.full_like(batch["input_ids"], -100).scatter(1, positions, labels)
        batch["labels"][:, 0] = -100
    config = FOLDER / "configs" / "bert-small.json"
    assert_follows_pytorch(transformers.BertForPreTraining, config, batches, "linear")


def prepare_questions(app):
    """The folders `new`, with a config and a tokenizer, and `prepared`."""
    app(FOLDER / "generated.py", "samples")
    app(FOLDER / "vocabulary.py", "--config_name gpt-small --text samples --output_dir new")
    words = (
        "data-prep pipeline --input_path samples/questions.jsonl --output_path prepared "
        "--pretrained_tokenizer new --max_seq_length 32 --input_packing_config greedy::drop "
        "--num_training_splits 4 --dev_ratio 0.2 --num_workers 1"
    )
    assert cli.main(words.split()) == 0


def test_gpt_follows_pytorch_on_completions(app, batches):
    prepare_questions(app)
    app(GPT, f"{COMPILE_IN_FP32} -b 4 --config_name new")
    schedule = "--lr_schedule cosine_schedule_with_warmup"
    app(GPT, f"{RUN} -b 4 --config_name new --data_dir prepared {CURVE} {schedule}")

    def arguments(rows):
        tokens, types = map(torch.stack, zip(*rows, strict=True))
        return {"input_ids": tokens, "labels": tokens.where((types == 1) | (types == 3), -100)}

    rows = {tuple(row[0].tolist()): row for row in TokenDataset("prepared")}
    given = [arguments(rows[tuple(x)] for x in batch["input_ids"].tolist()) for batch in batches]
    assert_follows_pytorch(transformers.GPT2LMHeadModel, "new", given, "cosine")
    trained = transformers.pipeline("text-generation", f"results/checkpoint-{STEPS}")
    held_out = trained.model(**arguments(TokenDataset("prepared", "dev"))).loss.item()
    assert read_json(Path("results/log_history.json"))[0]["loss"] == pytest.approx(held_out, 1e-4)


def test_squad_resumes_exactly_and_writes_its_results(app):
    """In BF16, with dropout, a schedule, and an evaluation before the checkpoint."""
    app(SQUAD, "compile --pef-name m")
    flags = (
        f"{RUN} --num_train_epochs 0.08 --save_steps 12 --eval_steps 8 --cache_dir cache "
        "--lr_schedule cosine_schedule_with_warmup"
    )
    assert "Tokenizing 2000 questions" in app(SQUAD, flags)
    shutil.copytree("results", "unbroken")
    shutil.rmtree("results/checkpoint-20")
    output = app(SQUAD, flags)
    assert "Loaded results/checkpoint-12" in output and "Tokenizing" not in output
    for name in ("checkpoint-20/model.safetensors", "step_loss.txt", "log_history.json"):
        assert Path("results", name).read_bytes() == Path("unbroken", name).read_bytes()

    *_, last = history = read_json(Path("results/log_history.json"))
    assert [entry["step"] for entry in history] == [8, 16, 20] and last["epoch"] == 0.08
    lines = [f"{key} = {last[key]}" for key in ("exact", "f1", "epoch", "total_flos")]
    assert Path("results/eval_results_squad.txt").read_text().splitlines() == lines

    app(SQUAD, f"{flags} --max_steps 21")
    *earlier, newest = read_json(Path("results/log_history.json"))
    assert earlier == history and newest["step"] == 21

    Path("results/checkpoint-21/training_state.pt").write_text("damaged")
    with pytest.raises(SystemExit, match="checkpoint-21 is damaged"):
        app(SQUAD, flags)


def test_every_epoch_has_each_sample_once_whatever_the_batch(module):
    data = module("common.data")

    class Numbers(list):
        def example(self, index, random):
            return data.Example({"x": torch.tensor(index + random.random())}, [])

    def stream(size):
        batches = data.TrainingBatches(Numbers(range(10)), range(0, 24, size), size, seed=1)
        return torch.cat([batch.inputs["x"] for batch in batches.load(workers=0)])

    first, second, _ = stream(3).long().split(10)
    assert sorted(first) == sorted(second) == list(range(10)) and not first.equal(second)
    assert stream(3).equal(stream(12))


def test_sentence_pairs(module, tmp_path):
    vocabulary, path = module("vocabulary"), tmp_path / "corpus.TXT"
    # The words count up, so a true next sentence goes on counting. One line needs many sequences.
    numbers = [" ".join(map(str, range(n, n + 5))) + "\n" * (n % 3 == 0) for n in range(0, 500, 5)]
    text = "\n".join([*numbers, " ".join(map(str, range(500, 700)))])
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    tokenizer = vocabulary.word_pieces(vocabulary.read_lines([tmp_path]), 1000)
    pairs = module("bert_data").SentencePairs(vocabulary.read_lines([path]), tokenizer, 24)
    hidden, labels, seen = [], [], set()
    for number in range(20 * len(pairs)):
        x, (weights, _) = pairs.example(number % len(pairs), np.random.default_rng(number))
        tokens, masked = x["input_ids"], x["masked_positions"][weights > 0]
        hidden += (tokens[masked] == tokenizer.mask_token_id).tolist()
        tokens[masked] = x["masked_labels"][weights > 0]
        first, second, padding = tokenizer.decode(tokens[1:]).split("[SEP]")
        assert x["token_type_ids"].sum() == len(second.split()) + 1
        assert padding.split() == ["[PAD]"] * (24 - x["attention_mask"].sum())
        labels.append(int(x["next_sentence_label"]))
        assert (int(first.split()[-1]) + 1 != int(second.split()[0])) == labels[-1]
        seen.update(map(int, first.split() + second.split()))
    assert seen == set(range(700))
    assert np.mean([hidden]) == pytest.approx(0.8, abs=0.05)
    assert np.mean(labels) == pytest.approx(0.5, abs=0.05)


def squad_document(context, questions):
    """`questions` maps each to its answer, or to None."""
    entries = [
        {"id": text, "question": text, "is_impossible": answer is None}
        | {"answers": [{"text": answer, "answer_start": context.index(answer)}] if answer else []}
        for text, answer in questions.items()
    ]
    return {"data": [{"paragraphs": [{"context": context, "qas": entries}]}]}


def test_answers_survive_windows(module):
    squad_data, scoring = module("squad_data"), module("squad_scoring")
    context = " ".join(f"w{n}" for n in range(60)) + ", in São Paulo."
    asked = {"first": "w0", "long " * 40: "w29 w30 w31", "last": "São Paulo", "none": None}
    questions = squad_data.parse(squad_document(context, asked), "file")
    tokenizer = module("vocabulary").word_pieces([context, *asked], 300)
    windows, guesses = squad_data.Windows(questions, tokenizer, 24, 6, None), {}
    for index in range(len(windows)):
        inputs = windows.example(index, None).inputs
        starts, ends = (torch.eye(24)[inputs[f"{end}_position"]] for end in ("start", "end"))
        guess = scoring.guess(context, windows.spans(index), starts, ends, 30)
        guesses.setdefault(windows.question(index), []).append(guess)
    assert all(len(each) > 3 for each in guesses.values())
    answers = {question.id: scoring.choose(question, each) for question, each in guesses.items()}
    assert answers == {question: answer or "" for question, answer in asked.items()}
    assert scoring.score(questions, answers) == {"exact": 100, "f1": 100}
    answers |= {"first": "The W0!", "last": "in São Paulo", "none": "w1"}
    assert scoring.score(questions, answers) == pytest.approx({"exact": 50, "f1": 70})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{"data"', "{data", "cannot read .* as JSON: .* line 1"),
        ('"context"', '"text"', r"data\[0\].paragraphs\[0\] has no 'context'"),
        ('"id": "b"', '"id": "a"', r"qas\[1\] repeats the id 'a'"),
        ('"answer_start": 4', '"answer_start": 3', "question 'b' cannot be learned"),
    ],
)
def test_bad_questions_are_named(module, tmp_path, old, new, message):
    squad_data, path = module("squad_data"), tmp_path / "train.json"
    text = json.dumps(squad_document("one two", {"a": "one", "b": "two"}))
    path.write_text(text.replace(old, new), encoding="utf-8-sig")
    with pytest.raises(Error, match=message):
        squad_data.check_labels(squad_data.read(path), path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max_seq_length 65", "has 64 positions"),
        ("--config_name gpt-small", "pretrains BERT"),
        ("--data_dir absent", "cannot read absent"),
        ("--tokenizer_name .", "tokenizer"),
        ("--inference", "results has no checkpoint"),
    ],
)
def test_bad_flags_are_refused(app, flags, message):
    with pytest.raises(SystemExit, match=message):
        app(BERT, f"{RUN} {flags}")


def pytorchs_answer(model, tokenizer, question, context, length):
    """By trying every span of every window."""
    windows = tokenizer(
        question,
        context,
        truncation="only_second",
        max_length=length,
        stride=length // 3,
        return_overflowing_tokens=True,
    )
    spans = []
    for window in windows.encodings:
        result = model(torch.tensor([window.ids]))
        starts, ends = result.start_logits[0].tolist(), result.end_logits[0].tolist()
        tokens = [token for token, part in enumerate(window.sequence_ids) if part == 1]
        spans += [
            (starts[i] + ends[j], context[window.offsets[i][0] : window.offsets[j][1]])
            for i in tokens
            for j in tokens
            if 0 <= j - i < 30
        ]
    return max(spans)[1]


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["mp0", "legacy"])
def test_pretrained_distilbert_gives_pytorchs_answers(app, module, preset):
    name, length = "distilbert/distilbert-base-cased-distilled-squad", 32
    Path("dev.json").write_text(json.dumps(module("generated").squad("dev", 10)))
    flags = f"--inference --model_name_or_path {name} --max_seq_length {length}"
    app(SQUAD, f"compile --pef-name m --graphamp-preset {preset} {flags}")
    app(SQUAD, f"{RUN} {flags} --predict_file dev.json")
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    questions = module("squad_data").read(Path("dev.json"))
    answers = read_json(Path("results/predictions.json"))
    same = [
        answers[x.id] == pytorchs_answer(model, tokenizer, x.text, x.context, length)
        for x in questions
    ]
    print(f"{sum(same)} of {len(same)} answers are PyTorch's")
    # BF16 may turn a near tie, as between "the forest" and "forest".
    assert all(same) if preset == "mp0" else np.mean(same) >= 0.9
    assert read_json(Path("results/log_history.json"))[0]["f1"] > 70


@pytest.mark.slow
def test_two_ranks_weigh_tokens_as_one_process_does(app, tmp_path):
    prepare_questions(app)
    run = "run --config_name new --data_dir prepared --max_steps 10 --dropout 0"
    app(GPT, f"{COMPILE_IN_FP32} --config_name new -b 8")
    app(GPT, f"{run} -b 8 --pef out/m/m.pef --output_dir one")
    app(GPT, f"{COMPILE_IN_FP32} --config_name new -b 4 --data-parallel -ws 2")
    flags = f"{run} -b 4 --pef out/m/m.pef --output_dir two --data-parallel".split()
    cluster.run(*cluster.MPIRUN, "-np", 2, "python", GPT, *flags, cwd=tmp_path)
    one, two = (
        safetensors.torch.load_file(f"{folder}/checkpoint-10/model.safetensors")
        for folder in ("one", "two")
    )
    assert_matches(
        [torch.cat([x.flatten() for x in two.values()])],
        [torch.cat([x.flatten() for x in one.values()])],
    )
    one, two = (read_json(Path(folder, "log_history.json"))[0] for folder in ("one", "two"))
    assert two == pytest.approx(one, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "flags"),
    [
        (BERT, "--config_name bert-large -b 1024 --data-parallel -ws 2"),
        (SQUAD, "--config_name bert-large -b 32"),
        (GPT, "--config_name gpt2-xl -b 16"),
    ],
)
def test_full_size_is_timed_without_weights(app, script, flags):
    app(script, f"compile {flags} --timing-only --pef-name m")
    app(script, f"measure-performance {flags} --timing-only -p out/m/m.pef --bench-report-json r")
    assert 0 < read_json(Path("r"))["predicted"]["step_seconds"] < math.inf
    assert Path("out/m/m.pef").stat().st_size < 100 << 20
