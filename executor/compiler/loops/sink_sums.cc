// A gradient loop accumulates each weight's gradient over its steps. This pass moves the sum after
// the loop, where many small matrix products become one large one:
//
//   dw = grad_loop(dw, x in xs) {             dys = grad_loop(...) {
//     dy = ...                                  dy = ...
//     dw += product(x^T, dy)          =>        stack dy
//   }                                         }
//                                             dw += product(xs^T, dys)
//
// The last product sees the stacks as matrices of steps * batch rows.
#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <utility>

#include "executor/compiler/loops/batch_size.h"
#include "executor/compiler/loops/loops.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/simplify/rules.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

class Sinker {
 public:
  explicit Sinker(LoopEditor& editor) : editor_(editor), body_(editor.body()) {}

  void Run() {
    editor_.MoveAfter();
    for (int i = 0, states = body_.states; i < states; ++i) {
      const Node* add = body_.results[i]->producer;
      if (add == nullptr || add->source->def != ops::kAccumulate || add->inputs.size() != 2 ||
          add->inputs[0] != body_.params[i] || add->inputs[1]->shape != body_.params[i]->shape) {
        continue;
      }
      editor_.source = add->source;
      const Value sum = Total(add->inputs[1], 0);
      editor_.source = add->source;
      const Values terms = {editor_.Wrap(editor_.loop().inputs[i]), sum};
      editor_.loop().outputs[i]->replacement =
          GraphBuilder::Unwrap(editor_.Emit(*add->def, terms, {}).front());
    }
  }

 private:
  // The value summed over all steps, as a value after the loop.
  Value Total(GraphValue* value, int depth) {
    if (const auto found = totals_.find(value); found != totals_.end()) return found->second;
    Value total;
    const Node* node = value->producer;
    if (!editor_.Varies(value)) {
      total = editor_.Wrap(value) * body_.steps;
    } else if (node != nullptr && node->body == nullptr && depth < frozen::kDeepestSunkSum &&
               value->size() > 0) {
      const Op* const before = std::exchange(editor_.source, node->source);
      total = TotalOf(*node, depth + 1);
      editor_.source = before;
    }
    if (!total)
      total = value->size() <= frozen::kTinyValue ? Sum(editor_.AllSteps(value), {0})
                                                  : Accumulate(value);
    return totals_[value] = total;
  }

  Value TotalOf(const Node& node, int depth) {
    const auto& in = node.inputs;
    if (node.def == ops::kProduct && editor_.Varies(in[0]) && editor_.Varies(in[1]))
      return OneProduct(in[0], in[1]);
    if (const std::optional<int> column = ColumnOfOuterProduct(node))
      return OneProduct(in[*column], in[1 - *column]);
    if (node.def == ops::kScatterAdd) {
      const bool into_zeros = IsFilledWith(in[0], 0) && !editor_.Varies(in[0]);
      return Call(ops::kScatterAdd, {into_zeros ? editor_.Wrap(in[0]) : Total(in[0], depth),
                                     editor_.AllSteps(in[1]), editor_.AllSteps(in[2])});
    }
    if (!node.def->Is(kLinear | kMovesData)) return {};
    if (node.def->Is(kReduction))
      return node.attrs.Int("begin") == 0 ? TotalByRows(node, depth) : Value();
    // The sum over steps commutes with a linear op, so sum the op's inputs instead, unless that
    // would leave more to accumulate in the loop.
    if (node.def->view && in[0]->size() > node.output()->size()) return {};
    if (node.def->Is(kElementwise) && in.size() > 1 && !ShouldLeaveLoop(node.output(), depth - 1))
      return {};
    Values inputs;
    for (int i = 0; i < std::ssize(in); ++i)
      inputs.push_back(node.def->size_input == i ? editor_.Wrap(in[i]) : Total(in[i], depth));
    return editor_.Emit(*node.def, inputs, node.attrs).front();
  }

