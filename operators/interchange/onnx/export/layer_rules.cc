// Norms, softmax, attention, resizing and the Fourier transform: composites that ONNX has as one
// op, or whose lowerings would put an image's channels last.
#include <algorithm>
#include <cmath>

#include "operators/interchange/onnx/export/rules.h"
#include "operators/nn/along_axis.h"
#include "operators/ops.h"

namespace oarlock::onnx {
namespace {

Rule OverRow(const char* type) {
  return [type](const Site& op) {
    const Value x = op.in[0];
    return x.rank() == 0 ? Value()
                         : op.Write(type, {x}, {{"axis", op.attrs.Axis("axis", x.rank())}});
  };
}

// The attribute "epsilon" is a float32, so these two are exact only for that type.

Value LayerNormalized(const Site& op) {
  if (op.output().dtype != DType::kFloat32 || op.in[1].shape().Count() == 0) return {};
  return op.Write("LayerNormalization", {op.in.begin(), op.in.end()},
                  {{"axis", op.attrs.Int("axis")}, {"epsilon", op.attrs.Float("epsilon")}});
}

Value BatchNormalized(const Site& op) {
  if (op.output().dtype != DType::kFloat32) return {};
  Values inputs(op.in.begin(), op.in.end());
  inputs[0] = ToOnnxOrder(inputs[0], op.attrs);
  const Value y = op.writer.Write({TensorType(inputs[0].info())}, "BatchNormalization", inputs,
                                  {{"epsilon", op.attrs.Float("epsilon")}});
  return FromOnnxOrder(y, op.attrs);
}

Value GroupNormalized(const Site& op) {
  if (op.attrs.Bool("channels_last")) return {};
  const Value x = op.in[0];
  const int64_t groups = op.attrs.Int("groups");
  const Size pixels = Product(SizesOf(x, 2, x.rank()));
  const Value rows = Reshape(
      x, groups == 0 ? Sizes{SizeOf(x, 0), SizeOf(x, 1), pixels}
                     : Sizes{SizeOf(x, 0), groups, SizeOf(x, 1).Over(groups).Times(pixels)});
  const Value standard = Call("standardize", {rows}, {{"epsilon", op.attrs.Float("epsilon")}});
  return Reshape(standard, SizesOf(x)) * AlongAxis(op.in[1], x, 1, "scale") +
         AlongAxis(op.in[2], x, 1, "bias");
}

// The type of an image in ONNX's order, at the size that the op's second input asks for.
ValueInfo ResizedType(Value x, const Site& op) {
  Shape shape = x.shape();
  std::ranges::copy(ShapeFrom(op.in[1]), shape.begin() + 2);
  return {{x.dtype(), shape}};
}

// Where the windows tile the image, it is an ordinary pool.
Rule Adaptive(const char* global, const char* pool) {
  return [=](const Site& op) {
    if (op.output().dtype != DType::kFloat32 || op.in[0].rank() > 4) return Value();
    const Value x = ToOnnxOrder(op.in[0], op.attrs);
    const ValueInfo type = ResizedType(x, op);
    const Shape from = x.shape().Sub(2, x.rank());
    const Shape to = type.shape.Sub(2, x.rank());
    if (to.Count() == 1) return FromOnnxOrder(op.writer.Write(type, global, {x}), op.attrs);
    Ints kernel;
    for (int i = 0; i < to.rank(); ++i) {
      if (std::min(from[i], to[i]) == kUnknownSize || from[i] % to[i] != 0) return Value();
      kernel.push_back(from[i] / to[i]);
    }
    return FromOnnxOrder(op.writer.Write(type, pool, {WithoutPadNode(x)},
                                         {{"kernel_shape", kernel}, {"strides", kernel}}),
                         op.attrs);
  };
}

// Resize's input "scales", if each axis grows by a power of two. Then no rounding can make Resize
// choose another size, or another pixel, than the op does.
Value ExactScales(Value x, const Site& op) {
  const auto& given = op.attrs.Get<Tensor>("scales");
  const Shape sizes = ShapeFrom(op.in[1]);
  std::vector<float> scales = {1, 1};
  for (int i = 0; i < sizes.rank(); ++i) {
    const auto from = static_cast<double>(x.shape()[i + 2]);
    const auto to = static_cast<double>(sizes[i]);
    if (given.size() == 0 && (from < 0 || to < 0)) return {};
    const double scale = given.size() == 0 ? to / from : given.At<double>(i);
    int exponent = 0;
    if (scale < 1 || std::frexp(scale, &exponent) != 0.5 || (to >= 0 && to != from * scale))
      return {};
    scales.push_back(static_cast<float>(scale));
  }
  return op.writer.Constant(Tensor::Of({x.rank()}, scales));
}

// Gathers exactly the pixels that the op takes. Resizing the pixels' indices tells which those are.
Value NearestPixels(Value x, const Site& op) {
  const auto& scales = op.attrs.Get<Tensor>("scales");
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    Attrs attrs = op.attrs;
    attrs.Set("channels_last", true);
    if (scales.size() > 0)
      attrs.Set("scales", Tensor::Of<double>({1}, {scales.At<double>(axis - 2)}));
    const Value numbers = Unsqueeze(Iota(x, SizeOf(x, axis), DType::kFloat64), {0, 2});
    const Values inputs = {numbers, Slice(op.in[1], 0, axis - 2, axis - 1)};
    const Value taken = Squeeze(op.def.lowering(inputs, attrs).front(), {0, 2});
    x = Call("index", {x, Cast(taken, DType::kInt64)}, {{"axis", axis}});
  }
  return x;
}

Value Interpolated(const Site& op) {
  const Attrs& attrs = op.attrs;
  const Value x = ToOnnxOrder(op.in[0], attrs);
  const bool corners = attrs.Bool("align_corners");
  const bool has_kernel = x.dtype() == DType::kFloat32 && x.rank() == 4;
  const Value scales = has_kernel && !corners ? ExactScales(x, op) : Value();
  const auto resize = [&](Attrs own) {
    const Value sizes = Concat({Vector(op.writer, SizesOf(x, 0, 2)), op.in[1]}, 0);
    const Values inputs = scales ? Values{x, {}, scales} : Values{x, {}, {}, sizes};
    return FromOnnxOrder(op.writer.Write(ResizedType(x, op), "Resize", inputs, std::move(own)),
                         attrs);
  };
  if (attrs.String("mode") == "nearest") {
    if (!scales) return FromOnnxOrder(NearestPixels(x, op), attrs);
    return resize({{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  }
  const bool follows_sizes = corners || attrs.Get<Tensor>("scales").size() == 0;
  if (attrs.String("mode") != "linear" || !has_kernel || !(scales || follows_sizes)) return {};
  // The two kinds of half pixel differ only for a size of 1, and runtimes tune the plain one.
  const char* centres = scales ? "half_pixel" : "pytorch_half_pixel";
  return resize({{"mode", "linear"},
                 {"coordinate_transformation_mode", corners                    ? "align_corners"
                                                    : attrs.Bool("half_pixel") ? centres
                                                                               : "asymmetric"}});
}

// ONNX Runtime wants an axis before that of the transform.
Value Transformed(const Site& op) {
  ValueInfo type = op.output();
  type.shape.insert(type.shape.begin(), 1);
  const Attrs attrs = {{"axis", type.rank() - 2},
                       {"inverse", op.attrs.Bool("inverse")},
                       {"onesided", op.attrs.Bool("onesided")}};
  return Squeeze(op.writer.Write(type, "DFT", {Unsqueeze(op.in[0], {0})}, attrs), {0});
}

}  // namespace

Rules LayerRules() {
  // These have shape rules for their kernels' sake: their lowerings need no size.
  const auto lowered = [](const Site& op) { return op.def.lowering(op.in, op.attrs); };
  return {
      {"softmax", OverRow("Softmax")},
      {"log_softmax", OverRow("LogSoftmax")},
      {"layer_norm", LayerNormalized},
      {"batch_norm", BatchNormalized},
      {"group_norm", GroupNormalized},
      {"adaptive_avg_pool", Adaptive("GlobalAveragePool", "AveragePool")},
      {"adaptive_max_pool", Adaptive("GlobalMaxPool", "MaxPool")},
      {"interpolate", Interpolated},
      {"dft", Transformed},
      {"blend", lowered},
      {"spread_blend", lowered},
      {"pick_along", lowered},
      {"spread_along", lowered},
      {"attention", lowered},
      {"attention_grad", lowered},
      {"attention_gradients", lowered},
  };
}

}  // namespace oarlock::onnx
