// Non-maximum suppression.
#include <limits>

#include "operators/interchange/onnx/export/rules.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx {
namespace {

// The score of a box that has been dropped.
constexpr double kDropped = -std::numeric_limits<double>::infinity();

// A negative `most` sets no limit.
Value AtMost(Value count, int64_t most) { return most < 0 ? count : Minimum(count, most); }

// ONNX would mend a box whose corners are swapped. Here it has no area.
Value Corners(Value boxes, const Attrs& attrs) {
  const Value least = Slice(boxes, 2, 0, 2);
  const Value greatest = Slice(boxes, 2, 2, 4);
  const int extra = attrs.Bool("in_pixels") ? 1 : 0;
  return Concat({least, Where(greatest < least, least, greatest + extra)}, 2);
}

// Each class's scores, with kDropped for the boxes that are no candidates.
Value CandidateScores(Value scores, const Attrs& attrs) {
  const Value counts = NotEqual(PositionsAlong(scores, 1), attrs.Int("background"));
  scores = Where(counts & (scores > attrs.Float("least_score")), scores, kDropped);
  if (attrs.Int("candidates") < 0) return scores;
  const Value limit = AtMost(SizeOf(scores, 2).In(scores.builder()), attrs.Int("candidates"));
  const Values best = CallMany("topk", {scores, limit});
  return WriterOf(scores).Write({TensorType(scores.info())}, "ScatterElements",
                                {Full(scores, SizesOf(scores), kDropped), best[1], best[0]},
                                {{"axis", 2}});
}

Value Suppressed(const Site& op) {
  const Attrs& attrs = op.attrs;
  const double overlap = attrs.Float("overlap");
  if (op.in[0].dtype() != DType::kFloat32 || overlap < 0 || overlap > 1 ||
      (attrs.Float("decay") < 1 && (overlap > 0.5 || op.in.size() == 3))) {
    throw Inexpressible{"ONNX suppresses float32 boxes, by one fixed overlap from 0 to 1"};
  }
  Writer& writer = op.writer;
  const Value scores = CandidateScores(op.in[1], attrs);
  const Value boxes = SizeOf(scores, 2).In(writer);
  const Size total = Product(SizesOf(scores, 1, 3));
  const auto one = [](Value x) { return Reshape(x, {1}); };
  // A row of image, class and box number for each box that its class keeps.
  const Value chosen =
      writer.Write({{DType::kInt64, {kUnknownSize, 3}}}, "NonMaxSuppression",
                   {Corners(op.in[0], attrs), scores, one(AtMost(boxes, attrs.Int("most"))),
                    one(op.in.size() == 3 ? op.in[2] : Term(overlap).Like(scores)),
                    one(Term(kDropped).Like(scores))});

  const Value kept = writer.Write({{scores.dtype(), {kUnknownSize}}}, "GatherND", {scores, chosen});
  const Value left = writer.Write({TensorType(scores.info())}, "ScatterND",
                                  {Full(scores, SizesOf(scores), kDropped), chosen, kept});
  const Value count =
      AtMost(Minimum(SizeOf(chosen, 0).In(writer), total.In(writer)), attrs.Int("most"));
  const Values best = CallMany("topk", {Reshape(left, {SizeOf(scores, 0), total}), count});
  const Value is_kept = best[0] > kDropped;
  const Value labels = Where(is_kept, FloorDivide(best[1], boxes), total.In(writer));
  const Value order = Call("argsort", {labels, one(count)});
  const Value numbers = Call("take_along_axis", {Where(is_kept, best[1], -1), order},
                             {{"axis", 1}, {"broadcast", false}});
  const Value filling = Full(numbers, {SizeOf(scores, 0), total.Minus(Size(count))}, -1);
  return op.Write("Concat", {numbers, filling}, {{"axis", 1}});
}

}  // namespace

Rules DetectionRules() { return {{"suppress", Suppressed}}; }

}  // namespace oarlock::onnx
