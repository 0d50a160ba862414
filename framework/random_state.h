// Random numbers are a pure function of a state, an op's id and an element's position. The state is
// the persistable int64[2] {seed, step}. An executor creates it where a scope lacks it, and adds
// one to the step in each run that reads it.
//
// Each scope has a stream of its own. The one that was last seeded has stream 0, and those that are
// made after it have 1, 2 and so on. An older scope takes the next number when it first draws.
// Streams 0 and 1 change places if 1 draws first, so that a script gets the same numbers from its
// seed in the global scope and in one of its own.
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

// Sets the process's seed, which starts at 0. It restarts the numbers of `scope`, and the sequence
// of streams that new scopes get.
void Seed(int64_t seed, Scope& scope);

// The initial random state of the given stream, under the process's current seed.
Tensor NewRandomState(std::string_view name, int64_t stream = 0);

// The stream of a scope. The caller holds LockTables.
int64_t StreamWhileLocked(const Scope& scope);

// Returns the next unused value of Scope::random_stream, for a new scope.
int64_t NewRandomStream();

}  // namespace oarlock
