// Reductions over any axes, as users ask for them.
#include <algorithm>
#include <cmath>
#include <limits>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// A fold of more elements than this, over several last axes, takes the very last axis first. That
// gives it rows to share among threads, and lets it fuse with what computes them.
constexpr int64_t kLongestSingleFold = 4096;
constexpr int64_t kShortestRow = 16;

std::vector<bool> ReducedAxes(Value x, const Attrs& attrs) {
  const Ints& axes = attrs.Get<Ints>("axes");
  // A 0-d value has an axis 0, or -1, to reduce over.
  if (axes.empty() || (x.rank() == 0 && (axes == Ints{0} || axes == Ints{-1}))) {
    return std::vector<bool>(x.rank(), true);
  }
  return attrs.Axes("axes", x.rank());
}

// Folds each run of neighbouring axes, and keeps them with size 1.
Value Fold(const char* primitive, Value x, const std::vector<bool>& reduced) {
  for (int end = x.rank(); end > 0;) {
    int begin = end;
    while (begin > 0 && reduced[begin - 1]) --begin;
    if (end == x.rank() && x.shape().Count(begin, end) > kLongestSingleFold &&
        x.shape().back() >= kShortestRow) {
      begin = end - 1;
    }
    if (x.shape().Count(begin, end) != 1)
      x = Call(primitive, {x}, {{"begin", begin}, {"end", end}});
    end = std::min(begin, end - 1);
  }
  return x;
}

Value Finish(Value kept, const std::vector<bool>& reduced, const Attrs& attrs) {
  if (attrs.Bool("keepdim")) return kept;
  Sizes shape;
  for (int axis = 0; axis < kept.rank(); ++axis) {
    if (!reduced[axis]) shape.push_back(SizeOf(kept, axis));
  }
  return Reshape(kept, shape);
}

Value Total(Value x, const Attrs& attrs) {
  const auto reduced = ReducedAxes(x, attrs);
  return Finish(Fold("reduce_sum", IsFloat(x.dtype()) ? x : Cast(x, DType::kInt64), reduced),
                reduced, attrs);
}

// How many elements go into each result, in the type of `x`.
Value CountOf(Value x, const std::vector<bool>& reduced) {
  Size count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis]) count = count.Times(SizeOf(x, axis));
  }
  return count.is_known() ? Term(count.number()).Like(x) : Cast(count.In(x.builder()), x.dtype());
}

Value Average(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const auto reduced = ReducedAxes(x, attrs);
  const Value count = CountOf(x, reduced);
  return Finish(Fold("reduce_sum", x, reduced) / count, reduced, attrs);
}

// In two passes, so that a large mean costs no precision.
Value Variance(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const auto reduced = ReducedAxes(x, attrs);
  const Value count = CountOf(x, reduced);
  const Value squares =
      Fold("reduce_sum", Square(x - Fold("reduce_sum", x, reduced) / count), reduced);
  return Finish(squares / Maximum(count - attrs.Float("correction"), 0), reduced, attrs);
}

// The last of the running products, after a 1 that stands for an empty axis.
Value Multiplied(Value x, const Attrs& attrs) {
  const auto reduced = ReducedAxes(x, attrs);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (!reduced[axis]) continue;
    const Sizes kept = SizesWith(x, axis, 1);
    const Value running = Call("cumprod", {Concat({Full(x, kept, 1), x}, axis)}, {{"axis", axis}});
    x = Reshape(Slice(running, axis, -1, kEnd), kept);
  }
  return Finish(x, reduced, attrs);
}

// The gradient of the norm of zeros is zero, where that of the root would be infinite.
Value VectorNorm(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const double p = attrs.Float("p");
  const Ints& axes = attrs.Get<Ints>("axes");
  const bool keep = attrs.Bool("keepdim");
  if (std::isinf(p)) return p > 0 ? Max(Abs(x), axes, keep) : Min(Abs(x), axes, keep);
  if (p == 0) return Sum(Cast(NotEqual(x, 0), x.dtype()), axes, keep);
  const Value total = Sum(Pow(p == 2 ? x : Abs(x), p), axes, keep);
  if (p < 0) return Pow(total, 1 / p);
  const Value is_zero = Equal(total, 0);
  return Where(is_zero, 0, Pow(Where(is_zero, 1, total), 1 / p));
}

