#include "executor/compiler/lowering/stages.h"

#include <algorithm>
#include <utility>

#include "executor/compiler/ir/copier.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

bool HasAnyEffects(const Node& node) {
  return AnyNode(node, [](const Node& any) { return any.def->Is(kHasEffects); });
}

// Whether a later stage writes the node again instead of taking its output. A view costs nothing. A
// lookup in a weight costs little, and the rules for small tables must see it after the loop
// passes.
bool IsWrittenAgain(const Node& node) {
  if (node.def->view) return true;
  const Var* table = node.def == ops::kGather ? node.inputs[0]->var : nullptr;
  return table != nullptr && table->is_parameter && node.inputs[0]->producer == nullptr;
}

// Changes a copy of a node that has run so that its effects do not happen again; see replay.h.
void MarkReplayed(Node& node) {
  if (node.def->replay_flag) node.attrs.Set(*node.def->replay_flag, true);
  if (node.dynamic != nullptr) {
    DynamicCall call = *node.dynamic;
    for (Closure& closure : call.closures) closure.replayed = true;
    node.dynamic = std::make_shared<const DynamicCall>(std::move(call));
  }
  std::vector<Region*> regions = node.blocks;
  if (node.body != nullptr) regions.push_back(node.body);
  for (const Region* region : regions) {
    for (Node* inner : region->nodes) MarkReplayed(*inner);
  }
}

// For a gradient loop, the loop whose body it reads.
Node* ForwardLoopOf(const Node& node) {
  return node.body != nullptr && node.body->forward != nullptr ? node.body->forward->loop : nullptr;
}

}  // namespace

// A depth-first walk from values of the root to the values that they are computed from.
class StageCutter::Walk {
 public:
  explicit Walk(StageCutter& cutter)
      : root_(cutter.whole_.root()), visits_(cutter.visits_), number_(++cutter.walks_) {
    visits_.resize(cutter.whole_.value_count());
  }

  void Add(GraphValue* value) {
    value = Resolve(value);
    if (value->region == &root_ && !value->is_constant() &&
        std::exchange(visits_[value->id], number_) != number_)
      pending_.push_back(value);
  }
  void AddReads(const Node& node) {
    ForEachRead(node, [&](GraphValue* read) { Add(read); });
  }
  bool Saw(const GraphValue* value) const { return visits_[value->id] == number_; }

  // Null at the end.
  GraphValue* Next() {
    if (pending_.empty()) return nullptr;
    GraphValue* const value = pending_.back();
    pending_.pop_back();
    return value;
  }

 private:
  const Region& root_;
  std::vector<int>& visits_;
  int number_;
  GraphValues pending_;
};

// Finds what the results and the effects that have not happened yet need.
StageCutter::Selection StageCutter::Select(std::span<GraphValue* const> results) {
  Selection selection;
  Walk walk(*this);
  std::vector<size_t> positions;
  const auto select = [&](const Node* node) {
    for (; node != nullptr; node = ForwardLoopOf(*node)) {
      Placed& placed = nodes_.at(node);
      if (std::exchange(placed.stage, stage_) == stage_) return;
      positions.push_back(placed.position);
      walk.AddReads(*node);
    }
  };
  ++stage_;
  const std::vector<Node*>& nodes = whole_.root().nodes;
  for (; nodes_seen_ < nodes.size(); ++nodes_seen_) {
    const Node* node = nodes[nodes_seen_];
    nodes_.emplace(node, Placed{nodes_seen_});
    if (HasAnyEffects(*node)) select(*selection.first_effects.insert(node).first);
  }
  for (GraphValue* result : results) walk.Add(result);
  while (GraphValue* value = walk.Next()) {
    if (const auto found = handed_.find(value); found != handed_.end()) {
      selection.taken.emplace_back(value, found->second.number);
    } else if (value->producer == nullptr) {
      selection.params.push_back(value);
    } else {
      select(value->producer);
    }
  }
  std::ranges::sort(positions);
  for (const size_t position : positions) selection.nodes.push_back(nodes[position]);
  std::ranges::sort(selection.params, {}, &GraphValue::id);
  return selection;
}

// Appends to `results` the values that the stage hands on, and returns Stage::releases.
std::vector<int> StageCutter::HandOn(const Selection& selection, std::span<GraphValue* const> live,
                                     GraphValues& results) {
  const auto hand_on = [&](GraphValue* value, bool is_effect) {
    if (!handed_.try_emplace(value, Handed{next_number_, is_effect}).second) return;
    ++next_number_;
    results.push_back(value);
  };
  for (const Node* node : selection.nodes) {
    if (!selection.first_effects.contains(node)) continue;
    for (GraphValue* output : node->outputs) hand_on(output, true);
  }
  Walk walk(*this);
  for (GraphValue* value : live) walk.Add(value);
  while (GraphValue* value = walk.Next()) {
    const Node* node = value->producer;
    if (node == nullptr || handed_.contains(value)) continue;
    if (nodes_.at(node).stage == stage_ && !IsWrittenAgain(*node)) {
      hand_on(value, false);
      continue;
    }
    for (; node != nullptr; node = ForwardLoopOf(*node)) walk.AddReads(*node);
  }
  std::vector<int> releases;
  std::erase_if(handed_, [&](const auto& entry) {
    const bool is_dead = !entry.second.is_effect && !walk.Saw(entry.first);
    if (is_dead) releases.push_back(entry.second.number);
    return is_dead;
  });
  return releases;
}

Stage StageCutter::Build(const Selection& selection, std::span<GraphValue* const> results) const {
  Stage stage{std::make_unique<Graph>()};
  Graph& graph = *stage.graph;
  graph.target = whole_.target;
  graph.simplified = whole_.simplified;
  Copier copier(graph);
  copier.Map(&whole_.root(), &graph.root());
  const auto add_param = [&](const GraphValue* value) {
    GraphValue* const param =
        graph.root().params.emplace_back(graph.NewValue({TensorType(*value)}, &graph.root()));
    param->var = value->var;
    copier.Map(value, param);
  };
  const auto feeds = std::span(whole_.root().params).first(feeds_);
  for (const GraphValue* feed : feeds) add_param(feed);
  for (const GraphValue* param : selection.params) {
    if (feeds.empty() || param->id > feeds.back()->id) add_param(param);
  }
  for (const GraphValue* param : graph.root().params) graph.inputs.push_back(param->var);
  for (const auto& [value, number] : selection.taken) {
    add_param(value);
    stage.takes.push_back(number);
  }
  for (const Node* node : selection.nodes) {
    Node* const copy = copier.Copy(*node, graph.root());
    if (HasAnyEffects(*node) && !selection.first_effects.contains(node)) MarkReplayed(*copy);
  }
  for (GraphValue* result : results) graph.root().results.push_back(copier.Of(result));
  return stage;
}

Stage StageCutter::Cut(GraphValue* sizes, std::span<GraphValue* const> live, bool build) {
  has_cut_ = true;
  GraphValues results = {sizes};
  const Selection selection = Select(results);
  std::vector<int> releases = HandOn(selection, live, results);
  Stage stage = build ? Build(selection, results) : Stage();
  stage.computes_sizes = true;
  stage.releases = std::move(releases);
  return stage;
}

Stage StageCutter::CutLast() {
  const GraphValues& results = whole_.root().results;
  Stage stage = Build(Select(results), results);
  stage.graph->written = whole_.written;
  return stage;
}

}  // namespace oarlock
