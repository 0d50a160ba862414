#include "executor/predictor/native/fold.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "framework/passes/clone.h"
#include "framework/passes/def_use.h"
#include "framework/passes/prune.h"
#include "framework/program/evaluate.h"
#include "framework/random_state.h"

namespace oarlock::inference {
namespace {

using KnownValues = std::unordered_map<const Var*, Tensor>;

// Larger results than this and than the inputs are left to the plans, where a broadcast is free.
constexpr int64_t kMostNewElements = 4096;

// The op's outputs, or none if it has to stay.
std::vector<Tensor> FoldedOutputs(const Op& op, const KnownValues& known, bool widens) {
  if (const Tensor constant = ConstantOf(op)) return {constant};
  int64_t most_elements = kMostNewElements;
  for (const Var* input : op.inputs) {
    if (!known.contains(input)) return {};
    most_elements += known.at(input).size();
  }
  if (op.inputs.empty() || op.outputs.empty()) return {};
  const Var& output = *op.outputs.front();
  const bool is_large = most_elements > 2 * kMostNewElements;
  const bool is_float_matrix = output.rank() == 2 && IsFloat(output.dtype);
  if (!widens && is_large && is_float_matrix &&
      ItemSize(op.inputs[0]->dtype) < ItemSize(output.dtype))
    return {};
  // PackMatrices reads a large matrix through its transpose, which saves a copy.
  if (IsMatrixTranspose(op) && is_large && is_float_matrix && !IsStorageType(output.dtype))
    return {};
  return ComputeOutputs(op, [&](const Var& input) { return known.at(&input); }, most_elements);
}

// Layers that share their weights must share what is computed from them too.
class FoldedOps {
 public:
  std::vector<Tensor> OutputsOf(const Op& op, const KnownValues& known, bool widens) {
    const auto is_known = [&](const Var* input) { return known.contains(input); };
    if (op.inputs.empty() || !std::ranges::all_of(op.inputs, is_known) ||
        known.at(op.inputs[0]).size() <= kMostNewElements)
      return FoldedOutputs(op, known, widens);
    std::vector<Tensor> inputs;
    for (const Var* input : op.inputs) inputs.push_back(known.at(input));
    std::vector<Folded>& earlier = by_first_input_[inputs[0].data()];
    const auto is_same = [](const Tensor& a, const Tensor& b) {
      return a.type() == b.type() &&
             (a.data() == b.data() || std::ranges::equal(a.bytes(), b.bytes()));
    };
    for (const Folded& other : earlier) {
      if (other.def == op.def && other.attrs == op.attrs && other.flushes == op.flushes &&
          std::ranges::equal(other.inputs, inputs, is_same))
        return other.outputs;
    }
    earlier.push_back({op.def, op.attrs, op.flushes, inputs, FoldedOutputs(op, known, widens)});
    return earlier.back().outputs;
  }

 private:
  struct Folded {
    const OpDef* def;
    Attrs attrs;
    bool flushes;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
  };
  std::unordered_map<const std::byte*, std::vector<Folded>> by_first_input_;
};

void FreezeWeights(Program& program, const Model& model) {
  const DefUse def_use(program, model.fetches);
  auto ops = std::exchange(program.root().ops, {});
  for (const auto& [name, value] : model.values) {
    Var* const var = program.FindVar(name);
    if (var == nullptr || !var->persistable || def_use.writes(var) > 0 || IsRandomState(name) ||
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

void FoldConstants(Program& program, const std::vector<std::string>& fetches, bool widens) {
  const DefUse def_use(program, fetches);
  KnownValues known;
  FoldedOps folded;
  for (auto& op : std::exchange(program.root().ops, {})) {
    std::vector<Tensor> values;
    if (std::ranges::all_of(op->outputs,
                            [&](const Var* var) { return def_use.IsSingleAssignment(var); }))
      values = folded.OutputsOf(*op, known, widens);
    if (values.empty()) program.Adopt(program.root(), std::move(*op));
    for (size_t i = 0; i < values.size(); ++i) {
      AppendConstant(program, *op->outputs[i], values[i]);
      known.emplace(op->outputs[i], values[i]);
    }
  }
}

Model Fold(Model model, Target target) {
  std::unique_ptr<Program> program = Clone(*std::exchange(model.program, nullptr));
  FreezeWeights(*program, model);
  const auto is_frozen = [&](const auto& value) {
    const Var* const var = program->FindVar(value.first);
    return var == nullptr || !var->persistable;
  };
  std::erase_if(model.values, is_frozen);
  if (FoldQuantized(*program, model.fetches)) program = Prune(*program, {model.fetches});
  FoldConstants(*program, model.fetches, /*widens=*/false);
  FoldIntoConvolutions(*program, model.fetches);
  UpsampleByMatMul(*program);
  ReadNarrowWeights(*program, model.fetches, target);
  program = Prune(*program, {model.fetches});
  FoldConstants(*program, model.fetches);
  program = Prune(*program, {model.fetches});
  if (target.device == Device::kCpu && target.isa != Isa::kReference) {
    PackMatrices(*program, model.fetches, target.isa);
    PackFilters(*program, model.fetches, target.isa);
    program = Prune(*program, {model.fetches});
  }
  std::erase_if(model.values, is_frozen);
  model.program = std::move(program);
  ReturnFreedMemory();
  return model;
}

}  // namespace oarlock::inference
