// Arithmetic, comparisons and reductions.
#include <charconv>
#include <limits>

#include "operators/interchange/paddle/arguments.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::paddle {
namespace {

// With an "axis", the operand of lower rank starts at that axis of the other.
Translated Binary(const char* types, Value (*combine)(Value, Value)) {
  return {types, "X Y", "Out", [combine](Arguments& op) {
            Value x = op.Input("X");
            Value y = op.Input("Y");
            const int rank = std::max(x.rank(), y.rank());
            Value& lower = x.rank() < y.rank() ? x : y;
            int64_t axis = op.Int("axis", -1);
            if (axis < 0) axis += rank - lower.rank() + 1;
            Require(axis >= 0 && axis <= rank, "its axis is out of range");
            Ints added;
            for (int64_t next = axis + lower.rank(); lower.rank() > 0 && next < rank; ++next)
              added.push_back(next - axis);
            if (!added.empty()) lower = Unsqueeze(lower, added);
            return combine(x, y);
          }};
}

// Paddle works on integers as it does on floats, and cuts the result's fraction off.
template <class Function>
Value AsFloats(Value x, Value y, const Function& function) {
  if (IsFloat(x.dtype())) return function(x, y);
  return Cast(function(Cast(x, DType::kFloat64), Cast(y, DType::kFloat64)), x.dtype());
}

Value Quotient(Value x, Value y) {
  return AsFloats(x, y, [](Value a, Value b) { return a / b; });
}
Value Power(Value x, Value y) {
  return AsFloats(x, y, [&](Value a, Value b) {
    return IsFloat(x.dtype()) ? Pow(a, b) : Call("round", {Pow(a, b)});
  });
}
Value AsBool(Value x) { return Cast(x, DType::kBool); }

const Translated kAdd = Binary("elementwise_add add", [](Value x, Value y) { return x + y; });
const Translated kSubtract =
    Binary("elementwise_sub subtract", [](Value x, Value y) { return x - y; });
const Translated kMultiply = Binary("elementwise_mul multiply", [](Value x, Value y) {
  return x.dtype() == DType::kBool ? x & y : x * y;
});
const Translated kDivide = Binary("elementwise_div divide", Quotient);
const Translated kPower = Binary("elementwise_pow", Power);
const Translated kFloorDivide =
    Binary("elementwise_floordiv floor_divide", [](Value x, Value y) { return FloorDivide(x, y); });
const Translated kRemainder =
    Binary("elementwise_mod remainder", [](Value x, Value y) { return Call("remainder", {x, y}); });
const Translated kMaximum =
    Binary("elementwise_max maximum", [](Value x, Value y) { return Maximum(x, y); });
const Translated kMinimum =
    Binary("elementwise_min minimum", [](Value x, Value y) { return Minimum(x, y); });
const Translated kFMax = Binary("elementwise_fmax fmax", [](Value x, Value y) {
  return Where(Equal(y, y), Where(x >= y, x, y), x);
});
const Translated kFMin = Binary("elementwise_fmin fmin", [](Value x, Value y) {
  return Where(Equal(y, y), Where(x <= y, x, y), x);
});
const Translated kHeaviside = Binary("elementwise_heaviside heaviside", [](Value x, Value y) {
  return Where(Equal(x, 0), y, Cast(x > 0, x.dtype()));
});
// Only its reciprocal tells the sign of a zero.
const Translated kCopySign = Binary("copysign", [](Value x, Value y) {
  const Value sign = IsFloat(y.dtype()) ? Where(Equal(y, 0), 1 / y, y) : y;
  return Where(sign < 0, -Abs(x), Abs(x));
});
const Translated kTruncDivide = Binary("trunc_divide", [](Value x, Value y) {
  return AsFloats(x, y, [](Value a, Value b) { return Call("trunc", {a / b}); });
});
const Translated kEqual = Binary("equal", [](Value x, Value y) { return Equal(x, y); });
const Translated kNotEqual = Binary("not_equal", [](Value x, Value y) { return NotEqual(x, y); });
const Translated kLess = Binary("less_than", [](Value x, Value y) { return x < y; });
const Translated kLessEqual = Binary("less_equal", [](Value x, Value y) { return x <= y; });
const Translated kGreater = Binary("greater_than", [](Value x, Value y) { return x > y; });
const Translated kGreaterEqual = Binary("greater_equal", [](Value x, Value y) { return x >= y; });
const Translated kAnd =
    Binary("logical_and", [](Value x, Value y) { return AsBool(x) & AsBool(y); });
const Translated kOr = Binary(
    "logical_or", [](Value x, Value y) { return Call("logical_or", {AsBool(x), AsBool(y)}); });
const Translated kXor =
    Binary("logical_xor", [](Value x, Value y) { return NotEqual(AsBool(x), AsBool(y)); });
const Translated kBitwiseAnd = Binary("bitwise_and", [](Value x, Value y) {
  return Call(x.dtype() == DType::kBool ? "logical_and" : "bitwise_and", {x, y});
});
const Translated kBitwiseOr = Binary("bitwise_or", [](Value x, Value y) {
  return Call(x.dtype() == DType::kBool ? "logical_or" : "bitwise_or", {x, y});
});
const Translated kBitwiseXor = Binary("bitwise_xor", [](Value x, Value y) {
  return Call(x.dtype() == DType::kBool ? "not_equal" : "bitwise_xor", {x, y});
});
const Translated kShiftLeft =
    Binary("bitwise_left_shift", [](Value x, Value y) { return Call("shift_left", {x, y}); });

// A logical shift clears the copies of the sign that came in.
const Translated kShiftRight("bitwise_right_shift", "X Y", "Out", [](Arguments& op) {
  const Value x = op.Input("X");
  const Value count = op.Input("Y");
  const Value shifted = Call("shift_right", {x, count});
  if (op.Bool("is_arithmetic", true) || x.dtype() == DType::kUInt8) return shifted;
  const int width = x.dtype() == DType::kInt64 ? 64 : 32;
  const Value kept = Call("shift_left", {Term(1).Like(x), width - count}) - 1;
  return Where((count >= 0) & (count < width), Call("bitwise_and", {shifted, kept}), 0);
});

const Translated kPow("pow", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  if (IsFloat(x.dtype()) && !op.Has("FactorTensor")) return Pow(x, op.Float("factor y", 1));
  return Power(x, op.Number("FactorTensor factor y", x.dtype(), 1));
});

