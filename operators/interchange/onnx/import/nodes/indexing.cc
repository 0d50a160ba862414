// Reading and writing by index.
#include "executor/convert/onnx/import/node.h"
#include "executor/convert/shapes.h"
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

// The last axis of `indices` holds coordinates. This appends one index for each.
Values WithCoordinates(Values inputs, Value indices) {
  Require(indices.rank() > 0, "the indices cannot be 0-d");
  const int64_t count = indices.shape().back();
  RequireSupport(count > 0, "this op with no coordinates, or a number that only a run can tell");
  Require(count <= inputs[0].rank(), "there are too many coordinates");
  for (int64_t i = 0; i < count; ++i) inputs.push_back(Selected(indices, indices.rank() - 1, i));
  return inputs;
}

const Translated kGatherNd("GatherND", [](Node& node) {
  const Value indices = node.Input(1);
  const int64_t batch_axes = node.Int("batch_dims", 0);
  Require(batch_axes >= 0 && batch_axes < indices.rank(), "batch_dims is out of range");
  Values inputs = {node.Input(0)};
  for (int axis = 0; axis < batch_axes; ++axis)
    inputs.push_back(Squeeze(PositionsAlong(indices, axis), {-1}));
  return Call("index", WithCoordinates(inputs, indices));
});

Attrs ScatterAttrs(Node& node) {
  static const std::map<std::string, std::string> kOurs = {{"none", "assign"},
                                                           {"add", "add"},
                                                           {"mul", "multiply"},
                                                           {"max", "maximum"},
                                                           {"min", "minimum"}};
  return {{"reduce", kOurs.at(node.Choice("reduction", {"none", "add", "mul", "max", "min"}))}};
}

const Translated kScatterElements("Scatter ScatterElements", [](Node& node) {
  return Call("put_along_axis", {node.Input(0), node.Input(2), node.Input(1)},
              ScatterAttrs(node).Set("axis", node.Int("axis", 0)).Set("broadcast", false));
});

const Translated kScatterNd("ScatterND", [](Node& node) {
  return Call("index_put", WithCoordinates({node.Input(0), node.Input(2)}, node.Input(1)),
              ScatterAttrs(node));
});

const Translated kNonZero("NonZero", [](Node& node) {
  return Transpose(Call("nonzero", {node.Input()}), {1, 0});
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
  const Value lengths = Along(node.Input(1), x, NormalizeAxis(node.Int("batch_axis", 1), x.rank()));
  const Value positions = PositionsAlong(x, time);
  const Value inside = positions < lengths;
  const Value sources = Where(inside, lengths - 1 - positions, positions);
  return Call("take_along_axis", {x, BroadcastTo(sources, SizesOf(x))}, {{"axis", time}});
});

// Each box as its least and its greatest corner.
Value Corners(Value boxes, bool from_centres) {
  const Values halves = Split(boxes, 2, 2);
  if (!from_centres)
    return Concat({Minimum(halves[0], halves[1]), Maximum(halves[0], halves[1])}, 2);
  const Value reach = halves[1] * 0.5;
  return Concat({halves[0] - reach, halves[0] + reach}, 2);
}

// The limit is for each class, so each class is an image to our op.
const Translated kNonMaxSuppression("NonMaxSuppression", [](Node& node) {
  const auto setting = [&](int input, const char* what, double otherwise) {
    const Tensor known = node.Optional(input) ? node.Fixed(node.Input(input), what) : Tensor();
    return known && known.size() > 0 ? known.At<double>(0) : otherwise;
  };
  constexpr double kAll = std::numeric_limits<int32_t>::max();
  const double most = setting(2, "number of boxes", 0);
  const Attrs attrs = {
      {"most", static_cast<int64_t>(most > 0 ? std::min(most, kAll) : 0)},
      {"overlap", setting(3, "limit of overlap", 0)},
      {"least_score", setting(4, "least score", -std::numeric_limits<double>::infinity())}};
  const Value scores = node.Input(1);
  Require(scores.rank() == 3 && node.Input(0).rank() == 3, "it takes boxes and scores of rank 3");
  const Value corners = Unsqueeze(Corners(node.Input(0), node.Bool("center_point_box")), {1});
  const Value boxes = Merged(BroadcastTo(corners, Chained(SizesOf(scores), {4})), 0, 2);
  const Value kept = Reshape(Call("suppress", {boxes, Unsqueeze(Merged(scores, 0, 2), {1})}, attrs),
                             SizesOf(scores));
  const Values places = Split(Call("nonzero", {kept >= 0}), 3, 1);
  return Concat({places[0], places[1], Call("index", {kept, places[0], places[1], places[2]})}, 1);
});

}  // namespace
}  // namespace oarlock::onnx::importing
