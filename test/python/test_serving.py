"""`openrdu serve-sim`. The scheduler's own rules are tested in test/unit/Serving."""

import csv
import shlex
import statistics

import pytest
import transformers

from browsing import open_file
from harness import read_json
from openrdu import Error, cli
from openrdu.serving.traces import read_trace
from openrdu.serving.traffic import Lengths, Request, draw_traffic

SIZES = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8}
LONE = ("--input-tokens", 96, "--output-tokens", 16)
AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
TWO = [Request(0, 1300, 20, 0, []), Request(1.052, 900, 7, 0, [])]


@pytest.fixture
def openrdu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transformers.LlamaConfig(vocab_size=1024, num_hidden_layers=2, **SIZES).save_pretrained("llama")

    def run(*words):
        assert cli.main([*map(str, words), "--arch=sn40", "--effort=fast", "--json=out.json"]) == 0
        return read_json(tmp_path / "out.json")

    return run


def test_lone_requests_take_what_plan_says_and_each_file_agrees(openrdu, tmp_path):
    planned = openrdu("plan", "llama", *LONE)
    (tmp_path / "llama").rename(name := "<script>llama")
    files = ("--csv", "r.csv", "--perfetto", "t.json", "--html", "p.html")
    traffic = ("--request-rate", 0.1, "--num-prompts", 10, "--max-batch-size", 1)
    served = openrdu("serve-sim", name, *LONE, *traffic, *files)
    assert served["p99_ttft_ms"] == pytest.approx(
        1e3 * planned["time_to_first_token_seconds"], 0.02
    )
    assert served["mean_tpot_ms"] == pytest.approx(1e3 * planned["seconds_per_output_token"], 0.02)
    assert served["joules"] > 100 * served["duration"] > 10 * planned["joules"]

    with (tmp_path / "r.csv").open() as file:
        latencies = [float(row["e2el_ms"]) for row in csv.DictReader(file)]
    assert statistics.mean(latencies) == pytest.approx(served["mean_e2el_ms"], 1e-3)
    steps = [each for each in read_json(tmp_path / "t.json")["traceEvents"] if each["ph"] == "X"]
    assert len(steps) == 10 * 16
    assert sum(each["dur"] for each in steps) / 1e3 == pytest.approx(sum(latencies), 1e-3)
    with open_file(tmp_path / "p.html") as page:
        assert page.locator("h1").inner_text().startswith(name)
        assert page.locator(".chart .scatterlayer").count() == 4


def test_a_request_that_never_fits_stalls_no_other(openrdu, tmp_path, capsys):
    rows = ["0,64,4", "0,5000,1", "0,1500,4", "0.5,64,4"]
    (tmp_path / "t.csv").write_text(
        "\n".join(["arrived_at,num_prefill_tokens,num_decode_tokens", *rows])
    )
    # A token takes 2 layers of keys and values, with 512 features of 2 bytes.
    room = 1000 * 4096 / 2**30
    served = openrdu("serve-sim", "llama", "--trace=t.csv", "--cache-gib", room, "--ttft-ms=99")
    assert (served["completed"], served["failed"], len(served["refusals"])) == (2, 2, 2)
    said = capsys.readouterr().out
    assert "longer than the model's positions: 1" in said
    assert "meets the targets, but only 2 of the 4 requests are served" in said


def test_the_fewest_chips_meet_the_target_and_one_replica_less_does_not(openrdu, capsys):
    traffic = (*LONE, "--request-rate", 2500, "--num-prompts", 3000, "--max-b", 1, "--ttft-ms", 5)
    alone = ("--arch-set", "node.chips=1")
    found = openrdu("serve-sim", "llama", *traffic, *alone, "--fewest-chips")
    again = openrdu(*shlex.split(found.pop("command"))[1:])
    assert found["meets_targets"] and found["replicas"] > 1
    assert again["p99_ttft_ms"] == found["p99_ttft_ms"]
    fewer = found["replicas"] - 1
    assert not openrdu("serve-sim", "llama", *traffic, "--replicas", fewer)["meets_targets"]

    words = ["serve-sim", "llama", *alone, "--arch=sn40", "--tpot-ms=0.01", "--fewest-chips"]
    assert cli.main(words) == 1
    assert "--tpot-ms cannot be met" in capsys.readouterr().err


