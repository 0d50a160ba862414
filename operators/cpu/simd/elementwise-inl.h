// The table of elementwise steps. Those that lanewise-inl.h does not take are plain loops, which
// the compiler vectorises for each instruction set.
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
#include "operators/cpu/elementary-inl.h"
#include "operators/cpu/lanewise-inl.h"

#undef OARLOCK_INDEPENDENT
#if HWY_COMPILER_CLANG
#define OARLOCK_INDEPENDENT
#else
#define OARLOCK_INDEPENDENT _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// One input's row. A broadcast one is read once, before the loop.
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
struct PowerOp { static HWY_INLINE double Apply(double a, double b) { return ScalarPower(a, b); } };
struct EqualOp { template <class T> static HWY_INLINE bool Apply(T a, T b) { return a == b; } };
struct NotEqualOp { template <class T> static HWY_INLINE bool Apply(T a, T b) { return a != b; } };
struct LessOp { template <class T> static HWY_INLINE bool Apply(T a, T b) { return a < b; } };
struct LessEqualOp { template <class T> static HWY_INLINE bool Apply(T a, T b) { return a <= b; } };
struct AndOp { static HWY_INLINE bool Apply(Flag a, Flag b) { return (a != 0) & (b != 0); } };
struct OrOp { static HWY_INLINE bool Apply(Flag a, Flag b) { return (a | b) != 0; } };
struct NotOp { static HWY_INLINE bool Apply(Flag x) { return x == 0; } };
struct WhereOp { template <class T> static HWY_INLINE T Apply(Flag c, T a, T b) { return c != 0 ? a : b; } };
struct SameOp { template <class T> static HWY_INLINE T Apply(T x) { return x; } };
template <class To> struct CastOp { template <class T> static HWY_INLINE To Apply(T x) { return Convert<To>(x); } };
// clang-format on

template <class T>
void Copy(const VectorStep& step, std::byte* const* pointers, int64_t rows, int64_t columns) {
  const Rows<T> out(step, pointers, 0);
  const Rows<T> in(step, pointers, 1);
  const int64_t to = step.operands[0].column_stride;
  const int64_t from = step.operands[1].column_stride;
  using Dense =
      std::conditional_t<std::is_floating_point_v<T>, Lanewise<SameLanes, T, T>, Map<SameOp, T, T>>;
  if (to == 1 && from == 1) return Dense::template Run<0, 0>(step, pointers, rows, columns);
  if (to == 1 && from == 0) return Dense::template Run<1, 0>(step, pointers, rows, columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) out[i][j * to] = in[i][j * from];
  }
}

template <class T>
VectorFunction FindOnFloats(const VectorForm& form) {
  if (form.name == "add") return Lanewise<AddLanes, T, T, T>::Find(form);
  if (form.name == "subtract") return Lanewise<SubtractLanes, T, T, T>::Find(form);
  if (form.name == "multiply") return Lanewise<MultiplyLanes, T, T, T>::Find(form);
  if (form.name == "divide") return Lanewise<DivideLanes, T, T, T>::Find(form);
  if (form.name == "maximum") return Lanewise<MaximumLanes, T, T, T>::Find(form);
  if (form.name == "minimum") return Lanewise<MinimumLanes, T, T, T>::Find(form);
  if (form.name == "negate") return Lanewise<NegateLanes, T, T>::Find(form);
  if (form.name == "abs") return Lanewise<AbsLanes, T, T>::Find(form);
  if (form.name == "exp") return Lanewise<ExpOp, T, T>::Find(form);
  if (form.name == "log") return Lanewise<LogOp, T, T>::Find(form);
  if (form.name == "sqrt") return Lanewise<SqrtOp, T, T>::Find(form);
  if (form.name == "sin") return Lanewise<WaveOp<false>, T, T>::Find(form);
  if (form.name == "cos") return Lanewise<WaveOp<true>, T, T>::Find(form);
  if (form.name == "tanh") return Lanewise<TanhOp, T, T>::Find(form);
  if (form.name == "sigmoid") return Lanewise<SigmoidOp, T, T>::Find(form);
  if (form.name == "erf") return Lanewise<ErfOp, T, T>::Find(form);
  if (form.name == "atan") return Lanewise<AtanOp, T, T>::Find(form);
  if (form.name == "floor") return Lanewise<FloorOp, T, T>::Find(form);
  if (form.name == "power") return Map<PowerOp, T, T, T>::Find(form);
  return nullptr;
}

