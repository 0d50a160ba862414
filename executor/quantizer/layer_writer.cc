#include "executor/quantizer/layer_writer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "executor/quantizer/rounding.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"
#include "operators/quantized/blocks.h"
#include "operators/quantized/layers.h"
#include "operators/quantized/quantize.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::quantizer {
namespace {

constexpr double kLargestCode = 255;
// It keeps a row of equal numbers from a division by 0, and its inverse is finite.
constexpr double kLeastStep = std::numeric_limits<float>::min();

Value Number(Program& program, DType dtype, double number) {
  return program.Constant(Tensor::Scalar(dtype, number));
}

// Weights go first in the root block, where every layer sees them.
Site StartOf(Program& program) { return {&program.root(), program.root().ops.front().get()}; }

}  // namespace

LayerWriter::WeightsKey LayerWriter::KeyOf(const WeightMatrix& weights) {
  return {weights.elements.data(), weights.channels(), weights.channel_axis};
}

LayerWriter::ByteWeights LayerWriter::BytesOf(const WeightMatrix& weights) {
  ByteWeights& bytes = bytes_[KeyOf(weights)];
  if (bytes.codes) return bytes;
  const CodeMatrix matrix = RoundToBytes(weights);
  return bytes = WriteBefore(StartOf(program_), [&] {
           return ByteWeights{program_.Constant(matrix.codes), program_.Constant(matrix.scale),
                              program_.Constant(ChannelSums(matrix))};
         });
}

Value LayerWriter::BlocksOf(const WeightMatrix& weights) {
  Value& blocks = blocks_[KeyOf(weights)];
  if (blocks) return blocks;
  const CodeMatrix matrix = bits_ == 4 ? RoundToNibbles(weights) : RoundToBytes(weights);
  return blocks = WriteBefore(StartOf(program_), [&] { return InBlocks(program_, matrix); });
}

LayerWriter::ByteRows LayerWriter::RowsOf(const Site& site) {
  Var* const input = site.op->inputs[0];
  const bool is_flipped = input->rank() > 1 && site.op->attrs.Bool("transpose_x");
  const bool can_share = !is_flipped && def_use_.IsSingleAssignment(input);
  if (can_share && rows_.contains({site.block, input})) return rows_.at({site.block, input});

  Value x = Cast(program_.ValueOf(input), DType::kFloat32);
  if (is_flipped) x = Flip(x);
  const Value low = Min(x, {-1}, kKeepDims);
  const Value step = Maximum((Max(x, {-1}, kKeepDims) - low) / kLargestCode, kLeastStep);
  const Value inverse = 1 / step;
  const Value one = Number(program_, DType::kFloat32, 1);
  const Value zero = ZeroCode(x, DType::kUInt8);
  const ByteRows rows = {Quantize((x - low) * inverse, one, zero), low, step};
  if (can_share) rows_[{site.block, input}] = rows;
  return rows;
}

Value LayerWriter::Operand(const Layer& layer, int input) {
  return Cast(program_.ValueOf(layer.site.op->inputs[input]), DType::kFloat32);
}

// The layer's own op, on other weights.
Value LayerWriter::Repeat(const Layer& layer, Value weights) {
  const Op& op = *layer.site.op;
  std::vector<Var*> inputs = op.inputs;
  inputs[layer.input] = &VarOf(weights);
  return program_.ValueOf(program_.Append(*op.def, inputs, op.attrs).outputs[0]);
}

Value LayerWriter::IntegerProduct(const Layer& layer, const ByteWeights& weights) {
  const ByteRows x = RowsOf(layer.site);
  const Value codes = layer.weights.channel_axis == 0 ? Flip(weights.codes) : weights.codes;
  const Value x_zero = ZeroCode(codes, DType::kUInt8);
  const Value sums = MatMulOfCodes(x.codes, codes, x_zero, ZeroCode(codes, DType::kInt8));
  const Value scaled = Cast(sums, DType::kFloat32) * weights.scales * x.step;
  return scaled + x.low * weights.sums;
}

// Padding stands for 0, so 0 must have a code, and the same one in all images.
Value LayerWriter::IntegerConvolution(const Layer& layer, const ByteWeights& weights,
                                      const std::optional<Range>& range) {
  const Op& op = *layer.site.op;
  Value x = Operand(layer, 0);
  Value image_steps;
  double step = 1;
  double zero = std::ceil(kLargestCode / 2);
  if (range) {
    step = std::max((double{range->high} - range->low) / kLargestCode, kLeastStep);
    zero = std::rint(-range->low / step);
  } else {
    Ints axes(x.rank() - 1);
    std::iota(axes.begin(), axes.end(), 1);
    image_steps = Maximum(Max(Abs(x), axes, kKeepDims) / (kLargestCode - zero), kLeastStep);
    x = x * (1 / image_steps);
  }
  Quantized input = {
      {}, Number(program_, DType::kFloat32, step), Number(program_, DType::kUInt8, zero)};
  input.codes = Quantize(x, input.scale, input.zero);
  const Quantized filters = {Reshape(weights.codes, SizesOf(op.inputs[1]->shape)), weights.scales,
                             ZeroCode(x, DType::kInt8), 0};
  Value y = Dequantize(QuantizedConv(input, filters, op.attrs));
  if (image_steps) y = y * image_steps;
  if (op.inputs.size() == 2) return y;
  return y + Along(Operand(layer, 2), y, op.attrs.Bool("channels_last") ? y.rank() - 1 : 1);
}

Value LayerWriter::ByteLookup(const Layer& layer, const ByteWeights& weights) {
  const Value table = layer.weights.channel_axis == 0 ? weights.codes : Flip(weights.codes);
  const Value codes = Cast(Repeat(layer, table), DType::kFloat32);
  return codes * Repeat(layer, Unsqueeze(weights.scales, {1}));
}

// `rows` is the weights as [channels, depth].
Value LayerWriter::FloatLayer(const Layer& layer, Value rows) {
  const Op& op = *layer.site.op;
  const Var& weights = *op.inputs[layer.input];
  if (op.def == ops::kMatMul && layer.input == 1 && weights.rank() == 2) {
    Value x = Operand(layer, 0);
    if (x.rank() > 1 && op.attrs.Bool("transpose_x")) x = Flip(x);
    return MatMul(bits_ == 4 ? RoundInBlocks(x, kNibbleBlock) : x, rows, false, true);
  }
  if (weights.rank() > 2) rows = Reshape(rows, SizesOf(weights.shape));
  return Repeat(layer, Cast(rows, weights.dtype));
}

Value LayerWriter::Write(const Layer& layer, const std::optional<Range>& range) {
  const DType dtype = layer.site.op->outputs[0]->dtype;
  if (bits_ == 4 || layer.kind == Layer::Kind::kOther) {
    const Value rows = BlocksOf(layer.weights);
    return WriteBefore(layer.site, [&] { return Cast(FloatLayer(layer, rows), dtype); });
  }
  const ByteWeights weights = BytesOf(layer.weights);
  return WriteBefore(layer.site, [&] {
    return Cast(layer.kind == Layer::Kind::kProduct  ? IntegerProduct(layer, weights)
                : layer.kind == Layer::Kind::kLookup ? ByteLookup(layer, weights)
                                                     : IntegerConvolution(layer, weights, range),
                dtype);
  });
}

}  // namespace oarlock::quantizer
