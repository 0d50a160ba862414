// A reference kernel is a plain function over dense arrays. This adapts one to any layouts.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>

#include "framework/program/kernel.h"

namespace oarlock {

struct DenseArray {
  DType dtype = DType::kFloat32;
  const Shape* shape = nullptr;
  int64_t size = 0;
  std::byte* bytes = nullptr;

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(bytes);
  }
};

// Never called for an output without elements.
using ReferenceFunction = std::function<void(std::span<const DenseArray> inputs,
                                             const DenseArray& output, const Attrs& attrs)>;

// The same for several outputs, of which at least one has elements.
using ReferenceFunctions = std::function<void(
    std::span<const DenseArray> inputs, std::span<const DenseArray> outputs, const Attrs& attrs)>;

std::unique_ptr<Kernel> MakeReferenceKernel(const PrimitiveCall& call);

}  // namespace oarlock
