// Reading an image at the points of a grid, and the grid of an affine map. A grid's last axis holds
// (x, y) or (x, y, z), where x runs along the image's last axis, and -1 and 1 are the image's
// edges. With "align_corners" they are the centres of its outermost pixels instead. With
// "in_pixels", the grid holds the pixels' own positions.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/image/channels.h"
#include "operators/image/cubic.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// Folds a position back and forth into [0, span].
Value Mirrored(Value position, Value span) {
  const Value period = Maximum(span, 1) * 2;
  const Value phase = position - Call("floor", {position / period}) * period;
  return Minimum(phase, period - phase);
}

Value PixelPosition(Value coordinate, Value size, const Attrs& attrs) {
  if (attrs.Bool("in_pixels")) return coordinate;
  return attrs.Bool("align_corners") ? (coordinate + 1) * ((size - 1) * 0.5)
                                     : (coordinate + 1) * (size * 0.5) - 0.5;
}

// Applies the padding mode to a position in pixels.
Value Padded(Value position, Value size, const Attrs& attrs) {
  const bool corners = attrs.Bool("align_corners");
  const std::string& padding = attrs.String("padding_mode");
  // All points this far outside read zeros, and the limit keeps their weights finite.
  if (padding == "zeros") return Clip(position, -2, size + 1);
  if (padding == "reflection")
    position = corners ? Mirrored(position, size - 1) : Mirrored(position + 0.5, size) - 0.5;
  return Clip(position, 0, size - 1);
}

// One of the pixels around each point. Both values have the grid's shape, but a last size of 1.
struct Neighbour {
  Value pixel;  // Its position in the flattened image, or a negative number if it lies outside.
  Value weight;
};

// These sum the neighbours. This one reads all channels of a pixel at once.
Value BlendPixels(Value image, const std::vector<Neighbour>& neighbours) {
  const int last = image.rank() - 1;
  const Size area = Product(SizesOf(image, 2, image.rank()));
  const Value table =
      Reshape(ChannelsLast(image), {SizeOf(image, 0).Times(area), SizeOf(image, 1)});
  const Value starts = PositionsAlong(image, 0) * area.In(image.builder());
  Value sum;
  for (const auto& [pixel, weight] : neighbours) {
    const Value rows = Squeeze(Where(pixel < 0, -1, starts + pixel), {last});
    const Value term = Call("gather", {table, rows}) * weight;
    sum = sum ? sum + term : term;
  }
  return ChannelsFirst(sum);
}

// This one reads a channel at a time, so that its vectors run along the points.
Value BlendPlanes(Value image, const std::vector<Neighbour>& neighbours) {
  const Size batch = SizeOf(image, 0);
  const Value planes =
      Reshape(image, {batch, SizeOf(image, 1), Product(SizesOf(image, 2, image.rank()))});
  Sizes shape = SizesOf(neighbours[0].pixel, 1, image.rank() - 1);
  const Sizes points = {batch, 1, Product(shape)};
  Value sum;
  for (const auto& [pixel, weight] : neighbours) {
    const Value indices = Reshape(pixel, points);
    const Value taken = Call("take_along_axis", {planes, Maximum(indices, 0)}, {{"axis", 2}});
    const Value term = Where(indices < 0, 0, taken) * Reshape(weight, points);
    sum = sum ? sum + term : term;
  }
  shape.insert(shape.begin(), SizeOf(image, 1));
  shape.insert(shape.begin(), batch);
  return Reshape(sum, shape);
}

// On 16 images of 64 by 64, planes were 1.8 times as fast for 3 channels, and level for 8.
constexpr int64_t kMostChannelsByPlane = 7;

