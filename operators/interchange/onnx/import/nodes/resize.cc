// Resize and Upsample, one axis at a time. Positions are worked out in float32, as ONNX Runtime
// does.
#include <algorithm>
#include <optional>

#include "executor/convert/onnx/import/nodes/axes.h"
#include "operators/image/channels.h"
#include "operators/image/cubic.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

struct ResizedAxis {
  int axis;
  Size length;
  Value scale;
  Value start = {};  // Of the region that is cropped, as shares of the axis.
  Value end = {};
};

Value AsFloat(Node& node, const Size& size) {
  return Cast(size.In(node.program()), DType::kFloat32);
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

  bool crops() const { return coordinates_ == "tf_crop_and_resize"; }

  Value Resize(Value x, int axis, const ResizedAxis& to) const {
    const Value size = AsFloat(node_, SizeOf(x, axis));
    const Value source = Sources(size, to);
    const Value y = mode_ == "nearest"
                        ? Take(x, axis, Cast(Nearest(source, to.scale), DType::kInt64))
                        : Blend(x, axis, source, size, to.scale);
    if (!crops()) return y;
    const Value starts = source >= 0;
    const Value fill = Cast(Term(outside_).Like(source), x.dtype());
    return Where(Along(starts & (source <= size - 1), x, axis), y, fill);
  }

 private:
  // Where each new position lies among the old ones.
  Value Sources(Value size, const ResizedAxis& to) const {
    const Value i = Iota(size, to.length, DType::kFloat32);
    const Value last = AsFloat(node_, to.length) - 1;
    if (coordinates_ == "asymmetric") return i / to.scale;
    if (coordinates_ == "align_corners") return i * (size - 1) / Maximum(last, 1);
    if (crops()) {
      const Value extent = (to.end - to.start) * (size - 1);
      return to.start * (size - 1) + Where(last > 0, i * extent / last, extent * 0.5);
    }
    const Value centre = (i + 0.5) / to.scale;
    if (coordinates_ == "tf_half_pixel_for_nn") return centre;
    if (coordinates_ == "half_pixel") return centre - 0.5;
    if (coordinates_ == "pytorch_half_pixel") return Where(last > 0, centre - 0.5, 0);
    return (size - (last + 1) / to.scale) * 0.5 + centre - 0.5;
  }

  Value Nearest(Value source, Value scale) const {
    const auto down = [](Value x) { return Call("floor", {x}); };
    const auto up = [](Value x) { return Call("ceil", {x}); };
    if (node_.opset() < 11) return Where(scale < 1, up(source), down(source));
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
  Value Blend(Value x, int axis, Value source, Value size, Value scale) const {
    const int radius = mode_ == "linear" ? 1 : 2;
    const Value shrink = antialias_ ? Minimum(scale, 1) : Term(1).Like(scale);
    const Size reach =
        antialias_ ? Size(Cast(Call("ceil", {radius / shrink}), DType::kInt64)) : radius;
    const Size count = reach.Times(2);
    source = Unsqueeze(source, {1});
    const Value taps =
        Call("floor", {source}) + (Iota(x, count, DType::kFloat32) + 1 - AsFloat(node_, reach));
    Value weights = Weight(Abs(taps - source) * shrink);
    if (exclude_outside_) weights = Where(Equal(Clip(taps, 0, size - 1), taps), weights, 0);
    if (exclude_outside_ || antialias_) weights = weights / Sum(weights, {1}, kKeepDims);

    const auto term = [&](Value places, Value shares) {
      const Value pixels = Take(x, axis, Cast(places, DType::kInt64));
      return pixels * Along(Cast(shares, x.dtype()), x, axis);
    };
    if (!count.is_known()) return Sum(term(taps, weights), {axis + 1});
    Value sum;
    for (int64_t tap = 0; tap < count.number(); ++tap) {
      const auto column = [&](Value table) {
        return Call("select", {table}, {{"axis", 1}, {"index", tap}});
      };
      const Value places = column(taps);
      sum = sum ? sum + term(places, column(weights)) : term(places, column(weights));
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
Value Given(Node& node, int input) {
  const Value value = node.Optional(input);
  return value && value.shape().Count() != 0 ? node.Settled(value) : Value();
}

std::vector<ResizedAxis> Targets(Node& node, bool crops) {
  const Value x = node.Input();
  const bool is_old = node.opset() < 11;
  const Value region = is_old ? Value() : Given(node, 1);
  Value scales = Given(node, is_old ? 1 : 2);
  const Value sizes = Given(node, 3);
  const Ints axes = CheckedAxes(node.List("axes", AxisRange(0, x.rank())), x.rank());
  const std::string aspect =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const int64_t count = std::ssize(axes);
  Require(static_cast<bool>(scales) != static_cast<bool>(sizes), "it takes either scales or sizes");
  Require(Compatible((sizes ? sizes : scales).shape(), {count}),
          "it takes a scale or a size for each axis");
  Require(!crops || (region && Compatible(region.shape(), {2 * count})),
          "it takes a start and an end for each axis");

  Sizes old;
  for (const int64_t axis : axes) old.push_back(SizeOf(x, static_cast<int>(axis)));
  if (sizes)
    scales = Cast(sizes, DType::kFloat32) / Cast(Vector(node.program(), old), DType::kFloat32);
  const bool keeps_aspect = sizes && aspect != "stretch";
  if (keeps_aspect)
    scales = BroadcastTo(aspect == "not_larger" ? Min(scales) : Max(scales), {count});

  const auto element = [&](Value vector, int64_t i) {
    return node.Settled(Call("select", {vector}, {{"index", i}}));
  };
  std::vector<ResizedAxis> targets;
  for (int64_t i = 0; i < count; ++i) {
    const Value scale = element(scales, i);
    const Value exact = AsFloat(node, old[i]) * scale;
    const Value length = sizes && !keeps_aspect
                             ? element(sizes, i)
                             : Cast(keeps_aspect ? exact + 0.5 : exact, DType::kInt64);
    ResizedAxis& to = targets.emplace_back(
        ResizedAxis{static_cast<int>(axes[i]), Size(node.Settled(length)), scale});
    if (!crops) continue;
    to.start = Cast(element(region, i), DType::kFloat32);
    to.end = Cast(element(region, count + i), DType::kFloat32);
  }
  return targets;
}

const Translated kResize("Resize Upsample", [](Node& node) {
  const Resizer resizer(node);
  const Value image = node.Input();
  const bool blends = node.Text("mode", "nearest") != "nearest";
  RequireSupport(IsFloat(image.dtype()) || !blends, "interpolation between integers");
  std::vector<ResizedAxis> targets = Targets(node, resizer.crops());
  std::optional<Size> batch;
  std::erase_if(targets, [&](const ResizedAxis& to) {
    if (resizer.crops()) return false;
    const Tensor scale = node.Known(to.scale);
    if (scale) return scale.At<float>(0) == 1;
    if (to.length.is_known() && to.length.number() == image.shape()[to.axis] && Given(node, 3))
      return true;
    // Exporters ask for the batch size that there is. The last reshape fails if that is not so.
    if (to.axis == 0 && image.rank() >= 3 && !to.length.is_known()) batch = to.length;
    return to.axis == 0 && batch;
  });
  const bool by_pixels =
      image.rank() >= 3 &&
      std::ranges::all_of(targets, [](const ResizedAxis& to) { return to.axis >= 2; });
  Value x = by_pixels ? ChannelsLast(image) : image;
  std::ranges::sort(targets, std::greater(), &ResizedAxis::axis);
  for (const ResizedAxis& to : targets)
    x = resizer.Resize(x, by_pixels ? to.axis - 1 : to.axis, to);
  if (batch) x = Reshape(x, SizesWith(x, 0, *batch));
  return by_pixels ? ChannelsFirst(x) : x;
});

}  // namespace
}  // namespace oarlock::onnx::importing
