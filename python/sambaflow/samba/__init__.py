"""Tensors, the session, optimizers and utilities, under the names that apps import."""

from sambaflow.samba import directives, functional, graph, nn, optim, sambaloader, schedules, utils
from sambaflow.samba._session import session
from sambaflow.samba.conversion import (
    from_torch_model_,
    from_torch_tensor,
    randint,
    randn,
    to_torch,
)
from sambaflow.samba.functional import addmm, triu_fill
from sambaflow.samba.sambatensor import SambaTensor

# The names of earlier releases.
from_torch = from_torch_tensor
from_torch_ = from_torch_model_

__all__ = [
    "SambaTensor",
    "addmm",
    "directives",
    "from_torch",
    "from_torch_",
    "from_torch_model_",
    "from_torch_tensor",
    "functional",
    "graph",
    "nn",
    "optim",
    "randint",
    "randn",
    "sambaloader",
    "schedules",
    "session",
    "to_torch",
    "triu_fill",
    "utils",
]
