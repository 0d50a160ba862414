#include "framework/shape.h"

#include <algorithm>

#include "framework/error.h"

namespace oarlock {
namespace {

// This is far beyond any real memory, yet low enough that sums of byte counts cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 44;

}  // namespace

bool Shape::IsKnown() const {
  return std::all_of(begin(), end(), [](int64_t size) { return size >= 0; });
}

int64_t Shape::Count(int begin, int end) const {
  int64_t count = 1;
  bool empty = false;
  bool unknown = false;
  for (int axis = begin; axis < end; ++axis) {
    const int64_t size = (*this)[axis];
    empty |= size == 0;
    unknown |= size < 0;
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > kMaxElements)) {
      Fail(ErrorKind::kValue, "the shape ", *this, " has too many elements; the limit is 2^44");
    }
  }
  if (empty) return 0;
  return unknown ? kUnknownSize : count;
}

Shape Shape::Prepend(int64_t size) const {
  Shape result{size};
  result.insert(result.end(), begin(), end());
  return result;
}

bool Compatible(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](int64_t x, int64_t y) { return Compatible(x, y); });
}

Shape Broadcast(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return Broadcast(b, a);
  Shape result = a;
  for (int axis = 0; axis < b.rank(); ++axis) {
    int64_t& size = result[axis + a.rank() - b.rank()];
    if (b[axis] == 1) continue;
    Require(size == 1 || Compatible(size, b[axis]), "the shapes do not broadcast");
    if (size == 1 || size == kUnknownSize) size = b[axis];
  }
  return result;
}

int NormalizeAxis(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  return out << '[' << Join(shape) << ']';
}

std::ostream& operator<<(std::ostream& out, const TensorType& type) {
  return out << type.dtype << type.shape;
}

}  // namespace oarlock
