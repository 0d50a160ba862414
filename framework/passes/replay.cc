#include "framework/passes/replay.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "framework/program/handles.h"

namespace oarlock {
namespace {

class Inliner {
 public:
  Inliner(Program& program, Renames names, bool replay)
      : program_(program), names_(std::move(names)), replay_(replay) {}

  std::vector<Var*> Run(const Block& block, const std::vector<Var*>& results) {
    blocks_[&block] = program_.cursor().block;
    ShieldFromWrites(block);
    CopyOps(block);
    return Copy(results);
  }

  std::vector<Var*> Run(const Op& op) {
    Block& here = *program_.cursor().block;
    Op copy = op;
    copy.inputs = Copy(op.inputs);
    const auto copy_here = [&](const Block& block) {
      // An outer variable that the block overwrites is also its param, and now gets a local name.
      const Renames outer = names_;
      Block* const made = &program_.AddBlock(&here);
      blocks_[&block] = made;
      for (const Var* param : block.params) names_[param] = AddLike(*param, *made);
      made->params = Copy(block.params);
      CopyOps(block);
      made->results = Copy(block.results);
      names_ = outer;
      return made;
    };
    if (op.body != nullptr) copy.body = copy_here(*op.body);
    for (Block*& inner : copy.blocks) inner = copy_here(*inner);
    for (Var*& output : copy.outputs) output = AddLike(*output, here);
    copy.role = std::max(op.role, program_.cursor().role);
    copy.id = program_.next_op_id();
    return program_.Adopt(here, std::move(copy)).outputs;
  }

 private:
  Var* AddLike(const Var& var, Block& block) {
    Var& copy = program_.AddTemporary(block, var.name + "@AGAIN", var);
    copy.stop_gradient = var.stop_gradient;
    copy.contents = var.contents;
    return &copy;
  }

  void ShieldFromWrites(const Block& block) {
    std::unordered_set<const Var*> seen;
    for (const auto& op : block.ops) {
      for (const Var* var : op->outputs) {
        const bool given = var->block != &block || std::ranges::count(block.params, var) > 0;
        if (!given || !seen.insert(var).second) continue;
        Var* local = AddLike(*var, *blocks_[&block]);
        if (Var* first = std::exchange(names_[var], local))
          program_.Append(*ops::kAssign, {first}, {}, {local});
      }
    }
  }

  std::vector<Var*> Copy(std::vector<Var*> vars) {
    for (Var*& var : vars) {
      Var*& copy = names_[var];
      if (copy == nullptr)
        copy = blocks_.contains(var->block) ? AddLike(*var, *blocks_[var->block]) : var;
      var = copy;
    }
    return vars;
  }

  Block* CopyNested(const Block& block) {
    Block* forward = block.forward != nullptr ? blocks_.at(block.forward) : nullptr;
    Block* copy = &program_.AddBlock(blocks_[block.parent], forward);
    blocks_[&block] = copy;
    copy->params = Copy(block.params);
    CopyOps(block);
    copy->results = Copy(block.results);
    return copy;
  }

  void CopyOps(const Block& block) {
    for (const auto& original : block.ops) {
      Op op = *original;
      op.inputs = Copy(op.inputs);
      if (op.body != nullptr) op.body = CopyNested(*op.body);
      // A composite's block is its gradient rule, which has not run yet, so it is not marked as a
      // replay.
      const bool replay = std::exchange(replay_, replay_ && !op.def->lowering);
      for (Block*& inner : op.blocks) inner = CopyNested(*inner);
      replay_ = replay;
      op.outputs = Copy(op.outputs);
      if (replay_) op.attrs = Replayed(op);
      op.role = std::max(op.role, program_.cursor().role);
      op.id = program_.next_op_id();
      program_.Adopt(*blocks_[&block], std::move(op));
    }
  }

  Program& program_;
  Renames names_;
  bool replay_;
  std::unordered_map<const Block*, Block*> blocks_;
};

}  // namespace

bool IsReplayed(const Op& op) { return op.def->replay_flag && op.attrs.Bool(*op.def->replay_flag); }

Attrs Replayed(const Op& op) {
  Attrs attrs = op.attrs;
  if (op.def->replay_flag) attrs.Set(*op.def->replay_flag, true);
  return attrs;
}

Renames ValuesRead(const Forward& op) {
  Renames names;
  const std::vector<Var*> reads = op.op().Reads();
  for (size_t i = 0; i < reads.size(); ++i) names[reads[i]] = &VarOf(op.inputs()[i]);
  return names;
}

std::vector<Var*> InlineBlock(const Block& block, Renames names) {
  return Inliner(*block.program, std::move(names), false).Run(block, block.results);
}

std::vector<Var*> ReplayBlock(const Block& block, Renames names) {
  return Inliner(*block.program, std::move(names), true).Run(block, block.results);
}

std::vector<Var*> ReplayStepAndGradient(const Block& gradient, Renames names) {
  Inliner inliner(*gradient.program, std::move(names), true);
  inliner.Run(*gradient.forward, {});
  return inliner.Run(gradient, gradient.results);
}

std::vector<Var*> ReplayOp(const Op& op, const std::vector<Var*>& reads) {
  return Inliner(*reads.front()->block->program, Renamed(op, reads), true).Run(op);
}

Renames Renamed(const Op& op, const std::vector<Var*>& reads) {
  Renames names;
  const std::vector<Var*> own = op.Reads();
  for (size_t i = 0; i < own.size(); ++i) names[own[i]] = reads[i];
  return names;
}

std::vector<Var*> InlineProgram(Program& into, const Program& source, Renames names,
                                const std::vector<Var*>& results) {
  return Inliner(into, std::move(names), false).Run(source.root(), results);
}

}  // namespace oarlock
