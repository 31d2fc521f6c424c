"""Writes the .pt2 files of a language model's steps."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from openrdu import tracing
from openrdu.errors import Error, explained
from openrdu.llm import graphs
from openrdu.llm.anatomy import find_layers, probe
from openrdu.llm.cache import CACHE, Cache, Form
from openrdu.llm.layers import find_pattern


def _rotary_settings(config: Any) -> list[dict[str, Any]]:
    """The `rope_parameters` of each type of layer."""
    rope = getattr(config, "rope_parameters", None) or {}
    return [each for each in rope.values() if isinstance(each, dict)] or [rope]


def rotary_switches(config: Any) -> set[int]:
    """The lengths at which a text takes other rotary factors, so that all its keys change."""
    return {
        each["original_max_position_embeddings"] + 1
        for each in _rotary_settings(config.get_text_config())
        if each.get("rope_type") == "longrope"
    }


def most_positions(config: Any) -> int | None:
    """Fixed scaling of the rotary angles stretches the length that the model was trained on."""
    positions: int | None = getattr(config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    if any(each.get("rope_type") == "dynamic" for each in _rotary_settings(config)):
        return positions
    stretched = [
        (each.get("original_max_position_embeddings") or positions) * (each.get("factor") or 1)
        for each in _rotary_settings(config)
    ]
    return int(max(positions, *stretched))


@dataclass(frozen=True)
class Request:
    """The sizes that a model's steps are traced for. No `output_tokens` means a training step."""

    batch_size: int
    input_tokens: int
    output_tokens: int = 0
    cache_tokens: int | None = None
    other_prompts: tuple[int, ...] = ()
    """Further lengths of a prompt. Each has a graph of its own, so that none pays for padding."""
    own_lengths: bool = False
    """Each sequence reads its prompt alone, then decodes with the others from its own length."""
    draft_tokens: int = 0
    """So many proposed tokens may be taken back."""
    is_draft: bool = False
    """Whether this model proposes the tokens. If not, a further graph checks them all at once."""
    block_tokens: int = 0
    """With any, the cache lies in blocks of this length, and a table says where."""
    has_fp32_cache: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cache_length(self) -> int:
        return self.cache_tokens or self.tokens

    @staticmethod
    def of_prompts(lengths: Sequence[int], output_tokens: int, **options: Any) -> "Request":
        """A batch of prompts with these lengths."""
        longest, *others = sorted(set(lengths), reverse=True)
        own: dict[str, Any] = {"other_prompts": tuple(others), "own_lengths": len(lengths) > 1}
        return Request(len(lengths), longest, output_tokens, **own | options)

    def padded(self, shortest: int, config: Any) -> "Request":
        """The request as run by software whose programs have `shortest` tokens, or its doubles."""
        length = shortest
        while length < self.cache_length:
            length *= 2
        positions = most_positions(config.get_text_config()) or length
        length = max(min(length, positions), self.tokens)
        return replace(
            self, input_tokens=length, cache_tokens=length, other_prompts=(), own_lengths=False
        )

    def for_draft(self) -> "Request":
        return replace(self, is_draft=True)

    def prefill_graph(self, tokens: int) -> str:
        return "prefill" if tokens == self.input_tokens else f"prefill_{tokens}"

    def check(self, config: Any) -> None:
        asked = f"{self.input_tokens} input and {self.output_tokens} output tokens"
        if self.cache_tokens and self.tokens > self.cache_tokens:
            raise Error(
                f"{asked} do not fit a cache of {self.cache_tokens}; ask for fewer, or raise "
                f"--cache-tokens to {self.tokens}"
            )
        with explained("the model's 'rope_parameters' are not valid"):
            positions = most_positions(config.get_text_config())
        if positions and self.tokens > positions:
            raise Error(
                f"{asked} are more than the model's {positions} positions, which is the longest "
                "that its cache can be; ask for fewer"
            )


@contextlib.contextmanager
def _shortened(layers: nn.ModuleList, count: int) -> Iterator[None]:
    rest = layers[count:]
    del layers[count:]
    try:
        yield
    finally:
        layers.extend(rest)


@dataclass(frozen=True)
class Step:
    module: nn.Module
    example: dict[str, Tensor]


