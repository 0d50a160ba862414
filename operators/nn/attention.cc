#include "operators/nn/attention.h"

#include <limits>

#include "framework/program.h"
#include "operators/checks.h"
#include "operators/cpu/attention_kernel.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

using Parts = AttentionInputs<Value>;

Parts PartsOf(Inputs in, bool with_gradient) {
  return {in, with_gradient, in.back().dtype() == DType::kInt64};
}

ValueInfo OutputType(const Parts& in, const Attrs& attrs) {
  const DType dtype =
      CommonType(Values{in.query, in.key, in.value, in.mask.value_or(in.query)}, Accepts::kFloats);
  const Shape& q = in.query.shape();
  const Shape& k = in.key.shape();
  const Shape& v = in.value.shape();
  Require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4,
          "it takes tensors of [batch, length, heads, width]");
  Require(Compatible(k.Sub(0, 3), v.Sub(0, 3)), "the key and the value do not match");
  Require(Compatible(q, {k[0], q[1], k[2], k[3]}), "the query and the key do not match");
  const Shape scores = {q[0], q[2], q[1], k[1]};
  Require(!in.mask || Compatible(Broadcast(in.mask->shape(), scores), scores),
          "the mask does not broadcast to the scores, ", scores);
  Require(!in.random || in.random->rank() == 0, "the random key must be 0-d");
  Require(attrs.Float("p") >= 0 && attrs.Float("p") <= 1, "dropout must be between 0 and 1");
  return {{dtype, {q[0], q[1], q[2], v[3]}}};
}

// To and from [batch, heads, length, width].
Value Swap(Value x) { return Transpose(x, {0, 2, 1, 3}); }

Value Scale(const Parts& in, const Attrs& attrs) {
  const Size width = SizeOf(in.query, 3);
  if (width.is_known() || attrs.Bool("scaled"))
    return Term(AttentionScale(attrs, std::max<int64_t>(width.number(), 1))).Like(in.query);
  return 1 / Sqrt(Cast(width.In(in.query.builder()), in.query.dtype()));
}

// With `causal`, query i sees the keys up to i.
Value Weights(const Parts& in, const Attrs& attrs) {
  Value scores = MatMul(Swap(in.query), Swap(in.key), false, true) * Scale(in, attrs);
  if (in.mask) scores = scores + *in.mask;
  if (!attrs.Bool("causal")) return Softmax(scores);
  const Value queries = Unsqueeze(Iota(scores, SizeOf(in.query, 1)), {1});
  const Value visible = Iota(scores, SizeOf(in.key, 1)) <= queries;
  return Softmax(Where(visible, scores, -std::numeric_limits<double>::infinity()));
}

Value Drop(Value x, const Parts& in, const Attrs& attrs) {
  return in.random ? Call("dropout", {x, *in.random}, {{"p", attrs.Float("p")}}) : x;
}

Value Attend(Inputs inputs, const Attrs& attrs) {
  const Parts in = PartsOf(inputs, false);
  return Swap(MatMul(Drop(Weights(in, attrs), in, attrs), Swap(in.value)));
}

Value ScoresGradient(Value weights, Value dy, const Parts& in, const Attrs& attrs) {
  const Value dw = Drop(MatMul(Swap(dy), Swap(in.value), false, true), in, attrs);
  return weights * (dw - Sum(dw * weights, {-1}, kKeepDims));
}

// The gradients of the query, the key and the value, flat and end to end, since one kernel computes
// all three. It computes the weights again, so that the forward pass keeps none.
Value AttendBackward(Inputs inputs, const Attrs& attrs) {
  const Parts in = PartsOf(inputs, true);
  const Value dy = inputs[3];
  const Value weights = Weights(in, attrs);
  const Value scores = ScoresGradient(weights, dy, in, attrs) * Scale(in, attrs);
  Values gradients = {MatMul(scores, Swap(in.key)), MatMul(scores, Swap(in.query), true),
                      MatMul(Drop(weights, in, attrs), Swap(dy), true)};
  for (Value& gradient : gradients)
    gradient = Reshape(Swap(gradient), {Product(SizesOf(gradient))});
  return Concat(gradients, 0);
}

ValueInfo BackwardType(Inputs in, const Attrs& attrs) {
  const ValueInfo output = OutputType(PartsOf(in, true), attrs);
  Require(Compatible(output, in[3].info()), "the gradient does not match the output");
  int64_t count = 0;
  for (const Value x : in.first(3))
    count =
        count == kUnknownSize || !x.shape().IsKnown() ? kUnknownSize : count + x.shape().Count();
  return {{output.dtype, {count}}};
}

Values AttentionGradient(const Forward& op, Inputs dy) {
  Values inputs = op.inputs();
  inputs.insert(inputs.begin() + 3, dy[0]);
  const Value all = Call("attention_grad", inputs, op.attrs());
  Values gradients;
  Size start = 0;
  for (const Value x : Inputs(inputs).first(3)) {
    const Size stop = start.Plus(Product(SizesOf(x)));
    gradients.push_back(Reshape(Slice(all, 0, start, stop), SizesOf(x)));
    start = stop;
  }
  // A mask that learns, such as a position bias, needs the whole matrix of scores.
  if (const Parts in = PartsOf(op.inputs(), false); in.mask && op.Wants(3)) {
    const Value scores = ScoresGradient(Weights(in, op.attrs()), dy[0], in, op.attrs());
    gradients.push_back(SumLike(scores, *in.mask));
  }
  return gradients;
}

// Without `scaled`, the scale is one over the root of the width.
Define Attending(const char* name, Value (*lowering)(Inputs, const Attrs&), bool backward) {
  return Composite(name, lowering)
      .Arity(backward ? 4 : 3, backward ? 6 : 5)
      .Attr("causal", false)
      .Attr("scaled", false)
      .Attr("scale", 1.0)
      .Attr("p", 0.0)
      .Traits(kCostly)
      .ForTest([](Op& op) {
        if (op.inputs.back()->dtype == DType::kInt64) op.inputs.pop_back();
      })
      .Kernel(Device::kCpu, [backward](const PrimitiveCall& call) {
        return cpu::MakeAttentionKernel(call, backward);
      });
}

const Registered kAttention =
    Attending("attention", Attend, false)
        .Infer([](Inputs in, const Attrs& attrs) { return OutputType(PartsOf(in, false), attrs); })
        .Gradients(AttentionGradient);

const Registered kAttentionGrad =
    Attending("attention_grad", AttendBackward, true).Infer(BackwardType);

}  // namespace
}  // namespace oarlock
