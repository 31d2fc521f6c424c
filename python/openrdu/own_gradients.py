"""Traces the gradients that a model computes itself, in `autograd.Function`s and in hooks.

`torch.export` records only forward passes. But autograd builds its graph during that trace as in
any call, so once the model has returned, its nodes and hooks are called here on stand-ins for their
gradients. What they compute joins the trace, between the markers that lib/Autodiff/OwnGradients.h
describes, and the compiler moves it to the backward pass.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn
from unittest import mock

import torch
from torch import Tensor, fx, nn
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import Node
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointFunction
from torch.utils.hooks import BackwardHook

from openrdu.errors import Error, explained

_markers = torch.library.Library("openrdu", "FRAGMENT")
for _schema in (
    "pin(Tensor self, Tensor[]? after=None)",
    "gradient_of(Tensor self, int site)",
    "give_gradient(Tensor self, Tensor term, int site)",
):
    _name = _markers.define(f"{_schema} -> Tensor")
    _markers.impl(_name, lambda like, *_, **__: torch.empty_like(like), "Meta")
    _markers.impl(_name, torch.library.fallthrough_kernel, "Autograd")
_pin = torch.ops.openrdu.pin.default
_gradient_of = fx.node.has_side_effect(torch.ops.openrdu.gradient_of.default)
_give_gradient = fx.node.has_side_effect(torch.ops.openrdu.give_gradient.default)

_CHECKPOINT = "openrdu_checkpoint"

Hook = Callable[..., Any]


def _title(hook: Hook) -> str:
    code = getattr(hook, "__code__", None)
    place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
    return f"{place}the hook {getattr(hook, '__name__', type(hook).__name__)}"


def _versions_of(tree: object) -> list[int]:
    return [leaf._version for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def _call_hook(hook: Hook, *arguments: Any) -> Any:
    """Refuses a hook that neither returns nor changes a gradient, and so acts only in Python."""
    versions = _versions_of(arguments)
    with explained(f"{_title(hook)} cannot be traced"):
        result = hook(*arguments)
    if result is None and versions == _versions_of(arguments):
        raise Error(
            f"{_title(hook)} returns no gradient, and Python does not run during a step on an RDU; "
            "return the gradient, or remove the hook and read a parameter's sn_grad after the step"
        )
    return result


def _hooks_of(register: Callable[[Hook], Any]) -> list[Hook]:
    """An autograd node's hooks, which only the handle of a newly registered hook shows."""
    with register(lambda *_: None) as handle:
        return [hook for key, hook in handle.hooks_dict_ref().items() if key != handle.id]


def _nodes_behind(tensors: Sequence[Tensor]) -> set[Node]:
    nodes: set[Node] = set()
    pending = [tensor.grad_fn for tensor in tensors]
    while pending:
        if (node := pending.pop()) is not None and node not in nodes:
            nodes.add(node)
            pending += (following for following, _ in node.next_functions)
    return nodes


@dataclass
class _Site:
    """Code that turns the gradients of `sources` into terms of those of `receivers`."""

    sources: Sequence[Tensor | None]
    receivers: Sequence[Tensor | None]
    code: Callable[..., Sequence[Tensor | None]]


@dataclass
class _Call:
    """One application of a function. Operands and results are pinned, where they are floats."""

    context: Any
    operands: list[Tensor | None] = field(default_factory=list)
    results: list[Tensor | None] = field(default_factory=list)
    returned: Sequence[Any] = ()
    saved: tuple[Tensor | None, ...] = ()
    saved_versions: Sequence[int] = ()

    def save(self, *tensors: Tensor | None) -> None:
        """Autograd gives a saved result back as a new tensor, which the exporter does not know."""
        self.saved = tensors
        self.saved_versions = _versions_of(tensors)

    def site(self) -> _Site:
        sources = [
            pinned if pinned is not None and result.requires_grad else None
            for pinned, result in zip(self.results, self.returned, strict=True)
        ]
        return _Site(sources, self.operands, self._backward)

    def _backward(self, *gradients: Tensor | None) -> Sequence[Tensor | None]:
        """Does for one node what autograd's engine does."""
        node, title = self.context, f"{self.context._forward_cls.__name__}.backward"
        given = tuple(
            torch.zeros_like(result) if each is None and isinstance(result, Tensor) else each
            for each, result in zip(gradients, self.returned, strict=True)
        )
        for hook in _hooks_of(node.register_prehook):
            given = hook(given) or given
        if _versions_of(self.saved) != list(self.saved_versions):
            raise Error(f"a tensor that {title} needs was changed in place; change a clone of it")
        with (
            explained(f"{title} cannot be traced"),
            mock.patch.object(type(node), "saved_tensors", self.saved),
        ):
            returned = node.apply(*given)
        terms: tuple[Tensor | None, ...] = returned if isinstance(returned, tuple) else (returned,)
        if len(terms) < len(self.operands) or any(
            term is not None for term in terms[len(self.operands) :]
        ):
            raise Error(f"{title} gives {len(terms)} gradients for {len(self.operands)} arguments")
        terms = tuple(
            None if operand is None else term
            for operand, term in zip(self.operands, terms, strict=False)
        )
        for hook in _hooks_of(node.register_hook):
            terms = hook(terms, given) or terms
        return terms


