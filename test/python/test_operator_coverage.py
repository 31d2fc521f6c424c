"""The catalogue has PyTorch's core, says so in the docs, and is right on PyTorch's samples."""

import functools
import random
import re
import runpy

import pytest
import torch

from harness import ROOT, run_tool

# The importer reads these itself, as they give Python numbers.
NUMBERS = re.compile(r"sym_.*|_local_scalar_dense")
PLACEMENT = {"device", "layout", "memory_format", "pin_memory", "non_blocking", "generator", "out"}


@pytest.fixture(scope="module")
def listing():
    return run_tool("sn-compile", "--list-operators").stdout


def core_operators():
    for qualified in torch._C._dispatch_get_all_op_names():
        library, name, overload = re.fullmatch(r"(.*?)::([^.]*)\.?(.*)", qualified).groups()
        if library == "aten" and not NUMBERS.fullmatch(name):
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            if torch.Tag.core in operator.tags:
                yield name.removesuffix("_"), overload, operator


def test_every_core_operator_with_static_shapes_is_there_with_all_its_arguments(listing):
    catalogue = {
        name: set(arguments.split(", "))
        for name, arguments in re.findall(r"^PyTorch +(?:complex::)?(\S+)\((.*)\)", listing, re.M)
    }
    core = list(core_operators())
    lacking = [
        str(operator)
        for name, overload, operator in core
        if not {argument.name for argument in operator._schema.arguments}
        <= catalogue.get(f"{name}.{overload}", catalogue.get(name, set())) | PLACEMENT
    ]
    assert len(core) > 150
    assert lacking == ["aten.nonzero.default"], "its shape depends on data"


def test_the_table_in_the_docs_is_current(listing):
    script = runpy.run_path(str(ROOT / "scripts" / "operator_table.py"))
    page = (ROOT / "docs/reference/operators.md").read_text(encoding="utf-8")
    assert page == script["render"](listing), script["__doc__"]


@pytest.mark.parametrize("is_exported", [True, False], ids=["export", "torch.compile"])
def test_a_slice_of_pytorchs_own_samples_matches(workspace, is_exported):
    # PyTorch's database takes seconds to load, which other tests need not wait for.
    from operator_samples import OPERATORS, Outcome, judge, judge_compiled, judge_exported

    way = functools.partial(judge_exported, workspace) if is_exported else judge_compiled
    names = random.Random(0).sample(sorted(OPERATORS), 40)
    verdicts = [(name, verdict) for name in names for verdict in judge(name, way, 3)]
    assert not [each for each in verdicts if each[1].outcome in (Outcome.WRONG, Outcome.FAILS)]
    assert sum(verdict.outcome == Outcome.MATCHES for _, verdict in verdicts) >= len(names) / 2
