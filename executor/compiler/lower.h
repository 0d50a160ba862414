// From a pruned program, and the shapes of its feeds, to a graph.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "executor/compiler/graph.h"

namespace oarlock {

struct LowerRequest {
  const Program* program;
  std::vector<std::string> fetches;
  std::vector<Shape> feed_shapes;  // Of the program's data, in the order of Program::vars().
  std::vector<Tensor> sizes = {};  // What the stretches before this one returned.
  bool check_finite = false;       // Follow each op with a check of what it computed.
};

struct Lowered {
  std::unique_ptr<Graph> graph;
  // An op's output size depends on data, which ends a stretch. The graph then computes those sizes
  // as its one result and writes nothing; lowering again with them gets further.
  bool computes_sizes = false;
};

Lowered Lower(const LowerRequest& request);

}  // namespace oarlock
