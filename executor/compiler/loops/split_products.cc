#include <algorithm>
#include <unordered_set>
#include <utility>

#include "executor/compiler/loops.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/small_tables.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

class Splitter {
 public:
  explicit Splitter(LoopEditor& editor)
      : editor_(editor), body_(editor.body()), dependent_(DependentOnStates(body_)) {
    for (const Node* node : body_.nodes) {
      ForEachRead(*node, [&](const Item* input) {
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
        node->output()->replacement = GraphBuilder::ItemOf(better);
        GraphBuilder::ItemOf(better)->var = node->output()->var;
      }
      body_.nodes.push_back(node);
    }
  }

 private:
  // Not one column alone: its product would become a sum, and round otherwise than the whole does.
  bool SlicesColumns(const Node& node) const {
    return node.def == &slice_ && node.attrs.Axis("axis", node.output()->rank()) == 1 &&
           node.output()->shape[1] > 1;
  }

  bool HasFixedMatrix(const Node* node) const {
    return node != nullptr && node->def->Is(kProduct) && node->output()->rank() == 2 &&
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
    Item* whole = slice.inputs[0];
    const Node* product = whole->producer;
    if (!HasFixedMatrix(product) || whole->region != &body_ || whole->replacement != nullptr ||
        read_whole_.contains(whole))
      return {};
    editor_.source = product->source;
    const Value columns = BeforeLoop([&] {
      return Call("slice", {editor_.ValueOf(product->inputs[1]), editor_.ValueOf(slice.inputs[1])},
                  slice.attrs);
    });
    return Call("product", {editor_.ValueOf(product->inputs[0]), columns});
  }

  // concat(x, h) w is x w[:n] + h w[n:].
  Value SumOfProducts(const Node& product) {
    const Node* concat = HasFixedMatrix(&product) ? product.inputs[0]->producer : nullptr;
    if (concat == nullptr || !concat->def->Is(kJoin) || concat->attrs.Axis("axis", 2) != 1 ||
        concat->output()->region != &body_)
      return {};
    std::vector<Values> runs;
    for (size_t i = 0; i < concat->inputs.size(); ++i) {
      if (i == 0 ||
          dependent_.contains(concat->inputs[i]) != dependent_.contains(concat->inputs[i - 1]))
        runs.emplace_back();
      runs.back().push_back(editor_.ValueOf(concat->inputs[i]));
    }
    if (runs.size() < 2) return {};
    Value sum;
    int64_t start = 0;
    for (const Values& run : runs) {
      const Value left = run.size() == 1 ? run[0] : Concat(run, 1);
      const int64_t stop = start + left.shape()[1];
      const Value term =
          Call("product", {left, BeforeLoop([&] {
                             return Slice(editor_.ValueOf(product.inputs[1]), 0, start, stop);
                           })});
      sum = sum ? sum + term : term;
      start = stop;
    }
    return sum;
  }

  // The gradient of that w, in a piece for each part. That pays only for small_tables.h.
  Value ConcatOfProducts(const Node& product) {
    if (!product.def->Is(kProduct) || product.output()->rank() != 2) return {};
    const Node* flip = Resolve(product.inputs[0])->producer;
    if (flip == nullptr || flip->def->name != "transpose") return {};
    const Node* concat = Resolve(flip->inputs[0])->producer;
    if (concat == nullptr || !concat->def->Is(kJoin) || concat->attrs.Axis("axis", 2) != 1)
      return {};
    const Region& forward = *concat->output()->region;
    if (std::ranges::none_of(concat->inputs, [&](Item* part) {
          return forward.IsRow(part) && IsFromSmallTable(Resolve(forward.sequence_of.at(part)));
        }))
      return {};
    Values pieces;
    for (Item* part : concat->inputs)
      pieces.push_back(
          Call("product", {Flip(editor_.ValueOf(part)), editor_.ValueOf(product.inputs[1])}));
    return Concat(pieces, 0);
  }

  LoopEditor& editor_;
  Region& body_;
  const OpDef& slice_ = FindOp("slice");
  std::unordered_set<const Item*> dependent_;
  std::unordered_set<const Item*> read_whole_;
};

}  // namespace

void SplitProducts(Graph& graph) {
  EditLoops(graph, [](LoopEditor& editor) { Splitter(editor).Run(); });
}

}  // namespace oarlock
