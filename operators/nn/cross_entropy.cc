// Losses over classes. They take (input, labels), and perhaps a weight for each class.
#include <limits>

#include "framework/passes/masks.h"
#include "operators/checks.h"
#include "operators/nn/along_axis.h"
#include "operators/nn/loss.h"
#include "operators/nn/softmax.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// Whether the op ignores a label other than the default. The default does not count as a mask here,
// since the executor looks for it in each run; see framework/passes/masks.h.
bool NamesIgnoredLabel(const Op& op) {
  return op.attrs.Int("ignore_index") != kDefaultIgnoredLabel;
}

// Integer labels, represented as masks. The label's element is picked by a comparison rather than a
// gather, so that the loss and its gradient are only elementwise ops and row sums, which fuse.
struct Choice {
  int axis;
  Value counts;  // Whether a row is not ignored.
  Value rows;    // How many rows count, and at least 1. The gradient needs it before the losses.
  Value chosen;  // Whether an element is its row's class.

  Value Pick(Value x) const { return Sum(Where(chosen, x, 0), {axis}, kKeepDims); }
};

Choice ChoiceOf(Value x, Value given, int axis, int64_t ignored) {
  Value labels = Cast(given.rank() < x.rank() ? Unsqueeze(given, {axis}) : given, DType::kInt64);
  Shape expected = x.shape();
  expected[axis] = 1;
  Require(Compatible(labels.shape(), expected), "there must be one label for each row");

  const Size classes = SizeOf(x, axis);
  labels = Call("check_index", {labels, classes.In(x.builder())},
                {{"what", "label"}, {"allow", Ints{ignored}}});
  const Value counts = NotEqual(labels, ignored);
  const Value rows = Maximum(Sum(Cast(counts, x.dtype())), 1);
  const Value numbers = AlongAxis(Iota(x, classes, DType::kInt32), x, axis, "class");
  return {axis, counts, rows, Equal(numbers, Cast(labels, DType::kInt32))};
}

// Weights and reduces the losses. A mean divides by the sum of the rows' weights if there are any,
// else by `rows` if that is given, and else by the number of losses.
Value Finish(Value losses, Value weights, Value rows, const Attrs& attrs) {
  if (weights) losses = losses * weights;
  if (attrs.String("reduction") != "mean" || !(weights || rows)) return Reduced(losses, attrs);
  if (!weights) return Sum(losses) / rows;
  const Value total = Sum(weights);
  return Sum(losses) / Where(Equal(total, 0), 1, total);
}

// As Finish, for integer labels, with one loss for each row. Without a reduction, the result has
// the shape of the labels.
Value FinishRows(Value losses, Inputs in, const Choice& choice, const Attrs& attrs) {
  Value weights;
  if (in.size() == 3) {
    weights = Where(choice.counts, choice.Pick(AlongAxis(in[2], in[0], choice.axis, "weight")), 0);
  }
  const Value result = Finish(losses, weights, choice.rows, attrs);
  return result.rank() > in[1].rank() ? Squeeze(result, {choice.axis}) : result;
}

Value Smoothed(Value labels, int axis, double epsilon) {
  return Call("label_smooth", {labels}, {{"epsilon", epsilon}, {"axis", axis}});
}

// Cross-entropy with soft labels. A class with probability 0 in both the input and the labels adds
// nothing, although 0 times -infinity is NaN.
Value SoftEntropy(Value x, Inputs in, Value labels, Value rows, int axis, const Attrs& attrs) {
  Require(Compatible(x.shape(), labels.shape()), "soft labels must have the shape of the input");
  const Value logs = attrs.Bool("use_softmax") ? LogSoftmax(x, axis)
                                               : Log(Where(Equal(labels, 0) & Equal(x, 0), 1, x));
  const Value absent = Equal(labels, 0) & Equal(logs, -std::numeric_limits<double>::infinity());
  const auto average = [&](Value row) { return Sum(labels * row, {axis}, kKeepDims); };
  const Value weights = in.size() == 3 ? average(AlongAxis(in[2], x, axis, "weight")) : Value();
  return Finish(-average(Where(absent, 0, logs)), weights, rows, attrs);
}

Value HardEntropy(Value x, const Choice& choice, const Attrs& attrs) {
  if (!attrs.Bool("use_softmax")) return -Log(Where(choice.counts, choice.Pick(x), 1));
  const Value shifted = ShiftByMaximum(x, choice.axis);
  const Value total = Log(Sum(Exp(shifted), {choice.axis}, kKeepDims));
  return Where(choice.counts, total - choice.Pick(shifted), 0);
}

Value Entropy(Inputs in, const Attrs& attrs) {
  const Value x = in[0];
  Check(x.dtype(), Accepts::kFloats);
  const int axis = attrs.Axis("axis", x.rank());
  const double smoothing = attrs.Float("label_smoothing");
  if (attrs.Bool("soft_label")) {
    const Value labels = smoothing == 0 ? in[1] : Smoothed(in[1], axis, smoothing);
    return SoftEntropy(x, in, labels, {}, axis, attrs);
  }
  RequireType(IsInteger(in[1].dtype()), "the labels must be integers, unless soft_label is set");
  const Choice choice = ChoiceOf(x, in[1], axis, attrs.Int("ignore_index"));
  // An ignored row may hold anything. Without smoothing, its loss is dropped at the end, so only
  // its gradient is masked here.
  const Value read = Where(choice.counts, x, smoothing == 0 ? Term(StopGradient(x)) : Term(1));
  if (smoothing == 0) return FinishRows(HardEntropy(read, choice, attrs), in, choice, attrs);
  const Value labels = Smoothed(Cast(choice.chosen, x.dtype()), axis, smoothing);
  return SoftEntropy(read, in, Where(choice.counts, labels, 0), choice.rows, axis, attrs);
}

const Registered kCrossEntropy = Composite("cross_entropy", Entropy)
                                     .Arity(2, 3)
                                     .Attr("axis", -1)
                                     .Attr("ignore_index", kDefaultIgnoredLabel)
                                     .Attr("reduction", "mean")
                                     .Attr("soft_label", false)
                                     .Attr("use_softmax", true)
                                     .Attr("label_smoothing", 0.0)
                                     .Traits(kCostly | kBounded | kFlushes)
                                     .Masks(NamesIgnoredLabel);

// The input holds logarithms of probabilities, with the classes along axis 1.
Value NegativeLogLikelihood(Inputs in, const Attrs& attrs) {
  Check(in[0].dtype(), Accepts::kFloats);
  RequireType(IsInteger(in[1].dtype()), "the labels must be integers");
  Require(in[0].rank() >= 2, "the input must be [batch, classes, ...]");
  const Choice choice = ChoiceOf(in[0], in[1], 1, attrs.Int("ignore_index"));
  return FinishRows(Where(choice.counts, -choice.Pick(in[0]), 0), in, choice, attrs);
}

const Registered kNllLoss = Composite("nll_loss", NegativeLogLikelihood)
                                .Arity(2, 3)
                                .Attr("ignore_index", kDefaultIgnoredLabel)
                                .Attr("reduction", "mean")
                                .Traits(kBounded)
                                .Masks(NamesIgnoredLabel);

}  // namespace
}  // namespace oarlock
