#include "executor/compiler/recompute/rewrite.h"

#include <algorithm>
#include <utility>

#include "executor/compiler/ir/graph_builder.h"
#include "operators/tensor/bits.h"

namespace oarlock {
namespace {

Node* AppendCopy(Graph& graph, Region& region, const Node& node) {
  Node* copy = graph.NewNode(node);
  copy->outputs = {graph.NewValue(*node.output(), &region, copy)};
  copy->output()->var = node.output()->var;
  region.nodes.push_back(copy);
  return copy;
}

// Maps forward values to the recomputed or unpacked values that replace them. A view of such a
// value is replaced by the same view of the replacement.
class Replacements {
 public:
  Replacements(Graph& graph, Region& region) : graph_(graph), region_(region) {}

  void Set(const GraphValue* value, GraphValue* stand_in) { replacements_[value] = stand_in; }

  GraphValue* Of(GraphValue* value, const Op* reader) {
    if (const auto found = replacements_.find(value); found != replacements_.end())
      return found->second;
    const Node* view = value->producer;
    if (view == nullptr || !view->def->view) return value;
    GraphValue* whole = Of(view->inputs[0], reader);
    if (whole == view->inputs[0]) return value;
    Node* copy = AppendCopy(graph_, region_, *view);
    copy->inputs[0] = whole;
    copy->source = reader;
    return replacements_[value] = copy->output();
  }

 private:
  Graph& graph_;
  Region& region_;
  std::unordered_map<const GraphValue*, GraphValue*> replacements_;
};

using PackedMasks = std::unordered_map<int, GraphValue*>;  // By entry.

// Appends to a region the nodes that recompute or unpack the forward values that it needs.
class Restorer {
 public:
  Restorer(Graph& graph, Region& region, const Tape& tape, const Decisions& decisions,
           const PackedMasks& packed)
      : graph_(graph),
        region_(region),
        tape_(tape),
        decisions_(decisions),
        packed_(packed),
        done_(tape.size()),
        replacements_(graph, region) {}

  GraphValue* Restore(GraphValue* value, const Op* reader) {
    const int entry = tape_.Find(value);
    if (entry < 0 || decisions_[entry] == Decision::kKept) return value;
    for (const int missing : tape_.Missing(entry, decisions_, done_)) {
      replacements_.Set(tape_.entries()[missing].value, decisions_[missing] == Decision::kRecomputed
                                                            ? Repeat(missing)
                                                            : Unpack(missing, reader));
    }
    GraphValue* base = BaseOf(value);
    replacements_.Set(base, replacements_.Of(tape_.passes().Origin(base), reader));
    return replacements_.Of(value, reader);
  }

 private:
  GraphValue* Repeat(int entry) {
    Node node = *tape_.entries()[entry].value->producer;
    if (!std::exchange(node.early, false)) node.source = graph_.Repeat(node.source);
    for (GraphValue*& input : node.inputs) input = replacements_.Of(input, node.source);
    return AppendCopy(graph_, region_, node)->output();
  }

  GraphValue* Unpack(int entry, const Op* reader) {
    GraphBuilder builder(graph_);
    builder.region = &region_;
    builder.source = reader;
    return GraphBuilder::Unwrap(
        UnpackBits(builder.Wrap(packed_.at(entry)), tape_.entries()[entry].value->shape));
  }

