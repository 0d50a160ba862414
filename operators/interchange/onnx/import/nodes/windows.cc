// Convolution and pooling.
#include <algorithm>

#include "executor/convert/onnx/import/nodes/axes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// A window's settings. They are those of a plane: a line has 1s and 0s for a second axis.
struct Sliding {
  // Without `kernel`, it is the attribute.
  Sliding(Node& node, const Ints& weights_kernel)
      : axes(node.Input().rank() - 2),
        mode(node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    RequireSupport(axes == 1 || axes == 2, "windows over ", axes,
                   " axes; it has them over 1 and 2");
    kernel = ForPlane(node.List("kernel_shape", weights_kernel), "kernel_shape", 1);
    strides = ForPlane(node.List("strides", Ints(axes, 1)), "strides", 1);
    dilations = ForPlane(node.List("dilations", Ints(axes, 1)), "dilations", 1);
    Ints pads = node.List("pads");
    if (pads.empty() || mode != "NOTSET") pads.assign(2 * static_cast<size_t>(axes), 0);
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    before = ForPlane({pads.begin(), middle}, "pads", 0);
    after = ForPlane({middle, pads.end()}, "pads", 0);
  }

  Ints ForPlane(Ints numbers, const char* name, int64_t least) const {
    constexpr int64_t kLargest = 1 << 24;
    const auto sound = [&](int64_t number) { return number >= least && number <= kLargest; };
    Require(std::ssize(numbers) == axes && std::ranges::all_of(numbers, sound), "its ", name,
            " cannot be ", Shape(numbers));
    numbers.resize(2, least);
    return numbers;
  }

  int64_t Span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

  // An odd cell is last, except with SAME_LOWER.
  void Share(int axis, int64_t total, bool odd_is_last) {
    before[axis] = odd_is_last ? total / 2 : total - total / 2;
    after[axis] = total - before[axis];
  }

  // Our own "same" is SAME_UPPER.
  void PadSameLower(Value x) {
    for (int axis = 0; mode == "SAME_LOWER" && axis < axes; ++axis) {
      const int64_t size = strides[axis] == 1 ? 1 : x.shape()[axis + 2];
      RequireSupport(size != kUnknownSize,
                     "SAME_LOWER with a stride, on sizes that only a run can tell");
      const int64_t reach = (CeilDiv(size, strides[axis]) - 1) * strides[axis] + Span(axis);
      Share(axis, std::max<int64_t>(reach - size, 0), false);
    }
  }

  Attrs Placement() const {
    return {{"strides", strides},
            {"dilations", dilations},
            {"padding", Ints{before[0], after[0], before[1], after[1]}}};
  }

  // A negative amount cuts.
  Value Padded(Value x, const Ints& first, const Ints& last) const {
    Ints padding(4, 0);
    for (int axis = 0; axis < axes; ++axis)
      padding.insert(padding.end(), {first[axis], last[axis]});
    return Call("pad", {x}, {{"padding", padding}});
  }

  int axes;
  std::string mode;
  Ints kernel, strides, dilations, before, after;
};

Sliding SlidingWeights(Node& node) {
  const Value w = node.Input(1);
  Require(w.rank() == node.Input().rank() && w.rank() >= 2,
          "the weights must have the rank of the input");
  return {node, w.shape().Sub(2, w.rank())};
}

Values Operands(Node& node) {
  return node.Optional(2) ? node.InputsFrom(0) : Values{node.Input(0), node.Input(1)};
}

const Translated kConv("Conv", [](Node& node) {
  Sliding window = SlidingWeights(node);
  window.PadSameLower(node.Input());
  return Call("conv", Operands(node),
              window.Placement()
                  .Set("same", window.mode == "SAME_UPPER")
                  .Set("groups", node.Int("group", 1)));
});

