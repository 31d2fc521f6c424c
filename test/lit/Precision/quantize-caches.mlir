// RUN: sn-opt %s --graph-quantize=cache-type=int8 --verify-diagnostics

// expected-warning @below {{--cache-type has no effect: the model has no buffer of floats}}
module {}
