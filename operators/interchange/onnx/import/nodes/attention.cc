// Attention and rotary embeddings.
#include "operators/interchange/onnx/import/nodes/attention.h"

#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"
#include "operators/math/matmul.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

Value SwapLengthAndHeads(Value x) { return Transpose(x, {0, 2, 1, 3}); }

// To [batch, heads, length, width], from that or from [batch, length, heads * width].
Value ByHeads(Node& node, Value x, const char* attribute) {
  const int64_t heads = node.Int(attribute, 0);
  if (x.rank() == 4) return x;
  Require(x.rank() == 3 && heads > 0, "it takes tensors of rank 4, or of rank 3 and ", attribute);
  return SplitHeads(x, heads);
}

Value WithRankOf(Value input, Value heads) { return input.rank() == 4 ? heads : MergeHeads(heads); }

Value ForEachHeadOf(Value query, Value x) {
  Builder& builder = x.builder();
  const Size sharers(FloorDivide(SizeOf(query, 1).In(builder), SizeOf(x, 1).In(builder)));
  return Call("repeat_interleave", {x, sharers.In(builder)}, {{"axis", 1}});
}

// What is added to the scores, or no value.
Value Bias(Node& node, Value query, Value key) {
  Program& program = node.program();
  const Value zero = Term(0).Like(query);
  Value bias = node.Optional(3);
  if (bias) {
    Require(bias.rank() > 0, "the mask cannot be 0-d");
    bias = bias.dtype() == DType::kBool ? Where(bias, zero, kHidden) : Cast(bias, query.dtype());
    // From opset 24 on, a short mask hides the keys past its end.
    const int last = bias.rank() - 1;
    const Size missing = SizeOf(key, 2).Minus(SizeOf(bias, last));
    if (node.opset() >= 24 && (!missing.is_known() || missing.number() > 0))
      bias = Concat({bias, Full(bias, SizesWith(bias, last, missing), kHidden)}, last);
  }
  const auto hide_unless = [&](Value visible) {
    bias = Where(visible, bias ? bias : zero, kHidden);
  };

  // The queries follow the past keys, or end where each row's keys do.
  const Value keys = Iota(key, SizeOf(key, 2));
  Value queries = Unsqueeze(Iota(query, SizeOf(query, 2)), {1});
  if (const Value past = node.Optional(4)) queries = queries + SizeOf(past, 2).In(program);
  if (node.Optional(6)) {
    const Value lengths = Unsqueeze(node.Input(6), {1, 2, 3});
    hide_unless(keys < lengths);
    queries = queries + (lengths - SizeOf(query, 2).In(program));
  }
  if (node.Bool("is_causal")) hide_unless(keys <= queries);
  if (const int64_t left = node.Int("left_window_size", -1); left >= 0)
    hide_unless(queries - keys <= left);
  if (const int64_t right = node.Int("right_window_size", -1); right >= 0)
    hide_unless(keys - queries <= right);
  return bias;
}

// For each query, whether the bias hides all of its keys.
Value SeesNothing(Value bias) {
  return Equal(Call("reduce_max", {bias}, {{"begin", bias.rank() - 1}, {"end", bias.rank()}}),
               kHidden);
}

Value SoftmaxWithSinks(Value scores, Value sinks) {
  if (!sinks) return Softmax(scores);
  const Value column = BroadcastTo(Along(sinks, scores, 1), SizesWith(scores, 3, 1));
  return Slice(Softmax(Concat({column, scores}, 3)), 3, 1, kEnd);
}

const Translated kAttention("Attention", [](Node& node) {
  node.Ignore("softmax_precision");
  const auto with_past = [&](int input, int past) {
    const Value x = ByHeads(node, node.Input(input), "kv_num_heads");
    return node.Optional(past) ? Concat({node.Input(past), x}, 2) : x;
  };
  Attention attention = {ByHeads(node, node.Input(0), "q_num_heads"), with_past(1, 4),
                         with_past(2, 5)};
  attention.bias = Bias(node, attention.query, attention.key);
  if (node.Has("scale")) attention.scale = node.Float("scale", 1);
  attention.cap = node.Float("softcap", 0);
  const int64_t stage = node.Int("qk_matmul_output_mode", 0);
  Require(stage >= 0 && stage <= 3, "qk_matmul_output_mode cannot be ", stage);
  return Values{WithRankOf(node.Input(0), attention.Output()), attention.key, attention.value,
                node.Wants(3) ? attention.ScoreStages()[stage] : Value()};
});

