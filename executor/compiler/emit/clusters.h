// An acyclic graph whose vertices can be merged, as long as it stays acyclic. It keeps a
// topological order, as Pearce and Kelly do, so that a check looks only between the two vertices.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "framework/program/small_vector.h"

namespace oarlock {

class Clusters {
 public:
  using Numbers = SmallVector<int, 6>;
  struct Edge {
    int from;
    int to;
  };

  // Every edge goes from a lower vertex to a higher.
  Clusters(int vertices, std::vector<Edge> edges);

  // Returns the representative vertex of this vertex's cluster.
  int Find(int vertex);
  // The numbers of the edges between two clusters, in either direction.
  Numbers Between(int a, int b);
  // Merges two clusters and returns the new one, or -1 if a path leads from one to the other
  // through a third. It also gives up on a long search, so that the total time stays linear.
  int Merge(int a, int b);

  // The clusters in topological order. Among those that are ready, the one with the lowest priority
  // value comes first.
  std::vector<int> Sorted(std::span<const int64_t> priorities);

 private:
  enum Direction : uint8_t { kDown, kUp };

  int Neighbour(int edge, Direction direction) {
    return Find(direction == kDown ? edges_[edge].to : edges_[edge].from);
  }
  bool Search(int start, int goal, Direction direction, Numbers& found);

  std::vector<Edge> edges_;
  std::vector<int> parent_;
  std::vector<int> position_;
  std::vector<int> visited_;  // The last search that reached each cluster.
  int searches_ = 0;
  std::array<std::vector<Numbers>, 2> links_;  // The edges of each cluster, by Direction.
};

}  // namespace oarlock
