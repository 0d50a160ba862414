// A quick estimate of what a set of decisions costs, to steer a search. The final choice uses the
// planner's real peak.
#pragma once

#include "executor/compiler/recompute/tape.h"

namespace oarlock {

struct Estimate {
  int64_t peak_bytes = 0;
  double nanoseconds = 0;  // Of the recomputation alone.
};

Estimate EstimateRoot(const Tape& root, const Decisions& decisions, bool fused);

}  // namespace oarlock
