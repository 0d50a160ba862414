// Norms with a scale and a bias for each channel. Their inputs start with (x, scale, bias).
#include <numeric>

#include "framework/program.h"
#include "operators/checks.h"
#include "operators/image/channels.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// The input, channels last.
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

// From `first` up to the channels.
Ints PixelAxes(Value x, int first) {
  Ints axes(x.rank() - 1 - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value InverseDeviation(Value variance, const Attrs& attrs) {
  return 1 / Sqrt(variance + attrs.Float("epsilon"));
}

// (x, scale, bias, mean, variance)
Value ByGivenStatistics(Inputs in, const Attrs& attrs) {
  const Value centred = Image(in, attrs) - in[3];
  return ToUserOrder(centred * (in[1] * InverseDeviation(in[4], attrs)) + in[2], attrs);
}

// The pixels of a batch. The means of an empty one are 0.
struct Batch {
  explicit Batch(Value x)
      : axes(PixelAxes(x, 0)),
        count(Maximum(Cast(Product(SizesOf(x, 0, x.rank() - 1)).In(x.builder()), x.dtype()), 1)) {}

  Value Mean(Value x) const { return Sum(x, axes) / count; }

  Ints axes;
  Value count;
};

// The same inputs. It also gives the next running mean and variance, of which `momentum` is the
// share that stays. An empty batch leaves them as they are.
Values ByBatchStatistics(Inputs in, const Attrs& attrs) {
  const Value x = Image(in, attrs);
  const Batch batch(x);
  const Value mean = batch.Mean(x);
  const Value centred = x - mean;  // Before squaring, so that a large mean costs no precision.
  const Value variance = batch.Mean(centred * centred);
  const Value factor = in[1] * InverseDeviation(variance, attrs);
  const double momentum = in[0].shape().Count() == 0 ? 1 : attrs.Float("momentum");
  const auto blend = [&](Value running, Value seen) {
    return momentum == 1 ? running : running * momentum + seen * (1 - momentum);
  };
  return {ToUserOrder(centred * factor + in[2], attrs), blend(in[3], mean), blend(in[4], variance)};
}

// Two passes over the image: one for two sums, and one that applies them.
Values BatchGradient(const Forward& op, Inputs gradients) {
  if (!gradients[0]) return Values(op.inputs().size());
  const Attrs& attrs = op.attrs();
  const Value x = FromUserOrder(op.input(0), attrs);
  const Value dy = FromUserOrder(gradients[0], attrs);
  const auto by_mode = [](Value training, Value test) { return Call("by_mode", {training, test}); };
  const Batch batch(x);
  const Value centred = x - by_mode(batch.Mean(x), op.input(3));
  const Value inverse =
      InverseDeviation(by_mode(batch.Mean(centred * centred), op.input(4)), attrs);
  const Value bias = Sum(dy, batch.axes);
  const Value slope = Sum(dy * centred, batch.axes) * inverse;
  const Value scale = by_mode(Where(Equal(batch.count, 1), 0, slope), slope);
  // What reaches x through the batch's statistics.
  const Value share = by_mode(1 / batch.count, ZerosLike(batch.count));
  const Value explained = centred * (scale * inverse * share) + bias * share;
  return {ToUserOrder((dy - explained) * (op.input(1) * inverse), attrs), scale, bias};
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

const Registered kBatchNorm = Norm(Composite("batch_norm", ByGivenStatistics), 5);
const Registered kBatchNormTraining = Norm(Composite("batch_norm_training", ByBatchStatistics), 5)
                                          .Attr("momentum", 0.9)
                                          .Gradients(BatchGradient)
                                          .ForTest(UseRunningStatistics);

// For each image and channel, the mean of its group. With 0 groups, each channel is one.
Value GroupMean(Value x, int64_t groups) {
  const Value means = x.rank() > 2 ? Mean(x, PixelAxes(x, 1), kKeepDims) : x;
  if (groups == 0) return means;
  const Size channels = SizeOf(x, x.rank() - 1);
  Require(groups > 0 && (!channels.is_known() || channels.number() % groups == 0),
          "the channels do not divide into ", groups, " groups");
  const Sizes grouped = {SizeOf(x, 0), groups, channels.Over(groups)};
  return Reshape(BroadcastTo(Mean(Reshape(means, grouped), {2}, kKeepDims), grouped),
                 SizesOf(means));
}

Value ByGroupStatistics(Inputs in, const Attrs& attrs) {
  const Value x = Image(in, attrs);
  const Value centred = x - GroupMean(x, attrs.Int("groups"));
  const Value variance = GroupMean(centred * centred, attrs.Int("groups"));
  return ToUserOrder(centred * (in[1] * InverseDeviation(variance, attrs)) + in[2], attrs);
}

const Registered kGroupNorm = Norm(Composite("group_norm", ByGroupStatistics), 3).Attr("groups", 1);

}  // namespace
}  // namespace oarlock
