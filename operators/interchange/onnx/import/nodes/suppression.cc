// Non-maximum suppression.
#include <limits>

#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// Returns each box as its least and its greatest corner.
Value Corners(Value boxes, bool from_centres) {
  const Values halves = Split(boxes, 2, 2);
  if (!from_centres)
    return Concat({Minimum(halves[0], halves[1]), Maximum(halves[0], halves[1])}, 2);
  const Value reach = halves[1] * 0.5;
  return Concat({halves[0] - reach, halves[0] + reach}, 2);
}

// An input of one element as a 0-d value. An empty one is left out too.
Value Threshold(Node& node, int input) {
  const Value given = node.Optional(input);
  return given && given.shape().Count() != 0 ? node.Folded(Reshape(given, {})) : Value();
}

// The limit is for each class, so each class is an image to our op.
const Translated kNonMaxSuppression("NonMaxSuppression", [](Node& node) {
  constexpr double kOut = -std::numeric_limits<double>::infinity();
  Value scores = node.Input(1);
  Require(scores.rank() == 3 && node.Input(0).rank() == 3, "it takes boxes and scores of rank 3");
  const Value least = Threshold(node, 4);
  scores = least ? Where(scores > least, scores, kOut)
                 : Maximum(scores, std::numeric_limits<float>::lowest());
  const Value corners = Unsqueeze(Corners(node.Input(0), node.Bool("center_point_box")), {1});
  Values inputs = {MergeAxes(BroadcastTo(corners, ConcatSizes(SizesOf(scores), {4})), 0, 2),
                   Unsqueeze(MergeAxes(scores, 0, 2), {1})};
  if (const Value overlap = Threshold(node, 3)) inputs.push_back(overlap);
  const Value limit = Threshold(node, 2);
  const Size most = limit ? Size(Maximum(limit, 0)) : 0;
  const Attrs attrs = {{"most", most.is_known() ? most.number() : -1},
                       {"overlap", 0.0},
                       {"least_score", kOut},
                       {"needs_area", true}};
  Value kept = Reshape(Call("suppress", inputs, attrs), SizesOf(scores));
  if (!most.is_known()) kept = Slice(kept, 2, 0, most);
  const Values positions = Split(Call("nonzero", {kept >= 0}), 3, 1);
  return Concat(
      {positions[0], positions[1], Call("index", {kept, positions[0], positions[1], positions[2]})},
      1);
});

}  // namespace
}  // namespace oarlock::onnx::importing
