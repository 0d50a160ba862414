// The transforms of Winograd's F(2 x 2, 3 x 3); see winograd_kernel.h.
#if defined(OARLOCK_CPU_WINOGRAD_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_WINOGRAD_INL_H_
#undef OARLOCK_CPU_WINOGRAD_INL_H_
#else
#define OARLOCK_CPU_WINOGRAD_INL_H_
#endif

#include <hwy/highway.h>

#include <array>

#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Channel counts are mostly multiples of 8, so the remainder is often half a vector.
template <class T>
inline constexpr int64_t kHalfLanes = (kLanes<T> + 1) / 2;
template <class T>
using HalfTag = hn::CappedTag<T, kHalfLanes<T>>;

// Each of these structs is a 1-D transform. It is applied to a square's rows, and then to its
// columns.

struct FromPatch {
  static constexpr int kFrom = 4, kTo = 4;
  template <class D, class V>
  static HWY_INLINE std::array<V, kTo> Apply(D, const std::array<V, kFrom>& x) {
    return {hn::Sub(x[0], x[2]), hn::Add(x[1], x[2]), hn::Sub(x[2], x[1]), hn::Sub(x[1], x[3])};
  }
};

struct FromWeights {
  static constexpr int kFrom = 3, kTo = 4;
  template <class D, class V>
  static HWY_INLINE std::array<V, kTo> Apply(D d, const std::array<V, kFrom>& w) {
    const V ends = hn::Mul(hn::Add(w[0], w[2]), hn::Set(d, 0.5));
    const V middle = hn::Mul(w[1], hn::Set(d, 0.5));
    return {w[0], hn::Add(ends, middle), hn::Sub(ends, middle), w[2]};
  }
};

struct ToTile {
  static constexpr int kFrom = 4, kTo = 2;
  template <class D, class V>
  static HWY_INLINE std::array<V, kTo> Apply(D, const std::array<V, kFrom>& m) {
    return {hn::Add(m[0], hn::Add(m[1], m[2])), hn::Sub(hn::Sub(m[1], m[2]), m[3])};
  }
};

// The transpose of ToTile.
struct FromTile {
  static constexpr int kFrom = 2, kTo = 4;
  template <class D, class V>
  static HWY_INLINE std::array<V, kTo> Apply(D, const std::array<V, kFrom>& y) {
    return {y[0], hn::Add(y[0], y[1]), hn::Sub(y[0], y[1]), hn::Neg(y[1])};
  }
};

// The transpose of FromWeights.
struct ToWeights {
  static constexpr int kFrom = 4, kTo = 3;
  template <class D, class V>
  static HWY_INLINE std::array<V, kTo> Apply(D d, const std::array<V, kFrom>& u) {
    const V mean = hn::Mul(hn::Add(u[1], u[2]), hn::Set(d, 0.5));
    return {hn::Add(u[0], mean), hn::Mul(hn::Sub(u[1], u[2]), hn::Set(d, 0.5)),
            hn::Add(mean, u[3])};
  }
};

template <class Line, bool kToPlanes, class D>
HWY_INLINE void TransformLanes(D d, const WinogradSquare& square, int64_t j) {
  using T = hn::TFromD<D>;
  T* const planes = reinterpret_cast<T*>(square.planes) + j;
  std::array<std::array<hn::Vec<D>, Line::kFrom>, Line::kTo> columns;
#pragma GCC unroll 4
  for (int y = 0; y < Line::kFrom; ++y) {
    std::array<hn::Vec<D>, Line::kFrom> row;
#pragma GCC unroll 4
    for (int x = 0; x < Line::kFrom; ++x) {
      const int i = y * Line::kFrom + x;
      row[x] = hn::LoadU(d, kToPlanes ? reinterpret_cast<T*>(square.cells[i]) + j
                                      : planes + i * square.plane_stride);
    }
    const auto mapped = Line::Apply(d, row);
#pragma GCC unroll 4
    for (int x = 0; x < Line::kTo; ++x) columns[x][y] = mapped[x];
  }
#pragma GCC unroll 4
  for (int x = 0; x < Line::kTo; ++x) {
    const auto mapped = Line::Apply(d, columns[x]);
#pragma GCC unroll 4
    for (int y = 0; y < Line::kTo; ++y) {
      const int i = y * Line::kTo + x;
      hn::StoreU(
          mapped[y], d,
          kToPlanes ? planes + i * square.plane_stride : reinterpret_cast<T*>(square.cells[i]) + j);
    }
  }
}

template <class T, class Line, bool kToPlanes>
void Transform(const WinogradSquare& given) {
  const WinogradSquare square = given;
  int64_t j = 0;
  for (; j + kLanes<T> <= square.count; j += kLanes<T>)
    TransformLanes<Line, kToPlanes>(Tag<T>(), square, j);
  for (; j + kHalfLanes<T> <= square.count; j += kHalfLanes<T>)
    TransformLanes<Line, kToPlanes>(HalfTag<T>(), square, j);
  for (; j < square.count; ++j) TransformLanes<Line, kToPlanes>(hn::CappedTag<T, 1>(), square, j);
}

template <class T>
WinogradFunctions WinogradFunctionsOf() {
  return {Transform<T, FromPatch, true>, Transform<T, FromWeights, true>,
          Transform<T, FromTile, true>, Transform<T, ToTile, false>,
          Transform<T, ToWeights, false>};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
