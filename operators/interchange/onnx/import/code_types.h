// ONNX's integer types that we have no tensors of, but that quantised ops take. Their elements are
// held in a wider type, and any other op refuses them.
#pragma once

#include <cstdint>
#include <optional>

#include "framework/dtype.h"

namespace oarlock::onnx::importing {

struct CodeType {
  DType dtype;
  int bits;

  constexpr int64_t Lowest() const { return dtype == DType::kInt8 ? -(1 << (bits - 1)) : 0; }
  constexpr int64_t Mask() const { return (1 << bits) - 1; }
  constexpr int64_t Highest() const { return Lowest() + Mask(); }
};

// uint16, uint4, int4, uint2 and int2.
constexpr std::optional<CodeType> FindCodeType(int64_t element_type) {
  switch (element_type) {
    case 4:
      return CodeType{DType::kInt32, 16};
    case 21:
      return CodeType{DType::kUInt8, 4};
    case 22:
      return CodeType{DType::kInt8, 4};
    case 25:
      return CodeType{DType::kUInt8, 2};
    case 26:
      return CodeType{DType::kInt8, 2};
    default:
      return std::nullopt;
  }
}

}  // namespace oarlock::onnx::importing