def test_a_draft_model_and_copies_share_the_chips(openrdu):
    transformers.LlamaConfig(vocab_size=1024, num_hidden_layers=1, **SIZES).save_pretrained("small")
    sizes = ("--input-tokens", 16, "--output-tokens", 400, "--draft", "small", "--acceptance", 0.7)
    planned = openrdu("plan", "llama", *sizes)
    weights = planned["weight_bytes_per_chip"]
    little = ("--arch-set", f"hbm.capacity_gib={2 * weights / 2**30}", "--copies", 8)
    traffic = ("--request-rate", 0.01, "--num-prompts", 50)
    served = openrdu("serve-sim", "llama", *sizes, *traffic, *little)
    assert served["mean_tpot_ms"] == pytest.approx(1e3 * planned["seconds_per_output_token"], 0.05)
    assert served["switches"] > 35
    assert served["mean_switch_ms"] == pytest.approx(1e3 * weights / 100e9, 0.01)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("plan --pipeline-parallel 9999", "--pipeline-parallel expects a whole number"),
        ("serve-sim --pipeline-parallel two", "--pipeline-parallel expects a whole number"),
        ("serve-sim --expert-parallel 1.5 --fewest-chips --ttft-ms 9", "--expert-parallel expects"),
        ("serve-sim --burstiness 0.5", "--request-rate"),
    ],
)
def test_a_bad_or_idle_flag_is_refused(openrdu, capsys, flags, said):
    assert cli.main([*flags.split(), "llama"]) == 1
    assert said in capsys.readouterr().err


def test_drawn_traffic_has_its_distributions():
    lengths = Lengths.parse("100:300"), Lengths.parse("lognormal:50:1")
    arrivals, prompts, answers, *_ = zip(
        *draw_traffic(20000, 4, 1, lengths, 0, 0).requests, strict=True
    )
    assert arrivals[-1] == pytest.approx(5000, 0.02)
    assert (min(prompts), max(prompts)) == (100, 300)
    assert statistics.median(answers) == pytest.approx(50, 0.03)
    assert statistics.mean(answers) == pytest.approx(50 * 1.6487, 0.05)


@pytest.mark.parametrize(
    "text",
    [
        AZURE + "2023-11-16 18:17:03.9799600,1300,20\n2023-11-16 18:17:05.0319600,900,7\n",
        AZURE + '11/16/2023 6:17:05.032 PM,900,7\n11/16/2023 6:17:03.98 PM,"1,300",20\n',
        AZURE + "12.11.2023 23:59:59.948,1300,20\n13.11.2023 00:00:01,900.0,7\n",
        "\ufeffRequests\r\n;;\r\nARRIVED_AT; Num Decode Tokens;num_prefill_tokens\r\n"
        "2;20;1.300\r\n\r\n3,052;7;900\r\n",
        "Timestamp\tRequest tokens\tResponse tokens\tLog\n5\t1.3E3\t20\tAPI\n6.052\t900\t7\tAPI\n",
        '{"timestamp": 0, "input_length": 1300, "output_length": 20}\n\n'
        '{"timestamp": 1052, "input_length": 900, "output_length": 7}',
    ],
)
def test_a_trace_as_people_save_it(text, tmp_path):
    (tmp_path / "trace").write_bytes(text.encode())
    assert read_trace(tmp_path / "trace").requests == TWO


def test_a_trace_names_its_models_and_leaves_out_failed_requests(tmp_path):
    rows = "Timestamp,Model,Request tokens,Response tokens\n5,A,9,1\n6,B,9,0\n7,C,9,1\n8,A,9,1\n"
    (tmp_path / "trace").write_text(rows)
    with pytest.warns(match="left out, 1 in all"):
        traffic = read_trace(tmp_path / "trace").at_rate(1)
    arrivals, _, _, models, _ = zip(*traffic.spread_over(2, 0), strict=True)
    assert arrivals == pytest.approx((0, 4 / 3, 2))
    assert models == (0, 1, 0)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,b\n1,2\n", "no header names the columns"),
        (AZURE, "no request"),
        (AZURE + "1,5,5\n2,5.5,5\n", "trace:3: ContextTokens must be a whole number"),
        (AZURE + "1,5\n", "trace:2: GeneratedTokens is missing"),
        (AZURE + "1,5,5,5\n", "trace:2: the row has 4 cells"),
        (AZURE + "17:04.0,5,5\n", "trace:2: '17:04.0' is no number"),
        (AZURE + "2" * 40 + "M0 18:15:46,5,5\n", "trace:2: '222"),
        (AZURE + "1e308,5,5\n-1e308,5,5\n", "trace:2: '1e308' is no number"),
        pytest.param(AZURE + "1" * 200_000, "trace:2: this is no line of text", id="long"),
        (AZURE + "1/2/2024 1:00:00,5,5\n2/2/2024 1:00:00,5,5\n", "the day or the month first"),
        (
            '{"timestamp": 0, "input_length": 1, "output_length": 1, "hash_ids": 3}',
            "trace:1: hash_ids",
        ),
        ('{"timestamp": 0,\n', "trace:1: expected one JSON object"),
        (AZURE.encode("utf-16").decode("latin-1"), "in UTF-8"),
    ],
)
def test_a_bad_trace_names_the_line_and_the_cause(text, said, tmp_path):
    (tmp_path / "trace").write_text(text, encoding="latin-1")
    with pytest.raises(Error, match=said):
        read_trace(tmp_path / "trace")
