#include "executor/compiler/simplify/sparse_sums.h"

#include <algorithm>

#include "framework/program/handles.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// A rule follows a sum through this many nodes, so that a long one does not take quadratic time.
constexpr int kMostSumNodes = 128;
// Scattering a row takes about as long as adding this many elements.
constexpr int64_t kElementsPerScatteredRow = 256;

// In a loop, a smaller table is cheaper to work on whole.
constexpr int64_t kLargeTableElements = 1024;

// If the value is a sum of rows that are scattered into zeros, adds those scatters to `terms`, the
// first one first.
bool FindScatters(const GraphValue* value, std::vector<const Node*>& terms, int& budget) {
  if (IsFilledWith(value, 0)) return true;
  const Node* node = value->producer;
  if (node == nullptr || --budget < 0) return false;
  const auto find = [&](int input) {
    const GraphValue* term = Resolve(node->inputs[input]);
    return term->size() == value->size() && FindScatters(term, terms, budget);
  };
  if (node->def == ops::kReshape) return find(0);
  if (node->def == ops::kAdd) return find(0) && find(1);
  if (node->def != ops::kScatterAdd || !find(0)) return false;
  terms.push_back(node);
  return true;
}

// The scatters that make up the value, if they leave some of its rows zero.
std::optional<std::vector<const Node*>> FindSparseTerms(const GraphValue* value) {
  std::vector<const Node*> terms;
  int budget = kMostSumNodes;
  if (!FindScatters(value, terms, budget)) return {};
  int64_t used = 0;
  for (const Node* term : terms) used += term->inputs[2]->size();
  return used < value->size() ? std::optional(terms) : std::nullopt;
}

std::vector<const Node*> SparseTerms(Value value) {
  return FindSparseTerms(GraphBuilder::Unwrap(value)).value_or(std::vector<const Node*>());
}

// Whether the value is a table that a loop carries from step to step.
bool IsLargeState(const GraphValue* value) {
  const Region& region = *value->region;
  const auto states =
      std::span(region.params)
          .first(std::min<size_t>(std::max(region.states, region.arguments), region.params.size()));
  return value->size() >= kLargeTableElements && std::ranges::count(states, value) > 0;
}

// The sum over a StaticRNN's steps is left to SinkSums, which moves it out of the loop.
bool CanAddInPlace(const Match& match) {
  return match.in[0].shape() == match.in[1].shape() &&
         match.builder.source->def != ops::kAccumulate;
}

}  // namespace

std::optional<std::vector<const Node*>> RowsScatteredIntoZeros(GraphValue* table) {
  if (table->size() < kLargeTableElements) return {};
  const auto terms = FindSparseTerms(Resolve(table));
  const auto is_by_rows = [&](const Node* term) { return term->output()->shape == table->shape; };
  return terms && std::ranges::all_of(*terms, is_by_rows) ? terms : std::nullopt;
}

Value AddScatteredRows(const Match& match) {
  for (int side = 1; side >= 0 && CanAddInPlace(match); --side) {
    const std::vector<const Node*> terms = SparseTerms(match.in[side]);
    if (terms.empty()) continue;
    Value sum = match.in[1 - side];
    for (const Node* term : terms) {
      sum = Call(ops::kScatterAdd,
                 {Reshape(sum, SizesOf(term->output()->shape)), match.builder.Wrap(term->inputs[1]),
                  match.builder.Wrap(term->inputs[2])});
    }
    return Reshape(sum, SizesOf(match.shape));
  }
  return {};
}

Value AddPaddedPart(const Match& match) {
  if (match.builder.region->loop != nullptr && match.shape.Count() < kLargeTableElements) return {};
  for (int side = 1; side >= 0 && CanAddInPlace(match); --side) {
    const Node* concat = MadeBy(match.in[side], ops::kConcat);
    if (concat == nullptr || concat->inputs.size() != 3 || !IsFilledWith(concat->inputs[0], 0) ||
        !IsFilledWith(concat->inputs[2], 0))
      continue;
    const int axis = concat->attrs.Axis("axis", match.shape.rank());
    const Value part = match.builder.Wrap(concat->inputs[1]);
    const int64_t size = part.shape().Count();
    const int64_t rows = part.shape().Count(0, axis + 1);
    if (size == 0 || rows * kElementsPerScatteredRow + 4 * size > match.shape.Count()) continue;
    return AddAlong(match.in[1 - side], axis,
                    Iota(part, part.shape()[axis]) + concat->inputs[0]->shape[axis], part);
  }
  return {};
}

Value DescendUsedRows(const Match& match) {
  const Node* step = MadeBy(match.in[1], ops::kMultiply);
  if (step == nullptr || match.in[0].shape() != match.shape ||
      step->inputs[0]->shape != match.shape || step->inputs[1]->rank() != 0)
    return {};
  const std::vector<const Node*> terms = SparseTerms(match.builder.Wrap(step->inputs[0]));
  const auto is_by_rows = [&](const Node* term) { return term->output()->shape == match.shape; };
  if (terms.empty() || !std::ranges::all_of(terms, is_by_rows)) return {};
  // One scatter, so that all gradients of a row are summed before they meet its weights.
  Values indices;
  Values rows;
  for (const Node* term : terms) {
    Sizes shape = SizesOf(match.shape);
    shape[0] = term->inputs[1]->size();
    indices.push_back(Reshape(match.builder.Wrap(term->inputs[1]), {shape[0]}));
    rows.push_back(
        Reshape(match.builder.Wrap(term->inputs[2]) * -match.builder.Wrap(step->inputs[1]), shape));
  }
  return Call(ops::kScatterAdd, {match.in[0], Concat(indices, 0), Concat(rows, 0)});
}

Value RowAfterWrite(const Match& match) {
  const Node* write = MadeBy(match.in[0], ops::kScatter);
  const Value index = match.in[1];
  if (write == nullptr || write->attrs.String("combine") != "assign" ||
      write->inputs[1]->size() != 1 || Resolve(write->inputs[0])->producer != nullptr ||
      write->output()->size() < kLargeTableElements)
    return {};
  const Value written = Reshape(match.builder.Wrap(write->inputs[1]), {});
  const Shape& table = match.in[0].shape();
  Shape each = index.shape();
  each.resize(match.shape.rank(), 1);
  Value is_new = Equal(index, written);
  is_new = is_new & (index >= 0);
  is_new = Reshape(is_new & (index < table[0]), SizesOf(each));
  const Value old = Call(ops::kGather, {match.builder.Wrap(write->inputs[0]), index});
  const Value row = match.builder.Wrap(write->inputs[2]);
  return Where(is_new, Reshape(row, SizesOf(table.Sub(1, table.rank()))), old);
}

bool ChangesFewRows(GraphValue* value) {
  const Node* node = BaseOf(value)->producer;
  if (node == nullptr) return IsLargeState(BaseOf(value));
  if (node->def->aliases.size() != 1) return false;
  const std::optional<int> rows = node->def->aliases.front().rows;
  return rows && node->inputs[*rows]->size() < node->output()->shape[0];
}

}  // namespace oarlock
