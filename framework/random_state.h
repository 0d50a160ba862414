// Random numbers are a pure function of a state, an op's id and an element's position. The state is
// the persistable int64[2] {seed, step}. An executor creates it from the process's seed where a
// scope lacks it, and adds one to the step in each run that reads it.
#pragma once

#include <cstdint>
#include <string_view>

#include "framework/scope.h"

namespace oarlock {

inline constexpr std::string_view kRandomState = "@random_state";
// Test clones draw from a state of their own, so that they leave training's numbers alone.
inline constexpr std::string_view kTestRandomState = "@random_state.test";

inline bool IsRandomState(std::string_view name) {
  return name == kRandomState || name == kTestRandomState;
}

// Sets the process's seed, which starts at 0, and restarts the numbers of `scope`.
void Seed(int64_t seed, Scope& scope);

Tensor NewRandomState(std::string_view name);

}  // namespace oarlock
