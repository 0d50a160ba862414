// Reading and writing by index.
#include "operators/interchange/onnx/import/node.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

Value Selected(Value x, int axis, int64_t index) {
  return Call("select", {x}, {{"axis", axis}, {"index", index}});
}

// Views and concats carry a shape of which only some sizes are known, and a gather does not.
const Translated kGather("Gather", [](Node& node) {
  const Value x = node.Input(0);
  const Value indices = node.Input(1);
  const int axis = node.Axis(0, x.rank());
  RequireType(IsInteger(indices.dtype()), "the indices must be integers");
  constexpr int64_t kMostSizes = 16;
  const int64_t most = x.dtype() == DType::kInt64 && x.rank() == 1 ? kMostSizes : 1;
  const int64_t count = indices.shape().Count();
  if (!indices.info().IsConstant() || indices.rank() > 1 || count == 0 || count > most)
    return Call("index", {x, indices}, {{"axis", axis}});
  Values parts;
  for (const int64_t index : IntsOf(indices.info().known))
    parts.push_back(Selected(x, axis, index));
  return indices.rank() == 0 ? parts[0] : Stack(parts, axis);
});

const Translated kGatherElements("GatherElements", [](Node& node) {
  return Call("take_along_axis", {node.Input(0), node.Input(1)},
              {{"axis", node.Int("axis", 0)}, {"broadcast", false}});
});

// The last axis of `indices` holds `count` coordinates. This appends one index for each.
Values WithCoordinates(Values inputs, Value indices, int64_t count) {
  Require(count > 0 && count <= inputs[0].rank(), "there cannot be ", count, " coordinates");
  const int last = indices.rank() - 1;
  if (indices.shape()[last] != count) indices = Reshape(indices, SizesWith(indices, last, count));
  for (int64_t i = 0; i < count; ++i) inputs.push_back(Selected(indices, last, i));
  return inputs;
}

const Translated kGatherNd("GatherND", [](Node& node) {
  const Value indices = node.Input(1);
  const int64_t batch_axes = node.Int("batch_dims", 0);
  Require(batch_axes >= 0 && batch_axes < indices.rank(), "batch_dims is out of range");
  Values inputs = {node.Input(0)};
  for (int axis = 0; axis < batch_axes; ++axis)
    inputs.push_back(Squeeze(PositionsAlong(indices, axis), {-1}));
  int64_t count = indices.shape().back();
  if (const std::optional<Shape> declared = node.Declared(); declared && count == kUnknownSize)
    count = indices.rank() - 1 + inputs[0].rank() - batch_axes - declared->rank();
  RequireSupport(count != kUnknownSize, "tensors whose rank only a run can tell");
  return Call("index", WithCoordinates(inputs, indices, count));
});

Attrs ScatterAttrs(Node& node) {
  static const std::map<std::string, std::string> kOurs = {{"none", "assign"},  {"add", "add"},
                                                           {"mul", "multiply"}, {"max", "maximum"},
                                                           {"min", "minimum"},  {"mean", "mean"}};
  return {
      {"reduce", kOurs.at(node.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"}))}};
}

const Translated kScatterElements("Scatter ScatterElements", [](Node& node) {
  return Call("put_along_axis", {node.Input(0), node.Input(2), node.Input(1)},
              ScatterAttrs(node).Set("axis", node.Int("axis", 0)).Set("broadcast", false));
});

// With no coordinates, each update is to the whole tensor.
const Translated kScatterNd("ScatterND", [](Node& node) {
  const Value x = node.Input(0);
  const Value indices = node.Input(1);
  const Value updates = node.Input(2);
  Require(indices.rank() > 0, "the indices cannot be 0-d");
  const int count = x.rank() + indices.rank() - 1 - updates.rank();
  Require(Compatible(indices.shape().back(), count), "the updates do not fit the indices");
  if (count != 0)
    return Call("index_put", WithCoordinates({x, updates}, indices, count), ScatterAttrs(node));
  const Value zeros = BroadcastTo(node.Integer(0), SizesOf(indices, 0, indices.rank() - 1));
  return Squeeze(Call("index_put", {Unsqueeze(x, {0}), updates, zeros}, ScatterAttrs(node)), {0});
});

// An element of a 0-d value has no coordinates.
const Translated kNonZero("NonZero", [](Node& node) {
  const Value x = node.Input();
  const Value positions = Transpose(Call("nonzero", {x.rank() > 0 ? x : Flattened(x)}), {1, 0});
  return x.rank() > 0 ? positions : Slice(positions, 0, 0, 0);
});

// The condition may be shorter than the axis.
const Translated kCompress("Compress", [](Node& node) {
  const Value x = node.Has("axis") ? node.Input() : Flattened(node.Input());
  return Call("index", {x, Squeeze(Call("nonzero", {node.Input(1)}), {1})},
              {{"axis", node.Axis(0, x.rank())}});
});

const Translated kReverseSequence("ReverseSequence", [](Node& node) {
  const Value x = node.Input();
  const int time = NormalizeAxis(node.Int("time_axis", 0), x.rank());
  const Value checked =
      Call("check_index", {Cast(node.Input(1), DType::kInt64), SizeOf(x, time).In(node.program())},
           {{"what", "length"}, {"inclusive", true}});
  const Value lengths = Along(checked, x, NormalizeAxis(node.Int("batch_axis", 1), x.rank()));
  const Value positions = PositionsAlong(x, time);
  const Value inside = positions < lengths;
  const Value sources = Where(inside, lengths - 1 - positions, positions);
  return Call("take_along_axis", {x, BroadcastTo(sources, SizesOf(x))}, {{"axis", time}});
});

}  // namespace
}  // namespace oarlock::onnx::importing
