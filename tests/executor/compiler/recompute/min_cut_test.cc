#include "executor/compiler/recompute/min_cut.h"

#include <bit>

#include "tests/testing.h"

namespace oarlock {
namespace {

struct CutEdge {
  int from;
  int to;
  int64_t capacity;
};

// Bit i of `sink_side` is set if vertex i is there.
int64_t CostOf(const std::vector<CutEdge>& edges, unsigned sink_side) {
  int64_t cost = 0;
  for (const auto& [from, to, capacity] : edges)
    cost += (sink_side >> from & 1) == 0 && (sink_side >> to & 1) == 1 ? capacity : 0;
  return cost;
}

TEST(MinCut, IsTheCheapestOfAllCutsAndThenTheNearestToTheSink) {
  ForSeeds(300, [](Random& random) {
    const int vertices = random.Int(2, 10);
    FlowNetwork network(vertices);
    std::vector<CutEdge> edges(random.Int(0, 30));
    for (CutEdge& edge : edges) {
      edge = {random.Int(0, vertices - 1), random.Int(0, vertices - 1), random.Int(0, 5)};
      network.AddEdge(edge.from, edge.to, edge.capacity);
    }
    const auto rank = [&](unsigned side) {
      return std::pair(CostOf(edges, side), std::popcount(side));
    };
    unsigned best = 1U << FlowNetwork::kSink;
    for (unsigned side = best; side < 1U << vertices; side += 4) {
      if (rank(side) < rank(best)) best = side;
    }
    const std::vector<bool> found = network.SinkSide();
    for (int vertex = 0; vertex < vertices; ++vertex)
      EXPECT_EQ(found[vertex], (best >> vertex & 1) == 1) << vertex;
  });
}

}  // namespace
}  // namespace oarlock
