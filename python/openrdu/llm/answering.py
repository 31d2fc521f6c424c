"""Chooses how `generate` runs a model, runs it, and puts the predicted times beside the tokens."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from openrdu.compiler import compile_file
from openrdu.errors import Error
from openrdu.llm import checking, exporting, graphs, speculating
from openrdu.llm.deployment import Deployment
from openrdu.llm.exporting import Request
from openrdu.llm.spending import Spent
from openrdu.llm.stepping import Cached, Predictor, Text
from openrdu.program import Program

Generate = Callable[[Predictor, Sequence[Text]], list[list[int]]]
Result = dict[str, Any]


class Method(NamedTuple):
    """How prompts are answered: as one batch if `request.own_lengths`, and otherwise in turn."""

    request: Request
    has_cache: bool = True


def choose_method(model: Any, request: Request, prompts: Sequence[Text]) -> Method:
    """The fastest method that gives the logits of this FP32 model. `request` is for a batch."""
    ends = range(min(map(len, prompts)) + 1, request.tokens)
    switches = [each for each in exporting.rotary_switches(model.config) if each in ends]
    others = {*request.other_prompts, *switches} - {request.input_tokens}
    alone = dataclasses.replace(
        request, batch_size=1, own_lengths=False, other_prompts=tuple(sorted(others))
    )
    if request.draft_tokens and switches:
        raise Error(f"all keys change at {switches[0]} tokens; leave out --draft, or stop before")
    if request.own_lengths and not switches and not request.draft_tokens:
        try:
            checking.check_steps(model, request, prompts)
        except Error:
            warnings.warn(
                f"{type(model).__name__} cannot decode prompts of their own lengths as a batch, so "
                "they are answered in turn",
                stacklevel=2,
            )
        else:
            return Method(request)
    distinct = {len(prompt): prompt for prompt in prompts}.values()
    try:
        for prompt in distinct:
            checking.check_steps(model, alone, [prompt])
    except Error as error:
        if request.draft_tokens:
            raise
        for prompt in distinct:
            checking.check_whole_text(model, alone, prompt)
        warnings.warn(
            f"each token reads the whole text again, and no time is predicted; on a cache, {error}",
            stacklevel=2,
        )
        return Method(alone, has_cache=False)
    return Method(alone)


def deploy(model: Any, request: Request, flags: Mapping[str, object], folder: Path) -> Deployment:
    export = exporting.export(model, request, folder, repeat=False)
    return Deployment(export, request, flags, timing_only=False)


def answer_as_batch(
    deployed: Deployment, generate: Generate, prompts: Sequence[Text]
) -> Iterator[Result]:
    """The prompts are read in turn, and then each step gives every answer a token."""
    answers = generate(Cached(deployed), prompts)
    plan = deployed.predict(max(map(len, answers)), list(map(len, prompts)))
    prefills = plan.pop("prompt_seconds")
    starts = itertools.accumulate(prefills, initial=0.0)
    for prompt, tokens, prefill, start in zip(prompts, answers, prefills, starts, strict=False):
        decoding = (len(tokens) - 1) * plan["seconds_per_output_token"]
        yield plan | {
            "input_tokens": len(prompt),
            "output_tokens": len(tokens),
            "time_to_first_token_seconds": prefill,
            "seconds": sum(prefills) - start + decoding if decoding else prefill,
            "start_seconds": start,
            "token_ids": tokens,
        }


def answer_in_turn(
    deployed: Deployment,
    draft: Deployment | None,
    generate: Generate,
    prompts: Sequence[Text],
    switches: set[int],
) -> Iterator[Result]:
    start = 0.0
    for prompt in prompts:
        deployed.forget_prompts()
        speculator = draft and speculating.Speculator(deployed, draft)
        (tokens,) = generate(speculator or Cached(deployed, switches), [prompt])
        plan = deployed.predict(len(tokens), [len(prompt)])
        if draft and speculator:
            plan = speculator.measured(plan)
            draft.forget_prompts()
        for length in switches & {*range(len(prompt) + 1, len(prompt) + len(tokens))}:
            again = Spent.of(deployed.report(deployed.request.prefill_graph(length)))
            replaced = Spent.of(deployed.report("decode", [length - 1]))
            plan |= (Spent.of(plan) + again + -1 * replaced).as_totals()
        yield plan | {"start_seconds": start, "token_ids": tokens}
        start += plan["seconds"]


def answer_without_cache(
    model: Any,
    request: Request,
    flags: Mapping[str, object],
    folder: Path,
    generate: Generate,
    prompts: Sequence[Text],
) -> Iterator[Result]:
    """The program does far more than the model needs, so its time would mislead."""
    program = Program(
        compile_file(exporting.export_whole_text(model, request.tokens, folder), flags)
    )

    def predict(texts: Sequence[Text]) -> Sequence[Tensor]:
        return program.call(graphs.WholeText.inputs(texts[0], request.tokens))[0].unbind()

    for prompt in prompts:
        yield {"token_ids": generate(predict, [prompt])[0]}
