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
  // Nothing if the elements would have to move.
  std::optional<Layout> Reshape(const Shape& target) const;
  Layout Slice(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  // Axes [begin, end) in the same element order, with as few axes as can describe it.
  Layout Collapse(int begin, int end) const;
  // Where the element with this row-major index lies, not counting `offset`.
  int64_t Locate(int64_t index) const;
  // Whether, with both the elements and a buffer of `buffer_size` cut into `parts` equal runs, each
  // run of elements lies in the same run of the buffer. Work on such runs can go on independently.
  bool StaysInParts(int64_t parts, int64_t buffer_size) const;

  bool operator==(const Layout&) const = default;
};

// The plain copy between two layouts of one shape. The pointers are to the buffers' starts.
void CopyStrided(DType dtype, const std::byte* from, const Layout& from_layout, std::byte* to,
                 const Layout& to_layout);

}  // namespace oarlock
