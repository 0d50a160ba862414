// The directions of vectors along an axis. A zero vector has a finite value and gradient.
#include <cmath>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// The root is infinitely steep at 0, so it is not taken there.
Value Norm(Value x, double p, int64_t axis) {
  if (std::isinf(p)) return Max(Abs(x), {axis}, kKeepDims);
  const Value total = Sum(Pow(p == 2 ? x : Abs(x), p), {axis}, kKeepDims);
  const Value zero = Equal(total, 0);
  return Where(zero, 0, Pow(Where(zero, 1, total), 1 / p));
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
  const Value products = a * b;
  const int axis = attrs.Axis("axis", products.rank());
  const auto norm = [&](Value x) { return Norm(Call("expand_as", {x, products}), 2, axis); };
  const Value lengths = Squeeze(norm(a) * norm(b), {axis});
  return Sum(products, {axis}) / Maximum(lengths, attrs.Float("epsilon"));
}

const Registered kCosineSimilarity =
    Composite("cosine_similarity", CosineSimilarity).Attr("axis", 1).Attr("epsilon", 1e-8);

}  // namespace
}  // namespace oarlock
