// The register tiles of products of bytes. Nothing here saturates, so all are exact.
#if defined(OARLOCK_CPU_BYTES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_BYTES_INL_H_
#undef OARLOCK_CPU_BYTES_INL_H_
#else
#define OARLOCK_CPU_BYTES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "operators/cpu/quantized/narrow_library.h"
#include "operators/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

using Words = hn::Vec<Tag<int32_t>>;
inline constexpr int64_t kWordLanes = kLanes<int32_t>;

// Adds to each lane of `sum` the two products of the 16-bit halves of a and b. Highway has no name
// for the VNNI instructions, and as assembly they need no target of their own.
template <bool kVnni>
HWY_INLINE Words AddPairProducts(Words a, Words b, Words sum) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (!kVnni) return sum + Words{_mm512_madd_epi16(a.raw, b.raw)};
  asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#elif HWY_TARGET == HWY_AVX2
  if constexpr (!kVnni) return sum + Words{_mm256_madd_epi16(a.raw, b.raw)};
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  return sum;
#else
  const auto low = [](Words x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
  return sum + low(a) * low(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
#endif
}

// The same for the four products of the unsigned bytes of a and the signed bytes of b. Without
// VNNI, the even and the odd bytes are widened to 16 bits, once for a whole row or column of a
// tile.
template <bool kVnni>
HWY_INLINE Words AddByteProducts(Words a, Words b, Words sum) {
  [[maybe_unused]] const Tag<int32_t> d;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if constexpr (kVnni) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
  const auto pixels = hn::BitCast(hn::Repartition<uint16_t, Tag<int32_t>>(), a);
  const auto weights = hn::BitCast(hn::Repartition<int16_t, Tag<int32_t>>(), b);
  sum = AddPairProducts<false>(hn::And(a, hn::Set(d, 0x00FF00FF)),
                               hn::BitCast(d, hn::ShiftRight<8>(hn::ShiftLeft<8>(weights))), sum);
  return AddPairProducts<false>(hn::BitCast(d, hn::ShiftRight<8>(pixels)),
                                hn::BitCast(d, hn::ShiftRight<8>(weights)), sum);
#else
  for (int shift = 0; shift < 32; shift += 8) {
    sum = sum + hn::And(hn::ShiftRightSame(a, shift), hn::Set(d, 0xFF)) *
                    hn::ShiftRight<24>(hn::ShiftLeftSame(b, 24 - shift));
  }
  return sum;
#endif
}

// Whether sums of products of bytes are kept in 16 bits for as long as they fit.
template <bool kVnni>
inline constexpr bool kAddsInHalves = !kVnni && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2);

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
using Halves = hn::Vec<hn::Repartition<int16_t, Tag<int32_t>>>;

// For each half of a word, its two products of the unsigned bytes of a and the signed bytes of b.
// The caller must know that their sum fits.
HWY_INLINE Halves HalfProducts(Words a, Words b) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maddubs_epi16(a.raw, b.raw)};
#else
  return {_mm256_maddubs_epi16(a.raw, b.raw)};
#endif
}

HWY_INLINE Words AddHalves(Halves halves, Words sum) {
  const Tag<int32_t> d;
  return AddPairProducts<false>(hn::BitCast(d, halves), hn::Set(d, 0x00010001), sum);
}

// Otherwise g++ reorders integer sums, until their terms no longer fit in the registers.
template <class Vector>
HWY_INLINE Vector Pinned(Vector x) {
  asm("" : "+v"(x.raw));
  return x;
}
#endif

// As floats, since Zen spreads those with a load alone.
HWY_INLINE Words SpreadWord(const void* from) {
  float word = 0;
  std::memcpy(&word, from, sizeof(word));
  return hn::BitCast(Tag<int32_t>(), hn::Set(Tag<float>(), word));
}

// Both may write up to a vector beyond `count`, and return the end of what they were to write.
HWY_INLINE uint8_t* FillBytes(uint8_t byte, int64_t count, uint8_t* to) {
  const Tag<uint8_t> d;
  for (int64_t i = 0; i < count; i += kLanes<uint8_t>) hn::StoreU(hn::Set(d, byte), d, to + i);
  return to + count;
}

HWY_INLINE uint8_t* CopyFlipped(const PatchBlock& block, const uint8_t* from, int64_t count,
                                uint8_t* to) {
  const Tag<uint8_t> d;
  if (HWY_LIKELY(block.x_end - from >= count + kLanes<uint8_t>)) {
    for (int64_t i = 0; i < count; i += kLanes<uint8_t>)
      hn::StoreU(hn::Xor(hn::LoadU(d, from + i), hn::Set(d, block.flip)), d, to + i);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i] ^ block.flip;
  }
  return to + count;
}

