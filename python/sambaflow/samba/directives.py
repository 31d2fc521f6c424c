"""Instructions to the compiler from within a model.

They reach it as the last parts of each operator's module path, such as `mlp.@disable_graphamp`.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from torch import fx, nn
from torch.export import ExportedProgram

from openrdu import Error
from openrdu.errors import hint
from openrdu.tracing import calls_in
from sambaflow.logging import samba_logger
from sambaflow.samba._ignored import note_ignored

_LABEL = "@label"
_EXEMPTION = "@disable_graphamp"
_PATTERN = "@pattern"
_FUSION = "@op_fusion"
_MODULE_MARK = "_op_fusion_group"
# The vendor's plugins each map one kind of group by hand, under a name such as `kEmbedding`.
_PLUGIN_HEURISTIC = re.compile(r"k[A-Z]\w*")
_SDPA_KEYS = ("sdp_mixed_p", "sdp_block_size", "sdp_sliding_window_size")


class _Numbering:
    """Of the groups and patterns of one trace."""

    def __init__(self) -> None:
        self.serial = itertools.count()
        self.last_group = ""
        self.is_in_pattern = False


_traces: list[_Numbering] = []
open_directives: dict[str, Any] = {}
"""Those of `add_directives` whose context the model is in."""


def _plain(name: object) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(name))


def _marked(kind: str, value: object = True) -> contextlib.AbstractContextManager[None]:
    return fx.traceback.annotate({kind: value}) if _traces else contextlib.nullcontext()


@contextlib.contextmanager
def _fused(name: str, heuristic: str = "", reuse_last_id: bool = False) -> Iterator[None]:
    numbering = _traces[-1] if _traces else _Numbering()
    if not (reuse_last_id and numbering.last_group):
        fields = _plain(name), str(next(numbering.serial)), heuristic
        numbering.last_group = "/".join(filter(None, fields))
    with _marked(_FUSION, numbering.last_group):
        yield


def _heuristic_text(heuristic: object, parameters: Mapping[str, Any] | None) -> str:
    """As a rule file would have it."""
    name = heuristic.get("mapping") if isinstance(heuristic, Mapping) else heuristic
    if not name:
        note_ignored(heuristic_params=parameters)
        return ""
    if _PLUGIN_HEURISTIC.fullmatch(str(name)):
        samba_logger.warning(
            "the vendor's plugins cannot be loaded, so the compiler searches for the mapping of "
            "each group that names one of their heuristics",
            log_limit=1,
        )
        return "SEARCH"
    entries = {"name": name, **(parameters or {})}.items()
    return "{" + ", ".join(f"{_plain(key)}: {_plain(value)}" for key, value in entries) + "}"


def op_fusion(
    module: nn.Module | str | None = None,
    func_name: str | None = None,
    *,
    reuse_last_id: bool = False,
    heuristic: str | Mapping[str, str] | None = None,
    heuristic_params: Mapping[str, Any] | None = None,
    plugins: object = None,
    user_annotated: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """Declares a fusion group for `-o1`. It outranks every rule, and reports call it `func_name`.

    Given a module, each call of that module is a group. Otherwise use the result in a `with` block.
    `reuse_last_id` continues the previous group. `heuristic` and `heuristic_params` mean what they
    do in a rule file, and the name of a vendor's plugin stands for `SEARCH`. With
    `user_annotated=False` there is no group, and the rules decide.
    """
    if not user_annotated:
        return contextlib.nullcontext()
    name = func_name or (module if isinstance(module, str) else "op_fusion")
    text = _heuristic_text(heuristic, heuristic_params)
    note_ignored(plugins=plugins and text != "SEARCH")
    if isinstance(module, nn.Module):
        vars(module)[_MODULE_MARK] = name, text
        return contextlib.nullcontext()
    return _fused(name, text, reuse_last_id)


def opfusion_id(label: str) -> contextlib.AbstractContextManager[None]:
    """Within this context, operators count as part of a submodule that is named `label`.

    Reports show the label, and rules, decisions and precision overrides can name it. An operator
    that is already in a module of that name keeps its path.
    """
    return add_directives({"opfusion_id": label})


@contextlib.contextmanager
def add_directives(directives: Mapping[str, Any] | None) -> Iterator[None]:
    """Behind `session._add_directives`: `opfusion_id`, or the `func_name` of a group."""
    given, outer = dict(directives or {}), dict(open_directives)
    unknown = given.keys() - {"opfusion_id", "id", "func_name", "user_annotated"}
    note_ignored(**{f"the directive {key}": True for key in unknown})
    with contextlib.ExitStack() as contexts:
        if "opfusion_id" in given:
            contexts.enter_context(_marked(_LABEL, _plain(given["opfusion_id"])))
        if "func_name" in given and given.get("user_annotated", True):
            contexts.enter_context(_fused(given["func_name"]))
        open_directives.update(given)
        try:
            yield
        finally:
            open_directives.clear()
            open_directives.update(outer)


def sdpa_directives(directives: Mapping[str, Any]) -> contextlib.AbstractContextManager[None]:
    """Applies the directives to each `scaled_dot_product_attention` within this context.

    With `sdp_mixed_p`, no preset narrows the attention, so an FP32 mask and the softmax stay in
    FP32. `sdp_block_size` and `sdp_sliding_window_size` have no effect: the compiler chooses the
    blocks of keys itself, and takes a window only from the mask.
    """
    for key in directives.keys() - _SDPA_KEYS:
        raise Error(f"sdpa_directives has no key {key!r}{hint(key, _SDPA_KEYS)}")
    window = directives.get("sdp_sliding_window_size") or ()
    note_ignored(
        sdp_block_size=directives.get("sdp_block_size"),
        sdp_sliding_window_size=any(size is not None and size >= 0 for size in window),
    )
    return disable_graphamp() if directives.get("sdp_mixed_p") else contextlib.nullcontext()


def disable_graphamp() -> contextlib.AbstractContextManager[None]:
    """Within this context, operators keep the model's own types under every preset."""
    return _marked(_EXEMPTION)


