// Padding and cropping.
#include "operators/interchange/onnx/import/nodes/axes.h"

namespace oarlock::onnx::importing {
namespace {

// `before` and `after` have an amount for each of the axes.
Value PadAxes(Node& node, Value x, const Ints& axes, const Sizes& before, const Sizes& after,
              const std::string& mode, Value fill) {
  Sizes amounts(2 * x.shape().size(), 0);
  const Tensor number = node.Known(fill);
  // The plain op takes fixed attributes, repeats an axis at most once, and exports as one node.
  bool is_plain = number && IsFloat(x.dtype()) && mode != "circular";
  for (size_t i = 0; i < axes.size(); ++i) {
    amounts[2 * axes[i]] = before[i];
    amounts[2 * axes[i] + 1] = after[i];
    const int64_t size = x.shape()[axes[i]];
    for (const Size& amount : {before[i], after[i]}) {
      is_plain &= amount.is_known() && amount.number() >= 0 &&
                  (mode != "reflect" || size == kUnknownSize || amount.number() < size);
    }
  }
  const Value padding = Vector(node.program(), amounts);
  if (!is_plain) return Call("pad_by", {x, padding, fill}, {{"mode", mode}});
  return Call(
      "pad", {x},
      {{"padding", IntsOf(padding.info().known)}, {"mode", mode}, {"value", number.At<double>(0)}});
}

const Translated kPad("Pad", [](Node& node) {
  const Value x = node.Input();
  const std::string mode = node.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Value given = node.InputOrAttribute(2, "value");
  const Value fill =
      given && given.shape().Count() != 0 ? Reshape(Cast(given, x.dtype()), {}) : Term(0).Like(x);
  const AxesArgument along(node, node.Optional(3), x.rank(), x.rank());
  const Values sides =
      Split(node.Has("pads") ? node.InputOrAttribute(1, "pads") : node.Input(1), 2, 0);
  const Sizes before = ElementsOf(along.PerAxis(sides[0], 0));
  const Sizes after = ElementsOf(along.PerAxis(sides[1], 0));
  return PadAxes(node, x, along.axes(), before, after,
                 mode == "edge"   ? "replicate"
                 : mode == "wrap" ? "circular"
                                  : mode,
                 fill);
});

// An odd element is added to the end, or cut from it.
const Translated kCenterCropPad("CenterCropPad", [](Node& node) {
  const Value x = node.Input();
  const AxesArgument along(node, node.InputOrAttribute(2, "axes"), x.rank(), x.rank());
  const Sizes wanted = ElementsOf(along.PerAxis(node.Input(1), 0));
  Sizes before;
  Sizes after;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto axis = static_cast<int>(along.axes()[i]);
    const Value total = wanted[i].Minus(SizeOf(x, axis)).In(node.program());
    before.emplace_back(FloorDivide(total + Cast(total < 0, DType::kInt64), 2));
    after.push_back(Size(total).Minus(before.back()));
  }
  return PadAxes(node, x, along.axes(), before, after, "constant", Term(0).Like(x));
});

}  // namespace
}  // namespace oarlock::onnx::importing
