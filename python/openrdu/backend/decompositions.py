"""PyTorch's own definitions of the operators that the compiler's catalogue lacks."""

import functools
import re
import subprocess
from collections.abc import Callable
from typing import Any

from torch._decomp import decomposition_table
from torch._ops import OpOverload

from openrdu.installation import program_path


@functools.cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    """Most are the gradient operators of PyTorch's backward formulas."""
    listing = subprocess.check_output([program_path("sn-compile"), "--list-operators"], text=True)
    known = set(re.findall(r"^PyTorch +([\w.]+)\(", listing, re.MULTILINE))
    return {
        op: definition
        for op, definition in decomposition_table.items()
        if isinstance(op, OpOverload)
        and op.namespace == "aten"
        and not op._schema.is_mutable
        and known.isdisjoint({op.__name__, op.overloadpacket.__name__})
    }
