// Keys' cubic kernel, for distances up to 1 and from 1 to 2.
#pragma once

#include "operators/ops.h"

namespace oarlock {

inline constexpr double kUsualSharpness = -0.75;

inline Value NearWeight(Value d, double sharpness = kUsualSharpness) {
  return ((sharpness + 2) * d - (sharpness + 3)) * d * d + 1;
}

inline Value FarWeight(Value d, double sharpness = kUsualSharpness) {
  return (((d - 5) * d + 8) * d - 4) * sharpness;
}

}  // namespace oarlock
