// Dead code elimination. It applies pending replacements, and removes what no result or effect
// depends on, including a loop's states, sequences and outputs:
//
//   h, n = loop(h, n) {                  h = loop(h) {
//     h = tanh(h); n = n + 1     =>        h = tanh(h)
//   }                                    }
//   yield h                              yield h
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "executor/compiler/passes.h"

namespace oarlock {
namespace {

// Marks what is live, from the results and the effects, and then sweeps the rest away.
class Sweeper {
 public:
  explicit Sweeper(Graph& graph)
      : live_(graph.value_count()),
        position_(graph.value_count()),
        argument_(graph.value_count()) {}

  void Run(Region& root) {
    Enter(root);
    Propagate();
    Sweep(root);
  }

 private:
  // Called when a closed region turns out to be live. Marks its effects and its results.
  void Enter(Region& region) {
    Prepare(region);
    for (GraphValue* result : region.results) Keep(result);
  }

  // Resolves replacements, records the index of each param and output, and marks the nodes with
  // effects.
  void Prepare(Region& region) {
    for (size_t i = 0; i < region.params.size(); ++i) position_[region.params[i]->id] = i;
    for (GraphValue*& result : region.results) result = Resolve(result);
    for (Node* node : region.nodes) {
      for (GraphValue*& input : node->inputs) input = Resolve(input);
      for (size_t i = 0; i < node->outputs.size(); ++i) position_[node->outputs[i]->id] = i;
      if (node->body != nullptr) Prepare(*node->body);
      if (!node->def->Is(kHasEffects)) continue;
      KeepRegion(&region);
      KeepNode(*node);
    }
  }

  void Keep(GraphValue* value) {
    if (live_[value->id]) return;
    live_[value->id] = true;
    pending_.push_back(value);
  }

  void KeepRegion(const Region* region) {
    while (region != nullptr && running_.insert(region).second) region = region->parent;
  }

  // Marks a node as live. It must not be a StaticRNN's loop. A captured value is kept only if its
  // block reads it.
  void KeepNode(const Node& node) {
    if (node.outputs.size() != 1 || !node.blocks.empty()) {
      if (!live_nodes_.insert(&node).second) return;
    }
    for (GraphValue* output : node.outputs) Keep(output);
    auto input = node.inputs.begin();
    for (Region* block : node.blocks) {
      for (const GraphValue* param : block->params) argument_[param->id] = *++input;
      for (int i = 0; i < block->arguments; ++i) Keep(block->params[i]);
      Enter(*block);
    }
    for (GraphValue* read :
         std::span(node.inputs).first(node.blocks.empty() ? node.inputs.size() : 1))
      Keep(read);
  }

  void Propagate() {
    while (!pending_.empty()) {
      const GraphValue* value = pending_.back();
      pending_.pop_back();
      KeepRegion(value->region);
      const Node* node = value->producer;
      if (node != nullptr && node->body == nullptr) {
        KeepNode(*node);
        continue;
      }
      if (argument_[value->id] != nullptr) Keep(argument_[value->id]);
      // A state's param and its output are either both live or both dead.
      const Region* body = node != nullptr ? node->body : value->region;
      if (body->loop == nullptr) continue;
      running_.insert(body);
      const size_t i = position_[value->id];
      const bool state = std::cmp_less(i, body->states);
      if (state || node != nullptr) {
        Keep(body->loop->outputs[i]);
        Keep(body->results[i]);
      }
      if (state || node == nullptr) {
        Keep(body->params[i]);
        Keep(body->loop->inputs[i]);
      }
    }
  }

  bool IsLive(const Node& node) const {
    if (node.body != nullptr) return running_.contains(node.body);
    return node.outputs.empty() ? live_nodes_.contains(&node) : live_[node.output()->id];
  }

  void Sweep(Region& region) {
    std::erase_if(region.nodes, [&](const Node* node) { return !IsLive(*node); });
    for (Node* node : region.nodes) {
      if (!node->blocks.empty()) node->inputs.resize(1);
      for (Region* block : node->blocks) {
        block->params.EraseIf([&](const GraphValue* param) { return !live_[param->id]; });
        for (const GraphValue* param : block->params) node->inputs.push_back(argument_[param->id]);
        Sweep(*block);
      }
      Region* body = node->body;
      if (body == nullptr) continue;
      body->states = static_cast<int>(
          std::count_if(body->params.begin(), body->params.begin() + body->states,
                        [&](const GraphValue* param) { return live_[param->id]; }));
      Filter(body->params, node->inputs);
      Filter(node->outputs, body->results);
      body->Index();
      Sweep(*body);
    }
  }

  // Removes the dead entries of `values`, and the entries of `partners` at the same indices.
  void Filter(GraphValues& values, GraphValues& partners) const {
    size_t kept = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!live_[values[i]->id]) continue;
      values[kept] = values[i];
      partners[kept++] = partners[i];
    }
    values.resize(kept);
    partners.resize(kept);
  }

  std::vector<bool> live_;
  std::vector<size_t> position_;
  GraphValues argument_;  // For the param of a closed region: the input that goes with it.
  GraphValues pending_;
  // Only for nodes that have blocks, or that do not have exactly one output.
  std::unordered_set<const Node*> live_nodes_;
  std::unordered_set<const Region*> running_;
};

}  // namespace

void RemoveDeadCode(Graph& graph) { Sweeper(graph).Run(graph.root()); }

}  // namespace oarlock
