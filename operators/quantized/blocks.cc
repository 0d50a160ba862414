#include "operators/quantized/blocks.h"

#include <algorithm>

#include "framework/registry.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// Where one scale serves a whole row, blocks of this size repeat it, for 3% more memory at 8 bits.
constexpr int64_t kBlockOfWholeRow = 128;

ValueInfo BlockMatrixType(Inputs in, const Attrs& attrs) {
  const int64_t bits = attrs.Int("bits");
  const int64_t depth = attrs.Int("depth");
  const Shape& codes = in[0].shape();
  Require(bits == 4 || bits == 8, "the codes have 4 or 8 bits, not ", bits);
  RequireType(in[0].dtype() == DType::kUInt8 && in[1].dtype() == DType::kFloat32 &&
                  (in[2].dtype() == DType::kUInt8 || in[2].dtype() == DType::kFloat32),
              "it takes uint8 codes, float32 scales, and zero points of either type");
  Require(codes.rank() == 3, "the codes must be [rows, blocks, bytes], not ", codes);
  const Shape blocks = codes.Sub(0, 2);
  Require(Compatible(in[1].shape(), blocks), "the scales must have the shape ", blocks);
  Require(in[2].rank() == 0 || Compatible(in[2].shape(), blocks),
          "the zero points must be 0-d or have the shape ", blocks);
  Require(depth >= 0, "the depth cannot be ", depth);
  if (codes.Sub(1, 3).IsKnown()) {
    const int64_t block = codes[2] * 8 / bits;
    const int64_t padded = codes.Count(1, 3) * 8 / bits;
    Require(depth <= padded && depth > padded - block, codes[1], " blocks of ", block,
            " codes do not fit a depth of ", depth);
  }
  return {{DType::kFloat32, {codes[0], depth}}};
}

Value ScaleBlocks(Inputs in, const Attrs& attrs) {
  const Value codes = Cast(attrs.Int("bits") == 4 ? Nibbles(in[0]) : in[0], DType::kFloat32);
  const Value zeros = Cast(in[2].rank() == 0 ? in[2] : Unsqueeze(in[2], {2}), DType::kFloat32);
  const Value scales = Unsqueeze(in[1], {2});
  const Sizes padded = {SizeOf(codes, 0), Product(SizesOf(codes, 1, 3))};
  return Slice(Reshape((codes - zeros) * scales, padded), 1, 0, attrs.Int("depth"));
}

const Registered kDequantizeBlocks = Composite("dequantize_blocks", ScaleBlocks)
                                         .Arity(3)
                                         .Attr("bits", 4)
                                         .Attr("depth", 0)
                                         .Infer(BlockMatrixType)
                                         .NoGradient();

ValueInfo RoundedType(Inputs in, const Attrs& attrs) {
  constexpr int64_t kLargestBlock = 1 << 16;
  const int64_t block = attrs.Int("block");
  RequireType(in[0].dtype() == DType::kFloat32, "it takes float32, not ", in[0].dtype());
  Require(in[0].rank() > 0, "its input cannot be 0-d");
  Require(block > 0 && block <= kLargestBlock, "a block cannot have ", block, " elements");
  return {TensorType(in[0].info())};
}

Value RoundBlocks(Value x, const Attrs& attrs) {
  const int64_t block = attrs.Int("block");
  const int last = x.rank() - 1;
  const Size depth = SizeOf(x, last);
  const Size count = depth.Plus(block - 1).Over(block);
  const Value padding = Full(x, SizesWith(x, last, count.Times(block).Minus(depth)), 0);
  const Value padded = Concat({x, padding}, last);
  Sizes apart = SizesWith(x, last, count);
  apart.emplace_back(block);
  const Value blocks = Reshape(padded, apart);
  const Value bound = Max(Abs(blocks), {-1}, kKeepDims);
  const Value inverse = Where(bound >= kLeastBlockBound, kLargestRowCode / bound, 0);
  const Value rounded = Call("round", {blocks * inverse}) * (bound / kLargestRowCode);
  return Slice(Reshape(rounded, SizesOf(padded)), last, 0, depth);
}

