#include "framework/layout.h"

#include <algorithm>

namespace oarlock {
namespace {

template <class T>
void CopyAxis(int axis, const T* from, const Layout& from_layout, T* to, const Layout& to_layout) {
  if (axis == from_layout.rank()) {
    *to = *from;
    return;
  }
  const int64_t from_stride = from_layout.strides[axis];
  const int64_t to_stride = to_layout.strides[axis];
  const int64_t size = from_layout.shape[axis];
  if (axis + 1 == from_layout.rank()) {
    for (int64_t i = 0; i < size; ++i) to[i * to_stride] = from[i * from_stride];
    return;
  }
  for (int64_t i = 0; i < size; ++i) {
    CopyAxis(axis + 1, from + i * from_stride, from_layout, to + i * to_stride, to_layout);
  }
}

}  // namespace

Layout Layout::Dense(const Shape& shape) {
  Layout layout{shape, Ints(shape.size())};
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    stride *= shape[axis];
  }
  return layout;
}

bool Layout::IsDense() const {
  int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return shape.Count() == 0;
    stride *= shape[axis];
  }
  return true;
}

Layout Layout::BroadcastTo(const Shape& target) const {
  Layout result{target, Ints(target.size(), 0), offset};
  const int added = target.rank() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == target[axis + added]) result.strides[axis + added] = strides[axis];
  }
  return result;
}

std::optional<Layout> Layout::Reshape(const Shape& target) const {
  Layout result = Dense(target);
  result.offset = offset;
  if (IsDense()) return result;
  // Each run of evenly spaced elements must divide into whole axes of the target.
  const Layout runs = Collapse(0, rank());
  int axis = target.rank() - 1;
  for (int run = runs.rank() - 1; run >= 0; --run) {
    int64_t covered = 1;
    for (; covered < runs.shape[run]; --axis) {
      result.strides[axis] = runs.strides[run] * covered;
      covered *= target[axis];
    }
    if (covered != runs.shape[run]) return std::nullopt;
  }
  return result;
}

Layout Layout::Slice(int axis, int64_t start, int64_t count, int64_t step) const {
  Layout result = *this;
  result.shape[axis] = count;
  if (count > 0) result.offset += start * strides[axis];
  if (count > 1) result.strides[axis] *= step;
  return result;
}

Layout Layout::Collapse(int begin, int end) const {
  Layout result{{}, {}, offset};
  for (int axis = begin; axis < end; ++axis) {
    if (shape[axis] == 1) continue;
    if (result.rank() > 0 && result.strides.back() == strides[axis] * shape[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

int64_t Layout::Locate(int64_t index) const {
  int64_t position = 0;
  for (int axis = rank() - 1; axis > 0; --axis) {
    position += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return rank() == 0 ? 0 : position + index * strides[0];
}

bool Layout::StaysInParts(int64_t parts, int64_t buffer_size) const {
  if (parts == 1) return true;
  if (buffer_size % parts != 0) return false;
  const int64_t pitch = buffer_size / parts;
  Layout runs = Collapse(0, rank());
  if (runs.rank() == 0 || runs.shape[0] % parts != 0) return false;
  runs.shape[0] /= parts;
  if (runs.shape[0] * runs.strides[0] != pitch) return false;
  int64_t lowest = offset;
  int64_t highest = offset;
  for (int axis = 0; axis < runs.rank(); ++axis) {
    const int64_t reach = (runs.shape[axis] - 1) * runs.strides[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  return lowest >= 0 && highest < pitch;
}

void CopyStrided(DType dtype, const std::byte* from, const Layout& from_layout, std::byte* to,
                 const Layout& to_layout) {
  if (from_layout.shape.Count() == 0) return;
  VisitAnyDType(dtype, [&]<class T>(T) {
    CopyAxis(0, reinterpret_cast<const T*>(from) + from_layout.offset, from_layout,
             reinterpret_cast<T*>(to) + to_layout.offset, to_layout);
  });
}

}  // namespace oarlock
