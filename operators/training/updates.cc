// The arithmetic of optimizers: one update op for each.
#include "operators/training/updates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string_view>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/math/statistics.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// The inputs of an update, by name.
struct Update {
  explicit Update(Inputs in)
      : parameter(in[update_input::kParameter]),
        gradient(in[update_input::kGradient]),
        rate(in[update_input::kRate]),
        step(in[update_input::kStep]),
        states(in.subspan(update_input::kFirstState)) {
    Check(parameter.dtype(), Accepts::kFloats);
    Require(Compatible(parameter.info(), gradient.info()),
            "the gradient does not match the parameter");
  }

  // Scalars are worked out in float64, and rounded once to the parameter's type.
  Value RateInFloat64() const { return Cast(rate, DType::kFloat64); }
  Value AsParameterType(Value scalar) const { return Cast(scalar, parameter.dtype()); }

  // The weight that a running average from zero has gathered by this step: 1 - beta^step.
  Value BiasCorrection(double beta) const {
    Require(beta >= 0 && beta < 1, "each beta must be in [0, 1)");
    const Value count = Cast(step, DType::kFloat64);
    return 1 - Pow(Term(beta).Like(count), count);
  }

  Value parameter;
  Value gradient;
  Value rate;
  Value step;
  Inputs states;
};

// An exponential moving average, which keeps the fraction `decay` of its old value.
Value MovingAverage(Value average, Value sample, double decay) {
  return average * decay + sample * (1 - decay);
}

Value SgdUpdate(Inputs in, const Attrs&) {
  const Update u(in);
  return u.parameter - u.gradient * u.AsParameterType(u.rate);
}

const Registered kSgd = Composite("sgd", SgdUpdate).Arity(4);

// States: the velocity.
Values MomentumUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double momentum = attrs.Float("momentum");
  const Value velocity = u.states[0] * momentum + u.gradient;
  const Value delta = attrs.Bool("use_nesterov") ? u.gradient + velocity * momentum : velocity;
  return {u.parameter - delta * u.AsParameterType(u.rate), velocity};
}

const Registered kMomentum = Composite("momentum", MomentumUpdate)
                                 .Arity(5)
                                 .Attr("momentum", 0.9)
                                 .Attr("use_nesterov", false)
                                 .Traits(kFlushes);

// States: the averages of the gradient and of its square, and for AMSGrad the maximum of the
// latter. Both bias corrections are combined into two scalars, so that each element costs one
// division.
Values AdamUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double beta1 = attrs.Float("beta1");
  const double beta2 = attrs.Float("beta2");
  const Value root = Sqrt(u.BiasCorrection(beta2));
  const Value rate = u.AsParameterType(u.RateInFloat64() * root / u.BiasCorrection(beta1));
  const Value epsilon = u.AsParameterType(root * attrs.Float("epsilon"));

  Values out = {u.parameter, MovingAverage(u.states[0], u.gradient, beta1),
                MovingAverage(u.states[1], u.gradient * u.gradient, beta2)};
  if (u.states.size() == 3) out.push_back(Maximum(u.states[2], out[2]));
  out[0] = u.parameter - out[1] * rate / (Sqrt(out.back()) + epsilon);
  return out;
}

const Registered kAdam = Composite("adam", AdamUpdate)
                             .Arity(6, 7)
                             .Attr("beta1", 0.9)
                             .Attr("beta2", 0.999)
                             .Attr("epsilon", 1e-8)
                             .Traits(kFlushes);

// Adam with decoupled weight decay: the parameter shrinks first, and the decay does not enter the
// moving averages.
Values AdamWUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  Values shrunk(in.begin(), in.end());
  shrunk[update_input::kParameter] =
      u.parameter * u.AsParameterType(1 - u.RateInFloat64() * attrs.Float("weight_decay"));
  return AdamUpdate(shrunk, attrs);
}

const Registered kAdamW = Composite("adamw", AdamWUpdate)
                              .Arity(6, 7)
                              .Attr("beta1", 0.9)
                              .Attr("beta2", 0.999)
                              .Attr("epsilon", 1e-8)
                              .Attr("weight_decay", 0.01)
                              .Traits(kFlushes);

// States: the average of the gradient, and the decaying maximum of its magnitude.
Values AdamaxUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double beta1 = attrs.Float("beta1");
  const Value mean = MovingAverage(u.states[0], u.gradient, beta1);
  const Value maximum =
      Maximum(Abs(u.gradient), u.states[1] * attrs.Float("beta2") + attrs.Float("epsilon"));
  return {
      u.parameter - mean / maximum * u.AsParameterType(u.RateInFloat64() / u.BiasCorrection(beta1)),
      mean, maximum};
}

