// ONNX Runtime's Attention, which has the input's projection inside, and MultiHeadAttention.
#include "operators/interchange/onnx/import/microsoft/multi_head.h"

#include <algorithm>
#include <limits>

#include "operators/interchange/onnx/import/nodes/attention.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/index.h"

namespace oarlock::onnx::importing {
namespace {

// A vector has the end of each row's keys. At twice the batch's length it has their starts next. At
// three times and two, the rest is offsets that only a GPU's kernels need.
Value KeysWithinBounds(Value bounds, Value key) {
  Builder& builder = key.builder();
  const Value batch = SizeOf(key, 0).In(builder);
  const Value length = SizeOf(bounds, 0).In(builder);
  const Value has_starts = Equal(length, batch * 2);
  const Value mismatch = (length - batch) * (length - batch * 2) * (length - batch * 3 - 2);
  const Size rows =
      CheckedSize(Size(batch), Equal(mismatch, 0),
                  "the mask's length must be 1 or 2 times the batch size, or 3 times and 2");
  const Value numbers = Unsqueeze(Cast(bounds, DType::kInt64), {1});
  const Value starts = Where(has_starts, Slice(numbers, 0, Size(length).Minus(rows), kEnd), 0);
  const Value keys = Iota(key, SizeOf(key, 2));
  return (keys >= starts) & (keys < Slice(numbers, 0, 0, rows));
}

// Whether each query sees each key, as [batch, 1, queries or 1, keys].
Value VisibleByMask(Value mask, const Attention& attention, const Size& past) {
  RequireType(IsInteger(mask.dtype()), "the mask must be integers, not ", TensorType(mask.info()));
  Require(mask.rank() >= 1 && mask.rank() <= 4, "the mask cannot be ", TensorType(mask.info()));
  if (mask.rank() == 1) return Unsqueeze(KeysWithinBounds(mask, attention.key), {1, 2});
  if (mask.rank() < 4) return Unsqueeze(mask > 0, mask.rank() == 2 ? Ints{1, 2} : Ints{1});
  // This form has a row and a column for each position that the model allows.
  const Size keys = SizeOf(attention.key, 2);
  return Slice(Slice(mask, 2, past, keys), 3, 0, keys) > 0;
}

// Adds the node's masks to the bias. `past` is the number of keys that precede the queries.
//
// A masked key has a finite score, so a query whose keys are all masked still attends to them.
void AddMasks(Node& node, Value mask, const Size& past, Attention& attention) {
  const Value query = attention.query;
  const double filter = node.Float("mask_filter_value", -10000);
  const Value zero = Term(0).Like(query);
  Value masked = mask ? Where(VisibleByMask(mask, attention, past), zero, filter) : Value();
  if (node.Bool("unidirectional")) {
    const Value keys = Iota(query, SizeOf(attention.key, 2));
    const Value queries = Unsqueeze(Iota(query, SizeOf(query, 2)), {1}) + past.In(node.program());
    // A single query is the last one, even if its keys did not come as a past.
    const Value is_later = (keys > queries) & (SizeOf(query, 2).In(node.program()) > 1);
    masked = Where(is_later, double{std::numeric_limits<float>::lowest()}, masked ? masked : zero);
  }
  if (masked) attention.bias = attention.bias ? attention.bias + masked : masked;
}

// As in GPT-NeoX.
void RotateByPosition(Node& node, const Size& past, Attention& attention) {
  constexpr double kBase = 10000;
  const int64_t asked = node.Int("rotary_embedding_dim", 0);
  if (!node.Bool("do_rotary")) return;
  const Value query = attention.query;
  const Size width = asked > 0 ? asked : SizeOf(query, 3);
  const auto real = [&](Value x) { return Cast(x, DType::kFloat32); };
  const Value shares = real(Iota(query, width.Over(2)) * 2) / real(width.In(node.program()));
  const Value positions = real(Iota(query, SizeOf(query, 2)) + past.In(node.program()));
  const Value angles = Unsqueeze(positions, {0, 2}) / Pow(Term(kBase).Like(shares), shares);
  const Value cos = Cast(Cos(angles), query.dtype());
  const Value sin = Cast(Sin(angles), query.dtype());
  attention.query = Rotated(query, cos, sin, false, width);
  attention.key = Rotated(attention.key, cos, sin, false, width);
}

// The query, the key and the value, from a tensor that has them side by side on its last axis.
Values SplitProjection(Node& node, Value projection) {
  const Ints widths = node.List("qkv_hidden_sizes");
  if (widths.empty()) return Split(projection, 3, -1);
  const int64_t whole = projection.shape().back();
  const auto is_width = [](int64_t width) {
    return width > 0 && width <= std::numeric_limits<int32_t>::max();
  };
  Require(widths.size() == 3 && std::ranges::all_of(widths, is_width) &&
              Compatible(whole, widths[0] + widths[1] + widths[2]),
          "its qkv_hidden_sizes must be three sizes that add up to the weights' columns");
  const int64_t values_start = widths[0] + widths[1];
  return {Slice(projection, -1, 0, widths[0]), Slice(projection, -1, widths[0], values_start),
          Slice(projection, -1, values_start, kEnd)};
}

const Translated kSelfAttention("com.microsoft.Attention", [](Node& node) {
  const Value product = MatMul(node.Input(0), node.Input(1));
  return SelfAttention(node, node.Optional(2) ? product + node.Input(2) : product, node.Optional(3),
                       node.Optional(4), node.Optional(5));
});

// The query, the key and the value of a MultiHeadAttention. Each is [batch, length, heads * width],
// except for a key and a value that came by heads.
Values UnpackedInputs(Node& node) {
  // From [batch, length, heads, count, width].
  const auto unpack = [](Value packed, int64_t count) {
    Require(Compatible(packed.shape()[3], count), TensorType(packed.info()), " does not pack ",
            count, " tensors");
    Values parts = Split(packed, count, 3);
    for (Value& part : parts) part = MergeAxes(part, 2, 5);
    return parts;
  };
  if (node.Input(0).rank() == 5) return unpack(node.Input(0), 3);
  if (node.Input(1).rank() != 5) return {node.Input(0), node.Input(1), node.Input(2)};
  const Values pair = unpack(node.Input(1), 2);
  return {node.Input(0), pair[0], pair[1]};
}

const Translated kMultiHeadAttention("com.microsoft.MultiHeadAttention", [](Node& node) {
  Values parts = UnpackedInputs(node);
  const Value biases = node.Optional(3);
  Size start = 0;
  for (int i = 0; i < 3; ++i) {
    // Keys and values that come by heads are those of an earlier run, and have their biases.
    if (i > 0 && parts[i].rank() == 4) continue;
    Require(parts[i].rank() == 3, "its input ", i, " cannot be ", TensorType(parts[i].info()));
    const Size end = start.Plus(SizeOf(parts[i], 2));
    if (biases) parts[i] = parts[i] + Slice(biases, 0, start, end);
    parts[i] = SplitHeads(parts[i], node.Int("num_heads"));
    start = end;
  }
  Attention attention = {parts[0], parts[1], parts[2], node.Optional(5), ScoreScale(node)};
  Size past = 0;
  if (node.Optional(6) || node.Optional(7)) {
    attention.key = Concat({node.Input(6), attention.key}, 2);
    attention.value = Concat({node.Input(7), attention.value}, 2);
    past = SizeOf(node.Input(6), 2);
  }
  AddMasks(node, node.Optional(4), past, attention);
  return Values{MergeHeads(attention.Output()), attention.key, attention.value,
                node.Wants(3) ? attention.ScoreStages()[2] : Value()};
});

}  // namespace

std::optional<double> ScoreScale(Node& node) {
  const double scale = node.Float("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Values SelfAttention(Node& node, Value projection, Value mask, Value past, Value bias) {
  RequireSupport(!node.Bool("past_present_share_buffer"), "a past that is written in place");
  Require(projection.rank() == 3, "it takes an input of [batch, length, width] and a matrix");
  Require(!past || past.rank() == 5, "the past must be [2, batch, heads, length, width]");
  Values parts = SplitProjection(node, projection);
  for (Value& part : parts) part = SplitHeads(part, node.Int("num_heads"));
  Attention attention = {parts[0], parts[1], parts[2], bias, ScoreScale(node)};
  const Size past_length = past ? SizeOf(past, 3) : 0;
  RotateByPosition(node, past_length, attention);
  Value present;
  if (past || node.Wants(1)) present = Stack({attention.key, attention.value}, 0);
  if (past) {
    present = Concat({past, present}, 3);
    attention.key = Squeeze(Slice(present, 0, 0, 1), {0});
    attention.value = Squeeze(Slice(present, 0, 1, 2), {0});
  }
  AddMasks(node, mask, past_length, attention);
  return {MergeHeads(attention.Output()), present};
}

}  // namespace oarlock::onnx::importing
