// Where a tensor's elements lie in a buffer. A view is a new layout over the same buffer.
#pragma once

#include <cstddef>
#include <optional>

#include "framework/shape.h"

namespace oarlock {

// Strides and the offset count elements. A stride is 0 along a broadcast, and may be negative.
struct Layout {
  Shape shape;
  Ints strides;
  int64_t offset = 0;

  static Layout Dense(const Shape& shape);

  int rank() const { return shape.rank(); }
  // Row-major without gaps, at any offset.
  bool IsDense() const;
  Layout BroadcastTo(const Shape& target) const;
  // Returns a view with the new shape, or nothing if the elements would have to be copied.
  std::optional<Layout> Reshape(const Shape& target) const;
  Layout Slice(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  // The layout of axes [begin, end) with as few axes as possible: axes of size 1 are dropped, and
  // neighbours are merged where their strides allow. The order of the elements is unchanged.
  Layout Collapse(int begin, int end) const;
  // Where the element with this row-major index lies, not counting `offset`.
  int64_t Locate(int64_t index) const;
  // Cut both the elements, in row-major order, and a buffer of `buffer_size` elements into `parts`
  // equal pieces. Returns whether piece i of the elements always lies within piece i of the buffer,
  // in which case the pieces can be processed independently.
  bool StaysInParts(int64_t parts, int64_t buffer_size) const;

  bool operator==(const Layout&) const = default;
};

// The plain copy between two layouts of one shape. The pointers are to the buffers' starts.
void CopyStrided(DType dtype, const std::byte* from, const Layout& from_layout, std::byte* to,
                 const Layout& to_layout);

}  // namespace oarlock
