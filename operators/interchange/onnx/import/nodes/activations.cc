// Activations that have attributes, dropout, and the losses.
#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"
#include "operators/nn/softmax.h"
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

// Unlike our own op, it gives 0 for NaN.
const Translated kThresholdedRelu("ThresholdedRelu", [](Node& node) {
  return Where(node.Input() > node.Float("alpha", 1), node.Input(), 0);
});

const Translated kSelu("Selu", [](Node& node) {
  const bool is_old = node.opset() < 6;
  return Call("selu", {node.Input()},
              {{"alpha", node.Float("alpha", is_old ? 1.6732 : 1.67326319)},
               {"scale", node.Float("gamma", is_old ? 1.0507 : 1.05070102)}});
});

const Translated kHardSigmoid("HardSigmoid", [](Node& node) {
  return Call("hardsigmoid", {node.Input()},
              {{"slope", node.Float("alpha", 0.2)}, {"offset", node.Float("beta", 0.5)}});
});

// Before opset 7, a vector has a slope for each channel.
const Translated kPRelu("PRelu", [](Node& node) {
  const Value x = node.Input();
  const bool by_channel = node.opset() < 7 && node.Input(1).rank() == 1 && x.rank() > 2;
  const Value negative = x < 0;
  return Where(negative, x * (by_channel ? Along(node.Input(1), x, 1) : node.Input(1)), x);
});

const Translated kShrink("Shrink", [](Node& node) {
  const DType dtype = node.Input().dtype();
  const Value x = Cast(node.Input(), IsFloat(dtype) ? dtype : DType::kFloat64);
  const double limit = node.Float("lambd", 0.5);
  const double bias = node.Float("bias", 0);
  const Value above = Where(x > limit, x - bias, 0);
  const Value below = x < -limit;
  return Cast(Where(below, x + bias, above), dtype);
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

// Where one class is all but certain, the sum of the exponentials rounds to 1, and log_softmax
// gives it 0. This leaves that 1 out of the sum, and so keeps the digits that ONNX's tests ask for.
Value PreciseLogSoftmax(Value x, int axis) {
  const Value shifted = ShiftByMaximum(x, axis);
  const Value ones = Cast(Equal(shifted, 0), x.dtype());
  const Value rest = Sum(Exp(shifted) - ones, {axis}, kKeepDims);
  return shifted - Call("log1p", {rest + (Sum(ones, {axis}, kKeepDims) - 1)});
}

// Before opset 13, a row is all of the axes from `axis` on.
const Translated kSoftmax("Softmax LogSoftmax Hardmax", [](Node& node) {
  const Value x = node.Input();
  const bool merges = node.opset() < 13;
  const int axis = node.Axis(merges ? 1 : -1, x.rank());
  const Value rows = merges ? MergeAxes(x, axis, x.rank()) : x;
  Value y;
  if (node.type() == "Hardmax") {
    // An empty row has no maximum to find, so it gets an element.
    const Size spare(Cast(Equal(SizeOf(rows, axis).In(node.program()), 0), DType::kInt64));
    const Value best =
        ArgMax(Concat({rows, Full(rows, SizesWith(rows, axis, spare), 0)}, axis), axis, kKeepDims);
    y = Cast(Equal(PositionsAlong(rows, axis), best), x.dtype());
  } else {
    y = node.type() == "Softmax" ? Softmax(rows, axis) : PreciseLogSoftmax(rows, axis);
  }
  return rows.rank() == x.rank() ? y : Reshape(y, SizesOf(x));
});

// Our own op has a fixed probability.
Value Dropped(Node& node, Value x, Value key, Value probability) {
  if (const Tensor known = node.Known(probability))
    return Call("dropout", {x, key}, {{"p", known.At<double>(0)}});
  const Value kept = Uniform(key, SizesOf(x), 0, 1, x.dtype()) >= probability;
  return Where(kept, x / (1 - probability), 0);
}

// Opsets 7 to 11 cannot ask for training.
const Translated kDropout("Dropout", [](Node& node) -> Values {
  node.Ignore("seed");
  const Value x = node.Input();
  const Value given = node.InputOrAttribute(1, "ratio");
  const Value ratio = given ? Cast(Reshape(given, {}), x.dtype()) : Term(0.5).Like(x);
  const bool by_default = node.opset() < 7 && !node.Bool("is_test");
  const Value training = node.Optional(2)
                             ? node.Folded(Reshape(node.Input(2), {}))
                             : node.program().Constant(Tensor::Of<bool>({}, {by_default}));
  const bool drops = !training.info().IsConstant() || training.info().known.At<bool>(0);
  const Value key = drops ? RandomKey(node.program()) : Value();
  const auto drop = [&](Value from) {
    return drops ? Dropped(node, from, key, Where(training, ratio, 0)) : from;
  };
  if (!node.Wants(1)) return {drop(x)};
  const Value kept = Cast(drop(Call("ones_like", {x})), DType::kBool);
  return {drop(x), node.opset() < 10 ? Cast(kept, x.dtype()) : kept};
});

// Where no label counts, the mean is NaN. That of our own op is 0.
const Translated kLoss("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", [](Node& node) {
  const Value labels = Cast(node.Input(1), DType::kInt64);
  Values inputs = {node.Input(0), node.Input(1)};
  if (node.type() == "SoftmaxCrossEntropyLoss")
    inputs[0] = PreciseLogSoftmax(inputs[0], NormalizeAxis(1, inputs[0].rank()));
  const Value weights = node.Optional(2);
  if (weights) inputs.push_back(weights);
  const int64_t ignored = node.Int("ignore_index", -kEnd);
  const std::string reduction = node.Choice("reduction", {"mean", "sum", "none"});
  const Value loss =
      Call("nll_loss", inputs,
           {{"ignore_index", ignored}, {"reduction", reduction == "none" ? "none" : "sum"}});
  if (reduction != "mean") return Values{loss, inputs[0]};
  const Value label_weights = weights ? Call("gather", {weights, labels}) : Term(1).Like(loss);
  return Values{loss / Sum(Where(NotEqual(labels, ignored), label_weights, 0)), inputs[0]};
});

}  // namespace
}  // namespace oarlock::onnx::importing
