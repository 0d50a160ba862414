// Convolution, pooling, norms, resizing, padding, shuffles and sampling.
#include <array>
#include <cmath>
#include <numeric>

#include "framework/program/inference.h"
#include "operators/interchange/paddle/arguments.h"
#include "operators/interchange/shapes.h"

namespace oarlock::paddle {
namespace {

bool IsChannelsLast(const Arguments& op) {
  return op.Text("data_format data_layout").ends_with('C');
}

int SpatialAxes(const Arguments& op) { return op.type().find("3d") == std::string::npos ? 2 : 3; }

Value ImageInput(const Arguments& op, std::string_view slot = "X") {
  const Value x = op.Input(slot);
  const int rank = SpatialAxes(op) + 2;
  Require(x.rank() == rank, "it takes images of rank ", rank, ", not ", x.shape());
  return x;
}

// Paddings are one for each axis, or two: before and after.
Attrs WindowOf(const Arguments& op) {
  const std::string algorithm = op.Text("padding_algorithm", "EXPLICIT");
  const Ints zeros(SpatialAxes(op), 0);
  const Ints ones(SpatialAxes(op), 1);
  const Ints given = algorithm == "EXPLICIT" ? op.IntList("paddings", zeros) : zeros;
  Ints padding;
  for (const int64_t amount : given)
    padding.insert(padding.end(), given.size() == zeros.size() ? 2 : 1, amount);
  return {{"strides", op.IntList("strides", ones)},
          {"dilations", algorithm == "SAME" ? ones : op.IntList("dilations", ones)},
          {"padding", padding},
          {"same", algorithm == "SAME"},
          {"channels_last", IsChannelsLast(op)}};
}

Value Convolved(const char* ours, const Arguments& op, Attrs attrs, Value sizes = {}) {
  Values inputs = {ImageInput(op, "Input"), op.Input("Filter")};
  if (const Value bias = op.Optional("Bias")) inputs.push_back(bias);
  if (sizes) inputs.push_back(sizes);
  return Call(ours, inputs, attrs.Set("groups", op.Int("groups", 1)));
}

const Translated kConv(
    "conv2d conv3d depthwise_conv2d depthwise_conv3d depthwise_conv2d_bias depthwise_conv3d_bias",
    "Input Filter Bias", "Output",
    [](Arguments& op) { return Convolved("conv", op, WindowOf(op)); });

// Paddle crops as much as SAME would pad the input of an ordinary convolution.
Value WithoutSamePadding(Value y, const Arguments& op) {
  const Ints strides = op.IntList("strides", Ints(SpatialAxes(op), 1));
  for (int i = 0; i < SpatialAxes(op); ++i) {
    const int axis = i + (IsChannelsLast(op) ? 1 : 2);
    const Size size = SizeOf(op.Input("Input"), axis);
    const Size span =
        size.Minus(1).Over(strides[i]).Times(strides[i]).Plus(SizeOf(op.Input("Filter"), i + 2));
    const Size total(Maximum(span.Minus(size).In(op.program()), 0));
    y = Slice(y, axis, total.Over(2), SizeOf(y, axis).Minus(total).Plus(total.Over(2)));
  }
  return y;
}

Value ConvolvedTransposed(Arguments& op) {
  Attrs attrs = WindowOf(op);
  const bool same = attrs.Bool("same");
  attrs.Set("same", false);
  if (same && !op.SizeList("output_size").empty())
    Fail(ErrorKind::kUnsupported, "SAME padding is not supported together with an output_size");
  if (const Sizes size = op.SizeList("output_size"); !std::ranges::all_of(size, &Size::is_known))
    return Convolved("conv_transpose_to", op, attrs, Vector(op.program(), size));
  attrs.Set("output_padding", op.IntList("output_padding", Ints(SpatialAxes(op), 0)))
      .Set("output_size", op.IntList("output_size"));
  const Value y = Convolved("conv_transpose", op, attrs);
  return same ? WithoutSamePadding(y, op) : y;
}

const Translated kConvTranspose("conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
                                "Input Filter output_size", "Output", ConvolvedTransposed);

Attrs PoolAttrs(const Arguments& op) {
  return WindowOf(op)
      .Set("kernel", op.IntList("ksize kernel_size"))
      .Set("ceil", op.Bool("ceil_mode"))
      .Set("overhang", true);
}

Value Pooled(Arguments& op, bool maximum) {
  const Value x = ImageInput(op);
  const bool channels_last = IsChannelsLast(op);
  const Sizes sizes = op.SizeList("ksize kernel_size");
  const bool adaptive = op.Bool("adaptive");
  const auto is_one = [](const Size& size) { return size.is_known() && size.number() == 1; };
  if (op.Bool("global_pooling") || (adaptive && std::ranges::all_of(sizes, is_one))) {
    Ints axes(SpatialAxes(op));
    std::iota(axes.begin(), axes.end(), channels_last ? 1 : 2);
    return maximum ? Max(x, axes, kKeepDims) : Mean(x, axes, kKeepDims);
  }
  if (adaptive) {
    return Call(maximum ? "adaptive_max_pool" : "adaptive_avg_pool",
                {x, Vector(op.program(), sizes)}, {{"channels_last", channels_last}});
  }
  Attrs attrs = PoolAttrs(op);
  if (!maximum) return Call("avg_pool", {x}, attrs.Set("exclusive", op.Bool("exclusive", true)));
  attrs.Set("lowest", true);
  if (!op.OutputNames("Mask").empty())
    op.Set("Mask", {CallMany("max_pool", {x}, Attrs(attrs).Set("indices", true)).back()});
  return Call("max_pool", {x}, attrs);
}

const Translated kPool("pool2d pool3d", "X ksize", "Out",
                       [](Arguments& op) { return Pooled(op, op.Text("pooling_type") == "max"); });
const Translated kPoolWithIndex("max_pool2d_with_index max_pool3d_with_index", "X", "Out Mask",
                                [](Arguments& op) { return Pooled(op, true); });

const Translated kPowerPool("lp_pool2d", "X ksize", "Out", [](Arguments& op) {
  const double p = op.Float("norm_type", 2);
  if (std::isinf(p)) return Pooled(op, true);
  return Pow(Call("avg_pool", {Pow(ImageInput(op), p)}, PoolAttrs(op).Set("divisor", 1)), 1 / p);
});

// The scale or the bias of a norm, which may be left out.
Value Affine(const Arguments& op, std::string_view slot, const Sizes& shape, int neutral) {
  const Value given = op.Optional(slot);
  if (!given) return Full(op.Input(), shape, neutral);
  return given.rank() == 1 && shape.size() == 1 ? given : Reshape(given, shape);
}

Values NormInputs(const Arguments& op) {
  const Value x = op.Input();
  Require(x.rank() >= 2, "it takes a batch and channels");
  const Sizes channels = {SizeOf(x, IsChannelsLast(op) ? x.rank() - 1 : 1)};
  return {x, Affine(op, "Scale", channels, 1), Affine(op, "Bias", channels, 0)};
}

Attrs NormAttrs(const Arguments& op) {
  return {{"epsilon", op.Float("epsilon", 1e-5)}, {"channels_last", IsChannelsLast(op)}};
}

// As in inference, whatever "is_test" says.
const Translated kBatchNorm("batch_norm sync_batch_norm", "X Mean Variance Scale Bias", "Y",
                            [](Arguments& op) {
                              Values inputs = NormInputs(op);
                              inputs.insert(inputs.end(), {op.Input("Mean"), op.Input("Variance")});
                              return Call("batch_norm", inputs, NormAttrs(op));
                            });

const Translated kGroupNorm("group_norm instance_norm", "X Scale Bias", "Y", [](Arguments& op) {
  return Call("group_norm", NormInputs(op), NormAttrs(op).Set("groups", op.Int("groups", 0)));
});

const Translated kAffineChannel("affine_channel", "X Scale Bias", "Out", [](Arguments& op) {
  const Values in = NormInputs(op);
  const Sizes shape = ConcatSizes({-1}, Sizes(IsChannelsLast(op) ? 0 : in[0].rank() - 2, 1));
  return in[0] * Reshape(in[1], shape) + Reshape(in[2], shape);
});

const Translated kLayerNorm("layer_norm", "X Scale Bias", "Y", [](Arguments& op) {
  const Value x = op.Input();
  const int axis = op.Axis("begin_norm_axis", x.rank(), 1);
  const Sizes row = SizesOf(x, axis, x.rank());
  return Call("layer_norm", {x, Affine(op, "Scale", row, 1), Affine(op, "Bias", row, 0)},
              {{"axis", axis}, {"epsilon", op.Float("epsilon", 1e-5)}});
});

const Translated kRmsNorm("rms_norm", "X Scale", "Y", [](Arguments& op) {
  const Value x = op.Input();
  const int axis = NormalizeAxis(-std::ssize(op.IntList("normalized_shape", {1})), x.rank());
  return Call("rms_norm", {x, Affine(op, "Scale", SizesOf(x, axis, x.rank()), 1)},
              {{"axis", axis}, {"epsilon", op.Float("epsilon", 1e-5)}});
});

Size ScaledSize(const Size& size, double scale, Program& program) {
  constexpr double kLargestScale = 1 << 20;
  Require(scale <= kLargestScale, "its scale is out of range");
  if (scale == std::floor(scale)) return size.Times(static_cast<int64_t>(scale));
  return Size(Cast(Cast(size.In(program), DType::kFloat32) * scale, DType::kInt64));
}

// Sizes from tensors come first, then a scale, then the attributes. In the later versions a scale
// also sets the distance between samples.
Value Resized(const Arguments& op, const char* mode) {
  constexpr std::array kSizeNames = {"out_w", "out_h", "out_d"};
  const Value x = op.Input();
  const int axes = x.rank() - 2;
  Require(axes >= 1 && axes <= 3, "it takes a tensor of rank 3 to 5, not ", x.shape());
  std::vector<double> scales =
      op.Has("SizeTensor") ? std::vector<double>() : op.FloatList("Scale scale");
  if (scales.size() == 1) scales.resize(axes, scales.front());
  if (std::ssize(scales) != axes ||
      !std::ranges::all_of(scales, [](double scale) { return scale > 0; }))
    scales.clear();
  Sizes sizes = op.SizeList("SizeTensor OutSize");
  for (int i = 0; std::ssize(sizes) == i && i < axes; ++i) {
    sizes.push_back(scales.empty() ? Size(op.Int(kSizeNames[axes - 1 - i]))
                                   : ScaledSize(SizeOf(x, i + (IsChannelsLast(op) ? 1 : 2)),
                                                scales[i], op.program()));
  }
  if (!op.is_json() && !op.type().ends_with("_v2")) scales.clear();
  return Call("interpolate", {x, Vector(op.program(), sizes)},
              {{"mode", mode},
               {"align_corners", op.Bool("align_corners", true)},
               {"half_pixel", mode == std::string_view("cubic") || op.Int("align_mode", 1) == 0},
               {"scales", Tensor::Of({std::ssize(scales)}, scales)},
               {"channels_last", IsChannelsLast(op)}});
}

Translated Resizing(const char* types, const char* mode) {
  return {types, "X OutSize SizeTensor Scale", "Out",
          [=](Arguments& op) { return Resized(op, mode); }};
}

const Translated kNearest = Resizing("nearest_interp nearest_interp_v2", "nearest");
const Translated kLinear = Resizing(
    "linear_interp linear_interp_v2 bilinear_interp bilinear_interp_v2 trilinear_interp "
    "trilinear_interp_v2",
    "linear");
const Translated kBicubic = Resizing("bicubic_interp bicubic_interp_v2", "cubic");

// "pad" has amounts for every axis, "pad2d" for the height and the width, and "pad3d" for its three
// spatial axes from the last to the first.
Value Padded(Arguments& op) {
  Sizes padding = op.SizeList("Paddings paddings");
  if (op.type() == "pad3d" && padding.size() == 6)
    std::swap_ranges(padding.begin(), padding.begin() + 2, padding.begin() + 4);
  if (op.type() != "pad") {
    padding.insert(IsChannelsLast(op) ? padding.end() : padding.begin(), 2, 0);
    padding.insert(padding.begin(), 2, 0);
  }
  const std::string given = op.Text("mode", "constant");
  Attrs attrs = {{"mode", given == "edge" ? "replicate" : given}};
  const Value x = op.Input();
  const Value amounts = Vector(op.program(), padding);
  const Value fill = op.Number("pad_value value", x.dtype(), 0);
  if (!amounts.info().IsConstant() || !fill.info().IsConstant() || !IsFloat(x.dtype()))
    return Call("pad_by", {x, amounts, fill}, attrs);
  attrs.Set("padding", KnownElements(amounts)).Set("value", fill.info().known.At<double>(0));
  return Call("pad", {x}, attrs);
}

const Translated kPad("pad", "X pad_value", "Out", Padded);
const Translated kPadImage("pad2d pad3d", "X Paddings", "Out", Padded);

const Translated kPixelShuffle("pixel_shuffle pixel_unshuffle", "X", "Out", [](Arguments& op) {
  return Call(op.type(), {op.Input()},
              {{"factor", op.Int("upscale_factor downscale_factor")},
               {"channels_last", IsChannelsLast(op)}});
});

const Translated kChannelShuffle("shuffle_channel channel_shuffle", "X", "Out", [](Arguments& op) {
  return Call("channel_shuffle", {op.Input()},
              {{"groups", op.Int("group groups")}, {"channels_last", IsChannelsLast(op)}});
});

// The batch is clips of frames. A share of the channels comes from the frame before, and as many
// again from the frame after.
const Translated kTemporalShift("temporal_shift", "X", "Out", [](Arguments& op) {
  const Value x = ImageInput(op);
  const int axis = IsChannelsLast(op) ? 4 : 2;
  const Value clips = Reshape(x, ConcatSizes({-1, op.Int("seg_num")}, SizesOf(x, 1, 4)));
  const Value padded = Call("pad", {clips}, {{"padding", Ints{0, 0, 1, 1, 0, 0, 0, 0, 0, 0}}});
  const auto edge = [&](double shares) {
    return ScaledSize(SizeOf(clips, axis), shares * op.Float("shift_ratio", 0.25), op.program());
  };
  return Reshape(Concat({Slice(Slice(padded, 1, 0, -2), axis, 0, edge(1)),
                         Slice(Slice(padded, 1, 2, kEnd), axis, edge(1), edge(2)),
                         Slice(clips, axis, edge(2), kEnd)},
                        axis),
                 SizesOf(x));
});

const Translated kPatches("unfold fold", "X", "Y", [](Arguments& op) {
  Attrs attrs;
  for (const char* name : {"kernel_sizes", "strides", "paddings", "dilations", "output_sizes"}) {
    if (op.Has(name)) attrs.Set(name, op.IntList(name));
  }
  return Call(op.type(), {op.Input()}, attrs);
});

const Translated kUnpool("unpool unpool3d", "X Indices output_size", "Out", [](Arguments& op) {
  return Call("max_unpool",
              {op.Input(), op.Input("Indices"), Vector(op.program(), op.SizeList("output_size"))});
});

const Translated kGridSample("grid_sample grid_sampler", "X Grid", "Output", [](Arguments& op) {
  const Value x = op.Input();
  const Value grid = op.Input("Grid");
  // The grid's last size is not known if it is an input, or computed from an input's shape.
  const Sizes points = ConcatSizes(SizesOf(grid, 0, std::max(grid.rank() - 1, 0)), {x.rank() - 2});
  return Call("grid_sample", {x, Reshape(grid, points)},
              {{"mode", op.Text("mode", "bilinear")},
               {"padding_mode", op.Text("padding_mode", "zeros")},
               {"align_corners", op.Bool("align_corners", true)}});
});

const Translated kAffineGrid("affine_grid", "Theta OutputShape", "Output", [](Arguments& op) {
  return Call("affine_grid",
              {op.Input("Theta"), Vector(op.program(), op.SizeList("OutputShape output_shape"))},
              {{"align_corners", op.Bool("align_corners", true)}});
});

}  // namespace
}  // namespace oarlock::paddle
