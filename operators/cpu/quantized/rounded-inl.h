// Products of weights in blocks with rows that are rounded to int8 in the same blocks. Each block's
// sum is an exact integer, and the blocks are scaled and added in order.
#if defined(OARLOCK_CPU_ROUNDED_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_ROUNDED_INL_H_
#undef OARLOCK_CPU_ROUNDED_INL_H_
#else
#define OARLOCK_CPU_ROUNDED_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>

#include "operators/cpu/quantized/bytes-inl.h"
#include "operators/cpu/quantized/unpack-inl.h"
#include "operators/quantized/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Of eight 4-bit codes, the low nibbles are the even ones.
template <int kBits>
HWY_INLINE RoundedRows::Block RoundBlock(const float* __restrict x, int64_t size,
                                         int8_t* __restrict codes) {
  constexpr int kInWord = 32 / kBits;
  constexpr float kRounder = 3 << 22;
  int32_t largest = 0;  // As an integer, a NaN is larger than any number.
  for (int64_t i = 0; i < size; ++i)
    largest = std::max(largest, std::bit_cast<int32_t>(x[i]) & INT32_MAX);
  const auto bound = std::bit_cast<float>(largest);
  const float inverse = bound >= kLeastBlockBound ? kLargestRowCode / bound : 0;
  for (int64_t i = 0; i < size; i += kInWord) {
    for (int j = 0; j < kInWord; ++j) {
      const float rounded = x[i + (kBits == 4 ? j % 4 * 2 + j / 4 : j)] * inverse + kRounder;
      codes[i + j] = static_cast<int8_t>(std::bit_cast<int32_t>(rounded));
    }
  }
  int32_t sum = 0;
  for (int64_t i = 0; i < size; ++i) sum += codes[i];
  return {bound / kLargestRowCode, static_cast<float>(sum)};
}

inline void RoundRows(const CompressedMatrix& given, const float* a, const RoundedRows& rows) {
  const CompressedMatrix matrix = given;
  const int64_t size = matrix.block_size;
  std::array<float, CompressedMatrix::kLargestRoundedBlock> padded;
  for (int64_t i = 0; i < rows.count * matrix.blocks; ++i) {
    const int64_t start = i % matrix.blocks * size;
    const float* x = a + i / matrix.blocks * matrix.depth + start;
    if (start + size > matrix.depth) {
      std::fill(std::copy_n(x, matrix.depth - start, padded.begin()), padded.end(), 0.0F);
      x = padded.data();
    }
    int8_t* const codes = rows.codes + i * size;
    rows.blocks[i] =
        matrix.bits == 4 ? RoundBlock<4>(x, size, codes) : RoundBlock<8>(x, size, codes);
  }
}

// Adds the products of kWords words of weights. Those of 32 nibbles fit in 16 bits.
template <bool kVnni, int kBits, int kWords, int kRows, int kVectors>
HWY_INLINE void AddCodeWords(const int32_t* words, const int8_t* codes, int64_t stride,
                             Words (&sums)[kRows][kVectors]) {
  constexpr int kParts = 8 / kBits;
  const Tag<int32_t> d;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  [[maybe_unused]] Halves halves[kRows][kVectors];
#endif
#pragma GCC unroll 8
  for (int k = 0; k < kWords * kParts; ++k) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      Words weights = PanelRow(words + v * kWordLanes, k / kParts);
      if constexpr (kBits == 4)
        weights =
            hn::And(k % 2 == 0 ? weights : hn::ShiftRight<4>(weights), hn::Set(d, 0x0F0F0F0F));
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const Words row = SpreadWord(codes + i * stride + 4 * int64_t{k});
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
        if constexpr (kBits == 4 && kAddsInHalves<kVnni>) {
          const Halves products = HalfProducts(weights, row);
          halves[i][v] = Pinned(k == 0 ? products : halves[i][v] + products);
          if (k + 1 == kWords * kParts) sums[i][v] = AddHalves(halves[i][v], sums[i][v]);
          continue;
        }
#endif
        sums[i][v] = AddByteProducts<kVnni>(weights, row, sums[i][v]);
      }
    }
  }
}

