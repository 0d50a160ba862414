// ReLU and softmax. The other activations are in piecewise.cc and smooth.cc.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/nn/softmax.h"
#include "operators/ops.h"

namespace oarlock {

Value ShiftByMaximum(Value x, int axis) {
  Check(x.dtype(), Accepts::kFloats);
  return x - Call("reduce_max", {StopGradient(x)}, {{"begin", axis}, {"end", axis + 1}});
}

namespace {

Value Rectify(Value x, const Attrs&) { return Maximum(x, 0); }

const Registered kRelu =
    Composite("relu", Rectify)
        .Gradient([](const Forward& op, Value dy) { return Where(op.output() > 0, dy, 0); })
        .Traits(kBounded);

// A 0-d value counts as a row of one element.
template <Value (*kOverAxis)(Value, int)>
Value OverAxis(Value x, const Attrs& attrs) {
  if (x.rank() > 0) return kOverAxis(x, attrs.Axis("axis", x.rank()));
  return Reshape(kOverAxis(Reshape(x, {1}), attrs.Axis("axis", 1)), {});
}

Value Normalized(Value x, int axis) {
  const Value e = Exp(ShiftByMaximum(x, axis));
  return e / Sum(e, {axis}, kKeepDims);
}

// From the output alone, so that the input need not be kept.
Value SoftmaxGradient(const Forward& op, Value dy) {
  const Value y = op.output();
  return y * (dy - Sum(dy * y, {op.attrs().Int("axis")}, kKeepDims));
}

const Registered kSoftmax = Composite("softmax", OverAxis<Normalized>)
                                .Attr("axis", -1)
                                .Gradient(SoftmaxGradient)
                                .Traits(kBounded | kFlushes);

Value LogNormalized(Value x, int axis) {
  const Value shifted = ShiftByMaximum(x, axis);
  return shifted - Log(Sum(Exp(shifted), {axis}, kKeepDims));
}

Value LogSoftmaxGradient(const Forward& op, Value dy) {
  return dy - Exp(op.output()) * Sum(dy, {op.attrs().Int("axis")}, kKeepDims);
}

const Registered kLogSoftmax = Composite("log_softmax", OverAxis<LogNormalized>)
                                   .Attr("axis", -1)
                                   .Gradient(LogSoftmaxGradient)
                                   .Traits(kBounded | kFlushes);

}  // namespace
}  // namespace oarlock