const Translated kRotaryEmbedding("RotaryEmbedding", [](Node& node) {
  const Value x = ByHeads(node, node.Input(), "num_heads");
  const auto angles = [&](int input) {
    const Value table = node.Input(input);
    return node.Optional(3) ? Call("index", {table, node.Input(3)}) : table;
  };
  const Value cos = angles(1);
  const Value sin = angles(2);
  std::optional<Size> width;
  if (const int64_t asked = node.Int("rotary_embedding_dim", 0); asked > 0) width = asked;
  return WithRankOf(node.Input(), Rotated(x, cos, sin, node.Bool("interleaved"), width));
});

}  // namespace

Value SplitHeads(Value x, const Size& heads) {
  Require(x.rank() == 3, "it takes [batch, length, heads * width], not ", TensorType(x.info()));
  const Size all = SizeOf(x, 2);
  Require(!heads.is_known() ||
              (heads.number() > 0 && (!all.is_known() || all.number() % heads.number() == 0)),
          TensorType(x.info()), " cannot be split into ", heads.number(), " heads");
  const Size width = heads.is_known()
                         ? all.Over(heads.number())
                         : Size(FloorDivide(all.In(x.builder()), heads.In(x.builder())));
  return SwapLengthAndHeads(Reshape(x, ConcatSizes(SizesOf(x, 0, 2), {heads, width})));
}

Value MergeHeads(Value x) { return MergeAxes(SwapLengthAndHeads(x), 2, 4); }

Values Attention::ScoreStages() const {
  const Value factor = scale ? Term(*scale).Like(query)
                             : 1 / Sqrt(Cast(SizeOf(query, 3).In(query.builder()), query.dtype()));
  const Value scores = MatMul(query, ForEachHeadOf(query, key), false, true) * factor;
  const Value capped = cap > 0 ? Tanh(scores / cap) * cap : scores;
  if (!bias) return {scores, capped, capped, SoftmaxWithSinks(capped, sinks)};
  const Value hidden = Equal(bias, kHidden);
  const Value biased = Where(hidden, kHidden, capped + bias);
  const Value blind = SeesNothing(bias);
  return {scores, capped, biased,
          Where(blind, 0, SoftmaxWithSinks(Where(blind, 0, biased), sinks))};
}

Value Attention::Output() const {
  // Our own op has neither a cap nor sinks.
  if (cap > 0 || sinks) {
    Value values = ForEachHeadOf(query, value);
    // A weight of 0 would not keep out a NaN in the value of a key that no query sees.
    if (bias)
      values = Where(SeesNothing(Flip(bias.rank() > 1 ? bias : Unsqueeze(bias, {0}))), 0, values);
    return MatMul(ScoreStages().back(), values);
  }
  Values inputs = {query, ForEachHeadOf(query, key), ForEachHeadOf(query, value)};
  for (Value& input : inputs) input = SwapLengthAndHeads(input);
  if (bias) inputs.push_back(bias);
  return SwapLengthAndHeads(
      Call("attention", inputs, {{"scaled", scale.has_value()}, {"scale", scale.value_or(1)}}));
}

Value Rotated(Value x, Value cos, Value sin, bool interleaved, const std::optional<Size>& width) {
  const Size end = width.value_or(SizeOf(x, 3));
  const Size half = end.Over(2);
  const Value real = interleaved ? Slice(x, 3, 0, end, 2) : Slice(x, 3, 0, half);
  const Value imaginary = interleaved ? Slice(x, 3, 1, end, 2) : Slice(x, 3, half, end);
  cos = Unsqueeze(cos, {1});
  sin = Unsqueeze(sin, {1});
  const Values turned = {real * cos - imaginary * sin, real * sin + imaginary * cos};
  const Value front = MergeAxes(Stack(turned, interleaved ? 4 : 3), 3, 5);
  const bool is_whole = !width || (end.is_known() && end.number() == x.shape()[3]);
  return is_whole ? front : Concat({front, Slice(x, 3, end, kEnd)}, 3);
}

}  // namespace oarlock::onnx::importing
