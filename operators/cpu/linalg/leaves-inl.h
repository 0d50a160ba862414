// The parts of a large linear system that are not products.
#if defined(OARLOCK_CPU_LEAVES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_LEAVES_INL_H_
#undef OARLOCK_CPU_LEAVES_INL_H_
#else
#define OARLOCK_CPU_LEAVES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <utility>

#include "operators/cpu/linalg/linalg_library.h"
#include "operators/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// This many independent sums hide the latency of an addition.
inline constexpr int kLeafVectors = 4;

// Substitutes in the `columns` columns from `first` on, which fill at most kVectors vectors.
template <class T, int kVectors = kLeafVectors>
HWY_INLINE void SubstituteColumns(const SubstitutionLeaf<T> leaf, int64_t first, int64_t columns) {
  constexpr int64_t kLast = (kVectors - 1) * kLanes<T>;
  if constexpr (kVectors > 1) {
    if (columns <= kLast) return SubstituteColumns<T, kVectors - 1>(leaf, first, columns);
  }
  const Tag<T> d;
  const bool whole = columns == kVectors * kLanes<T>;
  T* const packed = leaf.packed + first / kLanes<T> * leaf.panel_stride;
  for (int64_t i = 0; i < leaf.n; ++i) {
    T* const x = leaf.x + i * leaf.x_row_stride + first;
    std::array<hn::Vec<Tag<T>>, kVectors> rest;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      rest[v] = whole || v + 1 < kVectors ? hn::LoadU(d, x + v * kLanes<T>)
                                          : LoadFirst(x + kLast, columns - kLast);
    }
    T* row = packed;
    for (int64_t j = 0; j < i; ++j, row += leaf.packed_row_stride) {
      const auto factor = hn::Set(d, leaf.a(i, j));
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        rest[v] = hn::Add(rest[v], hn::Mul(factor, hn::LoadU(d, row + v * leaf.panel_stride)));
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const auto solved = leaf.unit ? rest[v] : hn::Div(rest[v], hn::Set(d, leaf.a(i, i)));
      hn::StoreU(hn::Neg(solved), d, row + v * leaf.panel_stride);
      if (whole || v + 1 < kVectors) {
        hn::StoreU(solved, d, x + v * kLanes<T>);
      } else {
        StoreFirst(solved, x + kLast, columns - kLast);
      }
    }
  }
}

template <class T>
void SubstituteLeaf(const SubstitutionLeaf<T>& leaf) {
  constexpr int64_t kWidth = kLeafVectors * kLanes<T>;
  for (int64_t first = 0; first < leaf.columns; first += kWidth)
    SubstituteColumns(leaf, first, std::min(kWidth, leaf.columns - first));
}

// The position of the first of the largest magnitudes, where zeros follow the `count` elements.
// Magnitudes are compared as integers, so NaN beats any number.
template <class T>
HWY_INLINE int64_t FindPivot(const T* x, int64_t count) {
  const Tag<T> d;
  const hn::RebindToSigned<Tag<T>> bits;
  auto largest = hn::Zero(bits);
  for (int64_t i = 0; i < count; i += kLanes<T>)
    largest = hn::Max(largest, hn::BitCast(bits, hn::Abs(hn::LoadU(d, x + i))));
  largest = hn::MaxOfLanes(bits, largest);
  for (int64_t i = 0;; i += kLanes<T>) {
    const auto found = hn::Eq(largest, hn::BitCast(bits, hn::Abs(hn::LoadU(d, x + i))));
    if (!hn::AllFalse(bits, found)) return i + hn::FindFirstTrue(bits, found);
  }
}

