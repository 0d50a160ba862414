// Layer normalisation, over the axes from `axis` on.
#include <numeric>

#include "framework/registry.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

Value RowMean(Value x, const Attrs& attrs) {
  const int first = attrs.Axis("axis", x.rank());
  Ints axes(x.rank() - first);
  std::iota(axes.begin(), axes.end(), first);
  return Mean(x, axes, kKeepDims);
}

struct Moments {
  Value centred;
  Value inverse_deviation;
};

// Centred before squaring, so that a large mean costs no precision.
Moments MomentsOf(Value x, const Attrs& attrs) {
  const Value centred = x - RowMean(x, attrs);
  return {centred, 1 / Sqrt(RowMean(centred * centred, attrs) + attrs.Float("epsilon"))};
}

// `row`, if it is given, is the shape that those axes must turn out to have.
Value Standardize(Value x, const Attrs& attrs) {
  const Shape row = attrs.Get<Ints>("row");
  Require(row.empty() || Compatible(x.shape().Sub(attrs.Axis("axis", x.rank()), x.rank()), row),
          "it does not end in the shape ", row);
  const Moments moments = MomentsOf(x, attrs);
  return moments.centred * moments.inverse_deviation;
}

// Needs only the output and one number for each row.
Value StandardizeGradient(const Forward& op, Value dy) {
  const Attrs& attrs = op.attrs();
  const Value y = op.output();
  const Value centred = dy - RowMean(dy, attrs);
  return (centred - y * RowMean(dy * y, attrs)) * MomentsOf(op.input(), attrs).inverse_deviation;
}

const Registered kStandardize = Composite("standardize", Standardize)
                                    .Attr("axis", -1)
                                    .Attr("epsilon", 1e-5)
                                    .Attr("row", Ints{})
                                    .Gradient(StandardizeGradient);

// (x, scale, bias)
Value ScaledStandard(Inputs in, const Attrs& attrs) {
  const Shape row = in[0].shape().Sub(attrs.Axis("axis", in[0].rank()), in[0].rank());
  Require(Compatible(in[1].shape(), row) && Compatible(in[2].shape(), row),
          "the scale and the bias must have the shape ", row);
  return Call("standardize", {in[0]}, attrs) * in[1] + in[2];
}

const Registered kLayerNorm =
    Composite("layer_norm", ScaledStandard).Arity(3).Attr("axis", -1).Attr("epsilon", 1e-5);

}  // namespace
}  // namespace oarlock
