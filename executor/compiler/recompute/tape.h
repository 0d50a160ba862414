// The values of a forward pass, and which of them backward needs: what recomputation decides on.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "executor/compiler/ir/graph.h"

namespace oarlock {

// A forward pass and its backward pass. Either both are the same closed region, where the ops'
// roles tell them apart, or they are the bodies of a loop and of its gradient loop.
struct ForwardBackward {
  Region* forward;  // Null if `backward` is the body of a loop that is not a gradient loop.
  Region* backward;
  const ForwardBackward* around = nullptr;

  bool InBackward(const Node& node) const {
    return !node.def->view &&
           (around != nullptr || (node.source->role != Role::kForward && !node.early));
  }
  // If the value is a row of the gradient loop, returns the forward value that was stacked for it.
  // Otherwise returns the value unchanged.
  GraphValue* Origin(GraphValue* value) const;
  // The values that backward keeps alive, not counting stacks that only their own loop's gradient
  // reads.
  std::unordered_set<const GraphValue*> KeptAnyway() const;
};

enum class Decision : uint8_t { kKept, kKeptAsBits, kRecomputed };
using Decisions = std::vector<Decision>;  // One for each entry of a tape.

class Tape {
 public:
  // One value. Views get no entries of their own.
  struct Entry {
    GraphValue* value;
    std::vector<int> inputs;
    int64_t bytes;           // The cost of keeping it: 0 if it stays in memory anyway.
    double nanoseconds = 0;  // What computing it takes, if it is repeatable.
    bool forward = true;
    bool repeatable = false;
    bool needed = false;  // Backward reads it.
    // In a step: work outside the gradient loop reads its stack over all steps.
    bool stacked = false;
  };

  // The tape of a closed region. It has entries for backward's values too, all in the order of
  // their nodes.
  explicit Tape(Region& root);
  // The tape of one step of a loop. `kept_anyway` is the result of `passes.around->KeptAnyway()`.
  Tape(const ForwardBackward& passes, const std::unordered_set<const GraphValue*>& kept_anyway);

  const ForwardBackward& passes() const { return passes_; }
  const std::vector<Entry>& entries() const { return entries_; }
  int size() const { return static_cast<int>(entries_.size()); }
  // The entry behind a value of either pass, or -1.
  int Find(GraphValue* value) const;

  // Returns, in order, the entries that must be recomputed or unpacked so that backward has
  // `entry`. It skips those that are `done`, and marks the ones that it returns as done.
  std::vector<int> Missing(int entry, const Decisions& decisions, std::vector<bool>& done) const;

 private:
  void Add(GraphValue* value, int64_t bytes);
  void AddNodes();

  ForwardBackward passes_;
  std::vector<Entry> entries_;
  std::unordered_map<const GraphValue*, int> index_;
};

}  // namespace oarlock
