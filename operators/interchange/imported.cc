#include "operators/interchange/imported.h"

#include <algorithm>
#include <unordered_set>

#include "framework/float_conversion.h"
#include "framework/passes/prune.h"
#include "framework/passes/recompose.h"
#include "operators/image/norms.h"

namespace oarlock {
namespace {

// Gives an output its name, and returns the name that it got. That is another one if an input, a
// weight or an earlier output has the name already.
std::string NameFetch(Program& program, const std::string& name, Value value,
                      const std::vector<std::string>& earlier) {
  Var* namesake = program.FindVar(name);
  if (namesake == &VarOf(value)) return name;
  Var& output = VarOf(Call("assign", {value}));
  const bool is_taken = namesake != nullptr && (namesake->is_data || namesake->persistable ||
                                                std::ranges::count(earlier, name) > 0);
  if (namesake != nullptr && !is_taken) program.Rename(*namesake, name + "@INNER");
  if (!is_taken) program.Rename(output, name);
  return output.name;
}

// Every float weight is a parameter, except a batch norm's running mean and variance, and the scale
// of quantised weights, which files multiply by that of a dynamically quantised input.
void MarkParameters(Program& program) {
  DefUse def_use;
  std::unordered_set<const Var*> scales;
  for (const auto& var : program.vars())
    var->is_parameter = var->persistable && IsFloat(var->dtype);
  for (const auto& block : program.blocks()) {
    for (const auto& op : block->ops) {
      if (const std::optional<BatchNormOp> norm = AsBatchNorm(*op)) {
        for (Var* statistic : {norm->running_mean, norm->running_variance})
          StoredVar(*statistic, def_use).is_parameter = false;
      }
      if (op->def->name == "dynamic_quantize") scales.insert(op->outputs[1]);
      const auto is_scale = [&](const Var* var) { return scales.contains(var); };
      if (op->def->name == "multiply" && std::ranges::any_of(op->inputs, is_scale))
        op->inputs[0]->is_parameter = op->inputs[1]->is_parameter = false;
    }
  }
}

// After a reshape to [batch, -1], only the next layer's weights tell how many features there are. A
// new layer that is to read them needs to know.
void InferFeatureCounts(Program& program) {
  DefUse def_use;
  for (const auto& op : program.root().ops) {
    if (op->def->name != "matmul" || op->attrs.Bool("transpose_x")) continue;
    Var& features = *op->inputs[0];
    const Var& weights = StoredVar(*op->inputs[1], def_use);
    if (!features.is_data && weights.persistable && weights.rank() == 2)
      features.shape.back() = weights.shape[op->attrs.Bool("transpose_y") ? 1 : 0];
  }
}

}  // namespace

Var& StoredVar(Var& var, DefUse& def_use) {
  const Op* cast = var.dtype == DType::kFloat32 ? def_use.Producer(&var, "cast") : nullptr;
  Var* source = cast != nullptr ? cast->inputs[0] : nullptr;
  return source != nullptr && source->persistable && IsShortFloat(source->dtype) ? *source : var;
}

Model FinishImport(Program& program, const std::vector<std::string>& feeds,
                   const std::vector<std::pair<std::string, Value>>& fetches,
                   std::map<std::string, Tensor> weights) {
  Model model{.kind = ModelKind::kInference, .feeds = feeds, .values = std::move(weights)};
  for (const auto& [name, value] : fetches)
    model.fetches.push_back(NameFetch(program, name, value, model.fetches));
  RecomposeImported(program);
  model.program = Prune(
      program,
      {.fetches = model.fetches, .cuts = feeds, .keep_writes = false, .keep_histories = true});
  MarkParameters(*model.program);
  InferFeatureCounts(*model.program);
  std::erase_if(model.values,
                [&](const auto& value) { return model.program->FindVar(value.first) == nullptr; });
  return model;
}

}  // namespace oarlock
