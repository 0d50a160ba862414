// Quantising, dequantising and products of integers. Weights stay narrow in the file.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <vector>

#include "framework/program/evaluate.h"
#include "operators/interchange/onnx/export/rules.h"
#include "operators/ops.h"
#include "operators/quantized/quantize.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx {
namespace {

// The same value, on which the Writer folds nothing. Runtimes fold it when they load the file.
Value Unfolded(Value x) {
  return GraphValueOf(x).is_constant ? WriterOf(x).Write({TensorType(x.info())}, "Identity", {x})
                                     : x;
}

Written LoweredOnCodes(const Site& op) {
  Values inputs(op.in.begin(), op.in.end());
  inputs[0] = Unfolded(inputs[0]);
  return op.def.lowering(inputs, op.attrs);
}

// Runtimes fuse a node only if its scale and zero are stored whole.
Value Repeated(Value number, int64_t count) {
  if (!GraphValueOf(number).is_constant) return BroadcastTo(Reshape(number, {}), {count});
  FoldingBuilder folding;
  const Value one = Reshape(folding.Constant(number.info().known), {});
  return number.builder().Constant(BroadcastTo(one, {count}).info().known);
}

// Our opset has neither blocks nor int16, and its scale and zero must have one shape.
Rule LinearNode(const char* type) {
  return [type](const Site& op) -> Written {
    Value scale = op.in[1];
    Value zero = op.in[2];
    const bool is_bias =
        zero.dtype() == DType::kInt32 && GraphValueOf(op.in[0]).is_constant && IsConstantZero(zero);
    if (op.attrs.Int("block") > 0 || !(IsByteCode(zero.dtype()) || is_bias) ||
        !scale.shape().IsKnown() || !zero.shape().IsKnown())
      return LoweredOnCodes(op);
    const int64_t count = std::max(scale.shape().Count(), zero.shape().Count());
    if (count == 1) return op.Write(type, {op.in[0], Reshape(scale, {}), Reshape(zero, {})});
    const auto spread = [&](Value x) {
      return x.shape().Count() == count ? x : Repeated(x, count);
    };
    scale = spread(scale);
    zero = spread(zero);
    return op.Write(type, {op.in[0], scale, zero}, {{"axis", op.attrs.Int("axis")}});
  };
}

Values DynamicQuantizeNode(const Site& op) {
  return op.writer.WriteNode(op.outputs, {.type = "DynamicQuantizeLinear"}, {op.in[0]});
}

// Both operands are made unsigned, since ONNX Runtime's products of signed weights saturate on a
// CPU without VNNI. It takes one zero for all rows. The others multiply the sums of the columns.
Value IntegerProduct(const Site& op) {
  const Value a = AsUnsigned(op.in[0]);
  const Value b = AsUnsigned(op.in[1]);
  const Value a_zero = AsUnsigned(op.in[2]);
  Value b_zero = AsUnsigned(op.in[3]);
  if (b_zero.rank() > 0 && b.rank() > 2)
    b_zero = BroadcastTo(b_zero, SizesWith(b, b.rank() - 2, 1));
  if (a_zero.shape().Count() == 1)
    return op.Write("MatMulInteger", {a, b, Reshape(a_zero, {}), b_zero});
  const Value none = ZeroCode(a, a.dtype());
  const Value ones = Full(a, {1, SizeOf(a, a.rank() - 1)}, 1);
  const Value column_sums = Call("integer_matmul", {ones, b, none, b_zero});
  const Value zeros = Cast(b.rank() == 1 ? Squeeze(a_zero, {-1}) : a_zero, DType::kInt32);
  const Value excess = zeros * column_sums;
  return op.Write("MatMulInteger", {a, b, none, b_zero}) - excess;
}

Written BlocksAsArithmetic(const Site& op) {
  Written written = LoweredOnCodes(op);
  op.writer.block_matrices[&GraphValueOf(written.values[0])] = {{op.in.begin(), op.in.end()},
                                                                op.attrs.Int("bits")};
  return written;
}

Written RoundingAsArithmetic(const Site& op) {
  Written written = op.def.lowering(op.in, op.attrs);
  op.writer.rounded_rows[&GraphValueOf(written.values[0])] = {op.in[0], op.attrs.Int("block")};
  return written;
}

// MatMulNBits's form of the zero points of 4-bit codes. No value if they are its default.
Value ZerosOfNBits(Value zeros, const Shape& blocks) {
  if (zeros.rank() == 0 && zeros.info().known.At<double>(0) == 8) return {};
  const Tensor& given = zeros.info().known;
  const auto at = [&](int64_t i) { return given.At<float>(given.size() == 1 ? 0 : i); };
  bool are_nibbles = given.dtype() == DType::kUInt8;
  for (int64_t i = 0; i < given.size(); ++i) are_nibbles &= at(i) < 16;
  if (!are_nibbles) {
    std::vector<float> floats(blocks.Count());
    for (int64_t i = 0; i < blocks.Count(); ++i) floats[i] = at(i);
    return zeros.builder().Constant(Tensor::Of(blocks, floats));
  }
  const Shape shape = {blocks[0], CeilDiv(blocks[1], 2)};
  std::vector<uint8_t> bytes(shape.Count());
  for (int64_t i = 0; i < blocks.Count(); ++i) {
    const int64_t block = i % blocks[1];
    bytes[i / blocks[1] * shape[1] + block / 2] |= static_cast<int>(at(i)) << (block % 2 * 4);
  }
  return zeros.builder().Constant(Tensor::Of(shape, bytes));
}

}  // namespace

