#include "framework/passes/def_use.h"

#include <algorithm>

#include "framework/program/evaluate.h"

namespace oarlock {
namespace {

// This limit is enough for shapes and scalar arguments. Larger constants are left to the compiler,
// where a broadcast costs nothing.
constexpr int64_t kMostComputedElements = 64;
constexpr int kLongestComputedChain = 64;

bool IsSmallEnoughToCompute(const Var* var) {
  return var->shape.IsKnown() && var->shape.Count() <= kMostComputedElements;
}

}  // namespace

DefUse::DefUse(const Program& program, const std::vector<std::string>& fetches) {
  for (const std::string& name : fetches) ++uses_[&program.GetVar(name)].reads;
  for (const auto& var : program.vars()) {
    if (var->is_data) ++uses_[var.get()].writes;
  }
  for (const auto& block : program.blocks()) {
    for (const Var* param : block->params) ++uses_[param].writes;
    for (const Var* result : block->results) ++uses_[result].reads;
    AddNewOps(*block);
  }
}

DefUse::Uses DefUse::UsesOf(const Var* var) const {
  const auto found = uses_.find(var);
  return found != uses_.end() ? found->second : Uses();
}

void DefUse::AddNewOps(const Block& block) {
  for (size_t& added = ops_added_[&block]; added < block.ops.size(); ++added) {
    const Op* op = block.ops[added].get();
    for (const Var* input : op->inputs) {
      Uses& uses = uses_[input];
      ++uses.reads;
      if (input->block == &block) uses.reader = op;
    }
    for (const Var* output : op->outputs) {
      Uses& uses = uses_[output];
      ++uses.writes;
      if (output->block == &block) uses.producer = op;
    }
  }
}

const Op* DefUse::OnlyReader(const Var* var) const {
  const Uses uses = UsesOf(var);
  return uses.reads == 1 ? uses.reader : nullptr;
}

const Op* DefUse::Producer(const Var* var) {
  AddNewOps(*var->block);
  return UsesOf(var).producer;
}

const Op* DefUse::Producer(const Var* var, std::string_view type) {
  const Op* op = Producer(var);
  return op != nullptr && op->def->name == type ? op : nullptr;
}

Tensor DefUse::ConstantValue(Var& var, int depth) {
  if (varies_ && (var.persistable || varies_(var))) return {};
  if (var.IsConstant()) return var.known;
  if (!IsSmallEnoughToCompute(&var) || depth > kLongestComputedChain) return {};
  if (const auto [entry, added] = computed_.try_emplace(&var); !added) return entry->second;
  const Op* op = Producer(&var);
  if (op == nullptr || !std::ranges::all_of(op->outputs, IsSmallEnoughToCompute)) return {};
  const std::vector<Tensor> outputs = ComputeOutputs(
      *op, [&](Var& input) { return ConstantValue(input, depth + 1); }, kMostComputedElements);
  for (size_t i = 0; i < outputs.size(); ++i) computed_[op->outputs[i]] = outputs[i];
  return computed_[&var];
}

}  // namespace oarlock
