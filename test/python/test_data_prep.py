"""`openrdu data-prep` and its reader, with a tokenizer that has a token for each character.

A sequence is written as text: `^` begins and `$` ends a text, and `_` pads. Its types are
`p`rompt, `c`ompletion, `_` for padding and `S`eparator.
"""

import collections
import hashlib
import json
import pickle
import random
import re
import shutil
import string
import subprocess
import sys
import warnings
from pathlib import Path

import h5py
import pytest
import tokenizers
import torch
import transformers
import yaml

import openrdu
from openrdu import cli
from openrdu.data import TokenDataset
from openrdu.dataprep import splits

ALPHABET = "^$_?\n <>" + string.ascii_letters + string.digits
PAIR = "prompt_completion_pair"
LINES = [("ab", "c"), ("d", ""), ("e", "f"), ("ghi", "jklmnop")]
CHAT = [[{"prompt": "a", "completion": "b"}, {"prompt": "c", "completion": "d"}]]


def save_tokenizer(folder, *, wrap=False, **options):
    vocabulary = {character: i for i, character in enumerate(ALPHABET)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="?"))
    if wrap:
        backend.post_processor = tokenizers.processors.TemplateProcessing(
            "^ $A END",
            special_tokens=[("^", 0), {"id": "END", "ids": [1], "tokens": ["$"]}],
        )
    options = {"bos_token": "^", "eos_token": "$", "pad_token": "_", **options}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **options)
    tokenizer.save_pretrained(folder)


@pytest.fixture(autouse=True)
def in_folder_with_tokenizer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tokenizer("letters")


def write(items, name="in.jsonl"):
    records = [{"prompt": i[0], "completion": i[1]} if isinstance(i, tuple) else i for i in items]
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def numbers(count):
    write([{"completion": str(i)} for i in range(count)])


def prepare(job, flags="", *more, source="in.jsonl"):
    target = "out" if job == "pipeline" else "out.hdf5"
    usual = f"--input_path {source} --output_path {target} --pretrained_tokenizer letters"
    return cli.main(["data-prep", job, *f"{usual} --max_seq_length 8 {flags}".split(), *more])


def decode(path, split="train"):
    return [
        ("".join(ALPHABET[i] for i in ids), "".join("pc_S"[i] for i in types))
        for ids, types in TokenDataset(path, split)
    ]


def packed(flags="", *more, source="in.jsonl"):
    assert prepare("data_prep", f"--overwrite_output_path {flags}", *more, source=source) == 0
    return decode("out.hdf5")


def numbers_in(path, split="train"):
    return [int(text.strip(" $_")) for text, _ in decode(path, split)]


def snapshot(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


FIRST, SECOND = ("ab c$___", "ppccS___"), ("e f$____", "pccS____")


@pytest.mark.parametrize(
    ("mode", "length", "expected"),
    [
        ("full", 8, [("ab c$e f", "ppccSpcc"), ("$ghi jkl", "Spppcccc"), ("mnop$___", "ccccS___")]),
        ("single::drop", 8, [FIRST, SECOND]),
        ("single::truncate_left", 8, [FIRST, SECOND, ("jklmnop$", "cccccccS")]),
        ("single::truncate_right", 8, [FIRST, SECOND, ("ghi jklm", "pppccccc")]),
        ("greedy::drop", 8, [FIRST, SECOND]),
        ("greedy::drop", 9, [("ab c$e f$", "ppccSpccS")]),
        ("greedy::truncate_left", 9, [("ab c$e f$", "ppccSpccS"), (" jklmnop$", "ccccccccS")]),
        ("greedy::truncate_right", 9, [("ab c$e f$", "ppccSpccS"), ("ghi jklmn", "pppcccccc")]),
    ],
)
def test_packing(mode, length, expected):
    write(LINES)
    assert packed(f"--input_packing_config {mode} --max_seq_length {length}") == expected


def test_sequences_without_a_completion_are_kept_only_on_request():
    write([("abcdefgh", "i"), ("j", "")])
    assert packed() == [(" i$_____", "ccS_____")]
    kept = packed("--keep_prompt_only_sequences")
    assert kept == [("abcdefgh", "pppppppp"), (" i$j$___", "ccSpS___")]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [("a b$c d$", "pcccpccS")]),
        (f"--attention_boundary {PAIR}", [("a b$c d$", "pccSpccS")]),
        (f"--packing_boundary {PAIR}", [("a b$____", "pccc____"), ("c d$____", "pccS____")]),
    ],
)
def test_boundaries(flags, expected):
    write(CHAT)
    assert packed(f"--input_packing_config single::drop {flags}") == expected


