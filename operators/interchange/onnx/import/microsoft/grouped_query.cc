// ONNX Runtime's GroupQueryAttention and RotaryEmbedding, as language models have them.
//
// Each row of the batch has a cache of its own length, which is data. The present cache is as long
// as the past one or as the longest row, whichever is more:
//
//   past       a b c . .      seqlens_k = 3, and one new token d
//   present    a b c d .
#include <optional>

#include "operators/interchange/onnx/import/microsoft/multi_head.h"
#include "operators/interchange/onnx/import/nodes/attention.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// The rows of a table of cosines or sines, for positions of [batch, length].
Value AnglesAt(Value positions, Value table) {
  Require(table.rank() == 2, "the cosines and the sines must be matrices");
  return Call("gather",
              {table, Call("check_index", {positions, SizeOf(table, 0).In(table.builder())},
                           {{"what", "position"}})});
}

// The query, the key and the value, which may come as one tensor.
Attention GroupedInputs(Node& node) {
  constexpr int64_t kMostHeads = 1 << 20;
  const int64_t heads = node.Int("num_heads");
  const int64_t shared = node.Int("kv_num_heads");
  Require(shared > 0 && heads > 0 && heads <= kMostHeads && heads % shared == 0, "its ", heads,
          " heads cannot share ", shared, " heads of keys and values");
  if (node.Optional(1) || node.Optional(2)) {
    return {SplitHeads(node.Input(0), heads), SplitHeads(node.Input(1), shared),
            SplitHeads(node.Input(2), shared)};
  }
  const Value all = SplitHeads(node.Input(0), heads + 2 * shared);
  return {Slice(all, 1, 0, heads), Slice(all, 1, heads, heads + shared),
          Slice(all, 1, heads + shared, kEnd)};
}

// Where the new tokens go.
struct CachePlaces {
  CachePlaces(Node& node, Value query) : total(node.Input(6)) {
    Program& program = node.program();
    const Value past = node.Optional(3);
    Require(!past || past.rank() == 4, "the past must be [batch, heads, length, width]");
    const Value past_length = (past ? SizeOf(past, 2) : Size(0)).In(program);
    const Size count = SizeOf(query, 2);
    total = CheckedSize(total, total.In(program) >= count.In(program),
                        "total_sequence_length is less than the number of new tokens");
    capacity = Size(Maximum(past_length, total.In(program)));
    ends = Reshape(Cast(node.Input(5), DType::kInt64), {SizeOf(query, 0), 1}) + 1;
    // A prompt may be padded at its end, and then has more tokens than `ends` says.
    const Value starts = Maximum(ends - count.In(program), 0);
    positions = CheckedIndices(starts + Iota(query, count),
                               (ends > 0) & (ends <= total.In(program)) & (starts <= past_length),
                               "seqlens_k does not fit the past and total_sequence_length");
  }

  Size total;         // The length of the longest row.
  Size capacity = 0;  // The length of the present cache.
  Value ends;         // [batch, 1]: the length of each row.
  Value positions;    // [batch, new tokens]
};

// The past, lengthened, with `fresh` written at its places.
Value Present(Value past, Value fresh, const CachePlaces& places) {
  Builder& builder = fresh.builder();
  const Size added = past ? places.capacity.Minus(SizeOf(past, 2)) : places.capacity;
  const Value zeros = Full(fresh, SizesWith(fresh, 2, added), 0);
  const Value cache = past ? Concat({past, zeros}, 2) : zeros;
  const Value heads =
      Reshape(Iota(fresh, Product(SizesOf(fresh, 0, 2))), ConcatSizes(SizesOf(fresh, 0, 2), {1}));
  const Value rows = heads * places.capacity.In(builder) + Unsqueeze(places.positions, {1});
  return Reshape(Call("scatter", {MergeAxes(cache, 0, 3), rows, fresh}, {{"unique", true}}),
                 SizesWith(fresh, 2, places.capacity));
}

