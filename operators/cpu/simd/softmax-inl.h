// Attention's softmax and its gradient. The rows are short, so a tile program would spend as much
// time on the overhead between passes as in the passes themselves.
#if defined(OARLOCK_CPU_SOFTMAX_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_SOFTMAX_INL_H_
#undef OARLOCK_CPU_SOFTMAX_INL_H_
#else
#define OARLOCK_CPU_SOFTMAX_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <limits>

#include "framework/shape.h"
#include "operators/cpu/simd/reduce-inl.h"
#include "operators/nn/attention.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// A maximum that may drop a NaN. That is safe, since the NaN still reaches the whole row through
// the sum.
struct PlainMaxReducer {
  static constexpr double kNeutral = MaxReducer::kNeutral;

  template <class V>
  static HWY_INLINE V Lanes(V a, V b) {
    return hn::Max(a, b);
  }
};

// exp(x) for x <= 0, where subnormal results are flushed. That takes a third fewer instructions.
template <class D, class V>
HWY_INLINE V ExpOfNonPositive(D d, V x) {
  // From here down, the scale has the exponent of a subnormal number, and so is 0.
  const Exponential<D, V> e(d, AtLeast(x, hn::Set(d, Format<D>::kSingle ? -88 : -709)));
  const V scale = e.Scale();
  return hn::MulAdd(e.Growth(), scale, scale);
}

inline int64_t SeenBy(const SoftmaxRows& block, int64_t row) {
  return std::min(block.columns, block.seen + row);
}

// Calls `visit(v, column, pad)` for each vector of the first `count` columns, where v is its place
// among the virtual lanes. `pad(x, fill)` replaces the lanes of x that lie beyond those columns.
template <class T, class Visit>
HWY_INLINE void ForEachVector(int64_t count, const Visit& visit) {
  constexpr int64_t kVectors = kVirtualLanes<T> / kLanes<T>;
  const auto whole = [](auto x, auto) HWY_ATTR { return x; };
  int64_t j = 0;
  for (; j + kVirtualLanes<T> <= count; j += kVirtualLanes<T>) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) visit(v, j + v * kLanes<T>, whole);
  }
#pragma GCC unroll 8
  for (int64_t v = 0; v < kVectors; ++v, j += kLanes<T>) {
    if (j >= count) break;
    const auto inside = hn::FirstN(Tag<T>(), std::min(count - j, kLanes<T>));
    visit(v, j, [&](auto x, auto fill) HWY_ATTR { return hn::IfThenElse(inside, x, fill); });
  }
}

// Replaces each of the first `seen` elements of a row by `map(column)`, and the others by zeros.
template <class T, class Function>
HWY_INLINE void FinishRow(T* row, int64_t seen, int64_t columns, const Function& map) {
  const Tag<T> d;
  int64_t j = 0;
  for (; j < seen; j += kLanes<T>) hn::StoreU(map(j), d, row + j);
  for (; j < columns; j += kLanes<T>) hn::StoreU(hn::Zero(d), d, row + j);
}

// Each of the three passes runs over all the rows, so that the latencies of their reductions
// overlap.
template <class T, bool kMasks>
void SoftmaxOfRows(const SoftmaxRows& given) {
  const SoftmaxRows block = given;
  constexpr T kNothing = -std::numeric_limits<T>::infinity();
  const Tag<T> d;
  const auto scale = hn::Set(d, static_cast<T>(block.scale));
  std::array<T, kSoftmaxRows> reduced;
  T* const first = reinterpret_cast<T*>(block.weights);
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    auto maximum = Partials<PlainMaxReducer, T>::Neutral();
    ForEachVector<T>(SeenBy(block, i), [&](int64_t v, int64_t j, const auto& pad) HWY_ATTR {
      auto x = hn::Mul(hn::LoadU(d, row + j), scale);
      if constexpr (kMasks) {
        const auto mask =
            hn::LoadU(d, reinterpret_cast<const T*>(block.mask) + i * block.row_stride + j);
        x = hn::IfThenElse(hn::Le(mask, hn::Set(d, static_cast<T>(kAbsorbingMask))), mask,
                           hn::Add(x, mask));
      }
      x = pad(x, hn::Set(d, kNothing));
      hn::StoreU(x, d, row + j);
      maximum.Add(v, x);
    });
    reduced[i] = maximum.Result();
    if (block.blind_is_zero && reduced[i] == kNothing) reduced[i] = 0;
  }
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    const auto maximum = hn::Set(d, reduced[i]);
    auto sum = Partials<SumReducer, T>::Neutral();
    ForEachVector<T>(SeenBy(block, i), [&](int64_t v, int64_t j, const auto&) HWY_ATTR {
      const auto e = ExpOfNonPositive(d, hn::Sub(hn::LoadU(d, row + j), maximum));
      hn::StoreU(e, d, row + j);
      sum.Add(v, e);
    });
    const T total = sum.Result();
    reduced[i] = total == 0 ? 0 : 1 / total;
  }
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    const auto factor = hn::Set(d, reduced[i]);
    FinishRow(row, SeenBy(block, i), block.columns,
              [&](int64_t j) HWY_ATTR { return hn::Mul(hn::LoadU(d, row + j), factor); });
  }
}

template <class T>
void SoftmaxGradientOfRows(const SoftmaxRows& given) {
  const SoftmaxRows block = given;
  const Tag<T> d;
  std::array<T, kSoftmaxRows> means;
  for (int64_t i = 0; i < block.rows; ++i) {
    const T* const weights = reinterpret_cast<const T*>(block.weights) + i * block.row_stride;
    T* const slopes = reinterpret_cast<T*>(block.slopes) + i * block.row_stride;
    auto sum = Partials<SumReducer, T>::Neutral();
    ForEachVector<T>(SeenBy(block, i), [&](int64_t v, int64_t j, const auto& pad) HWY_ATTR {
      sum.Add(v, pad(hn::Mul(hn::LoadU(d, slopes + j), hn::LoadU(d, weights + j)), hn::Zero(d)));
    });
    means[i] = sum.Result();
  }
  const auto scale = hn::Set(d, static_cast<T>(block.scale));
  for (int64_t i = 0; i < block.rows; ++i) {
    const T* const weights = reinterpret_cast<const T*>(block.weights) + i * block.row_stride;
    T* const slopes = reinterpret_cast<T*>(block.slopes) + i * block.row_stride;
    const auto mean = hn::Set(d, means[i]);
    FinishRow(slopes, SeenBy(block, i), block.columns, [&](int64_t j) HWY_ATTR {
      const auto centred = hn::Sub(hn::LoadU(d, slopes + j), mean);
      return hn::Mul(hn::Mul(centred, hn::LoadU(d, weights + j)), scale);
    });
  }
}

inline void Softmax(DType dtype, const SoftmaxRows& block) {
  VisitFloat(dtype, [&]<class T>(T) {
    if (block.slopes != nullptr) return SoftmaxGradientOfRows<T>(block);
    block.mask != nullptr ? SoftmaxOfRows<T, true>(block) : SoftmaxOfRows<T, false>(block);
  });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