def test_keywords_affixes_and_spaces():
    write([{"q": "a  ", "r": "  b"}])
    keys = "--prompt_keyword q --completion_keyword r"
    assert packed(f"{keys} --prompt_prefix < --prompt_postfix >") == [("<a> b$__", "pppccS__")]
    assert packed(f"{keys} --disable_space_separator") == [("a    b$_", "pppcccS_")]


def test_a_pair_begins_and_ends_once_and_pads_with_its_end():
    save_tokenizer("letters", wrap=True, pad_token=None)
    write([("a", "b"), {"completion": "c"}])
    expected = [("^a b$$$$", "ppccS___"), ("^ c$$$$$", "cccS____")]
    assert packed("--input_packing_config single::drop") == expected


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("", ("^X<a>b$<c>d$____", "pppppccpppcS____")),
        (">", ("^X<a>b$<c>d$>$__", "pppppccpppcccS__")),
    ],
)
def test_chat_keeps_its_turns_in_order(ending, expected):
    turns = "{% for m in messages %}{{ ('<%s>' if m.role == 'user' else '%s$') % m.content }}"
    save_tokenizer("letters", wrap=True, chat_template="^X" + turns + "{% endfor %}" + ending)
    write(CHAT)
    assert packed("--apply_chat_template --max_seq_length 16") == [expected]


def test_prompts_under_another_key_are_not_lost(capsys):
    write([{"id": "1", "Questions": "a", "completion": "b"}])
    for flags in ("", "--prompt_keyword ask"):
        assert prepare("data_prep", flags) == 1
        assert "some have 'Questions'; name the prompts' key" in capsys.readouterr().err
    with warnings.catch_warnings(action="error"):
        assert packed("--prompt_keyword Questions") == [("a b$____", "pccS____")]
        assert packed("--prompt_keyword=") == [(" b$_____", "ccS_____")]
    write([{"url": "a", "completion": "b"}])
    with pytest.warns(UserWarning, match="if 'url' .* --prompt_keyword"):
        assert packed() == [(" b$_____", "ccS_____")]


@pytest.mark.parametrize("unread", ["b.jsonl.gz", "part/deep/b.jsonl", "b.txt"])
def test_no_input_in_a_folder_is_left_out(unread, capsys):
    Path("texts/part/deep").mkdir(parents=True)
    for name in ("a.jsonl", "a.jsonl.gz", "README.md"):
        write([("ab", "c")], f"texts/{name}")
    flags = "--num_training_splits 1 --keep_split_jsonls --overwrite_output_path"
    for _ in range(2):
        assert prepare("pipeline", f"{flags} --output_path texts/out", source="texts") == 0
    shutil.rmtree("texts/out")
    write([("ab", "c")], f"texts/{unread}")
    assert prepare("data_prep", source="texts") == 1
    assert Path(unread).parts[0] in capsys.readouterr().err


def test_categories():
    Path("kinds.json").write_text('["news", "code"]', encoding="utf-8-sig")
    write([{"completion": "a", "category": "code"}, {"completion": "b"}])
    assert prepare("pipeline", "--categories_path kinds.json --num_training_splits 1") == 0
    assert TokenDataset("out", categories=True)[0][2].tolist() == [1, 1, 1, -1, -1, -1, -1, -1]
    assert json.loads(Path("out/category_to_id.json").read_text()) == {"news": 0, "code": 1}


