// A minimum cut, by Dinic's maximum flow.
#pragma once

#include <cstdint>
#include <vector>

namespace oarlock {

class FlowNetwork {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  // A capacity that is never cut. Every path from the source to the sink must have an edge with a
  // smaller one.
  static constexpr int64_t kUncuttable = int64_t{1} << 62;

  // Two of the vertices are the source and the sink.
  explicit FlowNetwork(int vertices) : first_edge_(vertices, -1) {}

  void AddEdge(int from, int to, int64_t capacity);

  // Which vertices are on the sink's side. Of all minimum cuts, this has the fewest there.
  std::vector<bool> SinkSide();

 private:
  // An edge and its reverse differ in the last bit of their number.
  struct Edge {
    int to;
    int next;  // The next edge that leaves the same vertex, or -1.
    int64_t residual;
  };

  bool MeasureDistances();
  void FillShortestPaths();

  std::vector<int> first_edge_;
  std::vector<Edge> edges_;
  std::vector<int> distance_;  // To the sink over edges with residual capacity, or -1.
};

}  // namespace oarlock
