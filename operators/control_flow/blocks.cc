#include "operators/control_flow/blocks.h"

#include <unordered_set>

namespace oarlock {

std::vector<Var*> VarsOf(Inputs values) {
  std::vector<Var*> vars;
  for (const Value value : values) vars.push_back(&VarOf(value));
  return vars;
}

Values ValuesOf(const std::vector<Var*>& vars) {
  Values values;
  for (Var* var : vars) values.push_back(var->block->program->ValueOf(var));
  return values;
}

std::vector<Var*> OuterWrites(const std::vector<Block*>& blocks) {
  std::vector<Var*> written;
  std::unordered_set<const Var*> seen;
  for (const Block* block : blocks) {
    for (const auto& op : block->ops) {
      for (Var* var : op->outputs) {
        if (var->block != block && seen.insert(var).second) written.push_back(var);
      }
    }
  }
  return written;
}

Value KeyOfThisStep(Value key) {
  Program& program = ProgramOf(key);
  for (Block* block = program.cursor().block; block->parent != nullptr; block = block->parent) {
    if (block->is_branch) continue;
    if (block->step_index == nullptr) {
      block->step_index = &program.AddTemporary(*block, "step", {{DType::kInt64, {}}});
    }
    key = Call("fold_key", {key, program.ValueOf(block->step_index)});
  }
  return key;
}

}  // namespace oarlock
