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

// The accumulators for reducing one row, in the virtual lanes of reduce-inl.h.
template <class Reducer, class T>
struct RowReducer {
  static constexpr int64_t kVectors = kVirtualLanes<T> / kLanes<T>;

  HWY_INLINE explicit RowReducer(T neutral) {
    for (int64_t v = 0; v < kVectors; ++v) partials[v] = hn::Set(Tag<T>(), neutral);
  }
  HWY_INLINE void Add(int64_t v, hn::Vec<Tag<T>> x) {
    partials[v] = Reducer::Lanes(partials[v], x);
  }
  HWY_INLINE T Result() const {
    std::array<T, kVirtualLanes<T>> lanes;
    for (int64_t v = 0; v < kVectors; ++v)
      hn::StoreU(partials[v], Tag<T>(), lanes.data() + v * kLanes<T>);
    return ReduceHalves<Reducer, kVirtualLanes<T>>(lanes.data());
  }

  std::array<hn::Vec<Tag<T>>, kVectors> partials;
};

// A maximum that may drop a NaN. That is safe, since the NaN still reaches the whole row through
// the sum.
struct PlainMaxReducer {
  template <class V>
  static HWY_INLINE V Lanes(V a, V b) {
    return hn::Max(a, b);
  }
};

inline int64_t SeenBy(const SoftmaxRows& block, int64_t row) {
  return std::min(block.columns, block.seen + row);
}

template <class T>
HWY_INLINE auto FirstLanes(int64_t count) {
  return hn::FirstN(Tag<T>(), std::clamp<int64_t>(count, 0, kLanes<T>));
}

// Each of the three passes runs over all the rows, so that the latencies of their reductions
// overlap.
template <class T>
void SoftmaxOfRows(const SoftmaxRows& given) {
  const SoftmaxRows block = given;
  constexpr int64_t kVectors = RowReducer<SumReducer, T>::kVectors;
  constexpr T kNothing = -std::numeric_limits<T>::infinity();
  const Tag<T> d;
  const auto scale = hn::Set(d, static_cast<T>(block.scale));
  std::array<T, kSoftmaxRows> reduced;
  T* const first = reinterpret_cast<T*>(block.weights);
  const T* const masks = reinterpret_cast<const T*>(block.mask);
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    const int64_t seen = SeenBy(block, i);
    RowReducer<PlainMaxReducer, T> maximum(kNothing);
    for (int64_t start = 0; start < seen; start += kVirtualLanes<T>) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) {
        const int64_t j = start + v * kLanes<T>;
        auto x = hn::Mul(hn::LoadU(d, row + j), scale);
        if (masks != nullptr) {
          const auto mask = hn::LoadU(d, masks + i * block.row_stride + j);
          x = hn::IfThenElse(hn::Le(mask, hn::Set(d, static_cast<T>(kAbsorbingMask))), mask,
                             hn::Add(x, mask));
        }
        if (j + kLanes<T> > seen)
          x = hn::IfThenElse(FirstLanes<T>(seen - j), x, hn::Set(d, kNothing));
        hn::StoreU(x, d, row + j);
        maximum.Add(v, x);
      }
    }
    reduced[i] = maximum.Result();
    if (block.blind_is_zero && reduced[i] == kNothing) reduced[i] = 0;
  }
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    const auto maximum = hn::Set(d, reduced[i]);
    RowReducer<SumReducer, T> sum(0);
    for (int64_t start = 0; start < SeenBy(block, i); start += kVirtualLanes<T>) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) {
        T* const at = row + start + v * kLanes<T>;
        const auto e = ExpOp::Apply(d, hn::Sub(hn::LoadU(d, at), maximum));
        hn::StoreU(e, d, at);
        sum.Add(v, e);
      }
    }
    const T total = sum.Result();
    reduced[i] = total == 0 ? 0 : 1 / total;
  }
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    const auto factor = hn::Set(d, reduced[i]);
    const int64_t end = RoundUp(SeenBy(block, i), kVirtualLanes<T>);
    int64_t j = 0;
    for (; j < end; j += kLanes<T>) hn::StoreU(hn::Mul(hn::LoadU(d, row + j), factor), d, row + j);
    for (; j < block.columns; j += kLanes<T>) hn::StoreU(hn::Zero(d), d, row + j);
  }
}

template <class T>
void SoftmaxGradientOfRows(const SoftmaxRows& given) {
  const SoftmaxRows block = given;
  const Tag<T> d;
  std::array<T, kSoftmaxRows> means;
  const T* const weights = reinterpret_cast<const T*>(block.weights);
  T* const slopes = reinterpret_cast<T*>(block.slopes);
  for (int64_t i = 0; i < block.rows; ++i) {
    RowReducer<SumReducer, T> sum(0);
    for (int64_t start = 0; start < block.columns; start += kVirtualLanes<T>) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < RowReducer<SumReducer, T>::kVectors; ++v) {
        const int64_t j = start + v * kLanes<T>;
        const int64_t at = i * block.row_stride + j;
        auto term = hn::Mul(hn::LoadU(d, slopes + at), hn::LoadU(d, weights + at));
        if (j + kLanes<T> > block.columns)
          term = hn::IfThenElseZero(FirstLanes<T>(block.columns - j), term);
        sum.Add(v, term);
      }
    }
    means[i] = sum.Result();
  }
  const auto scale = hn::Set(d, static_cast<T>(block.scale));
  for (int64_t i = 0; i < block.rows; ++i) {
    const auto mean = hn::Set(d, means[i]);
    for (int64_t at = i * block.row_stride; at < i * block.row_stride + block.columns;
         at += kLanes<T>) {
      const auto centred = hn::Sub(hn::LoadU(d, slopes + at), mean);
      hn::StoreU(hn::Mul(hn::Mul(centred, hn::LoadU(d, weights + at)), scale), d, slopes + at);
    }
  }
}

inline void Softmax(DType dtype, const SoftmaxRows& block) {
  VisitFloat(dtype, [&]<class T>(T) {
    block.slopes == nullptr ? SoftmaxOfRows<T>(block) : SoftmaxGradientOfRows<T>(block);
  });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
