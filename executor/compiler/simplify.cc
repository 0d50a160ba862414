#include <algorithm>
#include <unordered_map>
#include <utility>

#include "executor/compiler/passes.h"
#include "executor/compiler/rules.h"
#include "framework/inference.h"

namespace oarlock {
namespace {

// A larger result is computed in each run, so that plans stay small.
constexpr int64_t kLargestFold = 256;

// Writes the graph again, node by node. What a rule writes comes through here too.
class Simplifier final : public GraphBuilder {
 public:
  Simplifier(Graph& graph, bool exact) : GraphBuilder(graph), exact_(exact) {}

  void Rewrite(Region& target) {
    for (Node* node : std::exchange(target.nodes, {})) {
      region = &target;
      source = node->source;
      Values inputs;
      for (Item*& input : node->inputs) {
        input = Shared(input);
        inputs.push_back(ValueOf(input));
      }
      if (node->body != nullptr) {
        Rewrite(*node->body);
        target.nodes.push_back(node);
        continue;
      }
      Item* old = node->output();
      const Value better = Improve(*node->def, inputs, node->attrs, *old);
      Item* item = better ? ItemOf(better) : Place(node);
      if (item == old) continue;
      old->replacement = item;
      if (item->var == nullptr) item->var = old->var;
    }
  }

 private:
  // Equal constants become one item, so that the nodes which read them are seen to be equal.
  Item* Shared(Item* item) {
    item = Resolve(item);
    return item->is_constant() ? Intern(item) : item;
  }

  Value AddPrimitive(const OpDef& def, Inputs inputs, Attrs attrs, ValueInfo output) override {
    const Value better = Improve(def, inputs, attrs, output);
    return better ? better
                  : GraphBuilder::AddPrimitive(def, inputs, std::move(attrs), std::move(output));
  }

  Value Improve(const OpDef& def, Inputs inputs, const Attrs& attrs, const TensorType& output) {
    for (const Rule* rule : RulesFor(def)) {
      if (const Value better = rule->apply({*this, def, inputs, attrs, output.shape}))
        return better;
    }
    const int64_t size = output.shape.Count();
    const bool constant = std::all_of(inputs.begin(), inputs.end(),
                                      [](Value input) { return ItemOf(input)->is_constant(); });
    // A broadcast stays, since it costs nothing and tells the rules more.
    if (!constant || def.Is(kCanFail | kHasEffects) || size > kLargestFold ||
        (def.view && size > inputs[0].shape().Count()))
      return {};
    return AddConstant(Evaluate(def, inputs, attrs, output));
  }

  const std::vector<const Rule*>& RulesFor(const OpDef& def) {
    const auto [entry, added] = rules_.try_emplace(&def);
    if (!added) return entry->second;
    for (const Rule& rule : Rules()) {
      if (exact_ && rule.rounds) continue;
      if (rule.op == def.name || def.Is(rule.traits)) entry->second.push_back(&rule);
    }
    return entry->second;
  }

  bool exact_;
  std::unordered_map<const OpDef*, std::vector<const Rule*>> rules_;
};

}  // namespace

void Simplify(Graph& graph) { Simplifier(graph, false).Rewrite(graph.root()); }
void SimplifyExactly(Graph& graph) { Simplifier(graph, true).Rewrite(graph.root()); }

}  // namespace oarlock
