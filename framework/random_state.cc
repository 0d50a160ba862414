#include "framework/random_state.h"

#include <atomic>
#include <optional>

#include "framework/platform/fork.h"

namespace oarlock {
namespace {

std::atomic<int64_t> process_seed = 0;
// Scope::random_stream counts from the start of the process. A scope's stream number counts from
// `seeded_stream`, which the last call of Seed set.
std::atomic<int64_t> streams_given = 0;
int64_t seeded_stream = 0;
std::optional<int64_t> first_to_draw;  // Which of the streams 0 and 1 drew first.

// Test runs count their steps from this number, which training never reaches.
constexpr int64_t kFirstTestStep = int64_t{1} << 62;
// The distance between the seeds of consecutive streams. It is odd, so that no two streams get the
// same seed, and large, so that they avoid the seeds that people choose. The seed is the key of
// Philox, which gives unrelated numbers for different keys.
constexpr int64_t kStreamStride = 0x2545F4914F6CDD1D;

}  // namespace

void Seed(int64_t seed, Scope& scope) {
  {
    const auto lock = LockTables();
    process_seed = seed;
    first_to_draw.reset();
    seeded_stream = scope.random_stream = NewRandomStream();
  }
  scope.SetAll({{std::string(kRandomState), {}}, {std::string(kTestRandomState), {}}});
}

Tensor NewRandomState(std::string_view name, int64_t stream) {
  return Tensor::Of<int64_t>(
      {2}, {process_seed + stream * kStreamStride, name == kRandomState ? 0 : kFirstTestStep});
}

int64_t StreamWhileLocked(const Scope& scope) {
  if (scope.random_stream < seeded_stream) scope.random_stream = NewRandomStream();
  const int64_t stream = scope.random_stream - seeded_stream;
  if (stream > 1) return stream;
  if (!first_to_draw) first_to_draw = stream;
  return stream == first_to_draw ? 0 : 1;
}

int64_t NewRandomStream() { return streams_given++; }

}  // namespace oarlock
