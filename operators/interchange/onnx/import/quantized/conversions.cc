// Quantising and dequantising.
#include "operators/interchange/onnx/element_type.h"
#include "operators/interchange/onnx/import/code_types.h"
#include "operators/interchange/onnx/import/quantized/operands.h"
#include "operators/interchange/onnx/import/tensors.h"

namespace oarlock::onnx::importing {
namespace {

// Codes of under 8 bits saturate once more. Those of uint16 are found as int16, and shifted.
Value QuantizeTo(const CodeType& type, Value x, Value scale, Value zero, int64_t axis,
                 int64_t block) {
  if (type.bits < 8)
    return Clip(Quantize(x, scale, zero, axis, block), type.Lowest(), type.Highest());
  constexpr int64_t kShift = 1 << 15;
  const Value shifted = Quantize(x, scale, Cast(zero - kShift, DType::kInt16), axis, block);
  return Cast(shifted, type.dtype) + kShift;
}

const Translated kQuantize("QuantizeLinear com.microsoft.QuantizeLinear", [](Node& node) {
  node.Ignore("saturate");   // It is for floats of 8 bits.
  node.Ignore("precision");  // Arithmetic on narrower floats keeps the precision of float32.
  int64_t element_type = node.Int("output_dtype", 0);
  if (const Value given = node.Optional(2)) {
    const int64_t own = node.CodeType(2) != 0 ? node.CodeType(2) : ElementType(given.dtype());
    RequireType(element_type == 0 || element_type == own, "its output_dtype is ",
                ElementName(element_type), ", but its zero point is ", ElementName(own));
    element_type = own;
  }
  if (element_type == 0) element_type = ElementType(DType::kUInt8);
  node.SetOutputType(element_type);

  const std::optional<CodeType> type = FindCodeType(element_type);
  const Value x = Cast(node.Input(), DType::kFloat32);
  const Value scale = ScaleInput(node, 1);
  const Value zero = ZeroInput(node, 2, HoldingDType(element_type));
  const int64_t axis = node.Int("axis", 1);
  const int64_t block = node.Int("block_size", 0);
  return type ? QuantizeTo(*type, x, scale, zero, axis, block)
              : Quantize(x, scale, zero, axis, block);
});

const Translated kDequantize("DequantizeLinear com.microsoft.DequantizeLinear", [](Node& node) {
  RequireType(!node.Optional(2) || node.CodeType(2) == node.CodeType(0),
              "its zero point must have the type of its codes");
  const std::optional<CodeType> type = FindCodeType(node.CodeType(0));
  Quantized x = QuantizedInput(node, 0);
  x.axis = node.Int("axis", 1);
  const Value y = DequantizeWeights(node, x, node.Int("block_size", 0), type ? type->bits : 8);
  const DType like_scale = node.Input(1).dtype();
  return Cast(y, node.Int("output_dtype", 0) == 0 ? like_scale : node.Type("output_dtype", {}));
});

const Translated kDynamicQuantize("DynamicQuantizeLinear", [](Node& node) {
  return CallMany("dynamic_quantize", {node.Input()});
});

}  // namespace
}  // namespace oarlock::onnx::importing