// Each column takes the updates of all columns before it at once, so that it is written only twice.
template <class T>
bool EliminatePanel(T* panel, int64_t pitch, int64_t rows, int64_t columns, int64_t* exchanged) {
  static_assert(kLeafVectors * kLanes<T> <= kPanelPadding);
  const Tag<T> d;
  for (int64_t j = 0; j < columns; ++j) {
    T* const column = panel + j * pitch;
    std::fill_n(column + rows, kPanelPadding, 0);
    for (int64_t k = 0; k < j; ++k) {
      const T factor = column[k];
      for (int64_t i = k + 1; i < j; ++i) column[i] -= panel[k * pitch + i] * factor;
    }
    for (int64_t i = j; i < rows; i += kLeafVectors * kLanes<T>) {
      std::array<hn::Vec<Tag<T>>, kLeafVectors> rest;
#pragma GCC unroll 4
      for (int v = 0; v < kLeafVectors; ++v) rest[v] = hn::LoadU(d, column + i + v * kLanes<T>);
      for (int64_t k = 0; k < j; ++k) {
        const auto factor = hn::Set(d, column[k]);
        const T* const earlier = panel + k * pitch + i;
#pragma GCC unroll 4
        for (int v = 0; v < kLeafVectors; ++v)
          rest[v] = hn::Sub(rest[v], hn::Mul(hn::LoadU(d, earlier + v * kLanes<T>), factor));
      }
#pragma GCC unroll 4
      for (int v = 0; v < kLeafVectors; ++v) hn::StoreU(rest[v], d, column + i + v * kLanes<T>);
    }
    hn::StoreU(hn::Zero(d), d, column + rows);
    exchanged[j] = j + FindPivot(column + j, rows - j);
    for (int64_t k = 0; k < columns; ++k)
      std::swap(panel[k * pitch + j], panel[k * pitch + exchanged[j]]);
    if (column[j] == 0) return false;
    const auto pivot = hn::Set(d, column[j]);
    for (int64_t i = j + 1; i < rows; i += kLanes<T>)
      hn::StoreU(hn::Div(hn::LoadU(d, column + i), pivot), d, column + i);
  }
  return true;
}

template <class T>
HWY_INLINE void CopyElements(MatrixView<T> to, MatrixView<T> from, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to(i, j) = from(i, j);
  }
}

#if HWY_TARGET != HWY_SCALAR
// Copies one square of 16 bytes a side, from contiguous columns to contiguous rows.
template <class T>
HWY_INLINE void TransposeSquare(MatrixView<T> to, MatrixView<T> from) {
  const hn::Full128<T> d;
  if constexpr (hn::MaxLanes(d) == 2) {
    const auto left = hn::LoadU(d, &from(0, 0));
    const auto right = hn::LoadU(d, &from(0, 1));
    hn::StoreU(hn::InterleaveLower(d, left, right), d, &to(0, 0));
    hn::StoreU(hn::InterleaveUpper(d, left, right), d, &to(1, 0));
  } else {
    const auto c0 = hn::LoadU(d, &from(0, 0));
    const auto c1 = hn::LoadU(d, &from(0, 1));
    const auto c2 = hn::LoadU(d, &from(0, 2));
    const auto c3 = hn::LoadU(d, &from(0, 3));
    const auto low_even = hn::InterleaveLower(d, c0, c2);
    const auto low_odd = hn::InterleaveLower(d, c1, c3);
    const auto high_even = hn::InterleaveUpper(d, c0, c2);
    const auto high_odd = hn::InterleaveUpper(d, c1, c3);
    hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, &to(0, 0));
    hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, &to(1, 0));
    hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, &to(2, 0));
    hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, &to(3, 0));
  }
}
#endif

// The rows of `to` must be contiguous.
template <class T>
void CopyMatrix(MatrixView<T> to, MatrixView<T> from, int64_t rows, int64_t columns) {
  if (from.column_stride == 1 && columns >= kLanes<T>) {
    const Tag<T> d;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t next = 0; next < columns; next += kLanes<T>) {
        const int64_t j = std::min(next, columns - kLanes<T>);
        hn::StoreU(hn::LoadU(d, &from(i, 0) + j), d, &to(i, 0) + j);
      }
    }
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  // The last squares overlap the ones before them. A band is as tall as a cache line of `from`.
  constexpr int64_t kSquare = 16 / sizeof(T);
  if (from.row_stride == 1 && rows >= kSquare && columns >= kSquare) {
    for (int64_t band = 0; band < rows; band += kLine<T>) {
      for (int64_t right = 0; right < columns; right += kSquare) {
        const int64_t j = std::min(right, columns - kSquare);
        for (int64_t down = band; down < std::min(rows, band + kLine<T>); down += kSquare) {
          const int64_t i = std::min(down, rows - kSquare);
          TransposeSquare(to.From(i, j), from.From(i, j));
        }
      }
    }
    return;
  }
#endif
  CopyElements(to, from, rows, columns);
}

template <class T>
void ExchangeRows(T* a, T* b, int64_t count) {
  const Tag<T> d;
  int64_t j = 0;
  for (; j + kLanes<T> <= count; j += kLanes<T>) {
    const auto first = hn::LoadU(d, a + j);
    hn::StoreU(hn::LoadU(d, b + j), d, a + j);
    hn::StoreU(first, d, b + j);
  }
  for (; j < count; ++j) std::swap(a[j], b[j]);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
