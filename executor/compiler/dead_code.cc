#include <algorithm>
#include <unordered_set>
#include <utility>

#include "executor/compiler/passes.h"

namespace oarlock {
namespace {

class Sweeper {
 public:
  explicit Sweeper(Graph& graph) : live_(graph.item_count()), position_(graph.item_count()) {}

  // Follows replacements, notes where each param and loop output stands, and keeps effects.
  void Prepare(Region& region) {
    for (size_t i = 0; i < region.params.size(); ++i) position_[region.params[i]->id] = i;
    for (Item*& result : region.results) result = Resolve(result);
    for (Node* node : region.nodes) {
      for (Item*& input : node->inputs) input = Resolve(input);
      for (size_t i = 0; i < node->outputs.size(); ++i) position_[node->outputs[i]->id] = i;
      if (node->def->Is(kHasEffects)) Keep(node->output());
      if (node->body != nullptr) Prepare(*node->body);
    }
  }

  void Keep(Item* item) {
    if (live_[item->id]) return;
    live_[item->id] = true;
    pending_.push_back(item);
  }

  void Spread() {
    while (!pending_.empty()) {
      const Item* item = pending_.back();
      pending_.pop_back();
      for (Region* region = item->region; region != nullptr && running_.insert(region).second;)
        region = region->parent;
      const Node* node = item->producer;
      if (node != nullptr && node->body == nullptr) {
        for (Item* input : node->inputs) Keep(input);
        continue;
      }
      // A state's param and output stand or fall together.
      const Region* body = node != nullptr ? node->body : item->region;
      if (body->loop == nullptr) continue;
      running_.insert(body);
      const size_t i = position_[item->id];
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

  void Sweep(Region& region) {
    std::erase_if(region.nodes, [&](const Node* node) {
      return node->body != nullptr ? !running_.contains(node->body) : !live_[node->output()->id];
    });
    for (Node* node : region.nodes) {
      Region* body = node->body;
      if (body == nullptr) continue;
      body->states =
          static_cast<int>(std::count_if(body->params.begin(), body->params.begin() + body->states,
                                         [&](const Item* param) { return live_[param->id]; }));
      Filter(body->params, node->inputs);
      Filter(node->outputs, body->results);
      body->Index();
      Sweep(*body);
    }
  }

 private:
  // Drops the dead of `items`, and their partners.
  void Filter(std::vector<Item*>& items, std::vector<Item*>& partners) const {
    size_t kept = 0;
    for (size_t i = 0; i < items.size(); ++i) {
      if (!live_[items[i]->id]) continue;
      items[kept] = items[i];
      partners[kept++] = partners[i];
    }
    items.resize(kept);
    partners.resize(kept);
  }

  std::vector<bool> live_;
  std::vector<size_t> position_;
  std::vector<Item*> pending_;
  std::unordered_set<const Region*> running_;
};

}  // namespace

void RemoveDeadCode(Graph& graph) {
  Sweeper sweeper(graph);
  sweeper.Prepare(graph.root());
  for (Item* result : graph.root().results) sweeper.Keep(result);
  sweeper.Spread();
  sweeper.Sweep(graph.root());
}

}  // namespace oarlock
