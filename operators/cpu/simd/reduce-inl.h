// Reduction steps. A row is reduced in a fixed number of virtual lanes, so the order of operations
// does not depend on the hardware's vector width.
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

#include "framework/program/frozen_costs.h"
#include "operators/cpu/simd/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Pairs a scalar op with the vector op that computes the same in every lane.
template <class Scalar, class Vector>
struct ReducerOf : Scalar {
  template <class V>
  static HWY_INLINE V Lanes(V a, V b) {
    return Vector::Apply(hn::DFromV<V>(), a, b);
  }
};

using SumReducer = ReducerOf<AddOp, AddLanes>;
using MaxReducer = ReducerOf<MaximumOp, MaximumLanes>;
using MinReducer = ReducerOf<MinimumOp, MinimumLanes>;

template <class T>
inline constexpr int64_t kVirtualLanes = frozen::kVirtualLaneBytes / sizeof(T);

// Reduces the upper half of the lanes into the lower, until one is left.
template <class Reducer, int64_t kCount, class T>
HWY_INLINE T ReduceHalves(T* lanes) {
  if constexpr (kCount == 1) {
    return lanes[0];
  } else {
    const hn::CappedTag<T, std::min(kCount / 2, kLanes<T>)> d;
    for (int64_t j = 0; j < kCount / 2; j += hn::MaxLanes(d)) {
      hn::StoreU(Reducer::Lanes(hn::LoadU(d, lanes + j), hn::LoadU(d, lanes + j + kCount / 2)), d,
                 lanes + j);
    }
    return ReduceHalves<Reducer, kCount / 2>(lanes);
  }
}

template <class Reducer, class T>
HWY_INLINE T ReducePiece(const T* row, int64_t count) {
  constexpr int64_t kVectors = kVirtualLanes<T> / kLanes<T>;
  T result = row[0];
  int64_t j = 1;
  if (count >= kVirtualLanes<T>) {
    const Tag<T> d;
    std::array<hn::Vec<Tag<T>>, kVectors> partials;
    for (int64_t v = 0; v < kVectors; ++v) partials[v] = hn::LoadU(d, row + v * kLanes<T>);
    for (j = kVirtualLanes<T>; j + kVirtualLanes<T> <= count; j += kVirtualLanes<T>) {
#pragma GCC unroll 8
      for (int64_t v = 0; v < kVectors; ++v)
        partials[v] = Reducer::Lanes(partials[v], hn::LoadU(d, row + j + v * kLanes<T>));
    }
    std::array<T, kVirtualLanes<T>> lanes;
    for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(partials[v], d, lanes.data() + v * kLanes<T>);
    result = ReduceHalves<Reducer, kVirtualLanes<T>>(lanes.data());
  }
  for (; j < count; ++j) result = Reducer::Apply(result, row[j]);
  return result;
}

template <class Reducer, class T>
T ReduceLongRow(const T* row, int64_t count) {
  if (count <= frozen::kLongestRowPiece) return ReducePiece<Reducer>(row, count);
  const int64_t half = count / 2 / kVirtualLanes<T> * kVirtualLanes<T>;
  return Reducer::Apply(ReduceLongRow<Reducer>(row, half),
                        ReduceLongRow<Reducer>(row + half, count - half));
}

template <class Reducer, class T>
void ReduceRows(const VectorStep& step, std::byte* const* pointers, int64_t rows, int64_t columns) {
  const Rows<T> out(step, pointers, 0);
  const Rows<T> in(step, pointers, 1);
  for (int64_t i = 0; i < rows; ++i) {
    *out[i] = columns <= frozen::kLongestRowPiece ? ReducePiece<Reducer>(in[i], columns)
                                                  : ReduceLongRow<Reducer>(in[i], columns);
  }
}

// Reduces the row `start` and rows [begin, end) of `in` into `out`, which is at least one vector
// long. As in Lanewise, the overlapping last vector is computed first.
template <class Reducer, class D, class T>
HWY_INLINE void ReduceBand(D d, T* out, const T* start, const Rows<T> in, int64_t begin,
                           int64_t end, int64_t columns) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  const int64_t edge = columns - kWidth;
  auto last = hn::LoadU(d, start + edge);
  for (int64_t i = begin; i < end; ++i) last = Reducer::Lanes(last, hn::LoadU(d, in[i] + edge));
  int64_t j = 0;
  for (; j + 3 * kWidth < edge; j += 4 * kWidth) {
    std::array<hn::Vec<D>, 4> partials;
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) partials[v] = hn::LoadU(d, start + j + v * kWidth);
    for (int64_t i = begin; i < end; ++i) {
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v)
        partials[v] = Reducer::Lanes(partials[v], hn::LoadU(d, in[i] + j + v * kWidth));
    }
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) hn::StoreU(partials[v], d, out + j + v * kWidth);
  }
  for (; j < edge; j += kWidth) {
    auto partial = hn::LoadU(d, start + j);
    for (int64_t i = begin; i < end; ++i)
      partial = Reducer::Lanes(partial, hn::LoadU(d, in[i] + j));
    hn::StoreU(partial, d, out + j);
  }
  hn::StoreU(last, d, out + edge);
}

// Reduces the rows, in order, into one output row. With kFresh it starts from the first row, and
// otherwise from the output's contents. The accumulators stay in registers over a band of rows,
// which has no more rows than the hardware prefetcher can follow at once.
template <class Reducer, class T, bool kFresh>
void ReduceColumns(const VectorStep& step, std::byte* const* pointers, int64_t rows,
                   int64_t columns) {
  constexpr int64_t kBand = 8;
  T* out = Rows<T>(step, pointers, 0).first;
  const Rows<T> in(step, pointers, 1);
  const T* start = kFresh ? in[0] : out;
  int64_t begin = kFresh ? 1 : 0;
  do {
    const int64_t end = std::min(rows, begin + kBand);
    if (columns >= kLanes<T>) {
      ReduceBand<Reducer>(Tag<T>(), out, start, in, begin, end, columns);
    } else {
      ReduceBand<Reducer>(hn::CappedTag<T, 1>(), out, start, in, begin, end, columns);
    }
    start = out;
    begin = end;
  } while (begin < rows);
}

template <class Reducer, class T>
VectorFunction FindReduction(const VectorForm& form) {
  if (form.reduce == VectorForm::Reduce::kRows) return ReduceRows<Reducer, T>;
  return form.reduce == VectorForm::Reduce::kColumns ? ReduceColumns<Reducer, T, true>
                                                     : ReduceColumns<Reducer, T, false>;
}

template <class T>
VectorFunction FindReductionFor(const VectorForm& form) {
  if (form.op == ElementwiseOp::kAdd) return FindReduction<SumReducer, T>(form);
  if (form.op == ElementwiseOp::kMaximum) return FindReduction<MaxReducer, T>(form);
  if (form.op == ElementwiseOp::kMinimum) return FindReduction<MinReducer, T>(form);
  return nullptr;
}

inline VectorFunction FindReduction(const VectorForm& form) {
  if (!IsFloat(form.input)) return nullptr;
  return VisitFloat(form.input, [&]<class T>(T) { return FindReductionFor<T>(form); });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
