// Elementary functions that are written with the primitive ones. Each is within a few ULP, near 0
// and near overflow too. Both sides of a `Where` are computed, and the side that is dropped may
// hold NaN, so each function brings its own gradient.
#include <limits>
#include <numbers>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The distance from 1 to the next number of the type of `x`.
double Epsilon(Value x) {
  return VisitFloat(x.dtype(),
                    []<class T>(T) -> double { return std::numeric_limits<T>::epsilon(); });
}

template <Value (*kFunction)(Value)>
Define OfFloats(const char* name) {
  return Composite(
      name, +[](Value x, const Attrs&) {
        Check(x.dtype(), Accepts::kFloats);
        return kFunction(x);
      });
}

// Signs and whole numbers

// A zero and a NaN stay as they are.
Value Sign(Value x, const Attrs& = {}) {
  Check(x.dtype(), Accepts::kNumbers);
  return Where(x > 0, 1, Where(x < 0, -Term(1).Like(x), x));
}

Value Floor(Value x) { return Call("floor", {x}); }
Value Ceil(Value x) { return -Floor(-x); }
Value Trunc(Value x) { return Where(x < 0, Ceil(x), Floor(x)); }

// Every float from `large` up is an integer. So adding and subtracting `large` rounds to an
// integer, with ties to even.
Value Round(Value x) {
  const double large = 1 / Epsilon(x);
  return Where(Abs(x) < large, (Abs(x) + large - large) * Sign(x), x);
}

const Registered kSign = Composite("sign", Sign).NoGradient();
const Registered kCeil = OfFloats<Ceil>("ceil").NoGradient();
const Registered kTrunc = OfFloats<Trunc>("trunc").NoGradient();
const Registered kRound = OfFloats<Round>("round").NoGradient();

// Exponentials and logarithms

// With u = 1 + x, this is x * log(u) / (u - 1). That quotient changes so slowly that the rounding
// error of u does not affect it.
Value Log1p(Value x) {
  const Value u = 1 + x;
  const Value kept = u - 1;
  const Value logarithm = Log(u);
  return Where(Equal(kept, 0), x, Where(Equal(kept, x), logarithm, logarithm * (x / kept)));
}

// Near 0, where exp(x) - 1 cancels, this sums the Taylor series. Below 0.5, the terms that are left
// out add up to less than 0.2 ULP.
Value Expm1(Value x) {
  const int degree = x.dtype() == DType::kFloat64 ? 15 : 8;
  double coefficient = 1;
  for (int n = 2; n <= degree; ++n) coefficient /= n;
  Value rest = x * coefficient;
  for (int n = degree; n > 2; --n) {
    coefficient *= n;
    rest = (rest + coefficient) * x;
  }
  const Value size = Abs(x);
  return Where(size < 0.5, Where(size < Epsilon(x), x, x + x * rest), Exp(x) - 1);
}

const Registered kLog1p = OfFloats<Log1p>("log1p").Gradient(
    [](const Forward& op, Value dy) { return dy / (1 + op.input()); });
const Registered kExpm1 = OfFloats<Expm1>("expm1").Gradient(
    [](const Forward& op, Value dy) { return dy * Exp(op.input()); });

template <int kBase>
constexpr double kLogOfE = kBase == 2 ? std::numbers::log2e : std::numbers::log10e;

// Scripts count bits and digits with log2 and log10, so these must be exact at the powers of the
// base. A result within rounding error of an integer is replaced by that integer.
template <int kBase>
Value Logarithm(Value x) {
  const Value logarithm = Log(x) * kLogOfE<kBase>;
  const Value whole = Round(logarithm);
  return Where(Abs(logarithm - whole) <= Abs(whole) * Epsilon(x), whole, logarithm);
}

template <int kBase>
Value LogarithmGradient(const Forward& op, Value dy) {
  return dy * kLogOfE<kBase> / op.input();
}

const Registered kLog2 = OfFloats<Logarithm<2>>("log2").Gradient(LogarithmGradient<2>);
const Registered kLog10 = OfFloats<Logarithm<10>>("log10").Gradient(LogarithmGradient<10>);

// Angles

