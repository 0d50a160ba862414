// Activations that have settings, dropout, and the losses.
#include "executor/convert/onnx/import/node.h"
#include "executor/convert/shapes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

Translated WithAlpha(const char* type, const char* ours, const char* attribute, double alpha) {
  return {type, [=](Node& node) {
            return Call(ours, {node.Input()}, {{attribute, node.Float("alpha", alpha)}});
          }};
}

const Translated kElu = WithAlpha("Elu", "elu", "alpha", 1);
const Translated kCelu = WithAlpha("Celu", "celu", "alpha", 1);
const Translated kLeakyRelu = WithAlpha("LeakyRelu", "leaky_relu", "slope", 0.01);
const Translated kThresholdedRelu =
    WithAlpha("ThresholdedRelu", "thresholded_relu", "threshold", 1);

const Translated kSelu("Selu", [](Node& node) {
  return Call(
      "selu", {node.Input()},
      {{"alpha", node.Float("alpha", 1.67326319)}, {"scale", node.Float("gamma", 1.05070102)}});
});

const Translated kHardSigmoid("HardSigmoid", [](Node& node) {
  return Call("hardsigmoid", {node.Input()},
              {{"slope", node.Float("alpha", 0.2)}, {"offset", node.Float("beta", 0.5)}});
});

const Translated kPRelu("PRelu", [](Node& node) {
  const Value x = node.Input();
  const Value negative = x < 0;
  return Where(negative, x * node.Input(1), x);
});

const Translated kShrink("Shrink", [](Node& node) {
  const Value x = node.Input();
  const Value outside = Abs(x) > node.Float("lambd", 0.5);
  return Where(outside, x - Call("sign", {x}) * node.Float("bias", 0), 0);
});

Value Swish(Node& node) {
  const double alpha = node.Float("alpha", 1);
  return alpha == 1 ? Call("silu", {node.Input()}) : node.Input() * Sigmoid(node.Input() * alpha);
}

Value Gelu(Node& node) {
  return Call("gelu", {node.Input()},
              {{"approximate", node.Choice("approximate", {"none", "tanh"}) == "tanh"}});
}

const Translated kSwish("Swish", Swish);
const Translated kGelu("Gelu", Gelu);
const Translated kSwiGlu("SwiGLU", [](Node& node) { return Swish(node) * node.Input(1); });
const Translated kGeGlu("GeGLU", [](Node& node) { return Gelu(node) * node.Input(1); });

// Before opset 13, a row is all of the axes from `axis` on.
const Translated kSoftmax("Softmax LogSoftmax Hardmax", [](Node& node) {
  const Value x = node.Input();
  const bool merges = node.opset() < 13;
  const int axis = node.Axis(merges ? 1 : -1, x.rank());
  const Value rows = merges ? Merged(x, axis, x.rank()) : x;
  Value y;
  if (node.type() == "Hardmax") {
    const Value best = ArgMax(rows, axis, kKeepDims);
    y = Cast(Equal(PositionsAlong(rows, axis), best), x.dtype());
  } else {
    y = node.type() == "Softmax" ? Softmax(rows, axis) : LogSoftmax(rows, axis);
  }
  return rows.rank() == x.rank() ? y : Reshape(y, SizesOf(x));
});

const Translated kDropout("Dropout", [](Node& node) -> Values {
  node.Ignore("seed");
  const Value x = node.Input();
  const Value ratio = node.Setting(1, "ratio");
  const Value training = node.Optional(2);
  const auto number = [&](Value setting, const char* what) {
    Require(setting.shape().Count() == 1, "the ", what, " must be one number");
    return node.Fixed(setting, what).At<double>(0);
  };
  const bool drops = training && number(training, "training mode") != 0;
  const double p = !drops ? 0 : ratio ? number(ratio, "ratio") : 0.5;
  const Value key = drops ? RandomKey(node.program()) : Value();
  const auto drop = [&](Value from) {
    return drops ? Call("dropout", {from, key}, {{"p", p}}) : from;
  };
  if (!node.Wants(1)) return {drop(x)};
  const Value kept = Cast(drop(Call("ones_like", {x})), DType::kBool);
  return {drop(x), node.opset() < 10 ? Cast(kept, x.dtype()) : kept};
});

const Translated kLoss("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", [](Node& node) {
  Values inputs = {node.Input(0), node.Input(1)};
  if (node.type() == "SoftmaxCrossEntropyLoss") inputs[0] = LogSoftmax(inputs[0], 1);
  if (const Value weights = node.Optional(2)) inputs.push_back(weights);
  const Attrs attrs = {{"ignore_index", node.Int("ignore_index", -kEnd)},
                       {"reduction", node.Choice("reduction", {"mean", "sum", "none"})}};
  return Values{Call("nll_loss", inputs, attrs), inputs[0]};
});

}  // namespace
}  // namespace oarlock::onnx::importing