def _refuse_nested_autograd(*_arguments: object, **_options: object) -> NoReturn:
    raise Error(
        "a custom backward or a hook runs autograd itself, which cannot be traced; write the "
        "gradient out, or use torch.utils.checkpoint in place of the function"
    )


def _pin_float(value: object) -> Tensor | None:
    is_float = isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())
    return _pin(value) if is_float else None


class _Recorder:
    def __init__(self) -> None:
        self.has_finished = False
        self._calls: list[_Call] = []
        self._hooked: dict[int, tuple[Tensor, Mapping[int, Hook]]] = {}
        """By a hook's key, its tensor, and the hooks that the tensor still has."""
        self._patches = contextlib.ExitStack()
        self._checkpoints = itertools.count()
        self._depth = 0
        self._thread = threading.current_thread()
        self._real_parameters: dict[str, nn.Parameter] = {}

    @contextlib.contextmanager
    def watching(self, model: nn.Module) -> Iterator[None]:
        self._real_parameters = dict(model.named_parameters())
        with (
            model.register_forward_pre_hook(self._begin, prepend=True),
            model.register_forward_hook(self._end),
            self._patches,
        ):
            yield

    def _patch(self, owner: object, name: str, ours: Callable[..., Any]) -> None:
        """This thread calls `ours(original, ...)` for the attribute. Others get the original."""
        theirs = getattr(owner, name)

        def choose(*arguments: Any, **options: Any) -> Any:
            if threading.current_thread() is self._thread:
                return ours(theirs, *arguments, **options)
            return theirs(*arguments, **options)

        self._patches.enter_context(mock.patch.object(owner, name, choose))

    def _begin(self, model: nn.Module, _inputs: object) -> None:
        self._depth += 1
        if self._depth > 1:
            return
        # The exporter has put stand-ins in the parameters' places, and those have no hooks.
        for name, parameter in self._real_parameters.items():
            if parameter.requires_grad and (hooks := parameter._backward_hooks):
                self._hooked |= dict.fromkeys(hooks, (_pin(model.get_parameter(name)), hooks))
        self._patch(Tensor, "register_hook", self._register_hook)
        self._patch(BackwardHook, "__init__", self._check_module_hooks)
        # `apply` is built in, and models keep it bound, but each call begins by making its node.
        self._patch(BackwardCFunction, "__init__", self._intercept_forward)
        self._patch(CheckpointFunction, "apply", self._run_checkpointed)
        self._patch(torch.utils.checkpoint, "_checkpoint_hook", lambda *_: self._checkpoint())

    @contextlib.contextmanager
    def _checkpoint(self) -> Iterator[None]:
        """Marks the operators that the compiler is to compute again. The outermost mark counts."""
        outer = fx.traceback.get_current_meta().get("custom", {}).get(_CHECKPOINT)
        with fx.traceback.annotate({_CHECKPOINT: outer or f"checkpoint {next(self._checkpoints)}"}):
            yield

    def _run_checkpointed(self, _apply: Hook, run: Hook, _keeps_rng: bool, *arguments: Any) -> Any:
        with self._checkpoint():
            return run(*arguments)

    def _register_hook(self, register: Hook, tensor: Tensor, hook: Hook) -> Any:
        handle = register(tensor, hook)
        hooks = handle.hooks_dict_ref()
        # PyTorch's modes bring one call here twice.
        if handle.id not in self._hooked:
            self._hooked[handle.id] = _pin(tensor), hooks
        return handle

    @staticmethod
    def _check_module_hooks(initialize: Hook, own: object, module: object, *lists: Any) -> None:
        checked = ([functools.partial(_call_hook, hook) for hook in each] for each in lists)
        initialize(own, module, *checked)

    def _intercept_forward(self, _initialize: Hook, context: Any) -> None:
        # Nested functions run without gradients, as autograd has it.
        if not torch.is_grad_enabled():
            return
        call, function = _Call(context), context._forward_cls
        context.save_for_backward = call.save
        theirs = function.forward

        def run_forward(*arguments: Any, **options: Any) -> Any:
            once.close()
            operands = arguments[1:] if arguments and arguments[0] is context else arguments
            self._calls.append(call)
            return self._run_forward(call, operands, lambda: theirs(*arguments, **options))

        once = self._patches.enter_context(contextlib.ExitStack())
        once.enter_context(mock.patch.object(function, "forward", run_forward))

    @staticmethod
    def _run_forward(call: _Call, operands: Sequence[Any], forward: Callable[[], Any]) -> Any:
        call.operands = [
            _pin(each) if isinstance(each, Tensor) and each.requires_grad else None
            for each in operands
        ]
        after = [each for each in call.operands if each is not None]
        versions = {each: each._version for each in operands if isinstance(each, Tensor)}

        def set_apart(result: Any) -> Any:
            """A result may be an operand, whose other readers have gradients of their own."""
            if not isinstance(result, Tensor) or result in set(
                call.context.non_differentiable or ()
            ):
                return result
            is_dirty = versions.get(result, result._version) != result._version
            return result if is_dirty or not after else _pin(result, after)

        # Autograd has turned gradients off already, but where the exporter does not see it.
        torch._C._set_grad_enabled(False)
        returned = forward()
        # What counts is the saved tensors' state at the end of the function.
        call.save(*call.saved)
        call.returned = tuple(
            map(set_apart, returned if isinstance(returned, tuple) else [returned])
        )
        torch._C._set_grad_enabled(True)
        call.results = list(map(_pin_float, call.returned))
        with torch._C.DisableTorchFunction():
            torch._C._set_grad_enabled(False)
        return call.returned if isinstance(returned, tuple) else call.returned[0]

    def _end(self, model: nn.Module, _inputs: object, outputs: object) -> None:
        self._depth -= 1
        if self._depth > 0:
            return
        self._patches.close()
        nodes = _nodes_behind([x for x in pytree.tree_leaves(outputs) if isinstance(x, Tensor)])
        calls = [call for call in reversed(self._calls) if call.context in nodes]
        for node in nodes - {call.context for call in calls}:
            self._check_built_in(node)
        # Of the sites on one tensor, the compiler serves the earlier first.
        sites = [
            self._hook_site(pinned, hooks[key])
            for key, (pinned, hooks) in self._hooked.items()
            if key in hooks
        ]
        if sites := sites + [call.site() for call in calls]:
            for name in ("backward", "grad"):
                self._patch(torch.autograd, name, _refuse_nested_autograd)
            before = [each.grad for each in model.parameters()]
            self._trace(sites)
            self._patches.close()
            if any(x.grad is not old for x, old in zip(model.parameters(), before, strict=True)):
                raise Error(
                    "a custom backward sets a parameter's .grad; return the gradient instead"
                )
        self.has_finished = True

    @staticmethod
    def _check_built_in(node: Node) -> None:
        if isinstance(node, BackwardCFunction):
            raise Error(
                f"{node.name()} cannot be traced; apply its torch.autograd.Function in the "
                "model's forward, and in the thread that calls it"
            )
        for hook in _hooks_of(node.register_hook) + _hooks_of(node.register_prehook):
            raise Error(
                f"{_title(hook)} is on autograd's node {node.name()}, which an RDU does not have; "
                "use Tensor.register_hook or Module.register_full_backward_hook"
            )

    @staticmethod
    def _hook_site(pinned: Tensor, hook: Hook) -> _Site:
        def code(gradient: Tensor) -> list[Tensor]:
            result = _call_hook(hook, gradient)
            return [gradient if result is None else result]

        return _Site([pinned], [pinned], code)

    @staticmethod
    def _trace(sites: Sequence[_Site]) -> None:
        gradients = [
            [None if each is None else _gradient_of(each, number) for each in site.sources]
            for number, site in enumerate(sites)
        ]
        with torch.no_grad():
            terms = [site.code(*given) for site, given in zip(sites, gradients, strict=True)]
        for number, site in enumerate(sites):
            for receiver, term in zip(site.receivers, terms[number], strict=True):
                if receiver is not None and term is not None:
                    with explained(
                        "a custom backward or a hook gives a gradient that does not fit"
                    ):
                        fits = term.shape == receiver.shape
                        _give_gradient(
                            receiver, term if fits else term.sum_to_size(receiver.shape), number
                        )


@contextlib.contextmanager
def recording(model: nn.Module) -> Iterator[None]:
    """While `model` is exported, adds its own gradient code to the trace."""
    for name, parameter in model.named_parameters():
        if parameter._post_accumulate_grad_hooks:
            raise Error(
                f"{name} has a hook from register_post_accumulate_grad_hook, which cannot run on "
                "an RDU; use register_hook, and return the gradient"
            )
    recorder = _Recorder()
    # Without `preserve_node_meta`, the exporter drops the marks of checkpoints.
    with torch.enable_grad(), fx.traceback.preserve_node_meta(), recorder.watching(model):
        yield
    # The exporter interprets a graph module, and calls none of its hooks.
    if not recorder.has_finished and any(each._backward_hooks for each in model.parameters()):
        raise Error("the hooks on the parameters cannot be traced; wrap the model in an nn.Module")
