#include "executor/compiler/recompute/min_cut.h"

#include <algorithm>
#include <utility>

namespace oarlock {

void FlowNetwork::AddEdge(int from, int to, int64_t capacity) {
  const int edge = static_cast<int>(edges_.size());
  edges_.push_back({to, std::exchange(first_edge_[from], edge), capacity});
  edges_.push_back({from, std::exchange(first_edge_[to], edge + 1), 0});
}

// Returns whether the source reaches the sink.
bool FlowNetwork::MeasureDistances() {
  distance_.assign(first_edge_.size(), -1);
  distance_[kSink] = 0;
  std::vector<int> queue = {kSink};
  for (size_t next = 0; next < queue.size(); ++next) {
    const int vertex = queue[next];
    for (int edge = first_edge_[vertex]; edge >= 0; edge = edges_[edge].next) {
      const int from = edges_[edge].to;
      if (edges_[edge ^ 1].residual == 0 || distance_[from] >= 0) continue;
      distance_[from] = distance_[vertex] + 1;
      if (from != kSource) queue.push_back(from);
    }
  }
  return distance_[kSource] >= 0;
}

// Augments along shortest paths from every neighbour of the source, however far it is from the
// sink. The network consists mostly of independent parts, and this serves them all in one round.
void FlowNetwork::FillShortestPaths() {
  std::vector<int> untried = first_edge_;
  std::vector<int> path;
  const auto leads_on = [&](int from, const Edge& edge) {
    return edge.residual > 0 && edge.to != kSource && distance_[edge.to] >= 0 &&
           (from == kSource || distance_[edge.to] == distance_[from] - 1);
  };
  while (true) {
    const int vertex = path.empty() ? kSource : edges_[path.back()].to;
    if (vertex == kSink) {
      int64_t flow = kUncuttable;
      for (const int edge : path) flow = std::min(flow, edges_[edge].residual);
      for (const int edge : path) {
        edges_[edge].residual -= flow;
        edges_[edge ^ 1].residual += flow;
      }
      path.clear();
      continue;
    }
    int& edge = untried[vertex];
    while (edge >= 0 && !leads_on(vertex, edges_[edge])) edge = edges_[edge].next;
    if (edge >= 0) {
      path.push_back(edge);
    } else if (vertex == kSource) {
      return;
    } else {
      distance_[vertex] = -1;
      path.pop_back();
    }
  }
}

std::vector<bool> FlowNetwork::SinkSide() {
  while (MeasureDistances()) FillShortestPaths();
  std::vector<bool> side;
  side.reserve(distance_.size());
  for (const int distance : distance_) side.push_back(distance >= 0);
  return side;
}

}  // namespace oarlock
