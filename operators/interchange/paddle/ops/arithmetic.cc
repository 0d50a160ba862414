// Arithmetic, comparisons, reductions and matrix products.
#include "operators/interchange/paddle/arguments.h"
#include "operators/interchange/shapes.h"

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
// These two take only bools.
const Translated kBitwiseAnd = Binary("bitwise_and", [](Value x, Value y) { return x & y; });
const Translated kBitwiseOr =
    Binary("bitwise_or", [](Value x, Value y) { return Call("logical_or", {x, y}); });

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
const Translated kSum("reduce_sum sum", "X axis", "Out", [](Arguments& op) {
  if (op.type() == "sum" && !op.is_json()) return AddAll(op);
  const Value x = op.Input();
  const bool narrow = x.dtype() == DType::kBool || x.dtype() == DType::kInt32;
  return Reduced("sum", Cast(x, op.Type("out_dtype dtype", narrow ? DType::kInt64 : x.dtype())),
                 op);
});

const Translated kMean = Reduction("reduce_mean mean", "mean");
const Translated kMax = Reduction("reduce_max max reduce_amax amax", "max");
const Translated kMin = Reduction("reduce_min min reduce_amin amin", "min");
const Translated kProd = Reduction("reduce_prod prod", "prod");
const Translated kLogSumExp = Reduction("logsumexp", "logsumexp");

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

const Translated kNorm("norm", "X", "Out Norm", [](Arguments& op) {
  const Value norm =
      Sqrt(Sum(Square(op.Input()), {op.Int("axis", 1)}, kKeepDims) + op.Float("epsilon", 1e-10));
  op.Set("Norm", {norm});
  return op.Input() / norm;
});

const Translated kCumsum("cumsum", "X axis", "Out", [](Arguments& op) {
  Value x = op.Bool("flatten") ? Reshape(op.Input(), {-1}) : op.Input();
  const int64_t axis = op.Bool("flatten") ? 0 : op.Axis("axis", x.rank(), -1);
  const auto flipped = [&](Value y) {
    return op.Bool("reverse") ? Call("flip", {y}, {{"axes", Ints{axis}}}) : y;
  };
  x = flipped(x);
  const Value sums = Call("cumsum", {x}, {{"axis", axis}});
  return flipped(op.Bool("exclusive") ? sums - x : sums);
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

Value TopElements(Arguments& op, const Size& count, int64_t axis, bool largest) {
  const Values best = CallMany("topk", {op.Input(), count.In(op.program())},
                               {{"axis", axis}, {"largest", largest}});
  op.Set("Indices", {best[1]});
  return best[0];
}

const Translated kTopK("top_k top_k_v2 topk", "X K", "Out Indices", [](Arguments& op) {
  return TopElements(op, Size(op.Number("K k", DType::kInt64, 1)), op.Int("axis", -1),
                     op.Bool("largest", true));
});

const Translated kArgSort("argsort", "X", "Out Indices", [](Arguments& op) {
  const int axis = op.Axis("axis", op.Input().rank(), -1);
  return TopElements(op, SizeOf(op.Input(), axis), axis, op.Bool("descending"));
});

const Translated kMatMul("matmul matmul_v2 bmm dot", "X Y", "Out", [](Arguments& op) {
  if (op.type() == "dot") return Sum(op.Input("X") * op.Input("Y"), {-1});
  const Value product =
      MatMul(op.Input("X"), op.Input("Y"), op.Bool("transpose_X trans_x transpose_x"),
             op.Bool("transpose_Y trans_y transpose_y"));
  return op.Float("alpha", 1) == 1 ? product : product * op.Float("alpha");
});

// Each operand is a matrix whose rows are its first axes.
const Translated kMul("mul matmul_with_flatten", "X Y", "Out", [](Arguments& op) {
  const Value x = op.Input("X");
  const Value y = op.Input("Y");
  const int x_rows = op.Axis("x_num_col_dims", x.rank(), 1);
  const int y_rows = op.Axis("y_num_col_dims", y.rank(), 1);
  const Value product = MatMul(MergeAxes(x, x_rows, x.rank()), AsMatrix(y, y_rows));
  return y.rank() == y_rows + 1
             ? product
             : Reshape(product, ConcatSizes(SizesOf(x, 0, x_rows), SizesOf(y, y_rows, y.rank())));
});

const Translated kEinsum("einsum", "Operands", "Out", [](Arguments& op) {
  return Call("einsum", op.List("Operands"), {{"equation", op.Text("equation")}});
});

}  // namespace
}  // namespace oarlock::paddle
