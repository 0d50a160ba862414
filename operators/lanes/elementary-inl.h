// The elementary functions on vectors, from exactly rounded operations alone. Each is within 4 ULP,
// and right on infinities and NaN.
//
// They are written once, for two kinds of vector. On Highway's they are the precompiled steps, and
// on those of tracing.cc they write lane programs. So operations here are not qualified
// with hn::, and nothing branches on a lane's value.
#if defined(OARLOCK_LANES_ELEMENTARY_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_LANES_ELEMENTARY_INL_H_
#undef OARLOCK_LANES_ELEMENTARY_INL_H_
#else
#define OARLOCK_LANES_ELEMENTARY_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>
#include <limits>
#include <numbers>

#include "operators/lanes/highway-inl.h"
#include "operators/lanes/scalar_math.h"

// A step has many copies of its function, which would take minutes to compile with a sanitizer.
#if HWY_IS_ASAN || HWY_IS_TSAN
#define OARLOCK_ELEMENTARY HWY_NOINLINE
#else
#define OARLOCK_ELEMENTARY HWY_INLINE
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <class D>
struct Format {
  using T = typename D::T;
  using Bits = hwy::MakeUnsigned<T>;
  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  // Adding this rounds to an integer, and leaves that integer in the low bits of the mantissa.
  static constexpr T kRounder = T{1.5} * (int64_t{1} << kMantissa);
  // ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
  static constexpr T kLn2High = kSingle ? 0.693359375 : 0x1.62e42feep-1;
  static constexpr T kLn2Low = kSingle ? -2.1219444005469057e-4 : 0x1.a39ef35793c76p-33;
  // Below this, exp rounds to zero. Above the other it is infinite.
  static constexpr T kLeastExponent = kSingle ? -104 : -746;
  static constexpr T kMostExponent = kSingle ? 120 : 800;
};

template <class D, class V>
HWY_INLINE V SignOf(D d, V x) {
  return And(x, Set(d, static_cast<typename D::T>(-0.0)));
}

// Estrin's scheme: pairs of terms are the terms of a polynomial in x^2, so the chain of dependent
// operations grows only with the logarithm of the degree.
template <class V, size_t kTerms>
HWY_INLINE V Estrin(V x, const std::array<V, kTerms>& terms) {
  if constexpr (kTerms == 2) {
    return MulAdd(terms[1], x, terms[0]);
  } else if constexpr (kTerms == 3) {
    return MulAdd(MulAdd(terms[2], x, terms[1]), x, terms[0]);
  } else {
    std::array<V, (kTerms + 1) / 2> pairs;
    pairs.back() = terms.back();
#pragma GCC unroll 16
    for (size_t k = 0; k < kTerms / 2; ++k) pairs[k] = MulAdd(terms[2 * k + 1], x, terms[2 * k]);
    return Estrin(x * x, pairs);
  }
}

// The sum of Coefficient(k) x^k, for k below kTerms.
template <size_t kTerms, auto Coefficient, class D, class V>
HWY_INLINE V Polynomial(D d, V x) {
  std::array<V, kTerms> terms;
#pragma GCC unroll 32
  for (size_t k = 0; k < kTerms; ++k) terms[k] = Set(d, static_cast<typename D::T>(Coefficient(k)));
  return Estrin(x, terms);
}

// The coefficients of Taylor series, after their leading terms.
constexpr double Alternating(size_t k) { return k % 2 == 0 ? -1 : 1; }
constexpr double ExpTerm(size_t k) { return kInverseFactorials[k + 2]; }
constexpr double SineTerm(size_t k) { return Alternating(k) * kInverseFactorials[2 * k + 3]; }
constexpr double CosineTerm(size_t k) { return Alternating(k) * kInverseFactorials[2 * k + 2]; }
constexpr double AtanTerm(size_t k) { return Alternating(k) / static_cast<double>(2 * k + 3); }
template <size_t kFirst>
constexpr double AtanhTerm(size_t k) {
  return 2 / static_cast<double>(2 * k + kFirst);
}

