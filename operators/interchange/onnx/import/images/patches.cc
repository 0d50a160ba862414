// Ops that place windows as a convolution does, and then read or write the taps by index.
#include <algorithm>
#include <limits>

#include "operators/image/taps.h"
#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// The numbers of an attribute that has `count` of them, each `least` by default.
Ints WindowNumbers(Node& node, const char* name, int count, int64_t least) {
  constexpr int64_t kLargest = 1 << 24;
  Ints numbers = node.List(name, Ints(count, least));
  const auto is_sound = [&](int64_t number) { return number >= least && number <= kLargest; };
  Require(std::ssize(numbers) == count && std::ranges::all_of(numbers, is_sound), "its ", name,
          " cannot be ", Shape(numbers));
  return numbers;
}

// The pixel that each tap of each window reads along one of `axes` axes, as [taps, windows].
Value TapPixels(Node& node, int axis, int axes, const Size& size, const Size& kernel) {
  const int64_t stride = WindowNumbers(node, "strides", axes, 1)[axis];
  const int64_t dilation = WindowNumbers(node, "dilations", axes, 1)[axis];
  const Ints pads = WindowNumbers(node, "pads", 2 * axes, 0);
  const Value taps = kernel.In(node.program());
  const Value slack =
      size.In(node.program()) + (pads[axis] + pads[axes + axis]) - (taps - 1) * dilation - 1;
  const Size room = CheckedSize(Size(slack), (slack >= 0) & (taps > 0), "no window fits the image");
  return Unsqueeze(Iota(taps, kernel) * dilation - pads[axis], {1}) +
         Iota(taps, room.Over(stride).Plus(1)) * stride;
}

const Translated kCol2Im("Col2Im", [](Node& node) {
  const Value x = node.Input(0);
  const Sizes image = ElementsOf(node.Folded(node.Input(1)));
  const auto axes = static_cast<int>(image.size());
  Require(x.rank() == 3 && axes > 0, "it takes columns of rank 3, and an image with axes");
  const Sizes kernel = ElementsOf(WithLength(node.Folded(node.Input(2)), axes));
  const Value channels =
      FloorDivide(SizeOf(x, 1).In(node.program()), Maximum(Product(kernel).In(node.program()), 1));
  // The taps and the windows of each axis come together, and are then spread over that axis.
  Sizes together = {SizeOf(x, 0), Size(channels)};
  Sizes apart = ConcatSizes(together, kernel);
  Ints order = {0, 1};
  Values tables;
  for (int axis = 0; axis < axes; ++axis) {
    const Value pixels = TapPixels(node, axis, axes, image[axis], kernel[axis]);
    apart.push_back(SizeOf(pixels, 1));
    together.push_back(Product(SizesOf(pixels)));
    order.insert(order.end(), {2 + axis, 2 + axes + axis});
    tables.push_back(Reshape(pixels, {together.back(), 1}));
  }
  const Value terms = IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat64);
  Value y = Reshape(Transpose(Reshape(terms, apart), order), together);
  for (int axis = 0; axis < axes; ++axis)
    y = SpreadBlend(y, 2 + axis, tables[axis], Full(y, SizesOf(tables[axis]), 1), image[axis]);
  return Cast(y, x.dtype());
});

// Its indices count through the whole output.
const Translated kMaxUnpool("MaxUnpool", [](Node& node) {
  const Value x = node.Input(0);
  const int axes = x.rank() - 2;
  Require(axes >= 0 && node.Has("kernel_shape"),
          "it takes a batch and channels, and the attribute 'kernel_shape'");
  Require(Compatible(x.shape(), node.Input(1).shape()), "the indices must have the input's shape");
  const Ints kernel = WindowNumbers(node, "kernel_shape", axes, 1);
  const Ints strides = WindowNumbers(node, "strides", axes, 1);
  const Ints pads = WindowNumbers(node, "pads", 2 * axes, 0);
  Sizes shape = SizesOf(x);
  for (int axis = 0; axis < axes; ++axis) {
    Size& size = shape[2 + axis];
    size = size.Minus(1).Times(strides[axis]).Plus(kernel[axis] - pads[axis] - pads[axes + axis]);
  }
  if (const Value given = node.Optional(2))
    shape = ElementsOf(WithLength(node.Folded(given), x.rank()));
  const Value zeros = Flattened(Full(x, shape, 0));
  const Value places = Call("check_index", {node.Input(1), SizeOf(zeros, 0).In(node.program())});
  return Reshape(Call("scatter", {zeros, places, x}), shape);
});

// Samples the image at every tap of every window, and multiplies those columns by the weights.
const Translated kDeformConv("DeformConv", [](Node& node) {
  const Value x = node.Input(0);
  const Value w = node.Input(1);
  const int axes = x.rank() - 2;
  RequireSupport(axes == 2 || axes == 3, "deformed windows over ", axes, " axes");
  Require(w.rank() == x.rank(), "the weights must have the rank of the input");
  const Shape known = w.shape().Sub(2, w.rank());
  Require(Compatible(Shape(node.List("kernel_shape", known)), known),
          "its kernel_shape is not that of the weights");
  const int64_t groups = node.Int("group", 1);
  const int64_t fields = node.Int("offset_group", 1);
  Require(std::min(groups, fields) > 0 &&
              std::max(groups, fields) <= std::numeric_limits<int32_t>::max(),
          "its numbers of groups are out of range");

  const Sizes kernel = SizesOf(w, 2, w.rank());
  Values pixels;
  Sizes windows;
  for (int axis = 0; axis < axes; ++axis) {
    pixels.push_back(TapPixels(node, axis, axes, SizeOf(x, 2 + axis), kernel[axis]));
    windows.push_back(SizeOf(pixels.back(), 1));
  }
  const Size batch = SizeOf(x, 0);
  const Size images = batch.Times(fields);
  const Value offsets = Reshape(
      node.Input(2), ConcatSizes(ConcatSizes({images}, kernel), ConcatSizes({axes}, windows)));
  Values coordinates;
  for (int axis = axes - 1; axis >= 0; --axis) {
    Sizes along(2 * static_cast<size_t>(axes), 1);
    along[axis] = kernel[axis];
    along[axes + axis] = windows[axis];
    coordinates.push_back(Call("select", {offsets}, {{"axis", 1 + axes}, {"index", axis}}) +
                          Cast(Reshape(pixels[axis], along), x.dtype()));
  }
  const Value grid = MergeAxes(Stack(coordinates, -1), 1, axes + 2);
  const Value image =
      Reshape(x, ConcatSizes({images, SizeOf(x, 1).Over(fields)}, SizesOf(x, 2, x.rank())));
  Value taps = Call("grid_sample", {image, grid}, {{"in_pixels", true}});
  if (const Value mask = node.Optional(4)) taps = taps * Reshape(mask, SizesWith(taps, 1, 1));

  const Size depth = Product(SizesOf(w, 1, w.rank()));
  const Value products = MatMul(Reshape(w, {groups, SizeOf(w, 0).Over(groups), depth}),
                                Reshape(taps, {batch, groups, depth, Product(windows)}));
  const Value y = Reshape(products, ConcatSizes({batch, SizeOf(w, 0)}, windows));
  return node.Optional(3) ? y + Along(node.Input(3), y, 1) : y;
});

}  // namespace
}  // namespace oarlock::onnx::importing
