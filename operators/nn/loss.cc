// Losses that compare element with element. Those over classes are in cross_entropy.cc.
#include "operators/nn/loss.h"

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {

Value Reduced(Value losses, const Attrs& attrs) {
  const std::string& reduction = attrs.String("reduction");
  if (reduction == "mean") return Mean(losses);
  if (reduction == "sum") return Sum(losses);
  Require(reduction == "none", "the reduction must be 'mean', 'sum' or 'none', not '", reduction,
          "'");
  return losses;
}

namespace {

// Broadcasting [n] against [n, 1] would silently compare every pair.
void CheckPair(Value x, Value labels) {
  CommonType(Values{x, labels}, Accepts::kFloats);
  Require(Compatible(x.shape(), labels.shape()), "the labels must have the shape of the input");
}

Value SquaredError(Value x, Value target, const Attrs& attrs) {
  return Reduced(Square(x - target), attrs);
}

const Registered kMseLoss =
    Composite("mse_loss", SquaredError).Attr("reduction", "mean").Traits(kBounded);

Value AbsoluteError(Value x, Value target, const Attrs& attrs) {
  return Reduced(Abs(x - target), attrs);
}

const Registered kL1Loss = Composite("l1_loss", AbsoluteError).Attr("reduction", "mean");

// Half the squared error up to `delta`, and linear beyond it.
Value Huber(Value x, Value target, const Attrs& attrs) {
  CheckPair(x, target);
  const double delta = attrs.Float("delta");
  Require(delta > 0, "delta must be above 0, not ", delta);
  const Value error = x - target;
  const Value slope = Clip(error, -delta, delta);
  return Reduced(slope * (error - slope * 0.5), attrs);
}

const Registered kHuberLoss =
    Composite("huber_loss", Huber).Attr("delta", 1.0).Attr("reduction", "mean");

// x holds logarithms. Where the target has no probability the term is 0, whatever x is.
Value Divergence(Value x, Value target, const Attrs& attrs) {
  CommonType(Values{x, target}, Accepts::kFloats);
  const bool logarithmic = attrs.Bool("log_target");
  const Value share = logarithmic ? Exp(target) : target;
  const Value absent = share <= 0;
  const Value logs = logarithmic ? target : Log(Where(absent, 1, target));
  return Reduced(share * Where(absent, 0, logs - x), attrs);
}

const Registered kKlDiv =
    Composite("kl_div", Divergence).Attr("log_target", false).Attr("reduction", "mean");

// Logarithms are clamped so that a probability of 0 or 1 costs at most kMaxNegativeLog. The
// gradient's divisor, p * (1 - p), is at least kLeastVariance.
constexpr double kMaxNegativeLog = 100;
constexpr double kLeastVariance = 1e-12;

Value ClampedLog(Value p) { return Maximum(Log(p), -kMaxNegativeLog); }
Value ClampedLog1m(Value p) { return Maximum(Call("log1p", {-p}), -kMaxNegativeLog); }

Value BinaryEntropy(Value p, Value labels, const Attrs&) {
  CheckPair(p, labels);
  return (labels - 1) * ClampedLog1m(p) - labels * ClampedLog(p);
}

Value BinaryEntropyGradient(const Forward& op, Value dy, int input) {
  const Value p = op.input(0);
  if (input == 1) return dy * (ClampedLog1m(p) - ClampedLog(p));
  return dy * (p - op.input(1)) / Maximum(p * (1 - p), kLeastVariance);
}

// One loss for each element.
const Registered kBinaryCrossEntropy =
    Composite("binary_cross_entropy", BinaryEntropy).Gradient(BinaryEntropyGradient);

// As binary_cross_entropy, but it is `epsilon` that keeps the logarithms finite.
Value LogLoss(Value p, Value labels, const Attrs& attrs) {
  CheckPair(p, labels);
  const double epsilon = attrs.Float("epsilon");
  return (labels - 1) * Log(1 - p + epsilon) - labels * Log(p + epsilon);
}

const Registered kLogLoss = Composite("log_loss", LogLoss).Attr("epsilon", 1e-4);

// (logits, labels), and perhaps a weight for the positive term. One loss for each element.
Value LogisticLoss(Inputs in, const Attrs&) {
  const Value x = in[0];
  const Value labels = in[1];
  CheckPair(x, labels);
  const Value yes = in.size() == 3 ? labels * in[2] : labels;
  const Value no = 1 - labels;
  // log(sigmoid(x)) and log(sigmoid(-x)) each equal log(sigmoid(|x|)) on one side of 0, and are |x|
  // less on the other. So one logarithm serves both terms, and there is no cancellation.
  const Value negative = x < 0;
  const Value size = Where(negative, -x, x);
  return size * Where(negative, yes, no) - (yes + no) * Call("log_sigmoid", {size});
}

const Registered kSigmoidCrossEntropy =
    Composite("sigmoid_cross_entropy", LogisticLoss).Arity(2, 3);

}  // namespace
}  // namespace oarlock