// x as n ln 2 + r, with n whole and |r| <= ln 2 / 2. `biased` has the exponent's bits of
// 2^(n + kShift) at the low end of its mantissa.
template <class D, class V, int kShift = 0>
struct Exponential {
  using F = Format<D>;
  static constexpr typename D::T kOffset = F::kRounder + F::kBias + kShift;

  HWY_INLINE Exponential(D tag, V x)
      : d(tag),
        biased(MulAdd(x, Set(d, std::numbers::log2e_v<typename D::T>), Set(d, kOffset))),
        n(biased - Set(d, kOffset)),
        exact(NegMulAdd(n, Set(d, F::kLn2High), x)),
        r(NegMulAdd(n, Set(d, F::kLn2Low), exact)) {}

  // (exp(r) - 1 - r) / r^2.
  HWY_INLINE V Tail(V at) const { return Polynomial<F::kSingle ? 6 : 12, ExpTerm>(d, at); }
  // exp(r) - 1.
  HWY_INLINE V Growth() const { return MulAdd(r * r, Tail(r), r); }
  // 2^(n + kShift), which must be in range.
  HWY_INLINE V Scale() const { return ShiftBitsLeft<F::kMantissa>(d, biased); }
  // Two factors of 2^n, which may be out of range where its product with exp(r) is not.
  HWY_INLINE std::array<V, 2> Halves() const {
    const V half = MulAdd(n, Set(d, 0.5), Set(d, kOffset));
    return {ShiftBitsLeft<F::kMantissa>(d, half),
            ShiftBitsLeft<F::kMantissa>(d, biased - (half - Set(d, kOffset)))};
  }

  D d;
  V biased;
  V n;
  V exact;  // x less the first part of n ln 2.
  V r;
};

// exp(x) - 1, which keeps its precision near 0. The result must be in range.
template <class D, class V>
HWY_INLINE V ExpMinusOne(D d, V x) {
  const Exponential<D, V> e(d, x);
  const V scale = e.Scale();
  return MulAdd(e.Growth(), scale, scale - Set(d, 1));
}

struct ExpOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x) {
    // A multiplication that underflows is slow, and masked inputs would cause many. So results that
    // round to zero come from a select instead.
    const auto vanishes = Lt(x, Set(d, Format<D>::kLeastExponent));
    const Exponential<D, V> e(
        d, IfThenZeroElse(vanishes, AtMost(x, Set(d, Format<D>::kMostExponent))));
    const auto halves = e.Halves();
    return MulAdd(e.Growth(), halves[0], halves[0]) * IfThenZeroElse(vanishes, halves[1]);
  }
};

// s / (s + s exp(-x)). The small factor s keeps the divisor finite where the result is subnormal.
struct SigmoidOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x) {
    const V least = Set(d, Format<D>::kLeastExponent);
    const Exponential<D, V, -64> e(d, Neg(AtMost(AtLeast(x, least), Set(d, 40))));
    const V scale = e.Scale();
    const V s = Set(d, 0x1p-64);
    return IfThenZeroElse(Lt(x, least), s) / (s + MulAdd(e.Growth(), scale, scale));
  }
};

// m / (m + 2), with m = exp(2 |x|) - 1.
struct TanhOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x) {
    const V m = ExpMinusOne(d, AtMost(Abs(x + x), Set(d, 44)));  // From 44 on the result is 1.
    return Or(m / (m + Set(d, 2)), SignOf(d, x));
  }
};