  // A weight's gradient for a single row is a column times a row. Returns which input is the
  // column.
  std::optional<int> ColumnOfOuterProduct(const Node& node) const {
    const Shape& shape = node.output()->shape;
    if (node.def != ops::kMultiply || shape.rank() != 2 || !IsFloat(node.output()->dtype) ||
        std::min(shape[0], shape[1]) == 1 || shape.Count() <= frozen::kTinyValue)
      return {};
    for (const int column : {0, 1}) {
      const GraphValue* const a = node.inputs[column];
      const GraphValue* const b = node.inputs[1 - column];
      if (a->shape == Shape{shape[0], 1} && b->shape == Shape{1, shape[1]} && editor_.Varies(a) &&
          editor_.Varies(b))
        return column;
    }
    return {};
  }

  // Whether the term contains a product, a scatter or a sum over the batch, any of which should
  // move out of the loop.
  bool ShouldLeaveLoop(const GraphValue* value, int depth) const {
    const Node* node = value->producer;
    if (node == nullptr || !editor_.Varies(value) || depth >= frozen::kDeepestSunkSum) return false;
    if (node->def->Is(kCostly | kReduction) || ColumnOfOuterProduct(*node)) return true;
    return node->def->Is(kLinear | kMovesData) &&
           std::any_of(node->inputs.begin(), node->inputs.end(),
                       [&](const GraphValue* input) { return ShouldLeaveLoop(input, depth + 1); });
  }

  // The sum of a product over all steps, as one product whose inner axis also runs over the steps.
  Value OneProduct(GraphValue* left, GraphValue* right) {
    const auto merge_steps = [&](GraphValue* value, int axis) {
      Ints permutation(value->rank());
      std::iota(permutation.begin(), permutation.end(), 1);
      permutation.insert(permutation.begin() + axis, 0);
      Shape shape = value->shape;
      shape[axis] *= body_.steps;
      return Reshape(Transpose(editor_.AllSteps(value), permutation), SizesOf(shape));
    };
    const int rank = left->rank();
    return Call(ops::kProduct, {merge_steps(left, rank - 1), merge_steps(right, rank - 2)});
  }

  // Sums a reduction over the batch: each batch row accumulates a sum of its own, so that the rows
  // stay independent, and those sums are added after the loop.
  Value TotalByRows(const Node& node, int depth) {
    GraphValue* terms = node.inputs[0];
    if (terms->size() == 0) return {};
    const int64_t rows = BatchSizeOf(*terms);
    const int64_t columns = node.output()->size();
    const int64_t each = terms->size() / columns / rows;
    if (each == 1) return Call(node.def->name, {Total(terms, depth)}, node.attrs);
    editor_.region = &body_;
    const Value by_row = Sum(Reshape(editor_.Wrap(terms), {rows, each, columns}), {1}, kKeepDims);
    editor_.region = body_.parent;
    return Reshape(Sum(Accumulate(GraphBuilder::Unwrap(by_row)), {0}),
                   SizesOf(node.output()->shape));
  }

  Value Accumulate(GraphValue* term) {
    // The zeros must come before the loop.
    std::vector<Node*>& outer = body_.parent->nodes;
    const auto written = std::ssize(outer);
    GraphValue* zeros = GraphBuilder::Unwrap(Full(editor_.Wrap(term), SizesOf(term->shape), 0));
    std::rotate(std::find(outer.rbegin(), outer.rend(), &editor_.loop()).base() - 1,
                outer.begin() + written, outer.end());

    const int state = editor_.graph().AddState(body_, zeros);
    editor_.region = &body_;
    body_.results[state] =
        GraphBuilder::Unwrap(editor_.Wrap(body_.params[state]) + editor_.Wrap(term));
    editor_.region = body_.parent;
    return editor_.Wrap(editor_.loop().outputs[state]);
  }

  LoopEditor& editor_;
  Region& body_;
  std::unordered_map<const GraphValue*, Value> totals_;
};

}  // namespace

void SinkSums(Graph& graph) {
  EditLoops(graph, [](LoopEditor& editor) { Sinker(editor).Run(); });
}

}  // namespace oarlock