inline void CopyPatches(const PatchBlock& given) {
  const PatchBlock block = given;  // Stores of bytes could change the original.
  const ByteConvolution c = *block.convolution;
  const auto& [down, across] = c.window;
  const int64_t pitch = c.groups * c.channels;
  const int64_t line_bytes = across.kernel * c.channels;
  const bool taps_adjoin = across.dilation == 1 && c.groups == 1;
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  };
  if (is_pointwise(down) && is_pointwise(across) && block.sums == nullptr) {
    for (int64_t pixel = 0; pixel < block.pixels; ++pixel) {
      CopyFlipped(block, block.x + (block.first_pixel + pixel) * pitch, c.channels,
                  block.patches + pixel * block.patch_stride);
    }
    return;
  }
  int64_t column = block.first_pixel % across.output;
  int64_t row = block.first_pixel / across.output % down.output;
  const int64_t image_bytes = down.input * across.input * pitch;
  const uint8_t* image = block.x + block.first_pixel / across.output / down.output * image_bytes;
  for (int64_t pixel = 0; pixel < block.pixels; ++pixel) {
    uint8_t* const patch = block.patches + pixel * block.patch_stride;
    uint8_t* to = patch;
    const int64_t left = across.Source(column, 0);
    const bool is_one_run = taps_adjoin && left >= 0 && left + across.kernel <= across.input;
    for (int64_t i = 0; i < down.kernel; ++i) {
      const int64_t y = down.Source(row, i);
      const int64_t line = y * across.input;
      if (!down.Holds(y)) {
        to = FillBytes(block.zero, line_bytes, to);
      } else if (is_one_run) {
        to = CopyFlipped(block, image + (line + left) * pitch, line_bytes, to);
      } else {
        for (int64_t j = 0, x = left; j < across.kernel; ++j, x += across.dilation) {
          to = across.Holds(x) ? CopyFlipped(block, image + (line + x) * pitch, c.channels, to)
                               : FillBytes(block.zero, c.channels, to);
        }
      }
    }
    if (block.sums != nullptr) {
      const Tag<int32_t> d;
      FillBytes(0, kPatchSlack, to);
      Words sum = hn::Zero(d);
      for (const uint8_t* at = patch; at < to; at += 4 * kWordLanes) {
        sum = AddByteProducts<false>(hn::LoadU(d, reinterpret_cast<const int32_t*>(at)),
                                     hn::Set(d, 0x01010101), sum);
      }
      block.sums[pixel] = hn::GetLane(hn::SumOfLanes(d, sum));
    }
    if (++column < across.output) continue;
    column = 0;
    if (++row < down.output) continue;
    row = 0;
    image += image_bytes;
  }
}

// The first word of a column of the block's panels.
HWY_INLINE const int32_t* PanelColumn(const ByteBlock& block, int64_t column) {
  constexpr int64_t kColumns = BytePanel::kColumns;
  return block.panels + column / kColumns * kColumns * BytePanel::Rows(block.words) +
         column % kColumns;
}

HWY_INLINE Words PanelRow(const int32_t* column, int64_t row) {
  return hn::LoadU(Tag<int32_t>(), column + row * BytePanel::kColumns);
}

template <bool kVnni, int kRows, int kVectors>
HWY_NOINLINE void MultiplyByteTile(const ByteBlock& block, int64_t row, int64_t column) {
  const Tag<int32_t> d;
  std::array<const int32_t*, kVectors> panels;
  Words sums[kRows][kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    panels[v] = PanelColumn(block, column + v * kWordLanes);
    const Words start = PanelRow(panels[v], BytePanel::kSums) * hn::Set(d, -block.zero);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) sums[i][v] = start;
  }
  const int64_t stride = block.patch_stride;
  const uint8_t* a = block.patches + row * stride;
  for (int64_t k = BytePanel::kWeights, end = k + block.words; k < end; ++k, a += 4) {
    Words weights[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) weights[v] = PanelRow(panels[v], k);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const Words pixels = SpreadWord(a + i * stride);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[i][v] = AddByteProducts<kVnni>(pixels, weights[v], sums[i][v]);
    }
  }
  int32_t* const c = block.c + row * block.c_stride + column;
  const int64_t c_stride = block.c_stride;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i)
    hn::StoreU(sums[i / kVectors][i % kVectors], d,
               c + i / kVectors * c_stride + i % kVectors * kWordLanes);
}

// Calls the tile of this size, which is at most kRows by kVectors.
template <bool kVnni, int kRows, int kVectors>
HWY_INLINE void ChooseByteTile(const ByteBlock& block, int64_t row, int64_t column, int64_t rows,
                               int64_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return ChooseByteTile<kVnni, kRows - 1, kVectors>(block, row, column, rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors)
      return ChooseByteTile<kVnni, kRows, kVectors - 1>(block, row, column, rows, vectors);
  }
  MultiplyByteTile<kVnni, kRows, kVectors>(block, row, column);
}

template <bool kVnni>
void MultiplyInOrder(const ByteBlock& block) {
  constexpr int kRows = kVnni ? 6 : 4;
  constexpr int kVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
  for (int64_t row = 0; row < block.rows;) {
    const int64_t left = block.rows - row;
    const int64_t rows =
        left > kRows && left < 2 * kRows ? left / 2 : std::min<int64_t>(left, kRows);
    for (int64_t column = 0; column < block.columns; column += kVectors * kWordLanes)
      ChooseByteTile<kVnni, kRows, kVectors>(block, row, column, rows,
                                             (block.columns - column) / kWordLanes);
    row += rows;
  }
}

// Completes a product with panels that are not centered.
inline void SubtractZeroPoints(const ByteBlock& block) {
  if (block.sums == nullptr) return;
  const Tag<int32_t> d;
  for (int64_t column = 0; column < block.columns; column += kWordLanes) {
    const Words zeros = PanelRow(PanelColumn(block, column), BytePanel::kZeros);
    for (int64_t row = 0; row < block.rows; ++row) {
      int32_t* const c = block.c + row * block.c_stride + column;
      hn::StoreU(hn::LoadU(d, c) - zeros * hn::Set(d, block.sums[row]), d, c);
    }
  }
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
