// Smooth activations. A finite input never gives NaN, in the value or in the gradient.
#include <numbers>

#include "operators/nn/activation.h"

namespace oarlock {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

// alpha * (exp(rate * x) - 1) below 0. The branch that is not taken must stay finite too, or its
// zero gradient would become NaN.
Value ExponentialTail(Value x, double alpha, double rate) {
  const Value positive = x > 0;
  return Where(positive, x, Call("expm1", {Where(positive, 0, x) * rate}) * alpha);
}

Value Elu(Value x, const Attrs& attrs) { return ExponentialTail(x, attrs.Float("alpha"), 1); }

const Registered kElu = Activation<Elu>("elu").Attr("alpha", 1.0);

Value Celu(Value x, const Attrs& attrs) {
  const double alpha = attrs.Float("alpha");
  Require(alpha != 0, "alpha cannot be 0");
  return ExponentialTail(x, alpha, 1 / alpha);
}

const Registered kCelu = Activation<Celu>("celu").Attr("alpha", 1.0);

Value Selu(Value x, const Attrs& attrs) { return Elu(x, attrs) * attrs.Float("scale"); }

const Registered kSelu =
    Activation<Selu>("selu").Attr("scale", 1.0507009873554805).Attr("alpha", 1.6732632423543772);

Value LogSigmoid(Value x, const Attrs&) { return Minimum(x, 0) - Call("log1p", {Exp(-Abs(x))}); }

const Registered kLogSigmoid =
    Activation<LogSigmoid>("log_sigmoid").Gradient([](const Forward& op, Value dy) {
      return dy * Sigmoid(-op.input());
    });

Value Softplus(Value x, const Attrs& attrs) {
  const double beta = attrs.Float("beta");
  Require(beta != 0, "beta cannot be 0");
  const Value scaled = x * beta;
  return Where(scaled > attrs.Float("threshold"), x, Call("log_sigmoid", {-scaled}) / -beta);
}

const Registered kSoftplus =
    Activation<Softplus>("softplus").Attr("beta", 1.0).Attr("threshold", 20.0);

Value Mish(Value x, const Attrs&) { return x * Tanh(Call("softplus", {x})); }

const Registered kMish = Activation<Mish>("mish");

Value Silu(Value x, const Attrs&) { return x * Sigmoid(x); }

const Registered kSilu = Activation<Silu>("silu").Gradient([](const Forward& op, Value dy) {
  const Value gate = Sigmoid(op.input());
  return ((1 - gate) * op.input() + 1) * gate * dy;
});

Value Softsign(Value x, const Attrs&) { return x / (Abs(x) + 1); }

// It has its own gradient, because the quotient rule would subtract two nearly equal terms.
const Registered kSoftsign =
    Activation<Softsign>("softsign").Gradient([](const Forward& op, Value dy) {
      return dy / Square(Abs(op.input()) + 1);
    });

Value TanhShrink(Value x, const Attrs&) { return x - Tanh(x); }

const Registered kTanhShrink = Activation<TanhShrink>("tanhshrink");

// The first half along the axis, gated by the second.
Value GatedLinear(Value x, const Attrs& attrs) {
  const Values halves = Split(x, 2, attrs.Int("axis"));
  return halves[0] * Sigmoid(halves[1]);
}

const Registered kGlu = Composite("glu", GatedLinear).Attr("axis", -1).Traits(kBounded);

// GELU is x times the normal distribution function. The usual approximation of that function,
// (1 + tanh(u)) / 2, is sigmoid(2u), where 2u = kLinearTerm x + kCubicTerm x^3.
constexpr double kLinearTerm = 2 * sqrt2 * inv_sqrtpi;
constexpr double kCubicTerm = 0.044715 * kLinearTerm;

Value NormalDistribution(Value x) { return Call("erf", {x * (1 / sqrt2)}) * 0.5 + 0.5; }

Value Gelu(Value x, const Attrs& attrs) {
  if (!attrs.Bool("approximate")) return x * NormalDistribution(x);
  return x * Sigmoid((x * kCubicTerm * x + kLinearTerm) * x);
}

Value GeluGradient(const Forward& op, Value dy) {
  const Value x = op.input();
  if (!op.attrs().Bool("approximate")) {
    return (Exp(x * x * -0.5) * x * (inv_sqrtpi / sqrt2) + NormalDistribution(x)) * dy;
  }
  // The cubic is factored differently from the forward pass, so that the compiler does not merge
  // the two and keep the gate for backward. `bell` reaches 0 before the powers of x that it
  // multiplies overflow.
  const Value gate = Sigmoid((x * x + kLinearTerm / kCubicTerm) * x * kCubicTerm);
  const Value bell = (1 - gate) * gate * x * (3 * kCubicTerm);
  const Value cubic = bell * x * x;
  return (bell * (kLinearTerm / (3 * kCubicTerm)) + cubic + gate) * dy;
}

const Registered kGelu = Activation<Gelu>("gelu").Attr("approximate", false).Gradient(GeluGradient);

}  // namespace
}  // namespace oarlock
