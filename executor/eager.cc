#include "executor/eager.h"

namespace oarlock {

std::vector<Tensor> ComputeOutputs(const Op& op, const std::function<Tensor(Var&)>& known,
                                   int64_t most_elements) {
  if (op.body != nullptr || !op.blocks.empty() || op.def->Is(kHasEffects)) return {};
  EagerBuilder builder;
  Values inputs;
  for (Var* input : op.inputs) {
    const Tensor value = known(*input);
    if (!value) return {};
    inputs.push_back(builder.Constant(value));
  }
  try {
    for (const ValueInfo& output : InferOutputs(*op.def, inputs, op.attrs)) {
      if (!output.shape.IsKnown() || output.shape.Count() > most_elements) return {};
    }
    std::vector<Tensor> outputs;
    for (const Value output : builder.Emit(*op.def, inputs, op.attrs))
      outputs.push_back(output.info().known);
    return outputs;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kMemory) throw;  // What is folded must not depend on that.
    return {};  // A run that needs the op will say what is wrong with it.
  }
}

}  // namespace oarlock
