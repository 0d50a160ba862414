#include "framework/passes/prune.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "framework/passes/clone.h"
#include "framework/passes/replay.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

using VarSet = std::unordered_set<const Var*>;

class Pruner {
 public:
  Pruner(const Program& program, const PruneOptions& options)
      : program_(program), options_(options), copier_(program) {}

  std::unique_ptr<Program> Run() {
    for (const std::string& name : options_.cuts) {
      cuts_.insert(&RootVar(name));
      copier_.Copy(&RootVar(name))->is_data = true;
    }
    VarSet live;
    for (const std::string& name : options_.fetches) {
      live.insert(&RootVar(name));
      copier_.Copy(&RootVar(name));
    }
    Mark(program_.root(), live);
    CopyKept(program_.root());
    return copier_.Finish();
  }

 private:
  // Which of a loop's params and results are kept. For an op with Op::blocks, `results` refers to
  // the op's outputs.
  struct Kept {
    std::vector<bool> params;
    std::vector<bool> results;
  };

  const Var& RootVar(const std::string& name) const {
    const Var& var = program_.GetVar(name);
    Require(var.block == &program_.root(), "'", name,
            "' is inside a step block, a branch or a loop's body; make it a step output or a "
            "result to fetch it");
    return var;
  }

  // Returns whether an op's output is needed, and removes it from `live`, since a variable is not
  // live before the op that writes it.
  bool Consume(const Var* output, VarSet& live) const {
    const bool wanted = live.erase(output) > 0 && !cuts_.contains(output);
    return wanted || (options_.keep_writes && output->persistable);
  }

  // Backward liveness analysis: turns the set of variables that are live at the end of a block into
  // the set at its start, and marks the ops to keep. Returns whether the block must run for its
  // effects.
  bool Mark(const Block& block, VarSet& live) {
    bool must_run = false;
    for (auto at = block.ops.rbegin(); at != block.ops.rend(); ++at) {
      const Op& op = **at;
      if (op.body != nullptr) {
        must_run |= MarkLoop(op, live);
        continue;
      }
      if (!op.blocks.empty()) {
        must_run |= MarkBlocks(op, live);
        continue;
      }
      bool keep = options_.keep_writes && op.def->Is(kHasEffects) && !IsReplayed(op);
      must_run |= keep;
      for (const Var* output : op.outputs) keep |= Consume(output, live);
      if (!keep) continue;
      kept_.try_emplace(&op);
      live.insert(op.inputs.begin(), op.inputs.end());
    }
    return must_run;
  }

  bool MarkLoop(const Op& op, VarSet& live) {
    const Block& body = *op.body;
    Kept kept{std::vector<bool>(body.params.size()), {}};
    for (const Var* output : op.outputs) kept.results.push_back(Consume(output, live));
    const auto for_gradient = wanted_by_gradients_.find(&body);
    const bool has_gradient = for_gradient != wanted_by_gradients_.end();
    const VarSet at_end = has_gradient ? for_gradient->second : VarSet();
    bool must_run = false;

    // An enclosing loop visits this loop repeatedly, and the set of needed results only grows. So
    // start from the last visit's set: starting afresh would double the work at each level of
    // nesting.
    if (const auto before = kept_.find(&op); before != kept_.end()) {
      for (size_t i = 0; i < kept.results.size(); ++i)
        kept.results[i] = kept.results[i] || before->second.results[i];
    }

    // Iterate to a fixed point: a state that a step reads must be computed by the step before.
    VarSet inner;
    for (bool grew = true; grew;) {
      inner = at_end;
      for (size_t i = 0; i < body.results.size(); ++i) {
        if (kept.results[i]) inner.insert(body.results[i]);
      }
      must_run |= Mark(body, inner);
      grew = false;
      for (int i = 0; i < op.states(); ++i) {
        if (!kept.results[i] && inner.contains(body.params[i])) kept.results[i] = grew = true;
      }
    }
    if (!must_run && !has_gradient && std::ranges::count(kept.results, true) == 0) return false;

    live.insert(op.inputs[0]);
    for (int i = 0; i < std::ssize(body.params); ++i) {
      const bool read = inner.erase(body.params[i]) > 0;
      kept.params[i] = i < op.states() ? kept.results[i] : read;
      if (kept.params[i]) live.insert(op.inputs[i + 1]);
    }
    (body.forward != nullptr ? wanted_by_gradients_[body.forward] : live).merge(inner);
    kept_[&op] = std::move(kept);
    return must_run;
  }

