// Attention's softmax and its gradient. Its rows are short, so the steps of a tile program would
// spend as long between passes as in them.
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
#include "operators/cpu/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// One fold of a row, in the virtual lanes of reduce-inl.h.
template <class Fold, class T>
struct RowFold {
  static constexpr int64_t kVectors = kVirtualLanes<T> / kLanes<T>;

  HWY_INLINE explicit RowFold(T neutral) {
    for (int64_t v = 0; v < kVectors; ++v) folds[v] = hn::Set(Tag<T>(), neutral);
  }
  HWY_INLINE void Add(int64_t v, hn::Vec<Tag<T>> x) { folds[v] = Fold::Lanes(folds[v], x); }
  HWY_INLINE T Result() const {
    std::array<T, kVirtualLanes<T>> lanes;
    for (int64_t v = 0; v < kVectors; ++v)
      hn::StoreU(folds[v], Tag<T>(), lanes.data() + v * kLanes<T>);
    return FoldHalves<Fold, kVirtualLanes<T>>(lanes.data());
  }

  std::array<hn::Vec<Tag<T>>, kVectors> folds;
};

// It may drop a NaN, which then reaches the whole row through the sum.
struct PlainMaxFold {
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

// Each pass takes several rows in turn, so that their folds overlap.
template <class T>
void SoftmaxOfRows(const SoftmaxRows& given) {
  const SoftmaxRows block = given;
  constexpr int64_t kVectors = RowFold<SumFold, T>::kVectors;
  constexpr T kNothing = -std::numeric_limits<T>::infinity();
  const Tag<T> d;
  const auto scale = hn::Set(d, static_cast<T>(block.scale));
  std::array<T, kSoftmaxRows> folded;
  T* const first = reinterpret_cast<T*>(block.weights);
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    const int64_t seen = SeenBy(block, i);
    RowFold<PlainMaxFold, T> maximum(kNothing);
    for (int64_t start = 0; start < seen; start += kVirtualLanes<T>) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) {
        const int64_t j = start + v * kLanes<T>;
        auto x = hn::Mul(hn::LoadU(d, row + j), scale);
        if (j + kLanes<T> > seen)
          x = hn::IfThenElse(FirstLanes<T>(seen - j), x, hn::Set(d, kNothing));
        hn::StoreU(x, d, row + j);
        maximum.Add(v, x);
      }
    }
    folded[i] = maximum.Result();
  }
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    const auto maximum = hn::Set(d, folded[i]);
    RowFold<SumFold, T> sum(0);
    for (int64_t start = 0; start < SeenBy(block, i); start += kVirtualLanes<T>) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) {
        T* const at = row + start + v * kLanes<T>;
        const auto e = ExpOp::Apply(d, hn::Sub(hn::LoadU(d, at), maximum));
        hn::StoreU(e, d, at);
        sum.Add(v, e);
      }
    }
    folded[i] = 1 / sum.Result();
  }
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = first + i * block.row_stride;
    const auto factor = hn::Set(d, folded[i]);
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
    RowFold<SumFold, T> sum(0);
    for (int64_t start = 0; start < block.columns; start += kVirtualLanes<T>) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < RowFold<SumFold, T>::kVectors; ++v) {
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
  const bool single = dtype == DType::kFloat32;
  if (block.slopes == nullptr)
    return single ? SoftmaxOfRows<float>(block) : SoftmaxOfRows<double>(block);
  single ? SoftmaxGradientOfRows<float>(block) : SoftmaxGradientOfRows<double>(block);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
