// Resizes an image to a given size, one axis at a time, by interpolation or adaptive pooling. The
// second input holds the new size of each spatial axis.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/image/channels.h"
#include "operators/image/cubic.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

using ResizeAxis = Value (*)(Value x, int axis, const Size& length, const Attrs&);

template <ResizeAxis kResize>
Value EachAxis(Value image, Value sizes, const Attrs& attrs) {
  Check(image.dtype(), Accepts::kFloats);
  const Shape wanted = ShapeFrom(sizes);
  Require(image.rank() >= 3 && wanted.rank() == image.rank() - 2,
          "it takes a size for each axis but the batch and the channels");
  Value x = FromUserOrder(image, attrs);
  for (int axis = wanted.rank(); axis > 0; --axis) {
    Require(wanted[axis - 1] != 0 && x.shape()[axis] != 0, "a spatial size cannot be 0");
    x = kResize(x, axis, Size(Slice(sizes, 0, axis - 1, axis)), attrs);
  }
  return ToUserOrder(x, attrs);
}

// The number of input pixels per output pixel. If a scale was given, the ratio comes from it rather
// than from the rounded output size.
Value Ratio(Value x, int axis, const Size& length, DType dtype, const Attrs& attrs) {
  const auto& scales = attrs.Get<Tensor>("scales");
  const Value from = Cast(SizeOf(x, axis).In(x.builder()), dtype);
  const Value to = Cast(length.In(x.builder()), dtype);
  Require(scales.size() == 0 || scales.size() == x.rank() - 2, "it takes a scale for each axis");
  const Value ratio = attrs.Bool("align_corners") ? (from - 1) / (to - 1)
                      : scales.size() > 0         ? Term(1 / scales.At<double>(axis - 1)).Like(to)
                                                  : from / to;
  return Where(to > 1, ratio, 0);
}

Value Interpolate(Value x, int axis, const Size& length, const Attrs& attrs) {
  const std::string& mode = attrs.String("mode");
  const bool corners = attrs.Bool("align_corners");
  const DType dtype = mode == "nearest" ? DType::kFloat32 : x.dtype();
  const Value ratio = Ratio(x, axis, length, dtype, attrs);
  const Value positions = Iota(x, length, dtype);
  if (mode == "nearest")
    return Take(x, axis, Cast(positions * ratio + (corners ? 0.5 : 0), DType::kInt64));

  Require(mode == "linear" || mode == "cubic", "there is no mode '", mode, "'");
  const bool centres = !corners && attrs.Bool("half_pixel");
  Value source = centres ? (positions + 0.5) * ratio - 0.5 : positions * ratio;
  if (mode == "linear") source = Maximum(source, 0);
  const Value left = Where(source < 0, -1, Cast(source, DType::kInt64));
  const Value t = Along(source - Cast(left, dtype), x, axis);
  const auto pixel = [&](int offset) { return Take(x, axis, left + offset); };
  if (mode == "linear") return pixel(0) * (1 - t) + pixel(1) * t;
  Value sum = pixel(-1) * FarWeight(1 + t);
  sum = sum + pixel(0) * NearWeight(t);
  sum = sum + pixel(1) * NearWeight(1 - t);
  return sum + pixel(2) * FarWeight(2 - t);
}

const Registered kInterpolate = Composite("interpolate", EachAxis<Interpolate>)
                                    .Attr("mode", "nearest")
                                    .Attr("align_corners", false)
                                    .Attr("half_pixel", true)
                                    .Attr("scales", Tensor::Of<double>({0}, {}))
                                    .Attr("channels_last", false);

// Window i runs from floor(i * from / to) to ceil((i + 1) * from / to).
template <bool kMaximum>
Value PoolAdaptively(Value x, int axis, const Size& length, const Attrs&) {
  const auto reduce = [](Value windows, int along) {
    return kMaximum ? Max(windows, {along}) : Mean(windows, {along});
  };
  const Size size = SizeOf(x, axis);
  if (length.is_known() &&
      (length.number() == 1 || (size.is_known() && size.number() % length.number() == 0))) {
    Sizes shape = SizesOf(x);
    shape[axis] = size.Over(length.number());
    shape.insert(shape.begin() + axis, length);
    return reduce(Reshape(x, shape), axis + 1);
  }
  const Value from = size.In(x.builder());
  const Value to = length.In(x.builder());
  const Value index = Unsqueeze(Iota(x, length), {1});
  const Value begin = FloorDivide(index * from, to);
  const Value end = FloorDivide((index + 1) * from + (to - 1), to);
  const Value taps = begin + Iota(x, Size(FloorDivide(from, to) + 2));
  const Value padding = Term(kMaximum ? -std::numeric_limits<double>::infinity() : 0).Like(x);
  const Value windows = Where(Along(taps < end, x, axis), Take(x, axis, taps), padding);
  if (kMaximum) return reduce(windows, axis + 1);
  return Sum(windows, {axis + 1}) / Along(Cast(Squeeze(end - begin, {1}), x.dtype()), x, axis);
}

const Registered kAdaptiveAvgPool = Composite("adaptive_avg_pool", EachAxis<PoolAdaptively<false>>)
                                        .Attr("channels_last", false)
                                        .Traits(kBounded);
const Registered kAdaptiveMaxPool =
    Composite("adaptive_max_pool", EachAxis<PoolAdaptively<true>>).Attr("channels_last", false);

}  // namespace
}  // namespace oarlock
