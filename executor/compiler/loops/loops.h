// What the loop passes share.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "executor/compiler/graph_builder.h"

namespace oarlock {

// A value of at most this many elements costs less than the overhead of one more step of a kernel.
inline constexpr int64_t kTinyValue = 32;

// One loop, while a pass works on it. New nodes go before the loop until MoveAfter is called.
class LoopEditor : public GraphBuilder {
 public:
  LoopEditor(Graph& graph, Node& loop);

  Node& loop() const { return loop_; }
  Region& body() const { return *loop_.body; }
  // Whether the item may differ from step to step.
  bool Varies(const Item* item) const {
    return item->region == &body() || item->region == body().forward;
  }

  void MoveAfter();

  // Whether the node can be written for all steps at once.
  bool CanBatch(const Node& node) const;
  // The item's values in all steps. It is computed outside from those of its inputs if it is a view
  // or its node is `moved`, and is otherwise stacked by the loop.
  Value AllSteps(Item* item);

  std::unordered_set<const Node*> moved;

 private:
  Node& loop_;
  bool after_ = false;
  std::unordered_map<const Item*, Value> all_steps_;
};

// Calls `edit` on each loop, inner ones first. A loop over segments is there so that nothing is
// held for all steps, so most passes leave it alone.
void EditLoops(Graph& graph, const std::function<void(LoopEditor&)>& edit,
               bool segments_too = false);

// The items of the body that depend on a state.
std::unordered_set<const Item*> DependentOnStates(const Region& body);

}  // namespace oarlock
