#include "operators/nn/attention.h"

#include <algorithm>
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

// Swaps the length and head axes, to convert to and from [batch, heads, length, width].
Value SwapLengthAndHeads(Value x) { return Transpose(x, {0, 2, 1, 3}); }

Value Scale(const Parts& in, const Attrs& attrs) {
  const Size width = SizeOf(in.query, 3);
  if (width.is_known() || attrs.Bool("scaled"))
    return Term(AttentionScale(attrs, std::max<int64_t>(width.number(), 1))).Like(in.query);
  return 1 / Sqrt(Cast(width.In(in.query.builder()), in.query.dtype()));
}

constexpr double kHiddenKey = -std::numeric_limits<double>::infinity();

// With `causal`, query i sees the keys up to i.
Value CausallyVisible(const Parts& in) {
  return Iota(in.query, SizeOf(in.key, 1)) <= Unsqueeze(Iota(in.query, SizeOf(in.query, 1)), {1});
}

// The user's mask combined with the causal mask. Returns an empty Value if there is neither.
Value WholeMask(const Parts& in, const Attrs& attrs) {
  if (!attrs.Bool("causal")) return in.mask.value_or(Value());
  return Where(CausallyVisible(in), in.mask.value_or(Term(0).Like(in.query)), kHiddenKey);
}

// Whether the lowering spends extra ops to keep NaN and infinities at hidden positions out of the
// results.
bool IsolatesMasked(const Parts& in, const Attrs& attrs) {
  return attrs.Bool("selects") && (in.mask || attrs.Bool("causal"));
}

Value Finite(Value x) { return Where(Abs(x) < -kHiddenKey, x, 0); }

// Prepares an operand of a matrix product in which hidden positions are multiplied only by zeros.
// If IsolatesMasked holds, non-finite elements become 0, so that they cannot turn those zeros into
// NaN.
Value FiniteOperand(Value x, const Parts& in, const Attrs& attrs) {
  return SwapLengthAndHeads(IsolatesMasked(in, attrs) ? Finite(x) : x);
}

Value Weights(const Parts& in, const Attrs& attrs) {
  const Value mask = WholeMask(in, attrs);
  // Readable removes the non-finite elements of the value tensor. So that they still reach the
  // queries that see them, each one turns its key into NaN here.
  const Value key =
      IsolatesMasked(in, attrs) ? in.key + Sum(StopGradient(in.value) * 0, {3}, kKeepDims) : in.key;
  Value scores =
      MatMul(SwapLengthAndHeads(in.query), SwapLengthAndHeads(key), false, true) * Scale(in, attrs);
  if (!mask) return Softmax(scores);
  scores = IsolatesMasked(in, attrs) ? Where(mask <= kAbsorbingMask, mask, scores + mask)
                                     : scores + mask;
  if (!in.mask || !attrs.Bool("blind_is_zero")) return Softmax(scores);
  const Value rows = mask.rank() > 0 ? mask : Reshape(mask, {1});
  const Value top =
      Call("reduce_max", {StopGradient(rows)}, {{"begin", rows.rank() - 1}, {"end", rows.rank()}});
  return Where(Equal(top, kHiddenKey), 0, Softmax(scores));
}

Value Drop(Value x, const Parts& in, const Attrs& attrs) {
  return in.random ? Call("dropout", {x, *in.random}, {{"p", attrs.Float("p")}}) : x;
}

Value DroppedWeights(Inputs inputs, const Attrs& attrs) {
  const Parts in = PartsOf(inputs, false);
  return Drop(Weights(in, attrs), in, attrs);
}

Value Attend(Inputs inputs, const Attrs& attrs) {
  const Parts in = PartsOf(inputs, false);
  return SwapLengthAndHeads(
      MatMul(DroppedWeights(inputs, attrs), FiniteOperand(in.value, in, attrs)));
}

// The attention weights, with zeros for each query whose output gradient is all zeros. Such a
// query, as at a padded position, may hold anything.
Value WeightsForGradient(Value dy, const Parts& in, const Attrs& attrs) {
  const Value weights = Weights(in, attrs);
  return IsolatesMasked(in, attrs)
             ? Where(Equal(Sum(Abs(SwapLengthAndHeads(dy)), {3}, kKeepDims), 0), 0, weights)
             : weights;
}

Value ScoresGradient(Value weights, Value dy, const Parts& in, const Attrs& attrs) {
  Value dw =
      Drop(MatMul(SwapLengthAndHeads(dy), SwapLengthAndHeads(in.value), false, true), in, attrs);
  if (IsolatesMasked(in, attrs)) dw = Where(Equal(weights, 0), 0, dw);
  return weights * (dw - Sum(dw * weights, {-1}, kKeepDims));
}

