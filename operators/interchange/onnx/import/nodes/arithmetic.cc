// Elementwise arithmetic, comparisons and casts.
#include <array>
#include <cmath>
#include <limits>

#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/onnx/import/tensors.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// Before opset 7, a second operand lines up with the first from `axis` on.
Values Aligned(Node& node) {
  Values inputs = node.InputsFrom(0);
  if (node.opset() >= 7 || inputs.size() != 2) return inputs;
  const int spare = inputs[0].rank() - inputs[1].rank();
  const int64_t axis = node.Int("axis", spare);
  if (!node.Bool("broadcast") || inputs[1].shape().Count() == 1) return inputs;
  Require(axis >= 0 && axis <= spare, "its second input does not fit the first from axis ", axis);
  inputs[1] = Along(inputs[1], inputs[0], static_cast<int>(axis) + inputs[1].rank() - 1);
  return inputs;
}

std::pair<Value, Value> AlignedPair(Node& node) {
  const Values inputs = Aligned(node);
  Require(inputs.size() == 2, "it takes two inputs");
  return {inputs[0], inputs[1]};
}

Translated Renamed(const char* type, const char* ours) {
  return {type, [ours](Node& node) { return Call(ours, Aligned(node)); }};
}

[[maybe_unused]] const std::array kRenamed = {
    Renamed("Abs", "abs"),
    Renamed("Acos", "acos"),
    Renamed("Acosh", "acosh"),
    Renamed("Add", "add"),
    Renamed("And", "logical_and"),
    Renamed("Asin", "asin"),
    Renamed("Asinh", "asinh"),
    Renamed("Atan", "atan"),
    Renamed("Atanh", "atanh"),
    Renamed("BitwiseAnd", "bitwise_and"),
    Renamed("BitwiseOr", "bitwise_or"),
    Renamed("BitwiseXor", "bitwise_xor"),
    Renamed("Ceil", "ceil"),
    Renamed("Cos", "cos"),
    Renamed("Cosh", "cosh"),
    Renamed("Equal", "equal"),
    Renamed("Exp", "exp"),
    Renamed("Expm1", "expm1"),
    Renamed("Floor", "floor"),
    Renamed("HardSwish", "hardswish"),
    Renamed("Less", "less"),
    Renamed("LessOrEqual", "less_equal"),
    Renamed("Log", "log"),
    Renamed("Log1p", "log1p"),
    Renamed("Mish", "mish"),
    Renamed("Mul", "multiply"),
    Renamed("Neg", "negate"),
    Renamed("Not", "logical_not"),
    Renamed("Or", "logical_or"),
    Renamed("Relu", "relu"),
    Renamed("Round", "round"),
    Renamed("Sigmoid", "sigmoid"),
    Renamed("Sign", "sign"),
    Renamed("Sin", "sin"),
    Renamed("Sinh", "sinh"),
    Renamed("Softplus", "softplus"),
    Renamed("Softsign", "softsign"),
    Renamed("Sqrt", "sqrt"),
    Renamed("Sub", "subtract"),
    Renamed("Tan", "tan"),
    Renamed("Tanh", "tanh"),
    Renamed("Where", "where"),
    Renamed("Xor", "not_equal"),
};

const Translated kGreater("Greater GreaterOrEqual", [](Node& node) {
  const auto [a, b] = AlignedPair(node);
  return node.type() == "Greater" ? a > b : a >= b;
});

// Before opset 13 it takes integers too.
const Translated kErf("Erf", [](Node& node) {
  const Value x = node.Input();
  return Cast(Call("erf", {IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat64)}), x.dtype());
});

const Translated kBitwiseNot("BitwiseNot", [](Node& node) {
  return Call("bitwise_xor", {node.Input(), Cast(node.Integer(-1), node.Input().dtype())});
});

const Translated kBitShift("BitShift", [](Node& node) {
  Require(node.Has("direction"), "its attribute 'direction' is missing");
  return Call(node.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? "shift_left" : "shift_right",
              {node.Input(0), node.Input(1)});
});

const Translated kReciprocal("Reciprocal", [](Node& node) { return 1 / node.Input(); });

// Where a quotient of integers that is rounded toward zero is one above that which is rounded down.
Value RoundsUp(Value a, Value b) {
  return NotEqual(Call("remainder", {a, b}), 0) & NotEqual(a < 0, b < 0);
}

const Translated kDiv("Div", [](Node& node) {
  const auto [a, b] = AlignedPair(node);
  return IsFloat(a.dtype()) ? a / b : FloorDivide(a, b) + Cast(RoundsUp(a, b), a.dtype());
});

