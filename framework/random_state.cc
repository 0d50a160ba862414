#include "framework/random_state.h"

#include <atomic>

namespace oarlock {
namespace {

std::atomic<int64_t> process_seed = 0;

// Test runs count from here, which training never reaches.
constexpr int64_t kFirstTestStep = int64_t{1} << 62;

}  // namespace

void Seed(int64_t seed, Scope& scope) {
  process_seed = seed;
  scope.Set(kRandomState, {});
  scope.Set(kTestRandomState, {});
}

Tensor NewRandomState(std::string_view name) {
  return Tensor::Of<int64_t>({2}, {process_seed, name == kRandomState ? 0 : kFirstTestStep});
}

}  // namespace oarlock
