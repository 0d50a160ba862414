#include "framework/passes/backward.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "framework/passes/gradient_loops.h"
#include "framework/passes/masks.h"
#include "framework/passes/recompose.h"
#include "framework/passes/replay.h"
#include "framework/passes/versions.h"
#include "framework/program/handles.h"
#include "framework/program/widen.h"

namespace oarlock {
namespace {

class Differentiator {
 public:
  Differentiator(Program& program, const Versions& versions)
      : program_(program),
        lookback_(
            program, Lookback::Purpose::kGradient,
            [&versions](const Var& var) { return versions.earlier.contains(&var); },
            [this](const Var& var) { return ends_.contains(&var); }) {}

  void AddSource(const Var* var) {
    ends_.insert(var);
    if (CanHaveGradient(*var)) active_.insert(var);
  }

  void Accumulate(const Var* var, Value gradient) {
    if (!gradient || !active_.contains(var)) return;
    Value& sum = gradients_[var];
    sum = sum ? Call("add", {sum, gradient}) : gradient;
  }

  Value GradientOf(const Var* var) const {
    const auto found = gradients_.find(var);
    return found == gradients_.end() ? Value() : found->second;
  }

  // Marks as active the values that depend on a source. Only active values get gradients.
  void Activate(const std::vector<VersionedOp>& ops) {
    for (const VersionedOp& op : ops) {
      if (IsAnyLoop(op.op->def)) loops_.emplace(op.op, op);
      if (!IsActive(op)) continue;
      if (op.op->body != nullptr) active_loops_.insert(op.op->body);
      for (const Var* var : op.writes) (CanHaveGradient(*var) ? active_ : ends_).insert(var);
    }
  }

  // Finds the ops that mask a value, and the ops whose results flow into such an op; see masks.h.
  void FindMasked(const std::vector<VersionedOp>& ops) {
    std::unordered_set<const Var*> masked;
    const auto is_masked = [&](const Var* var) { return masked.contains(var); };
    for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
      if (!IsActive(*op) || !(std::ranges::any_of(op->writes, is_masked) || MasksAnything(*op->op)))
        continue;
      masked_ops_.insert(op->op);
      masked.insert(op->reads.begin(), op->reads.end());
    }
  }

  void Propagate(const std::vector<VersionedOp>& ops) {
    for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
      Values dy;
      for (const Var* var : op->writes) dy.push_back(GradientOf(var));
      std::vector<bool> wanted;
      for (const Var* var : op->reads) wanted.push_back(active_.contains(var));
      if (std::none_of(dy.begin(), dy.end(), [](Value v) { return static_cast<bool>(v); }) ||
          !IsActive(*op)) {
        continue;
      }
      CursorGuard cursor(program_);
      cursor->source = op->op->source;
      cursor->source_is_fixed = true;
      cursor->flushes |= op->op->flushes || (op->op->def->lowering && op->op->def->Is(kFlushes));
      if (masked_ops_.contains(op->op)) cursor->guard = Guard::kAlways;
      if (!MayMeetNonFinite(*op->op)) cursor->guard = Guard::kNever;
      Differentiate(*op, dy, std::move(wanted));
    }
  }

 private:
  static bool CanHaveGradient(const Var& var) { return IsFloat(var.dtype) && !var.stop_gradient; }

  // Whether the op's gradient may meet NaN or an infinity. A loop is always assumed to, since the
  // contents of its results say too little about the values inside it.
  static bool MayMeetNonFinite(const Op& op) {
    return op.body != nullptr || ContentsOfResults(op) == Contents::kAnything;
  }

  // Whether the op depends on a source. A gradient loop is active whenever its forward loop is,
  // because it reads the values of the forward steps.
  bool IsActive(const VersionedOp& op) const {
    return std::ranges::any_of(op.reads, [&](const Var* var) { return active_.contains(var); }) ||
           (op.op->body != nullptr && active_loops_.contains(op.op->body->forward));
  }

