// The Builder that writes into a graph. It expands composites, so only primitives arrive there.
#pragma once

#include <unordered_map>

#include "executor/compiler/graph.h"

namespace oarlock {

class GraphBuilder : public Builder {
 public:
  explicit GraphBuilder(Graph& graph) : region(&graph.root()), graph_(graph) {}

  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override;

  Graph& graph() const { return graph_; }
  Value ValueOf(Item* item) { return {this, Resolve(item)}; }
  static Item* ItemOf(Value value) { return static_cast<Item*>(&value.info()); }

  // Where new nodes go, and whom they are written for.
  Region* region;
  const Op* source = nullptr;
  // Whether a node that the region can already see is used instead of an equal new one.
  bool reuse = true;

 protected:
  // An input that holds sizes, as a constant.
  virtual Value KnownSizes(Value sizes) { return sizes; }
  // Takes a primitive with checked attributes.
  virtual Value AddPrimitive(const OpDef& def, Inputs inputs, Attrs attrs, ValueInfo output);

  Value AddConstant(const Tensor& value);
  // The first constant seen that equals this one.
  Item* Intern(Item* constant);
  // Appends a node that exists already, unless it can reuse another. Returns what stands for it.
  Item* Place(Node* node);

 private:
  struct TensorHash {
    size_t operator()(const Tensor& tensor) const { return Attrs{{"", tensor}}.Hash(); }
  };

  Node* FindEqual(size_t hash, const Node& node) const;
  static size_t Hash(const Node& node);

  Graph& graph_;
  // By hash, oldest first. Thousands may be equal, as the first values of a loop's states are.
  std::unordered_map<size_t, std::vector<Node*>> nodes_;
  std::unordered_map<Tensor, Item*, TensorHash> constants_;
};

}  // namespace oarlock
