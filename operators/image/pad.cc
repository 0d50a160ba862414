// Padding.
#include "framework/registry.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// What continues an axis for `count` positions past its start, or with `after` its end.
Value Margin(Value x, int axis, int64_t count, bool after, const Attrs& attrs) {
  const std::string& mode = attrs.String("mode");
  Sizes shape = SizesOf(x);
  shape[axis] = count;
  if (mode == "constant")  // An integer type takes the whole part, as in a cast.
    return Full(x, shape, x.builder().Constant(Tensor::Scalar(x.dtype(), attrs.Float("value"))));
  const int64_t needed = mode == "replicate" ? 1 : mode == "reflect" ? count + 1 : count;
  Require(x.shape()[axis] == kUnknownSize || x.shape()[axis] >= needed, "axis ", axis,
          " is too short to pad by ", count, " in the mode '", mode, "'");
  Value part;
  if (mode == "replicate") part = after ? Slice(x, axis, -1, kEnd) : Slice(x, axis, 0, 1);
  if (mode == "circular") part = after ? Slice(x, axis, 0, count) : Slice(x, axis, -count, kEnd);
  if (mode == "reflect")
    part = after ? Slice(x, axis, -2, -2 - count, -1) : Slice(x, axis, count, 0, -1);
  return BroadcastTo(part, shape);
}

// `padding` is how much to add before and after each axis. A negative amount cuts.
Value Pad(Value x, const Attrs& attrs) {
  const Ints& padding = attrs.Get<Ints>("padding");
  const std::string& mode = attrs.String("mode");
  Require(mode == "constant" || mode == "reflect" || mode == "replicate" || mode == "circular",
          "the mode must be 'constant', 'reflect', 'replicate' or 'circular', not '", mode, "'");
  Require(std::ssize(padding) == 2 * int64_t{x.rank()}, "it takes two amounts for each axis");
  auto amount = padding.begin();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = *amount++;
    const int64_t after = *amount++;
    Require(std::max(before, after) < kEnd / 4 && std::min(before, after) > -kEnd / 4,
            "the padding is out of range");
    const int64_t start = std::max<int64_t>(-before, 0);
    Require(
        x.shape()[axis] == kUnknownSize || x.shape()[axis] >= start - std::min<int64_t>(after, 0),
        "it cuts more than axis ", axis, " has");
    Values parts = {before < 0 || after < 0 ? Slice(x, axis, start, after < 0 ? after : kEnd) : x};
    if (before > 0) parts.insert(parts.begin(), Margin(x, axis, before, false, attrs));
    if (after > 0) parts.push_back(Margin(x, axis, after, true, attrs));
    x = parts.size() > 1 ? Concat(parts, axis) : parts[0];
  }
  return x;
}

const Registered kPad =
    Composite("pad", Pad).Attr("padding", Ints{}).Attr("mode", "constant").Attr("value", 0.0);

}  // namespace
}  // namespace oarlock
