// One input or output of a predictor.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "framework/layout.h"
#include "framework/platform/fork.h"
#include "framework/tensor.h"

namespace oarlock::inference {

// Copies of a handle stand for the same tensor. A handle may outlive its predictor, and then still
// holds its last value. Any thread may call any method; during a run it waits for the run's end.
//
// Elements must have the handle's type, except that float32, float16 and bfloat16 convert to each
// other. A conversion is one more copy.
class TensorHandle {
 public:
  const std::string& name() const { return port_->name; }
  DType type() const { return port_->declared.dtype; }
  // As the model declares it, with -1 for a size that may vary.
  const TensorType& declared() const { return port_->declared; }
  // The shape of the value or of the last Reshape. Before either, it is the declared shape.
  Shape shape() const;

  // These are for inputs. Lengths count elements, and must be those of the shape exactly.

  // Another shape than the present one takes the value away.
  void Reshape(const Shape& shape);
  // Needs a Reshape first. It copies once, into the buffer that the back end reads.
  void CopyFromCpu(const void* data, int64_t length, DType dtype);
  template <class T>
  void CopyFromCpu(const T* data, int64_t length) {
    CopyFromCpu(data, length, DTypeOf<T>());
  }
  // These set the shape and copy, in one step.
  void CopyFromCpu(const Tensor& value);
  void CopyFromCpu(const void* data, DType dtype, const Layout& layout);
  // Copies nothing: each run reads the elements where they lie, and never writes them. They must be
  // aligned for their type. The handle keeps `value` until it gets another, or another shape.
  void ShareExternalData(Tensor value);
  // The same for memory that the caller keeps alive for as long as runs use it.
  template <class T>
  void ShareExternalData(const T* data, Shape shape) {
    ShareExternalData(Tensor::Borrow({DTypeOf<T>(), std::move(shape)}, const_cast<T*>(data)));
  }

  // These fail if there is no value: for an output, until a run has succeeded.

  // Copies once, out of the back end's output. There must be room for all elements.
  void CopyToCpu(void* data, int64_t length, DType dtype) const;
  template <class T>
  void CopyToCpu(T* data, int64_t length) const {
    CopyToCpu(data, length, DTypeOf<T>());
  }
  // No copy. A later run leaves an output's elements alone; a later copy overwrites an input's.
  Tensor value() const;

 private:
  friend class Predictor;
  friend class Trainer;

  struct Port {
    std::string name;
    TensorType declared;
    bool is_input = false;
    std::shared_ptr<RunMutex> mutex;  // One for a predictor and all of its ports.
    bool has_any_rank = false;
    std::optional<Shape> shape = {};
    Tensor value = {};  // Of the type that it was given in.
    // The destination of copies. It only grows, and so mostly keeps its address.
    Tensor buffer = {};
  };

  explicit TensorHandle(Port port) : port_(std::make_shared<Port>(std::move(port))) {}
  void CheckInput(const TensorType& given) const;
  void CheckElements(const Tensor& given) const;
  void CopyWhileLocked(const void* data, DType dtype, const Layout& layout);
  const Tensor& ValueWhileLocked() const;

  std::shared_ptr<Port> port_;
};

}  // namespace oarlock::inference
