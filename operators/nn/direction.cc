// Normalization and cosine similarity of the vectors along an axis. For a zero vector, both the
// result and the gradient are finite.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

Value Norm(Value x, double p, int64_t axis) {
  return Call("vector_norm", {x}, {{"p", p}, {"axes", Ints{axis}}, {"keepdim", true}});
}

Value Normalize(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const double p = attrs.Float("p");
  Require(p > 0, "p must be above 0, not ", p);
  return x / Maximum(Norm(x, p, attrs.Int("axis")), attrs.Float("epsilon"));
}

const Registered kNormalize =
    Composite("normalize", Normalize).Attr("p", 2.0).Attr("axis", 1).Attr("epsilon", 1e-12);

Value CosineSimilarity(Value a, Value b, const Attrs& attrs) {
  CommonType(Values{a, b}, Accepts::kFloats);
  const Values pair = {Call("broadcast_with", {a, ShapeOf(b)}),
                       Call("broadcast_with", {b, ShapeOf(a)})};
  const int axis = attrs.Axis("axis", pair[0].rank());
  // Long vectors become unit vectors first, so that their products cannot overflow.
  Values shortened;
  Values lengths;
  Value least = Term(attrs.Float("epsilon")).Like(a);
  for (const Value x : pair) {
    const Value length = Norm(x, 2, axis);
    const Value unit = Maximum(StopGradient(length), 1);
    shortened.push_back(x / unit);
    lengths.push_back(length / unit);
    least = least / unit;
  }
  const Value product = Sum(shortened[0] * shortened[1], {axis}, kKeepDims);
  return Squeeze(product / Maximum(lengths[0] * lengths[1], least), {axis});
}

const Registered kCosineSimilarity =
    Composite("cosine_similarity", CosineSimilarity).Attr("axis", 1).Attr("epsilon", 1e-8);

}  // namespace
}  // namespace oarlock
