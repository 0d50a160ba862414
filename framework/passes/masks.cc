#include "framework/passes/masks.h"

#include <algorithm>
#include <unordered_set>

namespace oarlock {
namespace {

Contents Widest(const std::vector<Var*>& vars) {
  Contents widest = Contents::kFixed;
  for (const Var* var : vars) widest = std::max(widest, var->contents);
  return widest;
}

}  // namespace

Contents ContentsOfResults(const Op& op) {
  if (op.def->contents) return op.def->contents(op);
  if (op.body != nullptr) return std::max(Widest(op.body->results), Contents::kFinite);
  if (!op.blocks.empty() || op.def->Is(kHasEffects)) return Contents::kAnything;
  const Contents inputs = Widest(op.inputs);
  const bool bounded = op.def->Is(kBounded | kLinear | kMovesData);
  return bounded || inputs == Contents::kFixed ? inputs : Contents::kAnything;
}

void MayHold(Var& var, Contents contents) {
  if (var.is_parameter) return;
  if (!IsFloat(var.dtype)) contents = std::min(contents, Contents::kFinite);
  var.contents = std::max(var.contents, contents);
}

bool MasksAnything(const Op& op) {
  const auto inside = [](const Block* block) {
    return block != nullptr &&
           std::ranges::any_of(block->ops, [](const auto& inner) { return MasksAnything(*inner); });
  };
  const auto anything = [](const Var* var) {
    return IsFloat(var->dtype) && var->contents == Contents::kAnything;
  };
  return (op.def->masks && op.def->masks(op) && std::ranges::any_of(op.inputs, anything)) ||
         inside(op.body) || std::ranges::any_of(op.blocks, inside);
}

void KeepZeros(std::span<const std::unique_ptr<Op>> ops, Inputs dy, Guard guard) {
  if (guard == Guard::kNever) return;
  std::unordered_set<const Var*> gradients;
  for (const Value gradient : dy) {
    if (gradient) gradients.insert(&VarOf(gradient));
  }
  const auto is_gradient = [&](const Var* var) { return gradients.contains(var); };
  for (const auto& op : ops) {
    if (std::ranges::none_of(op->inputs, is_gradient)) continue;
    for (const Var* var : op->outputs) {
      if (IsFloat(var->dtype)) gradients.insert(var);
    }
    if (!op->def->keep_zeros) continue;
    const int side = is_gradient(op->inputs[0]) ? 0 : 1;
    const Var* factor = op->inputs[1 - side];
    if (is_gradient(factor) || factor->contents == Contents::kFixed) continue;
    if (guard == Guard::kAlways) {
      op->def->keep_zeros(*op, side);
    } else {
      op->gradient_input = side;
    }
  }
}

bool HoldsIgnoredLabel(const Tensor& values) {
  const auto holds = [](const auto& labels) {
    return std::ranges::count(labels, kDefaultIgnoredLabel) > 0;
  };
  return (values.dtype() == DType::kInt64 && holds(values.elements<int64_t>())) ||
         (values.dtype() == DType::kInt32 && holds(values.elements<int32_t>()));
}

}  // namespace oarlock
