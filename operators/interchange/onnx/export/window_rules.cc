// Convolution and pooling. Everything here works on images in ONNX's order, channels first. The
// rules of the primitives transpose on both sides, which cancels what their composites write.
#include <algorithm>
#include <array>
#include <limits>

#include "operators/image/channels.h"
#include "operators/image/window.h"
#include "operators/interchange/onnx/export/rules.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx {
namespace {

int64_t NumberOrUnknown(const Size& size) { return size.is_known() ? size.number() : kUnknownSize; }

Sizes BothSizes(Value pair) { return {Size(Slice(pair, 0, 0, 1)), Size(Slice(pair, 0, 1, 2))}; }

// A WindowAxis in which a size may be known only in a run.
struct SymbolicAxis {
  Writer* writer = nullptr;
  Size input = 0;
  Size kernel = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size before = 0;
  Size after = 0;
  Size counted_after = 0;  // The padding at the end that a mean counts.
  int64_t overhang = 0;    // More padding at the end, which has the effect of "ceil".
  bool truncates = false;  // Whether the number of strides is rounded toward zero.

  Size Span() const { return kernel.Minus(1).Times(dilation).Plus(1); }
  Size End() const { return after.Plus(overhang); }
  // How far the window can move along the padded image.
  Size Travel() const { return input.Plus(before).Plus(End()).Minus(Span()); }
  Size Output() const {
    Size travel = Travel();
    if (!travel.is_known() && truncates) {
      const Value cells = travel.In(*writer);
      travel = Size(Where(cells < 0, cells + (stride - 1), cells));
    }
    return travel.Plus(stride).Over(stride);
  }
  bool HasFixedPadding() const { return before.is_known() && after.is_known(); }
};

using SymbolicAxes = std::array<SymbolicAxis, 2>;

SymbolicAxes WindowAxes(Writer& writer, const Sizes& image, const Sizes& kernel,
                        const Attrs& attrs) {
  SymbolicAxes axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    SymbolicAxis& axis = axes[i];
    const Ints& padding = attrs.Get<Ints>("padding");
    axis = {&writer,
            image[i],
            kernel[i],
            attrs.Get<Ints>("strides")[i],
            attrs.Get<Ints>("dilations")[i],
            padding[2 * i],
            padding[2 * i + 1]};
    if (attrs.Bool("same")) {
      Size total = axis.Span().Minus(1);
      if (axis.stride > 1) {
        const Size last = axis.input.Minus(1);
        total = total.Plus(last.Over(axis.stride).Times(axis.stride)).Minus(last);
        total = Size(Maximum(total.In(writer), 0));
      }
      axis.before = (attrs.Bool("odd_first") ? total.Plus(1) : total).Over(2);
      axis.after = total.Minus(axis.before);
    }
    axis.counted_after = attrs.Bool("overhang") ? axis.before : axis.after;
    axis.truncates = attrs.Bool("overhang") || (attrs.Bool("trim") && !attrs.Bool("ceil"));
    if (attrs.Bool("ceil")) axis.overhang = axis.stride - 1;
    if (!axis.kernel.is_known() || !axis.HasFixedPadding()) continue;
    // With no more padding than this, every window starts before the end of the image.
    const int64_t inside = axis.Span().number() - 1 - axis.after.number();
    if (attrs.Bool("trim")) axis.overhang = std::clamp<int64_t>(inside, 0, axis.overhang);
    if (!axis.input.is_known()) continue;
    const int64_t output =
        PlaceWindow({1, NumberOrUnknown(image[0]), NumberOrUnknown(image[1]), 1},
                    {NumberOrUnknown(kernel[0]), NumberOrUnknown(kernel[1])}, attrs)[i]
            .output;
    const int64_t travel = axis.Travel().number() - axis.overhang;
    axis.overhang = std::max<int64_t>((output - 1) * axis.stride - travel, 0);
  }
  return axes;
}

SymbolicAxes PoolAxes(Value x, const Attrs& attrs) {
  return WindowAxes(WriterOf(x), SizesOf(x, 2, 4), SizesOf(Shape(attrs.Get<Ints>("kernel"))),
                    attrs);
}

