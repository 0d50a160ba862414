// Lowerings and gradients run before sizes are known, so they treat a size as either a number or an
// int64 value. In a plan every size is a number, so these functions write no ops there.
#pragma once

#include <cstdint>
#include <vector>

#include "framework/program/value.h"

namespace oarlock {

class Size {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Size(int64_t number) : number_(number) {}
  Size(int number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)
  // From an integer value of one element.
  explicit Size(Value value);

  bool is_known() const { return !value_; }
  int64_t number() const { return number_; }
  // As an int64 scalar.
  Value In(Builder& builder) const;

  Size Plus(const Size& other) const;
  Size Minus(const Size& other) const;
  Size Times(const Size& other) const;
  Size Over(int64_t divisor) const;

 private:
  Size Apply(const char* op, const Size& other) const;

  int64_t number_ = 0;
  Value value_;
};

using Sizes = SmallVector<Size, 5>;

Size SizeOf(Value x, int axis);
// The sizes of the axes [begin, end).
Sizes SizesOf(Value x, int begin, int end);
inline Sizes SizesOf(Value x) { return SizesOf(x, 0, x.rank()); }
inline Sizes SizesOf(const Shape& known) { return {known.begin(), known.end()}; }
Size Product(const Sizes& sizes);

// These return sizes as an int64 vector.
Value Vector(Builder& builder, const Sizes& sizes);
Value ShapeOf(Value x);

// The shape that a vector of sizes stands for, as far as it is known.
Shape ShapeFrom(Value sizes);

}  // namespace oarlock
