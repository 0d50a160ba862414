// Shapes, and tensor types. In a program any size may be unknown; in a plan none is.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <utility>
#include <vector>

#include "framework/dtype.h"
#include "framework/program/small_vector.h"

namespace oarlock {

using Ints = SmallVector<int64_t, 5>;

inline constexpr int64_t kUnknownSize = -1;

class Shape : public Ints {
 public:
  using Ints::Ints;
  Shape(Ints sizes) : Ints(std::move(sizes)) {}  // NOLINT(google-explicit-constructor)

  int rank() const { return static_cast<int>(size()); }
  bool IsKnown() const;
  // The product of the sizes of axes [begin, end), or kUnknownSize. Fails if no memory could hold
  // it.
  int64_t Count(int begin, int end) const;
  int64_t Count() const { return Count(0, rank()); }
  // The sizes of axes [begin, end).
  Shape Sub(int begin, int end) const { return {data() + begin, data() + end}; }
  Shape Prepend(int64_t size) const;
};

// Whether the two could be equal once every size is known.
inline bool Compatible(int64_t a, int64_t b) {
  return a == b || a == kUnknownSize || b == kUnknownSize;
}
bool Compatible(const Shape& a, const Shape& b);

// NumPy's broadcasting.
Shape Broadcast(const Shape& a, const Shape& b);

// Checks an axis, which may count from the end, and returns it counted from the start.
int NormalizeAxis(int64_t axis, int rank);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int rank() const { return shape.rank(); }
  int64_t Bytes() const { return shape.Count() * ItemSize(dtype); }
  bool operator==(const TensorType&) const = default;
};

inline bool Compatible(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && Compatible(a.shape, b.shape);
}

std::ostream& operator<<(std::ostream& out, const Shape& shape);      // [32, -1]
std::ostream& operator<<(std::ostream& out, const TensorType& type);  // float32[32, -1]

}  // namespace oarlock