ValueInfo WindowedType(Value x, int64_t channels, const SymbolicAxes& axes) {
  return {{x.dtype(),
           {x.shape()[0], channels, NumberOrUnknown(axes[0].Output()),
            NumberOrUnknown(axes[1].Output())}}};
}

Attrs StrideAttrs(const SymbolicAxes& axes) {
  return {{"strides", Ints{axes[0].stride, axes[1].stride}},
          {"dilations", Ints{axes[0].dilation, axes[1].dilation}}};
}

Ints FixedPads(const SymbolicAxes& axes) {
  return {axes[0].before.number(), axes[1].before.number(), axes[0].End().number(),
          axes[1].End().number()};
}

// `amounts` are those for the top, the left, the bottom and the right.
Value PaddedBy(Value x, const Sizes& amounts, const Term& fill) {
  Writer& writer = WriterOf(x);
  const Value pads = Vector(writer, {0, 0, amounts[0], amounts[1], 0, 0, amounts[2], amounts[3]});
  Shape shape = x.shape();
  for (int i = 0; i < 2; ++i)
    shape[i + 2] = NumberOrUnknown(SizeOf(x, i + 2).Plus(amounts[i]).Plus(amounts[i + 2]));
  return writer.Write({{x.dtype(), shape}}, "Pad", {x, pads, fill.Like(x)}, {{"mode", "constant"}});
}

Value WithPadding(Value x, const SymbolicAxes& axes, const Term& fill) {
  return PaddedBy(x, {axes[0].before, axes[1].before, axes[0].End(), axes[1].End()}, fill);
}

// Cuts the image out of a tensor that starts with the padding.
Value WithoutPadding(Value x, const SymbolicAxes& axes) {
  for (int i = 0; i < 2; ++i)
    x = Slice(x, i + 2, axes[i].before, axes[i].before.Plus(axes[i].input));
  return x;
}

// Convolution

Value Convolved(Value x, Value w, Value bias, int64_t groups, const Attrs& attrs) {
  Writer& writer = WriterOf(x);
  const SymbolicAxes axes = WindowAxes(writer, SizesOf(x, 2, 4), SizesOf(w, 2, 4), attrs);
  const ValueInfo type = WindowedType(x, w.shape()[0], axes);
  Attrs own = StrideAttrs(axes).Set("group", groups);
  // Beyond this, runtimes refuse "auto_pad" or pad by a negative amount.
  const auto pads_itself = [](const SymbolicAxis& axis) {
    return axis.dilation == 1 && axis.overhang == 0 && NumberOrUnknown(axis.kernel) >= axis.stride;
  };
  if (std::ranges::all_of(axes, &SymbolicAxis::HasFixedPadding)) {
    own.Set("pads", FixedPads(axes));
  } else if (std::ranges::all_of(axes, pads_itself)) {
    own.Set("auto_pad", attrs.Bool("odd_first") ? "SAME_LOWER" : "SAME_UPPER");
  } else {
    x = WithPadding(x, axes, 0);
  }
  return writer.Write(type, "Conv", bias ? Values{x, w, bias} : Values{x, w}, own);
}

Value Convolution(const Site& op) {
  return ChannelsLast(
      Convolved(ChannelsFirst(op.in[0]), op.in[1], {}, op.attrs.Int("groups"), op.attrs));
}

