"""Runs ONNX's own node tests on the `tiny` chip, and groups those that do not pass by cause.

Usage: bench/onnx_nodes.py [STRIDE]. With a stride, it runs one test in that many.
It fails if any answer is wrong.
"""

import collections
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from openrdu import Error, onnx_backend

OUT_OF_SCOPE = "has a type that we lack, or that NumPy archives do not hold"
TYPES = {
    getattr(onnx.TensorProto, name)
    for name in ("BOOL", "INT8", "UINT8", "INT16", "INT32", "INT64", "FLOAT16", "FLOAT", "DOUBLE")
}


def as_array(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def verdict(case: Any) -> str:
    graph = case.model.graph
    if any(each.type.tensor_type.elem_type not in TYPES for each in (*graph.input, *graph.output)):
        return OUT_OF_SCOPE
    for inputs, expected in case.data_sets:
        try:
            outputs = onnx_backend.run_model(case.model, [*map(as_array, inputs)], arch="tiny")
        except Error as error:
            return "refused: " + re.sub(r" \(in .*", "", str(error).splitlines()[-1]).strip()
        for got, want in zip(outputs, map(as_array, expected), strict=True):
            if (got.dtype, got.shape) != (want.dtype, want.shape) or not np.allclose(
                got, want, case.rtol, case.atol, equal_nan=True
            ):
                return f"wrong: {case.name}"
    return "passed"


def main() -> None:
    cases = collect_testcases()[:: int(sys.argv[1]) if sys.argv[1:] else 1]
    with ThreadPoolExecutor(2) as pool:
        counts = collections.Counter(pool.map(verdict, cases))
    for cause, count in counts.most_common():
        print(f"{count:5} {cause}")
    in_scope = len(cases) - counts[OUT_OF_SCOPE]
    print(f"{counts['passed']} pass, of {in_scope} in scope and {len(cases)} in all")
    sys.exit(any(cause.startswith("wrong") for cause in counts))


if __name__ == "__main__":
    main()
