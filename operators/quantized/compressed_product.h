// The product of float32 rows and a constant matrix that stays compressed in memory: as float16 or
// bfloat16, or as codes of 4 or 8 bits with a scale and a zero point for each block of a column.
//
// Only a predictor on the CPU writes this op, so it is not in the registry. Each of its constants
// is in panels, as [panels, rows, kColumns]. A row of codes has an int32 for each column, which
// holds consecutive codes of that column, the first in its lowest bits.
#pragma once

#include <vector>

#include "framework/registry.h"

namespace oarlock {

struct CompressedMatrix {
  static constexpr int64_t kColumns = 16;
  static constexpr int64_t kLargestRoundedBlock = 256;

  static bool CanRound(int64_t block) { return block % 16 == 0 && block <= kLargestRoundedBlock; }

  explicit CompressedMatrix(const PrimitiveCall& call);

  DType dtype;  // int32 for codes.
  int64_t bits;
  int64_t depth;
  int64_t code_rows;
  int64_t blocks = 0;
  int64_t block_size = 0;
  bool has_one_zero = false;
};

bool IsCompressedProduct(const OpDef* def);

// A matrix of [depth, columns], in the form that the op reads.
struct CompressedWeights {
  // `transposed` means that `halves` is [columns, depth].
  static CompressedWeights OfHalves(const Tensor& halves, bool transposed);
  // The matrix is the transpose of what `dequantize_blocks` gives for these. A block must be whole
  // words long.
  static CompressedWeights OfBlocks(const Tensor& codes, const Tensor& scales, const Tensor& zeros,
                                    int64_t bits, int64_t depth);

  // With `rounds`, x is first rounded as RoundInBlocks does, in blocks that CanRound allows.
  Value Multiply(Value x, bool rounds = false) const;

  std::vector<Tensor> constants;
  Attrs attrs;
};

}  // namespace oarlock
