// Norms with a scale and a bias for each channel. Their inputs start with (x, scale, bias).
//
// They compute in the user's order of axes. Where x comes from a convolution, the compiler's rules
// for layouts turn that into channels-last work, so neither case needs a transposition.
#include "operators/image/norms.h"

#include "framework/program.h"
#include "operators/checks.h"
#include "operators/math/moments.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// The axes of a batch of images.
class Channels {
 public:
  Channels(Inputs in, const Attrs& attrs)
      : x_(in[0]), axis_(attrs.Bool("channels_last") ? x_.rank() - 1 : 1) {
    CommonType(in, Accepts::kFloats);
    Require(x_.rank() >= 2, "it takes a batch and channels");
    for (const Value row : in.subspan(1)) {
      Require(Compatible(row.shape(), {x_.shape()[axis_]}), "the input has ", x_.shape()[axis_],
              " channels, but another operand has the shape ", row.shape());
    }
  }

  Size count() const { return SizeOf(x_, axis_); }
  // A number for each channel, so that it broadcasts against x; and the reverse.
  Value Spread(Value row) const { return Along(row, x_, axis_); }
  Value Row(Value spread) const { return Reshape(spread, {count()}); }
  // The sets of each channel's pixels, in one image or in all.
  Sets Pixels(bool of_all_images) const {
    std::vector<bool> reduced(x_.rank(), true);
    reduced[0] = of_all_images;
    reduced[axis_] = false;
    return SetsAlong(x_, reduced);
  }

 private:
  Value x_;
  int axis_;
};

Value InverseDeviation(Value variance, const Attrs& attrs) {
  return 1 / Sqrt(variance + attrs.Float("epsilon"));
}

Value Normalize(const Moments& moments, Inputs in, const Channels& channels, const Attrs& attrs) {
  const Value factor = channels.Spread(in[1]) * moments.InverseDeviation(attrs.Float("epsilon"));
  return moments.centred * factor + channels.Spread(in[2]);
}

// (x, scale, bias, mean, variance)
Value ByGivenStatistics(Inputs in, const Attrs& attrs) {
  const Channels channels(in, attrs);
  const Value centred = in[0] - channels.Spread(in[3]);
  return centred * channels.Spread(in[1] * InverseDeviation(in[4], attrs)) + channels.Spread(in[2]);
}

// Takes the same inputs as ByGivenStatistics, and also returns the updated running mean and
// variance. `momentum` is the weight of the old values. An empty batch leaves them unchanged.
Values ByBatchStatistics(Inputs in, const Attrs& attrs) {
  const Channels channels(in, attrs);
  const Moments moments = MomentsOf(in[0], channels.Pixels(true));
  const double momentum = in[0].shape().Count() == 0 ? 1 : attrs.Float("momentum");
  const auto blend = [&](Value running, Value seen) {
    return momentum == 1 ? running : running * momentum + channels.Row(seen) * (1 - momentum);
  };
  return {Normalize(moments, in, channels, attrs), blend(in[3], moments.mean),
          blend(in[4], moments.variance / moments.scale / moments.scale)};
}

