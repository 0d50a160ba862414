#include "operators/size.h"

#include <algorithm>

#include "framework/program/inference.h"
#include "operators/ops.h"

namespace oarlock {

Size::Size(Value value) {
  RequireType(IsInteger(value.dtype()), "a size must be an integer, not ", value.dtype());
  Require(Compatible(value.shape().Count(), 1), "a size must be one number, not ", value.shape());
  if (value.info().IsConstant()) {
    number_ = value.info().known.At<int64_t>(0);
  } else {
    value_ = Cast(value.rank() == 0 ? value : Reshape(value, {}), DType::kInt64);
  }
}

Value Size::In(Builder& builder) const {
  return value_ ? value_ : builder.Constant(Tensor::Scalar(DType::kInt64, number_));
}

Size Size::Apply(const char* op, const Size& other) const {
  Builder& builder = (value_ ? value_ : other.value_).builder();
  return Size(Call(op, {In(builder), other.In(builder)}));
}

Size Size::Plus(const Size& other) const {
  return is_known() && other.is_known() ? number_ + other.number_ : Apply("add", other);
}

Size Size::Minus(const Size& other) const {
  return is_known() && other.is_known() ? number_ - other.number_ : Apply("subtract", other);
}

Size Size::Times(const Size& other) const {
  if (is_known() && number_ == 1) return other;
  return is_known() && other.is_known() ? number_ * other.number_ : Apply("multiply", other);
}

Size Size::Over(int64_t divisor) const {
  return is_known() ? number_ / divisor : Apply("floor_divide", divisor);
}

Size SizeOf(Value x, int axis) {
  if (x.shape()[axis] != kUnknownSize) return x.shape()[axis];
  return Size(Slice(Call("shape", {x}), 0, axis, axis + 1));
}

Sizes SizesOf(Value x, int begin, int end) {
  Sizes sizes;
  for (int axis = begin; axis < end; ++axis) sizes.push_back(SizeOf(x, axis));
  return sizes;
}

Size Product(const Sizes& sizes) {
  Size product = 1;
  for (const Size& size : sizes) product = product.Times(size);
  return product;
}

Value Vector(Builder& builder, const Sizes& sizes) {
  if (std::all_of(sizes.begin(), sizes.end(), [](const Size& size) { return size.is_known(); })) {
    Ints numbers;
    for (const Size& size : sizes) numbers.push_back(size.number());
    return builder.Constant(Tensor::Of({std::ssize(sizes)}, numbers));
  }
  Values scalars;
  for (const Size& size : sizes) scalars.push_back(size.In(builder));
  return Stack(scalars, 0);
}

Value ShapeOf(Value x) {
  return x.shape().IsKnown() ? Vector(x.builder(), SizesOf(x.shape())) : Call("shape", {x});
}

Shape ShapeFrom(Value sizes) {
  Shape shape = KnownElements(sizes);
  for (int64_t& size : shape) {
    Require(size >= 0 || size == kUnknownElement, "a size cannot be ", size);
    size = std::max(size, kUnknownSize);
  }
  return shape;
}

}  // namespace oarlock
