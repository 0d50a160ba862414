// float32, float16 and bfloat16 all compute in float32. So where a value enters or leaves a
// program, one of them is taken for another, and a caller needs no 16-bit type of its own.
#pragma once

#include <algorithm>

#include "framework/tensor.h"

namespace oarlock {

constexpr bool IsShortFloat(DType dtype) { return IsFloat(dtype) && IsStorageType(dtype); }

constexpr bool AreInterchangeable(DType a, DType b) {
  return a == b || (IsFloat(a) && ArithmeticType(a) == ArithmeticType(b));
}

// Returns the tensor itself if it has that type, and otherwise a copy, rounded to nearest. Types
// that differ must both be floats.
inline Tensor ConvertFloats(const Tensor& from, DType dtype) {
  if (from.dtype() == dtype) return from;
  RequireType(IsFloat(from.dtype()) && IsFloat(dtype), "a tensor of ", from.dtype(),
              " was read as ", dtype);
  Tensor to({dtype, from.shape()});
  VisitAnyDType(from.dtype(), [&]<class From>(From) {
    VisitAnyDType(dtype, [&]<class To>(To) {
      if constexpr (IsFloat(DTypeOf<From>()) && IsFloat(DTypeOf<To>())) {
        std::ranges::transform(from.elements<From>(), to.elements<To>().begin(),
                               [](From x) { return static_cast<To>(x); });
      }
    });
  });
  return to;
}

inline Tensor WithWideFloats(const Tensor& tensor) {
  return IsShortFloat(tensor.dtype()) ? ConvertFloats(tensor, DType::kFloat32) : tensor;
}

}  // namespace oarlock
