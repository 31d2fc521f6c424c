// RUN: not sn-opt %s --graph-expand-primitives=max-inputs=2 2>&1 | FileCheck %s

// CHECK: error: a map must be allowed 3 inputs, a result and an operation
