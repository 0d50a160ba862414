// Reductions, running sums and products, and the search for extremes.
#include <limits>

#include "operators/control_flow/static_rnn.h"
#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// Reduces at least one axis, and keeps the reduced axes with size 1.
using Reducer = Value (*)(Value x, const Ints& axes);

// Each axis becomes two, a kept and a reduced one, and a run decides which of them has the size 1.
Value ReduceUnknownAxes(Node& node, Value x, Value axes, bool keep, Reducer reduce) {
  Value reduced = AxesMask(node, axes, x.rank());
  if (!node.Bool("noop_with_empty_axes"))
    reduced = Call("logical_or", {reduced, Equal(Product(SizesOf(axes)).In(node.program()), 0)});
  const Value sizes = ShapeOf(x);
  const Value kept = Where(reduced, 1, sizes);
  const Value pairs = Reshape(Stack({kept, Where(reduced, sizes, 1)}, 1), {2 * x.rank()});
  Ints odd = AxisRange(0, x.rank());
  for (int64_t& axis : odd) axis = 2 * axis + 1;
  const Value y = reduce(Call("reshape", {x, pairs}), odd);
  if (keep) return Call("reshape", {y, kept});
  const int64_t count = std::ssize(ElementsOf(WithStaticLength(node, axes, x.rank(), -1)));
  return Call("reshape", {y, SizesWithout(x, reduced, count)});
}

Value ReduceBy(Node& node, Value x, Reducer reduce) {
  const Value given = node.InputOrAttribute(1, "axes");
  const bool keep = node.Bool("keepdims", true);
  const bool none_by_default = node.Bool("noop_with_empty_axes");
  Ints axes = AxisRange(0, none_by_default ? 0 : x.rank());
  if (given && given.shape().Count() != 0) {
    const Tensor known = node.Known(given);
    if (!known) return ReduceUnknownAxes(node, x, given, keep, reduce);
    axes = CheckedAxes(IntsOf(known), x.rank());
  }
  if (axes.empty()) return Squeeze(reduce(Unsqueeze(x, {0}), {0}), {0});
  return keep ? reduce(x, axes) : Squeeze(reduce(x, axes), axes);
}

// Integers are computed in `wide`.
Translated Reduction(const char* type, DType wide, Reducer reduce) {
  return {type, [=](Node& node) {
            const Value x = node.Input();
            return Cast(ReduceBy(node, IsFloat(x.dtype()) ? x : Cast(x, wide), reduce), x.dtype());
          }};
}

// Unlike `max` and `min`, the primitives take an empty axis.
template <bool kLeast>
Value Extremes(Value x, const Ints& axes) {
  for (const int64_t axis : axes)
    x = Call(kLeast ? "reduce_min" : "reduce_max", {x}, {{"begin", axis}, {"end", axis + 1}});
  return x;
}

Value Total(Value x, const Ints& axes) { return Sum(x, axes, kKeepDims); }

const Translated kReduceSum = Reduction("ReduceSum", DType::kInt64, Total);
const Translated kReduceL1 = Reduction(
    "ReduceL1", DType::kInt64, [](Value x, const Ints& axes) { return Total(Abs(x), axes); });
const Translated kReduceSumSquare = Reduction(
    "ReduceSumSquare", DType::kInt64, [](Value x, const Ints& axes) { return Total(x * x, axes); });
const Translated kReduceProd =
    Reduction("ReduceProd", DType::kInt64, [](Value x, const Ints& axes) {
      return Call("prod", {x}, {{"axes", axes}, {"keepdim", true}});
    });
const Translated kReduceL2 = Reduction("ReduceL2", DType::kFloat64, [](Value x, const Ints& axes) {
  return Call("vector_norm", {x}, {{"axes", axes}, {"keepdim", true}});
});

// The mean of integers is exact, and rounded toward zero. Their sum may overflow, so the quotients
// and the remainders of the elements are added apart.
Value Average(Value x, const Ints& axes) {
  if (IsFloat(x.dtype())) return Mean(x, axes, kKeepDims);
  Size size = 1;
  for (const int64_t axis : axes) size = size.Times(SizeOf(x, static_cast<int>(axis)));
  const Value count = size.In(x.builder());
  const Value remainders = Total(Call("remainder", {x, count}), axes);
  const Value quotients = Total(FloorDivide(x, count), axes);
  const Value floor = quotients + FloorDivide(remainders, count);
  const Value is_inexact = NotEqual(Call("remainder", {remainders, count}), 0);
  return floor + Cast((floor < 0) & is_inexact, DType::kInt64);
}

