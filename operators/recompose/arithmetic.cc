#include "operators/recompose/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace oarlock {
namespace {

std::optional<Cubic> CubicProduct(const Cubic& a, const Cubic& b) {
  Cubic product = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return {};
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

}  // namespace

bool IsNear(double number, double exact, DType dtype) {
  return std::abs(number - exact) <= (dtype == DType::kFloat32 ? 5e-6 : 1e-15) * std::abs(exact);
}

std::optional<WithNumber> SplitOffNumber(Lookback& look, const Op* op) {
  for (int side = 0; op != nullptr && side < 2; ++side) {
    if (const auto number = look.Number(look.Operand(op, 1 - side)))
      return WithNumber{look.Operand(op, side), *number};
  }
  return {};
}

std::optional<WithNumber> AsScaling(Lookback& look, const Op* op) {
  if (op == nullptr || op->def->name == "multiply") return SplitOffNumber(look, op);
  const auto divisor = op->def->name == "divide" ? look.Number(look.Operand(op, 1)) : std::nullopt;
  return divisor ? std::optional(WithNumber{look.Operand(op), 1 / *divisor}) : std::nullopt;
}

WithNumber StripScalings(Lookback& look, Value x) {
  WithNumber result = {x, 1};
  for (int i = 0; i < kLongestPattern; ++i) {
    const auto inner = AsScaling(look, look.Producer(result.x));
    if (!inner) break;
    result = {inner->x, result.number * inner->number};
  }
  return result;
}

std::optional<Cubic> AsCubic(Lookback& look, Value y, Value x, int depth) {
  if (IsSame(y, x)) return Cubic{0, 1};
  if (const auto number = look.Number(y)) return Cubic{*number};
  const Op* op = look.Producer(y);
  if (op == nullptr || op->inputs.empty() || depth == kLongestPattern) return {};
  std::optional<Cubic> a = AsCubic(look, look.Operand(op), x, depth + 1);
  if (a && op->def->name == "pow") {
    const double exponent = op->attrs.Float("exponent");
    const auto square = exponent == 2 || exponent == 3 ? CubicProduct(*a, *a) : std::nullopt;
    return square && exponent == 3 ? CubicProduct(*square, *a) : square;
  }
  if (!a || op->inputs.size() != 2) return {};
  const auto b = AsCubic(look, look.Operand(op, 1), x, depth + 1);
  if (!b) return {};
  if (op->def->name == "multiply") return CubicProduct(*a, *b);
  if (op->def->name == "divide" && *b == Cubic{b->front()})
    return CubicProduct(*a, {1 / b->front()});
  if (op->def->name != "add") return {};
  std::ranges::transform(*a, *b, a->begin(), std::plus());
  return a;
}

}  // namespace oarlock
