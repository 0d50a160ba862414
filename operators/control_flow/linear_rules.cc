#include "operators/control_flow/linear_rules.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <unordered_set>

#include "framework/registry.h"

namespace oarlock {
namespace {

thread_local int transposing_depth = 0;

bool IsOneOf(const Op& op, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, op.def->name) > 0;
}

// `count` of the op's inputs vary with the gradients. `first` tells whether its first input does.
bool IsLinearIn(const Op& op, int64_t count, bool first) {
  if (IsOneOf(op, {"multiply", "masked_multiply", "matmul", "product", "einsum", "conv",
                   "conv_transpose", "conv_transpose_to"}))
    return count == 1;
  if (IsOneOf(op, {"divide", "masked_divide"})) return count == 1 && first;
  if (IsOneOf(op, {"solve", "triangular_solve", "lu_solve"})) return count == 1 && !first;
  if (IsOneOf(op, {"cast"})) return IsFloat(op.outputs[0]->dtype);
  return op.def->Is(kLinear) || op.def->Is(kMovesData) ||
         IsOneOf(op, {"add",
                      "subtract",
                      "negate",
                      "assign",
                      "where",
                      "sum",
                      "sum_to",
                      "mean",
                      "cumsum",
                      "reshape",
                      "transpose",
                      "squeeze",
                      "unsqueeze",
                      "broadcast_to",
                      "broadcast_with",
                      "expand",
                      "expand_as",
                      "tile",
                      "repeat_interleave",
                      "concat",
                      "stack",
                      "split",
                      "slice",
                      "select",
                      "index",
                      "index_put",
                      "gather",
                      "take_along_axis",
                      "embedding",
                      "scatter_add",
                      "flip",
                      "roll",
                      "pad",
                      "pad_by",
                      "tril",
                      "triu",
                      "diagonal",
                      "avg_pool",
                      "adaptive_avg_pool",
                      "interpolate"});
}

}  // namespace

Transposing::Transposing() { ++transposing_depth; }
Transposing::~Transposing() { --transposing_depth; }

void Transposing::RequireLinear(const Block& rule) {
  if (transposing_depth == 0) return;
  std::unordered_set<const Var*> varying(rule.params.begin(), rule.params.end());
  const auto varies = [&](const Var* var) { return varying.contains(var); };
  for (const auto& op : rule.ops) {
    const int64_t count = std::ranges::count_if(op->Reads(), varies);
    if (count == 0 || IsOneOf(*op, {"shape", "zeros_like", "ones_like"})) continue;
    if (!IsLinearIn(*op, count, !op->inputs.empty() && varies(op->inputs[0]))) {
      Fail(ErrorKind::kUnsupported, "forward mode needs a custom gradient that is linear in the ",
           "gradients that it is given, but this one passes them to '", op->def->name,
           "'. Use reverse mode");
    }
    varying.insert(op->outputs.begin(), op->outputs.end());
  }
}

}  // namespace oarlock
