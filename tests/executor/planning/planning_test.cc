// The planner's two algorithms, against brute force.
#include <algorithm>

#include "executor/planning/arena.h"
#include "executor/planning/dependencies.h"
#include "framework/place.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

using Touches = std::vector<Touch>;

bool Conflict(const Touches& first, const Touches& second) {
  for (const Touch& a : first) {
    for (const Touch& b : second) {
      const bool overlap = a.slot == b.slot && std::max(a.begin, b.begin) < std::min(a.end, b.end);
      if (overlap && (a.writes || b.writes)) return true;
    }
  }
  return false;
}

TEST(FindDependencies, OrdersEveryConflictAndNothingElse) {
  ForSeeds(300, [](Random& random) {
    std::vector<Touches> instructions(random.Int(0, 40));
    for (Touches& touches : instructions) {
      for (int count = random.Int(0, 4); count > 0; --count) {
        const int begin = random.Int(0, 30);
        touches.push_back({random.Int(0, 2), begin, begin + random.Int(0, 12), random.OneIn(3)});
      }
    }
    const Edges edges = FindDependencies(instructions);
    ASSERT_EQ(edges.size(), instructions.size());
    std::vector<uint64_t> ancestors(edges.size());  // A bit for each instruction.
    for (int later = 0; later < std::ssize(edges); ++later) {
      int previous = -1;
      for (const int earlier : edges[later]) {
        ASSERT_TRUE(previous < earlier && earlier < later) << earlier << " before " << later;
        EXPECT_TRUE(Conflict(instructions[earlier], instructions[later]));
        ancestors[later] |= ancestors[earlier] | uint64_t{1} << earlier;
        previous = earlier;
      }
      for (int earlier = 0; earlier < later; ++earlier) {
        EXPECT_TRUE(!Conflict(instructions[earlier], instructions[later]) ||
                    (ancestors[later] >> earlier & 1) != 0)
            << later << " does not wait for " << earlier;
      }
    }
  });
}

TEST(FindDependencies, AChainOfUpdatesHasOneEdgeEach) {
  const Edges edges =
      FindDependencies(std::vector<Touches>(4, {{0, 0, 8, false}, {0, 0, 8, true}}));
  EXPECT_EQ(edges, (Edges{{}, {0}, {1}, {2}}));
}

void CheckPacking(Random& random, int count, int zones) {
  std::vector<Lifetime> buffers(count);
  for (Lifetime& buffer : buffers) {
    const int first = random.Int(0, count);
    buffer = {random.OneIn(10) ? 0 : random.Int(1, 1000), first, first + random.Int(0, 12),
              random.Int(1, zones)};
  }
  const int64_t size = PackArena(buffers);
  int64_t most_live = 0;
  for (const Lifetime& a : buffers) {
    ASSERT_EQ(a.offset % kAlignment, 0);
    ASSERT_TRUE(a.offset >= 0 && a.offset + a.bytes <= size);
    int64_t live = 0;
    for (const Lifetime& b : buffers) {
      if (b.first <= a.first && a.first <= b.last) live += b.bytes;
      if (&a == &b || (a.zone == b.zone && (a.last < b.first || b.last < a.first))) continue;
      ASSERT_GE(std::max(a.offset, b.offset), std::min(a.offset + a.bytes, b.offset + b.bytes));
    }
    most_live = std::max(most_live, live);
  }
  EXPECT_EQ(MostLiveBytes(buffers), most_live);
  EXPECT_GE(size, most_live);
}

TEST(PackArena, SharesBytesOnlyWithinAZoneAndBetweenSeparateLives) {
  ForSeeds(200, [](Random& random) { CheckPacking(random, random.Int(0, 60), 3); });
}

TEST(PackArena, StaysSoundWithThousandsOfBuffers) {
  ForSeeds(1, [](Random& random) { CheckPacking(random, 2500, 1); });
}

TEST(PackArena, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain(100);
  for (int i = 0; i < std::ssize(chain); ++i) chain[i] = {kAlignment, i, i + 1};
  EXPECT_EQ(PackArena(chain), 2 * kAlignment);
}

}  // namespace
}  // namespace oarlock
