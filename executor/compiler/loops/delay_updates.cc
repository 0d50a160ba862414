// In a loop's body, moves each update in place down to the first node that reads its result. What
// still reads the old value then comes before it, and the state need not be copied:
//
//   b = scatter(a, t, h)              y = gather(a, t)
//   y = gather(a, t)          =>      b = scatter(a, t, h)
#include <unordered_set>
#include <utility>

#include "executor/compiler/passes.h"

namespace oarlock {
namespace {

void DelayIn(Region& region, bool is_body) {
  std::vector<Node*> waiting;
  std::unordered_set<const GraphValue*> late;
  const auto place_waiting = [&] {
    region.nodes.insert(region.nodes.end(), waiting.begin(), waiting.end());
    waiting.clear();
    late.clear();
  };
  for (Node* node : std::exchange(region.nodes, {})) {
    if (node->body != nullptr) DelayIn(*node->body, true);
    for (Region* block : node->blocks) DelayIn(*block, true);
    bool reads_late = false;
    if (!late.empty())
      ForEachRead(*node, [&](const GraphValue* value) { reads_late |= late.contains(value); });
    const bool updates = !node->def->aliases.empty() && !node->def->Is(kCanFail | kHasEffects);
    if (is_body && (updates || (reads_late && node->def->view))) {
      waiting.push_back(node);
      late.insert(node->outputs.begin(), node->outputs.end());
      continue;
    }
    if (reads_late) place_waiting();
    region.nodes.push_back(node);
  }
  place_waiting();
}

}  // namespace

void DelayUpdates(Graph& graph) { DelayIn(graph.root(), false); }

}  // namespace oarlock