const Translated kReduceMean = Reduction("ReduceMean", DType::kInt64, Average);
const Translated kReduceLogSum = Reduction(
    "ReduceLogSum", DType::kFloat64, [](Value x, const Ints& axes) { return Log(Total(x, axes)); });
const Translated kReduceLogSumExp =
    Reduction("ReduceLogSumExp", DType::kFloat64,
              [](Value x, const Ints& axes) { return LogSumExp(x, axes, kKeepDims); });

// The least of no bools is true, and the greatest false, as with uint8.
const Translated kReduceExtreme("ReduceMax ReduceMin", [](Node& node) {
  const Value x = node.Input();
  const Value numbers = x.dtype() == DType::kBool ? Cast(x, DType::kUInt8) : x;
  return Cast(
      ReduceBy(node, numbers, node.type() == "ReduceMin" ? Extremes<true> : Extremes<false>),
      x.dtype());
});

const Translated kArgExtreme("ArgMax ArgMin", [](Node& node) {
  const Value x = node.Input();
  const int axis = node.Axis(0, x.rank());
  const bool last = node.Bool("select_last_index");
  Value index = Call(node.type() == "ArgMax" ? "argmax" : "argmin",
                     {last ? ReversedAlong(x, axis) : x}, {{"axis", axis}});
  if (last) index = SizeOf(x, axis).Minus(1).In(node.program()) - index;
  return node.Bool("keepdims", true) ? index : Squeeze(index, {axis});
});

const Translated kTopK("TopK", [](Node& node) {
  node.Ignore("sorted");
  return CallMany("topk", {node.Input(), node.InputOrAttribute(1, "k")},
                  {{"axis", node.Int("axis", -1)}, {"largest", node.Bool("largest", true)}});
});

Value Cumulative(Node& node, Value x, int axis) {
  const bool sums = node.type() == "CumSum";
  const bool reverse = node.Bool("reverse");
  if (reverse) x = ReversedAlong(x, axis);
  if (node.Bool("exclusive"))
    x = Slice(Concat({Full(x, SizesWith(x, axis, 1), sums ? 0 : 1), x}, axis), axis, 0, -1);
  const Value y = Cast(Call(sums ? "cumsum" : "cumprod", {x}, {{"axis", axis}}), x.dtype());
  return reverse ? ReversedAlong(y, axis) : y;
}

// An axis that only a run can tell becomes the middle one of three.
const Translated kCumulative("CumSum CumProd", [](Node& node) {
  const Value x = node.Input();
  const Size given(node.Input(1));
  if (given.is_known()) return Cumulative(node, x, NormalizeAxis(given.number(), x.rank()));
  const Value positions = Iota(x, x.rank());
  const Value axis = Call("index", {positions, given.In(node.program())});
  const auto count = [&](Value among) { return Size(Call("prod", {Where(among, ShapeOf(x), 1)})); };
  const Sizes parts = {count(positions < axis), count(Equal(positions, axis)),
                       count(positions > axis)};
  return Reshape(Cumulative(node, Reshape(x, parts), 1), SizesOf(x));
});

// It accumulates in float64. Equal terms have no gap, even if they are infinite.
const Translated kLogCumSumExp("LogCumSumExp", [](Node& node) {
  const Value x = node.Input();
  const int axis = node.Axis(0, x.rank());
  const Value terms = Cast(WithAxisMoved(x, axis, 0), DType::kFloat64);
  const Value nothing =
      Full(terms, SizesOf(terms, 1, x.rank()), -std::numeric_limits<double>::infinity());
  StaticRnn rnn(node.program());
  rnn.Step([&] {
    const Value before = rnn.Memory(nothing);
    const Value term = rnn.StepInput(terms);
    const Value larger = Maximum(before, term);
    const Value gap = Where(Equal(before, term), 0, Minimum(before, term) - larger);
    const Value total = larger + Call("log1p", {Exp(gap)});
    rnn.UpdateMemory(before, total);
    rnn.StepOutput(total);
  });
  return WithAxisMoved(Cast(rnn.outputs()[0], x.dtype()), 0, axis);
});

}  // namespace
}  // namespace oarlock::onnx::importing
