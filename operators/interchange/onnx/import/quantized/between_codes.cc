// ONNX Runtime's ops that dequantise their inputs, apply a float op, and quantise its result.
#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/interchange/onnx/import/nodes/windows.h"
#include "operators/interchange/onnx/import/quantized/operands.h"
#include "operators/interchange/shapes.h"

namespace oarlock::onnx::importing {
namespace {

Value FloatInput(Node& node, int first) { return Dequantize(QuantizedInput(node, first)); }

// The result's scale is the input `scale`, and its zero point follows.
Value AsOutput(Node& node, Value y, int scale, int like = 0) {
  const Value zero = ZeroInput(node, scale + 1, node.Input(like).dtype());
  return Quantize(y, ScaleInput(node, scale), zero);
}

const Translated kQLinearBinary(
    "com.microsoft.QLinearAdd com.microsoft.QLinearMul", [](Node& node) {
      const char* op = node.type() == "QLinearAdd" ? "add" : "multiply";
      return AsOutput(node, Call(op, {FloatInput(node, 0), FloatInput(node, 3)}), 6);
    });

const Translated kQLinearSigmoid("com.microsoft.QLinearSigmoid", [](Node& node) {
  return AsOutput(node, Sigmoid(FloatInput(node, 0)), 3);
});

const Translated kQLinearLeakyRelu("com.microsoft.QLinearLeakyRelu", [](Node& node) {
  const Attrs attrs = {{"slope", node.Float("alpha", 0.01)}};
  return AsOutput(node, Call("leaky_relu", {FloatInput(node, 0)}, attrs), 3);
});

// `opset` is that of the Softmax which it stands for. Before 13, a row is all axes from `axis` on.
const Translated kQLinearSoftmax("com.microsoft.QLinearSoftmax", [](Node& node) {
  const Value x = FloatInput(node, 0);
  const int axis = node.Axis(-1, x.rank());
  const Value y = Softmax(node.Int("opset") < 13 ? MergeAxes(x, axis, x.rank()) : x, axis);
  return AsOutput(node, y.rank() == x.rank() ? y : Reshape(y, SizesOf(x)), 3);
});

const Translated kQLinearWhere("com.microsoft.QLinearWhere", [](Node& node) {
  return AsOutput(node, Call("where", {node.Input(), FloatInput(node, 1), FloatInput(node, 4)}), 7,
                  1);
});

const Translated kQLinearConcat("com.microsoft.QLinearConcat", [](Node& node) {
  Values parts = {FloatInput(node, 2)};
  for (int first = 5; node.Optional(first); first += 3) parts.push_back(FloatInput(node, first));
  return AsOutput(node, Concat(parts, node.Int("axis")), 0, 2);
});

const Translated kQLinearAveragePool("com.microsoft.QLinearAveragePool", [](Node& node) {
  const Attrs attrs = PoolAttrs(node)
                          .Set("exclusive", !node.Bool("count_include_pad"))
                          .Set("channels_last", node.Bool("channels_last"));
  return AsOutput(node, Call("avg_pool", {FloatInput(node, 0)}, attrs), 3);
});

const Translated kQLinearGlobalPool("com.microsoft.QLinearGlobalAveragePool", [](Node& node) {
  const Value x = FloatInput(node, 0);
  Require(x.rank() >= 3, "it takes a batch, channels and at least one more axis");
  const Ints axes =
      node.Bool("channels_last") ? AxisRange(1, x.rank() - 1) : AxisRange(2, x.rank());
  return AsOutput(node, Mean(x, axes, kKeepDims), 3);
});

// The inputs 2 to 6 are three tables and the norm's scale and bias. Their scales start at 8, and
// their zero points at 13. The second result counts the tokens that the mask keeps.
const Translated kQEmbedLayerNorm("com.microsoft.QEmbedLayerNormalization", [](Node& node) {
  const auto read = [&](int input, Value rows = {}) {
    Quantized table = QuantizedInput(node, input, input + 6, input + 11);
    if (rows) table.codes = Call("index", {table.codes, rows});
    return Dequantize(table);
  };
  const Value ids = node.Input();
  Require(ids.rank() == 2, "the ids must be [batch, length]");
  Value sum = read(2, ids);
  sum = sum + read(3, Iota(ids, SizeOf(ids, 1)));
  if (const Value segments = node.Optional(1)) sum = sum + read(4, segments);
  const Value scale = read(5);
  const Value y = LayerNorm(sum, scale, read(6), node.Float("epsilon", 1e-12));
  const Value mask = node.Optional(7);
  const Value kept = mask ? Sum(Equal(mask, 1), {1}) : Full(ids, {SizeOf(ids, 0)}, 0);
  return Values{y, Cast(kept, DType::kInt32)};
});

}  // namespace
}  // namespace oarlock::onnx::importing
