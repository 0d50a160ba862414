// The recurrences of order_library.h. Each line runs in order, as in the reference kernel, so the
// speed comes from running several lines side by side.
#if defined(OARLOCK_CPU_RECURRENCE_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_RECURRENCE_INL_H_
#undef OARLOCK_CPU_RECURRENCE_INL_H_
#else
#define OARLOCK_CPU_RECURRENCE_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "operators/cpu/order/order_library.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <class T>
using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <class T>
HWY_INLINE bool IsFiniteNumber(T x) {
  return std::abs(x) < std::numeric_limits<T>::infinity();
}

// A rule is the state of one line. Start takes its first element and Step each later one, and both
// return that element's result.

template <class T>
struct SumRule {
  Accumulator<T> sum;

  HWY_INLINE T Start(T a, T) { return static_cast<T>(sum = a); }
  HWY_INLINE T Step(T a, T) { return static_cast<T>(sum += a); }
};

// Knuth's TwoSum gives the exact rounding error of each addition. It is NaN once the sum is
// infinite.
template <>
struct SumRule<double> {
  double sum;
  double error;

  HWY_INLINE double Start(double a, double) {
    error = 0;
    return sum = a;
  }
  HWY_INLINE double Step(double a, double) {
    const double before = sum;
    sum = before + a;
    const double added = sum - before;
    error += (before - (sum - added)) + (a - added);
    return IsFiniteNumber(sum) ? sum + error : sum;
  }
};

template <class T>
struct LinearRule {
  Accumulator<T> y;

  HWY_INLINE T Start(T a, T) { return static_cast<T>(y = a); }
  HWY_INLINE T Step(T a, T b) { return static_cast<T>(y = b * y + a); }
};

template <class T>
struct ReverseLinearRule {
  double carried;
  double weight;  // Zero until a term is not.

  HWY_INLINE T Start(T a, T b) {
    carried = -0.0;
    weight = 0;
    return Step(a, b);
  }
  HWY_INLINE T Step(T a, T b) {
    const double y = carried + a;
    const double factor = b;
    weight += std::abs(static_cast<double>(a));
    carried = (((weight != 0) | IsFiniteNumber(factor)) ? factor : 0) * y;
    return static_cast<T>(y);
  }
};

template <class T>
struct ProductRule {
  Accumulator<T> product;

  HWY_INLINE T Start(T a, T) { return static_cast<T>(product = a); }
  HWY_INLINE T Step(T a, T) { return static_cast<T>(product *= a); }
};

// The product of the earlier terms, times b if kScales is set.
template <class T, bool kScales>
struct EarlierProductRule {
  Accumulator<T> product;

  HWY_INLINE T Start(T a, T b) {
    product = 1;
    return Step(a, b);
  }
  HWY_INLINE T Step(T a, T b) {
    const Accumulator<T> earlier = product;
    product *= a;
    return static_cast<T>(kScales ? earlier * b : earlier);
  }
};

// Advances `count` lines together. `y` may be `b`. With kReduces, only the last results are kept.
template <bool kReduces, class Rule, class T>
HWY_INLINE void AdvanceLines(Rule* rules, const T* a, const T* b, T* y, int64_t length,
                             int64_t step, int64_t count, int64_t spacing) {
  for (int64_t j = 0; j < count; ++j) {
    const T result = rules[j].Start(a[j * spacing], b[j * spacing]);
    if constexpr (!kReduces) y[j * spacing] = result;
  }
  for (int64_t i = 1; i < length; ++i) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t j = 0; j < count; ++j) {
      const int64_t at = i * step + j * spacing;
      const T result = rules[j].Step(a[at], b[at]);
      if constexpr (!kReduces) y[at] = result;
    }
  }
  if constexpr (kReduces) {
    for (int64_t j = 0; j < count; ++j) y[j] = static_cast<T>(rules[j].product);
  }
}

template <class Rule, bool kReduces = false, class T>
HWY_NOINLINE void WalkLines(const T* a, const T* b, T* y, const Lines& lines,
                            bool reverse = false) {
  const int64_t length = lines.length;
  const int64_t step = reverse ? -lines.step : lines.step;
  const int64_t first = reverse ? (length - 1) * lines.step : 0;
  if (lines.step != 1) {
    std::array<Rule, Lines::kMostColumns> rules;
    return AdvanceLines<kReduces>(rules.data(), a + first, b + first, y + first, length, step,
                                  lines.count, 1);
  }
  // Four rows keep their states in registers, and hide the latency of each other's steps.
  constexpr int64_t kRows = 4;
  int64_t row = 0;
  for (; row + kRows <= lines.count; row += kRows) {
    const int64_t at = first + row * lines.spacing;
    std::array<Rule, kRows> rules;
    AdvanceLines<kReduces>(rules.data(), a + at, b + at, y + (kReduces ? row : at), length, step,
                           kRows, lines.spacing);
  }
  for (; row < lines.count; ++row) {
    int64_t at = first + row * lines.spacing;
    Rule rule;
    T result = rule.Start(a[at], b[at]);
#pragma GCC unroll 4
    for (int64_t i = 1; i < length; ++i) {
      if constexpr (!kReduces) y[at] = result;
      at += step;
      result = rule.Step(a[at], b[at]);
    }
    y[kReduces ? row : at] = result;
  }
}

template <class T>
void RecurAlongLines(Recurrence recurrence, const std::byte* terms, const std::byte* factors,
                     const Lines& lines, std::byte* results) {
  const T* const a = reinterpret_cast<const T*>(terms);
  const T* const b = reinterpret_cast<const T*>(factors);
  T* const y = reinterpret_cast<T*>(results);
  using enum Recurrence;
  if (recurrence == kSum || recurrence == kReverseSum)
    WalkLines<SumRule<T>>(a, b, y, lines, recurrence == kReverseSum);
  if (recurrence == kLinear) WalkLines<LinearRule<T>>(a, b, y, lines);
  if (recurrence == kProduct) WalkLines<ProductRule<T>, true>(a, b, y, lines);
  // Only gradients need the other two.
  if constexpr (std::is_floating_point_v<T>) {
    if (recurrence == kReverseLinear) WalkLines<ReverseLinearRule<T>>(a, b, y, lines, true);
    if (recurrence == kOtherProducts) {
      WalkLines<EarlierProductRule<T, false>>(a, a, y, lines);
      WalkLines<EarlierProductRule<T, true>>(a, y, y, lines, true);
    }
  }
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
