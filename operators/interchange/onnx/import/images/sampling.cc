// Reading an image between its pixels: at the points of a grid, and over regions.
#include <array>
#include <limits>
#include <string>

#include "operators/control_flow/flow.h"
#include "operators/image/channels.h"
#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"

namespace oarlock::onnx::importing {
namespace {

const Translated kGridSample("GridSample", [](Node& node) {
  const Value x = node.Input(0);
  const Value grid = node.Input(1);
  RequireSupport(x.rank() == 4 || x.rank() == 5, "grids over ", x.rank() - 2, " axes");
  std::string mode = node.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  if (mode != "nearest") mode = mode.ends_with("linear") ? "bilinear" : "cubic";
  const DType dtype = x.dtype() == grid.dtype() ? x.dtype() : DType::kFloat64;
  const Attrs attrs = {
      {"mode", mode},
      {"padding_mode", node.Choice("padding_mode", {"zeros", "border", "reflection"})},
      {"align_corners", node.Bool("align_corners")}};
  return Cast(Call("grid_sample", {Cast(x, dtype), Cast(grid, dtype)}, attrs), x.dtype());
});

const Translated kAffineGrid("AffineGrid", [](Node& node) {
  const Value theta = node.Input(0);
  Value shape = node.Folded(node.Input(1));
  if (theta.rank() == 3 && theta.shape()[1] != kUnknownSize)
    shape = WithLength(shape, theta.shape()[1] + 2);
  return Call("affine_grid", {theta, Vector(node.program(), ElementsOf(shape))},
              {{"align_corners", node.Bool("align_corners")}});
});

// The bins of all regions along one axis of the image. Values broadcast against
// [regions, bins down, bins across].
class RegionAxis {
 public:
  struct Tap {
    Value pixel;  // Negative if the sample lies outside the image.
    Value weight;
  };

  // `axis` is 0 for the vertical one.
  RegionAxis(Node& node, int axis)
      : bins_(node.Int(axis == 0 ? "output_height" : "output_width", 1)) {
    const Value x = node.Input(0);
    const Value regions = Reshape(node.Input(1), {SizeOf(node.Input(1), 0), 1, 4});
    const bool is_centred =
        node.opset() >= 16 && node.Choice("coordinate_transformation_mode",
                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const auto corner = [&](int column) {
      return Slice(regions, 2, column, column + 1) * node.Float("spatial_scale", 1) -
             (is_centred ? 0.5 : 0.0);
    };
    const int64_t ratio = node.Int("sampling_ratio", 0);
    Require(bins_ > 0 && ratio >= 0, "its sizes must be above 0, and its ratio at least 0");
    const Value length = corner(3 - axis) - corner(1 - axis);
    width_ = (is_centred ? length : Maximum(length, 1)) / bins_;
    const Value numbers = Iota(x, bins_, x.dtype());
    starts_ = corner(1 - axis) + (axis == 0 ? Unsqueeze(numbers, {1}) : numbers) * width_;
    size_ = Cast(SizeOf(x, axis + 2).In(node.program()), x.dtype());
    const Value is_sound = (width_ > 0) & (width_ < std::numeric_limits<int32_t>::max());
    samples_ =
        ratio > 0 ? Full(x, SizesOf(width_), ratio) : Where(is_sound, Call("ceil", {width_}), 0);
  }

  int64_t bins() const { return bins_; }
  // For each region, the number of samples in a bin.
  Value samples() const { return samples_; }
  Value MostSamples() const {
    const Value counts = Reshape(Cast(samples_, DType::kInt64), {SizeOf(samples_, 0)});
    return Max(Concat({counts, Full(counts, {1}, 1)}, 0));
  }

  // The two pixels around this sample of each bin.
  std::array<Tap, 2> Taps(Value sample) const {
    const Value position = starts_ + (sample + 0.5) * width_ / samples_;
    const Value is_inside = (position >= -1) & (position <= size_) & (sample < samples_);
    const Value clamped = Where(is_inside, Clip(position, 0, size_ - 1), 0);
    const Value low = Call("floor", {clamped});
    const auto index = [&](Value pixel) {
      return Cast(Where(is_inside, pixel, -1), DType::kInt64);
    };
    return {Tap{index(low), 1 - (clamped - low)},
            Tap{index(Minimum(low + 1, size_ - 1)), clamped - low}};
  }

 private:
  int64_t bins_;
  Value width_;
  Value starts_;
  Value size_;
  Value samples_;
};

// Each iteration takes one sample from every bin, so neither the memory nor the plan depends on the
// regions' sizes. As in ONNX's reference, the mode "max" takes the greatest of the weighted pixels.
const Translated kRoiAlign("RoiAlign", [](Node& node) {
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  const Value x = node.Input(0);
  Require(x.rank() == 4 && node.Input(1).rank() == 2,
          "it takes images of rank 4, and regions of rank 2");
  const bool is_mean = node.Choice("mode", {"avg", "max"}) == "avg";
  const RegionAxis down(node, 0);
  const RegionAxis across(node, 1);
  const auto size = [&](int axis) { return SizeOf(x, axis).In(node.program()); };
  const Size regions = SizeOf(node.Input(1), 0);
  const Value images =
      Call("check_index", {Reshape(Cast(node.Input(2), DType::kInt64), {regions, 1, 1}), size(0)},
           {{"what", "batch index"}});
  const Value pixels = AsMatrix(ChannelsLast(x), 3);
  const Value columns = across.MostSamples();
  const Value iterations = down.MostSamples() * columns;

  const auto combine = [&](Value a, Value b) { return is_mean ? a + b : Maximum(a, b); };
  const auto add_sample = [&](const Values& states) -> Values {
    const Value row = Cast(FloorDivide(states[0], columns), x.dtype());
    const Value column = Cast(Call("remainder", {states[0], columns}), x.dtype());
    const auto rights = across.Taps(column);
    Value sample;
    for (const RegionAxis::Tap& a : down.Taps(row)) {
      for (const RegionAxis::Tap& b : rights) {
        const Value places = (images * size(2) + a.pixel) * size(3) + b.pixel;
        const Value read =
            Call("gather", {pixels, Where(Minimum(a.pixel, b.pixel) < 0, -1, places)});
        const Value term = read * Unsqueeze(a.weight * b.weight, {3});
        sample = sample ? combine(sample, term) : term;
      }
    }
    const Value counts = Unsqueeze((row < down.samples()) & (column < across.samples()), {3});
    return {states[0] + 1, Where(counts, combine(states[1], sample), states[1])};
  };
  const Sizes shape = {regions, down.bins(), across.bins(), SizeOf(x, 1)};
  const Value y = While([&](const Values& states) { return states[0] < iterations; }, add_sample,
                        {node.Integer(0), Full(x, shape, is_mean ? 0.0 : kLowest)})[1];
  const Value samples = Unsqueeze(down.samples() * across.samples(), {3});
  return ChannelsFirst(is_mean ? y / Maximum(samples, 1) : Where(samples > 0, y, 0));
});

}  // namespace
}  // namespace oarlock::onnx::importing
