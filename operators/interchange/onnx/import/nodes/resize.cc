// Resize and Upsample, one axis at a time. Positions are worked out in float64, so that those of a
// long axis keep their fractions.
#include <algorithm>
#include <cmath>
#include <limits>

#include "operators/image/channels.h"
#include "operators/image/cubic.h"
#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

struct ResizedAxis {
  int axis;
  Size length;
  Value scale;
  bool is_ratio;     // Whether the scale is a ratio of sizes, and not a float32 of the file.
  Value start = {};  // The region that is cropped, as fractions of the axis.
  Value end = {};
};

// A position that is this near to a whole number or a tie lies on it. A ratio of sizes is exact but
// for float64's rounding. For a tie under a float32 scale, the allowance is ONNX Runtime's.
constexpr double kRatioSlack = 1e-9;
constexpr double kFloat32Slack = 1e-6;

Value InFloat32(Value x) { return Cast(Cast(x, DType::kFloat32), DType::kFloat64); }

Value AsFloat(Node& node, const Size& size) {
  return Cast(size.In(node.program()), DType::kFloat64);
}

class Resizer {
 public:
  // Before opset 11 there were no choices.
  explicit Resizer(Node& node)
      : node_(node),
        mode_(node.Choice("mode", {"nearest", "linear", "cubic"})),
        coordinates_(node.opset() < 11
                         ? "asymmetric"
                         : node.Choice("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                        "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                        "tf_crop_and_resize"})),
        rounding_(node.Choice("nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        sharpness_(node.Float("cubic_coeff_a", kUsualSharpness)),
        outside_(node.Float("extrapolation_value", 0)),
        antialias_(node.Bool("antialias")),
        exclude_outside_(node.Bool("exclude_outside")) {}

  bool keeps_aspect() const {
    return node_.Text("keep_aspect_ratio_policy", "stretch") != "stretch";
  }
  bool crops() const { return coordinates_ == "tf_crop_and_resize"; }

  Value Resize(Value x, int axis, const ResizedAxis& to) const {
    const Value size = AsFloat(node_, SizeOf(x, axis));
    const Value source = Sources(size, to);
    const Value y = mode_ == "nearest" ? Take(x, axis, Cast(Nearest(source, to), DType::kInt64))
                                       : Interpolate(x, axis, source, size, to.scale);
    if (!crops()) return y;
    const Value starts = source >= 0;
    const Value fill = Cast(Term(outside_).Like(source), x.dtype());
    return Where(Along(starts & (source <= size - 1), x, axis), y, fill);
  }

 private:
  // Where each new position lies among the old ones.
  Value Sources(Value size, const ResizedAxis& to) const {
    const Value i = Iota(size, to.length, DType::kFloat64);
    const Value last = AsFloat(node_, to.length) - 1;
    // A scale of 0.6f stands for 3 / 5, and only in float32 does 3 / 0.6f give 5.
    const auto unscaled = [&](Value x) {
      return to.is_ratio || mode_ != "nearest" ? x / to.scale : InFloat32(x / to.scale);
    };
    if (coordinates_ == "asymmetric") return unscaled(i);
    if (coordinates_ == "align_corners") return i * (size - 1) / Maximum(last, 1);
    if (crops()) {
      const Value extent = (to.end - to.start) * (size - 1);
      return to.start * (size - 1) + Where(last > 0, i * extent / last, extent * 0.5);
    }
    const Value centre = unscaled(i + 0.5);
    // It would shift the batch and the channels too, which runtimes leave alone.
    if (coordinates_ == "tf_half_pixel_for_nn") return Where(Equal(to.scale, 1), i, centre);
    if (coordinates_ == "half_pixel") return centre - 0.5;
    if (coordinates_ == "pytorch_half_pixel") return Where(last > 0, centre - 0.5, 0);
    return (size - (last + 1) / to.scale) * 0.5 + centre - 0.5;
  }

  Value Nearest(Value source, const ResizedAxis& to) const {
    const bool to_nearest = node_.opset() >= 11 && rounding_.starts_with("round");
    const double slack = to_nearest && !to.is_ratio ? kFloat32Slack : kRatioSlack;
    const auto down = [&](Value x) { return Call("floor", {x + slack}); };
    const auto up = [&](Value x) { return Call("ceil", {x - slack}); };
    if (node_.opset() < 11) return Where(to.scale < 1, up(source), down(source));
    if (rounding_ == "floor") return down(source);
    if (rounding_ == "ceil") return up(source);
    return rounding_ == "round_prefer_ceil" ? down(source + 0.5) : up(source - 0.5);
  }

  // A triangle, or Keys' cubic kernel.
  Value Weight(Value d) const {
    if (mode_ == "linear") return Maximum(1 - d, 0);
    const Value near = NearWeight(d, sharpness_);
    const Value far = Where(d < 2, FarWeight(d, sharpness_), 0);
    return Where(d <= 1, near, far);
  }

  // Against aliasing, the kernel widens as much as the axis shrinks.
  Value Interpolate(Value x, int axis, Value source, Value size, Value scale) const {
    const int radius = mode_ == "linear" ? 1 : 2;
    const Value shrink = antialias_ ? Minimum(scale, 1) : Term(1).Like(scale);
    const Size half_width =
        antialias_ ? Size(Cast(Call("ceil", {radius / shrink}), DType::kInt64)) : radius;
    const Size count = half_width.Times(2);
    source = Unsqueeze(source, {1});
    const Value taps = Call("floor", {source}) +
                       (Iota(x, count, DType::kFloat64) + 1 - AsFloat(node_, half_width));
    Value weights = Weight(Abs(taps - source) * shrink);
    if (exclude_outside_) weights = Where(Equal(Clip(taps, 0, size - 1), taps), weights, 0);
    if (exclude_outside_ || antialias_) weights = weights / Sum(weights, {1}, kKeepDims);

    const auto term = [&](Value positions, Value factors) {
      const Value pixels = Take(x, axis, Cast(positions, DType::kInt64));
      return pixels * Along(Cast(factors, x.dtype()), x, axis);
    };
    if (!count.is_known()) return Sum(term(taps, weights), {axis + 1});
    Value sum;
    for (int64_t tap = 0; tap < count.number(); ++tap) {
      const auto column = [&](Value table) {
        return Call("select", {table}, {{"axis", 1}, {"index", tap}});
      };
      const Value positions = column(taps);
      sum = sum ? sum + term(positions, column(weights)) : term(positions, column(weights));
    }
    return sum;
  }

  Node& node_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double sharpness_;
  double outside_;
  bool antialias_;
  bool exclude_outside_;
};

// An empty vector leaves an input out too.
Value NonEmptyInput(Node& node, int input) {
  const Value value = node.Optional(input);
  return value && value.shape().Count() != 0 ? node.Folded(value) : Value();
}

std::vector<ResizedAxis> Targets(Node& node, bool crops) {
  const Value x = node.Input();
  const bool is_old = node.opset() < 11;
  const Value region = is_old ? Value() : NonEmptyInput(node, 1);
  Value scales =
      node.Has("scales") ? node.InputOrAttribute(1, "scales") : NonEmptyInput(node, is_old ? 1 : 2);
  const Value sizes = NonEmptyInput(node, 3);
  const Ints axes = CheckedAxes(node.List("axes", AxisRange(0, x.rank())), x.rank());
  const std::string aspect =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const int64_t count = std::ssize(axes);
  // Beside sizes, scales of an unknown length can only be empty.
  if (sizes && scales && !scales.shape().IsKnown()) scales = {};
  Require(static_cast<bool>(scales) != static_cast<bool>(sizes), "it takes either scales or sizes");
  Require(Compatible((sizes ? sizes : scales).shape(), {count}),
          "it takes a scale or a size for each axis");
  Require(!crops || (region && Compatible(region.shape(), {2 * count})),
          "it takes a start and an end for each axis");

  Sizes old;
  for (const int64_t axis : axes) old.push_back(SizeOf(x, static_cast<int>(axis)));
  scales = Cast(WithLength(sizes ? sizes : scales, count), DType::kFloat64);
  if (sizes) scales = scales / Cast(Vector(node.program(), old), DType::kFloat64);
  const bool keeps_aspect = sizes && aspect != "stretch";
  if (keeps_aspect)
    scales = BroadcastTo(aspect == "not_larger" ? Min(scales) : Max(scales), {count});

  const auto element = [&](Value vector, int64_t i) {
    return node.Folded(Call("select", {vector}, {{"index", i}}));
  };
  std::vector<ResizedAxis> targets;
  for (int64_t i = 0; i < count; ++i) {
    const Value scale = element(scales, i);
    const Value exact = AsFloat(node, old[i]) * scale;
    const Value length =
        sizes && !keeps_aspect
            ? element(sizes, i)
            : Cast(keeps_aspect ? exact + (0.5 + kRatioSlack) : InFloat32(exact), DType::kInt64);
    const Tensor known = node.Known(scale);
    const Size new_size(node.Folded(length));
    // With sizes, the scales are known only all at once.
    const bool keeps_size =
        sizes && !keeps_aspect && new_size.is_known() && new_size.number() == x.shape()[axes[i]];
    if (!crops && (keeps_size || (known && known.At<double>(0) == 1))) continue;
    ResizedAxis& to = targets.emplace_back(
        ResizedAxis{static_cast<int>(axes[i]), new_size, scale, static_cast<bool>(sizes)});
    if (!crops) continue;
    to.start = Cast(element(region, i), DType::kFloat64);
    to.end = Cast(element(region, count + i), DType::kFloat64);
  }
  return targets;
}

// Exporters ask for the batch size and the channels that there are, but only a plan can tell that.
// So the axis goes whole to one of two parts, of which only the second is resized. The empty part
// costs nothing.
Value ResizeIfAsked(Node& node, const Resizer& resizer, Value x, int axis, ResizedAxis to) {
  const Value size = SizeOf(x, axis).In(node.program());
  const Value length = to.length.In(node.program());
  const Value stays = to.is_ratio ? Equal(length, size) : Equal(to.scale, 1);
  const Size kept(Where(stays, size, 0));
  const Size whole = to.length;
  to.length = Size(length - kept.In(node.program()));
  const Value resized = resizer.Resize(Slice(x, axis, kept, kEnd), axis, to);
  return Reshape(Concat({Slice(x, axis, 0, kept), resized}, axis), SizesWith(x, axis, whole));
}

// Integers are interpolated as floats, and rounded to the nearest that their type holds.
Value RoundedTo(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return VisitAnyDType(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const double top = std::nextafter(static_cast<double>(Limits::max()) + 1, 0.0);
    return Cast(Clip(Call("round", {x}), static_cast<double>(Limits::lowest()), top), dtype);
  });
}

const Translated kResize("Resize Upsample", [](Node& node) {
  const Resizer resizer(node);
  const DType dtype = node.Input().dtype();
  const bool interpolates = node.Text("mode", "nearest") != "nearest";
  const Value image = Cast(node.Input(), interpolates && !IsFloat(dtype) ? DType::kFloat64 : dtype);
  std::vector<ResizedAxis> targets = Targets(node, resizer.crops());
  const bool is_image = image.rank() >= 3;
  const bool channels_last =
      is_image && std::ranges::none_of(targets, [](const ResizedAxis& to) { return to.axis == 1; });
  Value x = channels_last ? ChannelsLast(image) : image;
  std::ranges::sort(targets, std::greater(), &ResizedAxis::axis);
  for (const ResizedAxis& to : targets) {
    const int axis = channels_last && to.axis > 0 ? to.axis - 1 : to.axis;
    x = is_image && to.axis < 2 && !resizer.crops() && !resizer.keeps_aspect()
            ? ResizeIfAsked(node, resizer, x, axis, to)
            : resizer.Resize(x, axis, to);
  }
  return RoundedTo(channels_last ? ChannelsFirst(x) : x, dtype);
});

}  // namespace
}  // namespace oarlock::onnx::importing
