// Reductions over any axes, as users ask for them.
#include "operators/math/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/math/moments.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {

Value Reduce(const char* primitive, Value x, const std::vector<bool>& reduced) {
  // A reduction of more elements than this over several trailing axes reduces the last axis first,
  // on its own. That gives it rows to share among threads, and lets it fuse with the ops that
  // compute them.
  constexpr int64_t kLongestSingleReduction = 4096;
  constexpr int64_t kShortestRow = 16;
  for (int end = x.rank(); end > 0;) {
    int begin = end;
    while (begin > 0 && reduced[begin - 1]) --begin;
    if (end == x.rank() && x.shape().Count(begin, end) > kLongestSingleReduction &&
        x.shape().back() >= kShortestRow) {
      begin = end - 1;
    }
    if (x.shape().Count(begin, end) != 1)
      x = Call(primitive, {x}, {{"begin", begin}, {"end", end}});
    end = std::min(begin, end - 1);
  }
  return x;
}

Value CountOf(Value x, const std::vector<bool>& reduced) {
  Size count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis]) count = count.Times(SizeOf(x, axis));
  }
  return count.is_known() ? Term(count.number()).Like(x) : Cast(count.In(x.builder()), x.dtype());
}

Value NormOfAll(Inputs tensors) {
  Values norms;
  for (const Value x : tensors) {
    Check(x.dtype(), Accepts::kFloats);
    // A float64 holds the square of any float32, which saves the pass that looks for a scale.
    norms.push_back(x.dtype() == DType::kFloat32 ? Sqrt(Sum(Square(Cast(x, DType::kFloat64))))
                                                 : Call("vector_norm", {x}));
  }
  return norms.size() == 1 ? norms[0] : Call("vector_norm", {Stack(norms, 0)});
}

namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

std::vector<bool> ReducedAxes(Value x, const Attrs& attrs) {
  const Ints& axes = attrs.Get<Ints>("axes");
  // A 0-d value has an axis 0, or -1, to reduce over.
  if (axes.empty() || (x.rank() == 0 && (axes == Ints{0} || axes == Ints{-1}))) {
    return std::vector<bool>(x.rank(), true);
  }
  return attrs.Axes("axes", x.rank());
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
  return Finish(Reduce("reduce_sum", IsFloat(x.dtype()) ? x : Cast(x, DType::kInt64), reduced),
                reduced, attrs);
}

Value Average(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const auto reduced = ReducedAxes(x, attrs);
  const Value count = CountOf(x, reduced);
  return Finish(Reduce("reduce_sum", x, reduced) / count, reduced, attrs);
}

// The pth root, with a gradient of 0 at 0, where the true derivative is infinite.
Value Root(Value x, double p) {
  const Value is_zero = Equal(x, 0);
  return Where(is_zero, 0, Pow(Where(is_zero, 1, x), 1 / p));
}

Value DegreesOfFreedom(const Sets& sets, const Attrs& attrs) {
  return Maximum(sets.count - attrs.Float("correction"), 0);
}

Value Variance(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const auto reduced = ReducedAxes(x, attrs);
  const Sets sets = SetsAlong(x, reduced);
  const Moments moments = MomentsOf(x, sets);
  const Value scaled = moments.squares / DegreesOfFreedom(sets, attrs);
  return Finish(scaled / moments.scale / moments.scale, reduced, attrs);
}

// Computed as a norm, since the variance may be out of range where its square root is not.
Value StandardDeviation(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const auto reduced = ReducedAxes(x, attrs);
  const Sets sets = SetsAlong(x, reduced);
  const Moments moments = MomentsOf(x, sets);
  const Value norm = Call("vector_norm", {moments.centred},
                          {{"axes", attrs.Get<Ints>("axes")}, {"keepdim", true}});
  return Finish(norm / Sqrt(DegreesOfFreedom(sets, attrs)) / moments.scale, reduced, attrs);
}

Value Multiplied(Value x, const Attrs& attrs) {
  const auto reduced = ReducedAxes(x, attrs);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (reduced[axis]) x = Call("axis_product", {x}, {{"axis", axis}});
  }
  return Finish(x, reduced, attrs);
}

