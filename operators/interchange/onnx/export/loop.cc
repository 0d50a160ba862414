#include "operators/interchange/onnx/export/loop.h"

#include "operators/interchange/onnx/export/rules.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx {
namespace {

Values WriteSteps(Writer& writer, const StepLoop& loop,
                  const std::function<Values(const Values&)>& step) {
  const Value last = loop.steps.Minus(1).In(writer);
  Value count = loop.steps.In(writer);
  for (const Value sequence : loop.sequences) {
    const Value length = SizeOf(sequence, 0).In(writer);
    if (&GraphValueOf(length) == &GraphValueOf(loop.steps.In(writer))) continue;
    count =
        WithAssertion(count, NotEqual(length, count), "a step input has another number of steps");
  }

  // ONNX puts the iteration number and a condition before the states, and the condition before the
  // results.
  std::vector<TensorType> types = {{DType::kInt64, {}}, {DType::kBool, {}}};
  for (const Value state : loop.states) types.push_back(state.info());
  const Graph& body = writer.WriteGraph(types, [&](const Values& given) {
    Values params(given.begin() + 2, given.end());
    const Value time = loop.reverse ? last - given[0] : given[0];
    for (const Value sequence : loop.sequences) params.push_back(Call("index", {sequence, time}));
    Values results = step(params);
    results.insert(results.begin(), given[1]);
    return results;
  });

  std::vector<ValueInfo> outputs;
  for (const Value state : loop.states) outputs.push_back({TensorType(state.info())});
  for (const GraphValue* row : std::span(body.results).subspan(1 + loop.states.size())) {
    const int64_t steps = loop.steps.is_known() ? loop.steps.number() : kUnknownSize;
    outputs.push_back({{row->dtype, row->shape.Prepend(steps)}});
  }
  Values inputs = {count, writer.Constant(Tensor::Of<bool>({}, {true}))};
  inputs.insert(inputs.end(), loop.states.begin(), loop.states.end());
  Values values =
      writer.WriteNode(outputs, {.type = "Loop", .subgraphs = {{"body", &body}}}, inputs);
  for (size_t i = loop.states.size(); loop.reverse && i < values.size(); ++i)
    values[i] = ReversedAlong(values[i], 0);
  return values;
}

}  // namespace

Values WriteLoop(Writer& writer, const StepLoop& loop,
                 const std::function<Values(const Values&)>& step) {
  if (!loop.has_unknown_sizes || (loop.steps.is_known() && loop.steps.number() > 0))
    return WriteSteps(writer, loop, step);

  // A Loop learns the sizes of its step outputs by making a step. So where there is none, it makes
  // one on zeros, and the results are dropped.
  const Value is_empty = Equal(loop.steps.In(writer), 0);
  const Size extra(Cast(is_empty, DType::kInt64));
  StepLoop longer = loop;
  longer.steps = loop.steps.Plus(extra);
  for (Value& sequence : longer.sequences)
    sequence = Concat({sequence, Full(sequence, SizesWith(sequence, 0, extra), 0)}, 0);
  Values values = WriteSteps(writer, longer, step);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = i < loop.states.size() ? Where(is_empty, loop.states[i], values[i])
                                       : Slice(values[i], 0, 0, loop.steps);
  }
  return values;
}

}  // namespace oarlock::onnx