  static bool IsBeside(const Op& loop, const Block& here) {
    const Block* there = (loop.body != nullptr ? loop.body : loop.blocks.front())->parent;
    return there == &here || there == here.forward;
  }

  Values ValuesOf(const std::vector<Var*>& vars) {
    Values values;
    for (Var* var : vars) values.push_back(program_.ValueOf(var));
    return values;
  }

  void Differentiate(const VersionedOp& op, const Values& dy, std::vector<bool> wanted) {
    const OpDef& def = *op.op->def;
    const Block& block = *program_.cursor().block;
    size_t first = block.ops.size();
    if (const Value layer = lookback_.Recognize(*op.op))
      return PropagateThrough(first, {layer}, dy);
    first = block.ops.size();
    if (const Op* loop = ForwardLoopOf(*op.op))
      return PropagateThrough(first, ValuesOf(AsOrdinaryLoops(op, loops_.at(loop))), dy);
    // A gradient loop must be beside its forward loop, so one that is further out is repeated here.
    if (IsAnyLoop(&def) && !IsBeside(*op.op, block))
      return PropagateThrough(first, ValuesOf(ReplayOp(*op.op, op.reads)), dy);
    if (const Values in = ValuesOf(op.reads); NeedsWidening(def, in, op.op->attrs))
      return PropagateThrough(first, EmitWidened(program_, def, in, op.op->attrs), dy);
    if (def.gradient) {
      const Forward forward(*op.op, ValuesOf(op.reads), ValuesOf(op.writes), std::move(wanted));
      const Values dx = def.gradient(forward, dy);
      KeepZeros(std::span(block.ops).subspan(first), dy, program_.cursor().guard);
      for (size_t i = 0; i < dx.size(); ++i) Accumulate(op.reads[i], dx[i]);
      return;
    }
    if (!def.lowering) throw Blame({ErrorKind::kUnsupported, "it has no gradient"}, *op.op);

    PropagateThrough(first, def.lowering(ValuesOf(op.reads), op.op->attrs), dy);
  }

  // Differentiates the ops from `first` on, which compute a forward op's outputs again: they are a
  // composite's lowering, a recomposed layer, or loops. But for loops, the compiler recognises the
  // repeated forward ops and computes them once.
  void PropagateThrough(size_t first, const Values& outputs, const Values& dy) {
    const Block& block = *program_.cursor().block;
    std::vector<VersionedOp> expansion;
    for (size_t i = first; i < block.ops.size(); ++i) {
      const Op& op = *block.ops[i];
      expansion.push_back({&op, IsAnyLoop(op.def) ? op.Reads() : op.inputs, op.outputs});
    }
    Activate(expansion);
    for (size_t i = 0; i < outputs.size(); ++i) Accumulate(&VarOf(outputs[i]), dy[i]);
    Propagate(expansion);
  }

  Program& program_;
  Lookback lookback_;
  std::unordered_set<const Var*> active_;
  // The variables at which a gradient is wanted or stopped.
  std::unordered_set<const Var*> ends_;
  std::unordered_set<const Block*> active_loops_;
  std::unordered_map<const Op*, VersionedOp> loops_;
  std::unordered_set<const Op*> masked_ops_;
  std::unordered_map<const Var*, Value> gradients_;
};

// Marks variables stop_gradient for its lifetime.
class Stops {
 public:
  explicit Stops(const Values& stops) {
    for (const Value stop : stops) {
      if (!std::exchange(VarOf(stop).stop_gradient, true)) marked_.push_back(&VarOf(stop));
    }
  }
  Stops(const Stops&) = delete;
  Stops& operator=(const Stops&) = delete;
  ~Stops() {
    for (Var* var : marked_) var->stop_gradient = false;
  }

 private:
  std::vector<Var*> marked_;
};

Var& VisibleVar(Program& program, Value value) {
  Var& var = VarOf(value);
  Require(var.block->program == &program, "gradients: '", var.name, "' belongs to another program");
  Require(program.cursor().block->Sees(var), "gradients: '", var.name,
          "' is inside a branch, a loop's body or a step block");
  return var;
}