// ONNX Runtime takes one zero for all filters. The others multiply the sums over the windows.
Value IntegerConvolution(const Site& op) {
  const Value x_zero = AsUnsigned(op.in[2]);
  const Value w = AsUnsigned(op.in[1]);
  Value x = AsUnsigned(ChannelsFirst(op.in[0]));
  const SymbolicAxes axes = WindowAxes(op.writer, SizesOf(x, 2, 4), SizesOf(w, 2, 4), op.attrs);
  const ValueInfo type = {{DType::kInt32, WindowedType(x, w.shape()[0], axes).shape}};
  Attrs own = StrideAttrs(axes).Set("group", op.attrs.Int("groups"));
  if (std::ranges::all_of(axes, &SymbolicAxis::HasFixedPadding)) {
    own.Set("pads", FixedPads(axes));
  } else {
    x = WithPadding(x, axes, x_zero);
  }
  const auto convolve = [&](Value weights, Value zero) {
    return ChannelsLast(op.writer.Write(type, "ConvInteger", {x, weights, x_zero, zero}, own));
  };
  const Value w_zero = IsConstantZero(op.in[3]) ? Term(0).Like(op.in[3]) : op.in[3];
  if (w_zero.rank() == 0) return convolve(w, AsUnsigned(w_zero));
  const Value none = Term(0).Like(w);
  const Value sums = convolve(Full(w, SizesOf(w), 1), none);
  const Value excess = sums * Cast(AsUnsigned(w_zero), DType::kInt32);
  return convolve(w, none) - excess;
}

// The node takes the bias too. A 1-D input becomes an image of one column, as in the lowering.
Value ConvolutionLayer(const Site& op) {
  if (op.in[0].rank() == kVolumeRank) return {};
  const bool is_line = op.in[0].rank() == 3;
  const auto plane = [&](Value x) { return is_line ? Unsqueeze(x, {3}) : x; };
  const Value y =
      Convolved(plane(ToOnnxOrder(op.in[0], op.attrs)), plane(op.in[1]),
                op.in.size() == 3 ? op.in[2] : Value(), op.attrs.Int("groups"), op.attrs);
  return FromOnnxOrder(is_line ? Squeeze(y, {3}) : y, op.attrs);
}

// ConvTranspose gives the part of the padded image that the windows cover. They may stop short of
// the image's end, so the result is padded before the image is cut out.
Value ConvolutionInput(const Site& op) {
  const Value y = ChannelsFirst(op.in[0]);
  const Value w = op.in[1];
  const SymbolicAxes axes = WindowAxes(op.writer, BothSizes(op.in[2]), SizesOf(w, 2, 4), op.attrs);
  Shape shape = {y.shape()[0], op.output().shape[3]};
  for (int i = 0; i < 2; ++i) {
    const Size last = SizeOf(y, i + 2).Minus(1).Times(axes[i].stride);
    shape.push_back(NumberOrUnknown(last.Plus(axes[i].Span())));
  }
  const Value reached = op.writer.Write({{y.dtype(), shape}}, "ConvTranspose", {y, w},
                                        StrideAttrs(axes).Set("group", op.attrs.Int("groups")));
  const Value whole = PaddedBy(reached, {0, 0, axes[0].stride - 1, axes[1].stride - 1}, 0);
  return ChannelsLast(WithoutPadding(whole, axes));
}

Value TransposedLayer(const Site& op) {
  const Attrs& attrs = op.attrs;
  if (op.in[0].rank() != 4 || attrs.Bool("same") || !attrs.Get<Ints>("output_size").empty())
    return {};
  Values inputs(op.in.begin(), op.in.end());
  inputs[0] = ToOnnxOrder(inputs[0], attrs);
  Shape shape = op.output().shape;
  if (attrs.Bool("channels_last")) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  const Ints& padding = attrs.Get<Ints>("padding");
  const Attrs own = {{"strides", attrs.Get<Ints>("strides")},
                     {"dilations", attrs.Get<Ints>("dilations")},
                     {"pads", Ints{padding[0], padding[2], padding[1], padding[3]}},
                     {"output_padding", attrs.Get<Ints>("output_padding")},
                     {"group", attrs.Int("groups")}};
  return FromOnnxOrder(op.writer.Write({{op.output().dtype, shape}}, "ConvTranspose", inputs, own),
                       attrs);
}

// Pooling

// Whether ONNX's pools can do the padding: then every window holds some of the image.
bool IsPlainPool(const SymbolicAxes& axes) {
  return std::ranges::all_of(axes, [](const SymbolicAxis& axis) {
    return axis.HasFixedPadding() && axis.dilation == 1 &&
           std::max(axis.before.number(), axis.End().number()) < axis.kernel.number();
  });
}

