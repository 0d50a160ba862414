// Unpacks weights of 4, 8 and 16 bits to floats, either into scratch or straight into a product.
#if defined(OARLOCK_CPU_UNPACK_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_UNPACK_INL_H_
#undef OARLOCK_CPU_UNPACK_INL_H_
#else
#define OARLOCK_CPU_UNPACK_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "operators/cpu/quantized/narrow_library.h"
#include "operators/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

using Floats = hn::Vec<Tag<float>>;

// Where the vector of columns that starts at `column` is, in panels of `rows` rows.
HWY_INLINE int64_t InPanels(int64_t column, int64_t rows) {
  constexpr int64_t kColumns = CompressedMatrix::kColumns;
  return column / kColumns * kColumns * rows + column % kColumns;
}

// Both readers call `use(k, v, weights)` for each of kVectors vectors, in the order of the depth k.

template <int kBits>
struct CodeReader {
  template <int kVectors, class Use>
  static HWY_INLINE void Read(const CompressedBlock& block, int64_t column, const Use& use) {
    constexpr int64_t kColumns = CompressedMatrix::kColumns;
    constexpr int kInWord = 32 / kBits;
    const Tag<float> d;
    const Tag<int32_t> integers;
    const CompressedMatrix matrix = *block.matrix;
    std::array<const int32_t*, kVectors> codes;
    for (int v = 0; v < kVectors; ++v)
      codes[v] = reinterpret_cast<const int32_t*>(block.codes) +
                 InPanels(column + v * kLanes<float>, matrix.code_rows);
    const int64_t last = block.end;
    for (int64_t k = block.begin, group = k / matrix.block_size; k < last; ++group) {
      Floats scales[kVectors];
      Floats zeros[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = InPanels(column + v * kLanes<float>, matrix.blocks) + group * kColumns;
        scales[v] = hn::LoadU(d, block.scales + at);
        zeros[v] = matrix.has_one_zero ? hn::Set(d, *block.zeros) : hn::LoadU(d, block.zeros + at);
      }
      const auto read_word = [&](int count) HWY_ATTR __attribute__((always_inline)) {
        hn::Vec<Tag<int32_t>> words[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          words[v] = hn::LoadU(integers, codes[v] + static_cast<uint64_t>(k) / kInWord * kColumns);
#pragma GCC unroll 8
        for (int i = 0; i < count; ++i) {
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            use(k + i, v, (LowestCode(words[v]) - zeros[v]) * scales[v]);
            words[v] = hn::ShiftRight<kBits>(words[v]);
          }
        }
        k += count;
      };
      const int64_t end = std::min(last, (group + 1) * matrix.block_size);
      while (k + kInWord <= end) read_word(kInWord);
      if (k < end) read_word(static_cast<int>(end - k));
    }
  }

  static HWY_INLINE Floats LowestCode(hn::Vec<Tag<int32_t>> words) {
#if HWY_TARGET == HWY_AVX3
    // A permutation reads only the low four bits of each index.
    if constexpr (kBits == 4)
      return Floats{_mm512_permutexvar_ps(words.raw, hn::Iota(Tag<float>(), 0).raw)};
#endif
    return hn::ConvertTo(Tag<float>(), hn::And(words, hn::Set(Tag<int32_t>(), (1 << kBits) - 1)));
  }
};

template <class Half>
struct HalfReader {
  template <int kVectors, class Use>
  static HWY_INLINE void Read(const CompressedBlock& block, int64_t column, const Use& use) {
    std::array<const Half*, kVectors> halves;
    for (int v = 0; v < kVectors; ++v)
      halves[v] = reinterpret_cast<const Half*>(block.codes) +
                  InPanels(column + v * kLanes<float>, block.matrix->code_rows);
    for (int64_t k = block.begin, end = block.end; k < end; ++k) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        use(k, v, Widen(halves[v] + k * CompressedMatrix::kColumns));
    }
  }

  static HWY_INLINE Floats Widen(const Half* from) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    using Lane = std::conditional_t<std::is_same_v<Half, Float16>, hwy::float16_t, hwy::bfloat16_t>;
    return hn::PromoteTo(Tag<float>(), hn::LoadU(hn::Rebind<Lane, Tag<float>>(),
                                                 reinterpret_cast<const Lane*>(from)));
#else
    // Highway's portable conversion knows no infinities.
    std::array<float, kLanes<float>> lanes;
    std::copy_n(from, lanes.size(), lanes.begin());
    return hn::LoadU(Tag<float>(), lanes.data());
#endif
  }
};

template <class Visit>
HWY_INLINE void VisitReader(const CompressedMatrix& matrix, const Visit& visit) {
  if (matrix.dtype == DType::kFloat16) return visit(HalfReader<Float16>());
  if (matrix.dtype == DType::kBFloat16) return visit(HalfReader<BFloat16>());
  matrix.bits == 4 ? visit(CodeReader<4>()) : visit(CodeReader<8>());
}

inline void Unpack(const CompressedBlock& block, float* panels, int64_t panel_stride) {
  VisitReader(*block.matrix, [&](auto reader) HWY_ATTR {
    const int64_t begin = block.begin;
    for (int64_t column = 0; column < block.columns; column += kLanes<float>) {
      float* const panel = panels + column / kLanes<float> * panel_stride;
      reader.template Read<1>(block, column, [=](int64_t k, int, Floats weights) HWY_ATTR {
        hn::StoreU(weights, Tag<float>(), panel + (k - begin) * kLanes<float>);
      });
    }
  });
}

template <class Reader, int kRows, int kVectors>
HWY_NOINLINE void MultiplyCompressedTile(const CompressedBlock& block, int64_t column,
                                         const float* a, int64_t a_stride, float* c,
                                         int64_t c_stride) {
  const Tag<float> d;
  Floats sums[kRows][kVectors];
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
  Reader::template Read<kVectors>(
      block, column, [&](int64_t k, int v, Floats weights) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 3
        for (int i = 0; i < kRows; ++i)
          sums[i][v] = hn::MulAdd(hn::Set(d, a[i * a_stride + k]), weights, sums[i][v]);
      });
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kVectors; ++i) {
    float* const to = c + i / kVectors * c_stride + column + i % kVectors * kLanes<float>;
    const Floats sum = sums[i / kVectors][i % kVectors];
    hn::StoreU(block.begin > 0 ? hn::LoadU(d, to) + sum : sum, d, to);
  }
}

template <int kRows = kRowsUnpackedInRegisters>
void MultiplyCompressed(const CompressedBlock& block, const float* a, int64_t a_stride,
                        int64_t rows, float* c, int64_t c_stride) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyCompressed<kRows - 1>(block, a, a_stride, rows, c, c_stride);
  }
  constexpr int kVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
  VisitReader(*block.matrix, [&]<class Reader>(Reader) HWY_ATTR {
    int64_t column = 0;
    for (; column + kVectors * kLanes<float> <= block.columns; column += kVectors * kLanes<float>)
      MultiplyCompressedTile<Reader, kRows, kVectors>(block, column, a, a_stride, c, c_stride);
    for (; column < block.columns; column += kLanes<float>)
      MultiplyCompressedTile<Reader, kRows, 1>(block, column, a, a_stride, c, c_stride);
  });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
