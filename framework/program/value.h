// A Value is a symbolic tensor, and a Builder receives the ops that are applied to it. The same
// function, such as Softmax(x), appends to a program, expands into the compiler's graph, or only
// infers types, depending on the builder of x.
#pragma once

#include <limits>
#include <source_location>
#include <span>
#include <string_view>
#include <vector>

#include "framework/program/attrs.h"
#include "framework/tensor.h"

namespace oarlock {

class Builder;
struct OpDef;

// Marks an element of ValueInfo::known that only a run can tell.
inline constexpr int64_t kUnknownElement = std::numeric_limits<int64_t>::min();

// What is known of a value before it is computed.
struct ValueInfo : TensorType {
  // The elements of a constant, or of a small integer tensor such as a shape.
  Tensor known = {};

  bool IsConstant() const;
};

// A handle, valid while its builder lives.
class Value {
 public:
  // No value, as for an input without a gradient: converts to false.
  Value() = default;
  Value(Builder* builder, ValueInfo* info) : builder_(builder), info_(info) {}

  explicit operator bool() const { return info_ != nullptr; }
  Builder& builder() const { return *builder_; }
  ValueInfo& info() const { return *info_; }
  DType dtype() const { return info_->dtype; }
  const Shape& shape() const { return info_->shape; }
  int rank() const { return info_->rank(); }

 private:
  Builder* builder_ = nullptr;
  ValueInfo* info_ = nullptr;
};

using Values = SmallVector<Value, 3>;
using Inputs = std::span<const Value>;

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  // Checks and writes one op. Attributes that are left out take their defaults.
  virtual Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) = 0;
  // Tells where in the user's C++ the next ops come from.
  virtual void Locate(const std::source_location& /*where*/) {}

  Value Constant(Tensor value);

 protected:
  // By default it writes a `constant` op.
  virtual Value AddConstant(const Tensor& value);
};

// Writes the op of this name into the builder of its first input.
Values CallMany(std::string_view op, const Values& inputs, Attrs attrs = {});
Value Call(std::string_view op, const Values& inputs, Attrs attrs = {});

}  // namespace oarlock