// For each window, how many taps lie in the image, or with `padding` in the padded image.
Value TapCounts(Value near, const SymbolicAxes& axes, bool padding) {
  Writer& writer = WriterOf(near);
  const auto along = [&](const SymbolicAxis& axis) {
    const Value sources = Unsqueeze(Iota(near, axis.Output()), {1}) * axis.stride +
                          Iota(near, axis.kernel) * axis.dilation - axis.before.In(writer);
    return Sum(padding ? sources < axis.input.Plus(axis.counted_after).In(writer)
                       : (sources >= 0) & (sources < axis.input.In(writer)),
               {1});
  };
  return Unsqueeze(along(axes[0]), {1}) * along(axes[1]);
}

// Whether the first window may be wider than the padded image, which ONNX's Conv refuses.
bool WindowMayExceedImage(const SymbolicAxes& axes, const Attrs& attrs) {
  return (attrs.Bool("trim") || attrs.Bool("overhang")) &&
         std::ranges::any_of(
             axes, [](const SymbolicAxis& axis) { return NumberOrUnknown(axis.Travel()) < 0; });
}

// Adds enough padding at the end for one window.
SymbolicAxes PaddedForOneWindow(SymbolicAxes axes) {
  for (SymbolicAxis& axis : axes)
    axis.after = axis.after.Plus(Size(Maximum(-axis.Travel().In(*axis.writer), 0)));
  return axes;
}

// Drops the windows that only more padding has added.
Value WithoutExtraWindows(Value y, const SymbolicAxes& axes) {
  return Slice(Slice(y, 2, 0, axes[0].Output()), 3, 0, axes[1].Output());
}

// Where the maximum of each window lies among all elements of the padded images, or -1 if the
// window holds only padding.
Value IndicesOfMaxima(Value x, const SymbolicAxes& axes, const Attrs& attrs) {
  const ValueInfo type = WindowedType(x, x.shape()[1], axes);
  const Node node = {.type = "MaxPool",
                     .attrs = StrideAttrs(axes).Set("kernel_shape", attrs.Get<Ints>("kernel"))};
  const Value padded = WithPadding(x, axes, -std::numeric_limits<double>::infinity());
  Value indices = WriterOf(x).WriteNode({type, {{DType::kInt64, type.shape}}}, node, {padded})[1];
  if (WindowMayExceedImage(axes, attrs)) indices = WithoutExtraWindows(indices, axes);
  return Where(TapCounts(x, axes, false) > 0, indices, -1);
}

// Runtimes let a first window stick out past the padding. Where that padding stands for "ceil",
// such a window is one too many.
Value PlainPool(Value x, const char* type, const SymbolicAxes& axes, const Attrs& own,
                const Attrs& attrs) {
  Value y = WriterOf(x).Write(WindowedType(x, x.shape()[1], axes), type, {WithoutPadNode(x)}, own);
  for (int i = 0; i < 2 && attrs.Bool("trim") && attrs.Bool("ceil"); ++i) {
    if (!axes[i].input.is_known()) y = Slice(y, i + 2, 0, axes[i].Output());
  }
  return y;
}

Value PickedMaxima(const Site& op) {
  const Value x = ChannelsFirst(op.in[0]);
  const SymbolicAxes axes = PoolAxes(x, op.attrs);
  if (&GraphValueOf(op.in[0]) == &GraphValueOf(op.in[1]) && IsPlainPool(axes)) {
    const Attrs own = {{"kernel_shape", op.attrs.Get<Ints>("kernel")},
                       {"strides", op.attrs.Get<Ints>("strides")},
                       {"pads", FixedPads(axes)}};
    return ChannelsLast(PlainPool(x, "MaxPool", axes, own, op.attrs));
  }
  const Value values = WithPadding(Widened(ChannelsFirst(op.in[1])), axes, 0);
  const Value picked = Call("gather", {Flattened(values), IndicesOfMaxima(x, axes, op.attrs)});
  return ChannelsLast(Cast(picked, op.output().dtype));
}