const Registered kAdamax = Composite("adamax", AdamaxUpdate)
                               .Arity(6)
                               .Attr("beta1", 0.9)
                               .Attr("beta2", 0.999)
                               .Attr("epsilon", 1e-8)
                               .Traits(kFlushes);

// The product of 1 - q^i / 2 for i from 1 to `count`, given log(q). Each factor's logarithm is a
// power series in q^i, and the sum over i of each of its terms is geometric. So it needs no state.
Value WarmUpProduct(Value count, double log_q) {
  constexpr int kTerms = 52;  // Each is at most half of the one before.
  const Value k = Iota(count, kTerms, DType::kFloat64) + 1;
  const Value log_ratio = k * log_q;
  const Value sums = Call("expm1", {log_ratio * count}) / Call("expm1", {log_ratio});
  return Exp(-Sum(Exp(log_ratio - k * std::log(2.0)) / k * sums));
}

// Adam with Nesterov's momentum, which at step t is beta1 * (1 - q^t / 2), where q is
// 0.96^momentum_decay. States: as Adam's.
Values NAdamUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double beta1 = attrs.Float("beta1");
  const double beta2 = attrs.Float("beta2");
  const double decay = attrs.Float("momentum_decay");
  Require(decay >= 0, "momentum_decay cannot be ", decay);
  constexpr double kLeastDecay = 1e-30;  // As good as 0, at which a geometric sum would be 0 / 0.
  const double log_q = std::log(0.96) * std::max(decay, kLeastDecay);
  const Value count = Cast(u.step, DType::kFloat64);
  const Value momentum = beta1 * (1 - Exp(count * log_q) * 0.5);
  const Value next = beta1 * (1 - Exp((count + 1) * log_q) * 0.5);
  const Value product = (1 - u.BiasCorrection(beta1)) * WarmUpProduct(count, log_q);
  const Value root = Sqrt(u.BiasCorrection(beta2));
  const Value rate = u.RateInFloat64() * root;

  const Value mean = MovingAverage(u.states[0], u.gradient, beta1);
  const Value square = MovingAverage(u.states[1], u.gradient * u.gradient, beta2);
  const Value delta = mean * u.AsParameterType(rate * next / (1 - product * next)) +
                      u.gradient * u.AsParameterType(rate * (1 - momentum) / (1 - product));
  return {u.parameter - delta / (Sqrt(square) + u.AsParameterType(root * attrs.Float("epsilon"))),
          mean, square};
}

const Registered kNAdam = Composite("nadam", NAdamUpdate)
                              .Arity(6)
                              .Attr("beta1", 0.9)
                              .Attr("beta2", 0.999)
                              .Attr("epsilon", 1e-8)
                              .Attr("momentum_decay", 0.004)
                              .Traits(kFlushes);

// Rectified Adam. While the average of the squares spans too few samples to be trusted, a step uses
// the average of the gradient alone. States: as Adam's.
Values RAdamUpdate(Inputs in, const Attrs& attrs) {
  constexpr double kFewestSamples = 5;
  const Update u(in);
  const double beta1 = attrs.Float("beta1");
  const double beta2 = attrs.Float("beta2");
  const Value gathered = u.BiasCorrection(beta2);
  const double limit = 2 / (1 - beta2) - 1;
  const Value samples = limit - 2 * Cast(u.step, DType::kFloat64) * (1 - gathered) / gathered;
  const Value adapts = samples > kFewestSamples;
  const Value variance_ratio =
      (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples);
  const Value rate = u.RateInFloat64() / u.BiasCorrection(beta1) *
                     Sqrt(Where(adapts, variance_ratio * gathered, 1));

  const Value mean = MovingAverage(u.states[0], u.gradient, beta1);
  const Value square = MovingAverage(u.states[1], u.gradient * u.gradient, beta2);
  const Value divisor = Where(adapts, Sqrt(square) + attrs.Float("epsilon"), 1);
  return {u.parameter - mean * u.AsParameterType(rate) / divisor, mean, square};
}

const Registered kRAdam = Composite("radam", RAdamUpdate)
                              .Arity(6)
                              .Attr("beta1", 0.9)
                              .Attr("beta2", 0.999)
                              .Attr("epsilon", 1e-8)
                              .Traits(kFlushes);

// States: the sum of the gradient's squares.
Values AdagradUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const Value squares = u.states[0] + u.gradient * u.gradient;
  return {u.parameter -
              u.gradient * u.AsParameterType(u.rate) / (Sqrt(squares) + attrs.Float("epsilon")),
          squares};
}

const Registered kAdagrad =
    Composite("adagrad", AdagradUpdate).Arity(5).Attr("epsilon", 1e-6).Traits(kFlushes);

