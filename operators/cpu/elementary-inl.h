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

  // exp(x) - 1, which keeps its precision near 0. 2^n must be in range.
  static HWY_INLINE V MinusOne(D d, V x) {
    const V biased = Biased(d, x);
    const V scale = TwoToThe(d, biased);
    return hn::MulAdd(Remainder(d, x, hn::Sub(biased, hn::Set(d, kRounder))), scale,
                      hn::Sub(scale, hn::Set(d, 1)));
  }
};

struct ExpOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    using E = Exponential<D>;
    const V limit = hn::Set(d, E::kSingle ? 120 : 800);  // Past overflow and underflow.
    x = AtLeast(AtMost(x, limit), hn::Neg(limit));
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
    using E = Exponential<D>;
    // Past these limits the result is 1, or a denormal and so 0. Within them, 2^n is in range.
    x = AtLeast(AtMost(hn::Neg(x), hn::Set(d, E::kSingle ? 88 : 709)), hn::Set(d, -60));
    const V biased = E::Biased(d, x);
    const V scale = E::TwoToThe(d, biased);
    const V remainder = E::Remainder(d, x, hn::Sub(biased, hn::Set(d, E::kRounder)));
    const V one = hn::Set(d, 1);
    return hn::Div(one, hn::Add(one, hn::MulAdd(remainder, scale, scale)));
  }
};

// m / (m + 2), with m = exp(2 |x|) - 1.
struct TanhOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    const V twice =
        AtMost(hn::Abs(hn::Add(x, x)), hn::Set(d, 44));  // From here on the result is 1.
    const V m = Exponential<D>::MinusOne(d, twice);
    return hn::CopySign(hn::Div(m, hn::Add(m, hn::Set(d, 2))), x);
  }
};

// 1 - exp(-a p(a)), with a = |x|. One polynomial serves every a, since the result cares less
// and less about its error as a grows. Each p is a weighted least-squares fit to
// -log(erfc(a)) / a that costs the result about 1 ULP, up to the a from which erf rounds to 1.
struct ErfOp {
  static constexpr std::array kSingle = {1.1283792F,      0.6366164F,     0.10281497F,
                                         -0.01932322F,    0.00020768664F, 0.0012504277F,
                                         -0.00038057138F, 4.0654584e-05F};
  static constexpr std::array kDouble = {
      1.1283791670955126,      0.6366197723676135,      0.10277260329999761,
      -0.019128446962004608,   -0.00020919524072188884, 0.0016962105950765862,
      -0.0005901470901146658,  2.5956048640681994e-05,  6.42881208495104e-05,
      -2.93203221409293e-05,   2.7916416671881605e-06,  3.5690119383534833e-06,
      -2.4332867255646937e-06, 8.559387560262071e-07,   -1.7521412751725375e-07,
      8.81614443918307e-09,    7.644293341711856e-09,   -3.120002384856307e-09,
      6.750973043406198e-10,   -9.46903482961539e-11,   8.649216878422856e-12,
      -4.714895121674628e-13,  1.169735180781549e-14};

  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    if constexpr (Exponential<D>::kSingle) {
      return FromFit(d, x, kSingle, 4);
    } else {
      return FromFit(d, x, kDouble, 6);
    }
  }

  template <class D, class V, class T, size_t kTerms>
  static HWY_INLINE V FromFit(D d, V x, const std::array<T, kTerms>& fit, int limit) {
    const V a = AtMost(hn::Abs(x), hn::Set(d, static_cast<T>(limit)));
    V p = hn::Set(d, fit.back());
#pragma GCC unroll 32
    for (int k = kTerms - 2; k >= 0; --k) p = hn::MulAdd(p, a, hn::Set(d, fit[k]));
    return hn::CopySign(Exponential<D>::MinusOne(d, hn::Neg(hn::Mul(a, p))), x);
  }
};

struct AtanOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D d, V x) {
    return hn::Atan(d, x);
  }
};

// Highway's portable floor loses the sign of a zero.
struct FloorOp {
  template <class D, class V>
  static HWY_INLINE V Apply(D, V x) {
    return hn::CopySign(hn::Floor(x), x);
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