// erf(a) = 1 - exp(-a p(a)), with a = |x|. One polynomial covers every a, since the result gets
// less sensitive to the error of p as a grows. Each p is a weighted least-squares fit to
// -log(erfc(a)) / a, up to the point where erf rounds to 1, and adds about 1 ULP of error.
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

  static constexpr double SingleTerm(size_t k) { return kSingle[k]; }
  static constexpr double DoubleTerm(size_t k) { return kDouble[k]; }

  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x) {
    const V a = AtMost(Abs(x), Set(d, Format<D>::kSingle ? 4 : 6));
    V p;
    if constexpr (Format<D>::kSingle) {
      p = Polynomial<kSingle.size(), SingleTerm>(d, a);
    } else {
      p = Polynomial<kDouble.size(), DoubleTerm>(d, a);
    }
    return Or(Abs(ExpMinusOne(d, Neg(a * p))), SignOf(d, x));
  }
};

// atan(a) = angle + atan(t), where the angle is 0, pi / 4 or pi / 2, and |t| <= tan(pi / 8).
struct AtanOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x) {
    using T = typename D::T;
    constexpr T kRoot = std::numbers::sqrt2_v<T>;
    constexpr T kPi = std::numbers::pi_v<T>;
    const V a = Abs(x);
    const V one = Set(d, 1);
    const auto middle = Gt(a, Set(d, kRoot - 1));
    const auto far = Gt(a, Set(d, kRoot + 1));
    const V t = IfThenElse(far, Set(d, -1), a - IfThenElseZero(middle, one)) /
                IfThenElse(far, a, one + IfThenElseZero(middle, a));
    const V angle = IfThenElse(far, Set(d, kPi / 2), IfThenElseZero(middle, Set(d, kPi / 4)));
    const V z = t * t;
    const V series = Polynomial<Format<D>::kSingle ? 9 : 20, AtanTerm>(d, z);
    return Or(angle + MulAdd(t * z, series, t), SignOf(d, x));
  }
};

// Highway's portable floor loses the sign of a zero.
struct FloorOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x) {
    return Or(Floor(x), SignOf(d, x));
  }
};

struct SqrtOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D, V x) {
    return Sqrt(x);
  }
};

// A positive, finite x as 2^k m, with k whole and m between 1 / sqrt(2) and sqrt(2).
template <class D, class V>
struct Logarithm {
  using F = Format<D>;
  using T = typename F::T;
  using Bits = typename F::Bits;

  HWY_INLINE Logarithm(D d, V x) {
    constexpr T kLeast = std::numbers::sqrt2_v<T> / 2;
    constexpr T kUnit = int64_t{1} << F::kMantissa;
    constexpr Bits kToOne = std::bit_cast<Bits>(T{1}) - std::bit_cast<Bits>(kLeast);
    constexpr Bits kFraction = (Bits{1} << F::kMantissa) - 1;
    const auto subnormal = Lt(x, Set(d, std::numeric_limits<T>::min()));
    const V normal = IfThenElse(subnormal, x * Set(d, kUnit), x);
    // Now the exponent changes where m would, and the mantissa's bits count up from the least m.
    const V moved = AddBits(d, normal, Set(d, std::bit_cast<T>(kToOne)));
    m = AddBits(d, And(moved, Set(d, std::bit_cast<T>(kFraction))), Set(d, kLeast));
    k = Or(ShiftBitsRight<F::kMantissa>(d, moved), Set(d, kUnit)) -
        IfThenElse(subnormal, Set(d, kUnit + F::kBias + F::kMantissa), Set(d, kUnit + F::kBias));
  }

  // Returns `usual` if x is positive and finite, and otherwise its logarithm.
  static HWY_INLINE V AtEdges(D d, V x, V usual) {
    const auto positive = Gt(x, Zero(d));
    const V edge = IfThenElse(Eq(x, Zero(d)), Set(d, -F::kInfinity), Set(d, F::kNan));
    return IfThenElse(And(positive, Lt(x, Set(d, F::kInfinity))), usual,
                      IfThenElse(positive, x, edge));
  }

  V k;
  V m;
};

