// Arithmetic, logic and activations.
#include <numbers>

#include "operators/fusion/elementwise_ops.h"
#include "operators/interchange/onnx/element_type.h"
#include "operators/interchange/onnx/export/rules.h"
#include "operators/nn/along_axis.h"
#include "operators/ops.h"

namespace oarlock::onnx {
namespace {

// A node that broadcasts its inputs, and has the type of the last.
Value Mapped(const char* type, const Values& inputs, Attrs attrs = {}) {
  Shape shape;
  for (const Value input : inputs) shape = Broadcast(shape, input.shape());
  return WriterOf(inputs[0]).Write({{inputs.back().dtype(), shape}}, type, inputs,
                                   std::move(attrs));
}

Rule Plain(const char* type) {
  return [type](const Site& op) { return op.Write(type, {op.in.begin(), op.in.end()}); };
}

Rule Arithmetic(const char* type) {
  return [type](const Site& op) {
    Values inputs;
    for (const Value input : op.in) inputs.push_back(Widened(input));
    return Cast(Mapped(type, inputs), op.output().dtype);
  };
}

Rule Comparison(const char* type) {
  return [type](const Site& op) { return op.Write(type, {Widened(op.in[0]), Widened(op.in[1])}); };
}

Value Differs(const Site& op) { return op.Write("Not", {Equal(op.in[0], op.in[1])}); }

Value Chosen(const Site& op) {
  const Value condition = op.in[0];
  if (GraphValueOf(condition).is_constant && condition.rank() == 0) {
    const Value taken = op.in[condition.info().known.At<bool>(0) ? 1 : 2];
    const Value other = op.in[condition.info().known.At<bool>(0) ? 2 : 1];
    if (other.rank() == 0) return taken;
  }
  return Cast(Mapped("Where", {condition, Widened(op.in[1]), Widened(op.in[2])}),
              op.output().dtype);
}

Value Converted(const Site& op) {
  const DType to = op.output().dtype;
  if (op.in[0].dtype() == to) return op.in[0];
  const bool wraps = IsFloat(op.in[0].dtype()) && IsInteger(to) && ItemSize(to) < 4;
  return op.Write("Cast", {wraps ? Cast(op.in[0], DType::kInt32) : op.in[0]},
                  {{"to", ElementType(to)}});
}

Value Either(Value a, Value b) { return Call("logical_or", {a, b}); }

struct Division {
  Value quotient;
  Value remainder;
};

// Div rounds toward zero, and the hardware traps on the divisors 0 and -1.
Division DivideIntegers(Value a, Value b) {
  const Value traps = Either(Equal(b, 0), Equal(b, -1));
  const Value divisor = Where(traps, 1, b);
  const Value remainder = Mapped("Mod", {a, divisor});
  const Value cut = Mapped("Div", {a, divisor});
  const Value floor = cut - Cast(NotEqual(a - cut * divisor, remainder), a.dtype());
  return {floor * Where(traps, b, 1), remainder};
}

// For floats, Mod gives the sign of the dividend.
Division DivideFloats(Value a, Value b) {
  const Value rest = Mapped("Mod", {a, b}, {{"fmod", 1}});
  const Value whole = Where(Equal(b, 0), a / b, Mapped("Round", {(a - rest) / b}));
  const Value below = NotEqual(b, 0) & NotEqual(rest, 0) & NotEqual(rest > 0, b > 0);
  return {Where(below, whole - 1, whole), Where(below, rest + b, rest)};
}

Rule Dividing(Value Division::* part) {
  return [part](const Site& op) {
    const auto divide = IsFloat(op.output().dtype) ? DivideFloats : DivideIntegers;
    return Cast(divide(Widened(op.in[0]), Widened(op.in[1])).*part, op.output().dtype);
  };
}

// Pow goes through floats. By squaring, integers stay exact and wrap around.
Value Raised(const Site& op) {
  if (IsFloat(op.output().dtype)) return op.Write("Pow", {op.in[0], op.in[1]});
  const Value base = Widened(op.in[0]);
  const Value exponent = Widened(op.in[1]);
  const Value two = Term(2).Like(base);
  Value power = Term(1).Like(base);
  Value square = base;
  Value bits = exponent;
  for (int64_t bit = 0; bit < 8 * ItemSize(op.output().dtype); ++bit) {
    power = power * Where(Equal(Call("remainder", {bits, two}), 1), square, 1);
    square = square * square;
    bits = FloorDivide(bits, two);
    if (bits.rank() == 0 && GraphValueOf(bits).is_constant && bits.info().known.At<int64_t>(0) == 0)
      break;
  }
  return Cast(Where((exponent < 0) & NotEqual(Abs(base), 1), 0, power), op.output().dtype);
}

// BitShift takes only unsigned types, so shifts multiply and divide by powers of two.
Value TwoToThe(Value exponent) { return Call("power", Term::Pair(2, exponent)); }

// The count of a shift, or the width of the type if all bits are shifted out.
Value ShiftCount(Value count) {
  const int64_t width = 8 * ItemSize(count.dtype());
  return Where(Either(count<0, count> width), width, count);
}

Value ShiftedLeft(const Site& op) { return op.in[0] * TwoToThe(ShiftCount(op.in[1])); }

// One divisor could overflow, so it divides three times.
Value ShiftedRight(const Site& op) {
  const Value count = ShiftCount(op.in[1]);
  const Value third = FloorDivide(count, 3);
  const Value divisor = TwoToThe(third);
  return FloorDivide(FloorDivide(FloorDivide(op.in[0], divisor), divisor),
                     TwoToThe(count - third * 2));
}

// Runtimes have these activations, and fuse them into a convolution, for float32.
Rule ForFloat32(Value (*rule)(const Site&)) {
  return
      [rule](const Site& op) { return op.output().dtype == DType::kFloat32 ? rule(op) : Value(); };
}

Value Rectified(const Site& op) { return op.Write("Relu", {op.in[0]}); }

Value Clipped(const Site& op) {
  return op.in[1].rank() == 0 && op.in[2].rank() == 0
             ? op.Write("Clip", {op.in[0], op.in[1], op.in[2]})
             : Value();
}

Value HardTanh(const Site& op) {
  return Clip(op.in[0], op.attrs.Float("min"), op.attrs.Float("max"));
}

Value HardSigmoid(const Site& op) {
  return op.Write("HardSigmoid", {op.in[0]},
                  {{"alpha", op.attrs.Float("slope")}, {"beta", op.attrs.Float("offset")}});
}

Value HardSwish(const Site& op) { return op.in[0] * Call("hardsigmoid", {op.in[0]}); }

Value LeakyRelu(const Site& op) {
  return op.Write("LeakyRelu", {op.in[0]}, {{"alpha", op.attrs.Float("slope")}});
}

Value ParametricRelu(const Site& op) {
  const Value x = op.in[0];
  Value slopes = op.in[1];
  if (slopes.shape() == Shape{1}) {
    slopes = Reshape(slopes, {});
  } else if (slopes.rank() == 1) {
    slopes = AlongAxis(slopes, x, op.attrs.Axis("axis", x.rank()), "slope");
  }
  return op.Write("PRelu", {x, slopes});
}

// In the order of operations that runtimes recognise.
Value Gelu(const Site& op) {
  if (op.attrs.Bool("approximate")) return {};
  const Value x = op.in[0];
  const Value gate = Call("erf", {x / std::numbers::sqrt2}) + 1;
  return x * gate * 0.5;
}

Value Unchanged(const Site& op) { return op.in[0]; }

// No rule if ONNX cannot express the op.
Rules::mapped_type RuleFor(ElementwiseOp op) {
  using enum ElementwiseOp;
  switch (op) {
    case kCopy:
      return Unchanged;
    case kCast:
      return Converted;
    case kWhere:
      return Chosen;
    case kAdd:
      return Arithmetic("Add");
    case kSubtract:
      return Arithmetic("Sub");
    case kMultiply:
      return Arithmetic("Mul");
    case kDivide:
      return Plain("Div");
    case kMaskedMultiply:
      return
          [](const Site& site) { return Where(Equal(site.in[0], 0), 0, site.in[0] * site.in[1]); };
    case kMaskedDivide:
      return
          [](const Site& site) { return Where(Equal(site.in[0], 0), 0, site.in[0] / site.in[1]); };
    case kFloorDivide:
      return Dividing(&Division::quotient);
    case kRemainder:
      return Dividing(&Division::remainder);
    case kPower:
      return Raised;
    case kMaximum:
      return Arithmetic("Max");
    case kMinimum:
      return Arithmetic("Min");
    case kNegate:
      return Arithmetic("Neg");
    case kAbs:
      return Arithmetic("Abs");
    case kExp:
      return Plain("Exp");
    case kLog:
      return Plain("Log");
    case kSqrt:
      return Plain("Sqrt");
    case kSin:
      return Plain("Sin");
    case kCos:
      return Plain("Cos");
    case kTanh:
      return Plain("Tanh");
    case kSigmoid:
      return Plain("Sigmoid");
    case kErf:
      return Plain("Erf");
    case kAtan:
      return Plain("Atan");
    case kFloor:
      return Plain("Floor");
    case kEqual:
      return Comparison("Equal");
    case kNotEqual:
      return Differs;
    case kLess:
      return Comparison("Less");
    case kLessEqual:
      return Comparison("LessOrEqual");
    case kLogicalAnd:
      return Plain("And");
    case kLogicalOr:
      return Plain("Or");
    case kLogicalNot:
      return Plain("Not");
    case kBitwiseAnd:
      return Plain("BitwiseAnd");
    case kBitwiseOr:
      return Plain("BitwiseOr");
    case kBitwiseXor:
      return Plain("BitwiseXor");
    case kShiftLeft:
      return ShiftedLeft;
    case kShiftRight:
      return ShiftedRight;
    case kFoldKey:
      break;
  }
  return {};
}

}  // namespace

Rules ElementwiseRules() {
  Rules rules = {
      {"round", Plain("Round")},
      {"print", Unchanged},
      {"relu", ForFloat32(Rectified)},
      {"clip", ForFloat32(Clipped)},
      {"hardtanh", ForFloat32(HardTanh)},
      {"hardsigmoid", ForFloat32(HardSigmoid)},
      {"hardswish", ForFloat32(HardSwish)},
      {"leaky_relu", ForFloat32(LeakyRelu)},
      {"prelu", ForFloat32(ParametricRelu)},
      {"gelu", ForFloat32(Gelu)},
  };
  for (const OpDef* def : AllOps()) {
    if (!def->Is(kElementwise) || !def->elementwise) continue;
    if (auto rule = RuleFor(*def->elementwise)) rules.emplace(def->name, std::move(rule));
  }
  return rules;
}

}  // namespace oarlock::onnx
