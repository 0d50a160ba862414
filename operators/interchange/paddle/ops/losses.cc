// Losses, and accuracy.
#include "operators/interchange/paddle/arguments.h"

namespace oarlock::paddle {
namespace {

Attrs ReductionOf(const Arguments& op) { return {{"reduction", op.Text("reduction", "mean")}}; }

Value CrossEntropyWithSoftmax(Arguments& op) {
  const Value x = op.Input("Logits");
  const int axis = op.Axis("axis", x.rank(), -1);
  const bool use_softmax = op.Bool("use_softmax", true);
  const Value losses = Call("cross_entropy", {x, op.Input("Label")},
                            {{"axis", axis},
                             {"ignore_index", op.Int("ignore_index", -100)},
                             {"reduction", "none"},
                             {"soft_label", op.Bool("soft_label")},
                             {"use_softmax", use_softmax}});
  op.Set("Loss", {losses.rank() < x.rank() ? Unsqueeze(losses, {axis}) : losses});
  return use_softmax ? Softmax(x, axis) : x;
}

const Translated kCrossEntropy("softmax_with_cross_entropy cross_entropy_with_softmax",
                               "Logits Label", "Softmax Loss", CrossEntropyWithSoftmax);

const Translated kNllLoss("nll_loss", "X Label Weight", "Out", [](Arguments& op) {
  Values inputs = {op.Input(), op.Input("Label")};
  if (const Value weight = op.Optional("Weight")) inputs.push_back(weight);
  return Call("nll_loss", inputs,
              ReductionOf(op).Set("ignore_index", op.Int("ignore_index", -100)));
});

const Translated kBceLoss("bce_loss", "X Label", "Out", [](Arguments& op) {
  return Call("binary_cross_entropy", {op.Input(), op.Input("Label")});
});

const Translated kLogLoss("log_loss", "Predicted Labels", "Loss", [](Arguments& op) {
  return Call("log_loss", {op.Input("Predicted"), op.Input("Labels")},
              {{"epsilon", op.Float("epsilon", 1e-4)}});
});

// "pos_weight" is not the user's: Paddle's function has already mixed it with the labels.
Value LogisticLoss(Arguments& op) {
  const Value x = op.Input();
  const Value labels = op.Input("Label");
  Value losses = Call("sigmoid_cross_entropy", {x, labels});
  if (const Value weight = op.Optional("pos_weight"))
    losses = losses + (1 - weight) * Call("log_sigmoid", {x});
  const Value counts = NotEqual(labels, op.Float("ignore_index", -100));
  losses = Where(counts, losses, 0);
  return op.Bool("normalize") ? losses / Maximum(Sum(Cast(counts, x.dtype())), 1) : losses;
}

const Translated kLogisticLoss("sigmoid_cross_entropy_with_logits", "X Label pos_weight", "Out",
                               LogisticLoss);

const Translated kKlDiv("kldiv_loss", "X Target", "Loss", [](Arguments& op) {
  const Value x = op.Input();
  const bool by_batch = op.Text("reduction") == "batchmean";
  Attrs attrs = by_batch ? Attrs{{"reduction", "sum"}} : ReductionOf(op);
  const Value loss =
      Call("kl_div", {x, op.Input("Target")}, attrs.Set("log_target", op.Bool("log_target")));
  return by_batch && x.rank() > 0 ? loss / Cast(SizeOf(x, 0).In(op.program()), x.dtype()) : loss;
});

const Translated kHuberLoss("huber_loss", "X Y", "Out", [](Arguments& op) {
  return Call("huber_loss", {op.Input("X"), op.Input("Y")},
              {{"delta", op.Float("delta", 1)}, {"reduction", "none"}});
});

const Translated kLabelSmooth("label_smooth", "X PriorDist", "Out", [](Arguments& op) {
  Values inputs = {op.Input()};
  if (const Value prior = op.Optional("PriorDist")) inputs.push_back(prior);
  return Call("label_smooth", inputs, {{"epsilon", op.Float("epsilon", 0)}});
});

// It takes the results of a top-k.
const Translated kAccuracy("accuracy", "Out Indices Label", "Accuracy Correct Total",
                           [](Arguments& op) {
                             const Value best = op.Input("Indices");
                             const Value labels =
                                 Reshape(Cast(op.Input("Label"), best.dtype()), {-1, 1});
                             const Value correct = Sum(Equal(best, labels));
                             const Value total = SizeOf(labels, 0).In(op.program());
                             op.Set("Correct", {Cast(correct, DType::kInt32)});
                             op.Set("Total", {Cast(total, DType::kInt32)});
                             return Cast(correct, DType::kFloat32) /
                                    Cast(Maximum(total, 1), DType::kFloat32);
                           });

}  // namespace
}  // namespace oarlock::paddle
