// lgamma, digamma and erfinv, written with the primitive functions. They compute in float64, and
// are within 4 ULP, with one exception: for x < 0, lgamma and digamma are differences that cancel
// near their zeros. There the bound is absolute: 4 ULP of the largest of the result, the
// function's value at 1 - x, and 2.
//
// Both sides of a `Where` are computed, and the side that is dropped may hold NaN, so each function
// brings its own gradient.
#include <array>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

using Limits = std::numeric_limits<double>;

template <Value (*kFunction)(Value)>
Value InFloat64(Value x, const Attrs& = {}) {
  Check(x.dtype(), Accepts::kFloats);
  if (x.dtype() == DType::kFloat64) return kFunction(x);
  return Cast(kFunction(Cast(x, DType::kFloat64)), x.dtype());
}

// Horner's rule. There are at least two coefficients, and the highest power comes first.
Value Polynomial(Value x, std::span<const double> coefficients) {
  Value sum = x * coefficients[0] + coefficients[1];
  for (const double coefficient : coefficients.subspan(2)) sum = sum * x + coefficient;
  return sum;
}

// f(x) = f(center) + (x - center) * P(x) / Q(x). The quotient is only a correction, so little of
// its rounding error reaches the result. P and Q are least-squares fits at Chebyshev nodes, made
// with 50 digits, of the lowest degree that brings the relative error of f below 1.5e-17.
struct Rational {
  double center;
  double at_center;
  std::vector<double> numerator;
  std::vector<double> denominator;

  Value operator()(Value x) const {
    return at_center + (x - center) * (Polynomial(x, numerator) / Polynomial(x, denominator));
  }
};

// The exact distance from the nearest integer, with its sign.
Value Fraction(Value x) { return x - Call("round", {x}); }

// lgamma

// lgamma(x) / ((x - 1) * (x - 2)), on [0.5, 2], [2, 4] and [4, 8].
const Rational kLgammaLow = {
    0.9140625,
    0.5995183783765866,
    {-0.007180097981870946, -21.14007029338088, -420.7245212719498, -2267.650992067024,
     -4477.282196320484, -3524.7834733302825, -1081.363914233312, -111.32614589697367,
     -2.4653585801350064},
    {36.57240720451854, 858.1579247633844, 5699.367480330216, 14588.505210702137,
     15870.693571494856, 7372.249151418608, 1368.7202224777197, 84.16484318377186, 1.0}};
const Rational kLgammaMiddle = {
    2.7265625,
    0.363617712625153,
    {-5.100457213130443e-06, -0.022713514669768373, -0.6403811869263751, -4.339064113385897,
     -8.947987662204492, -5.352000639552992, -0.6440337430828214},
    {0.06495376337853416, 2.2124803623933063, 19.559266563402073, 58.67996071842506,
     61.062065576289164, 18.650989149356167, 1.0}};
const Rational kLgammaUpper = {
    6.0078125,
    0.23919964965229545,
    {-2.655061931119758e-08, -0.0002932353061623307, -0.016384550424276, -0.22024884631701191,
     -0.9021874532206499, -1.076484132153457, -0.26153957990420323},
    {0.0012642119071612067, 0.08290522844903904, 1.4076931850193828, 8.107405320130919,
     16.28455802325143, 9.816089187461936, 1.0}};
// x times the remainder of Stirling's formula, as a function of 1 / x^2, for x >= 8.
const Rational kLgammaHigh = {
    0.0,
    0.08333333333333333,
    {-0.004373996194850193, -0.03134482796927644, -0.02130588622383383, -0.0027777777777777775},
    {3.98511799490231, 13.342947591361973, 7.955833326293879, 1.0}};

// The zeros at 1 and 2 are factors, so the result keeps its precision near them.
Value Lgamma(Value x) {
  constexpr double kStirlingConstant = 0.4189385332046727;  // (log(2 pi) - 1) / 2
  const Value a = Abs(x);
  const Value logarithm = Log(a);
  const Value inverse = 1 / a;

  // Near 0, this uses lgamma(x) = lgamma(1 + x) - log|x|.
  const Value is_small = a < 0.5;
  const Value quotient = Where(a < 2, kLgammaLow(Where(is_small, 1 + x, a)),
                               Where(a < 4, kLgammaMiddle(a), kLgammaUpper(a)));
  const Value zeros = Where(Equal(a, 1), 0, (a - 1) * (a - 2));  // At 1, the product is -0.
  const Value low = Where(is_small, x * (x - 1), zeros) * quotient;
  const Value high =
      (a - 0.5) * (logarithm - 1) + (kStirlingConstant + inverse * kLgammaHigh(Square(inverse)));
  const Value direct = Where(is_small, low - logarithm, Where(a < 8, low, high));

  // |gamma(-a)| = pi / |a * sin(pi * a) * gamma(a)|. The comparison makes -inf a pole too.
  const Value fraction = Abs(Fraction(x));
  const Value reflected =
      -Log(a * Sin(std::numbers::pi * fraction) * std::numbers::inv_pi) - direct;
  return Where(x <= -0.5, Where(fraction > 0, reflected, Limits::infinity()), direct);
}

// digamma

// The positive zero of digamma is the sum of these two.
constexpr double kZeroHigh = 1.4616321449683622;
constexpr double kZeroLow = 9.549995429965697e-17;
// digamma(x) / (x - zero), on [1, 4].
const Rational kDigammaLow = {
    2.25,
    0.7262427849760034,
    {-1.8665381927945621, -33967.79451337474, -1791070.860818919, -27915734.918906283,
     -175662460.87412152, -486538192.43803334, -564723280.4101441, -206100976.67759863},
    {47395.589963790386, 2680957.1461553997, 45693799.3748905, 321103725.990136, 1020717123.9907593,
     1420465971.4537354, 677798567.3877515, 1.0}};
