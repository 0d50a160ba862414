#include "framework/layout.h"

#include <numeric>

#include "tests/testing.h"

namespace oarlock {
namespace {

constexpr int kSeeds = 2000;

// Where each element lies, in row-major order.
Ints Positions(const Layout& layout) {
  Ints positions = {layout.offset};
  for (int axis = 0; axis < layout.rank(); ++axis) {
    Ints longer;
    for (const int64_t start : positions) {
      for (int64_t i = 0; i < layout.shape[axis]; ++i)
        longer.push_back(start + i * layout.strides[axis]);
    }
    positions = longer;
  }
  return positions;
}

struct View {
  int64_t buffer_size;
  Layout layout;
};

// A dense layout after some transposes, slices and broadcasts. It is never empty.
View RandomView(Random& random) {
  Shape shape(random.Int(0, 4));
  for (int64_t& size : shape) size = random.Pick<int>({1, 2, 2, 3, 4, 6});
  Layout layout = Layout::Dense(shape);
  for (int edits = shape.empty() ? 0 : random.Int(0, 3); edits > 0; --edits) {
    const int axis = random.Int(0, layout.rank() - 1);
    if (random.OneIn(3)) {
      const int other = random.Int(0, layout.rank() - 1);
      std::swap(layout.shape[axis], layout.shape[other]);
      std::swap(layout.strides[axis], layout.strides[other]);
    } else if (random.OneIn(4)) {
      layout = layout.BroadcastTo(layout.shape.Prepend(random.Int(1, 2)));
    } else {
      const int start = random.Int(0, layout.shape[axis] - 1);
      const int step = random.Pick<int>({1, 1, 2, -1, -2});
      const int64_t most = (step > 0 ? layout.shape[axis] - 1 - start : -start) / step + 1;
      layout = layout.Slice(axis, start, random.Int(1, most), step);
    }
  }
  return {shape.Count(), layout};
}

TEST(Layout, LocateCollapseAndIsDenseFollowThePositions) {
  ForSeeds(kSeeds, [](Random& random) {
    const Layout layout = RandomView(random).layout;
    const Ints positions = Positions(layout);
    for (int64_t i = 0; i < std::ssize(positions); ++i)
      ASSERT_EQ(layout.offset + layout.Locate(i), positions[i]);
    EXPECT_EQ(Positions(layout.Collapse(0, layout.rank())), positions);
    Ints dense(positions.size());
    std::iota(dense.begin(), dense.end(), layout.offset);
    EXPECT_EQ(layout.IsDense(), positions == dense);
  });
}

TEST(Layout, SliceAndBroadcastSelectTheRightElements) {
  const Layout matrix = Layout::Dense({3, 4});
  EXPECT_EQ(Positions(matrix.Slice(1, 3, 2, -2)), (Ints{3, 1, 7, 5, 11, 9}));
  EXPECT_EQ(Positions(matrix.Slice(0, 3, 0)), Ints());
  EXPECT_EQ(Positions(matrix.Slice(1, 2, 1).BroadcastTo({1, 3, 2})), (Ints{2, 2, 6, 6, 10, 10}));
}

TEST(Layout, ReshapeIsAViewWheneverStridesCanDescribeIt) {
  ForSeeds(kSeeds, [](Random& random) {
    const Layout layout = RandomView(random).layout;
    const Ints positions = Positions(layout);
    Shape target;
    for (int64_t left = std::ssize(positions); left > 1;) {
      const int size = random.Int(1, 6);
      if (left % size != 0) continue;
      target.push_back(size);
      left /= size;
    }
    // The only candidate takes each stride from the first step along that axis.
    Layout candidate = Layout::Dense(target);
    candidate.offset = layout.offset;
    for (int64_t& stride : candidate.strides)
      stride = positions[stride % std::ssize(positions)] - layout.offset;

    const std::optional<Layout> reshaped = layout.Reshape(target);
    ASSERT_EQ(reshaped.has_value(), Positions(candidate) == positions);
    EXPECT_EQ(Positions(reshaped.value_or(layout)), positions);
  });
}

TEST(Layout, StaysInPartsNeverPromisesTooMuch) {
  int promises = 0;
  ForSeeds(kSeeds, [&](Random& random) {
    const auto [buffer_size, layout] = RandomView(random);
    const int parts = random.Int(2, 4);
    if (!layout.StaysInParts(parts, buffer_size)) return;
    ++promises;
    const Ints positions = Positions(layout);
    ASSERT_EQ(std::ssize(positions) % parts, 0);
    for (int64_t i = 0; i < std::ssize(positions); ++i)
      ASSERT_EQ(positions[i] / (buffer_size / parts), i / (std::ssize(positions) / parts));
  });
  EXPECT_GT(promises, SeedsTaken(kSeeds) / 20);
}

TEST(Layout, CopyStridedGathersAView) {
  ForSeeds(kSeeds, [](Random& random) {
    const auto [buffer_size, layout] = RandomView(random);
    Ints buffer(buffer_size);
    std::iota(buffer.begin(), buffer.end(), 0);
    Ints copy(layout.shape.Count());
    CopyStrided(DType::kInt64, reinterpret_cast<const std::byte*>(buffer.data()), layout,
                reinterpret_cast<std::byte*>(copy.data()), Layout::Dense(layout.shape));
    EXPECT_EQ(copy, Positions(layout));
  });
}

}  // namespace
}  // namespace oarlock
