// The two primitives that every collective is made of. Only lowerings write them, and only where
// there are several ranks, so they are not in the registry.
#pragma once

#include <string>
#include <string_view>

#include "framework/program/value.h"
#include "operators/distributed/communicator.h"
#include "operators/size.h"

namespace oarlock::distributed {

struct Request {
  Collective collective;
  std::string what;  // A description, to which the data's type is appended.
  int64_t root = 0;
  Value weights = {};  // Not exchanged: the ranks only check that it is equal on all of them.
};

// Hands a copy of the parts, end to end, to the communicator. Returns a ticket at once.
Value StartExchange(Values parts, const Request& request);
// Waits, and gives the result as a vector.
Value FinishExchange(Value ticket, DType dtype, const Size& count);

// A hash that is the same in every process.
uint64_t Digest(std::string_view bytes);

}  // namespace oarlock::distributed
