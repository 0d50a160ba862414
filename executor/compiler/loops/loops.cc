#include "executor/compiler/loops.h"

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
      for (Item*& input : inner->inputs) input = Resolve(input);
    }
    for (Item*& result : node->body->results) result = Resolve(result);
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

Value LoopEditor::AllSteps(Item* item) {
  if (const auto found = all_steps_.find(item); found != all_steps_.end()) return found->second;
  const Shape shape = item->shape.Prepend(body().steps);
  if (!Varies(item)) return BroadcastTo(ValueOf(item), SizesOf(shape));
  const Node* node = item->producer;
  // A small slice of a value that is not stacked anyway is cheaper to stack than the whole.
  const bool view =
      node != nullptr && node->def->view && CanBatch(*node) &&
      (node->inputs[0]->size() <= item->size() || body().IsRow(node->inputs[0]) || !after_);
  if (!view && !moved.contains(node))
    return all_steps_[item] = ValueOf(graph().Stack(body(), item));

  Values inputs;
  std::vector<bool> has_steps;
  for (Item* input : node->inputs) {
    has_steps.push_back(Varies(input));
    inputs.push_back(has_steps.back() ? AllSteps(input) : ValueOf(input));
  }
  const Op* const before = std::exchange(source, node->source);
  const Value value =
      std::count(has_steps.begin(), has_steps.end(), true) > 0
          ? node->def->batch(inputs, node->attrs, has_steps, shape)
          : BroadcastTo(Emit(*node->def, inputs, node->attrs).front(), SizesOf(shape));
  source = before;
  if (ItemOf(value)->var == nullptr) ItemOf(value)->var = item->var;
  return all_steps_[item] = value;
}

void EditLoops(Graph& graph, const std::function<void(LoopEditor&)>& edit, bool segments_too) {
  EditLoopsOf(graph, graph.root(), edit, segments_too);
}

std::unordered_set<const Item*> DependentOnStates(const Region& body) {
  std::unordered_set<const Item*> dependent(body.params.begin(), body.params.begin() + body.states);
  for (const Node* node : body.nodes) {
    bool depends = false;
    ForEachRead(*node, [&](const Item* input) { depends |= dependent.contains(input); });
    if (depends) dependent.insert(node->outputs.begin(), node->outputs.end());
  }
  return dependent;
}

}  // namespace oarlock
