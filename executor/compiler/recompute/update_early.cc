// Moves each optimizer update up to the first point where it is safe, so that its gradient can be
// freed before the next one is computed:
//
//   dw2 = ...                      dw2 = ...
//   dw1 = ...              =>      w2 = update(w2, dw2)
//   w1 = update(w1, dw1)           dw1 = ...
//   w2 = update(w2, dw2)           w1 = update(w1, dw1)
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/compiler/recompute/recompute.h"

namespace oarlock {
namespace {

bool IsUpdate(const Node* node) {
  return node != nullptr && node->source->role == Role::kUpdate && node->body == nullptr &&
         !node->def->Is(kCanFail | kHasEffects);
}

// For each op that writes a persistable, how many nodes must run before it.
std::unordered_map<const Op*, size_t> EarliestPlaces(const Graph& graph) {
  const std::vector<Node*>& nodes = graph.root().nodes;
  size_t safe = 0;
  // How many nodes must run before each value exists, or for a param, before only updates still
  // read it.
  std::unordered_map<const GraphValue*, size_t> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = *nodes[index];
    if (IsUpdate(&node)) continue;
    if (HoldsBackCommit(node.def->traits, node.source->role)) safe = index + 1;
    for (const GraphValue* output : node.outputs) ready[output] = index + 1;
    ForEachRead(node, [&](GraphValue* value) {
      if (const GraphValue* base = BaseOf(value); base->producer == nullptr && !base->is_constant())
        ready[base] = index + 1;
    });
  }
  for (const Node* node : nodes) {
    if (!IsUpdate(node)) continue;
    size_t place = safe;
    for (const GraphValue* input : node->inputs) place = std::max(place, ready[input]);
    for (const GraphValue* output : node->outputs) ready[output] = place;
  }
  std::unordered_map<const Op*, size_t> places;
  for (const GraphValue* result : std::span(graph.root().results).last(graph.written.size())) {
    if (!IsUpdate(result->producer)) continue;
    size_t& place = places[result->producer->source];
    place = std::max(place, ready[result]);
  }
  return places;
}

}  // namespace

void UpdateEarly(Graph& graph) {
  const std::unordered_map<const Op*, size_t> places = EarliestPlaces(graph);
  std::multimap<size_t, Node*> writers;
  for (const GraphValue* result : std::span(graph.root().results).last(graph.written.size())) {
    if (IsUpdate(result->producer))
      writers.emplace(places.at(result->producer->source), result->producer);
  }

  const std::vector<Node*> nodes = std::exchange(graph.root().nodes, {});
  std::unordered_map<const Node*, size_t> waiting;  // With its old position.
  for (Node* node : nodes) waiting.emplace(node, waiting.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    // The updates that are due, with the other updates that they read, in their old order.
    std::vector<size_t> due;
    const auto take = [&](const Node* node) {
      if (const auto taken = waiting.extract(node)) due.push_back(taken.mapped());
    };
    take(nodes[index]);
    for (auto [at, end] = writers.equal_range(index + 1); at != end; ++at) take(at->second);
    // NOLINTNEXTLINE(modernize-loop-convert): it grows.
    for (size_t next = 0; next < due.size(); ++next) {
      for (const GraphValue* input : nodes[due[next]]->inputs) take(input->producer);
    }
    std::ranges::sort(due);
    for (const size_t position : due) graph.root().nodes.push_back(nodes[position]);
  }
  graph.updates_early = true;
}

}  // namespace oarlock
