"""Compiles PyTorch models for a simulated RDU, and runs them in this process.

Only the names in `__all__` are public: here, in `openrdu.data` and in `openrdu.onnx_backend`. The
other modules are internal, and may change.

Importing the package loads neither PyTorch nor the bindings; the first use of a name does.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from openrdu.errors import Error

if TYPE_CHECKING:
    from openrdu.module import CompiledModule, compile
    from openrdu.profiling import Profile, profile
    from openrdu.program import Program

__all__ = ["CompiledModule", "Error", "Profile", "Program", "compile", "profile"]

# In a checkout, the bindings lie in the build folder.
__path__ = pkgutil.extend_path(__path__, __name__)

_HOMES = {
    "CompiledModule": "module",
    "compile": "module",
    "Program": "program",
    "Profile": "profiling",
    "profile": "profiling",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
