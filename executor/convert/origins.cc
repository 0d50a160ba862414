#include "executor/convert/origins.h"

#include "executor/eager.h"

namespace oarlock {
namespace {

// Enough for shapes and settings. Larger values are left to the plans, where a broadcast is free.
constexpr int64_t kMostComputedElements = 64;
constexpr int kLongestComputedChain = 64;

bool IsSmall(const Var* var) {
  return var->shape.IsKnown() && var->shape.Count() <= kMostComputedElements;
}

}  // namespace

const Op* Origins::Producer(Value value) {
  const Var& var = VarOf(value);
  for (size_t& seen = ops_seen_[var.block]; seen < var.block->ops.size(); ++seen) {
    const Op* op = var.block->ops[seen].get();
    for (const Var* output : op->outputs) producers_[output] = op;
  }
  const auto found = producers_.find(&var);
  return found != producers_.end() ? found->second : nullptr;
}

Tensor Origins::Compute(Var& var, int depth) {
  if (var.IsConstant()) return var.known;
  if (!IsSmall(&var) || depth > kLongestComputedChain) return {};
  if (const auto [entry, added] = computed_.try_emplace(&var); !added) return entry->second;
  const Op* op = Producer(var.block->program->ValueOf(&var));
  if (op == nullptr || !std::ranges::all_of(op->outputs, IsSmall)) return {};
  const std::vector<Tensor> outputs = ComputeOutputs(
      *op, [&](Var& input) { return Compute(input, depth + 1); }, kMostComputedElements);
  for (size_t i = 0; i < outputs.size(); ++i) computed_[op->outputs[i]] = outputs[i];
  return computed_[&var];
}

}  // namespace oarlock
