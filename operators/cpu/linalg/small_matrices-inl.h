// Linear systems of one leaf, with a matrix in each lane. A matrix alone takes the same steps in
// vectors of one lane.
#if defined(OARLOCK_CPU_SMALL_MATRICES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_SMALL_MATRICES_INL_H_
#undef OARLOCK_CPU_SMALL_MATRICES_INL_H_
#else
#define OARLOCK_CPU_SMALL_MATRICES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "operators/cpu/linalg/linalg_library.h"
#include "operators/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Matrices with their elements interleaved: each cell is a vector. Lanes past the last matrix
// repeat it, so that they fail only if it does.
template <class D>
struct Interleaved {
  using T = hn::TFromD<D>;
  static constexpr int64_t kWidth = hn::MaxLanes(D());

  static HWY_INLINE Interleaved In(T* scratch, int64_t columns) {
    return {{scratch, columns * kWidth, kWidth}};
  }

  HWY_INLINE hn::Vec<D> operator()(int64_t i, int64_t j) const {
    return hn::LoadU(D(), &cells(i, j));
  }
  HWY_INLINE void Set(int64_t i, int64_t j, hn::Vec<D> x) const {
    hn::StoreU(x, D(), &cells(i, j));
  }
  HWY_INLINE MatrixView<T> Lane(int64_t lane) const {
    return {cells.data + lane, cells.row_stride, cells.column_stride};
  }

  HWY_INLINE void Read(const LaneMatrices<T>& from, int64_t count, int64_t n) const {
    std::array<const T*, kWidth> starts;
    for (int64_t lane = 0; lane < kWidth; ++lane)
      starts[lane] = from.data[std::min(lane, count - 1)];
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        const int64_t offset = i * from.row_stride + j * from.column_stride;
        T* const cell = &cells(i, j);
#pragma GCC unroll 16
        for (int64_t lane = 0; lane < kWidth; ++lane) cell[lane] = starts[lane][offset];
      }
    }
  }

  HWY_INLINE void Write(const LaneMatrices<T>& to, int64_t count, int64_t rows,
                        int64_t columns) const {
    for (int64_t lane = 0; lane < count; ++lane) {
      const MatrixView<T> matrix = to[lane];
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j) matrix(i, j) = Lane(lane)(i, j);
      }
    }
  }

  MatrixView<T> cells;
};

// Of equal candidates for a pivot the first wins, and NaN beats any number.
template <class D, class T>
int64_t LuInLanes(D d, const SmallMatrices<T>& given) {
  const int64_t n = given.n;
  const auto m = Interleaved<D>::In(given.scratch, n + 1);
  m.Read(given.a, given.count, n);
  auto singular = hn::FirstN(d, 0);
  for (int64_t k = 0; k < n; ++k) {
    auto largest = hn::Abs(m(k, k));
    auto row = hn::Set(d, static_cast<T>(k));
    for (int64_t i = k + 1; i < n; ++i) {
      const auto size = hn::Abs(m(i, k));
      const auto wins = hn::Or(hn::Gt(size, largest), hn::Not(hn::Eq(size, size)));
      largest = hn::IfThenElse(wins, size, largest);
      row = hn::IfThenElse(wins, hn::Set(d, static_cast<T>(i)), row);
    }
    m.Set(k, n, row);
    for (int64_t lane = 0; lane < m.kWidth; ++lane) {
      const MatrixView<T> own = m.Lane(lane);
      const auto other = static_cast<int64_t>(own(k, n));
      for (int64_t j = 0; other != k && j < n; ++j) std::swap(own(k, j), own(other, j));
    }
    const auto pivot = m(k, k);
    singular = hn::Or(singular, hn::Eq(pivot, hn::Zero(d)));
    for (int64_t i = k + 1; i < n; ++i) {
      const auto factor = hn::Div(m(i, k), pivot);
      m.Set(i, k, factor);
      for (int64_t j = k + 1; j < n; ++j) m.Set(i, j, hn::Sub(m(i, j), hn::Mul(factor, m(k, j))));
    }
  }
  m.Write(given.out, given.count, n, n + 1);
  return hn::FindFirstTrue(d, singular);
}