@contextlib.contextmanager
def as_one_operator(op_type: str) -> Iterator[None]:
    """Fusion takes the operators within for one of that type."""
    numbering = _traces[-1] if _traces else _Numbering()
    if numbering.is_in_pattern:
        yield
        return
    numbering.is_in_pattern = True
    try:
        with _marked(_PATTERN, f"{op_type}/{next(numbering.serial)}"):
            yield
    finally:
        numbering.is_in_pattern = False


@contextlib.contextmanager
def recording(model: nn.Module) -> Iterator[None]:
    """Makes the directives count while the model is traced."""
    opened: list[contextlib.ExitStack] = []

    def enter(module: nn.Module, _inputs: Any) -> None:
        opened.append(contextlib.ExitStack())
        opened[-1].enter_context(_fused(*vars(module)[_MODULE_MARK]))

    def leave(*_call: Any) -> None:
        opened.pop().close()

    with fx.traceback.preserve_node_meta(), contextlib.ExitStack() as hooks:
        _traces.append(_Numbering())
        hooks.callback(_traces.pop)
        for module in model.modules():
            if _MODULE_MARK in vars(module):
                hooks.enter_context(module.register_forward_pre_hook(enter))
                hooks.enter_context(module.register_forward_hook(leave, always_call=True))
        yield


def apply(exported: ExportedProgram) -> list[str]:
    """Writes the directives into the module paths. Returns the compiler's flags for them."""
    words = []
    for node in calls_in(exported.graph_module):
        marks = node.meta.get("custom", {})
        stack = {**node.meta.get("nn_module_stack", {})}
        stack.pop("directives", None)
        path, kind = list(stack.values())[-1] if stack else ("", "")
        parts = [marks[_LABEL]] if _LABEL in marks and marks[_LABEL] not in path.split(".") else []
        if _EXEMPTION in marks:
            parts.append(_EXEMPTION)
            if hasattr(node.target, "_schema"):
                words = [f"--precision-override=*{_EXEMPTION}=model"]
        parts += (f"{each}/{marks[each]}" for each in (_PATTERN, _FUSION) if each in marks)
        if parts:
            marked = ".".join(filter(None, [path, *parts]))
            node.meta["nn_module_stack"] = stack | {"directives": (marked, kind)}
    return words
