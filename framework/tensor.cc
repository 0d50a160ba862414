#include "framework/tensor.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "framework/place.h"

namespace oarlock {

Tensor::Tensor(TensorType type) : type_(std::move(type)) {
  Require(type_.shape.IsKnown(), "a tensor cannot have the shape ", type_.shape);
  data_ = Allocate(type_.Bytes());
}

Tensor Tensor::Borrow(TensorType type, void* data) {
  return Share(std::move(type), {std::shared_ptr<void>(), static_cast<std::byte*>(data)});
}

Tensor Tensor::Share(TensorType type, std::shared_ptr<std::byte> data) {
  if (type.shape.Count() == 0) return Tensor(std::move(type));
  Tensor tensor;
  tensor.type_ = std::move(type);
  tensor.data_ = std::move(data);
  return tensor;
}

Tensor Tensor::Scalar(DType dtype, double number) {
  if (IsInteger(dtype)) {
    Require(std::abs(number) < 0x1p63, dtype, " cannot hold ", number);
    return Scalar(dtype, static_cast<int64_t>(number));
  }
  return VisitAnyDType(dtype, [&]<class T>(T) { return Of<T>({}, {static_cast<T>(number)}); });
}

Tensor Tensor::Scalar(DType dtype, int64_t number) {
  return VisitAnyDType(dtype, [&]<class T>(T) {
    const auto converted = static_cast<T>(number);
    Require(!IsInteger(dtype) || static_cast<int64_t>(converted) == number, dtype, " cannot hold ",
            number);
    return Of<T>({}, {converted});
  });
}

Tensor Tensor::Clone() const {
  Tensor copy(type_);
  std::memcpy(copy.data(), data(), type_.Bytes());
  return copy;
}

bool Tensor::operator==(const Tensor& other) const {
  if (!*this || !other) return data_ == other.data_;
  return type_ == other.type_ &&
         (data_ == other.data_ || std::memcmp(data(), other.data(), type_.Bytes()) == 0);
}

}  // namespace oarlock
