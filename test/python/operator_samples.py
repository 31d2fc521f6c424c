"""Judges values and gradients on PyTorch's own samples of its operators, the `OpInfo` database.

An operator's samples share one model, since exporting costs more than running. Their tensors are
its parameters, and a first step of SGD leaves the gradients in the momentum buffers.
"""

import copy
import enum
import itertools
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import openrdu
from harness import FP32_TOLERANCE, Workspace, gradients_in, run_tool

OPERATORS = {info.full_name: info for info in op_db}
# Larger samples serve only the operators that have no small ones.
MOST_ELEMENTS = (2000, 20000)
# Far below what one step in FP32 would leave.
FP64_TOLERANCE = 1e-10
PROBLEM = re.compile(r"^  (?:\S+:\d+: )?(\S+: .*?)(?: \((?:in |\d+ times).*)?$", re.MULTILINE)


class Outcome(enum.Enum):
    MATCHES = "match"
    REFUSED = "are refused"
    UNTRACEABLE = "cannot be traced"
    FAILS = "fail after the import"
    WRONG = "are wrong"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    samples: int
    cause: str = ""


class Determinism(TorchDispatchMode):
    """Notices random draws, whose results have no one right value."""

    holds = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **(kwargs or {}))
        before = torch.get_rng_state()
        result = func(*args, **(kwargs or {}))
        self.holds &= torch.equal(before, torch.get_rng_state())
        return result


class Call(nn.Module):
    """One sample. Complex results become pairs of reals."""

    def __init__(self, function: Any, sample: Any) -> None:
        super().__init__()
        self.function = lambda args, kwargs: function(*args, **kwargs)
        self.summary = sample.summary()
        self.leaves, self.layout = pytree.tree_flatten(
            ((sample.input, *sample.args), sample.kwargs),
            is_leaf=lambda each: isinstance(each, torch.Size),
        )
        for index, leaf in enumerate(self.leaves):
            if not isinstance(leaf, Tensor):
                continue
            if leaf.requires_grad:
                self.register_parameter(f"operand{index}", nn.Parameter(leaf.detach().clone()))
            else:
                self.register_buffer(f"operand{index}", leaf.clone())
            self.leaves[index] = None

    def forward(self) -> list[Tensor]:
        return self.apply_to(lambda name, leaf: getattr(self, name, leaf))

    def arguments(self, look_up: Callable[[str, Any], Any]) -> Any:
        """`look_up` takes an operand's name and a default, as `dict.get` does."""
        leaves = [look_up(f"operand{at}", leaf) for at, leaf in enumerate(self.leaves)]
        return pytree.tree_unflatten(leaves, self.layout)

    def apply_to(self, look_up: Callable[[str, Any], Any]) -> list[Tensor]:
        results = pytree.tree_leaves(self.function(*self.arguments(look_up)))
        return [
            torch.view_as_real(each.resolve_conj()) if each.is_complex() else each
            for each in results
            if isinstance(each, Tensor)
        ]


class Calls(nn.Module):
    """Gives a loss, then all results. Each element of them has a weight of its own in the loss."""

    def __init__(self, calls: list[Call]) -> None:
        super().__init__()
        self.calls = nn.ModuleList(copy.deepcopy(calls))
        # A step needs something to train, even if every gradient of the samples is zero.
        self.offset = nn.Parameter(torch.zeros(()))
        results = [each for call in copy.deepcopy(calls) for each in call()]
        self.weighted = [index for index, each in enumerate(results) if each.requires_grad]
        for index in self.weighted:
            # PyTorch rounds a gradient to its tensor's type, which leaves these as they are.
            weights = torch.randint(-128, 128, results[index].shape) / 64
            self.register_buffer(f"weights{index}", weights)

    def forward(self) -> list[Tensor]:
        results = [each for call in self.calls for each in call()]
        terms = [(results[at] * getattr(self, f"weights{at}")).sum() for at in self.weighted]
        return [sum(terms, self.offset * 1), *results]


def admit(call: Call, most_elements: int) -> bool:
    """Whether the sample is small, and has one right answer."""
    tensors = list(call.state_dict().values())
    if any(each.layout != torch.strided or each.numel() > most_elements for each in tensors):
        return False
    trial = copy.deepcopy(call)
    try:
        with Determinism() as determinism:
            results = trial()
    except (RuntimeError, AssertionError):
        # It needs a GPU, or the memory around its tensor, which a parameter does not have.
        return False
    # A parameter that the operator changes cannot be trained, so only the values are compared.
    for before, after in zip(call.parameters(), trial.parameters(), strict=True):
        before.requires_grad &= torch.allclose(before, after, 0, 0, equal_nan=True)
    return determinism.holds and bool(results)


def draw_calls(name: str, count: int, seed: int, floats: torch.dtype) -> list[Call]:
    """In `floats`, or in 64-bit integers if the operator takes no floats."""
    info = OPERATORS[name]
    types = [each for each in (floats, torch.int64) if each in info.supported_dtypes("cpu")]
    if not types or info.has_nondeterministic_output:
        return []
    trains = info.supports_autograd and types[0] in info.supported_backward_dtypes("cpu")
    samples = list(info.sample_inputs("cpu", types[0], requires_grad=trains))
    random.Random(seed).shuffle(samples)
    calls: list[Call] = []
    for most_elements in MOST_ELEMENTS:
        for sample in samples:
            if len(calls) < count and admit(call := Call(info.op, sample), most_elements):
                calls.append(call)
        if calls:
            break
    return calls