// log(m) = 2 atanh(s), with f = m - 1 and s = f / (m + 1). Writing 2 s as f - s f makes the largest
// term exact.
struct LogOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x) {
    using F = Format<D>;
    const Logarithm<D, V> parts(d, x);
    const V f = parts.m - Set(d, 1);
    const V s = f / (parts.m + Set(d, 1));
    const V z = s * s;
    const V series = Polynomial<F::kSingle ? 4 : 10, AtanhTerm<3>>(d, z);
    const V small = NegMulAdd(s, NegMulAdd(z, series, f), MulAdd(parts.k, Set(d, F::kLn2Low), f));
    return parts.AtEdges(d, x, MulAdd(parts.k, Set(d, F::kLn2High), small));
  }
};

// exp(y log |x|), with C's special cases. The exponent may be several hundred, so it is computed as
// a sum of two floats. A result that is representable, such as 10^2, is exact.
struct PowerOp {
  template <class V>
  struct Wide {
    V high;
    V low;
  };

  // `large` must be 0, or at least as large as `small`.
  template <class V>
  static HWY_INLINE Wide<V> Plus(V large, V small) {
    const V sum = large + small;
    return {sum, (large - sum) + small};
  }

  template <class D, class V>
  static HWY_INLINE Wide<V> Times(D d, Wide<V> a, Wide<V> b) {
    const V high = a.high * b.high;
    const V error = FusedMulAdd(d, a.high, b.high, Neg(high));
    return {high, MulAdd(a.high, b.low, MulAdd(a.low, b.high, error))};
  }

  template <class D, class V>
  static HWY_INLINE Wide<V> WideLog(D d, V x) {
    using F = Format<D>;
    using T = typename F::T;
    constexpr T kTwoThirds = T{2} / 3;
    constexpr T kTwoThirdsLow = F::kSingle ? 2.0 / 3 - kTwoThirds : 0x1.5555555555555p-55;
    const Logarithm<D, V> parts(d, x);
    const V f = parts.m - Set(d, 1);
    const Wide<V> divisor = Plus(Set(d, 1), parts.m);
    const V inverse = Set(d, 1) / divisor.high;
    const V high = f * inverse;
    const V rest = NegMulAdd(high, divisor.low, FusedMulAdd(d, Neg(high), divisor.high, f));
    const Wide<V> s = {high, rest * inverse};
    const Wide<V> z = Times(d, s, s);
    Wide<V> series =
        Plus(Set(d, kTwoThirds), z.high * Polynomial<F::kSingle ? 5 : 11, AtanhTerm<5>>(d, z.high));
    series.low = series.low + MulAdd(z.low, Set(d, AtanhTerm<5>(0)), Set(d, kTwoThirdsLow));
    const Wide<V> tail = Times(d, Times(d, z, s), series);
    const Wide<V> first = Plus(parts.k * Set(d, F::kLn2High), s.high + s.high);
    const Wide<V> second = Plus(first.high, tail.high);
    const V errors = (first.low + second.low) + (s.low + s.low + tail.low);
    return Plus(second.high, MulAdd(parts.k, Set(d, F::kLn2Low), errors));
  }

  template <class D, class V>
  static HWY_INLINE V WideExp(D d, Wide<V> x) {
    using F = Format<D>;
    const V most = Set(d, F::kMostExponent);
    const auto vanishes = Lt(x.high, Set(d, F::kLeastExponent));
    const Exponential<D, V> e(d, IfThenZeroElse(vanishes, AtMost(x.high, most)));
    const V low = IfThenElseZero(Lt(Abs(x.high), most), x.low);
    const Wide<V> r = Plus(e.exact, NegMulAdd(e.n, Set(d, F::kLn2Low), low));
    const Wide<V> linear = Plus(Set(d, 1), r.high);
    const V rest = MulAdd(r.high * r.high, e.Tail(r.high), MulAdd(r.low, linear.high, linear.low));
    const auto halves = e.Halves();
    return (linear.high + rest) * halves[0] * IfThenZeroElse(vanishes, halves[1]);
  }

