// The form that passes work on: primitives in single-assignment form, with every size known.
#pragma once

#include <algorithm>
#include <deque>
#include <exception>
#include <iosfwd>
#include <memory>
#include <unordered_map>
#include <vector>

#include "executor/compiler/ir/calls.h"
#include "framework/program.h"
#include "framework/program/bump_allocator.h"

namespace oarlock {

struct Node;
struct Region;

// A value: the output of a node, a param of a region, or a constant.
struct GraphValue : ValueInfo {
  int id = 0;
  Region* region = nullptr;  // The root, for a constant.
  Node* producer = nullptr;
  const Var* var = nullptr;           // A user's variable that holds this value, used as its name.
  GraphValue* replacement = nullptr;  // Set by a pass; RemoveDeadCode makes every use follow it.

  bool is_constant() const { return producer == nullptr && known; }
  int64_t size() const { return shape.Count(); }
};

inline GraphValue* Resolve(GraphValue* value) {
  while (value->replacement != nullptr) value = value->replacement;
  return value;
}

using GraphValues = SmallVector<GraphValue*, 3>;

struct Node {
  const OpDef* def = nullptr;
  Attrs attrs;
  GraphValues inputs;
  GraphValues outputs;
  const Op* source = nullptr;  // The user's op that it came from.
  Region* body = nullptr;
  // True for a mask of the backward pass that OfferMasks has moved into the forward pass.
  bool early = false;
  bool flushes = false;  // True if the node is, or is a part of, an op with the trait kFlushes.
  // A `cond` or a `while` has `blocks`, its closed regions, if its shapes are fixed. Otherwise it
  // has `dynamic`, which describes the call.
  std::vector<Region*> blocks = {};
  std::shared_ptr<const DynamicCall> dynamic = nullptr;
  // The graph of a repeated layer, which the nodes of all equal layers share. The node's inputs and
  // outputs are that graph's params and results.
  std::shared_ptr<Graph> layer = nullptr;
  // The layer's last params. They are no values of this graph, since each would cost every pass
  // time.
  std::shared_ptr<const std::vector<Tensor>> layer_weights = nullptr;

  // The first output. Most nodes have only one.
  GraphValue* output() const { return outputs.front(); }
  bool is_primitive() const {
    return body == nullptr && blocks.empty() && dynamic == nullptr && layer == nullptr;
  }
};

// A list of nodes with params and results. There are two kinds.
//
// The body of a StaticRNN's loop is open: its nodes may read the values of any region around it.
// The loop's inputs match the body's params, and its outputs the results. In both, states come
// first. The other inputs are sequences, of which a step sees one row; the other results are
// stacked over the steps.
//
// The root, a branch of a `cond` and the body of a `while` are closed: they read only their params
// and constants, and have no parent. So a pass treats each as it does the root, and moves no work
// into or out of a block that may not run. The first input of a `cond` selects the branch, and that
// of a `while` is its condition. The other inputs match the params of the node's blocks, one block
// after another.
struct Region {
  Region* parent = nullptr;
  Node* loop = nullptr;
  // Until KeepForBackward, a gradient loop also reads the values of its forward loop's body.
  Region* forward = nullptr;
  // The same body as `forward`, but KeepForBackward does not clear it.
  Region* gradient_of = nullptr;
  int64_t steps = 0;
  Segments segments = {};
  int states = 0;
  bool reverse = false;
  GraphValues params;
  GraphValues results;
  std::vector<Node*> nodes;
  // For a `while`: how many params change between iterations. The rest are captured values.
  int arguments = 0;
  // If lowering a block failed for its shapes, the block is empty, and a run that enters it throws
  // this error.
  std::exception_ptr error = nullptr;

  // Lookup tables of a loop's body: from a row param to its sequence, from a sequence to its row
  // param, and from a step's result to its stack. RemoveDeadCode rebuilds them by calling Index.
  std::unordered_map<const GraphValue*, GraphValue*> sequence_of;
  std::unordered_map<const GraphValue*, GraphValue*> row_of;
  std::unordered_map<const GraphValue*, GraphValue*> stack_of;