// Some rows times one panel. A block is a multiple of kWords words long.
template <bool kVnni, int kBits, int kWords, int kRows>
HWY_NOINLINE void MultiplyRoundedTile(const CompressedBlock& block, const RoundedRows& rows,
                                      int64_t row, int64_t column, float* c, int64_t c_stride) {
  if constexpr (kRows > 1) {
    if (rows.count - row < kRows)
      return MultiplyRoundedTile<kVnni, kBits, kWords, kRows - 1>(block, rows, row, column, c,
                                                                  c_stride);
  }
  constexpr int64_t kColumns = CompressedMatrix::kColumns;
  constexpr int kVectors = kColumns / kWordLanes;
  // One row is bound by memory. Measured on Zen 3.
  constexpr int64_t kRowsAhead = 48;
  const Tag<float> d;
  const CompressedMatrix matrix = *block.matrix;
  const int64_t stride = matrix.blocks * matrix.block_size;
  const int8_t* codes = rows.codes + row * stride;
  const RoundedRows::Block* const blocks = rows.blocks + row * matrix.blocks;
  const int32_t* words = reinterpret_cast<const int32_t*>(block.codes) + column * matrix.code_rows;
  Floats results[kRows][kVectors];
  for (auto& line : results) std::fill_n(line, kVectors, hn::Zero(d));
  for (int64_t group = 0; group < matrix.blocks; ++group) {
    Words sums[kRows][kVectors];
    for (auto& line : sums) std::fill_n(line, kVectors, hn::Zero(Tag<int32_t>()));
    const int8_t* const end = codes + matrix.block_size;
    do {
      for (int k = 0; k < kWords; ++k) __builtin_prefetch(words + (kRowsAhead + k) * kColumns);
      AddCodeWords<kVnni, kBits, kWords>(words, codes, stride, sums);
      words += kWords * kColumns;
      codes += kWords * 32 / kBits;
    } while (codes < end);
    const int64_t at = column * matrix.blocks + group * kColumns;
    __builtin_prefetch(block.scales + at + kRowsAhead / kWords * kColumns);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Floats scales = hn::LoadU(d, block.scales + at + v * kWordLanes);
      const Floats zeros = matrix.has_one_zero ? hn::Set(d, *block.zeros)
                                               : hn::LoadU(d, block.zeros + at + v * kWordLanes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const auto [scale, sum] = blocks[i * matrix.blocks + group];
        const Floats centered = hn::NegMulAdd(zeros, hn::Set(d, sum), hn::ConvertTo(d, sums[i][v]));
        results[i][v] = hn::MulAdd(centered, scales * hn::Set(d, scale), results[i][v]);
      }
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::StoreU(results[i / kVectors][i % kVectors], d,
               c + (row + i / kVectors) * c_stride + column + i % kVectors * kWordLanes);
  }
}

template <bool kVnni>
void MultiplyRounded(const CompressedBlock& block, const RoundedRows& rows, float* c,
                     int64_t c_stride) {
  constexpr int kRows = HWY_TARGET == HWY_AVX3 ? 6 : HWY_TARGET == HWY_AVX2 ? 3 : 1;
  const CompressedMatrix& matrix = *block.matrix;
  const auto tile = matrix.bits == 8              ? MultiplyRoundedTile<kVnni, 8, 4, kRows>
                    : matrix.block_size % 32 == 0 ? MultiplyRoundedTile<kVnni, 4, 4, kRows>
                                                  : MultiplyRoundedTile<kVnni, 4, 2, kRows>;
  for (int64_t column = 0; column < block.columns; column += CompressedMatrix::kColumns) {
    for (int64_t row = 0; row < rows.count; row += kRows)
      tile(block, rows, row, column, c, c_stride);
  }
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
