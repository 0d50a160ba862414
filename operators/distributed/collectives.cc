#include "operators/distributed/collectives.h"

#include <algorithm>
#include <array>

#include "operators/checks.h"
#include "operators/distributed/exchange.h"
#include "operators/ops.h"

namespace oarlock::distributed {
namespace {

// Defines a collective op. A plan may repeat a collective where it repeats other work, as in the
// gradient of a branch. That is safe, because all ranks repeat it alike and get the same result
// again. The attribute "label" names its purpose in error messages. Gradients are those of the sum
// of all ranks' losses.
template <class Lowering>
Define CollectiveOp(const char* name, Lowering lowering) {
  return Composite(name, lowering).Attr("label", "").Traits(kHasEffects | kCollective);
}

std::string Labelled(const std::string& op, const Attrs& attrs) {
  return attrs.String("label").empty() ? op : Str(op, " of ", attrs.String("label"));
}

Value Exchanged(Value x, const Request& request, const Sizes& shape) {
  if (WorldSize() == 1) return Reshape(x, shape);
  return Reshape(FinishExchange(StartExchange({x}, request), x.dtype(), Product(shape)), shape);
}

Value AllReduce(Value x, const Attrs& attrs) {
  constexpr std::array kNames = {"sum", "avg", "prod", "max", "min"};  // As in Collective.
  const std::string& reduce = attrs.String("reduce");
  const auto* const found = std::ranges::find(kNames, reduce);
  Require(found != kNames.end(), "it cannot reduce by '", reduce, "'");
  Check(x.dtype(), reduce == "avg" ? Accepts::kFloats : Accepts::kNumbers);
  const auto collective = static_cast<Collective>(found - kNames.begin());
  return Exchanged(x, {collective, Labelled("all_reduce " + reduce, attrs)}, SizesOf(x));
}

Values AllReduceGradient(const Forward& op, Inputs dy) {
  const std::string& reduce = op.attrs().String("reduce");
  if (reduce != "sum" && reduce != "avg")
    throw Blame({ErrorKind::kUnsupported, "only a sum and a mean have a gradient"}, op.op());
  return {Call("all_reduce", {dy[0]}, op.attrs())};
}

const Registered kAllReduce =
    CollectiveOp("all_reduce", AllReduce).Attr("reduce", "sum").Gradients(AllReduceGradient);

// The result has a new first axis, with one entry for each rank.
Value AllGather(Value x, const Attrs& attrs) {
  Sizes shape = SizesOf(x);
  shape.insert(shape.begin(), WorldSize());
  return Exchanged(x, {Collective::kGather, Labelled("all_gather", attrs)}, shape);
}

const Registered kAllGather =
    CollectiveOp("all_gather", AllGather).Gradient([](const Forward& op, Value dy) {
      return Call("select", {Call("all_reduce", {dy}, op.attrs())}, {{"index", Rank()}});
    });

Value BroadcastFrom(Value x, const Attrs& attrs) {
  const int64_t root = attrs.Int("root");
  Require(root >= 0 && root < WorldSize(), "there is no rank ", root, " among ", WorldSize());
  return Exchanged(
      x, {Collective::kBroadcast, Labelled(Str("broadcast from rank ", root), attrs), root},
      SizesOf(x));
}

const Registered kBroadcast = CollectiveOp("broadcast", BroadcastFrom)
                                  .Attr("root", 0)
                                  .Gradient([](const Forward& op, Value dy) {
                                    const Value is_root = dy.builder().Constant(
                                        Tensor::Of<bool>({}, {Rank() == op.attrs().Int("root")}));
                                    return Where(is_root, Call("all_reduce", {dy}), 0);
                                  });

// Any exchange serves as a barrier, since none ends before every rank has begun it. The input is an
// arbitrary single number.
Value Barrier(Value x, const Attrs& attrs) {
  return Exchanged(x, {Collective::kBroadcast, Labelled("barrier", attrs)}, {});
}

const Registered kBarrier = CollectiveOp("barrier", Barrier).NoGradient();

// The mean over the ranks, as two ops, so that other work can overlap the exchange. "start_mean"
// takes the values, followed by a check value that must be equal on all ranks, and returns a
// ticket. "finish_mean" takes the ticket and the same values.

Value StartMean(Inputs in, const Attrs& attrs) {
  const Inputs values = in.first(in.size() - 1);
  CommonType(values, Accepts::kFloats);
  if (WorldSize() == 1) return in[0].builder().Constant(Tensor::Of<int64_t>({2}, {0, 0}));
  return StartExchange({values.begin(), values.end()},
                       {Collective::kAverage, Labelled("the mean", attrs), 0, in.back()});
}

Values FinishMean(Inputs in, const Attrs&) {
  Values values(in.begin() + 1, in.end());
  if (WorldSize() == 1) return values;
  Sizes ends = {0};
  for (const Value x : values) ends.push_back(ends.back().Plus(Product(SizesOf(x))));
  const Value all = FinishExchange(in[0], CommonType(values, Accepts::kFloats), ends.back());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = Reshape(Slice(all, 0, ends[i], ends[i + 1]), SizesOf(values[i]));
  return values;
}

Values MeanGradients(const Forward&, Inputs dy) {
  Values gradients = {Value()};
  for (const Value each : dy)
    gradients.push_back(each ? Call("all_reduce", {each}, {{"reduce", "avg"}}) : each);
  return gradients;
}

const Registered kStartMean =
    CollectiveOp("start_mean", StartMean).Arity(2, kAnyNumber).NoGradient();
const Registered kFinishMean =
    CollectiveOp("finish_mean", FinishMean).Arity(2, kAnyNumber).Gradients(MeanGradients);

}  // namespace

bool HasCollectives(const Program& program) {
  return std::ranges::any_of(program.blocks(), [](const auto& block) {
    return std::ranges::any_of(block->ops, [](const auto& op) { return op->def->Is(kCollective); });
  });
}

}  // namespace oarlock::distributed
