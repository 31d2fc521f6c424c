"""Lowers a JAX function to linalg on tensors, with the passes that come with jaxlib."""

from collections.abc import Callable
from typing import Any

import jax
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

PIPELINE = """builtin.module(
    inline,
    func.func(chlo-legalize-to-stablehlo),
    stablehlo-legalize-to-linalg)"""


def _widen_unsigned_factors(op: Any) -> ir.WalkResult:
    """The lowering of products would extend them by their highest bit, as if they had a sign."""
    if op.name in ("stablehlo.dot_general", "stablehlo.convolution"):
        for index, factor in enumerate(op.operands):
            if str(factor.type.element_type).startswith("ui"):
                with ir.InsertionPoint(op), op.location:
                    wide = ir.RankedTensorType.get(factor.type.shape, op.result.type.element_type)
                    op.operands[index] = stablehlo.convert(wide, factor)
    return ir.WalkResult.ADVANCE


def _refuse_leftovers(op: Any) -> ir.WalkResult:
    if op.name.startswith(("stablehlo.", "chlo.")):
        raise ValueError(f"{op.name} has no form in linalg; it comes from {op.location}")
    return ir.WalkResult.ADVANCE


def to_linalg(function: Callable[..., Any], *examples: Any) -> str:
    """The arrays in `examples`, flattened as JAX does it, become `arg0`, `arg1` and so on."""
    stablehlo.register_stablehlo_passes()
    module: Any = jax.jit(function, keep_unused=True).lower(*examples).compiler_ir()
    with module.context:
        module.operation.walk(_widen_unsigned_factors)
        passmanager.PassManager.parse(PIPELINE).run(module.operation)
        module.operation.walk(_refuse_leftovers, ir.WalkOrder.PRE_ORDER)
    return str(module.operation.get_asm(enable_debug_info=True))
