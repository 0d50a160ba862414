// GELU: x * (1 + erf(x / sqrt(2))) / 2, or with the tanh of a cubic, multiplied in any order.
#include <algorithm>
#include <numbers>

#include "operators/recompose/arithmetic.h"

namespace oarlock {
namespace {

bool IsFunctionOfCubic(Lookback& look, Value y, const char* function, Value x, const Cubic& cubic) {
  const Op* op = look.Producer(y, function);
  const auto found = op != nullptr ? AsCubic(look, look.Operand(op), x) : std::nullopt;
  return found && std::ranges::equal(*found, cubic,
                                     [&](double a, double b) { return IsNear(a, b, x.dtype()); });
}

Value GeluOf(Lookback& look, Value x, Value gate) {
  using std::numbers::sqrt2;
  constexpr double kSlope = sqrt2 * std::numbers::inv_sqrtpi;
  const auto sum = SplitOffNumber(look, look.Producer(gate, "add"));
  if (!sum || sum->number != 1) return {};
  if (IsFunctionOfCubic(look, sum->x, "erf", x, {0, 1 / sqrt2})) return Call("gelu", {x});
  if (!IsFunctionOfCubic(look, sum->x, "tanh", x, {0, kSlope, 0, 0.044715 * kSlope})) return {};
  return Call("gelu", {x}, {{"approximate", true}});
}

Value AsGelu(Lookback& look, const Op& last) {
  const auto outer = AsScaling(look, &last);
  const Op* product = outer ? look.Producer(outer->x) : &last;
  if (product == nullptr || product->def->name != "multiply") return {};
  for (const int side : {0, 1}) {
    const WithNumber gate = StripScalings(look, look.Operand(product, 1 - side));
    const double factor = gate.number * (outer ? outer->number : 1);
    const Value other = look.Operand(product, side);
    const auto x = factor == 0.5 ? WithNumber{other, 1} : AsScaling(look, look.Producer(other));
    if (!x || factor * x->number != 0.5) continue;
    if (const Value gelu = GeluOf(look, x->x, gate.x)) return gelu;
  }
  return {};
}

const Pattern kGeluPattern(AsGelu);

}  // namespace
}  // namespace oarlock
