// Convolution and pooling.
#include "operators/interchange/onnx/import/nodes/windows.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// The attributes of a window, for two axes or three. A 1-D window has 1s and 0s for the second.
struct WindowAttributes {
  explicit WindowAttributes(Node& node)
      : axes(node.Input().rank() - 2),
        mode(node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    RequireSupport(axes >= 1 && axes <= 3, "windows over ", axes, " axes; it has them over 1 to 3");
    strides = PerAxis(node.List("strides", Ints(axes, 1)), "strides", 1);
    dilations = PerAxis(node.List("dilations", Ints(axes, 1)), "dilations", 1);
    Ints pads = node.List("pads");
    if (pads.empty() || mode != "NOTSET") pads.assign(2 * static_cast<size_t>(axes), 0);
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    before = PerAxis({pads.begin(), middle}, "pads", 0);
    after = PerAxis({middle, pads.end()}, "pads", 0);
  }

  Ints PerAxis(Ints numbers, const char* name, int64_t least) const {
    constexpr int64_t kLargest = 1 << 24;
    const auto sound = [&](int64_t number) { return number >= least && number <= kLargest; };
    Require(std::ssize(numbers) == axes && std::ranges::all_of(numbers, sound), "its ", name,
            " cannot be ", Shape(numbers));
    numbers.resize(std::max(axes, 2), least);
    return numbers;
  }

  Ints Padding() const {
    Ints padding;
    for (size_t i = 0; i < before.size(); ++i) padding.insert(padding.end(), {before[i], after[i]});
    return padding;
  }

  Attrs Placement() const {
    return {{"strides", strides}, {"dilations", dilations}, {"padding", Padding()}};
  }

  Attrs Window() const {
    return Placement().Set("same", mode.starts_with("SAME")).Set("odd_first", mode == "SAME_LOWER");
  }

  int axes;
  std::string mode;
  Ints strides, dilations, before, after;
};

WindowAttributes ConvolutionWindow(Node& node, Value w) {
  Require(w.rank() == node.Input().rank() && w.rank() >= 2,
          "the weights must have the rank of the input");
  const Shape kernel = w.shape().Sub(2, w.rank());
  Require(Compatible(Shape(node.List("kernel_shape", kernel)), kernel),
          "its kernel_shape is not that of the weights");
  return WindowAttributes(node);
}

Values Operands(Node& node) {
  Values operands = {node.Input(0), node.Input(1)};
  if (node.Optional(2)) operands.push_back(node.Input(2));
  return operands;
}

const Translated kConv("Conv", [](Node& node) {
  return Call("conv", Operands(node), ConvolutionAttrs(node, node.Input(1)));
});

// How much to crop from each end of each axis of the full transposed convolution. Where the result
// is longer than that, the amount at the end is negative.
Sizes TransposedCrops(Node& node, const WindowAttributes& window, const Ints& extra) {
  const Value x = node.Input();
  Ints wanted = node.List("output_shape");
  if (std::ssize(wanted) == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) wanted = window.PerAxis(wanted, "output_shape", 1);
  Sizes crops = SizesOf(Shape(window.Padding()));
  if (wanted.empty() && !window.mode.starts_with("SAME")) return crops;
  for (int axis = 0; axis < window.axes; ++axis) {
    const int64_t stride = window.strides[axis];
    const Size span =
        SizeOf(node.Input(1), axis + 2).Minus(1).Times(window.dilations[axis]).Plus(1);
    Size surplus = span.Plus(extra[axis] - stride);
    if (!wanted.empty())
      surplus = surplus.Plus(SizeOf(x, axis + 2).Times(stride)).Minus(wanted[axis]);
    const Size shared(Maximum(surplus.In(node.program()), 0));
    const size_t first = 2 * static_cast<size_t>(axis);
    crops[first] = shared.Plus(window.mode == "SAME_UPPER" ? 0 : 1).Over(2);
    crops[first + 1] = surplus.Minus(crops[first]);
  }
  return crops;
}