  void Index();
  bool IsWithin(const Region* other) const;
  // Whether the value is a row of one of this loop's sequences.
  bool IsRow(const GraphValue* value) const { return sequence_of.contains(value); }
};

// For each op that is recomputed, a copy of it that is the source of the recomputing nodes.
using Repeats = std::unordered_map<const Op*, Op>;

// The root's params are the values of `inputs` when a run starts, and then any values that earlier
// stages have computed. Its results are the fetches, and
// then the values that `written` end with.
class Graph {
 public:
  Graph() { regions_.emplace_back(); }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Region& root() { return regions_.front(); }
  const Region& root() const { return regions_.front(); }
  // The root, and then the blocks of every `cond` and `while`, outer ones first.
  std::vector<Region*> ClosedRegions() const;
  int value_count() const { return static_cast<int>(values_.size()); }

  GraphValue* NewValue(ValueInfo info, Region* region, Node* producer = nullptr);
  Node* NewNode(Node node) { return &nodes_.emplace_back(std::move(node)); }
  Region* NewRegion(Region region) { return &regions_.emplace_back(std::move(region)); }

  // Gives a loop one more sequence, and returns its row.
  GraphValue* AddSequence(Region& body, GraphValue* sequence);
  // Returns a value of the body stacked over all steps, and adds an output to the loop if needed.
  GraphValue* Stack(Region& body, GraphValue* value);
  // Gives a loop one more state, whose result the caller sets. Returns its index.
  int AddState(Region& body, GraphValue* first);

  // Returns the source op for a node that recomputes a node of `source`.
  const Op* Repeat(const Op* source);

  std::vector<const Var*> inputs;
  std::vector<const Var*> written;
  std::shared_ptr<Repeats> repeats = std::make_shared<Repeats>();
  bool updates_early = false;  // See UpdateEarly.
  bool simplified = false;     // Whether lowering has done the work of Simplify.
  Target target;

 private:
  BumpAllocator allocator_;
  std::pmr::deque<GraphValue> values_{&allocator_};
  std::pmr::deque<Node> nodes_{&allocator_};
  std::pmr::deque<Region> regions_{&allocator_};
};

// Calls `visit(value)` for each value that a node reads, from inside its body too.
template <class Visit>
void ForEachRead(const Node& node, const Visit& visit) {
  for (GraphValue* input : node.inputs) visit(Resolve(input));
  if (node.body == nullptr) return;
  for (const Node* inner : node.body->nodes) ForEachRead(*inner, visit);
  for (GraphValue* result : node.body->results) visit(Resolve(result));
}

// Makes the node, and its body, read `change(value)` in place of each value.
template <class Change>
void ChangeReads(Node& node, const Change& change) {
  for (GraphValue*& input : node.inputs) input = change(Resolve(input));
  if (node.body == nullptr) return;
  for (Node* inner : node.body->nodes) ChangeReads(*inner, change);
  for (GraphValue*& result : node.body->results) result = change(Resolve(result));
}

// Whether `holds(node)` for the node, or for one inside its regions.
template <class Test>
bool AnyNode(const Node& node, const Test& holds) {
  const auto inside = [&](const Region* region) {
    return region != nullptr && std::ranges::any_of(region->nodes, [&](const Node* inner) {
             return AnyNode(*inner, holds);
           });
  };
  return holds(node) || inside(node.body) || std::ranges::any_of(node.blocks, inside);
}

// Follows views back to the value whose elements they show. Returns any other value unchanged.
inline GraphValue* BaseOf(GraphValue* value) {
  while (value->producer != nullptr && value->producer->def->view)
    value = value->producer->inputs[0];
  return value;
}

// If the value is a stacked output of a loop, returns the body's result that it stacks. Otherwise
// returns null.
GraphValue* StepResult(const GraphValue* value);

std::ostream& operator<<(std::ostream& out, const Graph& graph);

}  // namespace oarlock