  // Whether every branch returns the variable unchanged. That happens when a test clone has dropped
  // the op that updated it.
  static bool PassesThrough(const Op& op, size_t output) {
    const Var* var = op.outputs[output];
    return std::ranges::all_of(op.blocks, [&](const Block* block) {
      return block->results[output] == var &&
             std::ranges::none_of(block->ops, [&](const auto& inner) {
               return std::ranges::count(inner->outputs, var) > 0;
             });
    });
  }

  // Marks an op with Op::blocks. A `cond` loses the outputs that are not needed, and a `while`
  // loses its history unless keep_histories is set. Otherwise the op is kept or dropped whole.
  bool MarkBlocks(const Op& op, VarSet& live) {
    const bool chooses = op.def == ops::kCond;
    std::vector<bool> wanted;
    for (size_t i = 0; i < op.outputs.size(); ++i)
      wanted.push_back(!(chooses && PassesThrough(op, i)) && Consume(op.outputs[i], live));

    bool must_run = false;
    VarSet reads(op.inputs.begin(), op.inputs.end());
    for (const Block* block : op.blocks) {
      const std::vector<Var*> results = chooses ? Select(block->results, wanted) : block->results;
      VarSet inner(results.begin(), results.end());
      // A composite's block is its gradient rule, which a run does not call, so its effects do not
      // count.
      must_run |= Mark(*block, inner) && !op.def->lowering;
      for (const Var* param : block->params) inner.erase(param);
      reads.merge(inner);
    }
    if (!must_run && std::ranges::count(wanted, true) == 0) return false;
    const bool only_states = !chooses && CallsBlocks(op.def) && !options_.keep_histories;
    if (!chooses) std::fill_n(wanted.begin(), only_states ? op.states() : std::ssize(wanted), true);
    live.merge(reads);
    kept_[&op] = {{}, std::move(wanted)};
    return must_run;
  }

  static std::vector<Var*> Select(std::span<Var* const> vars, const std::vector<bool>& keep) {
    std::vector<Var*> selected;
    for (size_t i = 0; i < vars.size(); ++i) {
      if (keep[i]) selected.push_back(vars[i]);
    }
    return selected;
  }

  void CopyKept(const Block& block) {
    for (const auto& original : block.ops) {
      const auto found = kept_.find(original.get());
      if (found == kept_.end()) continue;
      Op op = *original;
      if (op.body != nullptr) {
        const auto& [params, results] = found->second;
        Block& body = *copier_.Copy(op.body);
        body.params = copier_.Copy(Select(op.body->params, params));
        body.results = copier_.Copy(Select(op.body->results, results));
        op.inputs = Select(std::span(original->inputs).subspan(1), params);
        op.inputs.insert(op.inputs.begin(), original->inputs[0]);
        op.outputs = Select(op.outputs, results);
        op.attrs.Set("states", std::count(params.begin(), params.begin() + op.states(), true));
        CopyKept(*op.body);
      }
      for (const Block* inner : op.blocks) {
        Block& copy = *copier_.Copy(inner);
        copy.params = copier_.Copy(inner->params);
        copy.results = copier_.Copy(
            op.def == ops::kCond ? Select(inner->results, found->second.results) : inner->results);
        CopyKept(*inner);
      }
      if (!op.blocks.empty()) op.outputs = Select(op.outputs, found->second.results);
      if (op.def->after_pruning) op.def->after_pruning(op);
      const std::vector<Var*> outputs = op.outputs;
      Op& copy = copier_.Copy(std::move(op), block);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (!cuts_.contains(outputs[i])) continue;
        Block& root = *copy.outputs[i]->block;
        copy.outputs[i] = &root.program->AddTemporary(root, "@unused", *outputs[i]);
      }
    }
  }

  const Program& program_;
  const PruneOptions& options_;
  ProgramCopier copier_;
  VarSet cuts_;
  std::unordered_map<const Op*, Kept> kept_;
  // For each forward step block, the variables that its gradient blocks read at the end of a step.
  std::unordered_map<const Block*, VarSet> wanted_by_gradients_;
};

}  // namespace

std::unique_ptr<Program> Prune(const Program& program, const PruneOptions& options) {
  return Pruner(program, options).Run();
}

}  // namespace oarlock
