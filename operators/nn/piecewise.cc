// Piecewise activations. NaN passes through, and a point where two pieces meet belongs to the same
// piece as in Paddle.
#include "operators/nn/activation.h"
#include "operators/nn/along_axis.h"

namespace oarlock {
namespace {

Value HardTanh(Value x, const Attrs& attrs) {
  const double low = attrs.Float("min");
  const double high = attrs.Float("max");
  Require(low <= high, "min, ", low, ", is above max, ", high);
  return Minimum(Maximum(x, low), high);
}

// Unlike clip, hardtanh passes no gradient at a bound, so its gradient needs only the output.
Value HardTanhGradient(const Forward& op, Value dy) {
  const Value y = op.output();
  return Where((y > op.attrs().Float("min")) & (y < op.attrs().Float("max")), dy, 0);
}

const Registered kHardTanh =
    Activation<HardTanh>("hardtanh").Attr("min", -1.0).Attr("max", 1.0).Gradient(HardTanhGradient);

Value Saturate(Value x, double high) { return Call("hardtanh", {x}, {{"min", 0}, {"max", high}}); }

Value Relu6(Value x, const Attrs&) { return Saturate(x, 6); }

const Registered kRelu6 = Activation<Relu6>("relu6");

Value HardSigmoid(Value x, const Attrs& attrs) {
  return Saturate(x * attrs.Float("slope") + attrs.Float("offset"), 1);
}

const Registered kHardSigmoid =
    Activation<HardSigmoid>("hardsigmoid").Attr("slope", 1.0 / 6).Attr("offset", 0.5);

Value HardSwish(Value x, const Attrs&) { return x * (Saturate(x + 3, 6) * (1.0 / 6)); }

const Registered kHardSwish = Activation<HardSwish>("hardswish");

Value LeakyRelu(Value x, const Attrs& attrs) { return Where(x < 0, x * attrs.Float("slope"), x); }

const Registered kLeakyRelu = Activation<LeakyRelu>("leaky_relu").Attr("slope", 0.01);

// The slopes are a vector along `axis`, one number, or anything else that broadcasts to x.
Value ParametricRelu(Value x, Value slopes, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  if (slopes.shape() == Shape{1}) {
    slopes = Reshape(slopes, {});
  } else if (slopes.rank() == 1) {
    slopes = AlongAxis(slopes, x, attrs.Axis("axis", x.rank()), "slope");
  }
  Require(Compatible(Broadcast(slopes.shape(), x.shape()), x.shape()),
          "the slopes must broadcast to the input");
  return Where(x > 0, x, x * slopes);
}

const Registered kPrelu = Composite("prelu", ParametricRelu).Attr("axis", 1).Traits(kBounded);

Value ThresholdedRelu(Value x, const Attrs& attrs) {
  return Where(x <= attrs.Float("threshold"), attrs.Float("value"), x);
}

const Registered kThresholdedRelu =
    Activation<ThresholdedRelu>("thresholded_relu").Attr("threshold", 1.0).Attr("value", 0.0);

Value HardShrink(Value x, const Attrs& attrs) {
  return Where(Abs(x) < attrs.Float("threshold"), 0, x);
}

const Registered kHardShrink = Activation<HardShrink>("hardshrink").Attr("threshold", 0.5);

Value SoftShrink(Value x, const Attrs& attrs) {
  const double threshold = attrs.Float("threshold");
  Require(threshold >= 0, "the threshold cannot be ", threshold);
  return Where(Abs(x) <= threshold, 0, Where(x > 0, x - threshold, x + threshold));
}

const Registered kSoftShrink = Activation<SoftShrink>("softshrink").Attr("threshold", 0.5);

}  // namespace
}  // namespace oarlock
