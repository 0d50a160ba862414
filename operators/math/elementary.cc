// The elementary functions. Only these reference kernels call libm; the tuned ones are built from
// exactly rounded operations, in lanes/elementary-inl.h.
#include <cmath>
#include <numbers>

#include "operators/math/elementwise.h"

namespace oarlock {
namespace {

using enum Accepts;

const Registered kExp = Unary<kFloats>(ElementwiseOp::kExp, [](auto x) {
                          return std::exp(x);
                        }).Gradient([](const Forward& op, Value dy) { return dy * op.output(); });

const Registered kLog = Unary<kFloats>(ElementwiseOp::kLog, [](auto x) {
                          return std::log(x);
                        }).Gradient([](const Forward& op, Value dy) { return dy / op.input(); });

const Registered kSqrt =
    Unary<kFloats>(ElementwiseOp::kSqrt, [](auto x) {
      return std::sqrt(x);
    }).Gradient([](const Forward& op, Value dy) { return dy * 0.5 / op.output(); });

const Registered kSin =
    Unary<kFloats>(ElementwiseOp::kSin, [](auto x) {
      return std::sin(x);
    }).Gradient([](const Forward& op, Value dy) {
        return dy * Cos(op.input());
      }).Traits(kBounded);

const Registered kCos =
    Unary<kFloats>(ElementwiseOp::kCos, [](auto x) {
      return std::cos(x);
    }).Gradient([](const Forward& op, Value dy) {
        return -(dy * Sin(op.input()));
      }).Traits(kBounded);

const Registered kTanh =
    Unary<kFloats>(ElementwiseOp::kTanh, [](auto x) {
      return std::tanh(x);
    }).Gradient([](const Forward& op, Value dy) {
        return dy * (1 - op.output() * op.output());
      }).Traits(kBounded);

const Registered kSigmoid =
    Unary<kFloats>(ElementwiseOp::kSigmoid, [](auto x) {
      return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    }).Gradient([](const Forward& op, Value dy) {
        return dy * (op.output() * (1 - op.output()));
      }).Traits(kBounded);

const Registered kErf =
    Unary<kFloats>(ElementwiseOp::kErf, [](auto x) { return std::erf(x); })
        .Gradient([](const Forward& op, Value dy) {
          return dy * (Exp(-Square(op.input())) * (2 * std::numbers::inv_sqrtpi));
        })
        .Traits(kBounded);

const Registered kAtan =
    Unary<kFloats>(ElementwiseOp::kAtan, [](auto x) {
      return std::atan(x);
    }).Gradient([](const Forward& op, Value dy) { return dy / (1 + Square(op.input())); });

const Registered kFloor =
    Unary<kFloats>(ElementwiseOp::kFloor, [](auto x) { return std::floor(x); }).NoGradient();

template <class T>
T Power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    // A negative power rounds toward zero.
    if (std::cmp_less(exponent, 0) && base != 1 && base != T(-1)) return 0;
    T result = 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, base *= base) {
      if ((bits & 1) != 0) result *= base;
    }
    return result;
  }
}

// The calls of Where make the gradient 0 where the plain formulas would give 0 times infinity.
Value PowerGradient(const Forward& op, Value dy, int input) {
  const Value x = op.input(0);
  const Value y = op.input(1);
  if (input == 0) return dy * y * Pow(x, Where(Equal(y, 0), 1, y - 1));
  return dy * op.output() * Log(Where(Equal(x, 0), 1, x));
}

const Registered kPower = Binary<kNumbers>(ElementwiseOp::kPower, [](auto x, auto y) {
                            return Power(x, y);
                          }).Gradient(Unbroadcast(PowerGradient));

// The usual exponents become cheaper ops.
Value FixedPower(Value x, const Attrs& attrs) {
  const double exponent = attrs.Float("exponent");
  Check(x.dtype(), exponent == std::floor(exponent) ? kNumbers : kFloats);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  // Up to here, the roundings of a product add up to 4 ULP at most.
  if (exponent == 4) return Square(x * x);
  if (exponent == 5) return Square(x * x) * x;
  if (IsFloat(x.dtype())) {
    if (exponent == 0.5) return Sqrt(x);
    if (exponent == -0.5) return 1 / Sqrt(x);
    if (exponent == 1.5) return x * Sqrt(x);
    if (exponent == -1.5) return 1 / Sqrt(x) / x;
    if (exponent == -1) return 1 / x;
    if (exponent == -2) return Square(1 / x);
  }
  return Pow(x, x.builder().Constant(Tensor::Scalar(x.dtype(), exponent)));
}

Value FixedPowerGradient(const Forward& op, Value dy) {
  const double exponent = op.attrs().Float("exponent");
  return exponent == 0 ? ZerosLike(dy) : dy * exponent * Pow(op.input(), exponent - 1);
}

const Registered kPow =
    Composite("pow", FixedPower).Attr("exponent", 1.0).Gradient(FixedPowerGradient);

}  // namespace
}  // namespace oarlock