const Registered kRoundInBlocks = Composite("round_in_blocks", RoundBlocks)
                                      .Attr("block", 32)
                                      .Infer(RoundedType)
                                      .Gradient([](const Forward&, Value dy) { return dy; });

// A scale or a zero for each block, with `offset` added.
template <class T>
Tensor ForEachBlock(const Tensor& given, const Shape& shape, int row_axis, int offset) {
  Tensor table({DTypeOf<T>(), shape});
  T* next = table.elements<T>().data();
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t block = 0; block < shape[1]; ++block) {
      const int64_t at = given.size() == 1           ? 0
                         : given.shape().rank() == 1 ? row
                         : row_axis == 0             ? row * shape[1] + block
                                                     : block * shape[0] + row;
      *next++ = static_cast<T>(given.At<float>(at) + static_cast<float>(offset));
    }
  }
  return table;
}

}  // namespace

Value DequantizeBlocks(Value codes, Value scales, Value zeros, int64_t bits, int64_t depth) {
  return Call("dequantize_blocks", {codes, scales, zeros}, {{"bits", bits}, {"depth", depth}});
}

Value RoundInBlocks(Value x, int64_t block) {
  return Call("round_in_blocks", {x}, {{"block", block}});
}

Value Nibbles(Value bytes) {
  const int last = bytes.rank() - 1;
  const Value low = Call("bitwise_and", {bytes, Term(15).Like(bytes)});
  const Value high = Call("shift_right", {bytes, Term(4).Like(bytes)});
  return Reshape(Stack({low, high}, last + 1),
                 SizesWith(bytes, last, SizeOf(bytes, last).Times(2)));
}

Value InBlocks(Builder& builder, const CodeMatrix& matrix) {
  const int64_t rows = matrix.codes.shape()[matrix.row_axis];
  const int64_t depth = matrix.codes.shape()[1 - matrix.row_axis];
  const int64_t block = std::min(matrix.block > 0 ? matrix.block : kBlockOfWholeRow,
                                 RoundUp(depth, kBlockOfWholeRow / 4));
  const int bits = block % 2 == 0 ? matrix.bits : 8;
  const Shape blocks = {rows, CeilDiv(depth, block)};
  // Signed codes and their zeros are shifted alike, which keeps their differences.
  const int offset = matrix.codes.dtype() == DType::kInt8 ? 1 << (bits - 1) : 0;

  const Tensor codes({DType::kUInt8, {rows, blocks[1], block * bits / 8}});
  std::ranges::fill(codes.elements<uint8_t>(), 0);
  const auto* const given = reinterpret_cast<const uint8_t*>(matrix.codes.data());
  const int64_t row_stride = matrix.row_axis == 0 ? depth : 1;
  const int64_t stride = matrix.row_axis == 0 ? 1 : rows;
  for (int64_t row = 0; row < rows; ++row) {
    uint8_t* const packed = codes.elements<uint8_t>().data() + row * codes.shape().Count(1, 3);
    for (int64_t i = 0; i < depth; ++i) {
      const int code = (given[row * row_stride + i * stride] + offset) & ((1 << bits) - 1);
      packed[i * bits / 8] |= static_cast<uint8_t>(code << (i * bits % 8));
    }
  }

  Tensor zeros = ForEachBlock<uint8_t>(matrix.zero, blocks, matrix.row_axis, offset);
  const auto [least, most] = std::ranges::minmax(zeros.elements<uint8_t>());
  if (least == most) zeros = Tensor::Of<uint8_t>({}, {least});
  const Tensor scales = ForEachBlock<float>(matrix.scale, blocks, matrix.row_axis, 0);
  const Values in = {builder.Constant(codes), builder.Constant(scales), builder.Constant(zeros)};
  return DequantizeBlocks(in[0], in[1], in[2], bits, depth);
}

}  // namespace oarlock
