#include "operators/ops.h"

#include <utility>

#include "framework/program.h"

namespace oarlock {
namespace {

Value Reduce(const char* op, Value x, Ints axes, bool keep_dims) {
  return Call(op, {x}, {{"axes", std::move(axes)}, {"keepdim", keep_dims}});
}

Value CallOnParts(const char* op, const Values& parts, int64_t axis,
                  const std::source_location& where) {
  if (!parts.empty() && parts.front()) parts.front().builder().Locate(where);
  return Call(op, parts, {{"axis", axis}});
}

}  // namespace

In::In(Value value, const std::source_location& where) : Value(value) {
  Require(static_cast<bool>(value), "an op was given no value, at ", where.file_name(), ':',
          where.line());
  builder().Locate(where);
}

Values Term::Pair(const Term& a, const Term& b) {
  const Value* given = std::get_if<Value>(&a.term_);
  if (given == nullptr) given = std::get_if<Value>(&b.term_);
  if (given == nullptr) Fail(ErrorKind::kType, "two numbers have no type; make one a value");
  return {a.Like(*given), b.Like(*given)};
}

Value Term::Like(Value other) const {
  if (const auto* value = std::get_if<Value>(&term_)) return *value;
  const auto* number = std::get_if<double>(&term_);
  RequireType(number == nullptr || IsFloat(other.dtype()),
              "a fraction cannot be combined with a value of ", other.dtype(),
              "; cast the value first");
  return other.builder().Constant(number != nullptr
                                      ? Tensor::Scalar(other.dtype(), *number)
                                      : Tensor::Scalar(other.dtype(), std::get<int64_t>(term_)));
}

Value operator+(const Term& a, const Term& b) { return Call("add", Term::Pair(a, b)); }
Value operator-(const Term& a, const Term& b) { return Call("subtract", Term::Pair(a, b)); }
Value operator*(const Term& a, const Term& b) { return Call("multiply", Term::Pair(a, b)); }
Value operator/(const Term& a, const Term& b) { return Call("divide", Term::Pair(a, b)); }
Value operator-(In x) { return Call("negate", {x}); }
Value FloorDivide(const Term& a, const Term& b) { return Call("floor_divide", Term::Pair(a, b)); }
Value Maximum(const Term& a, const Term& b) { return Call("maximum", Term::Pair(a, b)); }
Value Minimum(const Term& a, const Term& b) { return Call("minimum", Term::Pair(a, b)); }
Value Clip(In x, const Term& low, const Term& high) {
  return Call("clip", {x, low.Like(x), high.Like(x)});
}
Value Abs(In x) { return Call("abs", {x}); }
Value Square(In x) { return Pow(x, 2); }

Value Exp(In x) { return Call("exp", {x}); }
Value Log(In x) { return Call("log", {x}); }
Value Sqrt(In x) { return Call("sqrt", {x}); }
Value Pow(In x, double exponent) { return Call("pow", {x}, {{"exponent", exponent}}); }
Value Pow(In x, In exponent) { return Call("power", {x, exponent}); }
Value Sin(In x) { return Call("sin", {x}); }
Value Cos(In x) { return Call("cos", {x}); }
Value Tanh(In x) { return Call("tanh", {x}); }
Value Sigmoid(In x) { return Call("sigmoid", {x}); }
Value Relu(In x) { return Call("relu", {x}); }

Value Equal(const Term& a, const Term& b) { return Call("equal", Term::Pair(a, b)); }
Value NotEqual(const Term& a, const Term& b) { return Call("not_equal", Term::Pair(a, b)); }
Value operator<(const Term& a, const Term& b) { return Call("less", Term::Pair(a, b)); }
Value operator<=(const Term& a, const Term& b) { return Call("less_equal", Term::Pair(a, b)); }
Value operator>(const Term& a, const Term& b) { return b < a; }
Value operator>=(const Term& a, const Term& b) { return b <= a; }
Value operator&(In a, In b) { return Call("logical_and", {a, b}); }
Value Where(In condition, const Term& a, const Term& b) {
  const Values choices = Term::Pair(a, b);
  return Call("where", {condition, choices[0], choices[1]});
}
Value Cast(In x, DType dtype) {
  return x.dtype() == dtype ? Value(x) : Call("cast", {x}, {{"dtype", TypeAttr(dtype)}});
}

Value Sum(In x, Ints axes, bool keep_dims) { return Reduce("sum", x, std::move(axes), keep_dims); }
Value Mean(In x, Ints axes, bool keep_dims) {
  return Reduce("mean", x, std::move(axes), keep_dims);
}
Value Max(In x, Ints axes, bool keep_dims) { return Reduce("max", x, std::move(axes), keep_dims); }
Value Min(In x, Ints axes, bool keep_dims) { return Reduce("min", x, std::move(axes), keep_dims); }
Value LogSumExp(In x, Ints axes, bool keep_dims) {
  return Reduce("logsumexp", x, std::move(axes), keep_dims);
}
Value ArgMax(In x, int64_t axis, bool keep_dims) {
  const Value index = Call("argmax", {x}, {{"axis", axis}});
  return keep_dims ? index : Squeeze(index, {axis});
}
Value SumLike(In x, Value like) {
  if (x.shape().IsKnown() && x.shape() == like.shape()) return x;
  return Call("sum_to", {x, ShapeOf(like)});
}

Value MatMul(In a, In b, bool transpose_a, bool transpose_b) {
  return Call("matmul", {a, b}, {{"transpose_x", transpose_a}, {"transpose_y", transpose_b}});
}

Value Reshape(In x, const Sizes& shape) { return Call("reshape", {x, Vector(x.builder(), shape)}); }
Value BroadcastTo(In x, const Sizes& shape) {
  return Call("broadcast_to", {x, Vector(x.builder(), shape)});
}
Value Transpose(In x, Ints permutation) {
  return Call("transpose", {x}, {{"perm", std::move(permutation)}});
}
Value Slice(In x, int64_t axis, const Size& start, const Size& stop, int64_t step) {
  return Call("slice", {x, Vector(x.builder(), {start, stop})}, {{"axis", axis}, {"step", step}});
}
Value Squeeze(In x, Ints axes) { return Call("squeeze", {x}, {{"axes", std::move(axes)}}); }
Value Unsqueeze(In x, Ints axes) { return Call("unsqueeze", {x}, {{"axes", std::move(axes)}}); }
Values Split(In x, int64_t count, int64_t axis) {
  return CallMany("split", {x}, {{"axis", axis}, {"count", count}});
}
Value Concat(const Values& parts, int64_t axis, const std::source_location& where) {
  return CallOnParts("concat", parts, axis, where);
}
Value Stack(const Values& parts, int64_t axis, const std::source_location& where) {
  return CallOnParts("stack", parts, axis, where);
}

Value Full(In near, const Sizes& shape, const Term& fill) {
  return BroadcastTo(fill.Like(near), shape);
}
Value ZerosLike(In x) { return Call("zeros_like", {x}); }
Value Iota(In near, const Size& count, DType dtype) {
  return Call("iota", {Vector(near.builder(), {count})}, {{"dtype", TypeAttr(dtype)}});
}
Value StopGradient(In x) { return Call("stop_gradient", {x}); }
void Assign(In value, Value target) {
  ProgramOf(value).Append(FindOp("assign"), {&VarOf(value)}, {}, {&VarOf(target)});
}

Value Embedding(In ids, In table) { return Call("embedding", {ids, table}); }
Value Softmax(In x, int64_t axis) { return Call("softmax", {x}, {{"axis", axis}}); }
Value LogSoftmax(In x, int64_t axis) { return Call("log_softmax", {x}, {{"axis", axis}}); }
Value CrossEntropy(In logits, In labels) {
  return Call("cross_entropy", {logits, labels}, {{"soft_label", IsFloat(labels.dtype())}});
}
Value MseLoss(In x, In target) { return Call("mse_loss", {x, target}); }
Value LayerNorm(In x, In scale, In bias, double epsilon) {
  return Call("layer_norm", {x, scale, bias},
              {{"axis", x.rank() - scale.rank()}, {"epsilon", epsilon}});
}

Value Dropout(In x, double probability) {
  return Call("dropout", {x, RandomKey(ProgramOf(x))}, {{"p", probability}});
}
Value Uniform(In key, const Sizes& shape, double low, double high, DType dtype) {
  return Call("uniform", {key, Vector(key.builder(), shape)},
              {{"min", low}, {"max", high}, {"dtype", TypeAttr(dtype)}});
}
Value Normal(In key, const Sizes& shape, double mean, double deviation, DType dtype) {
  return Call("normal", {key, Vector(key.builder(), shape)},
              {{"mean", mean}, {"std", deviation}, {"dtype", TypeAttr(dtype)}});
}

}  // namespace oarlock
