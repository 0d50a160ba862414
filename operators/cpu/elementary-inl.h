// The elementary functions on vectors, from exactly rounded operations alone. Each is within 4 ULP,
// and right on infinities and NaN.
#if defined(OARLOCK_CPU_ELEMENTARY_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_ELEMENTARY_INL_H_
#undef OARLOCK_CPU_ELEMENTARY_INL_H_
#else
#define OARLOCK_CPU_ELEMENTARY_INL_H_
#endif

#include <hwy/highway.h>
// Must come after highway.h.
#include <hwy/contrib/math/math-inl.h>

#include <array>
#include <limits>
#include <numbers>

#include "operators/cpu/lanes-inl.h"
#include "operators/cpu/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Splits x into n ln 2 + r, with n whole and |r| <= ln 2 / 2.
template <class D>
struct Exponential {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  // Adding this rounds to a whole number, and leaves it, with the exponent's bias, in the low bits.
  static constexpr T kRounder = T{1.5} * (int64_t{1} << kMantissa) + (kSingle ? 127 : 1023);
  static constexpr int kDegree = kSingle ? 7 : 13;

  static HWY_INLINE V Biased(D d, V x) {
    return hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<T>), hn::Set(d, kRounder));
  }

  static HWY_INLINE V TwoToThe(D d, V biased) {
    return hn::BitCast(d, hn::ShiftLeft<kMantissa>(hn::BitCast(hn::RebindToUnsigned<D>(), biased)));
  }

  // exp(r) - 1, by Taylor's series. The first part of ln 2 is short, so its multiples are exact.
  static HWY_INLINE V Remainder(D d, V x, V n) {
    constexpr T kHigh = kSingle ? 0.693359375 : 0x1.62e42feep-1;
    constexpr T kLow = kSingle ? -2.1219444005469057e-4 : 0x1.a39ef35793c76p-33;
    const V r = hn::NegMulAdd(n, hn::Set(d, kLow), hn::NegMulAdd(n, hn::Set(d, kHigh), x));
    V sum = hn::Set(d, static_cast<T>(kInverseFactorials[kDegree]));
#pragma GCC unroll 16
    for (int k = kDegree - 1; k >= 2; --k)
      sum = hn::MulAdd(sum, r, hn::Set(d, static_cast<T>(kInverseFactorials[k])));
    return hn::MulAdd(hn::Mul(r, r), sum, r);
  }
};

// Unlike hn::Min, this keeps a NaN in `x` on every machine.
template <class V>
HWY_INLINE V AtMost(V x, V limit) {
  return hn::IfThenElse(hn::Gt(x, limit), limit, x);
}

struct ExpOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    using E = Exponential<D>;
    const V limit = hn::Set(d, E::kSingle ? 120 : 800);  // Past overflow and underflow.
    x = hn::IfThenElse(hn::Lt(x, hn::Neg(limit)), hn::Neg(limit), AtMost(x, limit));
    const V rounder = hn::Set(d, E::kRounder);
    const V biased = E::Biased(d, x);
    const V n = hn::Sub(biased, rounder);
    // 2^n may be out of range where the result is not, so it is applied in two halves.
    const V half = hn::MulAdd(n, hn::Set(d, 0.5), rounder);
    const V scale = E::TwoToThe(d, half);
    return hn::Mul(hn::MulAdd(E::Remainder(d, x, n), scale, scale),
                   E::TwoToThe(d, hn::Sub(biased, hn::Sub(half, rounder))));
  }
};

struct SigmoidOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    const V one = hn::Set(d, 1);
    return hn::Div(one, hn::Add(one, ExpOp::Apply(d, hn::Neg(x))));
  }
};

// m / (m + 2), with m = exp(2 |x|) - 1, which keeps its precision near 0.
struct TanhOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    using E = Exponential<D>;
    const V twice =
        AtMost(hn::Abs(hn::Add(x, x)), hn::Set(d, 44));  // From here on the result is 1.
    const V biased = E::Biased(d, twice);
    const V scale = E::TwoToThe(d, biased);
    const V m = hn::MulAdd(E::Remainder(d, twice, hn::Sub(biased, hn::Set(d, E::kRounder))), scale,
                           hn::Sub(scale, hn::Set(d, 1)));
    return hn::CopySign(hn::Div(m, hn::Add(m, hn::Set(d, 2))), x);
  }
};

struct SqrtOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D, V x) {
    return hn::Sqrt(x);
  }
};

// Highway's logarithm is right only for positive, finite arguments.
struct LogOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    using Limits = std::numeric_limits<hn::TFromD<D>>;
    const V infinity = hn::Set(d, Limits::infinity());
    const V finite = hn::IfThenElse(hn::Eq(x, infinity), x, hn::Log(d, x));
    const V edge =
        hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(infinity), hn::Set(d, Limits::quiet_NaN()));
    return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), finite, edge);
  }
};

// Highway's sine and cosine hold up to 39,000. Beyond that, a lane is reduced by itself.
template <bool kCosine>
struct WaveOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    using T = hn::TFromD<D>;
    const auto near = hn::Lt(hn::Abs(x), hn::Set(d, 39000));
    const V safe = hn::IfThenElseZero(near, x);
    // Highway's sine loses the sign of a zero.
    const V result =
        kCosine ? hn::Cos(d, safe) : hn::IfThenElse(hn::Eq(x, hn::Zero(d)), x, hn::Sin(d, safe));
    if (HWY_LIKELY(hn::AllTrue(d, near))) return result;
    std::array<T, hn::MaxLanes(D())> lanes;
    hn::StoreU(x, d, lanes.data());
    for (T& lane : lanes) lane = static_cast<T>(FarSine(lane, kCosine));
    return hn::IfThenElse(near, result, hn::LoadU(d, lanes.data()));
  }
};

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
