#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "executor/compiler/loops.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/rules.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// Sums of sums are taken apart only this deep, since each term that stays needs a state.
constexpr int kMaxDepth = 16;

class Sinker {
 public:
  explicit Sinker(LoopEditor& editor) : editor_(editor), body_(editor.body()) {}

  void Run() {
    editor_.MoveAfter();
    for (int i = 0, states = body_.states; i < states; ++i) {
      const Node* add = body_.results[i]->producer;
      if (add == nullptr || !add->source->def->Is(kRunningSum) || add->inputs.size() != 2 ||
          add->inputs[0] != body_.params[i] || add->inputs[1]->shape != body_.params[i]->shape) {
        continue;
      }
      editor_.source = add->source;
      const Value sum = Total(add->inputs[1], 0);
      editor_.source = add->source;
      const Values terms = {editor_.ValueOf(editor_.loop().inputs[i]), sum};
      editor_.loop().outputs[i]->replacement =
          GraphBuilder::ItemOf(editor_.Emit(*add->def, terms, {}).front());
    }
  }

 private:
  // The item summed over all steps, as a value after the loop.
  Value Total(Item* item, int depth) {
    if (const auto found = totals_.find(item); found != totals_.end()) return found->second;
    Value total;
    const Node* node = item->producer;
    if (!editor_.Varies(item)) {
      total = editor_.ValueOf(item) * body_.steps;
    } else if (node != nullptr && node->body == nullptr && depth < kMaxDepth && item->size() > 0) {
      const Op* const before = std::exchange(editor_.source, node->source);
      total = TotalOf(*node, depth + 1);
      editor_.source = before;
    }
    if (!total)
      total = item->size() <= kTinyValue ? Sum(editor_.AllSteps(item), {0}) : Accumulate(item);
    return totals_[item] = total;
  }

  Value TotalOf(const Node& node, int depth) {
    const auto& in = node.inputs;
    if (node.def->Is(kProduct) && editor_.Varies(in[0]) && editor_.Varies(in[1]))
      return OneProduct(node);
    if (node.def->name == "scatter_add" && IsFilledWith(in[0], 0) && !editor_.Varies(in[0])) {
      return Call("scatter_add",
                  {editor_.ValueOf(in[0]), editor_.AllSteps(in[1]), editor_.AllSteps(in[2])});
    }
    if (!node.def->Is(kLinear | kMovesData)) return {};
    if (node.def->Is(kReduction))
      return node.attrs.Int("begin") == 0 ? TotalByRows(node, depth) : Value();
    // The sum passes through what is linear, unless that leaves more to add up in the loop.
    if (node.def->view && in[0]->size() > node.output()->size()) return {};
    if (node.def->Is(kElementwise) && in.size() > 1 && !Leaves(node.output(), depth - 1)) return {};
    Values inputs;
    for (int i = 0; i < std::ssize(in); ++i)
      inputs.push_back(node.def->size_input == i ? editor_.ValueOf(in[i]) : Total(in[i], depth));
    return editor_.Emit(*node.def, inputs, node.attrs).front();
  }

  // Whether the term holds a product, a scatter or a sum over the batch, none of which should stay.
  bool Leaves(const Item* item, int depth) const {
    const Node* node = item->producer;
    if (node == nullptr || !editor_.Varies(item) || depth >= kMaxDepth) return false;
    if (node->def->Is(kCostly | kReduction)) return true;
    return node->def->Is(kLinear | kMovesData) &&
           std::any_of(node->inputs.begin(), node->inputs.end(),
                       [&](const Item* input) { return Leaves(input, depth + 1); });
  }

  // The steps join the inner size.
  Value OneProduct(const Node& node) {
    const auto join_steps = [&](Item* item, int axis) {
      Ints permutation(item->rank());
      std::iota(permutation.begin(), permutation.end(), 1);
      permutation.insert(permutation.begin() + axis, 0);
      Shape shape = item->shape;
      shape[axis] *= body_.steps;
      return Reshape(Transpose(editor_.AllSteps(item), permutation), SizesOf(shape));
    };
    const int rank = node.output()->rank();
    return Call("product",
                {join_steps(node.inputs[0], rank - 1), join_steps(node.inputs[1], rank - 2)});
  }

  // The batch size, where the first axis may be the batch and further axes made one by a reshape.
  static int64_t BatchOf(const Item* item, int depth = 0) {
    const Node* node = item->producer;
    if (node == nullptr || node->body != nullptr || depth > 1) return item->shape[0];
    for (const Item* input : node->inputs) {
      if (input->rank() == 0 || input->size() != item->size()) continue;
      if (node->def->view && input->shape.back() == item->shape.back() &&
          item->shape[0] % input->shape[0] == 0)
        return input->shape[0];
      if (node->def->Is(kElementwise) && input->shape == item->shape &&
          BatchOf(input, depth + 1) != item->shape[0])
        return BatchOf(input, depth + 1);
    }
    return item->shape[0];
  }

  // Each batch row keeps a sum of its own, and those are added after the loop.
  Value TotalByRows(const Node& node, int depth) {
    Item* terms = node.inputs[0];
    if (terms->size() == 0) return {};
    const int64_t rows = BatchOf(terms);
    const int64_t columns = node.output()->size();
    const int64_t each = terms->size() / columns / rows;
    if (each == 1) return Call(node.def->name, {Total(terms, depth)}, node.attrs);
    editor_.region = &body_;
    const Value by_row =
        Sum(Reshape(editor_.ValueOf(terms), {rows, each, columns}), {1}, kKeepDims);
    editor_.region = body_.parent;
    return Reshape(Sum(Accumulate(GraphBuilder::ItemOf(by_row)), {0}),
                   SizesOf(node.output()->shape));
  }

  Value Accumulate(Item* term) {
    // The zeros must come before the loop.
    std::vector<Node*>& outer = body_.parent->nodes;
    const auto written = std::ssize(outer);
    Item* zeros = GraphBuilder::ItemOf(Full(editor_.ValueOf(term), SizesOf(term->shape), 0));
    std::rotate(std::find(outer.rbegin(), outer.rend(), &editor_.loop()).base() - 1,
                outer.begin() + written, outer.end());

    const int state = editor_.graph().AddState(body_, zeros);
    editor_.region = &body_;
    body_.results[state] =
        GraphBuilder::ItemOf(editor_.ValueOf(body_.params[state]) + editor_.ValueOf(term));
    editor_.region = body_.parent;
    return editor_.ValueOf(editor_.loop().outputs[state]);
  }

  LoopEditor& editor_;
  Region& body_;
  std::unordered_map<const Item*, Value> totals_;
};

}  // namespace

void SinkSums(Graph& graph) {
  EditLoops(graph, [](LoopEditor& editor) { Sinker(editor).Run(); });
}

}  // namespace oarlock
