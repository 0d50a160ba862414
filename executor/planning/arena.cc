#include "executor/planning/arena.h"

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

// Each buffer in turn takes the lowest offset that is free for all of its lifetime.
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

// Best fit: in order of first use, each buffer takes the smallest place that a dead buffer has left
// and that is large enough.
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

}  // namespace oarlock
