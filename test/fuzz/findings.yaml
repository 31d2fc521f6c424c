# Each file in findings/, and a part of the message that it must get, or "accepted".
mlir/huge-result-number: no operation has a result
mlir/unknown-dialect: is not known; lower the model to linalg
onnx/folding-a-huge-window: accepted
onnx/transposed-stride-overflows: windows at a stride of 1073741824 are past the limit
onnx/window-size-overflows: is past the limit of 281474976710656 elements
report/end-of-a-launch-overflows: expected an integer from 0 to 1152921504606846975
