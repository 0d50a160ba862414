// Padding.
#include "framework/program/inference.h"
#include "framework/registry.h"
#include "operators/ops.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

const std::string& PaddingMode(const Attrs& attrs) {
  const std::string& mode = attrs.String("mode");
  Require(mode == "constant" || mode == "reflect" || mode == "replicate" || mode == "circular",
          "the mode must be 'constant', 'reflect', 'replicate' or 'circular', not '", mode, "'");
  return mode;
}

// The minimum length of an axis for a margin of `count` to be taken from a single slice of it.
int64_t LengthNeeded(const std::string& mode, int64_t count) {
  return mode == "replicate" ? 1 : mode == "reflect" ? count + 1 : count;
}

// The `count` positions of padding before the start of an axis, or with `after` past its end.
Value Margin(Value x, int axis, int64_t count, bool after, const Attrs& attrs) {
  const std::string& mode = attrs.String("mode");
  Sizes shape = SizesOf(x);
  shape[axis] = count;
  if (mode == "constant")  // An integer type takes the whole part, as in a cast.
    return Full(x, shape, x.builder().Constant(Tensor::Scalar(x.dtype(), attrs.Float("value"))));
  const int64_t needed = LengthNeeded(mode, count);
  Require(x.shape()[axis] == kUnknownSize || x.shape()[axis] >= needed, "axis ", axis,
          " is too short to pad by ", count, " in the mode '", mode, "'");
  Value part;
  if (mode == "replicate") part = after ? Slice(x, axis, -1, kEnd) : Slice(x, axis, 0, 1);
  if (mode == "circular") part = after ? Slice(x, axis, 0, count) : Slice(x, axis, -count, kEnd);
  if (mode == "reflect")
    part = after ? Slice(x, axis, -2, -2 - count, -1) : Slice(x, axis, count, 0, -1);
  return BroadcastTo(part, shape);
}

// Pads the axes from `axis` on by non-negative amounts.
Value WithMargins(Value x, int axis, const Ints& padding, const Attrs& attrs) {
  if (axis == x.rank()) return x;
  const int64_t before = padding[2 * int64_t{axis}];
  const int64_t after = padding[2 * int64_t{axis} + 1];
  const auto with_later_axes = [&](Value part) {
    return WithMargins(part, axis + 1, padding, attrs);
  };
  if (before == 0 && after == 0) return with_later_axes(x);
  // Where only the ends of a long axis feed its margins, the middle is a part of its own. It is
  // then copied once for all axes, and its gradient is a plain slice.
  constexpr int64_t kShortestSplitAxis = 16;  // In lengths of an end.
  const std::string& mode = attrs.String("mode");
  const int64_t end = LengthNeeded(mode, std::max(before, after));
  Values parts;
  if (mode != "constant" && x.shape()[axis] / kShortestSplitAxis >= end) {
    for (const auto& [start, stop] :
         {std::pair<int64_t, int64_t>{0, end}, {end, -end}, {-end, kEnd}})
      parts.push_back(with_later_axes(Slice(x, axis, start, stop)));
  } else {
    parts = {with_later_axes(x)};
  }
  const Value first = mode == "circular" ? parts.back() : parts.front();
  const Value last = mode == "circular" ? parts.front() : parts.back();
  if (before > 0) parts.insert(parts.begin(), Margin(first, axis, before, false, attrs));
  if (after > 0) parts.push_back(Margin(last, axis, after, true, attrs));
  return Concat(parts, axis);
}

// `padding` is how much to add before and after each axis. A negative amount crops.
Value Pad(Value x, const Attrs& attrs) {
  const Ints& padding = attrs.Get<Ints>("padding");
  PaddingMode(attrs);
  Require(std::ssize(padding) == 2 * int64_t{x.rank()}, "it takes two amounts for each axis");
  Ints rest = padding;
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
    if (before >= 0 && after >= 0) continue;
    // A margin repeats the uncropped axis.
    Values parts = {Slice(x, axis, start, after < 0 ? after : kEnd)};
    if (before > 0) parts.insert(parts.begin(), Margin(x, axis, before, false, attrs));
    if (after > 0) parts.push_back(Margin(x, axis, after, true, attrs));
    x = parts.size() > 1 ? Concat(parts, axis) : parts[0];
    rest[2 * int64_t{axis}] = rest[2 * int64_t{axis} + 1] = 0;
  }
  return WithMargins(x, 0, rest, attrs);
}

