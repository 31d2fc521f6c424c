"""Instructions to the compiler from within a model.

They reach it as a last part of each operator's module path, such as `mlp.@disable_graphamp`.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

from torch import fx, nn
from torch.export import ExportedProgram

from sambaflow.samba._ignored import note_ignored

_FUSION = "@op_fusion"
_EXEMPTION = "@disable_graphamp"
_MODULE_MARK = "_op_fusion_name"


class _Groups:
    """Numbers the groups of one trace."""

    def __init__(self) -> None:
        self.serial = itertools.count()
        self.last = ""


_groups: list[_Groups] = []


@contextlib.contextmanager
def _fused(name: str, reuse_last_id: bool) -> Iterator[None]:
    if not _groups:
        yield
        return
    groups = _groups[-1]
    if not (reuse_last_id and groups.last):
        groups.last = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)}/{next(groups.serial)}"
    with fx.traceback.annotate({_FUSION: groups.last}):
        yield


def op_fusion(
    module: nn.Module | str | None = None,
    func_name: str | None = None,
    *,
    reuse_last_id: bool = False,
    heuristic: object = None,
    heuristic_params: object = None,
    plugins: object = None,
    user_annotated: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """Declares a group for `-o1`, which outranks every rule and is reported under `func_name`.

    Given a module, each call of it is a group. Otherwise use the result as a context.
    `reuse_last_id` continues the previous group.
    """
    note_ignored(heuristic=heuristic, heuristic_params=heuristic_params, plugins=plugins)
    note_ignored(user_annotated=not user_annotated)
    name = func_name or (module if isinstance(module, str) else "op_fusion")
    if isinstance(module, nn.Module):
        vars(module)[_MODULE_MARK] = name
        return contextlib.nullcontext()
    return _fused(name, reuse_last_id)


def disable_graphamp() -> contextlib.AbstractContextManager[None]:
    """Within this context, operators keep the model's own types under every preset."""
    return fx.traceback.annotate({_EXEMPTION: True}) if _groups else contextlib.nullcontext()


@contextlib.contextmanager
def recording(model: nn.Module) -> Iterator[None]:
    """Makes the directives count while the model is traced."""
    opened: list[contextlib.ExitStack] = []

    def enter(module: nn.Module, _inputs: Any) -> None:
        opened.append(contextlib.ExitStack())
        opened[-1].enter_context(_fused(vars(module)[_MODULE_MARK], reuse_last_id=False))

    def leave(*_call: Any) -> None:
        opened.pop().close()

    with fx.traceback.preserve_node_meta(), contextlib.ExitStack() as hooks:
        _groups.append(_Groups())
        hooks.callback(_groups.pop)
        for module in model.modules():
            if _MODULE_MARK in vars(module):
                hooks.enter_context(module.register_forward_pre_hook(enter))
                hooks.enter_context(module.register_forward_hook(leave, always_call=True))
        yield


def apply(exported: ExportedProgram) -> list[str]:
    """Writes the directives into the module paths. Returns the compiler's flags for them."""
    words = []
    graphs = [part.graph for part in exported.graph_module.modules() if hasattr(part, "graph")]
    for node in (node for graph in graphs for node in graph.nodes if node.op == "call_function"):
        marks = node.meta.get("custom", {})
        parts = [_EXEMPTION] if _EXEMPTION in marks else []
        if parts and hasattr(node.target, "_schema"):
            words = [f"--precision-override=*{_EXEMPTION}=model"]
        if _FUSION in marks:
            parts.append(f"{_FUSION}/{marks[_FUSION]}")
        if parts:
            stack = node.meta.get("nn_module_stack", {})
            path, kind = list(stack.values())[-1] if stack else ("", "")
            marked = ".".join(filter(None, [path, *parts]))
            node.meta["nn_module_stack"] = {**stack, "directives": (marked, kind)}
    return words
