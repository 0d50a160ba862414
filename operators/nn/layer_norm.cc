// Layer and RMS normalisation, over the axes from `axis` on.
#include <algorithm>
#include <numeric>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/math/moments.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

Value RowMean(Value x, const Attrs& attrs) {
  const int first = attrs.Axis("axis", x.rank());
  Ints axes(x.rank() - first);
  std::iota(axes.begin(), axes.end(), first);
  return Mean(x, axes, kKeepDims);
}

Moments RowMoments(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  std::vector<bool> reduced(x.rank());
  std::fill(reduced.begin() + attrs.Axis("axis", x.rank()), reduced.end(), true);
  return MomentsOf(x, SetsAlong(x, reduced));
}

// The attribute "row", if it is given, is the shape that the normalised axes must have.
Value Standardize(Value x, const Attrs& attrs) {
  const Shape row = attrs.Get<Ints>("row");
  Require(row.empty() || Compatible(x.shape().Sub(attrs.Axis("axis", x.rank()), x.rank()), row),
          "it does not end in the shape ", row);
  const Moments moments = RowMoments(x, attrs);
  return moments.centred * moments.InverseDeviation(attrs.Float("epsilon"));
}

// Needs only the output and one number for each row.
Value StandardizeGradient(const Forward& op, Value dy) {
  const Attrs& attrs = op.attrs();
  const Value y = op.output();
  const Value centred = dy - RowMean(dy, attrs);
  const Moments moments = RowMoments(op.input(), attrs);
  return (centred - y * RowMean(dy * y, attrs)) *
         (moments.InverseDeviation(attrs.Float("epsilon")) * moments.scale);
}

const Registered kStandardize = Composite("standardize", Standardize)
                                    .Attr("axis", -1)
                                    .Attr("epsilon", 1e-5)
                                    .Attr("row", Ints{})
                                    .Gradient(StandardizeGradient)
                                    .Traits(kBounded);

// (x, scale, bias)
Value ScaledStandard(Inputs in, const Attrs& attrs) {
  const Shape row = in[0].shape().Sub(attrs.Axis("axis", in[0].rank()), in[0].rank());
  Require(Compatible(in[1].shape(), row) && Compatible(in[2].shape(), row),
          "the scale and the bias must have the shape ", row);
  return Call("standardize", {in[0]}, attrs) * in[1] + in[2];
}

const Registered kLayerNorm = Composite("layer_norm", ScaledStandard)
                                  .Arity(3)
                                  .Attr("axis", -1)
                                  .Attr("epsilon", 1e-5)
                                  .Traits(kBounded);

// (x), and perhaps a scale.
Value RmsNormalize(Inputs in, const Attrs& attrs) {
  const Value x = in[0];
  CommonType(in, Accepts::kFloats);
  const Value y = x * (1 / Sqrt(RowMean(Square(x), attrs) + attrs.Float("epsilon")));
  if (in.size() == 1) return y;
  const Shape row = x.shape().Sub(attrs.Axis("axis", x.rank()), x.rank());
  Require(Compatible(in[1].shape(), row), "the scale must have the shape ", row);
  return y * in[1];
}

const Registered kRmsNorm =
    Composite("rms_norm", RmsNormalize).Arity(1, 2).Attr("axis", -1).Attr("epsilon", 1e-5);

}  // namespace
}  // namespace oarlock
