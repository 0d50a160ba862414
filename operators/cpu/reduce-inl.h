// Reduction steps. A row is folded in a fixed number of virtual lanes, whatever the vectors hold.
#if defined(OARLOCK_CPU_REDUCE_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_REDUCE_INL_H_
#undef OARLOCK_CPU_REDUCE_INL_H_
#else
#define OARLOCK_CPU_REDUCE_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "operators/cpu/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// An op on scalars, with the op that has its result in every lane.
template <class Scalar, class Vector>
struct FoldOf : Scalar {
  template <class V>
  static HWY_INLINE V Lanes(V a, V b) {
    return Vector::Apply(hn::DFromV<V>(), a, b);
  }
};

using SumFold = FoldOf<AddOp, AddLanes>;
using MaxFold = FoldOf<MaximumOp, MaximumLanes>;
using MinFold = FoldOf<MinimumOp, MinimumLanes>;

template <class T>
inline constexpr int64_t kVirtualLanes = 128 / sizeof(T);

// A longer row is cut in two, and so on, which keeps the error of a sum logarithmic.
inline constexpr int64_t kLongestPiece = 4096;

// Folds the upper half of the lanes into the lower, until one is left.
template <class Fold, int64_t kCount, class T>
HWY_INLINE T FoldHalves(T* lanes) {
  if constexpr (kCount == 1) {
    return lanes[0];
  } else {
    const hn::CappedTag<T, std::min(kCount / 2, kLanes<T>)> d;
    for (int64_t j = 0; j < kCount / 2; j += hn::MaxLanes(d)) {
      hn::StoreU(Fold::Lanes(hn::LoadU(d, lanes + j), hn::LoadU(d, lanes + j + kCount / 2)), d,
                 lanes + j);
    }
    return FoldHalves<Fold, kCount / 2>(lanes);
  }
}

template <class Fold, class T>
HWY_INLINE T FoldPiece(const T* row, int64_t count) {
  constexpr int64_t kVectors = kVirtualLanes<T> / kLanes<T>;
  T result = row[0];
  int64_t j = 1;
  if (count >= kVirtualLanes<T>) {
    const Tag<T> d;
    std::array<hn::Vec<Tag<T>>, kVectors> folds;
    for (int64_t v = 0; v < kVectors; ++v) folds[v] = hn::LoadU(d, row + v * kLanes<T>);
    for (j = kVirtualLanes<T>; j + kVirtualLanes<T> <= count; j += kVirtualLanes<T>) {
#pragma GCC unroll 8
      for (int64_t v = 0; v < kVectors; ++v)
        folds[v] = Fold::Lanes(folds[v], hn::LoadU(d, row + j + v * kLanes<T>));
    }
    std::array<T, kVirtualLanes<T>> lanes;
    for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(folds[v], d, lanes.data() + v * kLanes<T>);
    result = FoldHalves<Fold, kVirtualLanes<T>>(lanes.data());
  }
  for (; j < count; ++j) result = Fold::Apply(result, row[j]);
  return result;
}

template <class Fold, class T>
T FoldLongRow(const T* row, int64_t count) {
  if (count <= kLongestPiece) return FoldPiece<Fold>(row, count);
  const int64_t half = count / 2 / kVirtualLanes<T> * kVirtualLanes<T>;
  return Fold::Apply(FoldLongRow<Fold>(row, half), FoldLongRow<Fold>(row + half, count - half));
}

template <class Fold, class T>
void FoldRows(const VectorStep& step, std::byte* const* pointers, int64_t rows, int64_t columns) {
  const Rows<T> out(step, pointers, 0);
  const Rows<T> in(step, pointers, 1);
  for (int64_t i = 0; i < rows; ++i) {
    *out[i] = columns <= kLongestPiece ? FoldPiece<Fold>(in[i], columns)
                                       : FoldLongRow<Fold>(in[i], columns);
  }
}

// Rows [begin, end) into `out`, which holds a vector or more. As in Lanewise, the last vector is
// computed first.
template <class Fold, class D, class T>
HWY_INLINE void FoldBand(D d, T* out, const T* start, const Rows<T> in, int64_t begin, int64_t end,
                         int64_t columns) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  const int64_t edge = columns - kWidth;
  auto last = hn::LoadU(d, start + edge);
  for (int64_t i = begin; i < end; ++i) last = Fold::Lanes(last, hn::LoadU(d, in[i] + edge));
  int64_t j = 0;
  for (; j + 3 * kWidth < edge; j += 4 * kWidth) {
    std::array<hn::Vec<D>, 4> folds;
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) folds[v] = hn::LoadU(d, start + j + v * kWidth);
    for (int64_t i = begin; i < end; ++i) {
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v)
        folds[v] = Fold::Lanes(folds[v], hn::LoadU(d, in[i] + j + v * kWidth));
    }
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) hn::StoreU(folds[v], d, out + j + v * kWidth);
  }
  for (; j < edge; j += kWidth) {
    auto fold = hn::LoadU(d, start + j);
    for (int64_t i = begin; i < end; ++i) fold = Fold::Lanes(fold, hn::LoadU(d, in[i] + j));
    hn::StoreU(fold, d, out + j);
  }
  hn::StoreU(last, d, out + edge);
}

// Row after row into one row of output, which kFresh starts from the first. The folds stay in
// registers over a band, of no more rows than the hardware fetches side by side.
template <class Fold, class T, bool kFresh>
void FoldColumns(const VectorStep& step, std::byte* const* pointers, int64_t rows,
                 int64_t columns) {
  constexpr int64_t kBand = 8;
  T* out = Rows<T>(step, pointers, 0).first;
  const Rows<T> in(step, pointers, 1);
  const T* start = kFresh ? in[0] : out;
  int64_t begin = kFresh ? 1 : 0;
  do {
    const int64_t end = std::min(rows, begin + kBand);
    if (columns >= kLanes<T>) {
      FoldBand<Fold>(Tag<T>(), out, start, in, begin, end, columns);
    } else {
      FoldBand<Fold>(hn::CappedTag<T, 1>(), out, start, in, begin, end, columns);
    }
    start = out;
    begin = end;
  } while (begin < rows);
}

template <class Fold, class T>
VectorFunction FindFold(const VectorForm& form) {
  if (form.fold == VectorForm::Fold::kRows) return FoldRows<Fold, T>;
  return form.fold == VectorForm::Fold::kColumns ? FoldColumns<Fold, T, true>
                                                 : FoldColumns<Fold, T, false>;
}

template <class T>
VectorFunction FindReductionFor(const VectorForm& form) {
  if (form.name == "reduce_sum") return FindFold<SumFold, T>(form);
  if (form.name == "reduce_max") return FindFold<MaxFold, T>(form);
  if (form.name == "reduce_min") return FindFold<MinFold, T>(form);
  return nullptr;
}

inline VectorFunction FindReduction(const VectorForm& form) {
  if (form.input == DType::kFloat32) return FindReductionFor<float>(form);
  return form.input == DType::kFloat64 ? FindReductionFor<double>(form) : nullptr;
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
