// A step on long vectors is written an op at a time, so each op's results would all be spilled
// before the next op reads them. This orders such instructions by their readers instead:
//
//   a0 = x0 * w; a1 = x1 * w              a0 = x0 * w; b0 = a0 + y0; store b0
//   b0 = a0 + y0; b1 = a1 + y1     =>     a1 = x1 * w; b1 = a1 + y1; store b1
//   store b0; store b1
#pragma once

#include <vector>

#include "operators/lanes/lane_program.h"

namespace oarlock::cpu::x86 {

// Reorders each long run of cheap instructions in a block. Effects keep their order.
std::vector<int> DepthFirst(const LaneProgram& program, const std::vector<int>& block);

}  // namespace oarlock::cpu::x86