bool IsNumber(Value value, double number) {
  return value.info().IsConstant() && value.info().known.At<double>(0) == number;
}

const Translated kScale("scale", "X ScaleTensor", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const Value scale = op.Number("ScaleTensor scale", x.dtype(), 1);
  const Value bias = op.Number("bias", x.dtype(), 0);
  const auto scaled = [&](Value y) { return IsNumber(scale, 1) ? y : y * scale; };
  const auto shifted = [&](Value y) { return IsNumber(bias, 0) ? y : y + bias; };
  return op.Bool("bias_after_scale", true) ? shifted(scaled(x)) : scaled(shifted(x));
});

const Translated kIncrement("increment", "X", "Out", [](Arguments& op) {
  return op.Input() + op.Number("step value", op.Input().dtype(), 1);
});

const Translated kClip("clip", "X Min Max", "Out", [](Arguments& op) {
  const Value x = op.Input();
  if (op.Has("Min min") && op.Has("Max max"))
    return Clip(x, op.Number("Min min", x.dtype(), 0), op.Number("Max max", x.dtype(), 0));
  return op.Has("Min min") ? Maximum(x, op.Number("Min min", x.dtype(), 0))
                           : Minimum(x, op.Number("Max max", x.dtype(), 0));
});

const Translated kAtan2("atan2", "X1 X2", "Out", [](Arguments& op) {
  return Call("atan2", {op.Input("X1"), op.Input("X2")});
});

const Translated kLerp("lerp", "X Y Weight", "Out", [](Arguments& op) {
  return op.Input("X") + op.Input("Weight") * (op.Input("Y") - op.Input("X"));
});

Value AllOf(Value flags) { return Equal(Sum(Call("logical_not", {flags})), 0); }

// The attributes of a ProgramDesc hold the tolerances as text.
Value Tolerance(const Arguments& op, std::string_view names) {
  const std::string text = op.Text(names);
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return text.empty() ? op.Number(names, DType::kFloat64, 0)
                      : op.program().Constant(Tensor::Scalar(DType::kFloat64, number));
}

const Translated kIsClose("isclose allclose", "Input Other Rtol Atol", "Out", [](Arguments& op) {
  const Value x = Cast(op.Input("Input"), DType::kFloat64);
  const Value y = Cast(op.Input("Other"), DType::kFloat64);
  const Value allowed = Tolerance(op, "Atol atol") + Tolerance(op, "Rtol rtol") * Abs(y);
  const Value finite = Abs(y) < std::numeric_limits<double>::infinity();
  Value close = Call("logical_or", {Equal(x, y), finite & (Abs(x - y) <= allowed)});
  if (op.Bool("equal_nan")) close = Call("logical_or", {close, NotEqual(x, x) & NotEqual(y, y)});
  return op.type() == "allclose" ? AllOf(close) : close;
});

// The shapes may differ, so each side is cut to the other's number of elements.
const Translated kEqualAll("equal_all", "X Y", "Out", [](Arguments& op) {
  const Value x = op.Input("X");
  const Value y = op.Input("Y");
  if (x.rank() != y.rank()) return op.program().Constant(Tensor::Of<bool>({}, {false}));
  const auto cut = [](Value a, Value b) { return Slice(Flattened(a), 0, 0, Product(SizesOf(b))); };
  return AllOf(Equal(cut(x, y), cut(y, x))) & AllOf(Equal(ShapeOf(x), ShapeOf(y)));
});

const Translated kMaskedFill("masked_fill", "X Mask Value", "Out", [](Arguments& op) {
  return Where(Cast(op.Input("Mask"), DType::kBool), Cast(op.Input("Value"), op.Input().dtype()),
               op.Input());
});

