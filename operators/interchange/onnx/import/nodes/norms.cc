// Normalisation.
#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// `stash_type` asks for float32 where the input is narrower, and ours never is.
double Epsilon(Node& node) {
  node.Ignore("stash_type");
  return node.Float("epsilon", 1e-5);
}

const Translated kBatchNormalization("BatchNormalization", [](Node& node) {
  node.Ignore("is_test");  // Before opset 14, only the further outputs tell of training.
  const double momentum = node.Float("momentum", 0.9);
  Values inputs = node.InputsFrom(0);
  for (Value& input : inputs) input = Cast(input, node.Input().dtype());
  Attrs attrs = {{"epsilon", Epsilon(node)}};
  if (!node.Bool("spatial", true)) {
    // With statistics for each element, each is a channel.
    const Value x = inputs[0];
    Require(x.rank() >= 2, "it takes a batch and channels");
    for (Value& input : inputs) input = Flattened(input);
    inputs[0] = AsMatrix(x, 1);
    return Values{Reshape(Call("batch_norm", inputs, attrs), SizesOf(x))};
  }
  return node.Bool("training_mode")
             ? CallMany("batch_norm_training", inputs, attrs.Set("momentum", momentum))
             : CallMany("batch_norm", inputs, attrs);
});

const Translated kInstanceNormalization("InstanceNormalization", [](Node& node) {
  return Call("group_norm", node.InputsFrom(0), {{"epsilon", Epsilon(node)}, {"groups", 0}});
});

// Before opset 21, the scale and the bias are for each group.
const Translated kGroupNormalization("GroupNormalization", [](Node& node) {
  const Value x = node.Input();
  const int64_t groups = node.Int("num_groups");
  Require(groups > 0 && x.rank() >= 2, "it takes channels, and at least one group");
  const auto by_channel = [&](Value row) {
    if (node.opset() >= 21) return row;
    return Call("repeat_interleave", {row, SizeOf(x, 1).Over(groups).In(node.program())});
  };
  return Call("group_norm", {x, by_channel(node.Input(1)), by_channel(node.Input(2))},
              {{"epsilon", Epsilon(node)}, {"groups", groups}});
});

// Its scale and bias may broadcast, and those of our layer_norm may not.
const Translated kLayerNormalization("LayerNormalization", [](Node& node) -> Values {
  const Value x = node.Input();
  const int axis = node.Axis(-1, x.rank());
  const double epsilon = Epsilon(node);
  const Value scale = node.Input(1);
  const Value bias = node.Optional(2);
  const Attrs attrs = {{"axis", axis}, {"epsilon", epsilon}};
  Value y;
  if (bias && bias.shape().IsKnown() && bias.shape() == scale.shape() &&
      scale.shape() == x.shape().Sub(axis, x.rank())) {
    y = Call("layer_norm", {x, scale, bias}, attrs);
  } else {
    y = Call("standardize", {x}, attrs) * scale;
    if (bias) y = y + bias;
  }
  if (!node.Wants(1) && !node.Wants(2)) return {y};
  const Ints row = AxisRange(axis, x.rank());
  const Value mean = Mean(x, row, kKeepDims);
  const Value inverse = 1 / Sqrt(Mean(Square(x - mean), row, kKeepDims) + epsilon);
  return {y, Cast(mean, DType::kFloat32), Cast(inverse, DType::kFloat32)};
});

const Translated kRmsNormalization("RMSNormalization", [](Node& node) {
  const Value x = node.Input();
  node.SetOutputType(node.NarrowType(1));
  const Value power = Mean(x * x, AxisRange(node.Axis(-1, x.rank()), x.rank()), kKeepDims);
  return Cast(x * (1 / Sqrt(power + Epsilon(node))), node.Input(1).dtype()) * node.Input(1);
});

const Translated kMeanVarianceNormalization("MeanVarianceNormalization", [](Node& node) {
  const Ints axes = node.List("axes", {0, 2, 3});
  const Value centred = node.Input() - Mean(node.Input(), axes, kKeepDims);
  return centred / (Sqrt(Mean(Square(centred), axes, kKeepDims)) + node.Float("epsilon", 1e-9));
});

const Translated kLpNormalization("LpNormalization", [](Node& node) {
  const Value norm =
      Call("vector_norm", {node.Input()},
           {{"axes", Ints{node.Int("axis", -1)}}, {"keepdim", true}, {"p", node.Int("p", 2)}});
  return node.Input() / Where(Equal(norm, 0), 1, norm);
});

// The mean of the squares over neighbouring channels is a pooling along them.
const Translated kLrn("LRN", [](Node& node) {
  const Value x = node.Input();
  const int64_t size = node.Int("size");
  Require(x.rank() >= 3, "it takes a batch, channels and at least one more axis");
  const Value lines =
      Reshape(x * x, {SizeOf(x, 0), SizeOf(x, 1), Product(SizesOf(x, 2, x.rank()))});
  const Value means = Call(
      "avg_pool", {lines},
      {{"kernel", Ints{size, 1}}, {"same", true}, {"exclusive", false}, {"channels_last", true}});
  const Value base = Reshape(means, SizesOf(x)) * node.Float("alpha", 1e-4) + node.Float("bias", 1);
  return x * Pow(base, -node.Float("beta", 0.75));
});

}  // namespace
}  // namespace oarlock::onnx::importing
