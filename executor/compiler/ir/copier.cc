#include "executor/compiler/copier.h"

namespace oarlock {

Item* Copier::Of(Item* item) {
  item = Resolve(item);
  if (const auto found = items_.find(item); found != items_.end()) return found->second;
  const bool foreign = item->is_constant() && item->region != &graph_.root();
  return foreign ? CopyItem(item, graph_.root(), nullptr) : item;
}

// A gradient loop may outlast its forward loop, and then has none.
Region* Copier::Of(const Region* region) const {
  const auto found = regions_.find(region);
  return found != regions_.end() ? found->second : nullptr;
}

Item* Copier::CopyItem(const Item* item, Region& region, Node* producer) {
  Item* copy = graph_.NewItem(*item, &region, producer);
  copy->var = item->var;
  return items_[item] = copy;
}

void Copier::CopyParams(const Region& from, Region& to) {
  for (const Item* param : from.params) to.params.push_back(CopyItem(param, to, nullptr));
}

Node* Copier::Copy(const Node& node, Region& into) {
  Node* copy = graph_.NewNode(node);
  if (repeats_) copy->source = graph_.Repeat(node.source);
  for (Item*& input : copy->inputs) input = Of(input);
  if (const Region* body = node.body) {
    copy->body = graph_.NewRegion({.parent = &into,
                                   .loop = copy,
                                   .forward = Of(body->forward),
                                   .gradient_of = Of(body->gradient_of),
                                   .steps = body->steps,
                                   .segments = body->segments,
                                   .states = body->states,
                                   .reverse = body->reverse});
    Map(body, copy->body);
    CopyParams(*body, *copy->body);
    for (const Node* inner : body->nodes) Copy(*inner, *copy->body);
    for (Item* result : body->results) copy->body->results.push_back(Of(result));
  }
  for (Item*& output : copy->outputs) output = CopyItem(output, into, copy);
  if (copy->body != nullptr) copy->body->Index();
  into.nodes.push_back(copy);
  return copy;
}

std::unique_ptr<Graph> CopyGraph(const Graph& graph) {
  auto copy = std::make_unique<Graph>();
  copy->inputs = graph.inputs;
  copy->written = graph.written;
  copy->repeats = graph.repeats;
  copy->updates_early = graph.updates_early;
  copy->device = graph.device;
  Copier copier(*copy);
  copier.CopyParams(graph.root(), copy->root());
  for (const Node* node : graph.root().nodes) copier.Copy(*node, copy->root());
  for (Item* result : graph.root().results) copy->root().results.push_back(copier.Of(result));
  return copy;
}

}  // namespace oarlock
