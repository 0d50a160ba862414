#include "executor/planning/dependencies.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>

#include "framework/program/bump_allocator.h"
#include "framework/program/small_vector.h"

namespace oarlock {
namespace {

// The last writer and the readers since, for each byte range of one slot. A write merges the ranges
// that it covers into one again, so the work stays nearly linear.
class History {
 public:
  explicit History(BumpAllocator& allocator) : segments_({{0, {}}}, &allocator) {}

  void Read(const Touch& touch, int reader, std::vector<int>& after) {
    const auto last = CutAt(touch.end);
    for (auto at = CutAt(touch.begin); at != last; ++at) {
      after.push_back(at->second.writer);
      at->second.readers.push_back(reader);
    }
  }

  void Write(const Touch& touch, int writer, std::vector<int>& after) {
    const auto last = CutAt(touch.end);
    const auto first = CutAt(touch.begin);
    for (auto at = first; at != last; ++at) {
      const ByteRange& segment = at->second;
      if (segment.readers.empty()) after.push_back(segment.writer);
      after.insert(after.end(), segment.readers.begin(), segment.readers.end());
    }
    segments_.erase(std::next(first), last);
    first->second = {writer, {}};
  }

 private:
  struct ByteRange {
    int writer = -1;
    SmallVector<int, 4> readers;
  };

  std::pmr::map<int64_t, ByteRange>::iterator CutAt(int64_t position) {
    const auto before = std::prev(segments_.upper_bound(position));
    return before->first == position
               ? before
               : segments_.emplace_hint(std::next(before), position, before->second);
  }

  std::pmr::map<int64_t, ByteRange> segments_;  // By their first byte.
};

}  // namespace

Edges FindDependencies(const std::vector<std::vector<Touch>>& instructions) {
  BumpAllocator allocator;
  std::pmr::unordered_map<int, History> written_slots(&allocator);
  for (const auto& touches : instructions) {
    for (const Touch& touch : touches) {
      if (touch.writes) written_slots.try_emplace(touch.slot, allocator);
    }
  }
  Edges edges(instructions.size());
  for (int index = 0; index < std::ssize(instructions); ++index) {
    std::vector<int>& after = edges[index];
    for (const bool writes : {false, true}) {
      for (const Touch& touch : instructions[index]) {
        if (touch.writes != writes || touch.begin == touch.end) continue;
        const auto slot = written_slots.find(touch.slot);
        if (slot == written_slots.end()) continue;
        writes ? slot->second.Write(touch, index, after) : slot->second.Read(touch, index, after);
      }
    }
    std::erase_if(after, [&](int other) { return other < 0 || other == index; });
    std::sort(after.begin(), after.end());
    after.erase(std::unique(after.begin(), after.end()), after.end());
  }
  return edges;
}

}  // namespace oarlock