Values DifferentiateBlocks(const std::vector<Block*>& blocks,
                           const std::vector<std::pair<Var*, Value>>& seeds,
                           const std::vector<Var*>& sources) {
  const Versions versions = NameVersions(blocks);
  Program& program = *blocks.front()->program;
  Differentiator differentiator(program, versions);
  for (Var* source : sources) differentiator.AddSource(versions.First(source));
  differentiator.Activate(versions.ops);
  differentiator.FindMasked(versions.ops);
  for (const auto& [var, gradient] : seeds) differentiator.Accumulate(var, gradient);
  differentiator.Propagate(versions.ops);
  Values gradients;
  for (Var* source : sources)
    gradients.push_back(differentiator.GradientOf(versions.First(source)));
  return gradients;
}

}  // namespace

Values DifferentiateBlock(Block& block, const std::vector<std::pair<Var*, Value>>& seeds,
                          const std::vector<Var*>& sources) {
  return DifferentiateBlocks({&block}, seeds, sources);
}

Values Gradients(const Values& targets, const Values& inputs, const Values& weights,
                 const Values& stops) {
  Require(!targets.empty(), "gradients: there is no target");
  Require(weights.empty() || weights.size() == targets.size(), "gradients: there are ",
          targets.size(), " targets but ", weights.size(), " target gradients");
  Program& program = ProgramOf(targets.front());
  std::vector<Block*> blocks;
  for (Block* block = program.cursor().block; block != nullptr; block = block->parent)
    blocks.insert(blocks.begin(), block);
  std::vector<Var*> sources;
  for (const Value input : inputs) sources.push_back(&VisibleVar(program, input));

  CursorGuard cursor(program);
  cursor->role = Role::kBackward;
  std::vector<std::pair<Var*, Value>> seeds;
  for (size_t i = 0; i < targets.size(); ++i) {
    Var& target = VisibleVar(program, targets[i]);
    RequireType(IsFloat(target.dtype), "gradients: the target '", target.name, "' is ",
                TensorType(target), ", not floating point");
    const bool weighted = !weights.empty() && weights[i];
    Require(!weighted || Compatible(weights[i].info(), target),
            "gradients: the gradient given for '", target.name, "' is not ", TensorType(target));
    seeds.emplace_back(&target, weighted ? Call("expand_as", {weights[i], targets[i]})
                                         : Call("ones_like", {targets[i]}));
  }
  const Stops marks(stops);
  return DifferentiateBlocks(blocks, seeds, sources);
}

std::vector<ParameterGradient> AppendBackward(Value loss, Values parameters, const Values& stops) {
  Program& program = ProgramOf(loss);
  Require(Compatible(loss.shape(), Shape(loss.rank(), 1)) &&
              (loss.rank() == 0 || loss.shape().IsKnown()),
          "append_backward: the loss must have one element, but '", VarOf(loss).name, "' is ",
          TensorType(loss.info()), "; take its mean or sum");
  if (parameters.empty()) {
    for (const auto& var : program.vars()) {
      if (var->is_parameter) parameters.push_back(program.ValueOf(var.get()));
    }
  }
  const Values gradients = Gradients({loss}, parameters, {}, stops);
  if (VarOf(loss).block == &program.root()) program.set_loss(VarOf(loss).name);

  CursorGuard cursor(program);
  cursor->role = Role::kBackward;
  std::vector<ParameterGradient> pairs;
  std::unordered_set<const Var*> seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Var& parameter = VarOf(parameters[i]);
    if (!gradients[i] || !seen.insert(&parameter).second) continue;
    const std::string name = parameter.name + "@GRAD";
    const ValueInfo type{TensorType(parameter)};
    Var& named = program.FindVar(name) == nullptr
                     ? program.AddVar(*cursor->block, name, type)
                     : program.AddTemporary(*cursor->block, name, type);
    program.Append(*ops::kAssign, {&VarOf(gradients[i])}, {}, {&named});
    pairs.push_back({parameters[i], program.ValueOf(&named)});
  }
  return pairs;
}

}  // namespace oarlock
