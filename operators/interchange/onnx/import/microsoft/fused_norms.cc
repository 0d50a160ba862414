// ONNX Runtime's norms, fused with the sums or the embeddings before them.
#include "operators/interchange/onnx/import/nodes/axes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

constexpr double kBertEpsilon = 1e-12F;

// Over the last axis.
Value LayerNormOf(Value x, Value scale, Value shift, double epsilon) {
  if (shift) return Call("layer_norm", {x, scale, shift}, {{"epsilon", epsilon}});
  return Call("standardize", {x}, {{"epsilon", epsilon}}) * scale;
}

Value InverseRms(Value x, int axis, double epsilon) {
  const Value power = Mean(Square(x), AxisRange(axis, x.rank()), kKeepDims);
  return Cast(1 / Sqrt(power + epsilon), DType::kFloat32);
}

// ONNX Runtime has this op in ONNX's own domain.
const Translated kSimplifiedLayerNormalization("SimplifiedLayerNormalization", [](Node& node) {
  node.Ignore("stash_type");
  node.SetOutputType(node.NarrowType(1));
  const Value x = node.Input(0);
  const Value scale = node.Input(1);
  const int axis = node.Axis(-1, x.rank());
  const double epsilon = node.Float("epsilon", 1e-5F);
  const Value y = Call("rms_norm", {x}, {{"axis", axis}, {"epsilon", epsilon}});
  return Values{Cast(y, scale.dtype()) * scale,
                node.Wants(1) ? InverseRms(x, axis, epsilon) : Value()};
});

// The simplified form neither centres nor shifts. The outputs are the result, the mean, the inverse
// of the deviation, and the sum that was normalised.
const Translated kSkipLayerNormalization(
    "com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization",
    [](Node& node) -> Values {
      const bool centres = node.type() == "SkipLayerNormalization";
      const double epsilon = node.Float("epsilon", kBertEpsilon);
      // The bias is that of the product which gave the input. Added first, it joins that product's
      // epilogue.
      const Value bias = node.Optional(centres ? 4 : 3);
      const Value sum = (bias ? node.Input(0) + bias : node.Input(0)) + node.Input(1);
      const Value y = centres ? LayerNormOf(sum, node.Input(2), node.Optional(3), epsilon)
                              : Call("rms_norm", {sum, node.Input(2)}, {{"epsilon", epsilon}});
      if (!node.Wants(1) && !node.Wants(2)) return {y, {}, {}, sum};
      const Value average = Mean(sum, {-1}, kKeepDims);
      const Value mean = centres ? average : ZerosLike(average);
      return {y, Cast(mean, DType::kFloat32), InverseRms(sum - mean, sum.rank() - 1, epsilon), sum};
    });

// The outputs are the result, the number of tokens in each row of the mask, and the sum.
const Translated kEmbedLayerNormalization("com.microsoft.EmbedLayerNormalization", [](Node& node) {
  node.Ignore("mask_index_type");  // It says only whether the second output is there.
  const Value ids = node.Input(0);
  Require(ids.rank() == 2, "the ids must be [batch, length], not ", TensorType(ids.info()));
  const Value positions = node.Optional(8) ? node.Input(8) : PositionsAlong(ids, 1);
  Value sum = Embedding(ids, node.Input(2)) + Embedding(positions, node.Input(3));
  if (node.Optional(1) || node.Optional(4)) sum = sum + Embedding(node.Input(1), node.Input(4));
  const Value mask = node.Optional(7) ? node.Input(7) : ZerosLike(ids);
  const Value lengths = Sum(Cast(Equal(mask, 1), DType::kInt64), {1});
  return Values{LayerNormOf(sum, node.Input(5), node.Input(6), node.Float("epsilon", kBertEpsilon)),
                Cast(lengths, DType::kInt32), sum};
});

// The second output is the sum that was normalised.
const Translated kGroupNorm("com.microsoft.GroupNorm com.microsoft.SkipGroupNorm", [](Node& node) {
  Require(node.Input().rank() == 4, "it takes images, not ", TensorType(node.Input().info()));
  const int channels = node.Bool("channels_last", true) ? 3 : 1;
  Value sum = node.Input();
  if (node.type() == "SkipGroupNorm") {
    const Value skip = node.Input(3);
    const Ints pixels = channels == 1 ? Ints{2, 3} : Ints{1, 2};
    sum = sum + (skip.rank() == 2 ? Unsqueeze(skip, pixels) : skip);
    if (node.Optional(4)) sum = sum + Along(node.Input(4), sum, channels);
  }
  const int64_t groups = node.Int("groups");
  Require(groups > 0, "it takes at least one group");
  const Value x = WithAxisMoved(sum, channels, 1);
  const Value y =
      Call("group_norm", {x, Cast(node.Input(1), x.dtype()), Cast(node.Input(2), x.dtype())},
           {{"epsilon", node.Float("epsilon", 1e-5F)}, {"groups", groups}});
  const int64_t activation = node.Int("activation");
  RequireSupport(activation == 0 || activation == 1, "the activation ", activation);
  return Values{WithAxisMoved(activation == 1 ? Call("silu", {y}) : y, 1, channels), sum};
});

}  // namespace
}  // namespace oarlock::onnx::importing
