// Assembles a lane program for AVX2 or AVX-512.
#pragma once

#include <cstddef>
#include <vector>

#include "operators/lanes/lane_program.h"

namespace oarlock::cpu::x86 {

// The constants, and from `entry` on a function that may lie at any address. It takes
// (table, rows, columns), and returns how many rows it has left undone; see MachineCode.
struct Assembly {
  std::vector<std::byte> bytes;
  int64_t entry;
  int64_t frame_bytes;
};

Assembly Assemble(LaneProgram program);

}  // namespace oarlock::cpu::x86
