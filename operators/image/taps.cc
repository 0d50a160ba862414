#include "operators/image/taps.h"

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/image/taps_kernel.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {

Value Blend(Value x, int axis, Value indices, Value weights) {
  return Call("blend", {x, indices, weights}, {{"axis", axis}});
}

Value SpreadBlend(Value y, int axis, Value indices, Value weights, const Size& size) {
  return Call("spread_blend", {y, indices, weights, Vector(y.builder(), {size})}, {{"axis", axis}});
}

Value WindowMaxima(Value x, int axis, Value indices) {
  return Call("pick_along", {x, indices, x}, {{"axis", axis}});
}

bool HasTapTable(const OpDef& def) {
  return def.name == "blend" || def.name == "spread_blend" || def.name == "pick_along" ||
         def.name == "spread_along";
}

namespace {

int TapAxis(Value x, const Attrs& attrs) { return attrs.Axis("axis", x.rank()); }

// The type of y, from the first two inputs: x or y, and the indices.
ValueInfo WindowsType(Inputs in, const Attrs& attrs) {
  Check(in[0].dtype(), Accepts::kFloats);
  RequireType(in[1].dtype() == DType::kInt64 && in[2].dtype() == in[0].dtype(),
              "it takes int64 indices between two tensors of one type");
  Require(in[1].rank() == 2, "the indices must be a matrix");
  Shape shape = in[0].shape();
  shape[TapAxis(in[0], attrs)] = in[1].shape()[0];
  return {{in[0].dtype(), shape}};
}

// (x, indices, weights)
ValueInfo BlendType(Inputs in, const Attrs& attrs) {
  Require(Compatible(in[1].shape(), in[2].shape()), "there must be one weight for each index");
  return WindowsType(in, attrs);
}

// (y, indices, weights, [size])
ValueInfo SpreadBlendType(Inputs in, const Attrs& attrs) {
  Require(Compatible(BlendType(in, attrs).shape, in[0].shape()),
          "there must be one value for each window");
  const Shape size = ShapeFrom(in[3]);
  Require(size.rank() == 1, "it takes one size");
  Shape shape = in[0].shape();
  shape[TapAxis(in[0], attrs)] = size[0];
  return {{in[0].dtype(), shape}};
}

// `values` has the axes of the indices in place of `axis`, and `x` is what the indices point into.
Value WeightedTaps(Value values, Inputs in, Value x, int axis) {
  const Value is_tap = (in[1] >= 0) & (in[1] < SizeOf(x, axis).In(x.builder()));
  return Where(Along(is_tap, x, axis), values * Along(in[2], x, axis), 0);
}

Value BlendByGathering(Inputs in, const Attrs& attrs) {
  const int axis = TapAxis(in[0], attrs);
  return Sum(WeightedTaps(Take(in[0], axis, in[1]), in, in[0], axis), {axis + 1});
}

Value SpreadByScattering(Inputs in, const Attrs& attrs) {
  const int axis = TapAxis(in[0], attrs);
  const Value zeros = Full(in[0], SizesWith(in[0], axis, Size(in[3])), 0);
  return AddAlong(zeros, axis, in[1], WeightedTaps(Unsqueeze(in[0], {axis + 1}), in, zeros, axis));
}

// (x, indices, values)
template <bool kSpread>
ValueInfo AtMaximaType(Inputs in, const Attrs& attrs) {
  const ValueInfo y = WindowsType(in, attrs);
  Require(in[1].shape()[1] != 0 && in[0].shape()[TapAxis(in[0], attrs)] != 0,
          "a window cannot be empty");
  Require(Compatible(in[2].shape(), kSpread ? y.shape : in[0].shape()),
          "there must be one value for each ", kSpread ? "window" : "element");
  return {{y.dtype, kSpread ? in[0].shape() : y.shape}};
}

// Keeps `values`, which has the axes of the indices in place of `axis`, at the first maxima of x.
Value OnlyAtMaxima(Value values, Inputs in, int axis) {
  const Value taps = Take(in[0], axis, in[1]);
  return Where(Equal(PositionsAlong(taps, axis + 1), ArgMax(taps, axis + 1, kKeepDims)), values, 0);
}

template <bool kSpread>
Value AtMaxima(Inputs in, const Attrs& attrs) {
  const int axis = TapAxis(in[0], attrs);
  if (!kSpread) return Sum(OnlyAtMaxima(Take(in[2], axis, in[1]), in, axis), {axis + 1});
  return AddAlong(ZerosLike(in[0]), axis, in[1],
                  OnlyAtMaxima(Unsqueeze(in[2], {axis + 1}), in, axis));
}

Define WithTaps(Define define) {
  return define.Attr("axis", 0)
      .Traits(kDenseInputs | kBounded)
      .Kernel(Device::kCpu, cpu::MakeTapsKernel);
}

const Registered kBlend =
    WithTaps(Composite("blend", BlendByGathering))
        .Arity(3)
        .Infer(BlendType)
        .Gradient([](const Forward& op, Value dy) {
          const int axis = TapAxis(dy, op.attrs());
          return SpreadBlend(dy, axis, op.input(1), op.input(2), SizeOf(op.input(0), axis));
        });

const Registered kSpreadBlend =
    WithTaps(Composite("spread_blend", SpreadByScattering))
        .Arity(4)
        .SizeInput(3)
        .Infer(SpreadBlendType)
        .Gradient([](const Forward& op, Value dx) {
          return Blend(dx, TapAxis(dx, op.attrs()), op.input(1), op.input(2));
        });

template <bool kSpread>
Define MaximaAlong(const char* name, const char* other) {
  return WithTaps(Composite(name, AtMaxima<kSpread>))
      .Arity(3)
      .Infer(AtMaximaType<kSpread>)
      .Gradient([other](const Forward& op, Value dy, int input) {
        return input == 2 ? Call(other, {op.input(0), op.input(1), dy}, op.attrs()) : Value();
      });
}

const Registered kPickAlong = MaximaAlong<false>("pick_along", "spread_along");
const Registered kSpreadAlong = MaximaAlong<true>("spread_along", "pick_along");

}  // namespace
}  // namespace oarlock
