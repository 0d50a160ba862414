#include "executor/predictor/handle.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "framework/float_conversion.h"

namespace oarlock::inference {

void TensorHandle::CheckInput(const TensorType& given) const {
  Require(port_->is_input, "'", name(), "' is an output, which only a run can set");
  Require(std::ranges::all_of(given.shape, [](int64_t size) { return size >= 0; }), "the input '",
          name(), "' cannot have the shape ", given.shape, ": every size must be given");
  const bool is_of_type = AreInterchangeable(given.dtype, type());
  if (!is_of_type || !(port_->has_any_rank || Compatible(declared().shape, given.shape))) {
    Fail(is_of_type ? ErrorKind::kValue : ErrorKind::kType, "the input '", name(), "' must be ",
         declared(), ", but it was given ", given);
  }
  given.shape.Count();  // Fails if no memory could hold it.
}

void TensorHandle::CheckElements(const Tensor& given) const {
  Require(static_cast<bool>(given), "the input '", name(), "' was given a null pointer");
  CheckInput(given.type());
  Require(reinterpret_cast<uintptr_t>(given.data()) % ItemSize(given.dtype()) == 0, "the input '",
          name(), "' was given memory that is not aligned for ", given.dtype());
}

Shape TensorHandle::shape() const {
  const std::scoped_lock lock(*port_->mutex);
  return port_->value ? port_->value.shape() : port_->shape.value_or(declared().shape);
}

void TensorHandle::Reshape(const Shape& shape) {
  CheckInput({type(), shape});
  const std::scoped_lock lock(*port_->mutex);
  if (port_->shape != shape) port_->value = {};
  port_->shape = shape;
}

void TensorHandle::CopyWhileLocked(const void* data, DType dtype, const Layout& layout) {
  const TensorType wanted{dtype, layout.shape};
  const int64_t bytes = wanted.Bytes();
  Require(data != nullptr || bytes == 0, "the input '", name(), "' was given a null pointer");
  Tensor buffer = port_->buffer;
  if (!buffer || buffer.type().Bytes() < bytes) buffer = Tensor(wanted);
  const auto* const from = static_cast<const std::byte*>(data);
  if (bytes > 0 && layout.IsDense()) {
    std::memmove(buffer.data(), from + layout.offset * ItemSize(dtype), bytes);
  } else if (bytes > 0) {
    CopyStrided(dtype, from, layout, buffer.data(), Layout::Dense(layout.shape));
  }
  port_->shape = layout.shape;
  port_->value = Tensor::Share(wanted, buffer.storage());
  port_->buffer = std::move(buffer);
}

void TensorHandle::CopyFromCpu(const void* data, int64_t length, DType dtype) {
  Require(port_->is_input, "'", name(), "' is an output, which only a run can set");
  RequireType(AreInterchangeable(dtype, type()), "the input '", name(), "' must be ", type(),
              ", but it was given ", dtype);
  const std::scoped_lock lock(*port_->mutex);
  const std::optional<Shape>& shape = port_->shape;
  if (!shape) {
    Fail(ErrorKind::kState, "the input '", name(), "' has no shape yet: reshape it before a copy");
  }
  Require(length == shape->Count(), "the input '", name(), "' has the shape ", *shape,
          ", so it takes ", shape->Count(), " elements, not ", length);
  CopyWhileLocked(data, dtype, Layout::Dense(*shape));
}

void TensorHandle::CopyFromCpu(const Tensor& value) {
  CopyFromCpu(value.data(), value.dtype(), Layout::Dense(value.shape()));
}

void TensorHandle::CopyFromCpu(const void* data, DType dtype, const Layout& layout) {
  CheckInput({dtype, layout.shape});
  const std::scoped_lock lock(*port_->mutex);
  CopyWhileLocked(data, dtype, layout);
}

void TensorHandle::ShareExternalData(Tensor value) {
  CheckElements(value);
  const std::scoped_lock lock(*port_->mutex);
  port_->shape = value.shape();
  port_->value = std::move(value);
}

const Tensor& TensorHandle::ValueWhileLocked() const {
  if (port_->value) return port_->value;
  if (port_->is_input) {
    Fail(ErrorKind::kState, "the input '", name(), "' has no value: copy or share one");
  }
  Fail(ErrorKind::kState, "the output '", name(), "' has no value until a run has succeeded");
}

void TensorHandle::CopyToCpu(void* data, int64_t length, DType dtype) const {
  RequireType(AreInterchangeable(dtype, type()), "'", name(), "' is ", type(),
              ", but it was read as ", dtype);
  const std::scoped_lock lock(*port_->mutex);
  const Tensor& held = ValueWhileLocked();
  Require(length >= held.size(), "'", name(), "' has the shape ", held.shape(),
          ", so it needs room for ", held.size(), " elements, not ", length);
  if (held.size() == 0) return;
  Require(data != nullptr, "'", name(), "' cannot be copied to a null pointer");
  const Tensor converted = ConvertFloats(held, dtype);
  std::memmove(data, converted.data(), converted.type().Bytes());
}

Tensor TensorHandle::value() const {
  const std::scoped_lock lock(*port_->mutex);
  return ConvertFloats(ValueWhileLocked(), type());
}

}  // namespace oarlock::inference
