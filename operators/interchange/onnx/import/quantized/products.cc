// Products and convolutions in integers. The scales are combined in ONNX Runtime's order, so that
// the results have its bits.
#include "operators/interchange/onnx/import/microsoft/multi_head.h"
#include "operators/interchange/onnx/import/nodes/windows.h"
#include "operators/interchange/onnx/import/quantized/operands.h"
#include "operators/math/matmul.h"
#include "operators/quantized/layers.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

Value SecondZero(Node& node, int index) { return ZeroInput(node, index, node.Input(1).dtype()); }

const Translated kMatMulInteger("MatMulInteger", [](Node& node) {
  const Value a_zero = ZeroInput(node, 2, node.Input().dtype());
  return MatMulOfCodes(node.Input(0), node.Input(1), a_zero, SecondZero(node, 3));
});

const Translated kConvInteger("ConvInteger", [](Node& node) {
  const Value x_zero = ZeroInput(node, 2, node.Input().dtype());
  return ConvOfCodes(node.Input(0), node.Input(1), x_zero, SecondZero(node, 3),
                     ConvolutionAttrs(node, node.Input(1)).Set("channels_last", false));
});

// `steps` is the result divided by its scale.
Value Rounded(Value steps, Value zero) { return Quantize(steps, Term(1).Like(steps), zero); }

// The scales of a product, in a shape that broadcasts against it.
Value ProductScale(const Quantized& a, const Quantized& b) {
  const auto simplest = [](Value x) { return x.shape().Count() == 1 ? Reshape(x, {}) : x; };
  const Value rows = simplest(a.scale);
  const Value columns = simplest(b.scale);
  return (rows.rank() == 1 ? Unsqueeze(rows, {1}) : rows) * columns;
}

Value SumsAsFloats(const Quantized& a, const Quantized& b) {
  return Cast(MatMulOfCodes(a.codes, b.codes, a.zero, b.zero), DType::kFloat32);
}

const Translated kQLinearMatMul("QLinearMatMul", [](Node& node) {
  const Quantized a = QuantizedInput(node, 0);
  const Quantized b = QuantizedInput(node, 3);
  const Value divisor = Reshape(ScaleInput(node, 6), {});
  const Value factor = ProductScale(a, b) / divisor;
  return Rounded(SumsAsFloats(a, b) * factor, node.Input(7));
});

Value Requantized(Quantized sums, Value scale, Value zero) {
  sums.scale = sums.scale / Reshape(scale, {});
  return Rounded(Dequantize(sums), zero);
}

const Translated kQLinearConv("QLinearConv com.microsoft.QLinearConv", [](Node& node) {
  const Quantized x = QuantizedInput(node, 0);
  const Quantized w = QuantizedInput(node, 3);
  Quantized sums = QuantizedConv(
      x, w, ConvolutionAttrs(node, w.codes).Set("channels_last", node.Bool("channels_last")));
  if (const Value bias = node.Optional(8)) {
    Require(Compatible(bias.shape(), {w.codes.shape()[0]}),
            "the bias must have one element for each filter");
    sums.codes = sums.codes + Along(bias, sums.codes, NormalizeAxis(sums.axis, x.codes.rank()));
  }
  return Requantized(sums, ScaleInput(node, 6), node.Input(7));
});

// Without a scale for the result, that is float32.
const Translated kQGemm("com.microsoft.QGemm", [](Node& node) {
  Quantized a = QuantizedInput(node, 0);
  Quantized b = QuantizedInput(node, 3);
  Require(a.codes.rank() == 2 && b.codes.rank() == 2, "it takes two matrices");
  if (node.Bool("transA")) a.codes = Flip(a.codes);
  if (node.Bool("transB")) b.codes = Flip(b.codes);
  a.scale = a.scale * node.Float("alpha", 1);
  Quantized sums = QuantizedMatMul(a, b);
  if (const Value bias = node.Optional(6)) sums.codes = sums.codes + bias;
  return node.Optional(7) ? Requantized(sums, ScaleInput(node, 7), node.Input(8))
                          : Dequantize(sums);
});

Value WithBias(Value y, Value bias) { return bias ? y + Cast(bias, y.dtype()) : y; }

const Translated kMatMulIntegerToFloat("com.microsoft.MatMulIntegerToFloat", [](Node& node) {
  const Quantized a = QuantizedInput(node, 0, 2, 4);
  const Quantized b = QuantizedInput(node, 1, 3, 5);
  const Value scale = ProductScale(a, b);
  return Cast(WithBias(SumsAsFloats(a, b) * scale, node.Optional(6)), node.Input(2).dtype());
});

const Translated kDynamicQuantizeMatMul("com.microsoft.DynamicQuantizeMatMul", [](Node& node) {
  const Quantized a = DynamicQuantize(node.Input());
  const Quantized b = QuantizedInput(node, 1);
  const Value scale = ProductScale(a, b);
  return WithBias(SumsAsFloats(a, b) * scale, node.Optional(4));
});

const Translated kQAttention("com.microsoft.QAttention", [](Node& node) {
  const Quantized a = QuantizedInput(node, 0, 3, 6);
  const Quantized b = QuantizedInput(node, 1, 4, 7);
  const Value scale = ProductScale(a, b);
  const Value projection = WithBias(SumsAsFloats(a, b) * scale, node.Input(2));
  return SelfAttention(node, projection, node.Optional(5), node.Optional(8), {});
});

}  // namespace
}  // namespace oarlock::onnx::importing
