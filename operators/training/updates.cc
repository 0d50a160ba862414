// The arithmetic of optimizers. An update takes (parameter, gradient, learning rate, step,
// states...) and gives (parameter, states...). The rate is a float64 scalar, and the step counts
// from 1.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

void CheckUpdate(Inputs in) {
  Check(in[0].dtype(), Accepts::kFloats);
  Require(Compatible(in[0].info(), in[1].info()), "the gradient does not match the parameter");
}

Value Descend(Inputs in, const Attrs&) {
  CheckUpdate(in);
  return in[0] - in[1] * Cast(in[2], in[0].dtype());
}

const Registered kSgd = Composite("sgd", Descend).Arity(4);

// Both bias corrections are folded into two scalars, so that each element costs one division.
Values AdamUpdate(Inputs in, const Attrs& attrs) {
  CheckUpdate(in);
  const Value gradient = in[1];
  const double beta1 = attrs.Float("beta1");
  const double beta2 = attrs.Float("beta2");
  Require(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1, "each beta must be in [0, 1)");
  const Value step = Cast(in[3], DType::kFloat64);
  const auto correction = [&](double beta) { return 1 - Pow(Term(beta).Like(step), step); };
  const Value root = Sqrt(correction(beta2));
  const Value rate =
      Cast(Cast(in[2], DType::kFloat64) * root / correction(beta1), gradient.dtype());
  const Value epsilon = Cast(root * attrs.Float("epsilon"), gradient.dtype());

  const Value mean = in[4] * beta1 + gradient * (1 - beta1);
  const Value square = in[5] * beta2 + gradient * gradient * (1 - beta2);
  return {in[0] - mean * rate / (Sqrt(square) + epsilon), mean, square};
}

const Registered kAdam = Composite("adam", AdamUpdate)
                             .Arity(6)
                             .Attr("beta1", 0.9)
                             .Attr("beta2", 0.999)
                             .Attr("epsilon", 1e-8);

// Scales all of its inputs alike, so that together their norm is at most `clip_norm`.
Values ClipTogether(Inputs in, const Attrs& attrs) {
  const double limit = attrs.Float("clip_norm");
  Require(limit > 0, "clip_norm must be above 0, not ", limit);
  Value total;
  for (const Value gradient : in) {
    Check(gradient.dtype(), Accepts::kFloats);
    const Value squares = Cast(Sum(gradient * gradient), DType::kFloat64);
    total = total ? total + squares : squares;
  }
  const Value scale = limit / Maximum(Sqrt(total), limit);
  Values clipped;
  for (const Value gradient : in) clipped.push_back(gradient * Cast(scale, gradient.dtype()));
  return clipped;
}

const Registered kClipByGlobalNorm =
    Composite("clip_by_global_norm", ClipTogether).Arity(1, kAnyNumber).Attr("clip_norm", 1.0);

}  // namespace
}  // namespace oarlock
