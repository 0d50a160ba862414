// Splits a loop's products with a loop-invariant matrix, so that BatchOverTime can move the parts
// that depend on no state out of the loop. Here h is a state, and x is a row of a sequence:
//
//   product(concat(x, h), w)      =>      product(x, w[:n]) + product(h, w[n:])
//   product(a, w)[:, s]           =>      product(a, w[:, s])
//
// The second rewrite applies only if the product is read through slices alone.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "executor/compiler/loops/loops.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/simplify/small_tables.h"
#include "framework/program/handles.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

class Splitter {
 public:
  explicit Splitter(LoopEditor& editor)
      : editor_(editor), body_(editor.body()), dependent_(DependentOnStates(body_)) {
    for (const Node* node : body_.nodes) {
      ForEachRead(*node, [&](const GraphValue* input) {
        if (!SlicesColumns(*node)) read_whole_.insert(input);
      });
    }
    read_whole_.insert(body_.results.begin(), body_.results.end());
  }

  void Run() {
    for (Node* node : std::exchange(body_.nodes, {})) {
      editor_.region = &body_;
      editor_.source = node->source;
      Value better = SlicesColumns(*node) ? ProductOfSlice(*node) : SumOfProducts(*node);
      if (!better) better = ConcatOfProducts(*node);
      if (better) {
        node->output()->replacement = GraphBuilder::Unwrap(better);
        GraphBuilder::Unwrap(better)->var = node->output()->var;
      }
      body_.nodes.push_back(node);
    }
  }

 private:
  // A slice of a single column does not count: Simplify would turn its product into a sum, which
  // rounds differently from the whole product.
  bool SlicesColumns(const Node& node) const {
    return node.def == ops::kSlice && node.attrs.Axis("axis", node.output()->rank()) == 1 &&
           node.output()->shape[1] > 1;
  }

  bool HasFixedMatrix(const Node* node) const {
    return node != nullptr && node->def == ops::kProduct && node->output()->rank() == 2 &&
           !editor_.Varies(node->inputs[1]);
  }

  template <class Write>
  Value BeforeLoop(const Write& write) {
    editor_.region = body_.parent;
    const Value value = write();
    editor_.region = &body_;
    return value;
  }

  // (a w)[:, s] is a w[:, s], bit for bit.
  Value ProductOfSlice(const Node& slice) {
    GraphValue* whole = slice.inputs[0];
    const Node* product = whole->producer;
    if (!HasFixedMatrix(product) || whole->region != &body_ || whole->replacement != nullptr ||
        read_whole_.contains(whole))
      return {};
    editor_.source = product->source;
    const Value columns = BeforeLoop([&] {
      return Call(ops::kSlice, {editor_.Wrap(product->inputs[1]), editor_.Wrap(slice.inputs[1])},
                  slice.attrs);
    });
    return Call(ops::kProduct, {editor_.Wrap(product->inputs[0]), columns});
  }

  // concat(x, h) w is x w[:n] + h w[n:].
  Value SumOfProducts(const Node& product) {
    const Node* concat = HasFixedMatrix(&product) ? product.inputs[0]->producer : nullptr;
    if (concat == nullptr || concat->def != ops::kConcat || concat->attrs.Axis("axis", 2) != 1 ||
        concat->output()->region != &body_)
      return {};
    std::vector<Values> runs;
    for (size_t i = 0; i < concat->inputs.size(); ++i) {
      if (i == 0 ||
          dependent_.contains(concat->inputs[i]) != dependent_.contains(concat->inputs[i - 1]))
        runs.emplace_back();
      runs.back().push_back(editor_.Wrap(concat->inputs[i]));
    }
    if (runs.size() < 2) return {};
    Value sum;
    int64_t start = 0;
    for (const Values& run : runs) {
      const Value left = run.size() == 1 ? run[0] : Concat(run, 1);
      const int64_t stop = start + left.shape()[1];
      const Value term =
          Call(ops::kProduct, {left, BeforeLoop([&] {
                                 return Slice(editor_.Wrap(product.inputs[1]), 0, start, stop);
                               })});
      sum = sum ? sum + term : term;
      start = stop;
    }
    return sum;
  }

  // Splits the weight's gradient, concat(x, h)^T dy, into one product for each part of the concat.
  // That pays only if a part is looked up in a small table; see simplify/small_tables.h.
  Value ConcatOfProducts(const Node& product) {
    if (product.def != ops::kProduct || product.output()->rank() != 2) return {};
    const Node* flip = Resolve(product.inputs[0])->producer;
    if (flip == nullptr || flip->def != ops::kTranspose) return {};
    const Node* concat = Resolve(flip->inputs[0])->producer;
    if (concat == nullptr || concat->def != ops::kConcat || concat->attrs.Axis("axis", 2) != 1)
      return {};
    const Region& forward = *concat->output()->region;
    if (std::ranges::none_of(concat->inputs, [&](GraphValue* part) {
          return forward.IsRow(part) && IsFromSmallTable(Resolve(forward.sequence_of.at(part)));
        }))
      return {};
    Values pieces;
    for (GraphValue* part : concat->inputs)
      pieces.push_back(
          Call(ops::kProduct, {Flip(editor_.Wrap(part)), editor_.Wrap(product.inputs[1])}));
    return Concat(pieces, 0);
  }

  LoopEditor& editor_;
  Region& body_;
  std::unordered_set<const GraphValue*> dependent_;
  std::unordered_set<const GraphValue*> read_whole_;
};

}  // namespace

void SplitProducts(Graph& graph) {
  EditLoops(graph, [](LoopEditor& editor) { Splitter(editor).Run(); });
}

}  // namespace oarlock
