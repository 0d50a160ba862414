// ONNX's numbers for element types, which ONNX Runtime's C API shares.
#pragma once

#include "framework/dtype.h"

namespace oarlock::onnx {

constexpr int ElementType(DType dtype) {
  switch (dtype) {
    case DType::kUInt8:
      return 2;
    case DType::kInt32:
      return 6;
    case DType::kInt64:
      return 7;
    case DType::kBool:
      return 9;
    case DType::kFloat64:
      return 11;
    case DType::kFloat32:
      return 1;
    case DType::kInt8:
      return 3;
    case DType::kInt16:
      return 5;
    case DType::kFloat16:
      return 10;
    case DType::kBFloat16:
      return 16;
  }
  __builtin_unreachable();
}

}  // namespace oarlock::onnx