const Translated kConvTranspose("ConvTranspose", [](Node& node) {
  Sliding window = SlidingWeights(node);
  const Value x = node.Input();
  const Ints extra =
      window.ForPlane(node.List("output_padding", Ints(window.axes, 0)), "output_padding", 0);
  Ints wanted = node.List("output_shape");
  if (std::ssize(wanted) == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) wanted = window.ForPlane(wanted, "output_shape", 1);
  bool plain = true;
  for (int axis = 0; axis < window.axes; ++axis) {
    const int64_t stride = window.strides[axis];
    int64_t surplus = extra[axis] + window.Span(axis) - stride;
    if (!wanted.empty()) {
      RequireSupport(x.shape()[axis + 2] != kUnknownSize,
                     "an output_shape for sizes that only a run can tell");
      surplus += x.shape()[axis + 2] * stride - wanted[axis];
    }
    if (!wanted.empty() || window.mode.starts_with("SAME"))
      window.Share(axis, surplus, window.mode == "SAME_UPPER" || surplus < 0);
    plain &= window.before[axis] >= 0 && window.after[axis] >= 0 && extra[axis] < stride;
  }
  Attrs attrs = window.Placement().Set("groups", node.Int("group", 1));
  if (plain) return Call("conv_transpose", Operands(node), attrs.Set("output_padding", extra));

  const Value whole = Call("conv_transpose", {x, node.Input(1)}, attrs.Set("padding", Ints(4, 0)));
  const Value y = window.Padded(whole, {-window.before[0], -window.before[1]},
                                {extra[0] - window.after[0], extra[1] - window.after[1]});
  return node.Optional(2) ? y + Along(node.Input(2), y, 1) : y;
});

// `ceil_mode` keeps a last window that sticks out, unless it starts past the image. That is what
// more padding gives, of which this returns the amounts.
Ints Overhang(Node& node, const Sliding& window) {
  const bool ceil = node.Bool("ceil_mode") && window.mode == "NOTSET";
  Ints more(2, 0);
  for (int axis = 0; ceil && axis < window.axes; ++axis)
    more[axis] = std::clamp<int64_t>(window.Span(axis) - 1 - window.after[axis], 0,
                                     window.strides[axis] - 1);
  return more;
}

Attrs PoolAttrs(Sliding window, const Ints& overhang) {
  for (const int axis : {0, 1}) window.after[axis] += overhang[axis];
  return window.Placement().Set("same", window.mode == "SAME_UPPER").Set("kernel", window.kernel);
}

// Its indices count through the whole tensor, and ours through one channel.
const Translated kMaxPool("MaxPool", [](Node& node) -> Values {
  const Value x = node.Input();
  Sliding window(node, {});
  window.PadSameLower(x);
  const bool by_columns = node.Bool("storage_order") && window.axes == 2;
  const Values pooled =
      CallMany("max_pool", {IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat32)},
               PoolAttrs(window, Overhang(node, window)).Set("indices", node.Wants(1)));
  const Value y = Cast(pooled[0], x.dtype());
  if (!node.Wants(1)) return {y};
  const auto size = [&](int axis) { return SizeOf(x, axis).In(node.program()); };
  Value places = Cast(pooled[1], DType::kInt64);
  if (by_columns)
    places = Call("remainder", {places, size(3)}) * size(2) + FloorDivide(places, size(3));
  const Value planes = PositionsAlong(x, 0) * size(1) + PositionsAlong(x, 1);
  return {y, planes * Product(SizesOf(x, 2, x.rank())).In(node.program()) + places};
});

// Padding may count in the mean, but an overhang never does.
const Translated kAveragePool("AveragePool", [](Node& node) {
  Value x = node.Input();
  Sliding window(node, {});
  window.PadSameLower(x);
  const Ints overhang = Overhang(node, window);
  bool exclusive = !node.Bool("count_include_pad");
  if (!exclusive && overhang != Ints{0, 0}) {
    x = window.Padded(x, window.before, window.after);
    window.before = window.after = {0, 0};
    exclusive = true;
  }
  return Call("avg_pool", {x}, PoolAttrs(window, overhang).Set("exclusive", exclusive));
});

const Translated kLpPool("LpPool", [](Node& node) {
  Sliding window(node, {});
  window.PadSameLower(node.Input());
  const auto p = static_cast<double>(node.Int("p", 2));
  const Value means = Call("avg_pool", {Pow(Abs(node.Input()), p)},
                           PoolAttrs(window, Overhang(node, window)).Set("exclusive", false));
  return Pow(means * (window.kernel[0] * window.kernel[1]), 1 / p);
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
}  // namespace oarlock::onnx::importing