// (image, grid)
Value SampleGrid(Value image, Value grid, const Attrs& attrs) {
  CommonType(Values{image, grid}, Accepts::kFloats);
  const int axes = image.rank() - 2;
  Require(axes == 2 || axes == 3, "it takes images or volumes, of rank 4 or 5");
  Require(grid.rank() == image.rank() && Compatible(grid.shape().back(), axes) &&
              Compatible(grid.shape()[0], image.shape()[0]),
          "the grid must have the rank and the batch size of the input, and a last size of ", axes);
  const std::string& mode = attrs.String("mode");
  const std::string& padding = attrs.String("padding_mode");
  Require(mode == "bilinear" || mode == "nearest" || mode == "cubic",
          "the mode must be 'cubic', 'bilinear' or 'nearest', not '", mode, "'");
  Require(padding == "zeros" || padding == "border" || padding == "reflection",
          "padding_mode must be 'zeros', 'border' or 'reflection', not '", padding, "'");

  std::vector<Neighbour> neighbours = {{Size(0).In(image.builder()), Term(1).Like(image)}};
  for (int axis = 0; axis < axes; ++axis) {
    const Value count = SizeOf(image, 2 + axis).In(image.builder());
    const Value size = Cast(count, image.dtype());
    const Value exact =
        PixelPosition(Slice(grid, axes + 1, axes - 1 - axis, axes - axis), size, attrs);
    const Value position = mode == "cubic" ? exact : Padded(exact, size, attrs);
    std::vector<Neighbour> extended;
    const auto add = [&](Value pixel, const Term& weight) {
      const Value index = Cast(Where((pixel >= 0) & (pixel < size), pixel, -1), DType::kInt64);
      for (const Neighbour& outer : neighbours)
        extended.push_back(
            {Where(index < 0, -1, outer.pixel * count + index), outer.weight * weight});
    };
    if (mode == "nearest") {
      add(Call("round", {position}), Call("ones_like", {position}));
    } else if (mode == "cubic") {  // The padding applies to each of its taps.
      const Value low = Call("floor", {position});
      for (const int tap : {-1, 0, 1, 2}) {
        const Value distance = Abs(position - low - tap);
        add(Call("round", {Padded(low + tap, size, attrs)}),
            tap == 0 || tap == 1 ? NearWeight(distance) : FarWeight(distance));
      }
    } else {
      const Value low = Call("floor", {position});
      add(low, 1 - (position - low));
      add(low + 1, position - low);
    }
    neighbours = std::move(extended);
  }

  const int64_t channels = image.shape()[1];
  const bool has_few = channels != kUnknownSize && channels <= kMostChannelsByPlane;
  return has_few ? BlendPlanes(image, neighbours) : BlendPixels(image, neighbours);
}

const Registered kGridSample = Composite("grid_sample", SampleGrid)
                                   .Attr("mode", "bilinear")
                                   .Attr("padding_mode", "zeros")
                                   .Attr("in_pixels", false)
                                   .Attr("align_corners", true);

// (theta, the shape of the images to be made, with their batch and channels)
Value AffineGrid(Value theta, Value shape, const Attrs& attrs) {
  Check(theta.dtype(), Accepts::kFloats);
  const Shape known = ShapeFrom(shape);
  const int axes = known.rank() - 2;
  Require(axes == 2 || axes == 3, "the shape must have 4 or 5 sizes");
  Require(Compatible(theta.shape(), Shape{known[0], axes, axes + 1}), "theta must have the shape ",
          Shape{known[0], axes, axes + 1});
  Sizes spread(axes + 2, 1);
  spread.front() = SizeOf(theta, 0);
  spread.back() = axes;
  const auto column = [&](int i) { return Reshape(Slice(theta, 2, i, i + 1), spread); };
  Value grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    Sizes along(axes + 1 - axis, 1);
    along[0] = Size(Slice(shape, 0, 2 + axis, 3 + axis));
    const Value size = Cast(along[0].In(theta.builder()), theta.dtype());
    const Value twice = Iota(theta, along[0], theta.dtype()) * 2;
    const Value coordinates =
        (attrs.Bool("align_corners") ? twice / Maximum(size - 1, 1) : (twice + 1) / size) - 1;
    grid = grid + Reshape(coordinates, along) * column(axes - 1 - axis);
  }
  return grid;
}

const Registered kAffineGrid =
    Composite("affine_grid", AffineGrid).SizeInput(1).Attr("align_corners", true);

}  // namespace
}  // namespace oarlock
