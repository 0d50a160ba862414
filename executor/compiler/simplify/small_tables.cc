#include "executor/compiler/simplify/small_tables.h"

#include <optional>

#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

bool IsSmall(const GraphValue& table, const GraphValue& indices) {
  return table.rank() == 2 && table.size() > 0 &&
         indices.size() >= frozen::kLeastReadsOfSmallTableRow * table.shape[0];
}

// How a chain of views shows the elements of BaseOf(value).
std::optional<Layout> LayoutInBase(GraphValue* value) {
  const Node* node = value->producer;
  if (node == nullptr || !node->def->view) return Layout::Dense(value->shape);
  const std::optional<Layout> inner = LayoutInBase(node->inputs[0]);
  if (!inner) return std::nullopt;
  Values inputs;
  for (GraphValue* input : node->inputs) inputs.emplace_back(nullptr, input);
  return node->def->view(*inner, inputs, node->attrs, value->shape);
}

// Returns the gather from a small table whose rows are the rows of `matrix`, or if `flipped` its
// columns. Returns null if there is none.
const Node* GatherOf(Value matrix, bool flipped) {
  GraphValue* const value = GraphBuilder::Unwrap(matrix);
  if (matrix.rank() != 2 || !IsFromSmallTable(value)) return nullptr;
  const Node* gather = BaseOf(value)->producer;
  const int64_t rows = gather->inputs[1]->size();
  const int64_t width = gather->inputs[0]->shape[1];
  const Layout wanted =
      flipped ? Layout{{width, rows}, {1, width}} : Layout{{rows, width}, {width, 1}};
  return LayoutInBase(value) == wanted ? gather : nullptr;
}

// For each row of the table, the sum of the rows that have its index.
Value SumByIndex(const Match& match, const GraphValue& table, GraphValue* indices, Value rows) {
  const int64_t width = rows.shape().back();
  Sizes shape = SizesOf(indices->shape);
  shape.emplace_back(width);
  return Call(ops::kScatterAdd, {Full(rows, {table.shape[0], width}, 0),
                                 match.builder.Wrap(indices), Reshape(rows, shape)});
}

}  // namespace

bool IsFromSmallTable(GraphValue* value) {
  const Node* node = BaseOf(value)->producer;
  return node != nullptr && node->def == ops::kGather &&
         IsSmall(*node->inputs[0], *node->inputs[1]);
}

Value ProductOfSmallTable(const Match& match) {
  const Node* gather = GatherOf(match.in[0], false);
  if (gather == nullptr) return {};
  const Value table = Call(ops::kProduct, {match.builder.Wrap(gather->inputs[0]), match.in[1]});
  return Reshape(Call(ops::kGather, {table, match.builder.Wrap(gather->inputs[1])}),
                 SizesOf(match.shape));
}

Value GradientBySmallTable(const Match& match) {
  const Node* gather = GatherOf(match.in[0], true);
  if (gather == nullptr) return {};
  // A row of the table that no index selects may hold NaN, so the product must keep its zeros.
  return MaskedProduct(Flip(match.builder.Wrap(gather->inputs[0])),
                       SumByIndex(match, *gather->inputs[0], gather->inputs[1], match.in[1]), 1);
}

Value GradientOfSmallTable(const Match& match) {
  GraphValue* const table = GraphBuilder::Unwrap(match.in[0]);
  GraphValue* const indices = GraphBuilder::Unwrap(match.in[1]);
  GraphValue* const rows = GraphBuilder::Unwrap(match.in[2]);
  if (!IsSmall(*table, *indices) || LayoutInBase(rows) != Layout::Dense(rows->shape)) return {};
  // The product may be a gradient loop's, if every step has the same right operand.
  GraphValue* const base = BaseOf(rows);
  GraphValue* const step = StepResult(base);
  Region* const body = step != nullptr ? base->producer->body : nullptr;
  const Node* product = (step != nullptr ? Resolve(step) : base)->producer;
  if (product == nullptr || product->def != ops::kProduct || product->output()->rank() != 2 ||
      base->size() != rows->size() || base->shape.back() != table->shape[1] ||
      (body != nullptr &&
       (product->inputs[0]->region != body || product->inputs[1]->region == body)))
    return {};
  GraphValue* const left =
      body != nullptr ? match.builder.graph().Stack(*body, product->inputs[0]) : product->inputs[0];
  const Value sums = SumByIndex(match, *table, indices, match.builder.Wrap(left));
  return match.in[0] + Call(ops::kProduct, {sums, match.builder.Wrap(product->inputs[1])});
}

}  // namespace oarlock
