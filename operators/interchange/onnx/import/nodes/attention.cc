// Attention and rotary embeddings. Attention is written out; Recompose makes our own op of that,
// unless the scores are capped or wanted.
#include <limits>

#include "executor/convert/onnx/import/node.h"
#include "executor/convert/shapes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// To [batch, heads, length, width], from that or from [batch, length, heads * width].
Value ByHeads(Node& node, Value x, const char* attribute) {
  const int64_t heads = node.Int(attribute, 0);
  if (x.rank() == 4) return x;
  Require(x.rank() == 3 && heads > 0, "it takes tensors of rank 4, or of rank 3 and ", attribute);
  return Transpose(Reshape(x, Chained(SizesOf(x, 0, 2), {heads, SizeOf(x, 2).Over(heads)})),
                   {0, 2, 1, 3});
}

Value WithRankOf(Value input, Value heads) {
  return input.rank() == 4 ? heads : Merged(Transpose(heads, {0, 2, 1, 3}), 2, 4);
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
  const Value scale = node.Has("scale")
                          ? Term(node.Float("scale", 1)).Like(query)
                          : 1 / Sqrt(Cast(SizeOf(query, 3).In(node.program()), query.dtype()));

  Values stages = {MatMul(query, for_each_head(key), false, true) * scale};
  const double cap = node.Float("softcap", 0);
  stages.push_back(cap > 0 ? Tanh(stages.back() / cap) * cap : stages.back());
  const Value bias = Bias(node, query, key);
  stages.push_back(bias ? stages.back() + bias : stages.back());
  const Value weights = Softmax(stages.back());
  // A query that sees no key gives zeros.
  stages.push_back(bias ? Where(NotEqual(weights, weights), 0, weights) : weights);
  const int64_t stage = node.Int("qk_matmul_output_mode", 0);
  Require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode cannot be ", stage);
  return Values{WithRankOf(node.Input(0), MatMul(stages.back(), for_each_head(value))), key, value,
                stages[stage]};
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
  const Value front = Merged(Stack(turned, interleaved ? 4 : 3), 3, 5);
  return WithRankOf(node.Input(), asked > 0 ? Concat({front, Slice(x, 3, width, kEnd)}, 3) : front);
});

}  // namespace
}  // namespace oarlock::onnx::importing
