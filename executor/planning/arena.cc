#include "executor/arena.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "framework/place.h"
#include "framework/shape.h"

namespace oarlock {
namespace {

using Lifetimes = std::span<Lifetime* const>;

// Largest-first packs tightly but takes quadratic time, so it gets only this many of a zone's
// buffers.
constexpr size_t kLargestBuffers = 1024;

int64_t Span(const Lifetime* buffer) { return RoundUp(buffer->bytes, kAlignment); }

// Each buffer in turn takes the lowest place that is free for all of its life.
int64_t PackLargestFirst(Lifetimes buffers, int64_t base) {
  int64_t top = base;
  std::vector<const Lifetime*> placed;  // By offset.
  for (Lifetime* buffer : buffers) {
    buffer->offset = base;
    for (const Lifetime* other : placed) {
      if (other->last < buffer->first || buffer->last < other->first) continue;
      if (other->offset >= buffer->offset + Span(buffer)) break;
      buffer->offset = std::max(buffer->offset, other->offset + Span(other));
    }
    placed.insert(std::upper_bound(
                      placed.begin(), placed.end(), buffer,
                      [](const Lifetime* a, const Lifetime* b) { return a->offset < b->offset; }),
                  buffer);
    top = std::max(top, buffer->offset + Span(buffer));
  }
  return top;
}

// In order of birth, each buffer takes the smallest dead buffer's place that it fits.
int64_t PackInOrder(std::vector<Lifetime*> buffers, int64_t top) {
  std::stable_sort(buffers.begin(), buffers.end(),
                   [](const Lifetime* a, const Lifetime* b) { return a->first < b->first; });
  using Hole = std::pair<int64_t, int64_t>;  // Size and offset.
  std::set<Hole> free;
  std::multimap<int, Hole> taken;  // By when it becomes free.
  for (Lifetime* buffer : buffers) {
    for (; !taken.empty() && taken.begin()->first < buffer->first; taken.erase(taken.begin()))
      free.insert(taken.begin()->second);
    const auto fit = free.lower_bound({Span(buffer), 0});
    const Hole hole = fit != free.end()
                          ? free.extract(fit).value()
                          : Hole{Span(buffer), std::exchange(top, top + Span(buffer))};
    buffer->offset = hole.second;
    taken.emplace(buffer->last, hole);
  }
  return top;
}

}  // namespace

int64_t PackArena(std::span<Lifetime> buffers) {
  std::map<int, std::vector<Lifetime*>> zones;
  for (Lifetime& buffer : buffers) {
    if (buffer.bytes > 0) zones[buffer.zone].push_back(&buffer);
  }
  int64_t top = 0;
  for (auto& [zone, members] : zones) {
    std::stable_sort(members.begin(), members.end(),
                     [](const Lifetime* a, const Lifetime* b) { return a->bytes > b->bytes; });
    const auto rest =
        members.begin() + static_cast<int64_t>(std::min(members.size(), kLargestBuffers));
    top = PackInOrder({rest, members.end()}, PackLargestFirst({members.begin(), rest}, top));
  }
  return top;
}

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