// The gradients of the query, the key and the value, which one kernel computes together. It
// computes the weights again, so that the forward pass keeps none.
Values AttendBackward(Inputs inputs, const Attrs& attrs) {
  const Parts in = PartsOf(inputs, true);
  const Value dy = inputs[3];
  const Value weights = WeightsForGradient(dy, in, attrs);
  const Value scores = ScoresGradient(weights, dy, in, attrs) * Scale(in, attrs);
  Values gradients = {MatMul(scores, FiniteOperand(in.key, in, attrs)),
                      MatMul(scores, FiniteOperand(in.query, in, attrs), true),
                      MatMul(Drop(weights, in, attrs), SwapLengthAndHeads(dy), true)};
  for (Value& gradient : gradients) gradient = SwapLengthAndHeads(gradient);
  return gradients;
}

std::vector<ValueInfo> BackwardTypes(Inputs in, const Attrs& attrs) {
  const ValueInfo output = OutputType(PartsOf(in, true), attrs);
  Require(Compatible(output, in[3].info()), "the gradient does not match the output");
  return {{TensorType(in[0].info())}, {TensorType(in[1].info())}, {TensorType(in[2].info())}};
}

Value FlatGradients(Inputs in, const Attrs& attrs) {
  Values gradients = CallMany("attention_gradients", {in.begin(), in.end()}, attrs);
  for (Value& gradient : gradients) gradient = Reshape(gradient, {Product(SizesOf(gradient))});
  return Concat(gradients, 0);
}

Values AttentionGradient(const Forward& op, Inputs dy) {
  Values inputs = op.inputs();
  inputs.insert(inputs.begin() + 3, dy[0]);
  Values gradients = CallMany("attention_gradients", inputs, op.attrs());
  // A trainable mask, such as a position bias, needs the gradient of the whole matrix of scores.
  if (const Parts in = PartsOf(op.inputs(), false); in.mask && op.Wants(3)) {
    const Value scores =
        ScoresGradient(WeightsForGradient(dy[0], in, op.attrs()), dy[0], in, op.attrs());
    gradients.push_back(SumLike(scores, *in.mask));
  }
  return gradients;
}

// Without `scaled`, the scale is 1 / sqrt(width). With `blind_is_zero`, a query that sees no key
// gives zeros. For an imported model that writes attention out as plain arithmetic, `selects` and
// `blind_is_zero` are off unless that arithmetic does the same. The model then exports as it was
// imported, and a query that sees no key gives NaN if it did in the original.
template <class Result>
Define OverHeads(const char* name, Result (*lowering)(Inputs, const Attrs&), bool backward) {
  return Composite(name, lowering)
      .Arity(backward ? 4 : 3, backward ? 6 : 5)
      .Attr("causal", false)
      .Attr("scaled", false)
      .Attr("scale", 1.0)
      .Attr("p", 0.0)
      .Attr("selects", true)
      .Attr("blind_is_zero", true)
      .Masks([](const Op& op) { return op.inputs.size() > 3 && IsFloat(op.inputs[3]->dtype); })
      .Holds([](const Op& op) {
        return std::max({op.inputs[0]->contents, op.inputs[1]->contents, op.inputs[2]->contents,
                         Contents::kFinite});
      })
      .ForTest([](Op& op) {
        if (op.inputs.back()->dtype == DType::kInt64) op.inputs.pop_back();
      });
}

template <class Result>
Define Attending(const char* name, Result (*lowering)(Inputs, const Attrs&), bool backward) {
  return OverHeads(name, lowering, backward)
      .Traits(kCostly | kFlushes)
      .Kernel(Device::kCpu, [backward](const PrimitiveCall& call) {
        return cpu::MakeAttentionKernel(call, backward);
      });
}

// [batch, heads, queries, keys]: what "attention" multiplies the values by, for the same inputs.
const Registered kAttentionWeights = OverHeads(
    "attention_weights",
    +[](Inputs in, const Attrs& attrs) {
      OutputType(PartsOf(in, false), attrs);
      return DroppedWeights(in, attrs);
    },
    false);

const Registered kAttention =
    Attending("attention", Attend, false)
        .Infer([](Inputs in, const Attrs& attrs) { return OutputType(PartsOf(in, false), attrs); })
        .Gradients(AttentionGradient);

ValueInfo GroupedType(Inputs in, const Attrs&) {
  Shape shape = in[0].shape();
  shape.back() = in[2].shape().back();
  return {{in[0].dtype(), shape}};
}

const OpDef kGroupedAttention =
    Attending("attention", Attend, false).Lower(nullptr).Infer(GroupedType).def();

const Registered kAttentionGradients =
    Attending("attention_gradients", AttendBackward, true).Infer(BackwardTypes);

// Checkpoints of format version 1 hold this form, which has the three gradients end to end.
const Registered kFlatAttentionGradients =
    OverHeads("attention_grad", FlatGradients, true).Traits(kCostly);

}  // namespace

Value GroupedAttention(Inputs inputs, const Attrs& attrs) {
  return inputs[0].builder().Emit(kGroupedAttention, inputs, attrs).front();
}

}  // namespace oarlock
