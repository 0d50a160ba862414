// Losses.
#include <limits>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/nn/softmax.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

Value Reduced(Value losses, const Attrs& attrs) {
  const std::string& reduction = attrs.String("reduction");
  if (reduction == "mean") return Mean(losses);
  if (reduction == "sum") return Sum(losses);
  Require(reduction == "none", "the reduction must be 'mean', 'sum' or 'none', not '", reduction,
          "'");
  return losses;
}

Value SquaredError(Value x, Value target, const Attrs& attrs) {
  return Reduced(Square(x - target), attrs);
}

const Registered kMseLoss = Composite("mse_loss", SquaredError).Attr("reduction", "mean");

// A class with no probability on either side adds nothing, though 0 times -infinity is NaN.
Value SoftEntropy(Value x, Value labels, int axis, const Attrs& attrs) {
  Require(Compatible(x.shape(), labels.shape()), "soft labels must have the shape of the input");
  const Value logs = attrs.Bool("use_softmax") ? LogSoftmax(x, axis) : Log(x);
  const Value absent = Equal(labels, 0) & Equal(logs, -std::numeric_limits<double>::infinity());
  return Reduced(-Sum(labels * Where(absent, 0, logs), {axis}, kKeepDims), attrs);
}

// The label's element is picked by a comparison, so that the loss and its gradient are nothing but
// elementwise ops and row sums, which fuse.
Value HardEntropy(Value x, Value given, int axis, const Attrs& attrs) {
  RequireType(IsInteger(given.dtype()), "the labels must be integers, unless soft_label is set");
  const bool squeezed = given.rank() == x.rank() - 1;
  Value labels = Cast(squeezed ? Unsqueeze(given, {axis}) : given, DType::kInt64);
  Shape expected = x.shape();
  expected[axis] = 1;
  Require(Compatible(labels.shape(), expected), "there must be one label for each row");

  const int64_t ignored = attrs.Int("ignore_index");
  const Size classes = SizeOf(x, axis);
  labels = Call("check_index", {labels, classes.In(x.builder())},
                {{"what", "label"}, {"allow", Ints{ignored}}});
  const Value counts = NotEqual(labels, ignored);
  const Value rows = Maximum(Sum(Cast(counts, x.dtype())), 1);
  Sizes along_axis(x.rank() - axis, 1);
  along_axis[0] = classes;
  const Value chosen =
      Equal(Reshape(Iota(x, classes, DType::kInt32), along_axis), Cast(labels, DType::kInt32));
  const auto pick = [&](Value row) { return Sum(Where(chosen, row, 0), {axis}, kKeepDims); };

  Value losses;
  if (attrs.Bool("use_softmax")) {
    const Value shifted = ShiftByMaximum(x, axis);
    const Value total = Log(Sum(Exp(shifted), {axis}, kKeepDims));
    losses = Where(counts, total - pick(shifted), 0);
  } else {
    losses = -Log(Where(counts, pick(x), 1));
  }
  if (attrs.String("reduction") == "mean") return Sum(losses) / rows;
  return Reduced(squeezed ? Squeeze(losses, {axis}) : losses, attrs);
}

Value Entropy(Value x, Value labels, const Attrs& attrs) {
  Check(x.dtype(), Accepts::kFloats);
  const int axis = attrs.Axis("axis", x.rank());
  return (attrs.Bool("soft_label") ? SoftEntropy : HardEntropy)(x, labels, axis, attrs);
}

const Registered kCrossEntropy = Composite("cross_entropy", Entropy)
                                     .Attr("axis", -1)
                                     .Attr("ignore_index", -100)
                                     .Attr("reduction", "mean")
                                     .Attr("soft_label", false)
                                     .Attr("use_softmax", true);

}  // namespace
}  // namespace oarlock
