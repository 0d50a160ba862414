// The vector code of planar_kernel.h, whose lanes hold adjacent pixels.
#if defined(OARLOCK_CPU_PLANES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_PLANES_INL_H_
#undef OARLOCK_CPU_PLANES_INL_H_
#else
#define OARLOCK_CPU_PLANES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// Transposes a square of 16 bytes a side. Unlike wider ones, it suits images with few channels.
template <class T>
HWY_INLINE void TransposeSmallSquare(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  const hn::Full128<T> d;
  const auto first = hn::LoadU(d, from);
  const auto second = hn::LoadU(d, from + from_stride);
  if constexpr (sizeof(T) == 8) {
    hn::StoreU(hn::InterleaveLower(d, first, second), d, to);
    hn::StoreU(hn::InterleaveUpper(d, first, second), d, to + to_stride);
  } else {
    const auto third = hn::LoadU(d, from + 2 * from_stride);
    const auto fourth = hn::LoadU(d, from + 3 * from_stride);
    const auto low_even = hn::InterleaveLower(d, first, third);
    const auto low_odd = hn::InterleaveLower(d, second, fourth);
    const auto high_even = hn::InterleaveUpper(d, first, third);
    const auto high_odd = hn::InterleaveUpper(d, second, fourth);
    hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, to);
    hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, to + to_stride);
    hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * to_stride);
    hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * to_stride);
  }
}
#endif

template <class T>
void CopyTransposed(const TransposedCopy& given) {
  const auto [source, from_stride, target, to_stride, rows, columns] = given;
  const T* const from = reinterpret_cast<const T*>(source);
  T* const to = reinterpret_cast<T*>(target);
#if HWY_TARGET != HWY_SCALAR
  // At a remainder, the last squares overlap the previous ones.
  constexpr int64_t kSquare = 16 / sizeof(T);
  if (std::min(rows, columns) >= kSquare) {
    for (int64_t column = 0; column < columns; column += kSquare) {
      const int64_t j = std::min(column, columns - kSquare);
      for (int64_t row = 0; row < rows; row += kSquare) {
        const int64_t i = std::min(row, rows - kSquare);
        TransposeSmallSquare(from + i * from_stride + j, from_stride, to + j * to_stride + i,
                             to_stride);
      }
    }
    return;
  }
#endif
  const auto copy = [](const T* in, int64_t in_step, T* out, int64_t out_step, int64_t count) {
    if (in_step == 1 && out_step == 1) {
      std::memcpy(out, in, count * sizeof(T));
    } else {
      for (int64_t k = 0; k < count; ++k) out[k * out_step] = in[k * in_step];
    }
  };
  if (rows < columns) {
    for (int64_t i = 0; i < rows; ++i) copy(from + i * from_stride, 1, to + i, to_stride, columns);
  } else {
    for (int64_t j = 0; j < columns; ++j) copy(from + j, from_stride, to + j * to_stride, 1, rows);
  }
}

// Calls `visit(first row, number of rows as a constant)` for nearly equal tiles of up to four rows.
template <class Visit>
HWY_INLINE void ForEachPlaneTile(int64_t rows, const Visit& visit) {
  for (int64_t row = 0, tiles = CeilDiv(rows, 4); tiles > 0; --tiles) {
    const int64_t count = CeilDiv(rows - row, tiles);
    if (count == 1) visit(row, std::integral_constant<int, 1>());
    if (count == 2) visit(row, std::integral_constant<int, 2>());
    if (count == 3) visit(row, std::integral_constant<int, 3>());
    if (count == 4) visit(row, std::integral_constant<int, 4>());
    row += count;
  }
}