template <class T>
VectorFunction FindOnIntegers(const VectorForm& form) {
  if (form.name == "add") return Map<AddOp, T, T, T>::Find(form);
  if (form.name == "subtract") return Map<SubtractOp, T, T, T>::Find(form);
  if (form.name == "multiply") return Map<MultiplyOp, T, T, T>::Find(form);
  if (form.name == "negate") return Map<NegateOp, T, T>::Find(form);
  if (form.name == "maximum") return Map<MaximumOp, T, T, T>::Find(form);
  if (form.name == "minimum") return Map<MinimumOp, T, T, T>::Find(form);
  return nullptr;
}

template <class First, class Second, bool kOnRight, class T>
VectorFunction FindPairOf(const VectorForm& form) {
  return Lanewise<PairLanes<First, Second, kOnRight>, T, T, T, T>::Find(form);
}

template <class First, class T>
VectorFunction FindPairFrom(const VectorForm& form) {
  if (form.then == "add") return FindPairOf<First, AddLanes, false, T>(form);
  if (form.then == "multiply") return FindPairOf<First, MultiplyLanes, false, T>(form);
  if (form.then != "subtract") return nullptr;
  return form.then_on_right ? FindPairOf<First, SubtractLanes, true, T>(form)
                            : FindPairOf<First, SubtractLanes, false, T>(form);
}

// Pairs only save time, and they are many, so they exist only for float32 on real vectors.
template <class T>
VectorFunction FindPair(const VectorForm& form) {
  if constexpr (kLanes<T> * sizeof(T) >= 32) {
    if (form.input != DTypeOf<T>()) return nullptr;
    // A bias with its ReLU, and a clip.
    if (form.name == "add" && form.then == "maximum" && !form.then_on_right)
      return FindPairOf<AddLanes, MaximumLanes, false, T>(form);
    if (form.name == "maximum" && form.then == "minimum" && !form.then_on_right)
      return FindPairOf<MaximumLanes, MinimumLanes, false, T>(form);
    if (form.name == "add") return FindPairFrom<AddLanes, T>(form);
    if (form.name == "subtract") return FindPairFrom<SubtractLanes, T>(form);
    if (form.name == "multiply") return FindPairFrom<MultiplyLanes, T>(form);
    if (form.name == "divide") return FindPairFrom<DivideLanes, T>(form);
  }
  return nullptr;
}

template <class T>
VectorFunction FindCast(const VectorForm& form) {
  if (form.output == DType::kFloat32) return Map<CastOp<float>, float, T>::Find(form);
  if (form.output == DType::kFloat64) return Map<CastOp<double>, double, T>::Find(form);
  if (form.output == DType::kInt32) return Map<CastOp<int32_t>, int32_t, T>::Find(form);
  if (form.output == DType::kInt64) return Map<CastOp<int64_t>, int64_t, T>::Find(form);
  return nullptr;
}

template <class T>
VectorFunction FindFor(const VectorForm& form) {
  if (form.name == "copy") return form.single ? Map<SameOp, T, T>::Find(form) : Copy<T>;
  using Where = std::conditional_t<std::is_same_v<T, float>, Lanewise<WhereLanes, T, Flag, T, T>,
                                   Map<WhereOp, T, Flag, T, T>>;
  if (form.name == "where") return Where::Find(form);
  if (form.name == "cast") return FindCast<T>(form);
  if constexpr (std::is_same_v<T, Flag>) {
    if (form.name == "logical_and") return Map<AndOp, T, T, T>::Find(form);
    if (form.name == "logical_or") return Map<OrOp, T, T, T>::Find(form);
    if (form.name == "logical_not") return Map<NotOp, T, T>::Find(form);
    return nullptr;
  } else {
    if (form.name == "equal") return Map<EqualOp, Flag, T, T>::Find(form);
    if (form.name == "not_equal") return Map<NotEqualOp, Flag, T, T>::Find(form);
    if (form.name == "less") return Map<LessOp, Flag, T, T>::Find(form);
    if (form.name == "less_equal") return Map<LessEqualOp, Flag, T, T>::Find(form);
    if constexpr (std::is_floating_point_v<T>) {
      return FindOnFloats<T>(form);
    } else {
      return FindOnIntegers<T>(form);
    }
  }
}

inline VectorFunction FindElementwise(const VectorForm& form) {
  if (!form.then.empty()) return FindPair<float>(form);
  switch (form.input) {
    case DType::kFloat32:
      return FindFor<float>(form);
    case DType::kFloat64:
      return FindFor<double>(form);
    case DType::kInt32:
      return FindFor<int32_t>(form);
    case DType::kInt64:
      return FindFor<int64_t>(form);
    default:
      return FindFor<Flag>(form);
  }
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
