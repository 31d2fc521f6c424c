"""Turns lines such as `y = relu x` into a function of composites, to keep the tests readable.

The input is `x`. Each composite's module is its result's name, and its line that of the sketch.
"""

import sys
from pathlib import Path

T = "tensor<1x4xf32>"
WIDE = "tensor<2x4xf32>"
NARROW = "tensor<1x4xf16>"
BODIES = {
    "to": f"%h = graph.cast %a0 : {T} -> {NARROW}\n%r = graph.cast %h : {NARROW} -> {T}",
    "view": f"%r = graph.reshape %a0 : {T} -> {T}",
    "expand": f"%w = graph.broadcast %a0 : {T} -> {WIDE}\n"
    f"%r = graph.slice %w dim 0 start 0 step 1 : {WIDE} -> {T}",
}
COMPUTE = f"%r = graph.map %a0 : ({T}) -> {T} with (%s: f32) {{ graph.yield %s : f32 }}"

print(f"func.func @main(%v_x: {T}) {{")
for number, line in enumerate(Path(sys.argv[1]).read_text(encoding="utf-8").splitlines(), 1):
    if not line.strip() or line.startswith("//"):
        continue
    result, _, name, *inputs = line.split()
    body = f"{BODIES.get(name, COMPUTE)}\ngraph.yield %r"
    operands = ", ".join(f"%v_{each}" for each in inputs)
    arguments = ", ".join(f"%a{index}: {T}" for index in range(len(inputs)))
    print(f'%v_{result} = graph.composite "{name}" {operands}')
    print(f": ({', '.join([T] * len(inputs))}) -> {T} with ({arguments}) {{")
    print("graph.yield %a0" if name == "contiguous" else body, f": {T}")
    print(f'}} loc(fused<#graph.operator<{number}, "{name}", "{result}">>["model.py":{number}:0])')
print("return\n}")
