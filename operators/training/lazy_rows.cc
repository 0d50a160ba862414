#include "operators/training/lazy_rows.h"

#include <algorithm>
#include <vector>

#include "framework/program/handles.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {

std::unordered_set<const Var*> SparseTables(const Program& program) {
  std::unordered_set<const Var*> sparse;
  std::unordered_set<const Var*> dense;
  for (const auto& block : program.blocks()) {
    for (const auto& op : block->ops) {
      if (op->def->name == "embedding")
        (op->attrs.Bool("sparse") ? sparse : dense).insert(op->inputs[1]);
    }
  }
  for (const Var* table : dense) sparse.erase(table);
  return sparse;
}

Value IdsInGradient(Value gradient, DefUse& def_use) {
  std::vector<Var*> found;
  std::unordered_set<const Var*> seen;
  for (std::vector<const Var*> terms = {&VarOf(gradient)}; !terms.empty();) {
    const Var* term = terms.back();
    terms.pop_back();
    if (!seen.insert(term).second) continue;
    const Op* op = def_use.Producer(term);
    if (op == nullptr || !def_use.IsSingleAssignment(term) || term->shape != gradient.shape())
      return {};
    const std::string& name = op->def->name;
    if (op->def == ops::kScatterAdd && def_use.IsSingleAssignment(op->inputs[1])) {
      found.push_back(op->inputs[1]);
      terms.push_back(op->inputs[0]);
    } else if (op->def == ops::kAdd) {
      terms.insert(terms.end(), op->inputs.rbegin(), op->inputs.rend());
    } else if (name == "clip_by_global_norm") {
      terms.push_back(op->inputs[std::ranges::find(op->outputs, term) - op->outputs.begin()]);
    } else if (op->def == ops::kAssign || op->def == ops::kMultiply || name == "clip") {
      terms.push_back(op->inputs[0]);
    } else if (name != "zeros_like") {
      return {};
    }
  }
  if (found.empty()) return {};
  Values ids;
  for (Var* var : found) ids.push_back(Flattened(ProgramOf(gradient).ValueOf(var)));
  return Concat(ids, 0);
}

}  // namespace oarlock
