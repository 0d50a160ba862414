// Matrices of 4-bit or 8-bit weights, whose rows are cut into blocks with a scale each. The layout
// is that of ONNX Runtime's MatMulNBits:
//
//   codes   uint8[rows, blocks, block size * bits / 8], with the low nibble first
//   scales  float32[rows, blocks]
//   zeros   uint8 or float32, 0-d or [rows, blocks]
//
// The last block of a row may be padded.
#pragma once

#include <cstdint>

#include "framework/program/value.h"

namespace oarlock {

// float32[rows, depth], with the elements (code - zero) * scale.
Value DequantizeBlocks(Value codes, Value scales, Value zeros, int64_t bits, int64_t depth);

inline constexpr float kLargestRowCode = 127;
// The inverse of a smaller number might overflow.
inline constexpr float kLeastBlockBound = 0x1p-120F;

// Rounds each block of the last axis of a float32 tensor to whole multiples of its largest
// magnitude over kLargestRowCode. A product with weights in blocks of the same size can then run in
// integers. The gradient passes through unchanged.
Value RoundInBlocks(Value x, int64_t block);

// Splits each uint8 of the last axis in two, the low nibble first.
Value Nibbles(Value bytes);

// A matrix with one int8 or uint8 for each code.
struct CodeMatrix {
  Tensor codes;
  // Each is one number, or a vector along `row_axis`, or with a `block` a matrix.
  Tensor scale;
  Tensor zero;
  int row_axis = 0;
  int64_t block = 0;  // Along the other axis.
  int bits = 8;       // With 4, the codes lie in the range of int4 or uint4.
};

// Packs the matrix, and writes a DequantizeBlocks of it. The result's rows lie along `row_axis`.
Value InBlocks(Builder& builder, const CodeMatrix& matrix);

}  // namespace oarlock