const Registered kPad = Composite("pad", Pad)
                            .Attr("padding", Ints{})
                            .Attr("mode", "constant")
                            .Attr("value", 0.0)
                            .Traits(kBounded);

bool IsZeroAmount(const Size& amount) { return amount.is_known() && amount.number() == 0; }

// Pads an axis by non-negative amounts. If they exceed its length, the axis is repeated as often as
// needed.
Value Extended(Value x, int axis, const Size& before, const Size& after, Value fill,
               const Attrs& attrs) {
  if (IsZeroAmount(before) && IsZeroAmount(after)) return x;
  const std::string& mode = attrs.String("mode");
  const bool by_slices =
      before.is_known() && after.is_known() &&
      x.shape()[axis] >= LengthNeeded(mode, std::max(before.number(), after.number()));
  if (mode == "constant" || by_slices) {
    const auto margin = [&](const Size& count, bool is_after) {
      return mode == "constant" ? Full(x, SizesWith(x, axis, count), fill)
                                : Margin(x, axis, count.number(), is_after, attrs);
    };
    Values parts = {x};
    if (!IsZeroAmount(before)) parts.insert(parts.begin(), margin(before, false));
    if (!IsZeroAmount(after)) parts.push_back(margin(after, true));
    return Concat(parts, axis);
  }
  const Value size = SizeOf(x, axis).In(x.builder());
  const Value added = before.Plus(after).In(x.builder());
  const Size length =
      CheckedSize(Size(size + added), Call("logical_or", {size > 0, Equal(added, 0)}),
                  "an empty axis can be padded only with a constant");
  Value sources = Iota(x, length) - before.In(x.builder());
  if (mode == "circular") sources = Call("remainder", {sources, size});
  if (mode == "reflect") {
    const Value period = (size - 1) * 2;
    const Value phase = Call("remainder", {sources, period});
    sources = Minimum(phase, period - phase);
  }
  return Take(x, axis, sources);
}

// (x, amounts, fill): like `pad`, but the amounts and the fill may be computed at run time, and the
// amounts may exceed the axis. Elements that a negative amount crops are not repeated at the other
// end.
Value PadBy(Inputs in, const Attrs& attrs) {
  Value x = in[0];
  const bool repeats = PaddingMode(attrs) != "constant";
  Require(std::ssize(KnownElements(in[1])) == 2 * int64_t{x.rank()},
          "it takes two amounts for each axis");
  Require(in[2].rank() == 0, "the value must be 0-d");
  RequireType(in[2].dtype() == x.dtype(), "the value must have the type of the input");
  const auto positive = [](Value amount) { return Size(Maximum(amount, 0)); };
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t first = 2 * int64_t{axis};
    const Value before = Slice(in[1], 0, first, first + 1);
    const Value after = Slice(in[1], 0, first + 1, first + 2);
    const auto cut = [&](Value from) {
      const Size start = positive(-before);
      if (IsZeroAmount(start) && IsZeroAmount(positive(-after))) return from;
      const Size stop = SizeOf(from, axis).Minus(positive(-after));
      return Slice(from, axis, start,
                   CheckedSize(stop, start.In(x.builder()) <= stop.In(x.builder()),
                               "the padding cuts more than the axis has"));
    };
    x = Extended(repeats ? cut(x) : x, axis, positive(before), positive(after), in[2], attrs);
    if (!repeats) x = cut(x);
  }
  return x;
}

const Registered kPadBy =
    Composite("pad_by", PadBy).Arity(3).SizeInput(1).Attr("mode", "constant").Traits(kBounded);

}  // namespace
}  // namespace oarlock
