#include "operators/interchange/onnx/import/quantized/operands.h"

#include <algorithm>

#include "operators/quantized/blocks.h"
#include "operators/quantized/layers.h"

namespace oarlock::onnx::importing {

Value ScaleInput(Node& node, int index) {
  return Cast(node.Folded(node.Input(index)), DType::kFloat32);
}

Value ZeroInput(Node& node, int index, DType dtype) {
  const Value zero = node.Optional(index);
  return zero ? zero : ZeroCode(node.Input(), dtype);
}

Quantized QuantizedInput(Node& node, int codes, int scale, int zero) {
  return {node.Input(codes), ScaleInput(node, scale),
          ZeroInput(node, zero, node.Input(codes).dtype())};
}

Value DequantizeWeights(Node& node, const Quantized& x, int64_t block, int bits) {
  const Value plain = Dequantize(x, block);  // It checks the shapes.
  if (x.codes.rank() != 2 || (bits > 4 && block == 0) || !IsByteCode(x.codes.dtype())) return plain;
  CodeMatrix matrix = {.codes = node.Known(x.codes),
                       .scale = node.Known(x.scale),
                       .zero = node.Known(x.zero),
                       .row_axis = 1,
                       .block = block,
                       .bits = std::max(bits, 4)};
  if (!matrix.codes || !matrix.scale || !matrix.zero || matrix.codes.size() == 0) return plain;
  if (matrix.scale.size() > 1 || matrix.zero.size() > 1) {
    const int axis = NormalizeAxis(x.axis, 2);
    matrix.row_axis = block > 0 ? 1 - axis : axis;
  }
  const Value rows = InBlocks(node.program(), matrix);
  return matrix.row_axis == 0 ? rows : Transpose(rows, {1, 0});
}

Value DynamicMatMul(Value a, const Quantized& b) {
  return Dequantize(QuantizedMatMul(DynamicQuantize(a), b));
}

}  // namespace oarlock::onnx::importing
