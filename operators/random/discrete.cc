// Random whole numbers. Each op takes a key first, as those of random.cc do.
#include <limits>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// With 53 random bits. A positive number times one of these always rounds to less than itself.
Value Units(Value key, Value shape) {
  return Call("random_unit", {key, shape}, {{"dtype", TypeAttr(DType::kFloat64)}});
}

// (key, shape): int64 numbers in [low, high).
Value DrawIntegers(Value key, Value shape, const Attrs& attrs) {
  const int64_t low = attrs.Int("low");
  const int64_t high = attrs.Int("high");
  Require(low < high, "low, ", low, ", must be below high, ", high);
  Require(low >= 0 || high <= kEnd + low, "the range from ", low, " to ", high, " is too wide");
  return Cast(Units(key, shape) * static_cast<double>(high - low), DType::kInt64) + low;
}

const Registered kRandInt = Composite("randint", DrawIntegers).Attr("low", 0).Attr("high", 2);

// (key, probabilities): ones and zeros.
Value DrawFlags(Value key, Value p, const Attrs&) {
  Check(p.dtype(), Accepts::kFloats);
  const Value flags = Cast(Units(key, ShapeOf(p)) < Cast(p, DType::kFloat64), DType::kInt64);
  return Cast(CheckedIndices(flags, (p >= 0) & (p <= 1), "a probability is not between 0 and 1"),
              p.dtype());
}

const Registered kBernoulli = Composite("bernoulli", DrawFlags).NoGradient();

// (key, weights, count): so many positions along the last axis, each as likely as its weight says.
Value DrawCategories(Inputs in, const Attrs& attrs) {
  Check(in[1].dtype(), Accepts::kFloats);
  Require(in[1].rank() > 0, "it cannot take a 0-d value");
  const Value key = in[0];
  const Value weights = Cast(in[1], DType::kFloat64);
  const Size count(in[2]);
  const Value sums = Call("cumsum", {weights}, {{"axis", -1}});
  const Value total = Slice(sums, -1, -1, kEnd);
  const Value valid = (Min(weights, {-1}, kKeepDims) >= 0) & (total > 0) &
                      (total < std::numeric_limits<double>::infinity());
  constexpr const char* kRule = "the weights must be finite, not negative, and not all zero";
  if (attrs.Bool("replacement")) {
    const Value shape = Vector(key.builder(), SizesWith(weights, weights.rank() - 1, count));
    return CheckedIndices(
        Call("searchsorted", {sums, Units(key, shape) * total}, {{"right", true}}), valid, kRule);
  }
  // A race: each category arrives after an exponential time, at the rate of its weight.
  const Value speeds = Where(weights > 0, weights / Abs(Log(1 - Units(key, ShapeOf(weights)))), -1);
  const Value winners =
      Call("argsort", {speeds, Vector(key.builder(), {count})}, {{"descending", true}});
  return CheckedIndices(CheckedIndices(winners, valid, kRule),
                        Sum(weights > 0, {-1}, kKeepDims) >= count.In(key.builder()),
                        "without replacement, there are too few weights above zero");
}

const Registered kMultinomial =
    Composite("multinomial", DrawCategories).Arity(3).Attr("replacement", false);

}  // namespace
}  // namespace oarlock
