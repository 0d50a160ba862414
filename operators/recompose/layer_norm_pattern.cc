// Layer norm: (x - mean(x)) / sqrt(var(x) + epsilon), over the last axes.
#include <algorithm>

#include "operators/ops.h"
#include "operators/recompose/arithmetic.h"

namespace oarlock {
namespace {

struct NormalizedRows {
  Value x;
  int first_axis;

  bool operator==(const NormalizedRows& other) const {
    return IsSame(x, other.x) && first_axis == other.first_axis;
  }
};
using MaybeRows = std::optional<NormalizedRows>;

// Matches a reduction over the last axes that keeps those axes.
MaybeRows AsRowStatistic(Lookback& look, Value y, const char* type) {
  const Op* op = look.Producer(y, type);
  if (op == nullptr || !op->attrs.Bool("keepdim") || y.rank() == 0) return {};
  const std::vector<bool> axes = op->attrs.Axes("axes", y.rank());
  if (!axes.back() || !std::is_sorted(axes.begin(), axes.end())) return {};
  return NormalizedRows{look.Operand(op),
                        static_cast<int>(std::count(axes.begin(), axes.end(), false))};
}

MaybeRows AsCentredRows(Lookback& look, Value y) {
  const Op* difference = look.Producer(y, "subtract");
  if (difference == nullptr) return {};
  const MaybeRows rows = AsRowStatistic(look, look.Operand(difference, 1), "mean");
  return rows && IsSame(rows->x, look.Operand(difference)) ? rows : std::nullopt;
}

MaybeRows AsRowVariance(Lookback& look, Value y) {
  if (const MaybeRows rows = AsRowStatistic(look, y, "var"))
    return look.Producer(y)->attrs.Float("correction") == 0 ? rows : std::nullopt;
  const MaybeRows squares = AsRowStatistic(look, y, "mean");
  const Op* square = squares ? look.Producer(squares->x) : nullptr;
  if (!squares || square == nullptr || square->inputs.empty()) return {};
  const MaybeRows rows = AsCentredRows(look, look.Operand(square));
  const bool is_square =
      AsCubic(look, squares->x, look.Operand(square)) == Cubic{0, 0, 1} ||
      (square->def->name == "multiply" && AsCentredRows(look, look.Operand(square, 1)) == rows);
  const bool matches = rows && rows->first_axis == squares->first_axis && is_square;
  return matches ? rows : std::nullopt;
}

// If y is the square root of something, or with `inverse` one over that, returns that something.
Value UnderRoot(Lookback& look, Value y, bool inverse) {
  const Op* op = look.Producer(y);
  if (op == nullptr) return {};
  if (op->def->name == "divide" && inverse && look.Number(look.Operand(op)) == 1)
    return UnderRoot(look, look.Operand(op, 1), false);
  if (op->def->name == "pow" && inverse && op->attrs.Float("exponent") == -1)
    return UnderRoot(look, look.Operand(op), false);
  const double exponent = op->def->name == "pow"    ? op->attrs.Float("exponent")
                          : op->def->name == "sqrt" ? 0.5
                                                    : 0;
  return exponent == (inverse ? -0.5 : 0.5) ? look.Operand(op) : Value();
}

// The numerator may have been multiplied by the layer's scale already.
Value Standardized(Lookback& look, Value numerator, Value square) {
  const auto sum = square ? SplitOffNumber(look, look.Producer(square, "add")) : std::nullopt;
  const MaybeRows rows = sum ? AsRowVariance(look, sum->x) : std::nullopt;
  if (!sum || !rows) return {};
  const auto standardize = [&] {
    return Call("standardize", {rows->x}, {{"axis", rows->first_axis}, {"epsilon", sum->number}});
  };
  if (AsCentredRows(look, numerator) == rows) return standardize();
  const Op* scaled = look.Producer(numerator, "multiply");
  for (int side = 0; scaled != nullptr && side < 2; ++side) {
    if (AsCentredRows(look, look.Operand(scaled, side)) == rows)
      return standardize() * look.Operand(scaled, 1 - side);
  }
  return {};
}

Value AsStandardize(Lookback& look, const Op& last) {
  const bool multiplies = last.def->name == "multiply";
  if (!multiplies && last.def->name != "divide") return {};
  for (int side = 0; side < (multiplies ? 2 : 1); ++side) {
    const Value square = UnderRoot(look, look.Operand(&last, 1 - side), multiplies);
    if (const Value y = Standardized(look, look.Operand(&last, side), square)) return y;
  }
  return {};
}

const Pattern kLayerNormPattern(AsStandardize);

}  // namespace
}  // namespace oarlock
