// Attention and rotary embeddings.
#include <limits>

#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"
#include "operators/math/matmul.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// To [batch, heads, length, width], from that or from [batch, length, heads * width].
Value ByHeads(Node& node, Value x, const char* attribute) {
  const int64_t heads = node.Int(attribute, 0);
  if (x.rank() == 4) return x;
  Require(x.rank() == 3 && heads > 0, "it takes tensors of rank 4, or of rank 3 and ", attribute);
  return Transpose(Reshape(x, ConcatSizes(SizesOf(x, 0, 2), {heads, SizeOf(x, 2).Over(heads)})),
                   {0, 2, 1, 3});
}

Value WithRankOf(Value input, Value heads) {
  return input.rank() == 4 ? heads : MergeAxes(Transpose(heads, {0, 2, 1, 3}), 2, 4);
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

// By our own op, which cannot cap the scores or show them.
Value Attended(Node& node, const Values& heads, Value bias) {
  const auto swap = [](Value x) { return Transpose(x, {0, 2, 1, 3}); };
  Values inputs = {swap(heads[0]), swap(heads[1]), swap(heads[2])};
  const Attrs attrs = {{"scaled", node.Has("scale")}, {"scale", node.Float("scale", 1)}};
  if (bias) inputs.push_back(bias);
  return swap(Call("attention", inputs, attrs));
}

// The scores, the capped scores, those with the bias, and the weights. A hidden key takes no part
// in the last two, whatever it holds.
Values ScoreStages(Node& node, Value query, Value key, Value bias) {
  const Value scale = node.Has("scale")
                          ? Term(node.Float("scale", 1)).Like(query)
                          : 1 / Sqrt(Cast(SizeOf(query, 3).In(node.program()), query.dtype()));
  const Value scores = MatMul(query, key, false, true) * scale;
  const double cap = node.Float("softcap", 0);
  const Value capped = cap > 0 ? Tanh(scores / cap) * cap : scores;
  if (!bias) return {scores, capped, capped, Softmax(capped)};
  const Value hidden = Equal(bias, kHidden);
  const Value biased = Where(hidden, kHidden, capped + bias);
  const Value blind = SeesNothing(bias);
  return {scores, capped, biased, Where(blind, 0, Softmax(Where(blind, 0, biased)))};
}

const Translated kAttention("Attention", [](Node& node) {
  node.Ignore("softmax_precision");
  const Value query = ByHeads(node, node.Input(0), "q_num_heads");
  const auto with_past = [&](int input, int past) {
    const Value x = ByHeads(node, node.Input(input), "kv_num_heads");
    return node.Optional(past) ? Concat({node.Input(past), x}, 2) : x;
  };
  const Value key = with_past(1, 4);
  const Value value = with_past(2, 5);
  const auto for_each_head = [&](Value x) {
    const Size sharers(
        FloorDivide(SizeOf(query, 1).In(node.program()), SizeOf(x, 1).In(node.program())));
    return Call("repeat_interleave", {x, sharers.In(node.program())}, {{"axis", 1}});
  };
  Values heads = {query, for_each_head(key), for_each_head(value)};
  const Value bias = Bias(node, query, key);
  const int64_t stage = node.Int("qk_matmul_output_mode", 0);
  Require(stage >= 0 && stage <= 3, "qk_matmul_output_mode cannot be ", stage);
  const bool is_capped = node.Float("softcap", 0) > 0;
  const Values stages =
      is_capped || node.Wants(3) ? ScoreStages(node, query, heads[1], bias) : Values(4);
  if (is_capped && bias) {
    // A weight of 0 would not keep out a NaN in the value of a key that no query sees.
    const Value rows = bias.rank() > 1 ? bias : Unsqueeze(bias, {0});
    heads[2] = Where(SeesNothing(Flip(rows)), 0, heads[2]);
  }
  const Value y = is_capped ? MatMul(stages.back(), heads[2]) : Attended(node, heads, bias);
  return Values{WithRankOf(node.Input(0), y), key, value, stages[stage]};
});

const Translated kRotaryEmbedding("RotaryEmbedding", [](Node& node) {
  const Value x = ByHeads(node, node.Input(), "num_heads");
  const auto angles = [&](int input) {
    const Value table = node.Input(input);
    return Unsqueeze(node.Optional(3) ? Call("index", {table, node.Input(3)}) : table, {1});
  };
  const Value cos = angles(1);
  const Value sin = angles(2);
  const int64_t asked = node.Int("rotary_embedding_dim", 0);
  const Size width = asked > 0 ? asked : SizeOf(x, 3);
  const Size half = width.Over(2);
  const bool interleaved = node.Bool("interleaved");
  const Value real = interleaved ? Slice(x, 3, 0, width, 2) : Slice(x, 3, 0, half);
  const Value imaginary = interleaved ? Slice(x, 3, 1, width, 2) : Slice(x, 3, half, width);
  const Values turned = {real * cos - imaginary * sin, real * sin + imaginary * cos};
  const Value front = MergeAxes(Stack(turned, interleaved ? 4 : 3), 3, 5);
  return WithRankOf(node.Input(), asked > 0 ? Concat({front, Slice(x, 3, width, kEnd)}, 3) : front);
});

}  // namespace
}  // namespace oarlock::onnx::importing
