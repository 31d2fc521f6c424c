"""Leads each traced operator back to a line of the app.

A model of PyTorch's own modules, such as an `nn.Sequential`, runs no line of the app's. Its
operators get the line that put their module into the model, or else the one that traced it.
"""

import functools
import re
import traceback
import weakref

from torch import nn
from torch.export import ExportedProgram

from openrdu.tracing import calls_in, is_library_file

_FRAME = re.compile(r'^ *File "(.*)", line \d+.*\n?(?:    .*\n?)*', re.MULTILINE)
_made_at: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()


def _apps_frame() -> str:
    for frame, line in traceback.walk_stack(None):
        if not is_library_file(file := frame.f_code.co_filename):
            return f'  File "{file}", line {line}, in {frame.f_code.co_name}\n'
    return ""


def _note_module(_parent: nn.Module, _name: str, module: nn.Module | None) -> None:
    if type(module).__module__.startswith("torch.") and module not in _made_at:
        _made_at[module] = _apps_frame()


@functools.cache
def note_modules_from_now_on() -> None:
    nn.modules.module.register_module_module_registration_hook(_note_module)


def lead_to_app(exported: ExportedProgram, model: nn.Module) -> None:
    """Drops the libraries' frames from each operator's stack trace."""
    modules = dict(model.named_modules(remove_duplicate=False))
    traced_at = _apps_frame()

    @functools.cache
    def own_frames(stack_trace: str) -> str:
        return "".join(x[0] for x in _FRAME.finditer(stack_trace) if not is_library_file(x[1]))

    for node in calls_in(exported.graph_module):
        frames = own_frames(node.meta.get("stack_trace") or "")
        if not frames and (stack := list(node.meta.get("nn_module_stack", {}).values())):
            module = modules.get(stack[-1][0])
            frames = (
                _made_at.get(module, "") if type(module).__module__.startswith("torch.") else ""
            )
        node.meta["stack_trace"] = frames or traced_at