  template <class D, class V>
  static HWY_NOINLINE V Apply(D d, V x, V y) {
    using F = Format<D>;
    const V a = Abs(x);
    const V one = Set(d, 1);
    const V infinity = Set(d, F::kInfinity);
    Wide<V> log = WideLog(d, a);
    log.high = Logarithm<D, V>::AtEdges(d, a, log.high);
    const auto is_one = Or(Or(Eq(y, Zero(d)), Eq(x, one)), And(Eq(a, one), Eq(Abs(y), infinity)));
    const V size = IfThenElse(is_one, one, WideExp(d, Times(d, log, {y, Zero(d)})));
    const V half = y * Set(d, 0.5);
    const auto whole = Eq(Floor(y), y);
    const auto odd = AndNot(Eq(Floor(half), half), whole);
    const auto complex = AndNot(whole, And(Lt(x, Zero(d)), Lt(a, infinity)));
    return IfThenElse(complex, Set(d, F::kNan), Or(size, IfThenElseZero(odd, SignOf(d, x))));
  }
};

// The remainder with the divisor's sign. It is exact until the divisor is added for that sign.
struct RemainderOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x, V y) {
    using F = Format<D>;
    const V a = Abs(x);
    const V b = Abs(y);
    const V quotient = Floor(a / b);  // It may have been rounded up to the next integer.
    const V near = FusedMulAdd(d, Neg(quotient), b, a);
    const V usual = Or(near + IfThenElseZero(Lt(near, Zero(d)), b), SignOf(d, x));
    const auto rare = Or(Gt(quotient, Set(d, F::kRounder / 4)), Eq(b, Set(d, F::kInfinity)));
    const V r = WhereRare(d, rare, usual, TruncatedRemainder, x, y);
    return IfThenElse(Lt(Xor(r, SignOf(d, y)), Zero(d)), r + y, r);
  }
};

// |x| = n pi / 2 + r, with |r| <= pi / 4. The last two bits of n choose between the sine and the
// cosine of r, and give the sign.
template <bool kCosine>
struct SinCosOp {
  template <class D, class V>
  static OARLOCK_ELEMENTARY V Apply(D d, V x) {
    using F = Format<D>;
    using T = typename F::T;
    // pi / 2 in three parts, which are enough up to the limit.
    constexpr T kHigh = std::numbers::pi_v<T> / 2;
    constexpr T kMiddle = F::kSingle ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54;
    constexpr T kLow = F::kSingle ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110;
    constexpr T kLimit = F::kSingle ? 1e5 : 1e12;
    // The cosine is the sine a quarter turn later.
    const V offset = Set(d, F::kRounder + (kCosine ? 1 : 0));
    const V a = Abs(x);
    const V quadrant = MulAdd(a, Set(d, 1 / kHigh), offset);
    const V n = quadrant - offset;
    const V exact = FusedMulAdd(d, n, Set(d, -kHigh), a);
    const V r = FusedMulAdd(d, n, Set(d, -kLow), FusedMulAdd(d, n, Set(d, -kMiddle), exact));
    const V z = r * r;
    const V sine = MulAdd(r * z, Polynomial<F::kSingle ? 4 : 8, SineTerm>(d, z), r);
    const V cosine = MulAdd(z, Polynomial<F::kSingle ? 5 : 8, CosineTerm>(d, z), Set(d, 1));
    constexpr int kTop = 8 * sizeof(T) - 1;
    const auto odd = Lt(Or(ShiftBitsLeft<kTop>(d, quadrant), Set(d, 1)), Zero(d));
    const V turned = ShiftBitsLeft<kTop - 1>(d, quadrant);
    const V usual =
        Xor(IfThenElse(odd, cosine, sine), SignOf(d, kCosine ? turned : Xor(turned, x)));
    const auto rare = And(Gt(a, Set(d, kLimit)), Lt(a, Set(d, F::kInfinity)));
    return WhereRare(d, rare, usual, LargeArgumentSine, x, Set(d, kCosine ? 1 : 0));
  }
};

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
