// Resizes an image to a given size, one axis at a time, by interpolation or adaptive pooling. The
// second input holds the new size of each spatial axis. The axes stay in the user's order, and the
// compiler moves the channels last if the ops around have them there.
#include <numeric>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/image/cubic.h"
#include "operators/image/taps.h"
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

// An outer axis has longer rows, which are faster, so it should take its turn while the image is
// large: first if the image shrinks.
Value EachAxis(ResizeAxis resize, bool outer_first, Value x, Value sizes, const Attrs& attrs) {
  const int axes = x.rank() - 2;
  for (int turn = 0; turn < axes; ++turn) {
    const int i = outer_first ? turn : axes - 1 - turn;
    x = resize(x, FirstSpatialAxis(attrs) + i, Size(Slice(sizes, 0, i, i + 1)), attrs);
  }
  return x;
}

// The number of input pixels per output pixel. If a scale was given, the ratio comes from it rather
// than from the rounded output size.
Value Ratio(Value x, int axis, const Size& length, DType dtype, const Attrs& attrs) {
  const auto& scales = attrs.Get<Tensor>("scales");
  const Value from = Cast(SizeOf(x, axis).In(x.builder()), dtype);
  const Value to = Cast(length.In(x.builder()), dtype);
  Require(scales.size() == 0 || scales.size() == x.rank() - 2, "it takes a scale for each axis");
  const Value ratio = attrs.Bool("align_corners") ? (from - 1) / (to - 1)
                      : scales.size() > 0
                          ? Term(1 / scales.At<double>(axis - FirstSpatialAxis(attrs))).Like(to)
                          : from / to;
  return Where(to > 1, ratio, 0);
}

Value InterpolateAlong(Value x, int axis, const Size& length, const Attrs& attrs) {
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

Value Interpolate(Value image, Value sizes, const Attrs& attrs) {
  const int64_t height = WantedSizes(image, sizes, attrs)[0];
  const bool shrinks = height != kUnknownSize && height < image.shape()[FirstSpatialAxis(attrs)];
  return EachAxis(InterpolateAlong, shrinks, image, sizes, attrs);
}

const Registered kInterpolate = Composite("interpolate", Interpolate)
                                    .Attr("mode", "nearest")
                                    .Attr("align_corners", false)
                                    .Attr("half_pixel", true)
                                    .Attr("scales", Tensor::Of<double>({0}, {}))
                                    .Attr("channels_last", false);

// Window i runs from floor(i * from / to) to ceil((i + 1) * from / to).
template <bool kMaximum>
Value PoolAlong(Value x, int axis, const Size& length, const Attrs&) {
  const Size size = SizeOf(x, axis);
  const Value from = size.In(x.builder());
  const Value to = length.In(x.builder());
  const Value index = Unsqueeze(Iota(x, length), {1});
  const Value begin = FloorDivide(index * from, to);
  const Value end = FloorDivide((index + 1) * from + (to - 1), to);
  const bool divides = size.is_known() && length.is_known() && size.number() % length.number() == 0;
  if (divides && size.number() == length.number()) return x;
  const Value taps = begin + Iota(x, Size(FloorDivide(from, to) + (divides ? 0 : 2)));
  if (kMaximum) return WindowMaxima(x, axis, Minimum(taps, end - 1));
  const Value sums = Blend(x, axis, Where(taps < end, taps, -1), Cast(taps < end, x.dtype()));
  return sums / Along(Cast(Squeeze(end - begin, {1}), x.dtype()), x, axis);
}

// Unlike Max, whose gradient is shared among ties, this gives it all to the first.
Value FirstMaxima(Value image, const Ints& axes) {
  Sizes flat = SizesOf(image);
  Sizes pooled = flat;
  Value count = Size(1).In(image.builder());
  for (const int64_t axis : axes) {
    count = count * flat[axis].In(image.builder());
    flat[axis] = pooled[axis] = 1;
  }
  flat[axes[0]] = Size(count);
  const Value pixels = Reshape(image, flat);
  const Value first = ArgMax(pixels, axes[0], kKeepDims);
  return Reshape(Call("take_along_axis", {pixels, first}, {{"axis", axes[0]}}), pooled);
}

template <bool kMaximum>
Value AdaptivePool(Value image, Value sizes, const Attrs& attrs) {
  const Shape wanted = WantedSizes(image, sizes, attrs);
  // With the last axis first, a tie goes to the first maximum in memory.
  if (wanted != Shape(wanted.rank(), 1))
    return EachAxis(PoolAlong<kMaximum>, !kMaximum, image, sizes, attrs);
  Ints axes(wanted.rank());
  std::iota(axes.begin(), axes.end(), FirstSpatialAxis(attrs));
  return kMaximum ? FirstMaxima(image, axes) : Mean(image, axes, kKeepDims);
}

const Registered kAdaptiveAvgPool = Composite("adaptive_avg_pool", AdaptivePool<false>)
                                        .Attr("channels_last", false)
                                        .Traits(kBounded);
const Registered kAdaptiveMaxPool =
    Composite("adaptive_max_pool", AdaptivePool<true>).Attr("channels_last", false);

}  // namespace
}  // namespace oarlock
