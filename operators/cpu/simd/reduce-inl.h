// Reduction steps. The order of operations does not depend on the hardware's vector width:
//
// - Each 128 bytes of a row are combined into as many bytes of virtual lanes.
// - The lanes are halved, and take 64 more bytes if there are that many.
// - They are halved again, and take the rest, up to 32 bytes at a time.
// - They are halved until one is left.
//
// Generated code keeps the same order; see codegen/step_ops.cc and x86/encode_reductions.cc.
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
#include <cstring>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "operators/cpu/simd/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Pairs a scalar op with the vector op that computes the same in every lane.
template <ElementwiseOp kOp, class Scalar, class Vector>
struct ReducerOf : Scalar {
  static constexpr double kNeutral = NeutralElementOf(kOp);

  template <class V>
  static HWY_INLINE V Lanes(V a, V b) {
    return Vector::Apply(hn::DFromV<V>(), a, b);
  }
};

using SumReducer = ReducerOf<ElementwiseOp::kAdd, AddOp, AddLanes>;
using MaxReducer = ReducerOf<ElementwiseOp::kMaximum, MaximumOp, MaximumLanes>;
using MinReducer = ReducerOf<ElementwiseOp::kMinimum, MinimumOp, MinimumLanes>;

template <class T>
inline constexpr int64_t kVirtualLanes = frozen::kVirtualLaneBytes / sizeof(T);

// The partial results of a row, in `kCount` lanes.
template <class Reducer, class T, int64_t kCount = kVirtualLanes<T>>
struct Partials {
  static constexpr int64_t kWidth = std::min(kCount, kLanes<T>);
  static constexpr int64_t kVectors = kCount / kWidth;
  using D = hn::CappedTag<T, kWidth>;

  HWY_INLINE static Partials Neutral() {
    Partials partials;
#pragma GCC unroll 8
    for (auto& vector : partials.vectors) vector = hn::Set(D(), static_cast<T>(Reducer::kNeutral));
    return partials;
  }

  HWY_INLINE void Add(int64_t v, hn::Vec<D> x) { vectors[v] = Reducer::Lanes(vectors[v], x); }

  HWY_INLINE void Take(const T* from) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) Add(v, hn::LoadU(D(), from + v * kWidth));
  }

  HWY_INLINE void TakeFirst(const T* from, int64_t count) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) {
      const int64_t lanes = std::clamp<int64_t>(count - v * kWidth, 0, kWidth);
      Add(v, hn::IfThenElse(hn::FirstN(D(), lanes), LoadFirst(D(), from + v * kWidth, lanes),
                            hn::Set(D(), static_cast<T>(Reducer::kNeutral))));
    }
  }

  HWY_INLINE auto Halved() const {
    Partials<Reducer, T, kCount / 2> half;
    if constexpr (kVectors > 1) {
#pragma GCC unroll 8
      for (int64_t v = 0; v < kVectors / 2; ++v)
        half.vectors[v] = Reducer::Lanes(vectors[v], vectors[v + kVectors / 2]);
    } else {
#if HWY_TARGET != HWY_SCALAR
      const hn::Half<D> d;
      half.vectors[0] = Reducer::Lanes(hn::LowerHalf(d, vectors[0]), hn::UpperHalf(d, vectors[0]));
#endif
    }
    return half;
  }

  HWY_INLINE T Result() const {
    if constexpr (kCount == 1) {
      return hn::GetLane(vectors[0]);
    } else {
      return Halved().Result();
    }
  }

  std::array<hn::Vec<D>, kVectors> vectors;
};

template <class Reducer, class T>
HWY_INLINE T ReducePiece(const T* row, int64_t count) {
  constexpr int64_t kWhole = kVirtualLanes<T>;
  auto whole = Partials<Reducer, T>::Neutral();
  for (const T* const end = row + (count & -kWhole); row != end; row += kWhole) whole.Take(row);
  auto half = whole.Halved();
  if ((count & kWhole / 2) != 0) half.Take(std::exchange(row, row + kWhole / 2));
  auto quarter = half.Halved();
  if ((count & kWhole / 4) != 0) quarter.Take(std::exchange(row, row + kWhole / 4));
  if (const int64_t rest = count % (kWhole / 4); rest != 0) quarter.TakeFirst(row, rest);
  return quarter.Result();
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

// The order does not matter for integers, so the compiler vectorises these loops as it likes.
template <class Op, class T, VectorForm::Reduce kForm>
void ReduceIntegers(const VectorStep& step, std::byte* const* pointers, int64_t rows,
                    int64_t columns) {
  const Rows<T> out(step, pointers, 0);
  const Rows<T> in(step, pointers, 1);
  for (int64_t i = 0; i < rows; ++i) {
    const T* const row = in[i];
    if constexpr (kForm == VectorForm::Reduce::kRows) {
      T result = row[0];
      for (int64_t j = 1; j < columns; ++j) result = Op::Apply(result, row[j]);
      *out[i] = result;
    } else if (kForm == VectorForm::Reduce::kColumns && i == 0) {
      std::memmove(out.first, row, columns * sizeof(T));
    } else {
      for (int64_t j = 0; j < columns; ++j) out.first[j] = Op::Apply(out.first[j], row[j]);
    }
  }
}

template <class Op, class T>
VectorFunction FindIntegerReduction(VectorForm::Reduce form) {
  using enum VectorForm::Reduce;
  return form == kRows      ? ReduceIntegers<Op, T, kRows>
         : form == kColumns ? ReduceIntegers<Op, T, kColumns>
                            : ReduceIntegers<Op, T, kIntoColumns>;
}

inline VectorFunction FindReduction(const VectorForm& form) {
  if (IsStorageType(form.input)) return nullptr;
  if (!IsFloat(form.input)) {
    return VisitDType(form.input, [&]<class T>(T) -> VectorFunction {
      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
        if (form.op == ElementwiseOp::kAdd) return FindIntegerReduction<AddOp, T>(form.reduce);
        return form.op == ElementwiseOp::kMaximum ? FindIntegerReduction<MaximumOp, T>(form.reduce)
                                                  : FindIntegerReduction<MinimumOp, T>(form.reduce);
      }
      return nullptr;
    });
  }
  return VisitFloat(form.input, [&]<class T>(T) { return FindReductionFor<T>(form); });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
