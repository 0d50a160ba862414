#include "executor/compiler/ir/copier.h"

namespace oarlock {

GraphValue* Copier::Of(GraphValue* value) {
  value = Resolve(value);
  if (const auto found = values_.find(value); found != values_.end()) return found->second;
  const bool foreign = value->is_constant() && value->region != &graph_.root();
  return foreign ? CopyValue(value, graph_.root(), nullptr) : value;
}

// Null if the region was not copied, as for a gradient loop whose forward loop has been removed.
Region* Copier::Of(const Region* region) const {
  const auto found = regions_.find(region);
  return found != regions_.end() ? found->second : nullptr;
}

GraphValue* Copier::CopyValue(const GraphValue* value, Region& region, Node* producer) {
  GraphValue* copy = graph_.NewValue(*value, &region, producer);
  copy->var = value->var;
  return values_[value] = copy;
}

void Copier::CopyContents(const Region& from, Region& to) {
  for (const GraphValue* param : from.params) to.params.push_back(CopyValue(param, to, nullptr));
  for (const Node* node : from.nodes) Copy(*node, to);
  for (GraphValue* result : from.results) to.results.push_back(Of(result));
}

Node* Copier::Copy(const Node& node, Region& into) {
  Node* copy = graph_.NewNode(node);
  if (repeats_) copy->source = graph_.Repeat(node.source);
  for (GraphValue*& input : copy->inputs) input = Of(input);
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
    CopyContents(*body, *copy->body);
  }
  for (Region*& block : copy->blocks) {
    const Region& old = *block;
    block =
        graph_.NewRegion({.states = old.states, .arguments = old.arguments, .error = old.error});
    CopyContents(old, *block);
  }
  for (GraphValue*& output : copy->outputs) output = CopyValue(output, into, copy);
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
  copy->simplified = graph.simplified;
  copy->target = graph.target;
  Copier(*copy).CopyContents(graph.root(), copy->root());
  return copy;
}

}  // namespace oarlock
