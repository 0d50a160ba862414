// Ways to trade time for memory at the root, for "auto" under a budget.
//
// A single minimum cut is not enough: if it keeps little, everything is recomputed at once when
// backward starts. So the forward pass is divided into sections at points where few bytes are live,
// and values that cross into a later section are kept (Chen et al., 2016). Each section then has a
// minimum cut for each price of time. With two sections:
//
//   forward:     a = f(x); b = f(a) | c = f(b); d = f(c)
//   before:      keep a, b, c, d
//   after:       keep b; backward recomputes c and d, and a only when it has finished with those
#pragma once

#include <vector>

#include "executor/compiler/recompute/tape.h"

namespace oarlock {

// Returns at most `most` sets of decisions: the one with the smallest peak found, and those with
// the smallest peaks within fractions of its recomputation time. Peaks and times are those of
// EstimateRoot.
std::vector<Decisions> FindTradeOffs(const Tape& root, bool fused, int most);

}  // namespace oarlock