def assert_close(what: str, actual: Tensor, expected: Tensor) -> None:
    """Element by element, with room for the cancellation in sums of the samples' size."""
    slack = FP32_TOLERANCE if expected.is_floating_point() else 0
    if expected.dtype == torch.float64:
        slack = FP64_TOLERANCE
    scale = expected.nan_to_num(0, 0, 0).abs().max().item() if slack and expected.numel() else 0
    torch.testing.assert_close(
        actual,
        expected,
        rtol=slack,
        atol=slack * (1 + scale / 10),
        equal_nan=True,
        msg=lambda text: f"{what}: {text}",
    )


@torch.no_grad()
def measure_gradient(model: Calls, name: str) -> Tensor:
    """By central differences in FP64. Four points allow a step whose rounding leaves ten digits."""
    step = 2**-11
    exact = copy.deepcopy(model).double()
    parameter = exact.get_parameter(name)
    slopes = torch.empty_like(model.get_parameter(name))
    for place in itertools.product(*map(range, parameter.shape)):
        middle = parameter[place].item()
        rise = 0.0
        for steps, weight in [(-2, 1), (-1, -8), (1, 8), (2, -1)]:
            parameter[place] = middle + steps * step
            rise += weight * exact()[0].item()
        parameter[place] = middle
        slopes[place] = rise / (12 * step)
    return slopes


def compare(model: Calls, outputs: list[Tensor], gradients: dict[str, Tensor]) -> None:
    loss, *results = model()
    for actual, expected in zip(outputs[1:], results, strict=True):
        assert_close("a result", actual, expected.detach())
    if not model.weighted:
        return
    loss.backward()
    for name, parameter in model.named_parameters():
        zeros = torch.zeros_like(parameter)
        actual = gradients.get(name, zeros)
        expected = zeros if parameter.grad is None else parameter.grad.to_dense()
        # Where PyTorch gives NaN the function has no derivative.
        expected = expected.where(~expected.isnan(), actual)
        try:
            assert_close(f"the gradient of {name}", actual, expected)
        except AssertionError:
            # PyTorch's own is wrong for as_strided_scatter, and loses digits for logcumsumexp.
            assert_close(f"the gradient of {name}", actual, measure_gradient(model, name))


def judge_exported(workspace: Workspace, calls: list[Call]) -> Verdict:
    model = Calls(calls)
    try:
        path = workspace.export(model, ())
    except Exception as error:
        return Verdict(Outcome.UNTRACEABLE, len(calls), type(error).__name__)
    outcome = Outcome.FAILS
    try:
        pef = workspace.compile(path, "--arch", "tiny", *["--optimizer=sgd"] * bool(model.weighted))
        state = pef.path.with_name("state.safetensors")
        outputs = pef.run((), "--threads", 1, "--save-state", state).outputs
        outcome = Outcome.WRONG
        compare(model, outputs, gradients_in(safetensors.torch.load_file(state)))
    except AssertionError as error:
        if outcome == Outcome.FAILS and (problem := PROBLEM.search(str(error))):
            run_tool("sn-compile", "--check", path, status=1)
            return Verdict(Outcome.REFUSED, len(calls), problem[1])
        return Verdict(outcome, len(calls), f"{calls[0].summary}\n{error}")
    return Verdict(Outcome.MATCHES, len(calls))


def compiles_without_us(model: torch.nn.Module) -> bool:
    torch.compiler.reset()
    try:
        torch.compile(copy.deepcopy(model), backend="aot_eager")()[0].backward()
    except Exception:
        return False
    return True


def judge_compiled(calls: list[Call]) -> Verdict:
    """Through `torch.compile`, whose gradients follow PyTorch's formulas."""
    model = Calls(calls)
    twin = copy.deepcopy(model)
    torch.compiler.reset()
    try:
        with openrdu.profile() as profile:
            outputs = torch.compile(twin, backend="openrdu", options={"arch": "tiny"})()
            outputs[0].backward()
    except openrdu.Error as error:
        problem = PROBLEM.search(str(error))
        is_refusal = problem or "static shapes" in str(error)
        outcome = Outcome.REFUSED if is_refusal else Outcome.FAILS
        return Verdict(outcome, len(calls), problem[1] if problem else str(error))
    except Exception as error:
        outcome = Outcome.FAILS if compiles_without_us(model) else Outcome.UNTRACEABLE
        return Verdict(outcome, len(calls), str(error).strip()[:200])
    if len(profile.report["host_seconds"]) != 2:
        return Verdict(Outcome.UNTRACEABLE, len(calls), "the graph breaks")
    gradients = {k: v.grad.to_dense() for k, v in twin.named_parameters() if v.grad is not None}
    try:
        compare(model, [each.detach() for each in outputs], gradients)
    except AssertionError as error:
        return Verdict(Outcome.WRONG, len(calls), f"{calls[0].summary}\n{error}")
    return Verdict(Outcome.MATCHES, len(calls))


def judge(
    name: str,
    judge_together: Callable[[list[Call]], Verdict],
    count: int,
    seed: int = 0,
    floats: torch.dtype = torch.float32,
) -> Iterator[Verdict]:
    """Verdicts on up to `count` samples. If they do not match together, each gets its own."""
    calls = draw_calls(name, count, seed, floats)
    if not calls:
        return
    verdict = judge_together(calls)
    is_lacking = verdict.cause.endswith("the operator is not supported")
    if verdict.outcome == Outcome.MATCHES or len(calls) == 1 or is_lacking:
        yield verdict
        return
    verdicts = [judge_together([call]) for call in calls]
    alone_all_match = all(each.outcome == Outcome.MATCHES for each in verdicts)
    yield from [verdict] if alone_all_match else verdicts
