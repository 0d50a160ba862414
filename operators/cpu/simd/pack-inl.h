// Packing the right operand of a product into panels, each one vector wide.
#if defined(OARLOCK_CPU_PACK_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_PACK_INL_H_
#undef OARLOCK_CPU_PACK_INL_H_
#else
#define OARLOCK_CPU_PACK_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "operators/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Packs a row-major matrix a few rows at a time, so that reads run along rows and writes fill whole
// cache lines. It prefetches the next few rows, since the hardware prefetcher cannot follow short
// runs in many pages.
template <class T>
HWY_INLINE void PackRows(const PackBlock block) {
  constexpr int64_t kRowsTogether = 8;
  const Tag<T> d;
  for (int64_t first = 0; first < block.depth; first += kRowsTogether) {
    const int64_t rows = std::min(kRowsTogether, block.depth - first);
    const T* from = reinterpret_cast<const T*>(block.from) + first * block.depth_stride;
    T* to = reinterpret_cast<T*>(block.panels) + first * kLanes<T>;
    int64_t left = block.columns;
    for (; left >= kLanes<T>; left -= kLanes<T>, from += kLanes<T>, to += block.panel_stride) {
      for (int64_t k = 0; k < rows; ++k) {
        FetchIntoL2(from + (k + kRowsTogether) * block.depth_stride);
        hn::StoreU(hn::LoadU(d, from + k * block.depth_stride), d, to + k * kLanes<T>);
      }
    }
    for (int64_t k = 0; left > 0 && k < rows; ++k)
      hn::StoreU(LoadFirst(from + k * block.depth_stride, left), d, to + k * kLanes<T>);
  }
}

#if HWY_TARGET != HWY_SCALAR
// Shuffles are cheap only within blocks of 16 bytes.
template <class T>
inline constexpr int64_t kSide = 16 / sizeof(T);

// Block i of the vector comes from `from + offsets[i * kSide]`.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const T* from, const int64_t* offsets) {
  if constexpr (hn::MaxLanes(D()) == kSide<T>) {
    return hn::LoadU(d, from + *offsets);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from, offsets + hn::MaxLanes(half)),
                       LoadBlocks(half, from, offsets));
  }
}

// Transposes the kSide x kSide square formed by each 16-byte block of these vectors.
template <class T, class V>
HWY_INLINE std::array<V, kSide<T>> TransposeSquares(const std::array<V, kSide<T>>& r) {
  const hn::DFromV<V> d;
  if constexpr (kSide<T> == 2) {
    return {hn::InterleaveLower(d, r[0], r[1]), hn::InterleaveUpper(d, r[0], r[1])};
  } else {
    const V low_even = hn::InterleaveLower(d, r[0], r[2]);
    const V low_odd = hn::InterleaveLower(d, r[1], r[3]);
    const V high_even = hn::InterleaveUpper(d, r[0], r[2]);
    const V high_odd = hn::InterleaveUpper(d, r[1], r[3]);
    return {hn::InterleaveLower(d, low_even, low_odd), hn::InterleaveUpper(d, low_even, low_odd),
            hn::InterleaveLower(d, high_even, high_odd),
            hn::InterleaveUpper(d, high_even, high_odd)};
  }
}

// Packs one panel of a transposed matrix, whose depth is at least kSide. Lanes past `width` reread
// the last column and are then zeroed. If the depth has a remainder, the last squares overlap the
// previous ones.
template <class T>
HWY_INLINE void PackColumns(const T* from, int64_t stride, int64_t depth, int64_t width, T* to) {
  const Tag<T> d;
  std::array<int64_t, kLanes<T>> offsets;
  for (int64_t j = 0; j < kLanes<T>; ++j) offsets[j] = std::min(j, width - 1) * stride;
  const auto used = hn::FirstN(d, width);
  for (int64_t next = 0; next < depth; next += kSide<T>) {
    const int64_t k = std::min(next, depth - kSide<T>);
    // Four iterations consume one cache line of each column. Together they prefetch one line for
    // each column of the next panel.
    for (int64_t j = next / kSide<T> % 4; j < kLanes<T>; j += 4)
      FetchIntoL2(from + (kLanes<T> + j) * stride + k);
    std::array<hn::Vec<Tag<T>>, kSide<T>> rows;
#pragma GCC unroll 4
    for (int64_t i = 0; i < kSide<T>; ++i) rows[i] = LoadBlocks(d, from + k, offsets.data() + i);
    rows = TransposeSquares<T>(rows);
#pragma GCC unroll 4
    for (int64_t i = 0; i < kSide<T>; ++i)
      hn::StoreU(hn::IfThenElseZero(used, rows[i]), d, to + (k + i) * kLanes<T>);
  }
}
#endif

template <class T>
void Pack(const PackBlock& given) {
  const PackBlock block = given;
  if (block.column_stride == 1) return PackRows<T>(block);
  for (int64_t column = 0; column < block.columns; column += kLanes<T>) {
    const T* from = reinterpret_cast<const T*>(block.from) + column * block.column_stride;
    T* to = reinterpret_cast<T*>(block.panels) + column / kLanes<T> * block.panel_stride;
    const int64_t width = std::min(kLanes<T>, block.columns - column);
#if HWY_TARGET != HWY_SCALAR
    if (block.depth_stride == 1 && block.depth >= kSide<T>) {
      PackColumns(from, block.column_stride, block.depth, width, to);
      continue;
    }
#endif
    for (int64_t k = 0; k < block.depth; ++k, from += block.depth_stride, to += kLanes<T>) {
      hn::StoreU(hn::Zero(Tag<T>()), Tag<T>(), to);
      for (int64_t j = 0; j < width; ++j) to[j] = from[j * block.column_stride];
    }
  }
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
