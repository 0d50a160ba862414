// Elementwise steps on floats, a vector at a time. An output may alias an input exactly, but must
// not overlap one partially.
#if defined(OARLOCK_CPU_LANEWISE_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_LANEWISE_INL_H_
#undef OARLOCK_CPU_LANEWISE_INL_H_
#else
#define OARLOCK_CPU_LANEWISE_INL_H_
#endif

#include <hwy/highway.h>

#include <type_traits>
#include <utility>

#include "operators/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// A bool is read and written as its byte.
using Flag = uint8_t;

// One row of an input. Indexing it gives vectors of D, or masks if the row holds flags.
template <class D, class T, bool kBroadcast>
struct LaneRow {
  static HWY_INLINE auto Read(const T* at) {
    if constexpr (!std::is_same_v<T, Flag>) {
      return kBroadcast ? hn::Set(D(), *at) : hn::LoadU(D(), at);
    } else {
      const hn::RebindToSigned<D> wide;
      const auto flags = kBroadcast ? hn::Set(wide, *at)
                                    : hn::PromoteTo(wide, hn::LoadU(hn::Rebind<Flag, D>(), at));
      return hn::RebindMask(D(), hn::Gt(flags, hn::Zero(wide)));
    }
  }

  HWY_INLINE explicit LaneRow(const T* start) : row(start) {
    if (kBroadcast) value = Read(start);
  }
  HWY_INLINE auto operator[](int64_t column) const {
    return kBroadcast ? value : Read(row + column);
  }

  const T* row;
  decltype(Read(nullptr)) value = {};
};

// `Op::Apply` takes a tag, and a vector for each of `In`.
template <class Op, class T, class... In>
struct Lanewise {
  // The row is at least one vector long. The remainder is handled by a last vector that overlaps
  // the previous one. It is computed first, because the output may alias an input. The loop takes
  // two vectors at a time, which gives the elementary functions two independent dependency chains.
  template <class D, class... Row>
  static HWY_INLINE void RunRow(D d, T* out, const T* ahead, int64_t columns, const Row... in) {
    constexpr int64_t kWidth = hn::MaxLanes(D());
    const int64_t end = columns - kWidth;
    const auto last = Op::Apply(d, in[end]...);
    int64_t j = 0;
#pragma GCC unroll 1
    for (; j + kWidth < end; j += 2 * kWidth) {
      for (int64_t k = 0; k < 2 * kWidth; k += kLine<T>) FetchToWrite(ahead + j + k);
      const auto first = Op::Apply(d, in[j]...);
      const auto second = Op::Apply(d, in[j + kWidth]...);
      hn::StoreU(first, d, out + j);
      hn::StoreU(second, d, out + j + kWidth);
    }
    if (j < end) {
      FetchToWrite(ahead + j);
      hn::StoreU(Op::Apply(d, in[j]...), d, out + j);
    }
    FetchToWrite(ahead + end);
    hn::StoreU(last, d, out + end);
  }

  template <unsigned kBroadcast, size_t... kInput>
  static HWY_INLINE void RunRows(int64_t rows, int64_t columns, const Rows<T> out,
                                 const Rows<T> ahead, const Rows<In>... in) {
    // With AVX-512 a row may be only half a vector, such as the few channels of one pixel.
    using Half = hn::CappedTag<T, std::min<int64_t>(kLanes<T>, 32 / sizeof(T))>;
    using One = hn::CappedTag<T, 1>;
    if (HWY_LIKELY(columns >= kLanes<T>)) {
      for (int64_t i = 0; i < rows; ++i) {
        RunRow(Tag<T>(), out[i], ahead[i], columns,
               LaneRow<Tag<T>, In, IsSet(kBroadcast, kInput)>(in[i])...);
      }
    } else if (constexpr int64_t kHalf = hn::MaxLanes(Half());
               kHalf < kLanes<T> && columns >= kHalf) {
      const int64_t end = columns - kHalf;
      for (int64_t i = 0; i < rows; ++i) {
        const auto first =
            Op::Apply(Half(), LaneRow<Half, In, IsSet(kBroadcast, kInput)>(in[i])[0]...);
        if (end > 0) {
          hn::StoreU(Op::Apply(Half(), LaneRow<Half, In, IsSet(kBroadcast, kInput)>(in[i])[end]...),
                     Half(), out[i] + end);
        }
        hn::StoreU(first, Half(), out[i]);
      }
    } else {
      for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 1
        for (int64_t j = 0; j < columns; ++j) {
          hn::StoreU(Op::Apply(One(), LaneRow<One, In, IsSet(kBroadcast, kInput)>(in[i])[j]...),
                     One(), out[i] + j);
        }
      }
    }
  }

  template <unsigned kBroadcast, size_t... kInput>
  static void Run(const VectorStep& step, std::byte* const* pointers, int64_t rows,
                  int64_t columns) {
    RunRows<kBroadcast, kInput...>(rows, columns, Rows<T>(step, pointers, 0),
                                   Rows<T>::Ahead(step, pointers),
                                   Rows<In>(step, pointers, kInput + 1)...);
  }

  template <size_t... kInput>
  static void Single(const VectorStep& step, std::byte* const* pointers, int64_t, int64_t) {
    using One = hn::CappedTag<T, 1>;
    hn::StoreU(Op::Apply(One(), LaneRow<One, In, false>::Read(
                                    Rows<In>(step, pointers, kInput + 1).first)...),
               One(), Rows<T>(step, pointers, 0).first);
  }

  static VectorFunction Find(const VectorForm& form) {
    return Choose<Lanewise>(form, std::index_sequence_for<In...>());
  }
};

// clang-format off
struct AddLanes { template <class D, class V> static HWY_INLINE V Apply(D, V a, V b) { return hn::Add(a, b); } };
struct SubtractLanes { template <class D, class V> static HWY_INLINE V Apply(D, V a, V b) { return hn::Sub(a, b); } };
struct MultiplyLanes { template <class D, class V> static HWY_INLINE V Apply(D, V a, V b) { return hn::Mul(a, b); } };
struct DivideLanes { template <class D, class V> static HWY_INLINE V Apply(D, V a, V b) { return hn::Div(a, b); } };
template <class Op> struct MaskedLanes { template <class D, class V> static HWY_INLINE V Apply(D d, V a, V b) { return hn::IfThenZeroElse(hn::Eq(a, hn::Zero(d)), Op::Apply(d, a, b)); } };
struct NegateLanes { template <class D, class V> static HWY_INLINE V Apply(D, V x) { return hn::Neg(x); } };
struct AbsLanes { template <class D, class V> static HWY_INLINE V Apply(D, V x) { return hn::Abs(x); } };
struct SameLanes { template <class D, class V> static HWY_INLINE V Apply(D, V x) { return x; } };
struct WhereLanes { template <class D, class M, class V> static HWY_INLINE V Apply(D, M c, V a, V b) { return hn::IfThenElse(c, a, b); } };
// clang-format on

// MaximumLanes and MinimumLanes propagate a NaN from either operand.
struct MaximumLanes {
  template <class D, class V>
  static HWY_INLINE V Apply(D, V a, V b) {
    return hn::IfThenElse(hn::IsNaN(a), a, AtLeast(b, a));
  }
};

struct MinimumLanes {
  template <class D, class V>
  static HWY_INLINE V Apply(D, V a, V b) {
    return hn::IfThenElse(hn::IsNaN(a), a, AtMost(b, a));
  }
};

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