Value Atan(Value x) { return Call("atan", {x}); }
// 1 - x^2, without cancellation near 1.
Value Complement(Value x) { return (1 - x) * (1 + x); }

Value Tan(Value x) { return Sin(x) / Cos(x); }
Value Asin(Value x) { return Atan(x / Sqrt(Complement(x))); }
Value Acos(Value x) { return 2 * Atan(Sqrt((1 - x) / (1 + x))); }

const Registered kTan = OfFloats<Tan>("tan").Gradient(
    [](const Forward& op, Value dy) { return dy * (1 + Square(op.output())); });
const Registered kAsin = OfFloats<Asin>("asin").Gradient(
    [](const Forward& op, Value dy) { return dy / Sqrt(Complement(op.input())); });
const Registered kAcos = OfFloats<Acos>("acos").Gradient(
    [](const Forward& op, Value dy) { return -dy / Sqrt(Complement(op.input())); });

// Whether x is negative or -0. The reciprocal distinguishes -0 from 0.
Value SignBit(Value x) { return Minimum(x, 1 / x) < 0; }

// atan2 computes the angle in the first quadrant, and mirrors it into the point's quadrant. Two
// zeros have the slope 0, and two infinities the slope 1.
Value Angle(Value y, Value x, const Attrs&) {
  CommonType(Values{y, x}, Accepts::kFloats);
  const Value slope = Where(Equal(Abs(y), Abs(x)), Sign(Abs(y)), Abs(y / x));
  const Value upper = Where(SignBit(x), std::numbers::pi - Atan(slope), Atan(slope));
  return Where(SignBit(y), -upper, upper);
}

Value AngleGradient(const Forward& op, Value dy, int input) {
  const Value scaled = dy / (Square(op.input(0)) + Square(op.input(1)));
  return SumLike(input == 0 ? scaled * op.input(1) : -scaled * op.input(0), op.input(input));
}

const Registered kAtan2 = Composite("atan2", Angle).Gradient(AngleGradient);

// Hyperbolic functions

// exp(a) / 2, which is finite a little beyond where exp(a) is.
Value HalfExp(Value a) {
  const Value whole = Exp(a);
  const Value root = Exp(a * 0.5);
  return Where(whole < kInfinity, whole * 0.5, root * 0.5 * root);
}

Value Cosh(Value x) {
  const Value half = HalfExp(Abs(x));
  return half + 0.25 / half;
}

Value Sinh(Value x) { return Tanh(x) * Cosh(x); }

// Computes log(1 + rest) for asinh and acosh. For a large `a`, `rest` is about 2a and might
// overflow, so this uses log(a) + log(2) instead.
Value InverseHyperbolicLog(Value a, Value rest) {
  return Where(a > 1 / Epsilon(a), Log(a) + std::numbers::ln2, Log1p(rest));
}

Value Asinh(Value x) {
  const Value a = Abs(x);
  return InverseHyperbolicLog(a, a + Square(a) / (1 + Sqrt(1 + Square(a)))) * Sign(x);
}

Value Acosh(Value x) { return InverseHyperbolicLog(x, x - 1 + Sqrt(x - 1) * Sqrt(x + 1)); }
Value Atanh(Value x) { return Log1p(Abs(x) / (1 - Abs(x)) * 2) * 0.5 * Sign(x); }

const Registered kSinh = OfFloats<Sinh>("sinh").Gradient(
    [](const Forward& op, Value dy) { return dy * Call("cosh", {op.input()}); });
const Registered kCosh = OfFloats<Cosh>("cosh").Gradient(
    [](const Forward& op, Value dy) { return dy * Call("sinh", {op.input()}); });
const Registered kAsinh = OfFloats<Asinh>("asinh").Gradient(
    [](const Forward& op, Value dy) { return dy / Sqrt(1 + Square(op.input())); });
const Registered kAcosh = OfFloats<Acosh>("acosh").Gradient(
    [](const Forward& op, Value dy) { return dy / Sqrt(-Complement(op.input())); });
const Registered kAtanh = OfFloats<Atanh>("atanh").Gradient(
    [](const Forward& op, Value dy) { return dy / Complement(op.input()); });

}  // namespace
}  // namespace oarlock