Value SpreadMaxima(const Site& op) {
  const Value x = ChannelsFirst(op.in[0]);
  const SymbolicAxes axes = PoolAxes(x, op.attrs);
  const Sizes padded = SizesOf(WithPadding(x, axes, 0));
  const Value sums = Call(
      "scatter_add",
      {Full(x, {Product(padded)}, 0), IndicesOfMaxima(x, axes, op.attrs), ChannelsFirst(op.in[1])});
  return ChannelsLast(WithoutPadding(Reshape(sums, padded), axes));
}

Value Divisors(Value near, const SymbolicAxes& axes, const Attrs& attrs) {
  if (attrs.Int("divisor") != 0) return Term(attrs.Int("divisor")).Like(near);
  return Maximum(Cast(TapCounts(near, axes, !attrs.Bool("exclusive")), near.dtype()), 1);
}

Value WindowMeans(const Site& op) {
  const Value x = ChannelsFirst(op.in[0]);
  const SymbolicAxes axes = PoolAxes(x, op.attrs);
  const Ints& kernel = op.attrs.Get<Ints>("kernel");
  const bool counts_padding = !op.attrs.Bool("exclusive");
  const auto counts_all = [](const SymbolicAxis& axis) {
    return axis.overhang == 0 && axis.counted_after.number() >= axis.after.number();
  };
  if (op.attrs.Int("divisor") == 0 && IsPlainPool(axes) &&
      (!counts_padding || std::ranges::all_of(axes, counts_all))) {
    const Attrs own = {{"kernel_shape", kernel},
                       {"strides", op.attrs.Get<Ints>("strides")},
                       {"pads", FixedPads(axes)},
                       {"count_include_pad", counts_padding}};
    return ChannelsLast(PlainPool(x, "AveragePool", axes, own, op.attrs));
  }
  const Value planes = Reshape(x, {Product(SizesOf(x, 0, 2)), 1, SizeOf(x, 2), SizeOf(x, 3)});
  const Value ones = Full(x, {1, 1, kernel[0], kernel[1]}, 1);
  const auto sums_with_more_padding = [&] {
    const Value padded = WithPadding(planes, PaddedForOneWindow(axes), 0);
    return WithoutExtraWindows(Convolved(padded, ones, {}, 1, WindowAttrs(StrideAttrs(axes))),
                               axes);
  };
  const Value sums = WindowMayExceedImage(axes, op.attrs)
                         ? sums_with_more_padding()
                         : Convolved(planes, ones, {}, 1, op.attrs);
  const Value counts = Divisors(x, axes, op.attrs);
  return ChannelsLast(
      Reshape(sums / counts, {SizeOf(x, 0), SizeOf(x, 1), SizeOf(sums, 2), SizeOf(sums, 3)}));
}

Value SpreadMeans(const Site& op) {
  const Value means = ChannelsFirst(op.in[0]);
  const Value image = Slice(op.in[1], 0, 1, 3);
  const Shape kernel = op.attrs.Get<Ints>("kernel");
  const SymbolicAxes axes = WindowAxes(op.writer, BothSizes(image), SizesOf(kernel), op.attrs);
  const Value shares = means / Divisors(means, axes, op.attrs);
  const Value planes =
      Reshape(shares, {Product(SizesOf(means, 0, 2)), SizeOf(means, 2), SizeOf(means, 3), 1});
  const Value ones = Full(means, {1, 1, kernel[0], kernel[1]}, 1);
  const Value sums = Call("convolve_input", {planes, ones, image}, WindowAttrs(op.attrs));
  return ChannelsLast(
      Reshape(sums, {SizeOf(means, 0), SizeOf(means, 1), axes[0].input, axes[1].input}));
}

}  // namespace

Rules WindowRules() {
  return {
      {"convolve", Convolution},
      {"convolve_input", ConvolutionInput},
      {"conv", ConvolutionLayer},
      {"conv_transpose", TransposedLayer},
      {"pick_maxima", PickedMaxima},
      {"spread_maxima", SpreadMaxima},
      {"integer_conv", IntegerConvolution},
      {"window_means", WindowMeans},
      {"spread_means", SpreadMeans},
  };
}

}  // namespace oarlock::onnx
