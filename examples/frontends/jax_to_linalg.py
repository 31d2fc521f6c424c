"""Lowers a JAX function to linalg on tensors, with the passes that come with jaxlib."""

from collections.abc import Callable
from typing import Any

import jax
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import stablehlo

PIPELINE = """builtin.module(
    inline,
    func.func(chlo-legalize-to-stablehlo),
    stablehlo-legalize-to-linalg)"""


def to_linalg(function: Callable[..., Any], *examples: Any) -> str:
    """The arrays in `examples`, flattened as JAX does it, become `arg0`, `arg1` and so on."""
    stablehlo.register_stablehlo_passes()
    module: Any = jax.jit(function, keep_unused=True).lower(*examples).compiler_ir()
    with module.context:
        passmanager.PassManager.parse(PIPELINE).run(module.operation)
    return str(module.operation.get_asm(enable_debug_info=True))
