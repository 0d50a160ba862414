// What a fused graph keeps for backward and what it computes again, for `explain`.
#pragma once

#include <vector>

#include "framework/program.h"

namespace oarlock {

struct CallGraph;

struct Activation {
  const Op* op;
  // The total kept for this op, or the size of the largest value that it recomputes.
  int64_t bytes;
  bool as_bits = false;
};

// Both lists are in the order of the ops. For an op in a loop, the bytes count all steps, and kept
// states are attributed to the loop itself.
struct Activations {
  std::vector<Activation> kept;
  std::vector<Activation> recomputed;
};

Activations ListActivations(const CallGraph& calls);

}  // namespace oarlock
