// The order that instructions must keep, derived from the bytes that they touch and nothing else.
#pragma once

#include <cstdint>
#include <vector>

namespace oarlock {

// The bytes [begin, end) of a slot.
struct Touch {
  int slot;
  int64_t begin;
  int64_t end;
  bool writes;
};

// For each instruction, the earlier ones that it waits for, in rising order.
using Edges = std::vector<std::vector<int>>;

// A reader follows the last writer; a writer follows the readers since, or else the last writer.
Edges FindDependencies(const std::vector<std::vector<Touch>>& instructions);

}  // namespace oarlock