template <class D, class T>
int64_t CholeskyInLanes(D d, const SmallMatrices<T>& given) {
  const int64_t n = given.n;
  const auto m = Interleaved<D>::In(given.scratch, n);
  m.Read(given.a, given.count, n);
  auto indefinite = hn::FirstN(d, 0);
  for (int64_t j = 0; j < n; ++j) {
    auto root = hn::Zero(d);
    for (int64_t i = j; i < n; ++i) {
      auto rest = m(i, j);
      for (int64_t k = 0; k < j; ++k) rest = hn::Sub(rest, hn::Mul(m(i, k), m(j, k)));
      if (i == j) {
        indefinite = hn::Or(indefinite, hn::Not(hn::Gt(rest, hn::Zero(d))));
        m.Set(j, j, root = hn::Sqrt(rest));
      } else {
        m.Set(i, j, hn::Div(rest, root));
        m.Set(j, i, hn::Zero(d));
      }
    }
  }
  m.Write(given.out, given.count, n, n);
  return hn::FindFirstTrue(d, indefinite);
}

// Solves for one column in place, with the arithmetic of SubstituteLeaf. Returns the lanes that
// have a zero on the diagonal.
template <class D>
HWY_INLINE hn::Mask<D> SubstituteInLanes(Interleaved<D> a, int64_t n, TrianglePart part,
                                         Interleaved<D> x) {
  if (part.upper) {
    a.cells = a.cells.Reversed(n);
    x.cells = {&x.cells(n - 1, 0), -x.cells.row_stride};
  }
  auto singular = hn::FirstN(D(), 0);
  for (int64_t i = 0; i < n; ++i) {
    auto rest = x(i, 0);
    for (int64_t j = 0; j < i; ++j) rest = hn::Sub(rest, hn::Mul(a(i, j), x(j, 0)));
    if (!part.unit) {
      singular = hn::Or(singular, hn::Eq(a(i, i), hn::Zero(D())));
      rest = hn::Div(rest, a(i, i));
    }
    x.Set(i, 0, rest);
  }
  return singular;
}

template <class D, class T>
int64_t SolveInLanes(D d, const SmallMatrices<T>& given, const LaneMatrices<T>& b, int64_t columns,
                     const SolvingSteps& steps) {
  constexpr int64_t kWidth = Interleaved<D>::kWidth;
  const int64_t n = given.n;
  auto a = Interleaved<D>::In(given.scratch, n);
  const auto x = Interleaved<D>::In(given.scratch + n * n * kWidth, 1);
  a.Read(given.a, given.count, n);
  if (steps.transpose) a.cells = a.cells.Transposed();

  // For each lane, the row of A that each row of its factors has come from.
  std::array<std::array<int32_t, frozen::kLinalgLeaf>, kWidth> origins;
  for (int64_t lane = 0; steps.factored && lane < given.count; ++lane) {
    auto& origin = origins[lane];
    for (int32_t i = 0; i < n; ++i) origin[i] = i;
    for (int64_t i = 0; i < n; ++i) std::swap(origin[i], origin[ExchangedRow(given.a[lane], n, i)]);
  }
  const bool reorders_b = steps.factored && !steps.transpose;
  const bool reorders_x = steps.factored && steps.transpose;

  auto singular = hn::FirstN(d, 0);
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const int64_t own = std::min(lane, given.count - 1);
      for (int64_t i = 0; i < n; ++i)
        x.Lane(lane)(i, 0) = b[own](reorders_b ? origins[own][i] : i, j);
    }
    singular = hn::Or(singular, SubstituteInLanes(a, n, steps.first, x));
    if (steps.factored) singular = hn::Or(singular, SubstituteInLanes(a, n, steps.second, x));
    for (int64_t lane = 0; lane < given.count; ++lane) {
      for (int64_t i = 0; i < n; ++i)
        given.out[lane](reorders_x ? origins[lane][i] : i, j) = x.Lane(lane)(i, 0);
    }
  }
  return hn::FindFirstTrue(d, singular);
}

template <class T>
using OneLane = hn::CappedTag<T, 1>;

template <class T>
int64_t SmallLu(const SmallMatrices<T>& given) {
  return given.count == 1 ? LuInLanes(OneLane<T>(), given) : LuInLanes(Tag<T>(), given);
}

template <class T>
int64_t SmallCholesky(const SmallMatrices<T>& given) {
  return given.count == 1 ? CholeskyInLanes(OneLane<T>(), given) : CholeskyInLanes(Tag<T>(), given);
}

template <class T>
int64_t SmallSolve(const SmallMatrices<T>& given, const LaneMatrices<T>& b, int64_t columns,
                   const SolvingSteps& steps) {
  return given.count == 1 ? SolveInLanes(OneLane<T>(), given, b, columns, steps)
                          : SolveInLanes(Tag<T>(), given, b, columns, steps);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