const Translated kConvTranspose("ConvTranspose", [](Node& node) {
  const WindowAttributes window = ConvolutionWindow(node, node.Input(1));
  const Value x = node.Input();
  const Ints extra =
      window.PerAxis(node.List("output_padding", Ints(window.axes, 0)), "output_padding", 0);
  const Sizes crops = TransposedCrops(node, window, extra);
  Attrs attrs = window.Placement().Set("groups", node.Int("group", 1));
  const auto is_padding = [](const Size& crop) { return crop.is_known() && crop.number() >= 0; };
  if (std::ranges::all_of(crops, is_padding) &&
      std::ranges::equal(extra, window.strides, std::less())) {
    attrs.Set("padding", IntsOf(Vector(node.program(), crops).info().known));
    return Call("conv_transpose", Operands(node), attrs.Set("output_padding", extra));
  }
  const Value whole = Call(
      "conv_transpose", {x, node.Input(1)},
      attrs.Set("padding", Ints(crops.size(), 0)).Set("output_padding", Ints(extra.size(), 0)));
  Sizes amounts(4, 0);
  for (size_t axis = 0; std::cmp_less(axis, window.axes); ++axis) {
    amounts.push_back(Size(0).Minus(crops[2 * axis]));
    amounts.push_back(Size(extra[axis]).Minus(crops[2 * axis + 1]));
  }
  const Value y = Call("pad_by", {whole, Vector(node.program(), amounts), Term(0).Like(x)});
  return node.Optional(2) ? y + Along(node.Input(2), y, 1) : y;
});

// Its indices count through the whole tensor, and ours through one channel.
const Translated kMaxPool("MaxPool", [](Node& node) -> Values {
  const Value x = node.Input();
  const bool by_columns = node.Bool("storage_order");
  const Values pooled = CallMany("max_pool", {IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat32)},
                                 PoolAttrs(node).Set("indices", node.Wants(1)).Set("lowest", true));
  const Value y = Cast(pooled[0], x.dtype());
  if (!node.Wants(1)) return {y};
  const auto size = [&](int axis) { return SizeOf(x, axis).In(node.program()); };
  Value positions = Cast(pooled[1], DType::kInt64);
  if (by_columns) {
    Value rest = std::exchange(positions, ZerosLike(positions));
    for (int axis = x.rank() - 1; axis >= 2; --axis) {
      positions = positions * size(axis) + Call("remainder", {rest, size(axis)});
      rest = FloorDivide(rest, size(axis));
    }
  }
  const Value planes = PositionsAlong(x, 0) * size(1) + PositionsAlong(x, 1);
  const Value starts = planes * Product(SizesOf(x, 2, x.rank())).In(node.program());
  return {y, Where(pooled[1] < 0, -1, starts + positions)};
});

const Translated kAveragePool("AveragePool", [](Node& node) {
  return Call("avg_pool", {node.Input()},
              PoolAttrs(node).Set("exclusive", !node.Bool("count_include_pad")));
});

const Translated kLpPool("LpPool", [](Node& node) {
  const auto p = static_cast<double>(node.Int("p", 2));
  const Value powers = Pow(Abs(node.Input()), p);
  return Pow(Call("avg_pool", {powers}, PoolAttrs(node).Set("divisor", 1)), 1 / p);
});

const Translated kGlobalPool("GlobalAveragePool GlobalMaxPool GlobalLpPool", [](Node& node) {
  const Value x = node.Input();
  Require(x.rank() >= 3, "it takes a batch, channels and at least one more axis");
  Attrs attrs = {{"axes", AxisRange(2, x.rank())}, {"keepdim", true}};
  if (node.type() == "GlobalLpPool")
    return Call("vector_norm", {x}, attrs.Set("p", node.Int("p", 2)));
  return Call(node.type() == "GlobalMaxPool" ? "max" : "mean", {x}, attrs);
});

}  // namespace

Attrs ConvolutionAttrs(Node& node, Value weights) {
  return ConvolutionWindow(node, weights).Window().Set("groups", node.Int("group", 1));
}

// With an auto_pad, the specification's formulas for the two values of `ceil_mode` are equal.
Attrs PoolAttrs(Node& node) {
  const WindowAttributes window(node);
  return window.Window()
      .Set("kernel", window.PerAxis(node.List("kernel_shape"), "kernel_shape", 1))
      .Set("ceil", node.Bool("ceil_mode") && window.mode == "NOTSET")
      .Set("trim", true);
}

}  // namespace oarlock::onnx::importing