def test_layout_of_a_folder():
    transformers.GPT2Config(tokenizer_class="PreTrainedTokenizerFast").save_pretrained("letters")
    numbers(20)
    flags = "--num_training_splits 2 --dev_ratio 0.25 --test_ratio 0.25 --keep_split_jsonls"
    added = ("--special_tokens_dict", "{'sep_token': '[SEP]'}")
    assert prepare("pipeline", f"{flags} --input_packing_config single::drop", *added) == 0

    out = Path("out")
    assert sorted(path.name for path in out.iterdir()) == [
        *("dev_1_of_1.hdf5", "logs.log", "metadata.yaml", "sha256", "splits", "test_files"),
        *("tokenizer", "train_1_of_2.hdf5", "train_2_of_2.hdf5"),
    ]
    assert numbers_in(out) == [*range(0, 20, 4), *range(1, 20, 4)]
    assert numbers_in(out, "dev") == [*range(3, 20, 4)]
    lines = Path("in.jsonl").read_text().splitlines()
    assert (out / "test_files/test_1_of_1.jsonl").read_text().splitlines() == lines[2::4]
    assert (out / "splits/dev_1_of_1.jsonl").read_text().splitlines() == lines[3::4]
    with h5py.File(out / "dev_1_of_1.hdf5") as file:
        forms = {(str(a.dtype), a.compression, a.maxshape) for a in file.values()}
    assert forms == {("int32", "gzip", (None, 8))}
    assert transformers.AutoTokenizer.from_pretrained(out / "tokenizer").sep_token == "[SEP]"
    expected = {
        "max_seq_length": 8,
        "vocab_size": len(ALPHABET),
        "tokenizer_model_type": str(transformers.GPT2Config),
        "number_of_training_files": 2,
        "max_batch_size_train": 5,
        "dev_completion_tokens": 18,
        "dev_padding_tokens": 22,
    }
    assert expected.items() <= yaml.safe_load((out / "metadata.yaml").read_text()).items()
    checksums = json.loads((out / "sha256/files_metadata.json").read_text())
    digest = hashlib.sha256((out / "tokenizer/config.json").read_bytes()).hexdigest()
    assert checksums["tokenizer_config.json"]["sha256"] == digest


def test_balancing_evens_the_files_and_loses_nothing():
    write(
        [{"completion": letter * size} for letter, size in zip("abcd", (6, 62, 6, 30), strict=True)]
    )
    rows = {}
    for flag in ("--do_not_balance_hdf5", ""):
        assert prepare("pipeline", f"--num_training_splits 4 --overwrite_output_path {flag}") == 0
        rows[flag] = [decode(path) for path in sorted(Path("out").glob("*.hdf5"))]
    uneven, even = rows.values()
    assert [len(file) for file in uneven] == [1, 8, 1, 4]
    assert [len(file) for file in even] == [4, 4, 3, 3]
    assert sorted(row for file in even for row in file) == sorted(r for f in uneven for r in f)


def test_shuffle_loses_nothing_and_follows_its_seed(monkeypatch):
    monkeypatch.setattr(splits, "_HELD_CHARACTERS", 1000)
    numbers(300)
    orders = []
    for flags in ("on_RAM", "large_file", "on_RAM --seed 1"):
        usual = "--num_training_splits 1 --input_packing_config single::drop"
        assert prepare("pipeline", f"{usual} --overwrite_output_path --shuffle {flags}") == 0
        orders.append(numbers_in("out"))
    assert sorted(orders[0]) == [*range(300)] != orders[0] == orders[1] != orders[2]


def test_shuffle_through_piles_is_uniform(monkeypatch, tmp_path):
    monkeypatch.setattr(splits, "_HELD_CHARACTERS", 100)
    monkeypatch.setattr(splits, "_PILES", 2)
    rng = random.Random(0)
    seen = collections.Counter(
        tuple(splits.shuffled(iter(["a\n", "b\n", "c\n"]), rng, tmp_path)) for _ in range(600)
    )
    # Four standard deviations around 100.
    assert len(seen) == 6
    assert all(64 < count < 136 for count in seen.values())


@pytest.mark.parametrize("suffix", ["jsonl", "TXT"])
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8-sig", "\n"),
        ("utf-8", "\r\n"),
        ("utf-8", "\r"),
        ("utf-8", "\n\n \t\n"),
        ("utf-8-sig", "\r\n"),
    ],
)
def test_the_way_of_saving_changes_nothing(suffix, encoding, newline):
    lines = [json.dumps({"completion": "x" * i}) for i in range(1, 8)]
    source = Path(f"in.{suffix}")
    results = []
    for content in ("\n".join([*lines, ""]).encode(), newline.join(lines).encode(encoding)):
        source.write_bytes(content)
        flags = "--num_training_splits 2 --shuffle --overwrite_output_path"
        assert prepare("pipeline", flags, source=source) == 0
        results.append([path.read_bytes() for path in sorted(Path("out").glob("*.hdf5"))])
    assert len(results[0]) == 2
    assert results[0] == results[1]