Value Extreme(const char* primitive, Value x, const Attrs& attrs) {
  const auto reduced = ReducedAxes(x, attrs);
  for (int axis = 0; axis < x.rank(); ++axis) {
    Require(!reduced[axis] || x.shape()[axis] != 0, "axis ", axis, " is empty");
  }
  return Finish(Fold(primitive, x, reduced), reduced, attrs);
}

Value Greatest(Value x, const Attrs& attrs) { return Extreme("reduce_max", x, attrs); }
Value Least(Value x, const Attrs& attrs) { return Extreme("reduce_min", x, attrs); }

// Equal extremes share the gradient evenly, which the rules of several folds in a row would not do.
Value SharedByExtremes(const Forward& op, Value dy) {
  const auto reduced = ReducedAxes(op.input(), op.attrs());
  Sizes kept;
  for (int axis = 0; axis < op.input().rank(); ++axis) {
    kept.push_back(reduced[axis] ? 1 : SizeOf(op.input(), axis));
  }
  const Value chosen = Equal(op.input(), Reshape(op.output(), kept));
  return Where(chosen, Reshape(dy, kept) / Fold("reduce_sum", Cast(chosen, dy.dtype()), reduced),
               0);
}

// Shifted by the maximum, so that exp cannot overflow. An infinite maximum is no use as a shift.
Value LogOfSumOfExp(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const auto reduced = ReducedAxes(x, attrs);
  const Value top = Fold("reduce_max", StopGradient(x), reduced);
  const Value shift = Where(Abs(top) < std::numeric_limits<double>::infinity(), top, 0);
  return Finish(Log(Fold("reduce_sum", Exp(x - shift), reduced)) + shift, reduced, attrs);
}

Define OverAxes(const char* name, Value (*lowering)(Value, const Attrs&)) {
  return Composite(name, lowering).Attr("axes", Ints{}).Attr("keepdim", false);
}

const Registered kSum = OverAxes("sum", Total);
const Registered kMean = OverAxes("mean", Average);
const Registered kVar = OverAxes("var", Variance).Attr("correction", 1.0);
const Registered kProd = OverAxes("prod", Multiplied);
const Registered kVectorNorm = OverAxes("vector_norm", VectorNorm).Attr("p", 2.0);
const Registered kMax = OverAxes("max", Greatest).Gradient(SharedByExtremes);
const Registered kMin = OverAxes("min", Least).Gradient(SharedByExtremes);
const Registered kLogSumExp = OverAxes("logsumexp", LogOfSumOfExp);

// The reverse of broadcast_to. Which axes it sums is known only with the sizes, so it has a shape
// rule of its own and is lowered in the plan.
ValueInfo SumToType(Inputs in, const Attrs&) {
  const Shape shape = ShapeFrom(in[1]);
  Require(Compatible(Broadcast(shape, in[0].shape()), in[0].shape()), "it is no broadcast of ",
          shape);
  return {{in[0].dtype(), shape}};
}

Value SumTo(Value x, Value sizes, const Attrs&) {
  const Shape shape = ShapeFrom(sizes);
  std::vector<bool> reduced(x.rank(), true);
  for (int axis = 0; axis < shape.rank(); ++axis)
    reduced[axis + x.rank() - shape.rank()] = shape[axis] == 1;
  return Call("reshape", {Fold("reduce_sum", x, reduced), sizes});
}

const Registered kSumTo =
    Composite("sum_to", SumTo)
        .SizeInput(1)
        .Infer(SumToType)
        .Gradient([](const Forward& op, Value dy) { return Call("expand_as", {dy, op.input()}); });

}  // namespace
}  // namespace oarlock
