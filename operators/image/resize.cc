// Resizes an image to a given size, one axis at a time, by interpolation or adaptive pooling. The
// second input holds the new size of each spatial axis.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/image/blend.h"
#include "operators/image/channels.h"
#include "operators/image/cubic.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

int FirstSpatialAxis(const Attrs& attrs) { return attrs.Bool("channels_last") ? 1 : 2; }

// Checks the inputs, and returns the new sizes as far as they are known.
Shape WantedSizes(Value image, Value sizes, const Attrs& attrs) {
  Check(image.dtype(), Accepts::kFloats);
  Shape wanted = ShapeFrom(sizes);
  Require(image.rank() >= 3 && wanted.rank() == image.rank() - 2,
          "it takes a size for each axis but the batch and the channels");
  for (int i = 0; i < wanted.rank(); ++i) {
    Require(wanted[i] != 0 && image.shape()[FirstSpatialAxis(attrs) + i] != 0,
            "a spatial size cannot be 0");
  }
  return wanted;
}

using ResizeAxis = Value (*)(Value x, int axis, const Size& length, const Attrs&);

template <ResizeAxis kResize>
Value EachAxis(Value image, Value sizes, const Attrs& attrs) {
  const Shape wanted = WantedSizes(image, sizes, attrs);
  Value x = FromUserOrder(image, attrs);
  for (int axis = wanted.rank(); axis > 0; --axis)
    x = kResize(x, axis, Size(Slice(sizes, 0, axis - 1, axis)), attrs);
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
  // Blends a run of pixels from `first` on. Beyond the image, the pixel at its edge repeats.
  const auto blend = [&](Value first, const Values& weights) {
    const Value indices = Unsqueeze(first, {1}) + Iota(x, std::ssize(weights));
    return Blend(x, axis, Clip(indices, 0, SizeOf(x, axis).Minus(1).In(x.builder())),
                 Stack(weights, 1));
  };
  if (mode == "nearest") {
    return blend(Cast(positions * ratio + (corners ? 0.5 : 0), DType::kInt64),
                 {Full(x, {length}, 1)});
  }

  Require(mode == "linear" || mode == "cubic", "there is no mode '", mode, "'");
  const bool centres = !corners && attrs.Bool("half_pixel");
  Value source = centres ? (positions + 0.5) * ratio - 0.5 : positions * ratio;
  if (mode == "linear") source = Maximum(source, 0);
  const Value left = Where(source < 0, -1, Cast(source, DType::kInt64));
  const Value t = source - Cast(left, dtype);
  if (mode == "linear") return blend(left, {1 - t, t});
  return blend(left - 1, {FarWeight(1 + t), NearWeight(t), NearWeight(1 - t), FarWeight(2 - t)});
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
  const Size size = SizeOf(x, axis);
  if (length.is_known() &&
      (length.number() == 1 || (size.is_known() && size.number() % length.number() == 0))) {
    Sizes shape = SizesOf(x);
    shape[axis] = size.Over(length.number());
    shape.insert(shape.begin() + axis, length);
    return kMaximum ? Max(Reshape(x, shape), {axis + 1}) : Mean(Reshape(x, shape), {axis + 1});
  }
  const Value from = size.In(x.builder());
  const Value to = length.In(x.builder());
  const Value index = Unsqueeze(Iota(x, length), {1});
  const Value begin = FloorDivide(index * from, to);
  const Value end = FloorDivide((index + 1) * from + (to - 1), to);
  const Value taps = begin + Iota(x, Size(FloorDivide(from, to) + 2));
  if (kMaximum) {
    const Value padding = Term(-std::numeric_limits<double>::infinity()).Like(x);
    return Max(Where(Along(taps < end, x, axis), Take(x, axis, taps), padding), {axis + 1});
  }
  const Value sums = Blend(x, axis, Where(taps < end, taps, -1), Full(x, SizesOf(taps), 1));
  return sums / Along(Cast(Squeeze(end - begin, {1}), x.dtype()), x, axis);
}

template <bool kMaximum>
Value AdaptivePool(Value image, Value sizes, const Attrs& attrs) {
  const Shape wanted = WantedSizes(image, sizes, attrs);
  const int first = FirstSpatialAxis(attrs);
  Ints axes;
  Ints kernel;
  for (int i = 0; i < wanted.rank(); ++i) {
    const int64_t size = image.shape()[first + i];
    if (wanted[i] == 1) axes.push_back(first + i);
    if (size > 0 && wanted[i] > 0 && size % wanted[i] == 0) kernel.push_back(size / wanted[i]);
  }
  // A reduction suits either order of the axes, so a global pooling transposes nothing.
  if (std::ssize(axes) == wanted.rank())
    return kMaximum ? Max(image, axes, kKeepDims) : Mean(image, axes, kKeepDims);
  if (!kMaximum || std::ssize(kernel) != wanted.rank() || image.rank() > kVolumeRank)
    return EachAxis<PoolAdaptively<kMaximum>>(image, sizes, attrs);
  if (kernel.size() == 1) kernel.push_back(1);
  return Call("max_pool", {image},
              {{"kernel", kernel},
               {"strides", kernel},
               {"dilations", Ints(kernel.size(), 1)},
               {"padding", Ints(2 * kernel.size(), 0)},
               {"channels_last", attrs.Bool("channels_last")}});
}

const Registered kAdaptiveAvgPool = Composite("adaptive_avg_pool", AdaptivePool<false>)
                                        .Attr("channels_last", false)
                                        .Traits(kBounded);
const Registered kAdaptiveMaxPool =
    Composite("adaptive_max_pool", AdaptivePool<true>).Attr("channels_last", false);

}  // namespace
}  // namespace oarlock
