// Cuts a graph into stages while it is being lowered. A size that depends on data ends a stage,
// which computes that size and whatever has effects before it. Of what the stage has had to
// compute, it hands on the values that later ops may read, so nothing runs twice:
//
//   h = product(x, w)               stage 1:  h = product(x, w); m = h > 0; n = sum(m)
//   m = h > 0                                 yield n, h, m
//   y = select(h, m, n = sum(m))    stage 2:  y = select(h, m, 37)
//
// All else waits for the stage that needs it. The whole graph stays as it is, so the rules see the
// same producers wherever the stages end, and stages change no bit.
//
// The one exception to "nothing runs twice" is what backward needs from inside a composite or a
// StaticRNN that a size has depended on. That is not known when the stage is cut, so a later stage
// recomputes it.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "executor/compiler/ir/graph.h"

namespace oarlock {

// The values that stages hand on are numbered through a run, in the order that they are made.
struct Stage {
  std::unique_ptr<Graph> graph;
  // If set, a later stage follows, and the graph writes no persistable. Its results are the sizes,
  // and then the values that it hands on.
  bool computes_sizes = false;
  std::vector<int> takes = {};     // The values that are the graph's last params.
  std::vector<int> releases = {};  // Those that no later stage takes.
  // The first op whose memory depends on data, if there is one.
  const Op* unbounded = nullptr;
};

class StageCutter {
 public:
  // Each stage has the first `feeds` of the graph's inputs, whether it reads them or not.
  StageCutter(Graph& whole, size_t feeds) : whole_(whole), feeds_(feeds) {}

  bool has_cut() const { return has_cut_; }

  // `live` are the values that ops which are not in the graph yet may read. Without `build`, as for
  // a stage that has run from a cached plan, the result has no graph.
  Stage Cut(GraphValue* sizes, std::span<GraphValue* const> live, bool build);
  // The stage that computes the results of the finished graph.
  Stage CutLast();

 private:
  struct Selection {
    std::vector<Node*> nodes;
    GraphValues params;
    std::vector<std::pair<GraphValue*, int>> taken;  // With their numbers.
    std::unordered_set<const Node*> first_effects;  // The nodes whose effects happen in this stage.
  };
  struct Placed {
    size_t position;
    int stage = 0;  // The last that has selected the node.
  };
  class Walk;
  struct Handed {
    int number;
    bool is_effect;  // It cannot be computed again, so it is never released.
  };

  Selection Select(std::span<GraphValue* const> results);
  std::vector<int> HandOn(const Selection& selection, std::span<GraphValue* const> live,
                          GraphValues& results);
  Stage Build(const Selection& selection, std::span<GraphValue* const> results) const;

  Graph& whole_;
  size_t feeds_;
  bool has_cut_ = false;
  int stage_ = 0;
  size_t nodes_seen_ = 0;  // Of the root.
  BumpAllocator allocator_;
  std::pmr::unordered_map<const Node*, Placed> nodes_{&allocator_};
  std::vector<int> visits_;  // For each value, the last walk that has reached it.
  int walks_ = 0;
  std::unordered_map<GraphValue*, Handed> handed_;
  int next_number_ = 0;
};

}  // namespace oarlock
