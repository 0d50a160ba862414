#include "executor/compiler/lowering/call_types.h"

#include <algorithm>

#include "framework/program/handles.h"

namespace oarlock {
namespace {

// If lowering stopped at a data-dependent size, falls back on the declared types of the results,
// provided that their shapes are fully known.
std::optional<Types> ResultTypes(const Block& block, const BlockOutcome& outcome) {
  if (outcome.dynamic == nullptr) return outcome.results;
  Types declared;
  for (const Var* result : block.results) {
    if (!result->shape.IsKnown()) return std::nullopt;
    declared.push_back(*result);
  }
  return declared;
}

// A branch that is invalid for its shapes has no results, so only the other branches must agree.
std::optional<Types> CondOutputTypes(const Op& op, std::span<const BlockOutcome> branches) {
  std::optional<Types> common;
  for (size_t i = 0; i < branches.size(); ++i) {
    if (branches[i].error) continue;
    const std::optional<Types> results = ResultTypes(*op.blocks[i], branches[i]);
    if (!results || (common && *common != *results)) return std::nullopt;
    common = results;
  }
  if (!common) std::rethrow_exception(branches.front().error);
  return common;
}

// If the body is invalid for its shapes, the loop can succeed only with zero iterations, and so
// returns its initial states.
std::optional<Types> WhileOutputTypes(const Op& op, Types states, const BlockOutcome& body) {
  const std::optional<Types> next = body.error ? states : ResultTypes(*op.blocks.front(), body);
  if (!next || !std::equal(states.begin(), states.end(), next->begin())) return std::nullopt;
  if (std::ssize(op.outputs) > op.states())
    states.push_back({DType::kInt64, {}});  // The history's key.
  return states;
}

}  // namespace

std::optional<Types> CallOutputTypes(const Op& op, const Types& params,
                                     std::span<const BlockOutcome> blocks) {
  if (op.def == ops::kCond) return CondOutputTypes(op, blocks);
  if (op.def == ops::kWhile) return WhileOutputTypes(op, params, blocks.front());
  Types types;
  for (const int64_t input : op.attrs.Get<Ints>("like")) types.push_back(params[input - 1]);
  return types;
}

}  // namespace oarlock