template <class T, int kRows>
HWY_NOINLINE void MultiplyPlaneRows(const PlaneProduct& given, int64_t row) {
  // A tile has enough sums to hide the latency of a multiply-add, and fits in 16 registers.
  constexpr int kVectors = kRows == 1 ? 8 : kRows == 2 ? 4 : 3;
  static_assert(kVectors * kLanes<T> * sizeof(T) <= kPlaneSlackBytes);
  const Tag<T> d;
  const PlaneProduct block = given;
  const T* const weights = reinterpret_cast<const T*>(block.c) + row * block.c_stride;
  for (int64_t p = 0; p < block.length; p += kVectors * kLanes<T>) {
    std::array<std::array<hn::Vec<Tag<T>>, kVectors>, kRows> sums;
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
    for (int64_t k = 0; k < block.depth; ++k) {
      const T* const a = reinterpret_cast<const T*>(block.a) + p + block.in_a[k];
      const T* const c = weights + block.in_c[k];
      std::array<hn::Vec<Tag<T>>, kVectors> pixels;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) pixels[v] = hn::LoadU(d, a + v * kLanes<T>);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        const auto factor = hn::Set(d, c[i * block.c_stride]);
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(pixels[v], factor, sums[i][v]);
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) {
      T* const to = reinterpret_cast<T*>(block.b) + (row + i / kVectors) * block.b_stride + p +
                    i % kVectors * kLanes<T>;
      const auto sum = sums[i / kVectors][i % kVectors];
      hn::StoreU(block.accumulate ? hn::Add(hn::LoadU(d, to), sum) : sum, d, to);
    }
  }
}

template <class T>
void MultiplyPlanes(const PlaneProduct& block) {
  ForEachPlaneTile(block.rows, [&](int64_t row, auto rows) HWY_ATTR {
    MultiplyPlaneRows<T, decltype(rows)::value>(block, row);
  });
}

// A narrow vector takes several turns, each at some of the lanes.
template <class T, int kRows>
HWY_NOINLINE void CorrelatePlaneRows(const PlaneProduct& given, int64_t row) {
  constexpr int kTaps = kRows == 1 ? 9 : kRows == 2 ? 5 : 3;
  constexpr int64_t kAllLanes = kPlaneLaneBytes / sizeof(T);
  const Tag<T> d;
  const PlaneProduct block = given;
  const T* const b = reinterpret_cast<const T*>(block.b) + row * block.b_stride;
  const T* const mask = reinterpret_cast<const T*>(block.mask);
  for (int64_t k = 0; k < block.depth; k += kTaps) {
    std::array<const T*, kTaps> a;
#pragma GCC unroll 9
    for (int t = 0; t < kTaps; ++t)
      a[t] = reinterpret_cast<const T*>(block.a) + block.in_a[std::min(k + t, block.depth - 1)];
    for (int64_t lane = 0; lane < kAllLanes; lane += kLanes<T>) {
      std::array<std::array<hn::Vec<Tag<T>>, kTaps>, kRows> sums;
#pragma GCC unroll 12
      for (int i = 0; i < kRows * kTaps; ++i) sums[i / kTaps][i % kTaps] = hn::Zero(d);
      for (int64_t p = lane; p < block.length + lane; p += kAllLanes) {
        const auto keep = hn::LoadU(d, mask + p);
        std::array<hn::Vec<Tag<T>>, kTaps> pixels;
#pragma GCC unroll 9
        for (int t = 0; t < kTaps; ++t) pixels[t] = hn::And(hn::LoadU(d, a[t] + p), keep);
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) {
          const auto factor = hn::LoadU(d, b + i * block.b_stride + p);
#pragma GCC unroll 9
          for (int t = 0; t < kTaps; ++t) sums[i][t] = hn::MulAdd(pixels[t], factor, sums[i][t]);
        }
      }
#pragma GCC unroll 12
      for (int i = 0; i < kRows * kTaps; ++i) {
        if (k + i % kTaps >= block.depth) continue;
        T* const to = reinterpret_cast<T*>(block.c) +
                      ((row + i / kTaps) * block.depth + k + i % kTaps) * kAllLanes + lane;
        hn::StoreU(hn::Add(hn::LoadU(d, to), sums[i / kTaps][i % kTaps]), d, to);
      }
    }
  }
}

template <class T>
void CorrelatePlanes(const PlaneProduct& block) {
  ForEachPlaneTile(block.rows, [&](int64_t row, auto rows) HWY_ATTR {
    CorrelatePlaneRows<T, decltype(rows)::value>(block, row);
  });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
