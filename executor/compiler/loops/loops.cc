#include "executor/compiler/loops/loops.h"

#include <algorithm>
#include <utility>

#include "operators/ops.h"

namespace oarlock {
namespace {

void EditLoopsOf(Graph& graph, Region& region, const std::function<void(LoopEditor&)>& edit,
                 bool segments_too) {
  for (Node* node : std::exchange(region.nodes, {})) {
    if (node->body == nullptr) {
      region.nodes.push_back(node);
      continue;
    }
    EditLoopsOf(graph, *node->body, edit, segments_too);
    for (Node* inner : node->body->nodes) {
      for (GraphValue*& input : inner->inputs) input = Resolve(input);
    }
    for (GraphValue*& result : node->body->results) result = Resolve(result);
    LoopEditor editor(graph, *node);
    if (node->body->steps > 0 && (segments_too || node->body->segments.length == 0)) edit(editor);
    editor.MoveAfter();
  }
}

}  // namespace

LoopEditor::LoopEditor(Graph& graph, Node& loop) : GraphBuilder(graph), loop_(loop) {
  region = loop.body->parent;
  source = loop.source;
  reuse = false;
}

void LoopEditor::MoveAfter() {
  if (!std::exchange(after_, true)) body().parent->nodes.push_back(&loop_);
}

bool LoopEditor::CanBatch(const Node& node) const {
  if (!node.def->batch || node.output()->size() == 0) return false;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (Varies(node.inputs[i]) && node.def->batch_input != kAnyInput && node.def->batch_input != i)
      return false;
  }
  return true;
}

Value LoopEditor::AllSteps(GraphValue* value) {
  if (const auto found = all_steps_.find(value); found != all_steps_.end()) return found->second;
  const Shape shape = value->shape.Prepend(body().steps);
  if (!Varies(value)) return BroadcastTo(Wrap(value), SizesOf(shape));
  const Node* node = value->producer;
  // After the loop, a small slice is stacked by itself, which is cheaper than stacking the whole
  // value to slice it. The exception is a slice of a row, whose sequence exists anyway.
  const bool view =
      node != nullptr && node->def->view && CanBatch(*node) &&
      (node->inputs[0]->size() <= value->size() || body().IsRow(node->inputs[0]) || !after_);
  if (!view && !moved.contains(node)) return all_steps_[value] = Wrap(graph().Stack(body(), value));

  Values inputs;
  std::vector<bool> has_steps;
  for (GraphValue* input : node->inputs) {
    has_steps.push_back(Varies(input));
    inputs.push_back(has_steps.back() ? AllSteps(input) : Wrap(input));
  }
  const Op* const before = std::exchange(source, node->source);
  flushes = node->flushes;
  const Value stacked =
      std::count(has_steps.begin(), has_steps.end(), true) > 0
          ? node->def->batch(inputs, node->attrs, has_steps, shape)
          : BroadcastTo(Emit(*node->def, inputs, node->attrs).front(), SizesOf(shape));
  source = before;
  flushes = false;
  if (Unwrap(stacked)->var == nullptr) Unwrap(stacked)->var = value->var;
  return all_steps_[value] = stacked;
}

void EditLoops(Graph& graph, const std::function<void(LoopEditor&)>& edit, bool segments_too) {
  for (Region* region : graph.ClosedRegions()) EditLoopsOf(graph, *region, edit, segments_too);
}

std::unordered_set<const GraphValue*> DependentOnStates(const Region& body) {
  std::unordered_set<const GraphValue*> dependent(body.params.begin(),
                                                  body.params.begin() + body.states);
  for (const Node* node : body.nodes) {
    bool depends = false;
    ForEachRead(*node, [&](const GraphValue* input) { depends |= dependent.contains(input); });
    if (depends) dependent.insert(node->outputs.begin(), node->outputs.end());
  }
  return dependent;
}

}  // namespace oarlock
