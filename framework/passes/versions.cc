#include "framework/passes/versions.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "framework/program/handles.h"

namespace oarlock {

Var* Versions::First(Var* var) const {
  const auto found = earlier.find(var);
  return found == earlier.end() ? var : found->second.front();
}

Versions NameVersions(const std::vector<Block*>& blocks) {
  Program& program = *blocks.front()->program;
  Versions versions;
  std::unordered_set<const Var*> defined(blocks.front()->params.begin(),
                                         blocks.front()->params.end());
  // For each variable, the places that refer to its latest value. They point into `reads` and
  // `writes`, which never grow, so the pointers stay valid.
  std::unordered_map<const Var*, std::vector<Var**>> mentions;

  for (Block* block : blocks) {
    for (auto& op : std::exchange(block->ops, {})) {
      VersionedOp& versioned = versions.ops.emplace_back(op.get(), op->Reads(), op->outputs);
      for (Var*& var : versioned.reads) mentions[var].push_back(&var);
      for (Var*& var : versioned.writes) {
        const bool had_value = !defined.insert(var).second || mentions.contains(var);
        if (had_value) {
          Var& old = program.AddTemporary(*block, var->name + "@OLD", {TensorType(*var)});
          old.stop_gradient = var->stop_gradient;
          old.contents = var->contents;
          program.Adopt(*block, {&*ops::kAssign,
                                 {var},
                                 {&old},
                                 {},
                                 nullptr,
                                 Role::kBackward,
                                 program.next_op_id(),
                                 op->source});
          for (Var** mention : mentions[var]) *mention = &old;
          versions.earlier[var].push_back(&old);
        }
        mentions[var] = {&var};
      }
      block->ops.push_back(std::move(op));
    }
  }
  return versions;
}

}  // namespace oarlock