void RotateByTables(Node& node, const CachePlaces& places, Attention& attention) {
  const bool interleaved = node.Bool("rotary_interleaved");
  const Value given = node.Optional(9);
  if (!node.Bool("do_rotary")) {
    for (const int unused : {7, 8}) node.Optional(unused);
    return;
  }
  Value positions = places.positions;
  if (given) {
    // A prompt without a past reads only the first position, and counts on from it.
    const Size count = SizeOf(attention.query, 2);
    const Value ids = Cast(given, DType::kInt64);
    const Value counted = Slice(Flattened(ids), 0, 0, 1) + Iota(ids, count);
    positions =
        Where(Equal(places.total.In(node.program()), count.In(node.program())), counted, ids);
  }
  const Value cos = AnglesAt(positions, node.Input(7));
  const Value sin = AnglesAt(positions, node.Input(8));
  const Size width = SizeOf(node.Input(7), 1).Times(2);
  attention.query = Rotated(attention.query, cos, sin, interleaved, width);
  attention.key = Rotated(attention.key, cos, sin, interleaved, width);
}

Value CacheBias(Node& node, const CachePlaces& places, Value query) {
  const Value keys = Iota(query, places.total);
  const Value queries = Unsqueeze(places.positions, {1, 3});
  Value visible = keys < Unsqueeze(places.ends, {2, 3});
  if (node.Bool("causal", true)) visible = visible & (keys <= queries);
  // The window counts the query's own position.
  if (const int64_t window = node.Int("local_window_size", -1); window >= 0)
    visible = visible & (queries - keys < window);
  const Value bias = node.Optional(10);
  return Where(visible, bias ? Slice(bias, -1, 0, places.total) : Term(0).Like(query), kHidden);
}

const Translated kGroupQueryAttention("com.microsoft.GroupQueryAttention", [](Node& node) {
  RequireSupport(!node.Bool("sliding_window_cache"), "caches that hold only a window");
  RequireSupport(!node.Bool("qk_output"), "the scores as an output of this op");
  for (const char* name : {"k_quant_type", "v_quant_type"}) node.Choice(name, {"NONE"});
  // These matter only to inputs that are refused.
  for (const char* name : {"kv_cache_bit_width", "qk_norm_epsilon"}) node.Ignore(name);
  Require(!node.Optional(3) == !node.Optional(4), "it takes both of the pasts, or neither");

  Attention attention = GroupedInputs(node);
  const CachePlaces places(node, attention.query);
  RotateByTables(node, places, attention);
  const Value keys = Present(node.Optional(3), attention.key, places);
  const Value values = Present(node.Optional(4), attention.value, places);
  attention.key = Slice(keys, 2, 0, places.total);
  attention.value = Slice(values, 2, 0, places.total);
  attention.bias = CacheBias(node, places, attention.query);
  attention.scale = ScoreScale(node);
  attention.cap = node.Float("softcap", 0);
  attention.sinks = node.Optional(11);
  // Files write -1 for "off".
  if (node.Int("smooth_softmax", 0) == 1 && !attention.sinks)
    attention.sinks = Full(attention.query, {1}, 0);
  return Values{MergeHeads(attention.Output()), keys, values};
});

// A single position is that of the first token. Without `num_heads`, the tables tell a head's
// width.
const Translated kRotaryByTables("com.microsoft.RotaryEmbedding", [](Node& node) {
  RequireSupport(!node.Bool("is_packed_batching"), "packed batches");
  RequireSupport(node.Float("scale", 1) == 1, "a scale in this op");
  const Value input = node.Input(0);
  Require(input.rank() == 3 || input.rank() == 4, "its input cannot be ", TensorType(input.info()));
  Require(node.Input(2).rank() == 2, "the cosines and the sines must be matrices");
  const int64_t asked = node.Int("rotary_embedding_dim", 0);
  const Size width = asked > 0 ? asked : SizeOf(node.Input(2), 1).Times(2);
  const int64_t heads = node.Int("num_heads", 0);
  Value x = input;
  if (input.rank() == 3) {
    const Value fitting =
        FloorDivide(SizeOf(input, 2).In(node.program()), width.In(node.program()));
    x = SplitHeads(input, heads > 0 ? Size(heads) : Size(fitting));
  }
  Value positions = Cast(node.Input(1), DType::kInt64);
  if (positions.rank() < 2) positions = Reshape(positions, {1, 1}) + Iota(x, SizeOf(x, 2));
  const auto angles = [&](int table) {
    return Slice(AnglesAt(positions, node.Input(table)), 2, 0, width.Over(2));
  };
  const Value cos = angles(2);
  const Value sin = angles(3);
  const Value y = Rotated(x, cos, sin, node.Bool("interleaved"), width);
  return input.rank() == 3 ? MergeHeads(y) : y;
});

}  // namespace
}  // namespace oarlock::onnx::importing
