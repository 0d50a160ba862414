// The arithmetic of optimizers. An update takes (parameter, gradient, learning rate, step,
// states...) and gives (parameter, states...). The rate is a float64 scalar, and the step counts
// from 1.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// The inputs of an update, by name.
struct Update {
  explicit Update(Inputs in)
      : parameter(in[0]), gradient(in[1]), rate(in[2]), step(in[3]), states(in.subspan(4)) {
    Check(parameter.dtype(), Accepts::kFloats);
    Require(Compatible(parameter.info(), gradient.info()),
            "the gradient does not match the parameter");
  }

  // Scalars are worked out in float64, and rounded once to the parameter's type.
  Value WideRate() const { return Cast(rate, DType::kFloat64); }
  Value Narrow(Value scalar) const { return Cast(scalar, parameter.dtype()); }

  // The weight that a running average from zero has gathered by this step: 1 - beta^step.
  Value Correction(double beta) const {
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

// A running average, which keeps this share of its old value.
Value Blend(Value average, Value sample, double kept) {
  return average * kept + sample * (1 - kept);
}

Value Descend(Inputs in, const Attrs&) {
  const Update u(in);
  return u.parameter - u.gradient * u.Narrow(u.rate);
}

const Registered kSgd = Composite("sgd", Descend).Arity(4);

// States: the velocity.
Values MomentumUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double momentum = attrs.Float("momentum");
  const Value velocity = u.states[0] * momentum + u.gradient;
  const Value move = attrs.Bool("use_nesterov") ? u.gradient + velocity * momentum : velocity;
  return {u.parameter - move * u.Narrow(u.rate), velocity};
}

const Registered kMomentum = Composite("momentum", MomentumUpdate)
                                 .Arity(5)
                                 .Attr("momentum", 0.9)
                                 .Attr("use_nesterov", false);

// States: the averages of the gradient and of its square, and for AMSGrad the peak of the latter.
// Both bias corrections are folded into two scalars, so that each element costs one division.
Values AdamUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double beta1 = attrs.Float("beta1");
  const double beta2 = attrs.Float("beta2");
  const Value root = Sqrt(u.Correction(beta2));
  const Value rate = u.Narrow(u.WideRate() * root / u.Correction(beta1));
  const Value epsilon = u.Narrow(root * attrs.Float("epsilon"));

  Values out = {u.parameter, Blend(u.states[0], u.gradient, beta1),
                Blend(u.states[1], u.gradient * u.gradient, beta2)};
  if (u.states.size() == 3) out.push_back(Maximum(u.states[2], out[2]));
  out[0] = u.parameter - out[1] * rate / (Sqrt(out.back()) + epsilon);
  return out;
}

const Registered kAdam = Composite("adam", AdamUpdate)
                             .Arity(6, 7)
                             .Attr("beta1", 0.9)
                             .Attr("beta2", 0.999)
                             .Attr("epsilon", 1e-8);

// Adam, on a parameter that has first shrunk. The decay does not pass through the averages.
Values AdamWUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  Values shrunk(in.begin(), in.end());
  shrunk[0] = u.parameter * u.Narrow(1 - u.WideRate() * attrs.Float("weight_decay"));
  return AdamUpdate(shrunk, attrs);
}

const Registered kAdamW = Composite("adamw", AdamWUpdate)
                              .Arity(6, 7)
                              .Attr("beta1", 0.9)
                              .Attr("beta2", 0.999)
                              .Attr("epsilon", 1e-8)
                              .Attr("weight_decay", 0.01);

// States: the average of the gradient, and the fading peak of its size.
Values AdamaxUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double beta1 = attrs.Float("beta1");
  const Value mean = Blend(u.states[0], u.gradient, beta1);
  const Value peak =
      Maximum(Abs(u.gradient), u.states[1] * attrs.Float("beta2") + attrs.Float("epsilon"));
  return {u.parameter - mean / peak * u.Narrow(u.WideRate() / u.Correction(beta1)), mean, peak};
}

const Registered kAdamax = Composite("adamax", AdamaxUpdate)
                               .Arity(6)
                               .Attr("beta1", 0.9)
                               .Attr("beta2", 0.999)
                               .Attr("epsilon", 1e-8);

// States: the sum of the gradient's squares.
Values AdagradUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const Value squares = u.states[0] + u.gradient * u.gradient;
  return {u.parameter - u.gradient * u.Narrow(u.rate) / (Sqrt(squares) + attrs.Float("epsilon")),
          squares};
}

const Registered kAdagrad = Composite("adagrad", AdagradUpdate).Arity(5).Attr("epsilon", 1e-6);

// States: the averages of the squares of the gradient and of the move.
Values AdadeltaUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double rho = attrs.Float("rho");
  const double epsilon = attrs.Float("epsilon");
  const Value square = Blend(u.states[0], u.gradient * u.gradient, rho);
  const Value move = Sqrt((u.states[1] + epsilon) / (square + epsilon)) * u.gradient;
  return {u.parameter - move * u.Narrow(u.rate), square, Blend(u.states[1], move * move, rho)};
}

const Registered kAdadelta =
    Composite("adadelta", AdadeltaUpdate).Arity(6).Attr("rho", 0.95).Attr("epsilon", 1e-6);

// States: the last move, the average of the gradient's square and, to centre that, of the gradient.
Values RmsPropUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double rho = attrs.Float("rho");
  Values out = {u.parameter, u.states[0], Blend(u.states[1], u.gradient * u.gradient, rho)};
  Value variance = out[2];
  if (u.states.size() == 3) {
    out.push_back(Blend(u.states[2], u.gradient, rho));
    variance = variance - out[3] * out[3];
  }
  out[1] = u.states[0] * attrs.Float("momentum") +
           u.gradient * u.Narrow(u.rate) / Sqrt(variance + attrs.Float("epsilon"));
  out[0] = u.parameter - out[1];
  return out;
}

const Registered kRmsProp = Composite("rmsprop", RmsPropUpdate)
                                .Arity(6, 7)
                                .Attr("rho", 0.95)
                                .Attr("epsilon", 1e-6)
                                .Attr("momentum", 0.0);

// States: as Adam's. The move is scaled to the parameter's own norm, unless either is zero. A
// parameter without decay is spared that, unless `always_adapt` is set.
Values LambUpdate(Inputs in, const Attrs& attrs) {
  const Update u(in);
  const double beta1 = attrs.Float("beta1");
  const double beta2 = attrs.Float("beta2");
  const double decay = attrs.Float("weight_decay");
  const Value mean = Blend(u.states[0], u.gradient, beta1);
  const Value square = Blend(u.states[1], u.gradient * u.gradient, beta2);
  const Value deviation = Sqrt(square / u.Narrow(u.Correction(beta2))) + attrs.Float("epsilon");
  const Value move = mean / u.Narrow(u.Correction(beta1)) / deviation + u.parameter * decay;

  Value rate = u.Narrow(u.rate);
  if (decay > 0 || attrs.Bool("always_adapt")) {
    const Value size = Sum(u.parameter * u.parameter);
    const Value length = Sum(move * move);
    const Value usable = (size > 0) & (length > 0);
    rate = rate * (Sqrt(Where(usable, size, 1)) / Sqrt(Where(usable, length, 1)));
  }
  return {u.parameter - move * rate, mean, square};
}

const Registered kLamb = Composite("lamb", LambUpdate)
                             .Arity(6)
                             .Attr("beta1", 0.9)
                             .Attr("beta2", 0.999)
                             .Attr("epsilon", 1e-6)
                             .Attr("weight_decay", 0.01)
                             .Attr("always_adapt", false);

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
