#include "operators/image/blend.h"

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/image/blend_kernel.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {

Value Blend(Value x, int axis, Value indices, Value weights) {
  return Call("blend", {x, indices, weights}, {{"axis", axis}});
}

Value SpreadBlend(Value y, int axis, Value indices, Value weights, const Size& size) {
  return Call("spread_blend", {y, indices, weights, Vector(y.builder(), {size})}, {{"axis", axis}});
}

namespace {

int BlendAxis(Value x, const Attrs& attrs) { return attrs.Axis("axis", x.rank()); }

// (x, indices, weights)
ValueInfo BlendType(Inputs in, const Attrs& attrs) {
  Check(in[0].dtype(), Accepts::kFloats);
  RequireType(in[1].dtype() == DType::kInt64 && in[2].dtype() == in[0].dtype(),
              "it takes int64 indices, and weights of the input's type");
  Require(in[1].rank() == 2 && Compatible(in[1].shape(), in[2].shape()),
          "the indices and the weights must be matrices of one shape");
  Shape shape = in[0].shape();
  shape[BlendAxis(in[0], attrs)] = in[1].shape()[0];
  return {{in[0].dtype(), shape}};
}

// (y, indices, weights, [size])
ValueInfo SpreadBlendType(Inputs in, const Attrs& attrs) {
  Require(Compatible(BlendType(in, attrs).shape, in[0].shape()),
          "there must be one value for each window");
  const Shape size = ShapeFrom(in[3]);
  Require(size.rank() == 1, "it takes one size");
  Shape shape = in[0].shape();
  shape[BlendAxis(in[0], attrs)] = size[0];
  return {{in[0].dtype(), shape}};
}

// `values` has the axes of the indices in place of `axis`, and `x` is what the indices point into.
Value WeightedTaps(Value values, Inputs in, Value x, int axis) {
  const Value is_tap = (in[1] >= 0) & (in[1] < SizeOf(x, axis).In(x.builder()));
  return Where(Along(is_tap, x, axis), values * Along(in[2], x, axis), 0);
}

Value BlendByGathering(Inputs in, const Attrs& attrs) {
  const int axis = BlendAxis(in[0], attrs);
  return Sum(WeightedTaps(Take(in[0], axis, in[1]), in, in[0], axis), {axis + 1});
}

Value SpreadByScattering(Inputs in, const Attrs& attrs) {
  const int axis = BlendAxis(in[0], attrs);
  const Value zeros = Full(in[0], SizesWith(in[0], axis, Size(in[3])), 0);
  return AddAlong(zeros, axis, in[1], WeightedTaps(Unsqueeze(in[0], {axis + 1}), in, zeros, axis));
}

Define Blending(Define define) {
  return define.Attr("axis", 0)
      .Traits(kDenseInputs | kBounded)
      .Kernel(Device::kCpu, cpu::MakeBlendKernel);
}

const Registered kBlend =
    Blending(Composite("blend", BlendByGathering))
        .Arity(3)
        .Infer(BlendType)
        .Gradient([](const Forward& op, Value dy) {
          const int axis = BlendAxis(dy, op.attrs());
          return SpreadBlend(dy, axis, op.input(1), op.input(2), SizeOf(op.input(0), axis));
        });

const Registered kSpreadBlend =
    Blending(Composite("spread_blend", SpreadByScattering))
        .Arity(4)
        .SizeInput(3)
        .Infer(SpreadBlendType)
        .Gradient([](const Forward& op, Value dx) {
          return Blend(dx, BlendAxis(dx, op.attrs()), op.input(1), op.input(2));
        });

}  // namespace
}  // namespace oarlock
