// The table of elementwise vector functions. Those that lanewise-inl.h does not implement are plain
// loops, which the compiler vectorises for each instruction set.
#if defined(OARLOCK_CPU_ELEMENTWISE_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_ELEMENTWISE_INL_H_
#undef OARLOCK_CPU_ELEMENTWISE_INL_H_
#else
#define OARLOCK_CPU_ELEMENTWISE_INL_H_
#endif

#include <hwy/highway.h>

#include <cmath>
#include <type_traits>

#include "operators/convert.h"
#include "operators/cpu/simd/copy-inl.h"
#include "operators/cpu/simd/lanewise-inl.h"
#include "operators/lanes/elementary-inl.h"
#include "operators/math/division.h"
#include "operators/math/shift.h"

#undef OARLOCK_INDEPENDENT
#if HWY_COMPILER_CLANG
#define OARLOCK_INDEPENDENT
#else
#define OARLOCK_INDEPENDENT _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// One row of an input. A broadcast input is read once, before the loop.
template <class T, bool kBroadcast>
struct InputRow {
  HWY_INLINE explicit InputRow(const T* start) : row(start), value(kBroadcast ? *start : T{}) {}
  HWY_INLINE T operator[](int64_t column) const { return kBroadcast ? value : row[column]; }

  const T* row;
  T value;
};

template <class Op, class Out, class... In>
struct Map {
  template <class... Row>
  static HWY_INLINE void RunRow(Out* out, int64_t columns, const Row... in) {
    OARLOCK_INDEPENDENT
    for (int64_t j = 0; j < columns; ++j) out[j] = static_cast<Out>(Op::Apply(in[j]...));
  }

  template <unsigned kBroadcast, size_t... kInput>
  static void Run(const VectorStep& step, std::byte* const* pointers, int64_t rows,
                  int64_t columns) {
    RunRows<kBroadcast, kInput...>(rows, columns, Rows<Out>(step, pointers, 0),
                                   Rows<In>(step, pointers, kInput + 1)...);
  }

  template <unsigned kBroadcast, size_t... kInput>
  static HWY_INLINE void RunRows(int64_t rows, int64_t columns, const Rows<Out> out,
                                 const Rows<In>... in) {
    for (int64_t i = 0; i < rows; ++i)
      RunRow(out[i], columns, InputRow<In, IsSet(kBroadcast, kInput)>(in[i])...);
  }

  template <size_t... kInput>
  static void Single(const VectorStep& step, std::byte* const* pointers, int64_t, int64_t) {
    *Rows<Out>(step, pointers, 0).first =
        static_cast<Out>(Op::Apply(*Rows<In>(step, pointers, kInput + 1).first...));
  }

  static VectorFunction Find(const VectorForm& form) {
    return Choose<Map>(form, std::index_sequence_for<In...>());
  }
};

// clang-format off
struct AddOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return a + b; } };
struct SubtractOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return a - b; } };
struct MultiplyOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return a * b; } };
struct NegateOp { template <class T> static HWY_INLINE T Apply(T x) { return -x; } };
struct MaximumOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return ((a > b) | (a != a)) ? a : b; } };
struct MinimumOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return ((a < b) | (a != a)) ? a : b; } };
struct AbsOp { template <class T> static HWY_INLINE T Apply(T x) { return x < 0 ? -x : x; } };
struct QuotientOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return DivMod(a, b).first; } };
struct ModuloOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return DivMod(a, b).second; } };
struct EqualOp { template <class T> static HWY_INLINE bool Apply(T a, T b) { return a == b; } };
struct NotEqualOp { template <class T> static HWY_INLINE bool Apply(T a, T b) { return a != b; } };
struct LessOp { template <class T> static HWY_INLINE bool Apply(T a, T b) { return a < b; } };
struct LessEqualOp { template <class T> static HWY_INLINE bool Apply(T a, T b) { return a <= b; } };
struct AndOp { static HWY_INLINE bool Apply(Flag a, Flag b) { return (a != 0) & (b != 0); } };
struct OrOp { static HWY_INLINE bool Apply(Flag a, Flag b) { return (a | b) != 0; } };
struct NotOp { static HWY_INLINE bool Apply(Flag x) { return x == 0; } };
struct BitwiseAndOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return a & b; } };
struct BitwiseOrOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return a | b; } };
struct BitwiseXorOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return a ^ b; } };
struct ShiftLeftOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return ShiftLeft(a, b); } };
struct ShiftRightOp { template <class T> static HWY_INLINE T Apply(T a, T b) { return ShiftRight(a, b); } };
struct WhereOp { template <class T> static HWY_INLINE T Apply(Flag c, T a, T b) { return c != 0 ? a : b; } };
struct SameOp { template <class T> static HWY_INLINE T Apply(T x) { return x; } };
template <class To> struct CastOp { template <class T> static HWY_INLINE To Apply(T x) { return Convert<To>(x); } };
// clang-format on

