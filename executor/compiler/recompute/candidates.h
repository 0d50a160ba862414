// The plans that "echo" and "auto" choose among. The list depends on the graph alone: not on the
// size of a budget, the threads or the scheduler.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "executor/compiler/ir/runtime_graph.h"
#include "executor/compiler/recompute/choose.h"
#include "executor/strategy.h"

namespace oarlock {

class Candidates {
 public:
  // `graph` is the output of lowering, and must outlive this object. Plans that run much slower
  // than the plain one are listed only if `budget` is set.
  Candidates(Graph& graph, const BuildStrategy& strategy, bool budget);

  // The plain plan, which recomputes only what is forced, is number 0. The others are found when
  // one of them or their count is first asked for.
  int count();
  std::unique_ptr<RuntimeGraph> Compile(int number);

 private:
  using SharedGraph = std::shared_ptr<const Graph>;
  struct Candidate {
    SharedGraph graph;
    // The decisions still to be applied to the graph's root, if any.
    std::optional<Decisions> decisions = {};
  };

  void AddCut(const Pricing& pricing);
  void AddBudgeted();
  void AddTradeOffs(std::unique_ptr<Graph> graph, int most);

  const Graph& prepared_;
  BuildStrategy strategy_;
  bool budget_;
  SharedGraph optimized_;
  std::vector<Candidate> list_;
  bool complete_ = false;
};

}  // namespace oarlock
