// Copies nodes, with their bodies, into another region or another graph.
#pragma once

#include <memory>
#include <unordered_map>

#include "executor/compiler/graph.h"

namespace oarlock {

class Copier {
 public:
  // With `repeats`, the copies count as work that is done again; see Graph::Repeat.
  explicit Copier(Graph& graph, bool repeats = false) : graph_(graph), repeats_(repeats) {}

  // What copies read in place of the item: by default, the item itself.
  Item* Of(Item* item);
  void Map(const Item* item, Item* other) { items_[item] = other; }
  void Map(const Region* region, Region* other) { regions_[region] = other; }

  // Appends the copy to `into`, and maps the node's outputs to those of the copy.
  Node* Copy(const Node& node, Region& into);
  // Gives `to` a param for each of those of `from`.
  void CopyParams(const Region& from, Region& to);

  // From here on, the copies count as ordinary work.
  void StopRepeating() { repeats_ = false; }

 private:
  Item* CopyItem(const Item* item, Region& region, Node* producer);
  Region* Of(const Region* region) const;

  Graph& graph_;
  bool repeats_;
  std::unordered_map<const Item*, Item*> items_;
  std::unordered_map<const Region*, Region*> regions_;
};

// The copy uses the original's own_defs, so the original must outlive it.
std::unique_ptr<Graph> CopyGraph(const Graph& graph);

}  // namespace oarlock
