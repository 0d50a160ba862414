// Dropout. Its second input is a random key; without one it is in test mode.
#include "framework/program.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// `axes` are those along which the mask varies: all, if none is given. With `upscale`, training
// divides by the share that is kept; without, testing multiplies by it.
Value Drop(Inputs in, const Attrs& attrs) {
  const Value x = in[0];
  const double p = attrs.Float("p");
  const bool upscale = attrs.Bool("upscale");
  Check(x.dtype(), Accepts::kFloats);
  Require(p >= 0 && p <= 1, "p must be between 0 and 1, not ", p);
  if (in.size() == 1 || p == 0) return upscale ? x : x * (1 - p);

  const auto varies = attrs.Axes("axes", x.rank());
  Sizes shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(varies[axis] || attrs.Get<Ints>("axes").empty() ? SizeOf(x, axis) : 1);
  }
  const Value kept = Call("random_unit", {in[1], Vector(x.builder(), shape)}) >= p;
  return Where(kept, upscale && p < 1 ? x * (1 / (1 - p)) : x, 0);
}

// Dropout is linear, and the same key gives the same mask, so its gradient is the same dropout of
// dy.
Value DropGradient(const Forward& op, Value dy) {
  Values inputs = op.inputs();
  inputs[0] = dy;
  return Call("dropout", inputs, op.attrs());
}

const Registered kDropout = Composite("dropout", Drop)
                                .Arity(1, 2)
                                .Attr("p", 0.5)
                                .Attr("upscale", true)
                                .Attr("axes", Ints{})
                                .Traits(kRandom | kBounded)
                                .Gradient(DropGradient)
                                .ForTest([](Op& op) { op.inputs.resize(1); });

}  // namespace
}  // namespace oarlock