Value VectorNorm(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const double p = attrs.Float("p");
  const Ints& axes = attrs.Get<Ints>("axes");
  const bool keep = attrs.Bool("keepdim");
  Require(!std::isnan(p), "p must be a number, not NaN");
  if (std::isinf(p)) return p > 0 ? Max(Abs(x), axes, keep) : Min(Abs(x), axes, keep);
  if (p == 0) return Sum(Cast(NotEqual(x, 0), x.dtype()), axes, keep);
  const auto reduced = ReducedAxes(x, attrs);
  if (p == 1) return Finish(Reduce("reduce_sum", Abs(x), reduced), reduced, attrs);
  // If the pth power of the dominant element would come close to overflow or underflow, all
  // elements are first divided by that element.
  const Value top = Reduce(p > 0 ? "reduce_max" : "reduce_min", Abs(StopGradient(x)), reduced);
  const double safe = std::ldexp(
      1.0,
      static_cast<int>(std::min((x.dtype() == DType::kFloat32 ? 60 : 900) / std::abs(p), 1000.0)));
  const Value is_extreme =
      Where(top > 1, top > safe, top < 1 / safe) & (top > 0) & (top < kUnbounded);
  const Value unit = Where(is_extreme, top, 1);
  const Value total = Reduce("reduce_sum", Pow((p == 2 ? x : Abs(x)) / unit, p), reduced);
  return Finish((p < 0 ? Pow(total, 1 / p) : Root(total, p)) * unit, reduced, attrs);
}

Value Extreme(const char* primitive, Value x, const Attrs& attrs) {
  const auto reduced = ReducedAxes(x, attrs);
  for (int axis = 0; axis < x.rank(); ++axis) {
    Require(!reduced[axis] || x.shape()[axis] != 0, "axis ", axis, " is empty");
  }
  return Finish(Reduce(primitive, x, reduced), reduced, attrs);
}

Value Greatest(Value x, const Attrs& attrs) { return Extreme("reduce_max", x, attrs); }
Value Least(Value x, const Attrs& attrs) { return Extreme("reduce_min", x, attrs); }

// Equal extremes share the gradient evenly. Chaining the gradients of several primitive reductions
// would share it unevenly.
Value SharedByExtremes(const Forward& op, Value dy) {
  const auto reduced = ReducedAxes(op.input(), op.attrs());
  Sizes kept;
  for (int axis = 0; axis < op.input().rank(); ++axis) {
    kept.push_back(reduced[axis] ? 1 : SizeOf(op.input(), axis));
  }
  const Value chosen = Equal(op.input(), Reshape(op.output(), kept));
  return Where(chosen, Reshape(dy, kept) / Reduce("reduce_sum", Cast(chosen, dy.dtype()), reduced),
               0);
}

// Shifted by the maximum, so that exp cannot overflow. An infinite maximum is no use as a shift.
Value LogOfSumOfExp(Value x, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const auto reduced = ReducedAxes(x, attrs);
  const Value top = Reduce("reduce_max", StopGradient(x), reduced);
  const Value shift = Where(Abs(top) < kUnbounded, top, 0);
  // A term of minus infinity has the gradient 0, even if all terms are.
  const Value total =
      Reduce("reduce_sum", Where(Equal(x, -kUnbounded), 0, Exp(x - shift)), reduced);
  const Value is_empty = Equal(total, 0);
  return Finish(Where(is_empty, top, Log(Where(is_empty, 1, total)) + shift), reduced, attrs);
}

Define OverAxes(const char* name, Value (*lowering)(Value, const Attrs&)) {
  return Composite(name, lowering).Attr("axes", Ints{}).Attr("keepdim", false);
}

const Registered kSum = OverAxes("sum", Total).Traits(kBounded);
const Registered kMean = OverAxes("mean", Average).Traits(kBounded);
const Registered kVar = OverAxes("var", Variance).Attr("correction", 1.0);
const Registered kStd = OverAxes("std", StandardDeviation).Attr("correction", 1.0);
const Registered kProd = OverAxes("prod", Multiplied);
const Registered kVectorNorm = OverAxes("vector_norm", VectorNorm).Attr("p", 2.0);
const Registered kMax = OverAxes("max", Greatest).Gradient(SharedByExtremes).Traits(kBounded);
const Registered kMin = OverAxes("min", Least).Gradient(SharedByExtremes).Traits(kBounded);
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
  return Call("reshape", {Reduce("reduce_sum", x, reduced), sizes});
}

const Registered kSumTo =
    Composite("sum_to", SumTo)
        .SizeInput(1)
        .Infer(SumToType)
        .Gradient([](const Forward& op, Value dy) { return Call("expand_as", {dy, op.input()}); });

}  // namespace
}  // namespace oarlock
