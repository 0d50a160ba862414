// Reads the codes, scales and zero points of a quantised node.
#pragma once

#include "operators/interchange/onnx/import/node.h"
#include "operators/quantized/quantize.h"

namespace oarlock::onnx::importing {

// As float32. It is a constant if the file fixes it, so that it is not taken for a parameter.
Value ScaleInput(Node& node, int index);
// One that is left out is 0.
Value ZeroInput(Node& node, int index, DType dtype);
Quantized QuantizedInput(Node& node, int codes, int scale, int zero);
// The input at `first`, whose scale and zero point follow it.
inline Quantized QuantizedInput(Node& node, int first) {
  return QuantizedInput(node, first, first + 1, first + 2);
}

// As Dequantize. A matrix of the file's whose codes have 4 bits or less, or lie in blocks, is
// packed for DequantizeBlocks.
Value DequantizeWeights(Node& node, const Quantized& x, int64_t block, int bits);

// a @ b in float32, where `a` is first quantised by its own range.
Value DynamicMatMul(Value a, const Quantized& b);

}  // namespace oarlock::onnx::importing
