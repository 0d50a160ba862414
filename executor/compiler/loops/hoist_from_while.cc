// Moves loop-invariant nodes out of a `while`. Its body is closed, so each hoisted value is passed
// back in as one more captured value:
//
//   while(go, h, w) (h, w) {          s = exp(w)
//     s = exp(w)                      while(go, h, s) (h, s) {
//     yield product(h, s), ...          yield product(h, s), ...
//   }                                 }
//
// The loop may run zero iterations, so a node that can fail or has effects is never hoisted.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "executor/compiler/passes.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

// Appends the invariant nodes to `outer`.
void HoistFromBody(Graph& graph, Node& loop, Region& outer) {
  Region& body = *loop.blocks.front();
  std::unordered_map<const GraphValue*, GraphValue*> captured;
  for (size_t i = body.arguments; i < body.params.size(); ++i)
    captured[body.params[i]] = Resolve(loop.inputs[i + 1]);
  const auto is_invariant = [&](GraphValue* value) {
    return Resolve(value)->is_constant() || captured.contains(Resolve(value));
  };

  std::erase_if(body.nodes, [&](const Node* node) {
    if (!node->is_primitive() || node->def->Is(kCanFail | kHasEffects) ||
        !std::ranges::all_of(node->inputs, is_invariant))
      return false;
    Node* const moved = outer.nodes.emplace_back(graph.NewNode(*node));
    for (GraphValue*& input : moved->inputs)
      input = Resolve(input)->is_constant() ? Resolve(input) : captured.at(Resolve(input));
    for (GraphValue*& output : moved->outputs) {
      GraphValue* const old =
          std::exchange(output, graph.NewValue({TensorType(*output)}, &outer, moved));
      old->replacement = body.params.emplace_back(graph.NewValue({TensorType(*old)}, &body));
      old->replacement->var = output->var = old->var;
      captured[old->replacement] = loop.inputs.emplace_back(output);
    }
    return true;
  });
}

// Visits inner loops first, so that a node is hoisted out of as many loops as possible.
void HoistIn(Graph& graph, Region& region) {
  for (Node* node : std::exchange(region.nodes, {})) {
    if (node->body != nullptr) HoistIn(graph, *node->body);
    for (Region* block : node->blocks) HoistIn(graph, *block);
    if (!node->blocks.empty() && node->source->def != ops::kCond)
      HoistFromBody(graph, *node, region);
    region.nodes.push_back(node);
  }
}

}  // namespace

void HoistFromWhile(Graph& graph) { HoistIn(graph, graph.root()); }

}  // namespace oarlock
