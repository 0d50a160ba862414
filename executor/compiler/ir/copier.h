// Copies nodes, with their bodies, into another region or another graph.
#pragma once

#include <memory>
#include <unordered_map>

#include "executor/compiler/ir/graph.h"

namespace oarlock {

class Copier {
 public:
  // With `repeats`, the copies are marked as recomputation; see Graph::Repeat.
  explicit Copier(Graph& graph, bool repeats = false) : graph_(graph), repeats_(repeats) {}

  // What copies read in place of the value: by default, the value itself.
  GraphValue* Of(GraphValue* value);
  void Map(const GraphValue* value, GraphValue* other) { values_[value] = other; }
  void Map(const Region* region, Region* other) { regions_[region] = other; }

  // Appends the copy to `into`, and maps the node's outputs to those of the copy.
  Node* Copy(const Node& node, Region& into);
  // Gives `to` the params, nodes and results of `from`.
  void CopyContents(const Region& from, Region& to);

  // From here on, the copies count as ordinary work.
  void StopRepeating() { repeats_ = false; }

 private:
  GraphValue* CopyValue(const GraphValue* value, Region& region, Node* producer);
  Region* Of(const Region* region) const;

  Graph& graph_;
  bool repeats_;
  BumpAllocator allocator_;
  std::pmr::unordered_map<const GraphValue*, GraphValue*> values_{&allocator_};
  std::pmr::unordered_map<const Region*, Region*> regions_{&allocator_};
};

std::unique_ptr<Graph> CopyGraph(const Graph& graph);

}  // namespace oarlock
