#include "executor/compiler/simplify/pooling_rules.h"

#include "framework/program/handles.h"
#include "operators/image/window.h"
#include "operators/ops.h"

namespace oarlock {

Value GateBeforeSpreading(const Match& match) {
  const Node* test = MadeBy(match.in[0], ops::kLess);
  const Node* spread = MadeBy(match.in[1], ops::kSpreadMaxima);
  if (test == nullptr || spread == nullptr || test->inputs[1] != spread->inputs[0] ||
      test->inputs[0]->size() != 1 || match.in[1].shape() != match.shape ||
      !IsFilledWith(GraphBuilder::Unwrap(match.in[2]), 0))
    return {};
  const Values in = match.builder.WrapAll(spread->inputs);
  const Value maxima = Call(ops::kPickMaxima, {in[0], in[0]}, spread->attrs);
  return Call(ops::kSpreadMaxima,
              {in[0], Where(match.builder.Wrap(test->inputs[0]) < maxima, in[1], 0)},
              spread->attrs);
}

Value SumBeforeSpreading(const Match& match) {
  const Node* spread = MadeBy(match.in[0], ops::kSpreadMaxima);
  if (spread == nullptr || match.attrs.Int("begin") > 1 || match.attrs.Int("end") < 3 ||
      CanMissImage(match.in[0].shape(), spread->attrs))
    return {};
  return Call(ops::kReduceSum, {match.builder.Wrap(spread->inputs[1])}, match.attrs);
}

}  // namespace oarlock