  Graph& graph_;
  Region& region_;
  const Tape& tape_;
  const Decisions& decisions_;
  const PackedMasks& packed_;
  std::vector<bool> done_;
  Replacements replacements_;
};

// The forward op that a mask was made from.
const Op* ForwardSource(const Node& mask, const Region& forward) {
  for (GraphValue* input : mask.inputs) {
    if (const Node* node = BaseOf(input)->producer) return node->source;
  }
  return forward.loop->source;
}

PackedMasks PackMasks(Graph& graph, const Tape& tape, const Decisions& decisions) {
  Region& forward = *tape.passes().forward;
  GraphBuilder builder(graph);
  builder.region = &forward;
  PackedMasks packed;
  const auto pack = [&](const GraphValues& values, const Op* source) {
    builder.source = source;
    for (GraphValue* value : values) {
      if (const int entry = tape.Find(value);
          entry >= 0 && decisions[entry] == Decision::kKeptAsBits)
        packed[entry] = GraphBuilder::Unwrap(PackBits(builder.Wrap(value)));
    }
  };
  const std::vector<Node*> nodes = std::exchange(forward.nodes, {});
  if (forward.loop != nullptr) pack(forward.params, forward.loop->source);
  for (Node* node : nodes) {
    forward.nodes.push_back(node);
    if (node->early && decisions[tape.Find(node->output())] != Decision::kRecomputed) {
      node->source = ForwardSource(*node, forward);
      node->early = false;
    }
    if (!node->def->view) pack(node->outputs, node->source);
  }
  return packed;
}

// Work outside the gradient loop may read all steps of a value, as a weight's gradient does. If the
// value is not kept, a loop of its own computes those again.
void RestoreStacks(Graph& graph, const Tape& tape, const Decisions& decisions,
                   const PackedMasks& packed) {
  Region& forward = *tape.passes().forward;
  const ForwardBackward& around = *tape.passes().around;
  Region& outer = *around.backward;
  const auto is_dropped = [&](int entry) {
    return entry >= 0 && tape.entries()[entry].stacked && decisions[entry] == Decision::kRecomputed;
  };
  Replacements stand_ins(graph, outer);
  std::unordered_set<const GraphValue*> restored;
  const auto restore = [&](GraphValue* read) {
    const GraphValue* stack = around.Origin(read);
    GraphValue* result = stack->producer == forward.loop ? StepResult(stack) : nullptr;
    if (result == nullptr || !is_dropped(tape.Find(result)) || !restored.insert(read).second)
      return;
    Node* loop =
        graph.NewNode({.def = forward.loop->def, .source = graph.Repeat(forward.loop->source)});
    loop->body = graph.NewRegion(
        {.parent = &outer, .loop = loop, .forward = &forward, .steps = forward.steps});
    GraphValue* again =
        Restorer(graph, *loop->body, tape, decisions, packed).Restore(result, loop->source);
    stand_ins.Set(read, graph.Stack(*loop->body, again));
    outer.nodes.push_back(loop);
  };
  for (Node* node : std::exchange(outer.nodes, {})) {
    if (around.InBackward(*node) && !node->source->recomputed &&
        (node->body == nullptr || node->body->gradient_of != &forward)) {
      ChangeReads(*node, [&](GraphValue* value) {
        restore(BaseOf(value));
        return stand_ins.Of(value, node->source);
      });
      if (node->body != nullptr) node->body->Index();
    }
    outer.nodes.push_back(node);
  }
}

}  // namespace

void OfferMasks(Graph& graph, const ForwardBackward& passes) {
  const auto origin = [&](GraphValue* value) { return passes.Origin(BaseOf(value)); };
  const auto is_forward = [&](GraphValue* value) {
    const GraphValue* base = BaseOf(origin(value));
    return base->region == passes.forward &&
           (passes.around != nullptr ||
            (base->producer != nullptr && base->producer->source->role == Role::kForward));
  };
  const auto is_mask = [&](const Node* node) {
    return node->def->Is(kElementwise) && node->output()->dtype == DType::kBool &&
           passes.InBackward(*node) && std::ranges::any_of(node->inputs, is_forward) &&
           std::ranges::all_of(node->inputs,
                               [&](GraphValue* value) {
                                 return is_forward(value) || BaseOf(value)->is_constant();
                               }) &&
           std::ranges::count(passes.backward->results, node->output()) == 0;
  };
  // Each mask is placed after the last node that it reads, or in a loop at the end of the step.
  std::unordered_map<const Node*, std::vector<Node*>> masks_after;
  std::unordered_map<const Node*, size_t> positions = {{nullptr, 0}};
  std::erase_if(passes.backward->nodes, [&](Node* node) {
    if (passes.around == nullptr) positions.emplace(node, positions.size());
    if (!is_mask(node)) return false;
    const Node* last = nullptr;
    for (GraphValue* input : node->inputs) {
      if (const Node* maker = BaseOf(input)->producer; positions[maker] > positions[last])
        last = maker;
    }
    masks_after[last].push_back(node);
    return true;
  });

  Region& forward = *passes.forward;
  // The views that a mask reads may be defined after its new position, so they are copied.
  const auto reach = [&](const auto& self, GraphValue* value) -> GraphValue* {
    if (value->producer == nullptr || !value->producer->def->view) return passes.Origin(value);
    Node view = *value->producer;
    view.inputs[0] = self(self, view.inputs[0]);
    return AppendCopy(graph, forward, view)->output();
  };
  const auto place = [&](const Node* after) {
    for (Node* mask : masks_after[after]) {
      for (GraphValue*& input : mask->inputs) input = reach(reach, input);
      mask->early = true;
      mask->output()->region = &forward;
      forward.nodes.push_back(mask);
    }
  };
  for (Node* node : std::exchange(forward.nodes, {})) {
    forward.nodes.push_back(node);
    if (masks_after.contains(node)) place(node);
  }
  place(nullptr);
}

void Rewrite(Graph& graph, const Tape& tape, const Decisions& decisions) {
  const ForwardBackward& passes = tape.passes();
  const PackedMasks packed = PackMasks(graph, tape, decisions);
  Region& backward = *passes.backward;
  Restorer restorer(graph, backward, tape, decisions, packed);
  for (Node* node : std::exchange(backward.nodes, {})) {
    if (passes.InBackward(*node))
      ChangeReads(*node, [&](GraphValue* value) { return restorer.Restore(value, node->source); });
    backward.nodes.push_back(node);
  }
  if (passes.around == nullptr) return;
  for (GraphValue*& result : backward.results)
    result = restorer.Restore(result, backward.loop->source);
  RestoreStacks(graph, tape, decisions, packed);
}

}  // namespace oarlock
