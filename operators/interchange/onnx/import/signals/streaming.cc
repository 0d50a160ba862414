// Layers that read a sequence in pieces, and pass a state from each piece to the next.
#include <algorithm>
#include <limits>
#include <string>

#include "operators/control_flow/static_rnn.h"
#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// A convolution cannot have an empty result, so an empty input is given one step, which is dropped.
const Translated kCausalConv("CausalConvWithState", [](Node& node) -> Values {
  const Value x = node.Input(0);
  const Value w = node.Input(1);
  Require(x.rank() == 3 && w.rank() == 3, "it takes an input and weights of rank 3");
  const int64_t channels = std::max(w.shape()[0], x.shape()[1]);
  RequireSupport(channels != kUnknownSize, "this op where only a run can tell the channels");
  const int64_t dilation = node.Int("dilation", 1);
  Require(dilation > 0 && dilation <= std::numeric_limits<int32_t>::max(),
          "its dilation cannot be ", dilation);
  const Sizes history = SizesWith(x, 2, SizeOf(w, 2).Minus(1).Times(dilation));
  const Value past = node.Optional(3) ? Reshape(node.Input(3), history) : Full(x, history, 0);
  const Size steps = SizeOf(x, 2);
  const Size spare(Cast(Equal(steps.In(node.program()), 0), DType::kInt64));
  const Value joined = Concat({past, x, Full(x, SizesWith(x, 2, spare), 0)}, 2);
  Values operands = {joined, w};
  if (const Value bias = node.Optional(2)) operands.push_back(bias);
  const Attrs attrs = {{"groups", std::max<int64_t>(channels, 1)},
                       {"dilations", Ints{dilation, 1}}};
  const Value y = Slice(Call("conv", operands, attrs), 2, 0, steps);
  return {node.Choice("activation", {"none", "silu", "swish"}) == "none" ? y : Call("silu", {y}),
          Slice(joined, 2, steps, steps.Plus(history[2]))};
});

// Writes cache[b, ..., start[b] + i, ...] = update[b, ..., i, ...].
const Translated kTensorScatter("TensorScatter", [](Node& node) {
  const Value cache = node.Input(0);
  const Value update = node.Input(1);
  const int axis = node.Axis(-2, cache.rank());
  Require(axis > 0 && update.rank() == cache.rank(),
          "it takes a cache and an update of one rank, and an axis after the first");
  const Value rows = BroadcastTo(node.Integer(0), SizesOf(update, 0, axis + 1));
  Values inputs = {cache, update};
  for (int each = 0; each <= axis; ++each) inputs.push_back(PositionsAlong(rows, each));
  Value places = inputs.back();
  if (const Value starts = node.Optional(2))
    places = places + Along(Reshape(starts, {SizeOf(update, 0)}), rows, 0);
  inputs.back() = node.Choice("mode", {"linear", "circular"}) == "circular"
                      ? Call("remainder", {places, SizeOf(cache, axis).In(node.program())})
                      : CheckedIndices(places, places >= 0, "a write index is negative");
  return Call("index_put", inputs);
});

// From [batch, time, heads * width] to [time, batch, heads, width].
Value HeadsByTime(Value x, const Size& heads, const Size& width) {
  return Transpose(Reshape(x, {SizeOf(x, 0), SizeOf(x, 1), heads, width}), {1, 0, 2, 3});
}

// The operands of a linear attention. Each is [time, batch, heads of the state, rows, columns].
struct LinearOperands {
  explicit LinearOperands(Node& node) {
    constexpr int64_t kMostHeads = 1 << 24;
    const int64_t query_heads = node.Int("q_num_heads");
    const int64_t key_heads = node.Int("kv_num_heads");
    const int64_t value_heads = node.Int("v_num_heads", 0);
    const int64_t heads = value_heads != 0 ? value_heads : key_heads;
    const auto repeats_keys = [&](int64_t count) {
      return key_heads > 0 && count > 0 && count <= kMostHeads && count % key_heads == 0;
    };
    Require(repeats_keys(query_heads) && repeats_keys(heads) &&
                (value_heads == 0 || query_heads == key_heads),
            "its numbers of heads do not fit each other");
    const auto width = [&](int input, int64_t count) {
      Require(node.Input(input).rank() == 3, "its input ", input, " must have rank 3");
      return SizeOf(node.Input(input), 2).Over(count);
    };
    const auto by_head = [&](int input, int64_t count, int64_t rows) {
      const Size columns = width(input, count * rows);
      const Value x = HeadsByTime(node.Input(input), count, columns.Times(rows));
      const Value all = Call("repeat_interleave", {x, node.Integer(heads / count)}, {{"axis", 2}});
      return Reshape(all, ConcatSizes(SizesOf(all, 0, 3), {rows, columns}));
    };
    queries = by_head(0, key_heads, query_heads / key_heads);
    keys = by_head(1, key_heads, 1);
    values = by_head(2, heads, 1);
    const std::string rule =
        node.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    if (rule.starts_with("gated")) decays = WithAxisMoved(Exp(by_head(4, heads, 1)), 4, 3);
    if (rule.ends_with("delta")) rates = Unsqueeze(HeadsByTime(node.Input(5), width(5, 1), 1), {4});
  }

  Value queries;  // A row for each query head that reads this state.
  Value keys;
  Value values;
  Value decays;  // A column, or one number. No value if the rule has none.
  Value rates;   // One number. No value if the rule has none.
};

const Translated kLinearAttention("LinearAttention", [](Node& node) {
  node.Ignore("chunk_size");
  const LinearOperands in(node);
  const Sizes shape =
      ConcatSizes(SizesOf(in.values, 1, 3), {SizeOf(in.keys, 4), SizeOf(in.values, 4)});
  const Value first = node.Optional(3) ? Reshape(node.Input(3), shape) : Full(in.keys, shape, 0);
  Value memory;
  StaticRnn rnn(node.program());
  rnn.Step([&] {
    memory = rnn.Memory(first);
    const Value key = rnn.StepInput(in.keys);
    Value state = in.decays ? memory * rnn.StepInput(in.decays) : memory;
    Value update = rnn.StepInput(in.values);
    if (in.rates) update = rnn.StepInput(in.rates) * (update - MatMul(key, state));
    state = state + WithAxisMoved(key, 3, 2) * update;
    rnn.UpdateMemory(memory, state);
    rnn.StepOutput(MatMul(rnn.StepInput(in.queries), state));
    if (node.Wants(2)) rnn.StepOutput(state);
  });
  const double scale = node.Float("scale", 0);
  const Value y = WithAxisMoved(MergeAxes(rnn.outputs()[0], 2, 5), 0, 1);
  Values outputs = {scale != 0 ? y * scale : y / Sqrt(Cast(shape[2].In(node.program()), y.dtype())),
                    rnn.Final(memory)};
  if (node.Wants(2)) outputs.push_back(WithAxisMoved(rnn.outputs()[1], 0, 1));
  return outputs;
});

}  // namespace
}  // namespace oarlock::onnx::importing
