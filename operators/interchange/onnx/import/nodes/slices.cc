// Ops that cut a tensor up.
#include <algorithm>
#include <utility>

#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"
#include "operators/tensor/slice.h"

namespace oarlock::onnx::importing {
namespace {

// `given` is a vector of `count` lengths.
Values SplitByVector(Value x, int axis, Value given, int64_t count) {
  if (given.info().IsConstant())
    return CallMany("split", {x}, {{"axis", axis}, {"sections", IntsOf(given.info().known)}});
  Sizes lengths = ElementsOf(WithLength(given, count));
  Size rest = SizeOf(x, axis);
  for (const Size& length : lengths) rest = rest.Minus(length);
  Value fits = Equal(rest.In(x.builder()), 0);
  for (const Size& length : lengths) fits = fits & (length.In(x.builder()) >= 0);
  lengths[0] = CheckedSize(lengths[0], fits, "the lengths do not add up to the axis");
  return SplitByLengths(x, axis, lengths);
}

// Without lengths the parts are equal, but for a shorter last one.
const Translated kSplit("Split", [](Node& node) {
  const Value x = node.Input();
  const int axis = node.Axis(0, x.rank());
  const int count = node.outputs();
  Require(count > 0 && node.Int("num_outputs", count) == count,
          "it has the wrong number of outputs");
  Value given = node.InputOrAttribute(1, "split");
  // In opset 1 the lengths have the type of the tensor.
  if (given && IsFloat(given.dtype())) given = node.Folded(Cast(node.Folded(given), DType::kInt64));
  if (given) return SplitByVector(x, axis, given, count);
  const Size size = SizeOf(x, axis);
  const bool is_even = !node.Has("num_outputs") || (size.is_known() && size.number() % count == 0);
  return is_even ? Split(x, count, axis)
                 : SplitByLengths(x, axis, Sizes(count, size.Plus(count - 1).Over(count)));
});

// Its second input has the length of each part, or one length for all but the last.
const Translated kSplitToSequence("SplitToSequence", [](Node& node) {
  constexpr int64_t kMostParts = 1 << 16;
  constexpr const char* kUndecided = "sequences whose length only a run can tell";
  const Value x = node.Input();
  const int axis = node.Axis(0, x.rank());
  const Value given = node.Optional(1);
  const bool keeps_axis = node.Bool("keepdims", true) || given;
  if (given && given.rank() > 0) {
    const int64_t count = given.shape().Count();
    RequireSupport(count != kUnknownSize, kUndecided);
    Require(count > 0, "it has no lengths");
    return node.MakeSequence(SplitByVector(x, axis, node.Folded(given), count));
  }
  const Size length = given ? Size(node.Folded(given)) : 1;
  const int64_t size = x.shape()[axis];
  RequireSupport(length.is_known() && size != kUnknownSize, kUndecided);
  Require(length.number() > 0, "a part cannot have the length ", length.number());
  const int64_t step = std::min(length.number(), size);
  Require(size <= step * kMostParts, "it has more than ", kMostParts, " parts");
  Values parts;
  for (int64_t start = 0; start < size; start += step) {
    const Value part = Slice(x, axis, start, start + step);
    parts.push_back(keeps_axis ? part : Squeeze(part, {axis}));
  }
  return node.MakeSequence(std::move(parts));
});

// The lowest int64 marks what inference does not know, so the next one stands for it.
Sizes SliceBounds(Node& node, Value bounds) {
  if (const Tensor known = node.Known(bounds)) {
    Shape numbers = IntsOf(known);
    std::ranges::replace(numbers, kUnknownElement, -kEnd);
    return SizesOf(numbers);
  }
  Sizes sizes = ElementsOf(bounds);
  for (Size& size : sizes) {
    if (!size.is_known()) size = Size(Maximum(size.In(node.program()), -kEnd));
  }
  return sizes;
}

// Going backward from before the axis, ONNX takes the first element, where our slice takes none.
Size BackwardStart(Value x, int axis, const Size& start) {
  if (start.is_known() && start.number() >= -1) return start;
  return Size(Maximum(start.In(x.builder()), -SizeOf(x, axis).In(x.builder())));
}

// Our slice has a fixed step, so this gathers.
Value SliceByUnknownStep(Value x, int axis, const Size& start, const Size& stop, Value step) {
  const Value size = SizeOf(x, axis).In(x.builder());
  const Value lowest = Minimum(Call("sign", {step}), 0);
  const auto resolve = [&](const Size& given) {
    const Value bound = given.In(x.builder());
    return Clip(bound + Where(bound < 0, size, 0), lowest, size + lowest);
  };
  const Value first = resolve(BackwardStart(x, axis, start));
  const Size count = CheckedSize(Size(Maximum(-FloorDivide(first - resolve(stop), step), 0)),
                                 NotEqual(step, 0), "the step cannot be 0");
  return Take(x, axis, Iota(x, count) * step + first);
}

const Translated kSlice("Slice", [](Node& node) {
  const bool by_attributes = node.opset() < 10;
  const Value given_starts = by_attributes ? node.Integers(node.List("starts")) : node.Input(1);
  const Value given_stops = by_attributes ? node.Integers(node.List("ends")) : node.Input(2);
  Value x = node.Input();
  Value axes = node.InputOrAttribute(3, "axes");
  Require(given_starts.rank() == 1, "the starts must be a vector");
  if (!axes) axes = node.Folded(Iota(x, SizeOf(given_starts, 0)));
  const AxesArgument along(node, axes, x.rank(), 0);
  const Sizes starts = SliceBounds(node, along.PerAxis(Cast(given_starts, DType::kInt64), 0));
  const Sizes stops = SliceBounds(node, along.PerAxis(Cast(given_stops, DType::kInt64), kEnd));
  const Sizes steps = node.Optional(4) ? SliceBounds(node, along.PerAxis(node.Input(4), 1))
                                       : Sizes(starts.size(), 1);
  for (size_t i = 0; i < starts.size(); ++i) {
    const auto axis = static_cast<int>(along.axes()[i]);
    if (!steps[i].is_known()) {
      x = SliceByUnknownStep(x, axis, starts[i], stops[i], steps[i].In(node.program()));
      continue;
    }
    const int64_t step = steps[i].number();
    x = Slice(x, axis, step < 0 ? BackwardStart(x, axis, starts[i]) : starts[i], stops[i], step);
  }
  return x;
});

}  // namespace
}  // namespace oarlock::onnx::importing