// Makes two passes over the image: one computes two sums per channel, and one uses them to compute
// the gradient of x.
Values BatchGradient(const Forward& op, Inputs gradients) {
  if (!gradients[0]) return Values(op.inputs().size());
  const Attrs& attrs = op.attrs();
  const Value x = op.input(0);
  const Value dy = gradients[0];
  const Channels channels(op.inputs(), attrs);
  const auto by_mode = [](Value training, Value test) { return Call("by_mode", {training, test}); };
  const Sets pixels = channels.Pixels(true);
  const Moments moments = MomentsOf(x, pixels);
  const Value unit = by_mode(channels.Row(moments.scale), Call("ones_like", {op.input(3)}));
  const Value mean = by_mode(channels.Row(moments.mean), op.input(3));
  const Value centred = x * channels.Spread(unit) - channels.Spread(mean * unit);
  const Value inverse = by_mode(channels.Row(moments.InverseDeviation(attrs.Float("epsilon"))),
                                InverseDeviation(op.input(4), attrs));
  const Value bias = channels.Row(pixels.reduce("reduce_sum", dy));
  const Value slope = channels.Row(pixels.reduce("reduce_sum", dy * centred)) * inverse;
  const Value count = Maximum(pixels.count, 1);
  const Value scale = by_mode(Where(Equal(count, 1), 0, slope), slope);
  // The part of the gradient that reaches x through the batch's mean and variance.
  const Value share = by_mode(1 / count, ZerosLike(count));
  const Value explained =
      centred * channels.Spread(scale * inverse * share) + channels.Spread(bias * share);
  return {(dy - explained) * channels.Spread(op.input(1) * inverse * unit), scale, bias};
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
struct ChannelGroups {
  ChannelGroups(const Channels& channels, int64_t groups)
      : pixels(channels.Pixels(false)),
        sets(pixels),
        across([](const char*, Value y) { return y; }) {
    if (groups == 0) return;
    const Size count = channels.count();
    Require(groups > 0 && (!count.is_known() || count.number() % groups == 0),
            "the channels do not divide into ", groups, " groups");
    const Sizes grouped = {SizeOf(pixels.member, 0), groups, count.Over(groups)};
    const Sets members = SetsAlong(Reshape(pixels.member, grouped), {false, false, true});
    const auto to_channels = [grouped, shape = SizesOf(pixels.member)](Value y) {
      return Reshape(BroadcastTo(y, grouped), shape);
    };
    across = [=](const char* reduction, Value y) {
      return to_channels(members.reduce(reduction, Reshape(y, grouped)));
    };
    const auto reduce = [inner = pixels.reduce, outer = across](const char* reduction, Value y) {
      return outer(reduction, inner(reduction, y));
    };
    sets = {reduce, pixels.count * members.count, to_channels(members.member)};
  }

  Sets pixels;
  Sets sets;
  // Reduces a number for each channel over its group.
  std::function<Value(const char*, Value)> across;
};

Value ByGroupStatistics(Inputs in, const Attrs& attrs) {
  const Channels channels(in, attrs);
  return Normalize(MomentsOf(in[0], ChannelGroups(channels, attrs.Int("groups")).sets), in,
                   channels, attrs);
}

// As for batch norm, it makes two passes over the image.
Values GroupGradient(const Forward& op, Inputs dy) {
  const Channels channels(op.inputs(), op.attrs());
  const ChannelGroups groups(channels, op.attrs().Int("groups"));
  const Moments moments = MomentsOf(op.input(0), groups.sets);
  const Value inverse = moments.InverseDeviation(op.attrs().Float("epsilon"));
  const Value scale = channels.Spread(op.input(1));
  const Value bias = groups.pixels.reduce("reduce_sum", dy[0]);
  const Value slope = groups.pixels.reduce("reduce_sum", dy[0] * moments.centred) * inverse;
  const auto group_mean = [&](Value sums) {
    return groups.across("reduce_sum", sums * scale) / Maximum(groups.sets.count, 1);
  };
  const Value explained = moments.centred * (group_mean(slope) * inverse) + group_mean(bias);
  return {(dy[0] * scale - explained) * (inverse * moments.scale), channels.Row(Sum(slope, {0})),
          channels.Row(Sum(bias, {0}))};
}

const Registered kGroupNorm = Norm(Composite("group_norm", ByGroupStatistics), 3)
                                  .Attr("groups", 1)
                                  .Gradients(GroupGradient)
                                  .Traits(kBounded);

}  // namespace

std::optional<BatchNormOp> AsBatchNorm(const Op& op) {
  static const OpDef& inference = FindOp("batch_norm");
  static const OpDef& training = FindOp("batch_norm_training");
  if (op.def != &inference && op.def != &training) return std::nullopt;
  const std::vector<Var*>& in = op.inputs;
  return BatchNormOp{in[0], in[1], in[2], in[3], in[4], op.def == &training};
}

}  // namespace oarlock
