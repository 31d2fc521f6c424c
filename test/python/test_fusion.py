"""Rules steer fusion from the command line, and never change the values."""

import json
import random

import jsonschema
import pytest
import torch
import yaml
from torch import nn

import zoo
from harness import DIGITS, ROOT, assert_matches, run_eager, run_tool, usage_error

SCHEMA = json.loads((ROOT / "docs/reference/fusion-rules.schema.json").read_text())


class Tangle(nn.Module):
    """Forks, joins, views and casts, so that many groups would feed themselves."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(12, 12) for _ in range(3))

    def forward(self, x):
        for layer in self.layers:
            y = layer(x).relu()
            z = y.transpose(0, 1).tanh().contiguous().to(torch.float64).to(torch.float32)
            x = (y + z * x.mean(0).expand(12, 12)).softmax(1) + x
        return x, z


def random_rule(rng):
    types = ["linear", "relu", "transpose", "tanh", "to", "add", "mul", "mean", "expand", "softmax"]
    size = rng.randint(1, 6)
    nodes = [{"op_type": rng.sample(types, 6), "children": []} for _ in range(size)]
    for index in range(1, size):
        for parent in {rng.randrange(index) for _ in range(rng.choice([1, 1, 2]))}:
            nodes[parent]["children"].append(f"n{index}")
        nodes[index] |= {"required": rng.random() < 0.7, "included": rng.random() < 0.85}
    if size > 2 and nodes[1]["children"] and rng.random() < 0.5:
        nodes[1] = {"match_first_option": nodes[1]["children"]}
    heuristic = {"name": rng.choice(SCHEMA["definitions"]["heuristicName"]["enum"])}
    for key in ("head_dim_sharding_degree", "spatial_split_degree", "fwd_num_sections"):
        if rng.random() < 0.3:
            heuristic[key] = rng.randint(1, 4)
    pattern = {f"n{index}": node for index, node in enumerate(nodes)}
    return {"priority": rng.randrange(4), "heuristic": heuristic, "pattern": pattern}


def test_random_rules_never_change_the_values(workspace):
    model, inputs = Tangle(), (torch.randn(12, 12),)
    exported, expected = workspace.export(model, inputs), run_eager(model, inputs)
    file = workspace.folder / "rules.yaml"
    groups = 0
    for seed in range(12):
        rng = random.Random(seed)
        rules = {f"r{index}": random_rule(rng) for index in range(4)}
        jsonschema.validate(rules, SCHEMA)
        file.write_text(yaml.safe_dump(rules))
        arch = rng.choice(["tiny", "sn10"])
        pef = workspace.compile(exported, "--optimization-rules", file, "--arch", arch)
        assert_matches(pef.run(inputs).outputs, expected)
        groups += sum(pef.summary["rules"].values())
    assert groups > 40, "the rules hardly match"


def test_the_summary_lists_what_a_rule_fused(workspace):
    file = workspace.folder / "rules.yaml"
    file.write_text(
        "tail:\n  priority: 1\n"
        "  pattern: {a: {op_type: max_pool2d, child: b}, b: {op_type: flatten}}\n"
        "idle: {priority: 1, pattern: {a: {op_type: gelu}}}\n"
    )
    summary = workspace.compile(DIGITS, "--optimization-rules", file).summary
    assert summary["rules"] == {"tail": 1, "idle": 0}
    (section,) = (each for each in summary["sections"] if each["rule"] == "tail")
    assert [each["op_type"] for each in section["operators"]] == ["max_pool2d", "flatten"]

    both = workspace.compile(DIGITS, "--optimization-rules", file, "--use-o1-default-rules")
    assert both.summary["rules"]["tail"] == 1
    assert both.summary["rules"]["convolution"] == 2


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("gpt2", {"packed_qkv": 3, "attention": 3, "mlp": 3}),
        ("llama", {"rms_norm_qkv": 2, "rotary_embedding": 4, "gated_mlp": 2}),
        pytest.param("bert", {"qkv": 2, "attention": 2, "mlp": 2}, marks=pytest.mark.slow),
        pytest.param("resnet", {"convolution": 12}, marks=pytest.mark.slow),
    ],
)
def test_built_in_and_emitted_rules(name, counts, workspace):
    model, inputs = zoo.SMALL[name]()
    exported, file = workspace.export(model, inputs), workspace.folder / "found.yaml"
    modes = [["-o0"], ["-o1"], ["--emit-rules", file], ["--optimization-rules", file]]
    pefs = [workspace.compile(exported, *flags) for flags in modes]
    o0, o1, o3, fed_back = (pef.run_timing().report["seconds"] for pef in pefs)
    assert counts.items() <= pefs[1].summary["rules"].items()
    assert o3 <= o1 < o0
    assert fed_back == pytest.approx(o3, rel=0.05)
    jsonschema.validate(yaml.safe_load(file.read_text()), SCHEMA)
    for pef in (pefs[1], pefs[3]):
        assert_matches(pef.run(inputs).outputs, run_eager(model, inputs))


def test_emitted_rules_own_up_to_a_section_that_no_pattern_can_hold(workspace):
    def warnings(function):
        model = workspace.export(function, [torch.randn(4, 4)])
        flags = ["--emit-rules", workspace.folder / "found.yaml", "--arch", "tiny"]
        return workspace.compile(model, *flags).warnings

    assert "will form in parts" in warnings(lambda x: (x.sin(), x.cos()))
    assert not warnings(lambda x: x.sin() + x.cos())
    # Branches that are all alike but one, whose product with 1 is looked through.
    assert not warnings(lambda x: torch.cat([x[:, :2] * factor for factor in range(16)]))


def test_the_schema_takes_the_built_in_rules_and_no_misspelt_key():
    text = (ROOT / "lib" / "Fusion" / "builtin-rules.yaml").read_text()
    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text.replace("child:", "chlid:", 1)), SCHEMA)


def test_compiler_configs_without_effect_are_listed(workspace):
    file = workspace.folder / "configs.json"
    file.write_text('{"some_switch": true, "mac_flags": "--x=1"}')
    flags = ("--compiler-configs-file", file, "--output-folder", workspace.folder)
    said = run_tool("sn-compile", DIGITS, *flags, "--compile-to", "import").stderr
    assert "no effect here: 'some_switch', 'mac_flags'" in said
    file.write_text("[]")
    assert "configs.json" in workspace.compile_error(DIGITS, "--compiler-configs-file", file)


@pytest.mark.parametrize(
    "flags",
    [
        ["-o3", "--optimization-rules", "rules.yaml"],
        ["--emit-rules", "rules.yaml", "--compile-to", "graph"],
    ],
)
def test_contradicting_flags_are_refused(flags):
    assert flags[0] in usage_error("sn-compile", DIGITS, *flags)


def test_the_last_level_counts(workspace):
    def sections(*flags):
        return workspace.compile(DIGITS, *flags).summary["sections"]

    assert sections("--use-o1-default-rules", "-o3") == sections("-o0", "-o3") == sections()
    assert sections("-o3", "-o1", "-o0") == sections("-o0") != sections()