bool IsConstantZero(Value x) {
  const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
  return GraphValueOf(x).is_constant && std::ranges::all_of(x.info().known.bytes(), is_zero);
}

Value AsUnsigned(Value codes) {
  if (codes.dtype() == DType::kUInt8) return codes;
  const auto shifted = [](Value x) { return Cast(Cast(x, DType::kInt32) + 128, DType::kUInt8); };
  if (!GraphValueOf(codes).is_constant) return shifted(codes);
  // The Writer folds no cast of a weight.
  FoldingBuilder folding;
  return codes.builder().Constant(shifted(folding.Constant(codes.info().known)).info().known);
}

// With 8 bits, ONNX Runtime's op is fast only if it may round its first operand too.
Value ProductWithBlocks(const Site& op) {
  const GraphValue* weights = &GraphValueOf(op.in[1]);
  const bool is_flipped = weights->producer != nullptr && weights->producer->type == "Transpose";
  const auto found =
      op.writer.block_matrices.find(is_flipped ? weights->producer->inputs[0] : weights);
  if (found == op.writer.block_matrices.end() || op.attrs.Bool("transpose_y") == is_flipped ||
      op.attrs.Bool("transpose_x"))
    return {};
  const auto& [in, bits] = found->second;
  if (bits != 4 || !std::ranges::all_of(in, [](Value x) { return GraphValueOf(x).is_constant; }))
    return {};
  const int64_t block = in[0].shape()[2] * 2;
  if (block < 16 || block > 256 || !std::has_single_bit(static_cast<uint64_t>(block))) return {};
  Values inputs = {op.in[0], in[0], in[1]};
  if (const Value zeros = ZerosOfNBits(in[2], in[1].shape())) inputs.push_back(zeros);
  const Shape& shape = found->first->shape;
  Attrs attrs = {{"N", shape[0]}, {"K", shape[1]}, {"bits", bits}, {"block_size", block}};
  if (const auto rounded = op.writer.rounded_rows.find(&GraphValueOf(op.in[0]));
      rounded != op.writer.rounded_rows.end() && rounded->second.second == block) {
    inputs[0] = rounded->second.first;
    attrs.Set("accuracy_level", 4);
  }
  return op.Write("com.microsoft.MatMulNBits", inputs, attrs);
}

Rules QuantizedRules() {
  return {
      {"quantize", LinearNode("QuantizeLinear")}, {"dequantize", LinearNode("DequantizeLinear")},
      {"dynamic_quantize", DynamicQuantizeNode},  {"dequantize_blocks", BlocksAsArithmetic},
      {"integer_matmul", IntegerProduct},         {"round_in_blocks", RoundingAsArithmetic},
  };
}

}  // namespace oarlock::onnx