const Translated kWhere("where", "Condition X Y", "Out", [](Arguments& op) {
  return Where(op.Input("Condition"), op.Input("X"), op.Input("Y"));
});

Value AddAll(Arguments& op) {
  Value sum;
  for (const Value term : op.List("X")) sum = sum ? sum + term : term;
  return sum;
}

const Translated kAddN("add_n", "X", "Out", AddAll);

Value Reduced(const char* ours, Value x, const Arguments& op) {
  const Ints axes = op.Bool("reduce_all") || x.rank() == 0 ? Ints() : op.IntList("dim axis");
  return Call(ours, {x}, {{"axes", axes}, {"keepdim", op.Bool("keep_dim keepdim")}});
}

Translated Reduction(const char* types, const char* ours) {
  return {types, "X axis", "Out", [ours](Arguments& op) { return Reduced(ours, op.Input(), op); }};
}

// In a ProgramDesc, "sum" adds up a list.
const Translated kSum("reduce_sum sum nansum", "X axis", "Out", [](Arguments& op) {
  if (op.type() == "sum" && !op.is_json()) return AddAll(op);
  Value x = op.Input();
  if (op.type() == "nansum") x = Where(Equal(x, x), x, 0);
  const bool narrow = x.dtype() == DType::kBool || x.dtype() == DType::kInt32;
  return Reduced("sum", Cast(x, op.Type("out_dtype dtype", narrow ? DType::kInt64 : x.dtype())),
                 op);
});

const Translated kMean = Reduction("reduce_mean mean mean_all", "mean");
const Translated kMax = Reduction("reduce_max max reduce_amax amax", "max");
const Translated kMin = Reduction("reduce_min min reduce_amin amin", "min");
const Translated kProd = Reduction("reduce_prod prod", "prod");
const Translated kLogSumExp = Reduction("logsumexp", "logsumexp");

const Translated kVariance("var std", "X", "Out", [](Arguments& op) {
  return Call(op.type(), {op.Input()},
              {{"axes", op.IntList("axis")},
               {"keepdim", op.Bool("keepdim")},
               {"correction", op.Float("correction", 1)}});
});

Value CountOf(Value flags, const Arguments& op) {
  return Reduced("sum", Cast(flags, DType::kInt32), op);
}

const Translated kAny("reduce_any any", "X", "Out",
                      [](Arguments& op) { return CountOf(AsBool(op.Input()), op) > 0; });
const Translated kAll("reduce_all all", "X", "Out", [](Arguments& op) {
  return Equal(CountOf(Call("logical_not", {AsBool(op.Input())}), op), 0);
});

const Translated kPNorm("p_norm", "X", "Out", [](Arguments& op) {
  return Call("vector_norm", {op.Input()},
              {{"axes", op.Bool("asvector") ? Ints() : Ints{op.Int("axis", -1)}},
               {"keepdim", op.Bool("keepdim")},
               {"p", op.Float("porder", 2)}});
});

const Translated kFrobeniusNorm = Reduction("frobenius_norm", "vector_norm");

const Translated kDist("dist", "X Y", "Out", [](Arguments& op) {
  return Call("vector_norm", {op.Input("X") - op.Input("Y")}, {{"p", op.Float("p", 2)}});
});

const Translated kRenorm("renorm", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const int axis = op.Axis("axis", x.rank(), 0);
  const Value rows = AsMatrix(WithAxisMoved(x, axis, 0), 1);
  const Value norms = Call("vector_norm", {rows}, {{"axes", Ints{1}}, {"p", op.Float("p")}});
  const double most = op.Float("max_norm");
  return x * Along(Where(norms > most, most / norms, 1), x, axis);
});

const Translated kNorm("norm", "X", "Out Norm", [](Arguments& op) {
  const Value norm =
      Sqrt(Sum(Square(op.Input()), {op.Int("axis", 1)}, kKeepDims) + op.Float("epsilon", 1e-10));
  op.Set("Norm", {norm});
  return op.Input() / norm;
});

Translated Extreme(const char* types, const char* ours) {
  return {types, "X axis", "Out", [ours](Arguments& op) {
            const Value x = op.Input();
            const bool flatten = op.Bool("flatten") || x.rank() == 0;
            const int64_t axis = flatten ? 0 : op.Axis("axis", x.rank(), -1);
            Sizes shape = flatten ? Sizes(x.rank(), 1) : SizesOf(x);
            if (!flatten) shape[axis] = 1;
            if (!op.Bool("keepdims"))
              shape.erase(flatten ? shape.begin() : shape.begin() + axis,
                          flatten ? shape.end() : shape.begin() + axis + 1);
            const Value positions = Call(ours, {flatten ? Reshape(x, {-1}) : x}, {{"axis", axis}});
            return Cast(Reshape(positions, shape), op.Type("dtype", DType::kInt64));
          }};
}

const Translated kArgMax = Extreme("arg_max argmax", "argmax");
const Translated kArgMin = Extreme("arg_min argmin", "argmin");

}  // namespace
}  // namespace oarlock::paddle