// x^2 * (log(x) - 1 / 2x - digamma(x)), as a function of 1 / x^2, for x >= 4.
const Rational kDigammaHigh = {0.0,
                               0.08333333333333333,
                               {-0.16712873003204742, -2.5783373285824163, -3.5874046889206426,
                                -1.4356001425646157, -0.19931116612151856, -0.008333333333333333},
                               {109.64741773821119, 478.555339027582, 506.5284997714343,
                                183.3879839700798, 24.393530410772637, 1.0}};
// (1 / x - pi * cot(pi * x)) / x, as a function of x^2, for |x| <= 0.5.
const Rational kCotangent = {
    0.0,
    3.289868133696453,
    {1.2634554279064884e-06, -0.003576985257087883, 0.11804970922698971, -1.0000017437753819,
     2.1646464674222763},
    {0.0011692554023919144, -0.04383019722383808, 0.4445932727728357, -1.401932330944588, 1.0}};

// A zero gives the limit from its side. The other poles give NaN, because their two limits differ.
Value Digamma(Value x) {
  // Below 1, this starts from digamma(1 + |x|).
  const Value is_shifted = x < 1;
  const Value z = Where(is_shifted, 1 + Abs(x), x);
  const Value from_zero = Where(is_shifted, Abs(x) - (kZeroHigh - 1), x - kZeroHigh) - kZeroLow;
  const Value inverse = 1 / z;
  const Value high = Log(z) - inverse * (0.5 + inverse * kDigammaHigh(Square(inverse)));
  const Value at_z = Where(z < 4, from_zero * kDigammaLow(z), high);

  // digamma(x) = digamma(1 + x) - 1 / x = digamma(1 - x) - pi * cot(pi * x).
  const Value fraction = Fraction(x);
  const Value reflected = at_z + (fraction * kCotangent(Square(fraction)) - 1 / fraction);
  return Where(x < 0, Where(Equal(fraction, 0), Limits::quiet_NaN(), reflected),
               Where(is_shifted, at_z - 1 / x, at_z));
}

// The sum of 1 / (x + k)^2 over k >= 0: its first terms, and an asymptotic series for the rest.
// Neither side of a `Where` has a pole that the result lacks, so the derived gradient is right.
Value Trigamma(Value x) {
  constexpr int kTerms = 10;
  // The Bernoulli numbers B16, B14, ..., B2.
  constexpr std::array kBernoulli = {-3617. / 510, 7. / 6,  -691. / 2730, 5. / 66,
                                     -1. / 30,     1. / 42, -1. / 30,     1. / 6};
  const Value is_negative = x < 0;
  const Value z = Where(is_negative, 1 - x, x);
  const Value inverse = 1 / (z + kTerms);
  const Value square = Square(inverse);
  Value sum = inverse + square * (0.5 + inverse * Polynomial(square, kBernoulli));
  for (int k = kTerms - 1; k >= 0; --k) sum = sum + 1 / Square(z + k);
  const Value sine = Sin(std::numbers::pi * Where(is_negative, Fraction(x), 0.5));
  return Where(is_negative, Square(std::numbers::pi / sine) - sum, sum);
}

// erfinv

// erfinv(x) / x, as a function of 1 - x^2, for |x| <= 0.75.
const Rational kErfinvMiddle = {
    1.0,
    0.886226925452758,
    {-0.23988608477495632, -57.36197338944753, -404.76552186401153, -673.5524205112156,
     -335.0138758295173, -47.52421143203925, -1.2937197044170545},
    {89.53853140435325, 967.4650900354795, 2553.65942586532, 2217.0847605655827, 661.8450297298574,
     59.67478893349757, 1.0}};
// erfinv(x) / s, as a function of s = sqrt(-log(1 - x)), for 0.75 <= x <= 1 - 2^-53.
const Rational kErfinvTail = {
    2.0,
    0.8340941580292482,
    {4.906897798142477e-09, 0.00016188206885146247, 0.02529903434824581, 0.3862601475191174,
     1.5376438149336447, 1.5567916838358402, 0.8913814805869055, 1.0664636716243807,
     0.06682181368657857, 0.4160957609742989},
    {0.0009786185380918344, 0.15038763019988635, 2.0495427313676426, 6.43973183022558,
     5.841431567959353, 7.233159406257125, 3.339824648202145, 3.3788034313614763,
     0.6957324284029526, 1.0}};

Value Erfinv(Value x) {
  const Value a = Abs(x);
  const Value s = Sqrt(-Log(1 - a));
  const Value tail = Where(Equal(a, 1), Limits::infinity(), s * kErfinvTail(s));
  return Where(a <= 0.75, x * kErfinvMiddle(1 - Square(x)), Where(x < 0, -tail, tail));
}

const Registered kLgamma =
    Composite("lgamma", InFloat64<Lgamma>).Gradient([](const Forward& op, Value dy) {
      return dy * Call("digamma", {op.input()});
    });
const Registered kDigamma =
    Composite("digamma", InFloat64<Digamma>).Gradient([](const Forward& op, Value dy) {
      return dy * InFloat64<Trigamma>(op.input());
    });
const Registered kErfinv =
    Composite("erfinv", InFloat64<Erfinv>).Gradient([](const Forward& op, Value dy) {
      return dy * (Exp(Square(op.output())) * (0.5 / std::numbers::inv_sqrtpi));
    });

}  // namespace
}  // namespace oarlock
