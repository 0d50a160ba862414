// Limits that several readers and checks share. docs/limits.md lists them all.
#pragma once

#include "framework/error.h"
#include "framework/shape.h"

namespace oarlock {

inline constexpr int kMaxRank = 16;

// `what` names the tensor.
template <class... Parts>
void RequireWithinLimits(const Shape& shape, const Parts&... what) {
  Require(shape.size() <= kMaxRank, what..., " has rank ", shape.size(),
          ", which is above the limit of ", kMaxRank);
  shape.Count();  // Rejects too many elements.
}

}  // namespace oarlock
