// When buffers are live, in a list of instructions.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace oarlock {

struct Lifetime {
  int64_t bytes = 0;
  int first = 0;  // The first and the last instruction that touch it.
  int last = 0;
  // Only buffers of one zone share bytes. Sharing makes the later buffer's instructions wait for
  // the earlier's, so branches that should run side by side get zones of their own.
  int zone = 0;
  int64_t offset = 0;
};

// The bytes that are live during each instruction, up to the last that touches a buffer.
std::vector<int64_t> LiveBytes(std::span<const Lifetime> buffers);

// The most bytes that are live at once: no arena can be smaller.
int64_t MostLiveBytes(std::span<const Lifetime> buffers);

}  // namespace oarlock