// Exact below a quotient of 2^21, or 2^50 for doubles. Other lanes are computed one at a time.
struct FloorDivideOp {
  template <class D, class V>
  static HWY_NOINLINE V Apply(D d, V a, V b) {
    using T = hn::TFromD<D>;
    const V quotient = a / b;
    const V near = FloorOp::Apply(d, quotient);  // It may have been rounded up to an integer.
    const V rest = hn::Xor(FusedMulAdd(d, hn::Neg(near), b, a), SignOf(d, b));
    const V usual = near - hn::IfThenElseZero(hn::Lt(rest, hn::Zero(d)), hn::Set(d, 1));
    const V size = hn::Abs(quotient);
    const auto is_usual =
        hn::And(hn::Lt(size, hn::Set(d, Format<D>::kRounder / 6)), hn::Gt(size, hn::Zero(d)));
    if (HWY_LIKELY(hn::AllTrue(d, is_usual))) return usual;
    const auto of_lane = [](const auto& in, size_t j) -> T {
      return DivMod(in[0][j], in[1][j]).first;
    };
    return hn::IfThenElse(is_usual, usual, MapLanes(d, of_lane, a, b));
  }
};

template <class T>
void Copy(const VectorStep& step, std::byte* const* pointers, int64_t rows, int64_t columns) {
  const int64_t to = step.operands[0].column_stride;
  const int64_t from = step.operands[1].column_stride;
  using Dense =
      std::conditional_t<std::is_floating_point_v<T>, Lanewise<SameLanes, T, T>, Map<SameOp, T, T>>;
  if (to == 1 && from == 1) return Dense::template Run<0, 0>(step, pointers, rows, columns);
  if (to == 1 && from == 0) return Dense::template Run<1, 0>(step, pointers, rows, columns);
  CopyTable(TableOf<T>(step, pointers, 0), TableOf<T>(step, pointers, 1), rows, columns);
}

// These find an op's function for inputs of type T, or give null if it has none for that type.

template <class T>
inline constexpr bool kIsFloat = std::is_floating_point_v<T>;
template <class T>
inline constexpr bool kIsFlag = std::is_same_v<T, Flag>;

template <class Op, class T, class... More>
VectorFunction OnFloats(const VectorForm& form) {
  if constexpr (kIsFloat<T>) return Lanewise<Op, T, T, More...>::Find(form);
  return nullptr;
}

template <class FloatOp, class IntegerOp, class T, class... More>
VectorFunction OnNumbers(const VectorForm& form) {
  if constexpr (!kIsFloat<T> && !kIsFlag<T>) return Map<IntegerOp, T, T, More...>::Find(form);
  return OnFloats<FloatOp, T, More...>(form);
}

template <class Op, class T, class... More>
VectorFunction OnFlags(const VectorForm& form) {
  if constexpr (kIsFlag<T>) return Map<Op, T, T, More...>::Find(form);
  return nullptr;
}

template <class Op, class T>
VectorFunction OnIntegers(const VectorForm& form) {
  if constexpr (!kIsFloat<T>) return Map<Op, T, T, T>::Find(form);
  return nullptr;
}

template <class Op, class T>
VectorFunction Comparison(const VectorForm& form) {
  return Map<Op, Flag, T, T>::Find(form);
}

template <class T>
VectorFunction FindCopy(const VectorForm& form) {
  return form.single ? Map<SameOp, T, T>::Find(form) : Copy<T>;
}

