// The Builder that writes into a graph. It expands composites, so only primitives arrive there.
#pragma once

#include <unordered_map>

#include "executor/compiler/ir/graph.h"

namespace oarlock {

class GraphBuilder : public Builder {
 public:
  explicit GraphBuilder(Graph& graph) : region(&graph.root()), graph_(graph) {}

  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override;

  Graph& graph() const { return graph_; }
  Value Wrap(GraphValue* value) { return {this, Resolve(value)}; }
  Values WrapAll(std::span<GraphValue* const> values);
  static GraphValue* Unwrap(Value value) { return static_cast<GraphValue*>(&value.info()); }

  // The region that new nodes are appended to, and the user's op that they are attributed to.
  Region* region;
  const Op* source = nullptr;
  bool flushes = false;  // See Node.
  // Whether to reuse an equal node that is visible from `region` instead of adding a new one.
  bool reuse = true;

 protected:
  // Called for an op whose size input is not constant. A subclass may make that input constant, or
  // else write the op in another way and return its output.
  virtual Value ResolveSizes(const OpDef& /*def*/, Values& /*inputs*/, const Attrs& /*attrs*/) {
    return {};
  }
  // Takes a primitive with checked attributes.
  virtual Values AddPrimitive(const OpDef& def, Inputs inputs, Attrs attrs,
                              std::vector<ValueInfo> outputs);

  Value AddConstant(const Tensor& tensor) override;
  // The first constant seen that equals this one.
  GraphValue* Intern(GraphValue* constant);
  // Appends an existing node to the region and returns it, or returns an equal node to reuse.
  Node* Place(Node* node);

 private:
  // Hashes and compares constants. Large ones, such as weights, are told apart by their addresses.
  struct SameConstant {
    size_t operator()(const Tensor& tensor) const;
    bool operator()(const Tensor& a, const Tensor& b) const;
  };

  Node* FindEqual(size_t hash, const Node& node) const;
  static size_t Hash(const Node& node);

  Graph& graph_;
  BumpAllocator allocator_;
  // The nodes by hash, oldest first. Thousands may be equal, such as those that make the initial
  // values of a loop's states.
  std::pmr::unordered_map<size_t, SmallVector<Node*, 1>> nodes_{&allocator_};
  std::pmr::unordered_map<Tensor, GraphValue*, SameConstant, SameConstant> constants_{&allocator_};
};

}  // namespace oarlock
