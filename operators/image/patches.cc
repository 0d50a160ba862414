// Moving pixels between the spatial axes and the channels: shuffles, patches, and unpooling.
#include <algorithm>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/image/channels.h"
#include "operators/image/taps.h"
#include "operators/ops.h"
#include "operators/tensor/index.h"

namespace oarlock {
namespace {

// The size of an axis, divided into `parts`.
Size PartOf(Value x, int axis, int64_t parts, const char* what) {
  Require(x.shape()[axis] == kUnknownSize || x.shape()[axis] % parts == 0, "the ", what, ", ",
          x.shape()[axis], ", cannot be divided by ", parts);
  return SizeOf(x, axis).Over(parts);
}

constexpr char kFactor[] = "factor";
constexpr char kGroups[] = "groups";

// `kShuffle` takes [batch, channels, height, width], and the value of the attribute `kCount`.
template <Value (*kShuffle)(Value, int64_t), const char* kCount>
Define Shuffling(const char* name) {
  const auto lowering = [](Value x, const Attrs& attrs) {
    constexpr int64_t kLargestCount = int64_t{1} << 31;  // Its square must not overflow.
    const int64_t count = attrs.Int(kCount);
    Require(x.rank() == 4, "it takes a batch of images, of rank 4");
    Require(count > 0 && count < kLargestCount, "the ", kCount, " cannot be ", count);
    return attrs.Bool("channels_last") ? ChannelsLast(kShuffle(ChannelsFirst(x), count))
                                       : kShuffle(x, count);
  };
  return Composite(name, lowering).Attr(kCount, 1).Attr("channels_last", false).Traits(kBounded);
}

Value ChannelsToPixels(Value x, int64_t factor) {
  const Sizes s = SizesOf(x);
  const Size channels = PartOf(x, 1, factor * factor, "number of channels");
  const Value blocks = Reshape(x, {s[0], channels, factor, factor, s[2], s[3]});
  return Reshape(Transpose(blocks, {0, 1, 4, 2, 5, 3}),
                 {s[0], channels, s[2].Times(factor), s[3].Times(factor)});
}

Value PixelsToChannels(Value x, int64_t factor) {
  const Sizes s = SizesOf(x);
  const Size height = PartOf(x, 2, factor, "height");
  const Size width = PartOf(x, 3, factor, "width");
  const Value blocks = Reshape(x, {s[0], s[1], height, factor, width, factor});
  return Reshape(Transpose(blocks, {0, 1, 3, 5, 2, 4}),
                 {s[0], s[1].Times(factor * factor), height, width});
}

Value InterleaveGroups(Value x, int64_t groups) {
  const Sizes s = SizesOf(x);
  const Size members = PartOf(x, 1, groups, "number of channels");
  return Reshape(Transpose(Reshape(x, {s[0], groups, members, s[2], s[3]}), {0, 2, 1, 3, 4}), s);
}

const Registered kPixelShuffle = Shuffling<ChannelsToPixels, kFactor>("pixel_shuffle");
const Registered kPixelUnshuffle = Shuffling<PixelsToChannels, kFactor>("pixel_unshuffle");
const Registered kChannelShuffle = Shuffling<InterleaveGroups, kGroups>("channel_shuffle");

// The patches along one axis, as a table for Blend: for each tap and then for each patch, the one
// pixel that it reads.
struct PatchAxis {
  int64_t kernel;
  Size count;
  Value pixels;
  Value ones;
};

PatchAxis PlacePatches(Value x, int axis, const Size& size, const Attrs& attrs) {
  const auto entry = [&](const char* name, int length, int64_t least, int index) {
    const Ints& list = attrs.Get<Ints>(name);
    Require(std::ssize(list) == length && std::ranges::min(list) >= least, name, " must be ",
            length, " integers of at least ", least, ", not ", list);
    return list[index];
  };
  const int64_t kernel = entry("kernel_sizes", 2, 1, axis);
  const int64_t stride = entry("strides", 2, 1, axis);
  const int64_t dilation = entry("dilations", 2, 1, axis);
  const int64_t before = entry("paddings", 4, 0, axis);
  const int64_t after = entry("paddings", 4, 0, axis + 2);
  const Size slack = size.Plus(before).Plus(after).Minus(Size(kernel - 1).Times(dilation)).Minus(1);
  const Size count =
      CheckedSize(slack, slack.In(x.builder()) >= 0, "a patch is larger than the padded image")
          .Over(stride)
          .Plus(1);
  const Value pixels =
      Unsqueeze(Iota(x, kernel) * dilation - before, {1}) + Iota(x, count) * stride;
  const Sizes table = {count.Times(kernel), 1};
  return {kernel, count, Reshape(pixels, table), Full(x, table, 1)};
}

// "paddings" are top, left, bottom, right.
Define WithPatches(Define op) {
  return op.Attr("kernel_sizes", Ints{1, 1})
      .Attr("strides", Ints{1, 1})
      .Attr("paddings", Ints{0, 0, 0, 0})
      .Attr("dilations", Ints{1, 1})
      .Traits(kBounded);
}

// From [batch, channels, height, width] to [batch, channels * taps, patches].
Value UnfoldPatches(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  Require(x.rank() == 4, "it takes a batch of images, of rank 4");
  const Sizes s = SizesOf(x);
  const PatchAxis down = PlacePatches(x, 0, s[2], attrs);
  const PatchAxis across = PlacePatches(x, 1, s[3], attrs);
  const Value taps = Blend(Blend(x, 3, across.pixels, across.ones), 2, down.pixels, down.ones);
  const Value apart =
      Reshape(taps, {s[0], s[1], down.kernel, down.count, across.kernel, across.count});
  return Reshape(
      Transpose(apart, {0, 1, 2, 4, 3, 5}),
      {s[0], s[1].Times(down.kernel).Times(across.kernel), down.count.Times(across.count)});
}

// The transpose of `unfold`: where patches overlap, they add up.
Value FoldPatches(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  Require(x.rank() == 3, "it takes the shape [batch, channels * taps, patches]");
  const Ints& image = attrs.Get<Ints>("output_sizes");
  Require(image.size() == 2 && std::ranges::min(image) > 0,
          "output_sizes must be 2 integers of at least 1, not ", image);
  const PatchAxis down = PlacePatches(x, 0, image[0], attrs);
  const PatchAxis across = PlacePatches(x, 1, image[1], attrs);
  const int64_t patches = down.count.Times(across.count).number();
  Require(Compatible(x.shape()[2], patches), "an image of ", image, " has ", patches, " patches");
  const Size batch = SizeOf(x, 0);
  const Size channels =
      PartOf(x, 1, Size(down.kernel).Times(across.kernel).number(), "second size");
  const Value apart =
      Reshape(x, {batch, channels, down.kernel, across.kernel, down.count, across.count});
  const Value taps =
      Reshape(Transpose(apart, {0, 1, 2, 4, 3, 5}),
              {batch, channels, down.count.Times(down.kernel), across.count.Times(across.kernel)});
  const Value rows = SpreadBlend(taps, 2, down.pixels, down.ones, image[0]);
  return SpreadBlend(rows, 3, across.pixels, across.ones, image[1]);
}

const Registered kUnfold = WithPatches(Composite("unfold", UnfoldPatches));
const Registered kFold =
    WithPatches(Composite("fold", FoldPatches)).Attr("output_sizes", Ints{1, 1});

// A row for each channel of each image.
Value AsPlanes(Value x) {
  return Reshape(x, {Product(SizesOf(x, 0, 2)), Product(SizesOf(x, 2, x.rank()))});
}

// (maxima, their positions in the flattened image, the image's spatial sizes). The other pixels
// are 0.
Value Unpool(Inputs in, const Attrs&) {
  const Value x = in[0];
  const int axes = ShapeFrom(in[2]).rank();
  Require(axes > 0 && x.rank() == axes + 2,
          "it takes a size for each axis but the batch and the channels");
  Require(Compatible(x.shape(), in[1].shape()), "the indices must have the shape of the input");
  Sizes image;
  for (int axis = 0; axis < axes; ++axis) image.push_back(Size(Slice(in[2], 0, axis, axis + 1)));
  const Value zeros = Full(x, {Product(SizesOf(x, 0, 2)), Product(image)}, 0);
  const Value placed = Call("put_along_axis", {zeros, AsPlanes(x), AsPlanes(in[1])}, {{"axis", 1}});
  image.insert(image.begin(), SizeOf(x, 1));
  image.insert(image.begin(), SizeOf(x, 0));
  return Reshape(placed, image);
}

// Overlapping windows may share a maximum. As in Paddle, each of them gets its whole gradient.
Value UnpoolGradient(const Forward& op, Value dy) {
  const Value indices = op.input(1);
  return Reshape(Call("take_along_axis", {AsPlanes(dy), AsPlanes(indices)}, {{"axis", 1}}),
                 SizesOf(indices));
}

const Registered kMaxUnpool =
    Composite("max_unpool", Unpool).Arity(3).SizeInput(2).Gradient(UnpoolGradient).Traits(kBounded);

}  // namespace
}  // namespace oarlock
