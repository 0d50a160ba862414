// ONNX Runtime's ops on weights in blocks.
#include <limits>

#include "operators/interchange/onnx/import/code_types.h"
#include "operators/interchange/onnx/import/quantized/operands.h"
#include "operators/quantized/blocks.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

int64_t SizeAttribute(Node& node, const char* name, int64_t otherwise = 0) {
  const int64_t size = node.Int(name, otherwise);
  Require(size > 0 && size <= std::numeric_limits<int32_t>::max(), "its ", name, " cannot be ",
          size);
  return size;
}

// A weight keeps its memory, so that a table which serves both ops is held once.
Value Shaped(Node& node, Value x, const Shape& shape) {
  const Tensor known = node.Known(x);
  if (!known || known.size() != shape.Count()) return Reshape(x, SizesOf(shape));
  return node.program().Constant(Tensor::Share({known.dtype(), shape}, known.storage()));
}

struct BlockLayout {
  BlockLayout(Node& node, int64_t rows, int64_t depth, int64_t block)
      : bits(node.Int("bits", 4)), depth(depth), blocks{rows, CeilDiv(depth, block)} {
    RequireSupport(bits == 4 || bits == 8, "blocks of ", bits, "-bit codes");
    Require(block % 2 == 0, "its block_size cannot be ", block);
    block_bytes = block * bits / 8;
  }

  // Zero points of uint8 are packed as the codes are, and each row starts a new byte.
  Value Zeros(Node& node, int index) const {
    const Value zeros = node.Optional(index);
    if (!zeros)
      return node.program().Constant(Tensor::Scalar(DType::kUInt8, int64_t{1} << (bits - 1)));
    if (IsFloat(zeros.dtype())) return Shaped(node, ScaleInput(node, index), blocks);
    if (bits == 8) return Shaped(node, zeros, blocks);
    return Slice(Nibbles(Shaped(node, zeros, {blocks[0], CeilDiv(blocks[1], 2)})), 1, 0, blocks[1]);
  }

  // Both ops have their scales and zero points in the inputs 2 and 3.
  Value Matrix(Node& node, Value codes) const {
    const Values in = {Shaped(node, codes, {blocks[0], blocks[1], block_bytes}),
                       Shaped(node, ScaleInput(node, 2), blocks), Zeros(node, 3)};
    return DequantizeBlocks(in[0], in[1], in[2], bits, depth);
  }

  int64_t bits;
  int64_t depth;
  Shape blocks;
  int64_t block_bytes = 0;
};

const Translated kMatMulNBits("com.microsoft.MatMulNBits", [](Node& node) {
  // The other levels allow floats of 16 bits, which ONNX Runtime does not use on a CPU either.
  constexpr int64_t kInt8Accuracy = 4;
  const int64_t rows = SizeAttribute(node, "N");
  const int64_t depth = SizeAttribute(node, "K");
  const int64_t block = SizeAttribute(node, "block_size");
  const BlockLayout layout(node, rows, depth, block);
  Value x = Cast(node.Input(), DType::kFloat32);
  if (node.Int("accuracy_level", 0) == kInt8Accuracy) x = RoundInBlocks(x, block);
  Value y = MatMul(x, layout.Matrix(node, node.Input(1)), false, true);
  if (const Value bias = node.Optional(5)) y = y + Cast(bias, y.dtype());
  return Cast(y, node.Input().dtype());
});

// A table of uint8 is packed along its last axis, as the weights of MatMulNBits are.
Value PackedTable(Node& node, int axis, int64_t block) {
  const Value bytes = node.Input();
  const int last = bytes.rank() - 1;
  Require(axis == last, "the blocks of a uint8 table must lie along its last axis");
  RequireSupport(bytes.shape().IsKnown(), "a packed table whose sizes only a run can tell");
  Shape shape = bytes.shape();
  shape[last] *= node.Int("bits", 4) == 4 ? 2 : 1;
  const BlockLayout layout(node, shape.Count(0, last), shape[last], block);
  const int64_t padding = layout.blocks[1] * layout.block_bytes - bytes.shape()[last];
  const Value padded =
      padding == 0 ? bytes : Concat({bytes, Full(bytes, SizesWith(bytes, last, padding), 0)}, last);
  const Value matrix = layout.Matrix(node, padded);
  return last == 1 ? matrix : Reshape(matrix, SizesOf(shape));
}

const Translated kGatherBlockQuantized("com.microsoft.GatherBlockQuantized", [](Node& node) {
  const int axis = NormalizeAxis(node.Int("quantize_axis", 1), node.Input().rank());
  const int64_t block = SizeAttribute(node, "block_size", 128);
  Value table;
  if (const std::optional<CodeType> type = FindCodeType(node.CodeType(0))) {
    RequireType(!node.Optional(3) || node.CodeType(3) == node.CodeType(0),
                "its zero points must have the type of its table");
    Require(node.Int("bits", type->bits) == type->bits, "its bits are not those of its table");
    Quantized codes = QuantizedInput(node, 0, 2, 3);
    codes.axis = axis;
    table = DequantizeWeights(node, codes, block, type->bits);
  } else {
    table = PackedTable(node, axis, block);
  }
  const Value rows = Call("index", {table, node.Input(1)}, {{"axis", node.Int("gather_axis", 0)}});
  return Cast(rows, node.Input(2).dtype());
});

}  // namespace
}  // namespace oarlock::onnx::importing