const Translated kMod("Mod", [](Node& node) {
  const Value a = node.Input(0);
  const Value b = node.Input(1);
  if (!node.Bool("fmod")) return Call("remainder", {a, b});
  if (!IsFloat(a.dtype())) return Call("remainder", {a, b}) - Where(RoundsUp(a, b), b, 0);
  return Call("remainder", {Abs(a), Abs(b)}) * Call("sign", {a});
});

const Translated kPow("Pow", [](Node& node) {
  const auto [x, exponent] = AlignedPair(node);
  const Tensor& known = exponent.info().known;
  if (IsFloat(x.dtype()) && exponent.info().IsConstant() && known.size() == 1 &&
      exponent.rank() <= x.rank()) {
    const double number = known.At<double>(0);
    if (std::abs(number) != 0.5) return Pow(x, number);
    // Our op takes a square root, which minds the sign of -0 and of minus infinity. A power does
    // not.
    const Value size = Abs(x);
    return Pow(Where(Equal(size, size + size), size, x), number);
  }
  if (exponent.dtype() == x.dtype()) return Pow(x, exponent);
  // The type must hold both operands, or a large exponent would lose its parity.
  const DType dtype =
      IsFloat(x.dtype()) || IsFloat(exponent.dtype()) ? DType::kFloat64 : DType::kInt64;
  const Value power = Pow(Cast(x, dtype), Cast(exponent, dtype));
  if (IsFloat(x.dtype()) || !IsFloat(dtype)) return Cast(power, x.dtype());
  // Our power may be a rounding below a whole result, which the cast would then cut.
  constexpr double kNudge = 1 + 4 * std::numeric_limits<double>::epsilon();
  const Value whole = Call("round", {power});
  return Cast(Where(Abs(whole) <= Abs(power) * kNudge, whole, power), x.dtype());
});

Value Combined(Node& node, const char* op) {
  Value result = node.Input();
  for (const Value next : node.InputsFrom(1)) result = Call(op, {result, next});
  return result;
}

const Translated kMax("Max", [](Node& node) { return Combined(node, "maximum"); });
const Translated kMin("Min", [](Node& node) { return Combined(node, "minimum"); });
const Translated kSum("Sum", [](Node& node) { return Combined(node, "add"); });
const Translated kMean("Mean", [](Node& node) {
  return Combined(node, "add") / std::ssize(node.InputsFrom(0));
});

// A bound that is left out is the type's finite extreme, so it still clips an infinity.
Value ClipBound(Node& node, bool is_high) {
  if (const Value given = node.InputOrAttribute(is_high ? 2 : 1, is_high ? "max" : "min"))
    return given;
  return VisitAnyDType(node.opset() < 11 ? DType::kFloat32 : node.Input().dtype(), [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    return node.program().Constant(Tensor::Of<T>({}, {is_high ? Limits::max() : Limits::lowest()}));
  });
}

const Translated kClip("Clip", [](Node& node) {
  const Value x = node.Input();
  const Value low = Cast(ClipBound(node, false), x.dtype());
  return Clip(x, low, Cast(ClipBound(node, true), x.dtype()));
});

const Translated kIsNaN("IsNaN", [](Node& node) { return NotEqual(node.Input(), node.Input()); });

const Translated kIsInf("IsInf", [](Node& node) {
  // Nothing equals NaN, which so stands for an infinity that is not wanted.
  const auto is = [&](const char* side, double infinity) {
    return Equal(node.Input(),
                 node.Bool(side, true) ? infinity : std::numeric_limits<double>::quiet_NaN());
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value positive = is("detect_positive", kInfinity);
  return Call("logical_or", {positive, is("detect_negative", -kInfinity)});
});

const Translated kCast("Cast CastLike", [](Node& node) {
  node.Ignore("saturate");  // These two are for floats of 8 bits.
  node.Ignore("round_mode");
  const Value x = node.Input();
  const bool is_like = node.type() == "CastLike";
  const int64_t to = is_like ? node.NarrowType(1) : node.Int("to");
  node.SetOutputType(to);
  const DType dtype = is_like ? node.Input(1).dtype() : DTypeFor(to);
  if (!IsNarrow(to) || to == node.NarrowType(0) || x.dtype() == DType::kBool) return Cast(x, dtype);
  return Call("narrow", {IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat64)},
              {{"format", ElementName(to)}});
});

}  // namespace
}  // namespace oarlock::onnx::importing
