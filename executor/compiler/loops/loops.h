// What the loop passes share.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "executor/compiler/ir/graph_builder.h"

namespace oarlock {

// One loop, while a pass works on it. New nodes go before the loop until MoveAfter is called.
class LoopEditor : public GraphBuilder {
 public:
  LoopEditor(Graph& graph, Node& loop);

  Node& loop() const { return loop_; }
  Region& body() const { return *loop_.body; }
  // Whether the value may differ from step to step.
  bool Varies(const GraphValue* value) const {
    return value->region == &body() || value->region == body().forward;
  }

  void MoveAfter();

  // Whether the node can be written for all steps at once.
  bool CanBatch(const Node& node) const;
  // Returns the value stacked over all steps. For a view, or the output of a node in `moved`, that
  // is computed outside the loop from the stacked inputs. Any other value is stacked by the loop.
  Value AllSteps(GraphValue* value);

  std::unordered_set<const Node*> moved;

 private:
  Node& loop_;
  bool after_ = false;
  std::unordered_map<const GraphValue*, Value> all_steps_;
};

// Calls `edit` on each loop, inner ones first. Loops over segments are skipped unless
// `segments_too` is set: they exist so that no value is held for all steps, which most passes would
// undo.
void EditLoops(Graph& graph, const std::function<void(LoopEditor&)>& edit,
               bool segments_too = false);

// Moves before the loop the nodes without effects whose inputs are the same in every step.
void HoistInvariantNodes(LoopEditor& editor);

// The values of the body that depend on a state.
std::unordered_set<const GraphValue*> DependentOnStates(const Region& body);

}  // namespace oarlock