def test_a_folder_of_text_is_read_in_the_order_of_its_names():
    Path("texts").mkdir()
    Path("texts/10.txt").write_text("c")
    Path("texts/9.txt").write_text(" ab")
    assert packed(source="texts") == [(" ab\n$c\n$", "ccccSccS")]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'{"completion" "a"}', "not JSON at column 15"),
        (b'"a"', "expected an object"),
        (b'[{"completions": "a"}]', "did you mean 'completions'?"),
        (b'{"Prompt": "a", "completion": "b"}', "should be spelled 'prompt'"),
        (b'{"completion": "a", "completion": "b"}', "'completion' has two values"),
        ('{"completion": "a"}'.encode("utf-16"), "not UTF-8"),
        (b'{"completion": 1}', "must be a string"),
        (b'{"completion": "caf\xe9"}', "not UTF-8"),
        (b'{"completion": "\\ud800"}', "surrogate"),
        (b'{"completion": "a", "category": "sport"}', "'sport' is not in kinds.json"),
        pytest.param(b"[" * 100_000, "nests too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named(line, complaint, capsys):
    Path("kinds.json").write_text('["news"]')
    Path("texts").mkdir()
    write([("a", "b")], "texts/a.jsonl")
    Path("texts/b.jsonl").write_bytes(b'{"completion": "c"}\r\n\r\n' + line)
    flags = "--categories_path kinds.json --num_training_splits 1"
    before = snapshot()
    assert prepare("pipeline", f"{flags} --shuffle", source="texts") == 1
    message = capsys.readouterr().err
    assert "error: texts/b.jsonl:3: " in message
    assert complaint in message
    assert snapshot() == before

    with pytest.warns(UserWarning, match="texts/b.jsonl:3: "):
        assert prepare("pipeline", f"{flags} --ignore_input_format_error", source="texts") == 0
    assert decode("out") == [("a b$ c$_", "pccSccS_")]
    assert Path("out/json_load_failed_lines.log").read_text().startswith("texts/b.jsonl:3: ")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--input_path absent.jsonl", "absent.jsonl does not exist"),
        ("--input_path letters", "holds no .jsonl or .txt file"),
        ("--input_path long.txt", "long.txt:1: the line has more than"),
        ("--input_path out/splits", "would replace the input"),
        ("--num_training_splits 5", "4 usable lines, too few for 5 files"),
        ("--input_packing_config single::drop --max_seq_length 2", "raise --max_seq_length"),
        ("--pretrained_tokenizer out/splits/..", "cannot load the tokenizer"),
        ("--pretrained_tokenizer endless", "no end-of-text token"),
        ("--dev_ratio 0.01", "leaves no dev file"),
        ("--apply_chat_template", "has no chat template"),
        ("--categories_path in.jsonl", "in.jsonl is not JSON"),
        ("--output_path in.jsonl", "is not a folder"),
    ],
)
def test_a_failure_says_why_and_leaves_the_earlier_result(flags, complaint, capsys):
    numbers(4)
    save_tokenizer("endless", eos_token=None)
    if "long.txt" in flags:
        Path("long.txt").write_text("a" * (2**24 + 1))
    usual = "--num_training_splits 2 --keep_split_jsonls --overwrite_output_path"
    assert prepare("pipeline", usual) == 0
    before = snapshot()
    assert prepare("pipeline", f"{usual} {flags}") == 1
    assert complaint in capsys.readouterr().err
    assert snapshot() == before


def test_overwriting_is_asked_for_and_spares_other_files(capsys):
    numbers(4)
    Path("out").mkdir()
    Path("out/notes.md").write_text("mine")
    for job, flags in (("pipeline", "--num_training_splits 2"), ("data_prep", "")):
        assert prepare(job, flags) == 0
        assert prepare(job, flags) == 1
        assert "--overwrite_output_path" in capsys.readouterr().err
    assert prepare("pipeline", "--num_training_splits 1 --overwrite_output_path") == 0
    assert [path.name for path in Path("out").glob("*.hdf5")] == ["train_1_of_1.hdf5"]
    assert Path("out/notes.md").read_text() == "mine"


