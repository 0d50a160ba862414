#include "operators/training/find_optimizers.h"

#include <algorithm>

#include "framework/passes/def_use.h"
#include "operators/training/updates.h"

namespace oarlock {
namespace {

bool IsScalarOf(const Var* var, DType dtype) { return var->dtype == dtype && var->rank() == 0; }

// An update is known by its role and its signature, since an Optimizer may name a user's own op.
bool IsOptimizerUpdate(const Op& op) {
  return op.role == Role::kUpdate && op.inputs.size() >= update_input::kFirstState &&
         op.outputs.size() == 1 + op.inputs.size() - update_input::kFirstState &&
         IsScalarOf(op.inputs[update_input::kRate], DType::kFloat64) &&
         IsScalarOf(op.inputs[update_input::kStep], DType::kInt64);
}

// Returns the persistable that holds the learning rate. The update reads it either directly or
// multiplied by its parameter's rate factor.
const Var* LearningRateOf(const Op& update, DefUse& def_use) {
  const Var* rate = update.inputs[update_input::kRate];
  if (rate->persistable) return rate;
  const Op* scaling = def_use.Producer(rate, "multiply");
  return scaling != nullptr && scaling->inputs[0]->persistable ? scaling->inputs[0] : nullptr;
}

}  // namespace

std::vector<const Var*> FindLearningRates(const Program& program) {
  DefUse def_use(program);
  std::vector<const Var*> rates;
  for (const auto& block : program.blocks()) {
    for (const auto& op : block->ops) {
      const Var* rate = IsOptimizerUpdate(*op) ? LearningRateOf(*op, def_use) : nullptr;
      if (rate != nullptr && std::ranges::count(rates, rate) == 0) rates.push_back(rate);
    }
  }
  return rates;
}

std::string_view OptimizerName(const Var& learning_rate) {
  const std::string_view name = learning_rate.name;
  return name.substr(0, name.rfind('.'));
}

}  // namespace oarlock
