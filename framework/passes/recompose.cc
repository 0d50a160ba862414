#include "framework/passes/recompose.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "framework/passes/prune.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

std::vector<Value (*)(Lookback&, const Op&)>& Patterns() {
  static std::vector<Value (*)(Lookback&, const Op&)> patterns;
  return patterns;
}

// The ops [begin, end), which have been appended to a block, replace the one at `last`.
struct Replacement {
  size_t last;
  size_t begin;
  size_t end;
};

class Recomposer {
 public:
  Recomposer(Program& program, Lookback::Purpose purpose, const Lookback::Predicate& is_overwritten)
      : program_(program),
        lookback_(
            program, purpose,
            [this, is_overwritten](const Var& var) {
              return var.persistable ? updated_.contains(&var) : is_overwritten(var);
            },
            [](const Var&) { return false; }) {}

  // Returns whether it has replaced an op.
  bool Run() {
    Search(program_.root());
    bool changed = false;
    for (const Edit& edit : edits_) {
      Splice(edit);
      changed |= !edit.replacements.empty();
    }
    return changed;
  }

 private:
  struct Edit {
    Block& block;
    size_t count;  // Of its own ops.
    std::vector<Replacement> replacements = {};
  };

  void Search(Block& block) {
    Edit edit{block, block.ops.size()};
    CursorGuard cursor(program_);
    for (size_t i = 0; i < edit.count; ++i) {
      const Op& op = *block.ops[i];
      if (op.body != nullptr) Search(*op.body);
      for (Block* inner : op.blocks) Search(*inner);
      if (op.role == Role::kForward && Lookback::MayEndLayer(op)) {
        program_.cursor() = {&block, op.role, op.source, true, op.force_mirroring};
        const size_t begin = block.ops.size();
        if (lookback_.Recognize(op)) edit.replacements.push_back({i, begin, block.ops.size()});
      }
      for (const Var* var : op.outputs) {
        if (var->persistable) updated_.insert(var);
      }
    }
    edits_.push_back(std::move(edit));
  }

  static void Splice(const Edit& edit) {
    auto& spliced = edit.block.ops;
    auto ops = std::exchange(spliced, {});
    auto next = edit.replacements.begin();
    for (size_t i = 0; i < edit.count; ++i) {
      if (next == edit.replacements.end() || next->last != i) {
        spliced.push_back(std::move(ops[i]));
        continue;
      }
      for (size_t k = next->begin; k < next->end; ++k) spliced.push_back(std::move(ops[k]));
      spliced.back()->outputs = ops[i]->outputs;
      ++next;
    }
  }

  Program& program_;
  std::unordered_set<const Var*> updated_;  // The persistables that an earlier op has written.
  Lookback lookback_;
  std::vector<Edit> edits_;
};

}  // namespace

Pattern::Pattern(Value (*match)(Lookback&, const Op&)) { Patterns().push_back(match); }

Lookback::Lookback(Program& program, Purpose purpose, Predicate is_overwritten, Predicate is_opaque)
    : program_(program),
      purpose_(purpose),
      is_overwritten_(std::move(is_overwritten)),
      is_opaque_(std::move(is_opaque)),
      def_use_([this](const Var& var) {
        // Backward has a Lookback for each block, and indexing the outer block for each of its
        // inner ones would take quadratic time.
        const bool outside = var.block != block_ && purpose_ == Purpose::kGradient;
        return is_overwritten_(var) || is_opaque_(var) || (outside && !var.IsConstant());
      }) {}

bool Lookback::MayEndLayer(const Op& op) {
  return op.inputs.size() == 2 && op.outputs.size() == 1 && IsFloat(op.outputs[0]->dtype);
}

bool Lookback::TouchesOverwritten(const Op& op) const {
  const auto is_overwritten = [&](const Var* var) { return is_overwritten_(*var); };
  return std::ranges::any_of(op.inputs, is_overwritten) ||
         std::ranges::any_of(op.outputs, is_overwritten);
}

Value Lookback::Recognize(const Op& last) {
  if (!MayEndLayer(last) || TouchesOverwritten(last)) return {};
  block_ = last.outputs[0]->block;
  for (const auto match : Patterns()) {
    try {
      const Value layer = match(*this, last);
      if (layer && Compatible(layer.info(), *last.outputs[0])) return layer;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): our op does not take such shapes.
    }
  }
  return {};
}

const Op* Lookback::Producer(Value x) {
  const Var& var = VarOf(x);
  if (var.block != block_ || var.persistable || is_opaque_(var)) return nullptr;
  const Op* op = def_use_.Producer(&var);
  return op != nullptr && !TouchesOverwritten(*op) ? op : nullptr;
}

const Op* Lookback::Producer(Value x, std::string_view type) {
  const Op* op = Producer(x);
  return op != nullptr && op->def->name == type ? op : nullptr;
}

Value Lookback::Operand(const Op* op, int index) {
  Value x = program_.ValueOf(op->inputs[index]);
  for (int i = 0; i < kLongestPattern; ++i) {
    const Op* copy = Producer(x);
    if (copy == nullptr || !(copy->def == ops::kAssign ||
                             (copy->def == ops::kCast && copy->inputs[0]->dtype == x.dtype())))
      break;
    x = program_.ValueOf(copy->inputs[0]);
  }
  return x;
}

std::optional<double> Lookback::Number(Value x) {
  const Tensor known = x.shape().Count() == 1 ? def_use_.ConstantValue(VarOf(x)) : Tensor();
  return known ? std::optional(known.At<double>(0)) : std::nullopt;
}

void RecomposeImported(Program& program) {
  Recomposer(program, Lookback::Purpose::kImport, [](const Var&) { return false; }).Run();
}

std::unique_ptr<Program> PruneAndRecompose(const Program& program,
                                           const std::vector<std::string>& fetches) {
  // Pruning drops writes, so they are counted before it.
  std::vector<int> writes(program.vars().size());
  for (const auto& block : program.blocks()) {
    for (const Var* param : block->params) ++writes[param->index];
    for (const auto& op : block->ops) {
      for (const Var* var : op->outputs) writes[var->index] += var->is_data ? 2 : 1;
    }
  }
  std::unique_ptr<Program> pruned = Prune(program, {fetches});
  const auto is_overwritten = [&](const Var& var) {
    const Var* original = program.FindVar(var.name);
    return original != nullptr && writes[original->index] > 1;
  };
  const bool changed = Recomposer(*pruned, Lookback::Purpose::kRun, is_overwritten).Run();
  return changed ? Prune(*pruned, {fetches}) : std::move(pruned);
}

}  // namespace oarlock