def test_overwriting_keeps_permissions():
    numbers(4)
    assert prepare("data_prep") == prepare("pipeline", "--num_training_splits 2") == 0
    for path in [Path("out.hdf5"), *Path("out").rglob("*")]:
        path.chmod(0o700)
    assert prepare("data_prep", "--overwrite_output_path") == 0
    assert prepare("pipeline", "--num_training_splits 1 --overwrite_output_path") == 0
    paths = [Path("out.hdf5"), *Path("out").rglob("*")]
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o700}


@pytest.mark.parametrize(
    ("job", "exists"), [("pipeline", False), ("pipeline", True), ("data_prep", False)]
)
def test_a_second_run_is_refused_and_a_killed_one_leaves_nothing(job, exists, capsys):
    numbers(40)
    if exists:
        Path("out").mkdir()
    making = "new_folder(Path('out'), []" if job == "pipeline" else "new_file(Path('out.hdf5')"
    script = (
        "from pathlib import Path; from openrdu.dataprep.output import *\n"
        f"with {making}, overwrite=False) as path:\n"
        "    (path / 'half' if path.is_dir() else path).touch(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as first:
        first.stdout.readline()
        before = set(Path().rglob("*"))
        assert prepare(job, "--overwrite_output_path") == 1
        assert re.search("out(.hdf5)? is in use by another run", capsys.readouterr().err)
        assert set(Path().rglob("*")) == before
        first.kill()
    assert prepare(job) == 0
    assert not [*Path().rglob(".*"), *Path().rglob("half")]


@pytest.mark.parametrize(
    ("job", "flags"),
    [
        ("pipeline", "--num_dev_splits 1"),
        (
            "pipeline",
            "--num_training_splits 1 --num_dev_splits 1 --num_test_splits 0 --dev_ratio .1",
        ),
        ("pipeline", "--dev_ratio 0.5 --test_ratio 0.5"),
        ("data_prep", "--output_path out"),
        ("data_prep", "--special_tokens_dict [1]"),
    ],
)
def test_wrong_command_lines(job, flags):
    with pytest.raises(SystemExit, match="2"):
        prepare(job, flags)


def test_reader_serves_a_loader_with_workers():
    numbers(24)
    assert prepare("pipeline", "--num_training_splits 12 --input_packing_config single::drop") == 0
    assert numbers_in("out") == [n for first in range(12) for n in (first, first + 12)]
    dataset = TokenDataset("out")
    expected = torch.stack([dataset[i][0] for i in range(-24, 0)])
    assert (expected.dtype, dataset.sequence_length) == (torch.int64, 8)
    assert torch.equal(pickle.loads(pickle.dumps(dataset))[5][0], expected[5])
    with warnings.catch_warnings(action="ignore"):  # Of more workers than cores.
        loader = torch.utils.data.DataLoader(dataset, batch_size=5, num_workers=2)
        assert torch.equal(torch.cat([ids for ids, _ in loader]), expected)


def test_reader_refuses_what_is_missing_damaged_or_mixed():
    def refusal(*arguments, **options):
        with pytest.raises(openrdu.Error) as caught:
            TokenDataset(*arguments, **options)
        return str(caught.value)

    numbers(4)
    assert prepare("pipeline", "--num_training_splits 2") == 0
    assert prepare("data_prep", "--max_seq_length 4") == 0
    second = Path("out/train_2_of_2.hdf5")
    assert "no dev*.hdf5 files" in refusal("out", "dev")
    assert "no array 'category_ids'" in refusal("out", categories=True)
    shutil.copy("out.hdf5", second)
    assert "train_2_of_2.hdf5 has sequences of 4 tokens" in refusal("out")
    second.write_bytes(second.read_bytes()[:1000])
    assert "train_2_of_2.hdf5 as an HDF5 file" in refusal("out")
    second.unlink()
    assert "has 1 train files, but their names speak of 2" in refusal("out")
