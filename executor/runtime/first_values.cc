#include "executor/runtime/first_values.h"

#include <algorithm>
#include <unordered_set>

#include "framework/passes/clone.h"
#include "framework/platform/fork.h"

namespace oarlock {
namespace {

bool HasStarted(const Scope::Entry& entry, const Var& var) {
  return std::ranges::count(entry.started, var.origin) > 0;
}

}  // namespace

std::shared_ptr<const PrunedProgram> SkipUserSetValues(const PrunedProgram& startup, Scope& scope) {
  std::unordered_set<uint64_t> spared;
  for (const Var* var : startup.started) {
    const auto lock = LockTables();
    Scope::Entry& entry = scope.EntryWhileLocked(var->name);
    if (HasStarted(entry, *var)) continue;
    entry.started.reserve(entry.started.size() + 1);
    if (entry.tensor && entry.set_at > var->origin) spared.insert(var->origin);
  }
  if (spared.empty()) return nullptr;
  const auto program = Clone(*startup.program);
  std::erase_if(program->root().ops, [&](const auto& op) {
    return op->outputs.size() == 1 && spared.contains(op->outputs[0]->origin) &&
           std::ranges::count(op->inputs, op->outputs[0]) == 0;
  });
  return std::make_shared<PrunedProgram>(*program, startup.fetches);
}

void NoteStarted(const PrunedProgram& startup, Scope& scope) {
  for (const Var* var : startup.started) {
    const auto lock = LockTables();
    Scope::Entry& entry = scope.EntryWhileLocked(var->name);
    if (!HasStarted(entry, *var)) entry.started.push_back(var->origin);
  }
}

}  // namespace oarlock
