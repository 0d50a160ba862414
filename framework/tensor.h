// A dense, row-major array in host memory. Copies share the elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "framework/error.h"
#include "framework/shape.h"

namespace oarlock {

class Tensor {
 public:
  // No tensor: converts to false.
  Tensor() = default;
  // Uninitialised elements.
  explicit Tensor(TensorType type);

  // Uses memory that the caller keeps alive.
  static Tensor Borrow(TensorType type, void* data);

  // Uses memory that lives as long as any copy of `data` does.
  static Tensor Share(TensorType type, std::shared_ptr<std::byte> data);

  template <class T>
  static Tensor Of(Shape shape, const std::vector<T>& elements) {
    return Filled<T>(std::move(shape), elements);
  }
  template <class T, uint32_t kInline>
  static Tensor Of(Shape shape, const SmallVector<T, kInline>& elements) {
    return Filled<T>(std::move(shape), elements);
  }

  // A 0-d tensor. Fails if an integer type cannot hold the number.
  static Tensor Scalar(DType dtype, double number);
  static Tensor Scalar(DType dtype, int64_t number);

  explicit operator bool() const { return data_ != nullptr; }
  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return type_.shape.Count(); }
  std::byte* data() const { return data_.get(); }
  const std::shared_ptr<std::byte>& storage() const { return data_; }
  std::span<std::byte> bytes() const { return {data(), static_cast<size_t>(type_.Bytes())}; }

  template <class T>
  std::span<T> elements() const {
    RequireType(DTypeOf<T>() == dtype(), "a tensor of ", dtype(), " was read as ", DTypeOf<T>());
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(size())};
  }

  // One element of any type, converted.
  template <class T>
  T At(int64_t index) const {
    return VisitAnyDType(dtype(), [&]<class U>(U) { return static_cast<T>(elements<U>()[index]); });
  }

  Tensor Clone() const;
  // The same type and the same bytes.
  bool operator==(const Tensor& other) const;

 private:
  template <class T, class Range>
  static Tensor Filled(Shape shape, const Range& elements) {
    Tensor tensor({DTypeOf<T>(), std::move(shape)});
    Require(std::ssize(elements) == tensor.size(), elements.size(), " elements do not fill ",
            tensor.type());
    std::copy(elements.begin(), elements.end(), tensor.elements<T>().begin());
    return tensor;
  }

  TensorType type_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace oarlock
