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
  }
  __builtin_unreachable();
}

}  // namespace oarlock::onnx