template <class T>
VectorFunction FindCast(const VectorForm& form) {
  return VisitAnyDType(form.output, [&]<class To>(To) -> VectorFunction {
    if constexpr (IsDirectCast(DTypeOf<T>(), DTypeOf<To>()))
      return Map<CastOp<To>, std::conditional_t<sizeof(To) == 1, Flag, To>, T>::Find(form);
    return nullptr;
  });
}

template <class T>
VectorFunction FindFor(const VectorForm& form) {
  using enum ElementwiseOp;
  using Where = std::conditional_t<std::is_same_v<T, float>, Lanewise<WhereLanes, T, Flag, T, T>,
                                   Map<WhereOp, T, Flag, T, T>>;
  // clang-format off
  switch (form.op) {
    case kCopy: return FindCopy<T>(form);
    case kCast: return FindCast<T>(form);
    case kWhere: return Where::Find(form);
    case kAdd: return OnNumbers<AddLanes, AddOp, T, T>(form);
    case kSubtract: return OnNumbers<SubtractLanes, SubtractOp, T, T>(form);
    case kMultiply: return OnNumbers<MultiplyLanes, MultiplyOp, T, T>(form);
    case kDivide: return OnFloats<DivideLanes, T, T>(form);
    case kMaskedMultiply: return OnFloats<MaskedLanes<MultiplyLanes>, T, T>(form);
    case kMaskedDivide: return OnFloats<MaskedLanes<DivideLanes>, T, T>(form);
    case kPower: return OnFloats<PowerOp, T, T>(form);
    case kRemainder: return OnNumbers<RemainderOp, ModuloOp, T, T>(form);
    case kFloorDivide: return OnNumbers<FloorDivideOp, QuotientOp, T, T>(form);
    case kMaximum: return OnNumbers<MaximumLanes, MaximumOp, T, T>(form);
    case kMinimum: return OnNumbers<MinimumLanes, MinimumOp, T, T>(form);
    case kNegate: return OnNumbers<NegateLanes, NegateOp, T>(form);
    case kAbs: return OnNumbers<AbsLanes, AbsOp, T>(form);
    case kExp: return OnFloats<ExpOp, T>(form);
    case kLog: return OnFloats<LogOp, T>(form);
    case kSqrt: return OnFloats<SqrtOp, T>(form);
    case kSin: return OnFloats<SinCosOp<false>, T>(form);
    case kCos: return OnFloats<SinCosOp<true>, T>(form);
    case kTanh: return OnFloats<TanhOp, T>(form);
    case kSigmoid: return OnFloats<SigmoidOp, T>(form);
    case kErf: return OnFloats<ErfOp, T>(form);
    case kAtan: return OnFloats<AtanOp, T>(form);
    case kFloor: return OnFloats<FloorOp, T>(form);
    case kEqual: return Comparison<EqualOp, T>(form);
    case kNotEqual: return Comparison<NotEqualOp, T>(form);
    case kLess: return Comparison<LessOp, T>(form);
    case kLessEqual: return Comparison<LessEqualOp, T>(form);
    case kLogicalAnd: return OnFlags<AndOp, T, T>(form);
    case kLogicalOr: return OnFlags<OrOp, T, T>(form);
    case kLogicalNot: return OnFlags<NotOp, T>(form);
    case kBitwiseAnd: return OnIntegers<BitwiseAndOp, T>(form);
    case kBitwiseOr: return OnIntegers<BitwiseOrOp, T>(form);
    case kBitwiseXor: return OnIntegers<BitwiseXorOp, T>(form);
    case kShiftLeft: return OnIntegers<ShiftLeftOp, T>(form);
    case kShiftRight: return OnIntegers<ShiftRightOp, T>(form);
    case kFoldKey: break;  // It runs once for each random op.
  }
  // clang-format on
  return nullptr;
}

inline VectorFunction FindElementwise(const VectorForm& form) {
  return VisitAnyDType(form.input, [&]<class T>(T) -> VectorFunction {
    if constexpr (IsStorageType(DTypeOf<T>())) {
      if (form.op == ElementwiseOp::kCopy) return FindCopy<hwy::UnsignedFromSize<sizeof(T)>>(form);
      return form.op == ElementwiseOp::kCast ? FindCast<T>(form) : nullptr;
    } else {
      return FindFor<std::conditional_t<sizeof(T) == 1, Flag, T>>(form);
    }
  });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
