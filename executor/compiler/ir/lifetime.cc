#include "executor/compiler/ir/lifetime.h"

#include <algorithm>
#include <numeric>

namespace oarlock {

std::vector<int64_t> LiveBytes(std::span<const Lifetime> buffers) {
  std::vector<int64_t> live(1);
  for (const Lifetime& buffer : buffers) {
    live.resize(std::max<size_t>(live.size(), buffer.last + 2));
    live[buffer.first] += buffer.bytes;
    live[buffer.last + 1] -= buffer.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.pop_back();
  return live;
}

int64_t MostLiveBytes(std::span<const Lifetime> buffers) {
  return buffers.empty() ? 0 : std::ranges::max(LiveBytes(buffers));
}

}  // namespace oarlock