def build_steps(model: Any, request: Request) -> tuple[dict[str, Step], list[Form]]:
    """The steps by graph name, and the forms of the caches that they share."""
    anatomy = probe(model)

    def zeros(*shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.long, device=model.device)

    batch = request.batch_size
    if request.output_tokens == 0:
        example = dict.fromkeys(("input_ids", "labels"), zeros(batch, request.input_tokens))
        return {"main": Step(graphs.Training(model, anatomy), example)}, []
    if request.draft_tokens and anatomy.states:
        raise Error("a recurrent state cannot take rejected tokens back; leave out --draft")
    cache = Cache(
        anatomy,
        batch,
        request.cache_length,
        request.draft_tokens,
        request.block_tokens,
        request.has_fp32_cache,
    )
    table = next((zeros(batch, f.slots // f.block) for f in cache.forms if f.block), None)

    def step(module: nn.Module, rows: int, tokens: int, **inputs: Tensor) -> Step:
        slots = {} if table is None else {"pool_slots": zeros(rows, tokens)}
        return Step(module, {"input_ids": zeros(rows, tokens), **inputs, **slots})

    prefill, decode = graphs.Prefill(model, cache, table), graphs.Decode(model, cache, table)
    steps = {
        request.prefill_graph(tokens): step(prefill, 1, tokens, sequences=zeros(1))
        if request.own_lengths
        else step(prefill, batch, tokens)
        for tokens in (request.input_tokens, *request.other_prompts)
    }
    position = zeros(batch if request.own_lengths else 1)
    steps["decode"] = step(decode, batch, 1, position=position)
    if request.draft_tokens and not request.is_draft:
        steps["verify"] = step(decode, batch, request.draft_tokens + 1, position=position)
    return steps, cache.forms


@dataclass(frozen=True)
class Export:
    files: dict[str, Path]
    """By graph name."""
    forms: list[Form]


def _is_idle_conversion(node: fx.Node) -> bool:
    """`x.to(...)` that gives `x`. Later readers of `x` would seem to need the caller's layer."""
    if getattr(node.target, "overloadpacket", None) is not torch.ops.aten.to:
        return False
    result, source = node.meta["val"], node.all_input_nodes[0].meta["val"]
    return bool(
        result.dtype == source.dtype and result.untyped_storage() is source.untyped_storage()
    )


def _trace(steps: dict[str, Step]) -> dict[str, ExportedProgram]:
    programs = {name: tracing.export(step.module, (), step.example) for name, step in steps.items()}
    for program in programs.values():
        results = program.graph.output_node().all_input_nodes
        for node in list(program.graph.nodes):
            if _is_idle_conversion(node) and node not in results:
                node.replace_all_uses_with(node.all_input_nodes[0])
                program.graph.erase_node(node)
            # Some models make a mask of the cache's length, which our attention never reads.
            elif node.target is torch.ops.aten.ones.default and not node.users:
                program.graph.erase_node(node)
    return programs


def _save(
    programs: dict[str, ExportedProgram], folder: Path, extra_files: dict[str, str]
) -> dict[str, Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, program in programs.items():
        tracing.save(program, folder / f"{name}.pt2", extra_files)
    return {name: folder / f"{name}.pt2" for name in programs}


def export(model: Any, request: Request, folder: Path, repeat: bool, only: str = "") -> Export:
    """`repeat` traces equal layers once, for a model without weights. `only` names one graph."""

    def trace() -> tuple[dict[str, ExportedProgram], list[Form]]:
        steps, forms = build_steps(model, request)
        return _trace({only: steps[only]} if only else steps), forms

    model.requires_grad_(request.output_tokens == 0)
    with unsupported(model):
        path, layers = find_layers(model)
        types = getattr(model.config, "layer_types", None)
        if repeat and (pattern := find_pattern((f"model.{path}", CACHE), layers, types)):
            with _shortened(layers, pattern.traced), contextlib.suppress(IndexError):
                programs, forms = trace()
                if all(pattern.holds_in(program.graph) for program in programs.values()):
                    return Export(_save(programs, folder, pattern.as_extra_files()), forms)
        programs, forms = trace()
        return Export(_save(programs, folder, {}), forms)


def cache_bytes_by_tokens(model: Any, request: Request) -> list[tuple[int, int]]:
    """One sequence's cache, as (tokens, bytes): empty, as each window fills, and full."""
    anatomy = probe(model)
    windows = {site.example.reach.window for site in anatomy.sites}
    lengths = {0, request.cache_length, *(each for each in windows if each < request.cache_length)}
    return [
        (tokens, sum(each.nbytes for each in Cache(anatomy, 1, tokens).buffers()))
        for tokens in sorted(lengths)
    ]


def export_whole_text(model: Any, tokens: int, folder: Path) -> Path:
    model.requires_grad_(False)
    text = torch.zeros(1, tokens, dtype=torch.long)
    with unsupported(model):
        step = Step(graphs.WholeText(model), {"input_ids": text, "position": text[0, :1]})
        return _save(_trace({"main": step}), folder, {})["main"]


@contextlib.contextmanager
def unsupported(model: Any) -> Iterator[None]:
    """Names the model in whatever goes wrong with its code."""
    try:
        with explained("it cannot be traced"):
            yield
    except Error as error:
        raise Error(f"{type(model).__name__} is not supported: {error}") from error
