#include "executor/predictor/native/fold.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "executor/eager.h"
#include "executor/predictor/native/uses.h"
#include "framework/passes/clone.h"
#include "framework/passes/prune.h"
#include "framework/random_state.h"

namespace oarlock::inference {
namespace {

using KnownValues = std::unordered_map<const Var*, Tensor>;

// Larger results than this and than the inputs are left to the plans, where a broadcast is free.
constexpr int64_t kMostNewElements = 4096;

// The op's outputs, or none if it has to stay.
std::vector<Tensor> FoldedOutputs(const Op& op, const KnownValues& known) {
  if (const Tensor constant = ConstantOf(op)) return {constant};
  int64_t room = kMostNewElements;
  for (const Var* input : op.inputs) {
    if (!known.contains(input)) return {};
    room += known.at(input).size();
  }
  if (op.inputs.empty()) return {};
  return ComputeOutputs(op, [&](const Var& input) { return known.at(&input); }, room);
}

void FreezeWeights(Program& program, const Model& model) {
  const VarUses uses(program, model.fetches);
  auto ops = std::exchange(program.root().ops, {});
  for (const auto& [name, value] : model.values) {
    Var* const var = program.FindVar(name);
    if (var == nullptr || !var->persistable || uses.writes(var) > 0 || IsRandomState(name) ||
        value.type() != *var) {
      continue;
    }
    var->persistable = var->is_parameter = false;
    AppendConstant(program, *var, value);
  }
  for (auto& op : ops) program.Adopt(program.root(), std::move(*op));
}

}  // namespace

void AppendConstant(Program& program, Var& var, Tensor value) {
  program.Adopt(program.root(), {.def = &FindOp("constant"),
                                 .outputs = {&var},
                                 .attrs = {{"value", std::move(value)}},
                                 .id = program.next_op_id()});
}

Tensor ConstantOf(const Op& op) {
  return op.def->name == "constant" ? op.attrs.Get<Tensor>("value") : Tensor();
}

void FoldConstants(Program& program, const std::vector<std::string>& fetches) {
  const VarUses uses(program, fetches);
  KnownValues known;
  for (auto& op : std::exchange(program.root().ops, {})) {
    std::vector<Tensor> values;
    if (std::ranges::all_of(op->outputs, [&](const Var* var) { return uses.IsSingle(var); }))
      values = FoldedOutputs(*op, known);
    if (values.empty()) program.Adopt(program.root(), std::move(*op));
    for (size_t i = 0; i < values.size(); ++i) {
      AppendConstant(program, *op->outputs[i], values[i]);
      known.emplace(op->outputs[i], values[i]);
    }
  }
}

Model Fold(const Model& model) {
  const std::unique_ptr<Program> program = Clone(*model.program);
  FreezeWeights(*program, model);
  FoldConstants(*program, model.fetches);
  FoldIntoConvolutions(*program, model.fetches);
  EnlargeByProducts(*program);
  FoldConstants(*program, model.fetches);
  Model folded{model.kind, Prune(*program, {model.fetches}), model.feeds, model.fetches, {}};
  for (const auto& [name, value] : model.values) {
    const Var* const var = folded.program->FindVar(name);
    if (var != nullptr && var->persistable) folded.values.emplace(name, value);
  }
  return folded;
}

}  // namespace oarlock::inference