// States: the averages of the squares of the gradient and of the delta.
Values AdadeltaUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double rho = attrs.Float("rho");
  const double epsilon = attrs.Float("epsilon");
  const Value square = MovingAverage(u.states[0], u.gradient * u.gradient, rho);
  const Value delta = Sqrt((u.states[1] + epsilon) / (square + epsilon)) * u.gradient;
  return {u.parameter - delta * u.AsParameterType(u.rate), square,
          MovingAverage(u.states[1], delta * delta, rho)};
}

const Registered kAdadelta = Composite("adadelta", AdadeltaUpdate)
                                 .Arity(6)
                                 .Attr("rho", 0.95)
                                 .Attr("epsilon", 1e-6)
                                 .Traits(kFlushes);

// States: the last delta, the average of the gradient's square and, in the centered form, the
// average of the gradient.
Values RmsPropUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double rho = attrs.Float("rho");
  Values out = {u.parameter, u.states[0], MovingAverage(u.states[1], u.gradient * u.gradient, rho)};
  Value variance = out[2];
  if (u.states.size() == 3) {
    out.push_back(MovingAverage(u.states[2], u.gradient, rho));
    variance = variance - out[3] * out[3];
  }
  out[1] = u.states[0] * attrs.Float("momentum") +
           u.gradient * u.AsParameterType(u.rate) / Sqrt(variance + attrs.Float("epsilon"));
  out[0] = u.parameter - out[1];
  return out;
}

const Registered kRmsProp = Composite("rmsprop", RmsPropUpdate)
                                .Arity(6, 7)
                                .Attr("rho", 0.95)
                                .Attr("epsilon", 1e-6)
                                .Attr("momentum", 0.0)
                                .Traits(kFlushes);

// States: as Adam's. The delta is scaled to the parameter's own norm, unless either is zero. A
// parameter without weight decay is not scaled, unless `always_adapt` is set.
Values LambUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double beta1 = attrs.Float("beta1");
  const double beta2 = attrs.Float("beta2");
  const double decay = attrs.Float("weight_decay");
  const Value mean = MovingAverage(u.states[0], u.gradient, beta1);
  const Value square = MovingAverage(u.states[1], u.gradient * u.gradient, beta2);
  const Value deviation =
      Sqrt(square / u.AsParameterType(u.BiasCorrection(beta2))) + attrs.Float("epsilon");
  const Value delta =
      mean / u.AsParameterType(u.BiasCorrection(beta1)) / deviation + u.parameter * decay;

  Value rate = u.AsParameterType(u.rate);
  if (decay > 0 || attrs.Bool("always_adapt")) {
    const Value size = NormOfAll(Values{u.parameter});
    const Value length = NormOfAll(Values{delta});
    rate = rate * u.AsParameterType(Where((size > 0) & (length > 0), size / length, 1));
  }
  return {u.parameter - delta * rate, mean, square};
}

const Registered kLamb = Composite("lamb", LambUpdate)
                             .Arity(6)
                             .Attr("beta1", 0.9)
                             .Attr("beta2", 0.999)
                             .Attr("epsilon", 1e-6)
                             .Attr("weight_decay", 0.01)
                             .Attr("always_adapt", false)
                             .Traits(kFlushes);

// Scales all of its inputs alike, so that together their norm is at most `clip_norm`.
Values ClipByGlobalNorm(Inputs in, const Attrs& attrs) {
  const double limit = attrs.Float("clip_norm");
  Require(limit > 0, "clip_norm must be above 0, not ", limit);
  const Value scale = limit / Maximum(NormOfAll(in), limit);
  Values clipped;
  for (const Value gradient : in) clipped.push_back(gradient * Cast(scale, gradient.dtype()));
  return clipped;
}

const Registered kClipByGlobalNorm =
    Composite("clip_by_global_norm", ClipByGlobalNorm).Arity(1, kAnyNumber).Attr("clip_norm", 1.0);

}  // namespace

std::optional<IdleRows> IdleRowsOf(const OpDef& def, const Attrs& attrs) {
  constexpr std::array<std::string_view, 9> kByElement = {
      "adadelta", "adagrad", "adam", "adamax", "adamw", "momentum", "nadam", "radam", "rmsprop"};
  if (std::ranges::count(kByElement, def.name) == 0) return {};
  // Without an epsilon, Adagrad divides 0 by 0 in a row that has never been used.
  const bool stays =
      def.name == "adagrad" && attrs.Float("epsilon") >= std::numeric_limits<float>::min();
  return stays ? IdleRows::kStay : IdleRows::kChange;
}

}  // namespace oarlock
