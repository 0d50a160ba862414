#include "framework/program/loop.h"

#include <algorithm>
#include <unordered_set>

#include "framework/limits.h"

namespace oarlock {

int64_t StepCount(const ValueInfo& steps) {
  RequireType(steps.dtype == DType::kInt64 && steps.rank() == 0, "the step count must be int64[]");
  if (!steps.IsConstant()) return kUnknownSize;
  const auto count = steps.known.At<int64_t>(0);
  Require(count >= 0, "the step count is ", count);
  return count;
}

TensorType StepType(const TensorType& sequence, int64_t steps) {
  Require(sequence.rank() > 0, "a step input needs a first axis for time");
  Require(Compatible(sequence.shape[0], steps), "there are ", steps,
          " steps, but a step input has ", sequence.shape[0]);
  return {sequence.dtype, sequence.shape.Sub(1, sequence.rank())};
}

void CheckState(const std::string& name, const TensorType& previous, const TensorType& next) {
  if (Compatible(previous, next)) return;
  Fail(previous.dtype == next.dtype ? ErrorKind::kValue : ErrorKind::kType, "the memory '", name,
       "' is ", previous, " but is updated with ", next);
}

std::vector<ValueInfo> InferLoop(const Op& op) {
  const Block& body = *op.body;
  const int64_t states = op.attrs.Int("states");
  Require(states >= 0 && states <= std::min(std::ssize(body.params), std::ssize(body.results)) &&
              op.inputs.size() == body.params.size() + 1,
          "the inputs do not match the step block");
  const int64_t steps = StepCount(*op.inputs[0]);
  for (int i = 0; i < std::ssize(body.params); ++i) {
    const TensorType& input = *op.inputs[i + 1];
    Require(Compatible(*body.params[i], i < states ? input : StepType(input, steps)), "'",
            body.params[i]->name, "' does not match its input");
  }
  // An outer variable that a step writes must be carried from step to step as a state.
  const std::unordered_set<const Var*> carried(body.params.begin(), body.params.begin() + states);
  for (const auto& inner : body.ops) {
    for (const Var* var : inner->outputs) {
      Require(var->block == &body || carried.contains(var), "the step block writes '", var->name,
              "', which is not one of its states");
    }
  }
  std::vector<ValueInfo> outputs;
  for (int i = 0; i < std::ssize(body.results); ++i) {
    const Var& result = *body.results[i];
    Require(body.Sees(result), "'", result.name, "' is not a value of this step block");
    if (i < states) CheckState(body.params[i]->name, *body.params[i], result);
    outputs.push_back(
        {{result.dtype, i < states ? body.params[i]->shape : result.shape.Prepend(steps)}});
    RequireWithinLimits(outputs.back().shape, "output ", i);
  }
  return outputs;
}

}  // namespace oarlock
