// Norms with a scale and a bias for each channel. Their inputs start with (x, scale, bias).
#include "operators/image/norms.h"

#include "framework/program.h"
#include "operators/checks.h"
#include "operators/image/channels.h"
#include "operators/math/moments.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// Checks the inputs, and returns x in channels-last order.
Value Image(Inputs in, const Attrs& attrs) {
  CommonType(in, Accepts::kFloats);
  Require(in[0].rank() >= 2, "it takes a batch and channels");
  const Value x = FromUserOrder(in[0], attrs);
  for (const Value row : in.subspan(1)) {
    Require(Compatible(row.shape(), {x.shape().back()}), "the input has ", x.shape().back(),
            " channels, but another operand has the shape ", row.shape());
  }
  return x;
}

// The sets over which statistics are taken: for each channel, the axes from `first` up to, but not
// including, the channel axis.
Sets Pixels(Value x, int first) {
  std::vector<bool> reduced(x.rank());
  for (int axis = first; axis < x.rank() - 1; ++axis) reduced[axis] = true;
  return SetsAlong(x, reduced);
}

Value ByChannel(Value x) { return Reshape(x, {SizeOf(x, x.rank() - 1)}); }

Value InverseDeviation(Value variance, const Attrs& attrs) {
  return 1 / Sqrt(variance + attrs.Float("epsilon"));
}

// (x, scale, bias, mean, variance)
Value ByGivenStatistics(Inputs in, const Attrs& attrs) {
  const Value centred = Image(in, attrs) - in[3];
  return ToUserOrder(centred * (in[1] * InverseDeviation(in[4], attrs)) + in[2], attrs);
}

// Takes the same inputs as ByGivenStatistics, and also returns the updated running mean and
// variance. `momentum` is the weight of the old values. An empty batch leaves them unchanged.
Values ByBatchStatistics(Inputs in, const Attrs& attrs) {
  const Value x = Image(in, attrs);
  const Moments moments = MomentsOf(x, Pixels(x, 0));
  const Value factor = in[1] * moments.InverseDeviation(attrs.Float("epsilon"));
  const double momentum = in[0].shape().Count() == 0 ? 1 : attrs.Float("momentum");
  const auto blend = [&](Value running, Value seen) {
    return momentum == 1 ? running : running * momentum + ByChannel(seen) * (1 - momentum);
  };
  return {ToUserOrder(moments.centred * factor + in[2], attrs), blend(in[3], moments.mean),
          blend(in[4], moments.variance / moments.scale / moments.scale)};
}

// Makes two passes over the image: one computes two sums per channel, and one uses them to compute
// the gradient of x.
Values BatchGradient(const Forward& op, Inputs gradients) {
  if (!gradients[0]) return Values(op.inputs().size());
  const Attrs& attrs = op.attrs();
  const Value x = FromUserOrder(op.input(0), attrs);
  const Value dy = FromUserOrder(gradients[0], attrs);
  const auto by_mode = [](Value training, Value test) { return Call("by_mode", {training, test}); };
  const Sets pixels = Pixels(x, 0);
  const Moments moments = MomentsOf(x, pixels);
  const Value unit = by_mode(ByChannel(moments.scale), Call("ones_like", {op.input(3)}));
  const Value centred = x * unit - by_mode(ByChannel(moments.mean), op.input(3)) * unit;
  const Value inverse = by_mode(ByChannel(moments.InverseDeviation(attrs.Float("epsilon"))),
                                InverseDeviation(op.input(4), attrs));
  const Value bias = ByChannel(pixels.reduce("reduce_sum", dy));
  const Value slope = ByChannel(pixels.reduce("reduce_sum", dy * centred)) * inverse;
  const Value count = Maximum(pixels.count, 1);
  const Value scale = by_mode(Where(Equal(count, 1), 0, slope), slope);
  // The part of the gradient that reaches x through the batch's mean and variance.
  const Value share = by_mode(1 / count, ZerosLike(count));
  const Value explained = centred * (scale * inverse * share) + bias * share;
  return {ToUserOrder((dy - explained) * (op.input(1) * inverse * unit), attrs), scale, bias};
}

Define Norm(Define define, int inputs) {
  return define.Arity(inputs).Attr("epsilon", 1e-5).Attr("channels_last", false);
}

void UseRunningStatistics(Op& op) {
  op.def = &FindOp("batch_norm");
  op.attrs = {{"epsilon", op.attrs.Float("epsilon")},
              {"channels_last", op.attrs.Bool("channels_last")}};
  op.outputs.resize(1);
}

const Registered kBatchNorm = Norm(Composite("batch_norm", ByGivenStatistics), 5).Traits(kBounded);
const Registered kBatchNormTraining = Norm(Composite("batch_norm_training", ByBatchStatistics), 5)
                                          .Attr("momentum", 0.9)
                                          .Gradients(BatchGradient)
                                          .ForTest(UseRunningStatistics)
                                          .Traits(kBounded);

// The sets of group norm: all pixels of each group of channels in each image. If `groups` is 0,
// each channel is its own group.
Sets Groups(Value x, int64_t groups) {
  Sets pixels = Pixels(x, 1);
  if (groups == 0) return pixels;
  const Size channels = SizeOf(x, x.rank() - 1);
  Require(groups > 0 && (!channels.is_known() || channels.number() % groups == 0),
          "the channels do not divide into ", groups, " groups");
  const Sizes grouped = {SizeOf(x, 0), groups, channels.Over(groups)};
  const Sets across = SetsAlong(Reshape(pixels.member, grouped), {false, false, true});
  const auto to_channels = [grouped, shape = SizesOf(pixels.member)](Value y) {
    return Reshape(BroadcastTo(y, grouped), shape);
  };
  const auto reduce = [=](const char* reduction, Value y) {
    return to_channels(across.reduce(reduction, Reshape(pixels.reduce(reduction, y), grouped)));
  };
  return {reduce, pixels.count * across.count, to_channels(across.member)};
}

Value ByGroupStatistics(Inputs in, const Attrs& attrs) {
  const Value x = Image(in, attrs);
  const Moments moments = MomentsOf(x, Groups(x, attrs.Int("groups")));
  const Value factor = in[1] * moments.InverseDeviation(attrs.Float("epsilon"));
  return ToUserOrder(moments.centred * factor + in[2], attrs);
}

const Registered kGroupNorm =
    Norm(Composite("group_norm", ByGroupStatistics), 3).Attr("groups", 1).Traits(kBounded);

}  // namespace

std::optional<BatchNormOp> AsBatchNorm(const Op& op) {
  static const OpDef& inference = FindOp("batch_norm");
  static const OpDef& training = FindOp("batch_norm_training");
  if (op.def != &inference && op.def != &training) return std::nullopt;
  const std::vector<Var*>& in = op.inputs;
  return BatchNormOp{in[0], in[1], in[2], in[3], in[4], op.def == &training};
}

}  // namespace oarlock
