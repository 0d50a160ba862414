#include "executor/compiler/small_tables.h"

#include <optional>

#include "operators/math/matmul.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// Reading or adding a row costs a small share of its product, so this many always repay it.
constexpr int64_t kLeastReadsOfRow = 4;

bool IsSmall(const Item& table, const Item& indices) {
  return table.rank() == 2 && table.size() > 0 &&
         indices.size() >= kLeastReadsOfRow * table.shape[0];
}

// How a chain of views shows the elements of BaseOf(item).
std::optional<Layout> LayoutInBase(Item* item) {
  const Node* node = item->producer;
  if (node == nullptr || !node->def->view) return Layout::Dense(item->shape);
  const std::optional<Layout> inner = LayoutInBase(node->inputs[0]);
  if (!inner) return std::nullopt;
  Values inputs;
  for (Item* input : node->inputs) inputs.emplace_back(nullptr, input);
  return node->def->view(*inner, inputs, node->attrs, item->shape);
}

// The gather of a small table whose rows are those of the matrix, or if `flipped` its columns.
const Node* GatherOf(Value matrix, bool flipped) {
  Item* const item = GraphBuilder::ItemOf(matrix);
  if (matrix.rank() != 2 || !IsFromSmallTable(item)) return nullptr;
  const Node* gather = BaseOf(item)->producer;
  const int64_t rows = gather->inputs[1]->size();
  const int64_t width = gather->inputs[0]->shape[1];
  const Layout wanted =
      flipped ? Layout{{width, rows}, {1, width}} : Layout{{rows, width}, {width, 1}};
  return LayoutInBase(item) == wanted ? gather : nullptr;
}

// For each row of the table, the sum of the rows that have its index.
Value SumByIndex(const Match& match, const Item& table, Item* indices, Value rows) {
  const int64_t width = rows.shape().back();
  Sizes shape = SizesOf(indices->shape);
  shape.emplace_back(width);
  return Call("scatter_add", {Full(rows, {table.shape[0], width}, 0),
                              match.builder.ValueOf(indices), Reshape(rows, shape)});
}

}  // namespace

bool IsFromSmallTable(Item* item) {
  const Node* node = BaseOf(item)->producer;
  return node != nullptr && node->def->name == "gather" &&
         IsSmall(*node->inputs[0], *node->inputs[1]);
}

Value ProductOfSmallTable(const Match& match) {
  const Node* gather = GatherOf(match.in[0], false);
  if (gather == nullptr) return {};
  const Value table = Call("product", {match.builder.ValueOf(gather->inputs[0]), match.in[1]});
  return Reshape(Call("gather", {table, match.builder.ValueOf(gather->inputs[1])}),
                 SizesOf(match.shape));
}

Value GradientBySmallTable(const Match& match) {
  const Node* gather = GatherOf(match.in[0], true);
  if (gather == nullptr) return {};
  return Call("product", {Flip(match.builder.ValueOf(gather->inputs[0])),
                          SumByIndex(match, *gather->inputs[0], gather->inputs[1], match.in[1])});
}

Value GradientOfSmallTable(const Match& match) {
  Item* const table = GraphBuilder::ItemOf(match.in[0]);
  Item* const indices = GraphBuilder::ItemOf(match.in[1]);
  Item* const rows = GraphBuilder::ItemOf(match.in[2]);
  if (!IsSmall(*table, *indices) || LayoutInBase(rows) != Layout::Dense(rows->shape)) return {};
  // The product may be a gradient loop's, if every step has the same right operand.
  Item* const base = BaseOf(rows);
  Item* const step = StepResult(base);
  Region* const body = step != nullptr ? base->producer->body : nullptr;
  const Node* product = (step != nullptr ? Resolve(step) : base)->producer;
  if (product == nullptr || !product->def->Is(kProduct) || product->output()->rank() != 2 ||
      base->size() != rows->size() || base->shape.back() != table->shape[1] ||
      (body != nullptr &&
       (product->inputs[0]->region != body || product->inputs[1]->region == body)))
    return {};
  Item* const left =
      body != nullptr ? match.builder.graph().Stack(*body, product->inputs[0]) : product->inputs[0];
  const Value sums = SumByIndex(match, *table, indices, match.builder.ValueOf(left));
  return match.in[0] + Call("product", {sums, match.builder.ValueOf(product->inputs[1])});
}

}  // namespace oarlock
